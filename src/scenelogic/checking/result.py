"""The result of `check`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from scenelogic.checking.dsg import compute_dsg_score
from scenelogic.checking.probability import Evidence, PromptJudgement, join_probabilities, pool_whole_prompt
from scenelogic.english.statements.claims import Claim, Entity, ParsedPrompt
from scenelogic.formats.pictures import ImageArray
from scenelogic.scene import Scene
from scenelogic.scene.result import Result

type Verdict = Literal["pass", "fail", "unsure"]

_MIN_SCENE_CONFIDENCE = 0.6
_FAIL_THRESHOLD, _PASS_THRESHOLD = 0.3, 0.5


def decide_verdict(probability: float, scene: Scene, *, holds: bool) -> Verdict:
    """Return a program's verdict. It never contradicts `holds`, the result in the most probable scene."""
    if scene.confidence < _MIN_SCENE_CONFIDENCE:
        return "unsure"
    if holds:
        return "pass" if probability >= _PASS_THRESHOLD else "unsure"
    return "fail" if probability <= _FAIL_THRESHOLD else "unsure"


@dataclass(frozen=True)
class Requirement:
    """A claim and its verdict. `needs` holds the ids of the existence requirements of its entities.

    It was evaluated by `program` if that is set, and otherwise by `question`. `chance` is the probability that it holds
    given `needs`, or None if it was not evaluated. `objects` holds the ids of the objects that it refers to, and
    `faulty` those that violate it, such as miscoloured, misplaced or surplus objects. `uses_boxes` is true if the
    objects' boxes contributed to the answer to `question`.
    """

    id: int
    claim: Claim
    text: str
    verdict: Verdict
    reason: str
    wanted: str
    seen: str | None = None
    chance: float | None = None
    needs: tuple[int, ...] = ()
    program: str | None = None
    question: str | None = None
    objects: tuple[int, ...] = ()
    faulty: tuple[int, ...] = ()
    uses_boxes: bool = False

    @property
    def kind(self) -> str:
        return self.claim.kind

    @property
    def conditional_probability(self) -> float:
        """The probability that the requirement holds given `needs`: `chance`, limited to the range of its verdict."""
        if self.chance is None:
            return 0.0 if self.verdict == "fail" and not self.needs else 0.5
        return min(max(self.chance, _FAIL_THRESHOLD), _PASS_THRESHOLD) if self.verdict == "unsure" else self.chance


