"""A Labeller that reads probabilities from a local vision-language model's token likelihoods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from scenelogic.backends.answer_search import score_candidates, search_answers
from scenelogic.backends.hub import get_model_identity, read_model_config
from scenelogic.backends.protocols import Prompt, Region
from scenelogic.backends.views import CONTEXT_MARGIN, build_attribute_question, build_plain_relation, crop_region
from scenelogic.errors import ModelError
from scenelogic.formats.pictures import ImageArray

if TYPE_CHECKING:
    import torch

    from scenelogic.backends.language_model import LanguageModel
    from scenelogic.backends.smolvlm import SmolVlm

DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"

# SmolVLM is biased toward no when told to "answer yes or no", and is less accurate when given a list of values.
_BREVITY_PROMPT = " Give a very brief answer."


@dataclass(eq=False)
class VlmLabeller:
    """Loads `model` on first use. `device` may be a function, so that torch is not imported before then."""

    model: str = DEFAULT_VLM
    device: torch.device | str | Callable[[], torch.device] = "cpu"

    @property
    def identity(self) -> str:
        return f"vlm-labeller/6 {get_model_identity(self.model)}"

    @cached_property
    def _network(self) -> LanguageModel | SmolVlm:
        import torch

        from scenelogic.backends.smolvlm import SmolVlm, is_smolvlm

        device = self.device() if callable(self.device) else torch.device(self.device)
        if is_smolvlm(read_model_config(self.model)):
            return SmolVlm(self.model, device)
        from scenelogic.backends.language_model import LanguageModel

        return LanguageModel(self.model, device)

    def score_answers(self, image: ImageArray, prompt: Prompt) -> dict[str, float]:
        """Return the model's likelihood of each candidate and, for an open prompt, of its most probable answers."""
        return self.score_batch(image, [prompt])[0]

    def score_batch(self, image: ImageArray, prompts: Sequence[Prompt]) -> list[dict[str, float]]:
        """Return `score_answers` for each of `prompts`, in about half the time of separate calls."""
        import torch

        from scenelogic.backends.model_errors import translate_model_errors

        network, results = self._network, []
        texts = [
            (prompt.question + _BREVITY_PROMPT * (not prompt.answer_start), prompt.answer_start) for prompt in prompts
        ]
        with translate_model_errors(self.model), torch.inference_mode():
            for prompt, next_token in zip(prompts, network.read_prompts(image, texts), strict=True):
                scores = search_answers(next_token, network.tokenizer) if prompt.is_open else {}
                if prompt.candidates:
                    scores = score_candidates(next_token, network.tokenizer, prompt.candidates) | scores
                results.append(scores)
        if not all(sum(scores.values()) > 0 for scores in results):
            raise ModelError(f"{self.model} gave no likelihoods: try another device or model")
        return results

    def attribute(self, region: Region, name: str, values: Sequence[str]) -> dict[str, float]:
        return self._classify(region, build_attribute_question(region, name, values), values)

    def relation(self, subject: Region, phrase: str, other: Region) -> float:
        image, question = build_plain_relation(subject, phrase, other)
        return self.yes_or_no(Region(image), question)

    def yes_or_no(self, region: Region, question: str) -> float:
        return self._classify(region, question, ("yes", "no"))["yes"]

    def _classify(self, region: Region, question: str, values: Sequence[str]) -> dict[str, float]:
        scores = self.score_answers(crop_region(region, CONTEXT_MARGIN), Prompt(question, tuple(values)))
        total = sum(scores.values())
        return {value: score / total for value, score in scores.items()}
