"""The baseline for questions and prompts about photos: SmolVLM2 as transformers runs it, at one tile."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from scenelogic.backends.hub import load_pretrained
from scenelogic.backends.language_model import disable_tiling
from scenelogic.backends.vlm_labeller import DEFAULT_VLM
from scenelogic.formats.pictures import read_picture

_MAX_NEW_TOKENS = 8


class PlainVlm:
    """Decodes greedily, in the checkpoint's own dtype.

    The first question about an image takes the full, plain computation, so it is the one to time. Later questions reuse
    that image's key-value cache, which gives the same answers and keeps a long benchmark affordable.
    """

    def __init__(self, device: torch.device) -> None:
        # SmolVLM's own processor needs num2words for video, and lays out an image's prompt in the same way.
        self._processor = load_pretrained(transformers.Idefics3Processor, DEFAULT_VLM)
        disable_tiling(self._processor.image_processor)
        self._network = load_pretrained(transformers.AutoModelForImageTextToText, DEFAULT_VLM).to(device)
        self._path: Path | None = None
        self._cache: Any = None

    def answer_question(self, path: Path, question: str) -> tuple[str, float]:
        """Return the answer in lower case, and the probability of its first token."""
        text, probabilities = self._generate(path, f"{question} Answer with a single word.", _MAX_NEW_TOKENS)
        return text.strip().lower().rstrip("."), float(probabilities.max())

    def score_prompt(self, path: Path, prompt: str) -> float:
        """Return VQAScore: the probability of "Yes", against "No", that the image at `path` shows `prompt`."""
        _, probabilities = self._generate(path, f'Does this image show "{prompt}"? Answer yes or no.', 1)
        encode = self._processor.tokenizer.encode
        yes, no = (float(probabilities[encode(word, add_special_tokens=False)[0]]) for word in (" Yes", " No"))
        return yes / (yes + no)

    def _generate(self, path: Path, prompt: str, max_new_tokens: int) -> tuple[str, torch.Tensor]:
        """Return the reply to `prompt`, and the distribution of its first token."""
        image = Image.fromarray(read_picture(path))
        content = [{"type": "image", "image": image}, {"type": "text", "text": prompt}]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self._network.device)
        tokens = inputs["input_ids"][0]
        if path == self._path:
            prefix_length = int((tokens == self._network.config.image_token_id).nonzero().max()) + 1
            self._cache.crop(prefix_length - self._cache.get_seq_length())
            inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
        else:
            self._path, self._cache = path, transformers.DynamicCache(config=self._network.config)
        output = self._network.generate(
            **inputs,
            cache=self._cache,
            do_sample=False,
            max_new_tokens=max_new_tokens,
            output_logits=True,
            return_dict_in_generate=True,
        )
        text = self._processor.decode(output.sequences[0, len(tokens) :], skip_special_tokens=True)
        return text, output.logits[0][0].float().softmax(-1)