@dataclass(frozen=True)
class Check(Result):
    """The verdicts of one prompt. `bindings` holds the object ids assigned to each of `things`.

    The programs run on `marked`, which is `scene` with each object's entity as an attribute. `judgement` is of
    the prompt's entire text, and is None if the requirements alone decide.
    """

    reading: ParsedPrompt = field(repr=False)
    requirements: tuple[Requirement, ...]
    bindings: tuple[tuple[int, ...], ...] = field(repr=False)
    scene: Scene = field(repr=False)
    marked: Scene = field(repr=False)
    notes: tuple[str, ...] = ()
    look: Callable[[], ImageArray] | None = field(default=None, repr=False, compare=False)
    judgement: PromptJudgement | None = None

    @property
    def prompt(self) -> str:
        return self.reading.prompt

    @property
    def things(self) -> tuple[Entity, ...]:
        return self.reading.things

    @property
    def unchecked(self) -> tuple[str, ...]:
        """The parts of the prompt that became no requirement."""
        return self.reading.unread

    @property
    def unmet(self) -> tuple[Requirement, ...]:
        """The requirements that did not pass, except those that depend on a failed one."""
        failed = {item.id for item in self.requirements if item.verdict == "fail"}
        return tuple(item for item in self.requirements if item.verdict != "pass" and failed.isdisjoint(item.needs))

    @property
    def _evidence(self) -> list[Evidence]:
        # A requirement that was skipped for a missing object adds nothing to that object's own probability.
        return [
            Evidence(item.conditional_probability, bool(item.program) or item.uses_boxes, item.kind != "object")
            for item in self.requirements
            if item.chance is not None or not item.needs
        ]

    @property
    def whole_prompt(self) -> float | None:
        """The probability that the models give the prompt as a whole, or None if they did not judge it."""
        return self.judgement and pool_whole_prompt(self.judgement, self._evidence, has_unchecked=bool(self.unchecked))

    @property
    def probability(self) -> float:
        """The probability that the whole prompt holds."""
        if (whole_prompt := self.whole_prompt) is not None:
            return join_probabilities(
                whole_prompt, self._evidence, self.reading.confidence, has_unchecked=bool(self.unchecked)
            )
        # Requirements share objects, so they are not independent, and the weakest one bounds the prompt.
        return min([*(item.conditional_probability for item in self.requirements), 0.5 if self.unchecked else 1.0])

    @property
    def verdict(self) -> Verdict:
        if self.whole_prompt is not None:
            probability = self.probability
            return "pass" if probability >= _PASS_THRESHOLD else "fail" if probability <= _FAIL_THRESHOLD else "unsure"
        verdicts = {item.verdict for item in self.requirements}
        return "fail" if "fail" in verdicts else "unsure" if "unsure" in verdicts or self.unchecked else "pass"

    def get_probability(self, requirement: Requirement) -> float:
        """Return the probability that `requirement` and the requirements that it needs all hold."""
        ids = {requirement.id, *requirement.needs}
        return math.prod(item.conditional_probability for item in self.requirements if item.id in ids)

    @property
    def score(self) -> float:
        """DSG's score. An unchecked part of the prompt counts as a requirement that did not pass."""
        answers = {item.id: item.verdict == "pass" for item in self.requirements}
        answers |= {-number: False for number in range(1, len(self.unchecked) + 1)}
        return compute_dsg_score(answers, {item.id: item.needs for item in self.requirements})

    @property
    def reason(self) -> str | None:
        """Why the verdict is not "pass", with the least probable requirement first, or None."""
        if self.verdict == "pass":
            return None
        reasons = [f"{item.text}: {item.reason}" for item in self._causes]
        if self.whole_prompt is not None and not reasons:
            reasons.append(self._whole_prompt_note)
        return "; ".join(reasons + [f"not checked: {text!r}" for text in self.unchecked])

    @property
    def _ranked(self) -> list[Requirement]:
        """The requirements with the causes of a failure first, least probable first, and the rest in order."""
        unmet = sorted(self.unmet, key=lambda item: (item.verdict != "fail", item.conditional_probability))
        rest = (item for item in self.requirements if item not in unmet)
        return unmet + sorted(rest, key=lambda item: item.verdict == "pass")

    @property
    def _causes(self) -> list[Requirement]:
        """The failed requirements or else the unsure ones, except those that depend on another of them."""
        failed = [item for item in self._ranked if item.verdict == "fail"]
        causes = failed or [item for item in self._ranked if item.verdict == "unsure"]
        return [item for item in causes if {cause.id for cause in causes}.isdisjoint(item.needs)]

    @property
    def _whole_prompt_note(self) -> str:
        return f"the whole prompt was judged at {self.whole_prompt:.2f}"

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "ok",
            "reason": self.reason,
            "verdict": self.verdict,
            "probability": round(self.probability, 4),
            "whole_prompt": None if self.whole_prompt is None else round(self.whole_prompt, 4),
            "score": round(self.score, 3),
            "requirements": [self._requirement_to_json(item) for item in self.requirements],
            "unchecked": list(self.unchecked),
            "things": [
                {"id": entity.id, "phrase": entity.phrase, "noun": entity.noun, "objects": list(ids)}
                for entity, ids in zip(self.things, self.bindings, strict=True)
            ],
            "notes": list(self.notes),
            "perceiver": self.scene.source,
        }

    def _requirement_to_json(self, requirement: Requirement) -> dict[str, Any]:
        boxes = {obj.id: obj.box and list(obj.box) for obj in self.scene.objects}
        fields = ("id", "kind", "text", "verdict", "reason", "wanted", "seen", "program", "question")
        return {
            **{name: getattr(requirement, name) for name in fields},
            "probability": round(self.get_probability(requirement), 4),
            "chance": None if requirement.chance is None else round(requirement.chance, 3),
            "attribute": requirement.claim.attribute,
            "negated": requirement.claim.negated,
            "things": list(requirement.claim.things),
            **{name: list(getattr(requirement, name)) for name in ("needs", "objects", "faulty")},
            "boxes": [boxes[id] for id in requirement.objects],
        }

    @property
    def headline(self) -> str:
        met = sum(item.verdict == "pass" for item in self.requirements)
        parts = [f"{met} of {len(self.requirements)} requirements met"] * bool(self.requirements)
        if self.verdict != "pass" and (causes := self._causes):
            parts.insert(0, f"{'not true' if causes[0].verdict == 'fail' else 'not certain'} that {causes[0].text}")
        elif self.whole_prompt is not None and (self.verdict != "pass" or not parts):
            parts.insert(0, self._whole_prompt_note)
        return f"{self.verdict} (probability {self.probability:.2f}): {'; '.join(parts) or 'nothing was checked'}"

    @property
    def _all_notes(self) -> list[str]:
        if self.whole_prompt is None:
            return [*(f"did not check {text!r}" for text in self.unchecked), *self.notes]
        unchecked = (f"{text!r} was judged only as part of the whole prompt" for text in self.unchecked)
        return [self._whole_prompt_note] * (self._whole_prompt_note not in self.headline) + [*unchecked, *self.notes]

    def __str__(self) -> str:
        lines = [self.headline, *(f"Note: {note}" for note in self._all_notes)]
        lines += ["", f"Scene from {self.scene.source or 'a file'}"] * bool(self.requirements)
        width = min(max((len(item.text) for item in self.requirements), default=0), 60)
        for item in self._ranked:
            ids = f"  [{', '.join(map(str, item.objects))}]" if item.objects else ""
            lines.append(f"{f'#{item.id}':>4}  {item.verdict:<6}  {item.text:<{width}}  {item.reason}{ids}")
        return "\n".join(lines)

    def to_html(self) -> str:
        """Return a self-contained page that shows each requirement's objects on the image."""
        from scenelogic.rendering.overlay import get_base_image, make_overlay_renderer
        from scenelogic.rendering.report import Panel, render_report

        image, scene = get_base_image(self.scene, self.look() if self.look else None)
        draw = None if image is None else make_overlay_renderer(image, scene, 640 if self.requirements else 960)
        panels = []
        for item in self._ranked:
            # A requirement without objects refers to the whole image, so all objects are drawn.
            overlay = draw(item.objects or None) if draw else None
            title = f"#{item.id} {item.program or item.question}"
            panels.append(Panel(title, f"{item.verdict.upper()}: {item.text} ({item.reason})", overlay))
        panels = panels or [Panel("The scene", "", draw(None) if draw else None)]
        return render_report(self.prompt, self.headline, self._all_notes, None, panels, scene)
