"""What each operator of the open language means on a photo."""

import math
from typing import NamedTuple

from scenelogic.answering.photos.attributes import normalize, score_attribute
from scenelogic.answering.photos.counting import list_members
from scenelogic.answering.photos.naming import name_object
from scenelogic.answering.photos.phrases import flatten_objects, write_condition, write_reference
from scenelogic.answering.photos.references import ReferenceResolver
from scenelogic.answering.photos.verification import to_logit, verify_condition, verify_existence, verify_noun
from scenelogic.backends.protocols import Prompt
from scenelogic.errors import ProgramError, quote_text
from scenelogic.language import Node
from scenelogic.perception.grounding import Detection, Grounding
from scenelogic.perception.grounding.service import compute_count_probability, sigmoid

# A definite phrase asserts that its object is there, so only strong evidence against that makes it fail.
_MIN_PRESENCE_LOGIT = -2.5
# The word that answers a choice between relations.
_RELATION_ANSWERS = {"to the left of": "left", "to the right of": "right", "in front of": "front"}


class Value(NamedTuple):
    """The result of a step. `probability` is that of `text`, before calibration, and `detections` are its evidence."""

    text: str
    probability: float
    detections: tuple[Detection, ...]


class UngroundedError(Exception):
    """A step cannot be tied to objects. `logit` is the log odds that what it refers to is in the photo."""

    def __init__(self, message: str, logit: float = 0) -> None:
        super().__init__(message)
        self.logit = logit


