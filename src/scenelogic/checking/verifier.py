"""Verifies claims with the grounding service, or with labellers where an image has none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from statistics import fmean
from typing import NamedTuple

from scenelogic.backends.protocols import Labeller, Prompt, Region
from scenelogic.checking.probability import ARTIFACT_CAPTIONS, PromptJudgement, to_logit
from scenelogic.checking.questions import format_control, format_question, inflect_noun, is_basic_color, is_realistic
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.formats.pictures import ImageArray
from scenelogic.perception.grounding import Grounding
from scenelogic.perception.grounding.service import sigmoid
from scenelogic.scene import Box
from scenelogic.scene.photo import COLORS

_MAX_COUNT_CHOICES = 20
# A style is compared with the best of these media. If it holds, its SigLIP logit is seldom lower by the margin.
_MEDIA, _STYLE_MARGIN = ("photo", "painting", "pencil drawing", "cartoon", "3d render"), 1.3


class LabellerAnswer(NamedTuple):
    """The probability that a claim holds and, for a multiple-choice or open question, the most probable answer."""

    probability: float
    seen: str | None = None


@dataclass(frozen=True)
class ClaimVerifier:
    """Queries the first labeller that can answer, and then `grounding`. Nothing is loaded until it is needed."""

    look: Callable[[], ImageArray] | None
    get_labellers: Callable[[], Sequence[Labeller]]
    grounding: Grounding | None = None

    @property
    def failure_reason(self) -> str:
        if self.look is None:
            return "there is no image to show a labeller"
        return "the labeller could not tell" if self.grounding or self.get_labellers() else "no labeller was chosen"

    def query_prompt(self, parsed: ParsedPrompt) -> PromptJudgement | None:
        """Return the models' judgement of the entire text of `parsed`, or None without `grounding`."""
        if self.grounding is None:
            return None
        text = " ".join(parsed.prompt.split())
        answer = self.query_yes(None, f'Does this image show "{text.rstrip(".")}"?') or 0
        # SigLIP ignores negation, so it would reward what the prompt forbids.
        is_negative = any(claim.negated or claim.kind == "absence" for claim in parsed.claims)
        similarity, *artifacts = self.grounding.score_texts([text, *ARTIFACT_CAPTIONS]).tolist()
        # A style such as cubism is distorted on purpose.
        is_stylized = any(claim.kind == "style" and not is_realistic(claim.words) for claim in parsed.claims)
        return PromptJudgement(answer, None if is_negative else similarity, None if is_stylized else fmean(artifacts))

    def query_claim(
        self, claim: Claim, entities: Sequence[Entity], box: Box | None = None, details: Sequence[Claim] = ()
    ) -> LabellerAnswer | None:
        """Query `claim` on the part of the image in `box`, or on the whole image if `box` is None."""
        text = format_question(claim, entities, details)
        if claim.kind == "count":
            answer = self._query_count(entities[claim.things[0]], text, box)
        elif is_basic_color(claim):
            noun = inflect_noun(entities[claim.things[0]])
            answer = _sum_choices(self.query_attribute(box, noun, "color", COLORS), claim.wanted)
        elif claim.kind == "text" and self.grounding:
            answer = self._query_text(self.grounding, claim.words, text)
        elif claim.kind == "style" and self.grounding:
            answer = self._query_style(self.grounding, claim.words, text)
        else:
            answer = self._query_with_control(text, format_control(text, claim, entities), box)
        is_negative = claim.negated or claim.kind == "absence"
        return answer and (answer._replace(probability=1 - answer.probability) if is_negative else answer)

    def query_attribute(self, box: Box | None, noun: str, name: str, values: Sequence[str]) -> dict[str, float] | None:
        """Return the distribution of the attribute `name` of `noun` over `values`."""
        scores = self._query_labellers(box, noun, lambda labeller, region: labeller.attribute(region, name, values))
        return scores or self._query_grounding(box, f"What is the {name} of the {noun}?", values)

    def query_yes(self, box: Box | None, text: str) -> float | None:
        """Return the probability that the answer to `text` is yes."""
        probability = self._query_labellers(box, "object", lambda labeller, region: labeller.yes_or_no(region, text))
        if probability is None and (scores := self._query_grounding(box, text, ("yes", "no"))):
            return scores["yes"]
        return probability

    def _query_count(self, entity: Entity, text: str, box: Box | None) -> LabellerAnswer | None:
        if (choice_count := max(entity.most or entity.least, 8) + 3) > _MAX_COUNT_CHOICES:
            return None
        noun, numbers = text.removeprefix("What is the number of the ").rstrip("?"), list(map(str, range(choice_count)))
        probabilities = self.query_attribute(box, noun, "number", numbers)
        return _sum_choices(probabilities, numbers[entity.least : None if entity.most is None else entity.most + 1])

    def _query_text(self, grounding: Grounding, expected: str, question: str) -> LabellerAnswer | None:
        """Transcribe the image's text, since a small model answers yes to `question` for any similar spelling."""
        scores = grounding.score_answers(Prompt("What does the text in this picture say?", is_open=True))
        seen = max(scores, key=scores.__getitem__).strip("\"'")
        matching = sum(
            score for answer, score in scores.items() if _normalize_text(expected) in _normalize_text(answer)
        )
        share = matching / sum(scores.values())
        if share < 0.5 and SequenceMatcher(None, _normalize_text(expected), _normalize_text(seen)).ratio() < 0.7:
            # The transcription may be of another text in the image.
            share = max(share, (self.query_yes(None, question) or 0) ** 4)
        return LabellerAnswer(share, f'"{seen}"')

    def _query_style(self, grounding: Grounding, style: str, question: str) -> LabellerAnswer:
        """Pool the answer to `question` with SigLIP's comparison, which separates styles much better."""
        style = "photorealistic" if is_realistic(style) else style
        captions = [f"this is an image in {name} style" for name in (style, *_MEDIA)]
        logit, *media_logits = grounding.score_texts(captions).tolist()
        answer_logit = to_logit(self.query_yes(None, question) or 0)
        probability = sigmoid(1.5 * (logit - max(media_logits) + _STYLE_MARGIN) + 0.5 * answer_logit)
        medium = _MEDIA[media_logits.index(max(media_logits))]
        return LabellerAnswer(probability, None if probability > 0.5 else f"a {medium}")

    def _query_with_control(self, text: str, control: str | None, box: Box | None) -> LabellerAnswer | None:
        # A probability of exactly 0.5 means that the labeller does not know.
        if (probability := self.query_yes(box, text)) is None or probability == 0.5:
            return None
        # Small models affirm a direction or a style and its opposite alike, and any word that they do not know.
        if control and (baseline := self.query_yes(box, control)) is not None:
            probability = min(probability, sigmoid(to_logit(probability) - to_logit(baseline)))
        return LabellerAnswer(probability)

    def _query_labellers[T](
        self, box: Box | None, noun: str, query: Callable[[Labeller, Region], T | None]
    ) -> T | None:
        if self.look is None:
            return None
        answers = (query(labeller, Region(self.look(), box, noun)) for labeller in self.get_labellers())
        return next((answer for answer in answers if answer is not None), None)

    def _query_grounding(self, box: Box | None, question: str, values: Sequence[str]) -> dict[str, float] | None:
        if self.grounding is None:
            return None
        scores = self.grounding.score_answers(Prompt(question, tuple(values)), box)
        total = sum(scores[value] for value in values)
        return {value: scores[value] / total for value in values}


def _normalize_text(text: str) -> str:
    """Return the lower-case words of `text`, each between spaces, so that a substring test matches whole words."""
    return f" {' '.join(re.findall(r'\w+', text.casefold()))} "


def _sum_choices(scores: dict[str, float] | None, expected: Sequence[str]) -> LabellerAnswer | None:
    # A uniform distribution means that the labeller does not know.
    if scores is None or max(scores.values()) - min(scores.values()) < 1e-9:
        return None
    return LabellerAnswer(sum(scores[choice] for choice in expected), max(scores, key=scores.__getitem__))
