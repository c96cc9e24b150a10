"""Adapts the question grammar's queries to commands, and builds the scenes on which they run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from functools import cached_property

from scenelogic.construction import groups
from scenelogic.construction.block_vocabulary import (
    MIXED,
    SINGLE,
    STACK,
)
from scenelogic.construction.geometry import get_bounds
from scenelogic.construction.referents import Referent
from scenelogic.construction.scenes import Blocks
from scenelogic.english.commands.block_goals import BLOCK_COUNT, MAX_BLOCK_COUNT, STRUCTURE
from scenelogic.english.gaps import EACH, SOLE
from scenelogic.english.meanings import SCENE, call
from scenelogic.language import Node
from scenelogic.scene import Frame, Pose, Scene, SceneObject, Vocabulary

STRUCTURE_FILTER = f"filter_{STRUCTURE}"
# In a command, "above" and "below" are about one stack. A plural takes the whole column, and a singular the next block.
_COLUMN_RELATIONS = {"on": "above", "above": "above", "under": "below", "below": "below"}
_TOUCHING = {"above": "on", "below": "under"}
_CONTACTS = ("in", "holding", "on", "under")


class QuerySceneBuilder:
    """Builds scenes in which structures are objects too. `values` has the attributes of `blocks`."""

    def __init__(self, blocks: Blocks, values: Mapping[int, Mapping[str, str]], vocabulary: Vocabulary) -> None:
        self.blocks, self.values, self.vocabulary = blocks, values, vocabulary

    @cached_property
    def column_pairs(self) -> list[tuple[int, int]]:
        return groups.find_column_pairs(self.blocks)

    def make_scene(self, referents: Mapping[int, Referent], program: Node) -> Scene:
        """Return the scene in which each of `referents` is an object, with the relations that `program` uses."""
        objects = []
        for key, (ids, structure, _) in referents.items():
            box = get_bounds([self.blocks[member] for member in ids])
            values = {STRUCTURE: structure or SINGLE, BLOCK_COUNT: f"count_{min(len(ids), MAX_BLOCK_COUNT + 1)}"}
            values |= self._summarize(referents[key], referents) if structure else self.values[key]
            objects.append(SceneObject.certain(key, values, Pose(box.position, box.extent)))
        used = {node.name for _, node in program.walk()}
        pairs = {name: pairs for name, pairs in self._list_relations(referents, used) if name in used}
        relations = {name: tuple((*pair, 1.0) for pair in dict.fromkeys(found)) for name, found in pairs.items()}
        margin = 0.2 * min((min(block.extent) for block in self.blocks.values()), default=0.05)
        return Scene(tuple(objects), self.vocabulary, Frame(margin=margin), relations=relations)

    def _summarize(self, structure: Referent, referents: Mapping[int, Referent]) -> dict[str, str]:
        """A structure has the values of most of its blocks, and a size relative to the others of its kind."""
        values = {}
        for name in self.values[structure.ids[0]]:
            ((value, count),) = Counter(self.values[key].get(name, MIXED) for key in structure.ids).most_common(1)
            values[name] = value if 2 * count > len(structure.ids) else MIXED
        if "size" in values:
            lengths = [len(other.ids) for other in referents.values() if other.structure == structure.structure]
            values["size"] = {min(lengths): "small", max(lengths): "large"}.get(len(structure.ids), "medium")
        return values

    def _list_relations(
        self, referents: Mapping[int, Referent], used: Set[str]
    ) -> Iterator[tuple[str, list[tuple[int, int]]]]:
        wholes = {key: referent.ids for key, referent in referents.items() if referent.structure}
        members = [(member, key) for key, ids in wholes.items() for member in ids]
        yield "in", members
        yield "holding", [pair[::-1] for pair in members]
        if used.isdisjoint({"on", "under", "topped", "based", "anywhere above", "anywhere below"}):
            return
        touching = [pair for pair in self.column_pairs if groups.is_resting_on(self.blocks, *pair)]
        tops, bottoms = ([(ids[index], key) for key, ids in wholes.items()] for index in (-1, 0))
        raised = {upper for upper, _ in touching}
        carried = [(member, key) for member, key in members if member in raised or referents[key].structure == STACK]
        for name, converse, pairs in (
            ("on", "under", [*touching, *tops]),
            ("anywhere above", "anywhere below", [*self.column_pairs, *carried]),
        ):
            # The lowest block of a structure is also "at the bottom of" it.
            yield from ((name, pairs), (converse, [*(pair[::-1] for pair in pairs), *bottoms]))
        yield "topped", [pair[::-1] for pair in (*touching, *tops)]
        yield "based", [pair[::-1] for pair in bottoms]


def select_marked(mark: str) -> Node:
    return call("relate_any", call(STRUCTURE_FILTER, SCENE, mark), "in")


def find_noun(objects: Node) -> Node | None:
    """Return the structure or the shape that `objects` describes."""
    if objects.name in (STRUCTURE_FILTER, "filter_shape"):
        return call(objects.name, SCENE, objects.args[1])
    return find_noun(objects.args[0]) if objects.args and objects.name != "union" else None


def rewrite_query(node: Node, is_plural: bool, is_structure: bool = False) -> Node:
    """Restrict every set that names no structure to single blocks, and give relations their meaning in a command."""
    if node == SCENE:
        return node if is_structure else call(STRUCTURE_FILTER, SCENE, SINGLE)
    if not node.args:
        return node
    if node.name == SOLE:
        return rewrite_query(node.args[0], is_plural)
    is_plural = node.name in ("some", "exactly") or (is_plural and node.name != "unique")
    is_structure = node.name == STRUCTURE_FILTER or (is_structure and node.name.startswith("filter_"))
    args = [rewrite_query(arg, is_plural, is_structure) for arg in node.args]
    if node.name.startswith("relate") and (side := _COLUMN_RELATIONS.get(args[1].name)):
        args[1] = Node(f"anywhere {side}" if is_plural else _TOUCHING[side])
    if node.name == "relate" and args[0].name == "unique" and args[1].name in _CONTACTS and not is_plural:
        # In "the red block in the tower", it does not matter that there are other towers.
        return call("relate_any", call("some", args[0].args[0], span=args[0].span), args[1])
    return Node("union" if node.name == EACH else node.name, tuple(args), node.span)