class PhotoInterpreter:
    """Runs one program. `trace` holds the value of each evaluated node that is not a condition or a literal."""

    def __init__(self, grounding: Grounding) -> None:
        self.resolver = ReferenceResolver(grounding)
        self.trace: dict[Node, Value] = {}
        self._grounding = grounding

    def run(self, node: Node) -> Value:
        """Return the value of a well-typed program.

        Raises:
            UngroundedError: A definite phrase refers to nothing in the photo, or a set cannot be enumerated.
        """
        if any(
            child.name == "where" and child.args and child.args[0].name in ("the", "best") for _, child in node.walk()
        ):
            raise ProgramError("`where` cannot restrict the result of `the` or `best`: put it inside them")
        match node.name:
            case "exist" | "holds" | "all" | "not" | "and" | "or":
                self._test(node)
            case "count":
                self.trace[node] = self._count(*node.args)
            case "name":
                self.trace[node] = self._name(*node.args)
            case "query":
                self.trace[node] = self._query(node.args[0], node.args[1].name)
            case "choose":
                self.trace[node] = self._choose(*node.args)
            case "compare":
                self.trace[node] = self._compare(*node.args)
            case _:
                self._select(node)
        return self.trace[node]

    def _test(self, node: Node) -> float:
        """Return the log odds of a Boolean node."""
        if node.name == "exist":
            self._select_anchors(node.args[0])
            logit = verify_existence(self.resolver, node.args[0])
            detections = self._record(node.args[0], self.resolver.resolve(node.args[0]) if logit > 0 else [])
        elif node.name == "holds":
            detections = self._select(node.args[0])
            logit = self._verify(*node.args)
        elif node.name == "all":
            exceptions = self._count(Node("where", (node.args[0], Node("negate", node.args[1:]))))
            detections = self._select(node.args[0])
            logit = max(to_logit(exceptions.probability), 0.1) * (-1 if exceptions.detections else 1)
        else:
            logits = [self._test(argument) for argument in node.args]
            logit = {"not": -logits[0], "and": min(logits), "or": max(logits)}[node.name]
            detections = tuple(detection for argument in node.args for detection in self.trace[argument].detections)
        self.trace[node] = Value("yes" if logit > 0 else "no", sigmoid(abs(logit)), detections)
        return logit

    def _verify(self, objects: Node, condition: Node) -> float:
        self._select_anchors(condition)
        referents = self.resolver.resolve(objects)
        return verify_condition(self.resolver, self.resolver.get_subject(objects), referents, condition)

    def _count(self, objects: Node) -> Value:
        self._select_anchors(objects)
        if (members := list_members(self.resolver, objects)) is None:
            raise UngroundedError(f"the detector cannot enumerate {quote_text(write_reference(objects))}")
        present = tuple(member for member in members if member.probability >= 0.5)
        self.trace[objects] = Value(_describe(present), 1, present)
        probability = compute_count_probability((member.probability for member in members), len(present), len(present))
        return Value(str(len(present)), probability, present)

    def _name(self, objects: Node) -> Value:
        self._select_anchors(objects)
        if (name := name_object(self.resolver, objects)) is None:
            raise UngroundedError(f"no object was found for {quote_text(write_reference(objects))}")
        self.trace[objects] = Value(name.detection.noun, 1, (name.detection,))
        return Value(name.noun, name.probability, (name.detection,))

    def _query(self, objects: Node, attribute: str) -> Value:
        if attribute == "side":
            return self._choose(objects, *(Node("in_region", (Node(side),)) for side in ("left", "right")))
        referents = self._select(objects)
        scores = score_attribute(self._grounding, self.resolver.get_subject(objects), attribute)
        best = max(scores, key=scores.__getitem__)
        return Value(best, scores[best], referents)

    def _choose(self, objects: Node, first: Node, second: Node) -> Value:
        referents = self._select(objects)
        difference = self._verify(objects, first) - self._verify(objects, second)
        if {first.name, second.name} <= {"is", "is_a"}:
            subject = self.resolver.get_subject(objects)
            question = (
                f"{subject.copula.capitalize()} {subject.text} {write_condition(first)} or {write_condition(second)}?"
            )
            options = _name_option(first, second), _name_option(second, first)
            scores = normalize(self._grounding.score_answers(Prompt(question, options), subject.view))
            difference = (difference + to_logit(scores[options[0]])) / 2
        chosen, other = (first, second) if difference >= 0 else (second, first)
        return Value(_name_option(chosen, other), sigmoid(abs(difference)), referents)

    def _compare(self, first: Node, second: Node, comparative: Node) -> Value:
        referents, relation = self._select(first) + self._select(second), Node(f"{comparative.name} than")
        difference = self._verify(first, Node("related_to", (relation, second)))
        difference -= self._verify(second, Node("related_to", (relation, first)))
        chosen, other = (first, second) if difference >= 0 else (second, first)
        noun = flatten_objects(chosen).noun
        text = write_reference(chosen).removeprefix("the ") if noun == flatten_objects(other).noun else noun
        return Value(text, sigmoid(abs(difference)), referents)

    def _select(self, objects: Node) -> tuple[Detection, ...]:
        """Resolve a program of type Objects that is assumed to refer, and record each of its steps."""
        if objects.name == "detect":
            noun = flatten_objects(objects).noun
            if noun != "thing" and (logit := verify_noun(self._grounding, objects)) < _MIN_PRESENCE_LOGIT:
                raise UngroundedError(f"{quote_text(noun)} was not found in the photo", logit)
        elif objects.name != "image":
            self._select(objects.args[0])
            self._select_anchors(objects.args[-1] if objects.name == "where" else Node("image"))
        return self._record(objects, self.resolver.resolve(objects))

    def _select_anchors(self, node: Node) -> None:
        """Resolve the definite phrases within `node`."""
        for argument in node.args:
            if argument.name == "the" and argument.args:
                self._select(argument)
            else:
                self._select_anchors(argument)

    def _record(self, objects: Node, candidates: list[Detection]) -> tuple[Detection, ...]:
        shown = tuple(detection for detection in candidates if detection.probability >= 0.5 * candidates[0].probability)
        self.trace[objects] = Value(_describe(shown), math.prod(detection.probability for detection in shown), shown)
        return shown


def _describe(detections: tuple[Detection, ...]) -> str:
    return f"{len(detections)} objects" if len(detections) > 1 else detections[0].noun if detections else "nothing"


def _name_option(chosen: Node, other: Node) -> str:
    """Return the words by which the condition `chosen` differs from `other`."""
    if chosen.name == "related_to" and (chosen.args[0] == other.args[0] or other.name != "related_to"):
        return flatten_objects(chosen.args[1]).noun
    if chosen.name in ("negate", "both", "either"):
        return write_condition(chosen)
    word = chosen.args[0].name
    verb, _, direction = word.partition(" ")
    if chosen.name == "is" and verb.endswith("ing") and other.args[0].name.startswith(f"{verb} ") and direction:
        return direction
    return _RELATION_ANSWERS.get(word, word.removeprefix("made of "))
