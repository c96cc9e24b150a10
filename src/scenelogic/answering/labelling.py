"""Executes a program on a partially labelled scene, querying labellers only for the objects that each step needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

from scenelogic.backends.protocols import Labeller, Region
from scenelogic.formats.pictures import ImageArray
from scenelogic.language import Execution, Node, execute
from scenelogic.language.filters import chain_filters, defer_filters, get_filter_attribute, split_filters
from scenelogic.scene import Attribute, Scene, SceneObject

_RELATION_OPERATORS = ("relate", "relate_any", "relate_all")


class SceneLabeller:
    """Adds labels to `scene` on demand. The first of `labellers` that returns a result supplies each label."""

    def __init__(
        self, scene: Scene, load_image: Callable[[], ImageArray] | None, labellers: Sequence[Labeller]
    ) -> None:
        self.scene, self._load_image, self.labellers = scene, load_image, labellers if load_image else ()
        self._labelled_relations: set[str] = set()

    def reorder_filters(self, program: Node) -> Node:
        """Return `program` with the filters on unlabelled attributes moved to the end of each chain."""
        if all(len(member.attributes) == len(self.scene.vocabulary.attributes) for member in self.scene.objects):
            return program
        return defer_filters(program, self._needs_labels)

    def execute_program(self, program: Node, text: str | None) -> Execution:
        if self.labellers:
            self._label_relations(program)
        return self._execute_with_labels(program, text)

    def _execute_with_labels(self, program: Node, text: str | None = None) -> Execution:
        while True:
            execution = execute(program, self.scene, text)
            problem = execution.problem
            if not (problem and problem.cause == "unknown" and self.label(problem.about, problem.objects)):
                return execution

    def _needs_labels(self, attribute: str) -> bool:
        return any(attribute not in member.attributes for member in self.scene.present)

    def _get_region(self, member: SceneObject) -> Region:
        assert self._load_image is not None
        names = (attribute.name for attribute in self.scene.vocabulary.attributes if attribute.noun)
        noun = next((member.value(name) for name in names if name in member.attributes), "object")
        return Region(self._load_image(), member.box, noun)

    def label(self, name: str, ids: tuple[int, ...]) -> bool:
        """Label the objects `ids` with the attribute `name`. Return False, with no change, if any has no result."""
        attribute = next((known for known in self.scene.vocabulary.attributes if known.name == name), None)
        if attribute is None or not self.labellers:
            return False
        objects = {member.id: member for member in self.scene.objects}
        for member in (objects[id] for id in ids):
            results = (_classify_region(labeller, self._get_region(member), attribute) for labeller in self.labellers)
            distribution = next(filter(None, results), None) if member.box else None
            # A tie means that the labeller abstains, so its first value would be arbitrary.
            if distribution is None or sorted(distribution.values())[-2:].count(max(distribution.values())) > 1:
                return False
            objects[member.id] = replace(member, attributes={**member.attributes, name: distribution})
        self.scene = replace(self.scene, objects=tuple(objects.values()))
        return True

    def _label_relations(self, program: Node) -> None:
        """Label the relations in `program`, innermost first, as their objects are the anchors of the outer ones."""
        filters, base = split_filters(program)
        for arg in [*base.args, *(step.args[1] for step in filters)]:
            self._label_relations(arg)
        if base.name not in _RELATION_OPERATORS:
            return
        anchors, name = self._execute_with_labels(base.args[0]), base.args[1].name
        if anchors.problem or not (name in self._labelled_relations or execute(base, self.scene).problem):
            return
        known = [step for step in filters if not self._needs_labels(get_filter_attribute(step))]
        subjects = self._execute_with_labels(chain_filters(known, Node("scene")))
        if subjects.problem:
            return
        objects = {member.id: member for member in self.scene.objects}
        pairs = {(subject, other): probability for subject, other, probability in self.scene.relations.get(name, ())}
        phrase = self.scene.vocabulary.relation(name).phrases[0]
        for pair in product(subjects.steps[-1].objects, anchors.steps[-1].objects):
            if pair[0] != pair[1] and pair not in pairs:
                subject, anchor = (self._get_region(objects[id]) for id in pair)
                results = (labeller.relation(subject, phrase, anchor) for labeller in self.labellers)
                probability = next((result for result in results if result is not None), None)
                if probability is None or probability == 0.5:
                    self._set_relation(name, None)
                    return
                pairs[pair] = probability
        self._set_relation(name, tuple((*pair, probability) for pair, probability in pairs.items()))

    def _set_relation(self, name: str, pairs: tuple[tuple[int, int, float], ...] | None) -> None:
        """Store `pairs`, or remove the relation if that is None: a partial list would make omitted pairs false."""
        relations = {key: stated for key, stated in self.scene.relations.items() if key != name}
        self.scene = replace(self.scene, relations=relations if pairs is None else {**relations, name: pairs})
        self._labelled_relations.add(name)


def _classify_region(labeller: Labeller, region: Region, attribute: Attribute) -> dict[str, float] | None:
    values = list(attribute.values)
    if values[1:] != [f"not_{values[0]}"]:
        return labeller.attribute(region, attribute.name, values)
    probability = labeller.yes_or_no(region, f"Is this {region.noun} {values[0]}?")
    return None if probability is None else dict(zip(values, (probability, 1 - probability), strict=True))
