"""Evaluates each claim of a prompt: by its program if the scene can express it, and otherwise by a labeller."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import comb

from scenelogic.backends.protocols import Labeller
from scenelogic.checking import boxes
from scenelogic.checking.binding import MAX_COMBINATIONS, bind_entities, rank_candidates
from scenelogic.checking.probability import to_logit
from scenelogic.checking.programs import ClaimCompiler, mark_entities, may_share_object, select_bound
from scenelogic.checking.questions import format_count_range, format_question, format_statement
from scenelogic.checking.refinement import MAX_LABELLED, MIN_UNCROPPED_SIZE, describe_relabelings, refine_detections
from scenelogic.checking.result import Check, Requirement, Verdict, decide_verdict
from scenelogic.checking.selection import SubjectSelector
from scenelogic.checking.statements import evaluate_statement
from scenelogic.checking.verifier import ClaimVerifier
from scenelogic.english.statements.claims import MIN_ROW_LENGTH, Claim, ParsedPrompt
from scenelogic.english.word_classes import POSTURES
from scenelogic.formats.pictures import ImageArray
from scenelogic.language import CALLS, Node, execute
from scenelogic.perception.grounding import Grounding
from scenelogic.perception.grounding.service import sigmoid
from scenelogic.scene import Box, Scene
from scenelogic.scene.geometry import enclose_boxes

# The labeller probabilities at or below which a requirement fails, and at or above which it passes.
_FAIL_THRESHOLD, _PASS_THRESHOLD = 0.3, 0.6
# Added for postures and settings: images seldom get them wrong, and the default labeller underestimates both.
_LENIENT_LOGIT = 1.0
# From this probability, a detection is accepted without a query.
_CERTAIN_DETECTION = 0.9


def check_claims(
    parsed: ParsedPrompt,
    scene: Scene,
    look: Callable[[], ImageArray] | None = None,
    labellers: Callable[[], Sequence[Labeller]] = tuple,
    grounding: Grounding | None = None,
    *,
    geneval: bool = False,
) -> Check:
    """Check `scene` against a prompt. With only `parsed` and `scene`, no model is used.

    Args:
        parsed: The prompt, parsed with the vocabulary of `scene`.
        scene: The objects of the image.
        look: Loads the image, which `labellers` need.
        labellers: Returns the labellers for what `scene` does not state, in order of precedence.
        grounding: A photo's grounding service. It follows `labellers`, and also judges the whole prompt.
        geneval: Use GenEval's threshold for directions, and decide by the requirements alone.

    Returns:
        The outcome of each requirement, and the probability of the whole prompt.
    """
    evaluate = partial(_check_claims, parsed, scene, geneval=geneval)
    verifier = ClaimVerifier(look, cache(labellers), grounding)
    if grounding and not (geneval or _is_annotated(scene)):
        grounding.prefetch_answers(lambda dry_run: evaluate(ClaimVerifier(look, tuple, dry_run)))
    return evaluate(verifier)


def _check_claims(parsed: ParsedPrompt, scene: Scene, verifier: ClaimVerifier, *, geneval: bool) -> Check:
    detected = scene.sort_by_id()
    scene = refine_detections(detected, parsed, verifier)
    rule = boxes.apply_geneval_rule if geneval else boxes.compute_direction_probability
    evaluator = _ClaimEvaluator(parsed, boxes.add_center(scene, parsed), verifier, rule)
    notes = [f"read {typo!r} as {word!r}" for typo, word in parsed.corrections]
    notes += describe_relabelings(detected, scene)
    if unknown_nouns := dict.fromkeys(repr(entity.noun) for entity in parsed.things if entity.objects is None):
        notes.append(f"the scene has no word for {', '.join(unknown_nouns)}, so that is left to a labeller")
    if any(entity.objects and not entity.values for entity in parsed.things) and scene.kind == "photo":
        notes.append("only the kinds of thing that the scene can name were taken as objects")
    bindings = tuple(evaluator.binding.get(entity.id, ()) for entity in parsed.things)
    requirements = evaluator.evaluate_all()
    is_exact = _is_annotated(detected) and not parsed.unread and all(item.program for item in requirements)
    judgement = None if geneval or is_exact else verifier.query_prompt(parsed)
    return Check(parsed, requirements, bindings, scene, evaluator.marked, tuple(notes), verifier.look, judgement)


def _is_annotated(scene: Scene) -> bool:
    """Return whether the objects of `scene` are certain, as annotations are and detections are not."""
    return {obj.existence for obj in scene.objects} == {1}


class _ClaimEvaluator:
    def __init__(self, parsed: ParsedPrompt, scene: Scene, verifier: ClaimVerifier, rule: boxes.DirectionRule) -> None:
        self.parsed, self.entities, self.scene, self.verifier = parsed, parsed.things, scene, verifier
        self.objects = {obj.id: obj for obj in scene.objects}
        self.compiler = ClaimCompiler(parsed, scene)
        self._compile = cache(self.compiler.compile_claim)
        self._directions, self._direction_rule = boxes.get_box_directions(scene), rule
        self._select_subjects = cache(SubjectSelector(self.compiler).select_subjects)
        self._rank_candidates = cache(lambda entity: [obj.id for obj in rank_candidates(entity, self.scene)])
        self.binding = bind_entities(parsed, scene, cache(self._score_claim))
        scene = boxes.add_directions(scene, parsed, self.binding, rule)
        self.marked = mark_entities(scene, self.entities, self.binding)
        self.assumed = mark_entities(scene, self.entities, self.binding, assumed=True)

    def _score_claim(self, claim: Claim, subject: int, anchors: tuple[tuple[int, ...], ...]) -> float:
        obj = self.objects[subject]
        if claim.attribute in obj.attributes and self._compile(claim):
            probability = sum(obj.attributes[claim.attribute or ""].get(value, 0.0) for value in claim.wanted)
            return 1 - probability if claim.negated else probability
        if claim.kind == "relation" and claim.wanted[0] in self._directions and obj.box:
            anchor_boxes = filter(None, (self.objects[anchor].box for anchor in anchors[0]))
            lowest = min(self._direction_rule(obj.box, claim.wanted[0], box) for box in anchor_boxes)
            return float((lowest >= 0.5) != claim.negated)
        if claim.kind != "attribute" or claim.attribute == "rank":
            if (selected := self._select_subjects(claim, anchors)) is not None:
                return float(subject in selected)
            if anchors:
                return float(bool(self._refute_relation(claim, subject, anchors[0])) == claim.negated)
        entity = self.entities[claim.things[0]]
        if not self._needs_instance(claim):
            return 0.5
        if obj.box is None or subject not in self._rank_candidates(entity)[:MAX_LABELLED]:
            return 0.0
        singular = [replace(other, plural=False) if other is entity else other for other in self.entities]
        answer = self.verifier.query_claim(claim, singular, obj.box)
        return answer.probability if answer else 0.5

    def _needs_instance(self, claim: Claim) -> bool:
        """Return whether the noun alone cannot tell a labeller which object `claim` is about."""
        entity = self.entities[claim.things[0]]
        return self.scene.kind != "photo" or any(may_share_object(entity, other) for other in self.entities)

    def _refute_relation(self, claim: Claim, subject: int, anchors: Sequence[int]) -> str | None:
        first, others = self.objects[subject].box, [self.objects[id].box for id in anchors]
        reasons = [first and other and boxes.refute_relation(first, claim.wanted[0], other) for other in others]
        return reasons[0] if reasons and all(reasons) else None

    def evaluate_all(self) -> tuple[Requirement, ...]:
        # The modifiers of an optional entity are part of its count: "no red cubes" is one requirement.
        required_ids = {entity.id for entity in self.entities if entity.least}
        claims = (claim for claim in self.parsed.claims if claim.counts or required_ids >= set(claim.things[:1]))
        numbered = list(enumerate(claims, 1))
        existence = {claim.things[0]: self._evaluate(id, claim, []) for id, claim in numbered if claim.kind == "object"}
        requirements = []
        for id, claim in numbered:
            entity_ids = dict.fromkeys(index for part in (claim, *self._get_details(claim)) for index in part.things)
            needs = [existence[index] for index in entity_ids if index in existence]
            requirements.append(needs[0] if claim.kind == "object" else self._evaluate(id, claim, needs))
        return tuple(requirements)

    def _get_details(self, claim: Claim) -> list[Claim]:
        """Return the modifiers that restrict the objects that `claim` counts."""
        if claim.kind not in ("count", "absence"):
            return []
        entity = self.entities[claim.things[0]]
        if entity.least == 0:
            return self.compiler.get_modifiers(entity)
        return (
            self.compiler.get_filters(entity) if sum(other.noun == entity.noun for other in self.entities) > 1 else []
        )

    def _evaluate(self, id: int, claim: Claim, needs: list[Requirement]) -> Requirement:
        if claim.parse:
            return evaluate_statement(id, claim, claim.parse, self.scene)
        details, program = self._get_details(claim), self.compiler.compile_claim(claim)
        text, expected = format_statement(claim, self.entities, details), self._format_expected(claim)
        pending = replace(
            Requirement(id, claim, text, "unsure", "", expected, needs=tuple(need.id for need in needs)),
            program=CALLS.write(program) if program else None,
            question=None if program else format_question(claim, self.entities, details),
            objects=tuple(object_id for index in claim.things for object_id in self.binding.get(index, ())),
        )
        if failed := next((need for need in needs if need.verdict == "fail"), None):
            seen = "0" if claim.counts and failed.claim.things == claim.things else None
            return replace(pending, verdict="fail", reason=f"needs #{failed.id}", seen=seen)
        if claim.kind not in ("object", "absence") and any(self.binding.get(index) == () for index in claim.things):
            if self.verifier.grounding:
                program = None
            elif not claim.counts:
                return replace(pending, reason="there is no object to judge it on")
        result = program and self._run_program(pending, program)
        if result and self._may_miss_objects(result):
            entity = self.entities[claim.things[0]]
            # A labeller would count the dog in "a dog and an animal" as both.
            if not entity.values or any(may_share_object(entity, other) for other in self.entities):
                return _mark_unsure(result, "but not every kind of object is seen")
            result = None
        if result and claim.kind == "object":
            result = self._confirm_existence(result)
        result = result or self._query_labeller(pending, details)
        unsure = next((need for need in needs if need.verdict == "unsure"), None)
        return _mark_unsure(result, f"but #{unsure.id} is unsure") if unsure and result.verdict == "pass" else result

    def _confirm_existence(self, result: Requirement) -> Requirement:
        """Pool an uncertain or missing detection with the labeller's answer, as detectors miss drawn objects."""
        entity, detected = self.entities[result.claim.things[0]], result.chance or 0.0
        # A labeller would take the first dog of "a dog and another dog" for the second.
        is_ambiguous = any(may_share_object(entity, other) for other in self.entities)
        if not self.verifier.grounding or detected >= _CERTAIN_DETECTION or is_ambiguous or _is_annotated(self.scene):
            return result
        if (answer := self.verifier.query_claim(result.claim, self.entities)) is None:
            return result
        probability = sigmoid(to_logit(answer.probability) + 0.5 * to_logit(detected))
        verdict = _decide_labelled(probability)
        found = result.reason.partition(";")[0]
        reason = f"{found}, and the labeller gave {answer.probability:.2f}; chance {probability:.2f}"
        seen = entity.noun if verdict == "pass" else result.seen
        return replace(result, verdict=verdict, reason=reason, seen=seen, chance=probability)

    def _may_miss_objects(self, result: Requirement) -> bool:
        """Return whether the verdict depends on a group, such as animals, that the detector covers only in part."""
        if not result.claim.counts or self.scene.kind != "photo":
            return False
        entity = self.entities[result.claim.things[0]]
        is_too_few = result.verdict == "fail" and not result.faulty
        return len(entity.values) != 1 and (is_too_few if entity.least else result.verdict == "pass")

    def _format_expected(self, claim: Claim) -> str:
        if claim.counts:
            entity = self.entities[claim.things[0]]
            return entity.noun if claim.kind == "object" else format_count_range(entity)
        return "not " * claim.negated + (" " if claim.kind == "place" else " or ").join(claim.wanted)

    def _run_program(self, requirement: Requirement, program: Node) -> Requirement | None:
        """Evaluate `requirement` by `program`. Return None if the scene lacks a value, such as a person's colour."""
        claim = requirement.claim
        execution = execute(program, self.marked if claim.counts else self.assumed)
        if execution.problem:
            return None
        holds = execution.answer == "yes"
        probability = execution.confidence if holds else 1 - execution.confidence
        verdict = decide_verdict(probability, self.marked, holds=holds)
        requirement = replace(requirement, chance=probability, verdict=verdict)
        explained = self._explain_count(requirement) if claim.counts else self._explain_modifier(requirement)
        if claim.kind == "row" and (ambiguity := self._find_row_ambiguity(explained)):
            return replace(explained, verdict="unsure", reason=ambiguity, seen=None, chance=None, faulty=())
        return replace(explained, reason=f"{explained.reason}; chance {probability:.2f}")

    def _find_row_ambiguity(self, result: Requirement) -> str | None:
        """Return why a row of unstated length is undecided: only a few of its objects were evaluated."""
        entity = self.entities[result.claim.things[0]]
        group = self.compiler.compile_counted(entity)
        if entity.most is not None or group is None:
            return None
        ids = _run_selection(group, self.marked) or ()
        if result.verdict == "fail" and comb(len(ids), entity.least) > MAX_COMBINATIONS:
            return f"none was found, but {len(ids)} objects are too many to try every choice"
        aligned = _run_selection(self.compiler.compile_filter(result.claim, group), self.marked)
        if result.verdict == "pass" and entity.least == MIN_ROW_LENGTH and aligned != ids:
            return f"some of the {len(ids)} are in line but not all, as happens by chance"
        return None

    def _explain_count(self, requirement: Requirement) -> Requirement:
        entity = self.entities[requirement.claim.things[0]]
        counted = self.compiler.compile_counted(entity, described=requirement.kind != "object")
        ids = _run_selection(counted, self.marked) or ()
        bound_ids = self.binding.get(entity.id, ())
        if requirement.kind == "object":
            reason = "found" if ids else "only a faint one found" if bound_ids else "none found"
            return replace(requirement, seen=entity.noun if ids else "none", reason=reason)
        ranked = sorted(ids, key=lambda id: (id not in bound_ids, -self.objects[id].existence))
        surplus = () if entity.most is None else tuple(ranked[entity.most :])
        requirement = replace(requirement, seen=str(len(ids)), reason=f"found {len(ids)}", objects=ids)
        # A third dog violates "two wet dogs" only if it is wet, which the scene does not record.
        if surplus and (unknown := [claim for claim in self.compiler.get_filters(entity) if not self._compile(claim)]):
            return _mark_unsure(requirement, f"not all known to be {unknown[0].words}")
        relations = (claim for claim in self.parsed.claims if entity.id in claim.things[1:] and claim.restrictive)
        if surplus and self.verifier.look is None and not all(map(self.compiler.compile_claim, relations)):
            return _mark_unsure(requirement, "not all known to be meant")
        return replace(requirement, faulty=surplus)

    def _explain_modifier(self, requirement: Requirement) -> Requirement:
        claim = requirement.claim
        bound_ids = self.binding[claim.things[0]]
        kept = _run_selection(self.compiler.compile_filter(claim, select_bound(claim.things[0])), self.assumed) or ()
        faulty = tuple(id for id in bound_ids if id not in kept and requirement.verdict != "pass")
        objects = [self.objects[id] for id in faulty or bound_ids]
        if claim.attribute and all(claim.attribute in obj.attributes for obj in objects):
            seen = ", ".join(dict.fromkeys(obj.value(claim.attribute) for obj in objects))
        else:
            seen = "not " * (bool(faulty) != claim.negated) + claim.words
        return replace(requirement, seen=seen, reason=f"seen: {seen}", faulty=faulty)

    def _query_labeller(self, requirement: Requirement, details: list[Claim]) -> Requirement:
        claim = requirement.claim
        requirement = replace(requirement, program=None, question=format_question(claim, self.entities, details))
        bound_ids = self.binding.get(claim.things[0], ()) if claim.things else ()
        if claim.kind == "absence" and self.entities[claim.things[0]].others:
            return replace(requirement, reason="a labeller cannot tell the others from those that were asked for")
        if claim.kind == "relation":
            reasons = {id: self._refute_relation(claim, id, self.binding.get(claim.things[1], ())) for id in bound_ids}
            refuted = tuple(id for id in bound_ids if reasons[id])
            if refuted and (not claim.negated or refuted == bound_ids):
                requirement = replace(requirement, reason=reasons[refuted[0]] or "", seen=f"not {claim.words}")
                if claim.negated:
                    return replace(requirement, verdict="pass", chance=1.0)
                return replace(requirement, verdict="fail", chance=0.0, faulty=refuted, uses_boxes=True)
        answer = self.verifier.query_claim(claim, self.entities, self._choose_crop(requirement), details)
        if answer is None:
            return replace(requirement, reason=f"the scene does not say, and {self.verifier.failure_reason}")
        probability, seen = answer.probability, answer.seen
        box_logit = self._compute_box_logit(claim)
        requirement = replace(requirement, uses_boxes=bool(box_logit))
        if prior := _LENIENT_LOGIT * self._is_lenient(claim) + box_logit:
            probability = sigmoid(to_logit(probability) + prior)
        verdict = _decide_labelled(probability)
        reason = f"the labeller {f'saw {seen}' if seen else 'judged it'}; chance {probability:.2f}"
        if verdict == "pass" and claim.kind == "object":
            # Without boxes, nothing shows that "a lamp and another lamp" are two objects.
            *earlier, entity = self.entities[: claim.things[0] + 1]
            if phrases := [other.phrase for other in earlier if other.noun == entity.noun and other.least]:
                verdict, reason = "unsure", f"{reason}, but it cannot tell this one from {phrases[0]!r}"
        faulty = bound_ids if verdict == "fail" and not claim.counts else ()
        return replace(requirement, verdict=verdict, reason=reason, seen=seen, chance=probability, faulty=faulty)

    def _choose_crop(self, requirement: Requirement) -> Box | None:
        """Return the box around the objects of `requirement` if they are small or ambiguous, and otherwise None."""
        claim = requirement.claim
        object_boxes = [box for id in requirement.objects if (box := self.objects[id].box)]
        if claim.counts or claim.kind == "place" or not (object_boxes and all(map(self.binding.get, claim.things))):
            return None
        box = enclose_boxes(*object_boxes)
        is_small = self.scene.size and boxes.compute_relative_size(box, self.scene.size) < MIN_UNCROPPED_SIZE
        return box if is_small or self._needs_instance(claim) else None

    def _compute_box_logit(self, claim: Claim) -> float:
        """Return the log odds that boxes add to `claim`. Each subject is compared with its best anchor."""
        if claim.kind != "relation":
            return 0.0
        subjects, anchors = (self._locate_entity(index, claim) for index in claim.things[:2])
        logits = [
            max((boxes.compute_relation_logit(subject, claim.wanted[0], anchor) for anchor in anchors), default=0.0)
            for subject in subjects
        ]
        return -max(logits, default=0.0) if claim.negated else min(logits, default=0.0)

    def _locate_entity(self, index: int, claim: Claim) -> list[Box]:
        """Return the entity's bound boxes. A labeller cannot judge a direction, so for one its noun is located."""
        bound = [box for id in self.binding.get(index, ()) if (box := self.objects[id].box)]
        entity, grounding = self.entities[index], self.verifier.grounding
        is_distinct = sum(other.noun == entity.noun for other in self.entities) == 1
        if bound or not (grounding and is_distinct and claim.wanted[0] in boxes.DIRECTIONS):
            return bound
        return [detection.box for detection in grounding.locate(entity.noun)[:1]]

    def _is_lenient(self, claim: Claim) -> bool:
        if claim.kind == "relation":
            is_implied = Claim("object", claim.things[1:2]) not in self.parsed.claims
            return is_implied and claim.wanted[0] in ("on", "inside", "at") and not claim.negated
        return claim.kind == "action" and claim.words in POSTURES and not claim.negated


def _decide_labelled(probability: float) -> Verdict:
    return "fail" if probability <= _FAIL_THRESHOLD else "pass" if probability >= _PASS_THRESHOLD else "unsure"


def _mark_unsure(requirement: Requirement, reason: str) -> Requirement:
    return replace(requirement, verdict="unsure", reason=f"{requirement.reason}, {reason}")


def _run_selection(program: Node | None, scene: Scene) -> tuple[int, ...] | None:
    execution = execute(program, scene) if program else None
    return None if execution is None or execution.problem else execution.steps[-1].objects
