"""Resolves an instruction's noun phrases, by running them as queries on the blocks and their structures."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property
from itertools import product

import numpy as np

from scenelogic.construction import groups
from scenelogic.construction.block_queries import (
    STRUCTURE_FILTER,
    QuerySceneBuilder,
    find_noun,
    rewrite_query,
    select_marked,
)
from scenelogic.construction.block_vocabulary import (
    FOCUS,
    MARKS,
    MENTIONED,
    MIXED,
    ROW,
    SCOPE,
    SINGLE,
    STACK,
    find_concept,
)
from scenelogic.construction.geometry import AmbiguousError, ImpossibleError, get_bounds, get_min
from scenelogic.construction.library import Library
from scenelogic.construction.referents import Discourse, Referent, list_ids
from scenelogic.construction.scenes import Blocks
from scenelogic.english.commands.block_goals import Reference
from scenelogic.english.commands.instructions import parse_reference
from scenelogic.english.gaps import GAP, IT, MAYBE_OTHER, ONES, OTHER, THEY, substitute
from scenelogic.english.meanings import SCENE, Property, call
from scenelogic.english.modifiers import restrict_objects
from scenelogic.errors import InputError, ProgramError, quote_text
from scenelogic.formats.placements import Placement
from scenelogic.language import Node, execute
from scenelogic.scene import MAX_OBJECTS, Vocabulary

_STACKS = call(STRUCTURE_FILTER, SCENE, STACK)
_END_AXES = {"left": (0, 1), "right": (0, -1), "front": (1, 1), "back": (1, -1), "bottom": (2, 1), "top": (2, -1)}
_GENERIC_PHRASES = ("blocks", "cubes", "the blocks", "the pieces", "the cubes")
_LATERAL_AXES = {"left": 0, "right": 0, "front": 1, "behind": 1}
_MAX_LISTED = 6


def list_colors(reference: Reference) -> list[str]:
    """Return the colours that `reference` names, in order."""
    return list(dict.fromkeys(node.args[1].name for _, node in reference.objects.walk() if node.name == "filter_color"))


def is_definite(reference: Reference) -> bool:
    """Return whether `reference` can be resolved before the other phrases of its clause."""
    return reference.quantifier in ("one", "bare") and not _has_gap(reference, OTHER, MAYBE_OTHER)


def depends_on_pronoun(reference: Reference) -> bool:
    """Return whether `reference` describes blocks relative to "it", as "of the same colour" does."""
    return reference.objects != IT and _has_gap(reference, IT)


def _has_gap(reference: Reference, *gaps: Node) -> bool:
    return any(node in gaps for _, node in reference.objects.walk())


def list_allowed_blocks(phrase: str, vocabulary: Vocabulary) -> list[tuple[str, str]]:
    """Return the (colour, shape) pairs that `phrase` allows when there is no scene to limit them."""
    colors, shapes = ([v for v in vocabulary.attribute(name).values if v != MIXED] for name in ("color", "shape"))
    pairs = list(product(colors, shapes))[:MAX_OBJECTS]
    blocks = {
        index: Placement((index, 0, 0.025), color=color, shape=shape) for index, (color, shape) in enumerate(pairs)
    }
    values = {index: {"color": color, "shape": shape} for index, (color, shape) in enumerate(pairs)}
    return [pairs[index] for index in Resolver("", vocabulary, Library(), values, blocks).select_material(phrase)]


class Resolver:
    """Resolves phrases of `text` among `blocks`, whose attributes are `values`. It records what it resolves."""

    def __init__(
        self,
        text: str,
        vocabulary: Vocabulary,
        library: Library,
        values: Mapping[int, Mapping[str, str]],
        blocks: Blocks,
        discourse: Discourse | None = None,
    ) -> None:
        self.text, self.vocabulary, self.library, self.values = text, vocabulary, library, values
        self.blocks, self.discourse = dict(blocks), discourse or Discourse()
        self.noun, self.indefinite = self.discourse.noun, self.discourse.indefinite
        # The blocks that this clause has already named, which no later phrase of it can mean.
        self.taken: set[int] = set()
        # The last block or structure that a description was relative to, and the colours that it named.
        self._landmarks: tuple[Referent, ...] = ()
        self._colors: list[str] = []
        self._scene_builder = QuerySceneBuilder(self.blocks, values, vocabulary)
        self._structures: dict[str, list[Referent]] = {}

    @property
    def column_pairs(self) -> list[tuple[int, int]]:
        return self._scene_builder.column_pairs

    @cached_property
    def stacked(self) -> set[int]:
        return {key for pair in self.column_pairs for key in pair}

    def get_stack(self, block_id: int) -> Referent:
        """Return the stack that holds the block, or the block alone."""
        return next((stack for stack in self.find_structures(STACK) if block_id in stack.ids), Referent((block_id,)))

    def find_structures(self, name: str) -> list[Referent]:
        if name not in self._structures:
            concept = find_concept(name, self.library)
            if name in (STACK, ROW) or concept is None:
                found = groups.find_stacks(self.blocks) if name == STACK else groups.find_rows(self.blocks)
                self._structures[name] = [Referent(tuple(ids), name) for ids in found]
            else:
                from scenelogic.construction.recognition import find_structures

                self._structures[name] = [
                    Referent(tuple(groups.sort_upward(self.blocks, ids)), name, sizes)
                    for sizes, ids in find_structures(self.library, concept, self.blocks)
                ]
        return self._structures[name]

    def select_material(self, phrase: str) -> list[int]:
        """Return every block that `phrase` describes, whatever its determiner."""
        reference = parse_reference(phrase, self.vocabulary)[0]
        return list_ids(self._evaluate(substitute(reference.objects, {ONES: SCENE}), None, True, phrase))

    def resolve_phrase(self, phrase: str) -> list[Referent]:
        reference = parse_reference(phrase, self.vocabulary)[0]
        text, self.text = self.text, phrase
        try:
            return self.resolve(reference, prefers_structure=True)
        finally:
            self.text = text

    def resolve(
        self,
        reference: Reference,
        *,
        prefers_structure: bool = False,
        preferred: Set[int] | None = None,
        get_outcome: Callable[[Referent], object] | None = None,
    ) -> list[Referent]:
        """Return the referents of `reference`, and add them to `taken`.

        Of several matches for a singular, those in `preferred` win. If `get_outcome` is the same for all that remain,
        the choice does not matter, and otherwise it raises AmbiguousError. No match raises ImpossibleError.
        """
        if reference.quantifier == "any":
            self.indefinite = self.indefinite if reference.objects == ONES and self.indefinite else reference.objects
            reference = reference._replace(objects=self.indefinite)
        elif reference.objects == call("without", SCENE, OTHER) and self.indefinite:
            # After "two blue blocks", "the others" are blue too, unless none is left.
            narrowed = reference._replace(objects=call("without", self.indefinite, OTHER))
            reference = narrowed if self.match(narrowed) else reference
        if reference.objects in (IT, THEY) and not reference.end and reference.quantifier != "any":
            found = self._resolve_pronoun(reference)
        elif self.is_generic(reference) and self.discourse.spare:
            found = self.discourse.spare
        else:
            scoped = [self.match(reference, scope, prefers_structure) for scope in self._list_scopes(reference)]
            found = []
            for matches in list(filter(None, scoped)) or scoped:
                found += self._apply_quantifier(reference, matches, preferred, get_outcome)
        self.taken.update(list_ids(found))
        self._colors = list_colors(reference) or self._colors
        return found

    def is_generic(self, reference: Reference) -> bool:
        """Return whether `reference` is a plural that says nothing about which blocks it means."""
        return self.quote(reference)[1:-1].lower() in _GENERIC_PHRASES and not reference.within

    def match(
        self, reference: Reference, scope: Referent | None = None, prefers_structure: bool = False
    ) -> list[Referent]:
        """Return everything that the description in `reference` fits, with colours in the order that it names them."""
        is_plural = reference.quantifier == "all" or reference.number > 1
        nouns = (
            [*[_STACKS] * prefers_structure, *filter(None, [self.noun]), SCENE, _STACKS]
            if _has_gap(reference, ONES)
            else [SCENE]
        )
        matches: list[Referent] = []
        for noun in dict.fromkeys(nouns):
            if matches := self._evaluate(
                node := substitute(reference.objects, {ONES: noun}), scope, is_plural, self.text
            ):
                self.noun = find_noun(node)
                break
        colors = list_colors(reference)
        rank = {color: index for index, color in enumerate(colors)}
        return sorted(matches, key=lambda match: rank.get(self.blocks[match.ids[0]].color, 0))

    def quote(self, reference: Reference) -> str:
        words = self.text[slice(*reference.span)] if reference.span else " and ".join(list_colors(reference)) or "it"
        return quote_text(words, 200)

    def describe(self, referent: Referent) -> str:
        members = [self.blocks[key] for key in referent.ids]
        x, y, _ = (round(value, 2) + 0.0 for value in get_bounds(members).position)
        if referent.structure:
            return f"the {referent.structure} of {len(members)} at ({x:g}, {y:g})"
        return f"{members[0].color} {members[0].shape} #{referent.ids[0]} at ({x:g}, {y:g})"

    def make_question(self, phrase: str, matches: Sequence[Referent]) -> AmbiguousError:
        listing = "; ".join([*map(self.describe, matches[:_MAX_LISTED]), *["..."] * (len(matches) > _MAX_LISTED)])
        return AmbiguousError(f"{phrase} matches {len(matches)} objects: {listing}. Which do you mean?")

    def _resolve_pronoun(self, reference: Reference) -> list[Referent]:
        """A pronoun denotes the focus, unless this clause has named that already."""
        focus, anchors = self.discourse.focus, self.discourse.anchors
        if reference.objects == THEY and len(list_ids(focus)) == 1:
            focus += anchors
            # A block and its support stay in order.
            if len(ids := list_ids(focus)) > 1 and set(ids) <= set(self.get_stack(ids[0]).ids):
                focus = tuple(Referent((key,)) for key in groups.sort_upward(self.blocks, ids))
        for found in (focus, anchors, self._landmarks):
            if found and not self.taken.issuperset(list_ids(found)):
                return list(found)
        if reference.objects == THEY:
            return self.resolve(Reference(SCENE, "all"))
        raise AmbiguousError(f"nothing comes before {self.quote(reference)}. What does it refer to?")

    def _list_scopes(self, reference: Reference) -> Sequence[Referent | None]:
        """Return the structures in each of which `reference` is resolved. None is the whole table."""
        if reference.within is None:
            if reference.end not in ("top", "bottom", "first", "last", "middle"):
                return [None]
            matched = set(list_ids(self.match(reference)))
            options = self.find_structures(STACK)
            options = options if reference.end in ("top", "bottom") else [*options, *self.find_structures(ROW)]
            options = [option for option in options if not matched.isdisjoint(option.ids)]
            recent = [option for option in options if not set(option.ids).isdisjoint(list_ids(self.discourse.focus))]
            if len(options) > 1 and len(recent) != 1 and (reference.quantifier == "one" or reference.number > 1):
                raise self.make_question(f"the structure of {self.quote(reference)}", options)
            return (recent if len(recent) == 1 else options) or [None]
        taken, noun = set(self.taken), self.noun
        self.taken.clear()
        parts = set(list_ids(self.match(reference._replace(within=None))))
        holders = {key for part in parts & self.stacked for key in self.get_stack(part).ids}
        wholes = self.resolve(reference.within, prefers_structure=True, preferred=holders or parts)
        self.taken, self.noun = taken, None if noun and noun.name == STRUCTURE_FILTER else noun
        ids = list_ids(wholes)
        if any(whole.structure for whole in wholes):
            return wholes
        if len(ids) > 1:
            return [Referent(tuple(ids))]
        # "Off the blue block" is about the rest of its stack.
        return [Referent(tuple(key for key in self.get_stack(ids[0]).ids if key != ids[0]), STACK)]

    def _apply_quantifier(
        self,
        reference: Reference,
        matches: list[Referent],
        preferred: Set[int] | None,
        get_outcome: Callable[[Referent], object] | None,
    ) -> list[Referent]:
        if reference.end:
            matches = self._select_end(reference, matches)
        available = [match for match in matches if not self.taken.issuperset(match.ids)]
        if reference.distinct:
            values = (
                (self.values[match.ids[0]].get(reference.distinct), match)
                for match in self.sort_by_effort(available)[::-1]
            )
            available = list(dict(values).values())[::-1]
        if not matches or (not available and reference.quantifier == "all"):
            raise ImpossibleError(f"{self.quote(reference)} matches nothing in the scene")
        if reference.quantifier == "all":
            return available
        if reference.quantifier == "any":
            if reference.number == 0:
                return self.sort_by_effort(available)[: max(len(available) // 2, 1)]
            if len(available) < reference.number:
                counts = f"{reference.number}, and {len(available)} can be had"
                raise ImpossibleError(f"too few blocks: {self.quote(reference)} needs {counts}")
            return self.sort_by_effort(available)[: reference.number]
        matches = available or matches
        lanes = {
            round(self.blocks[match.ids[0]].position[1] / self.blocks[match.ids[0]].extent[1]) for match in matches
        }
        if len(matches) > 1 and len(lanes) == 1 and all(match.structure == ROW for match in matches):
            return [Referent(tuple(list_ids(matches)), ROW)]
        # In "the small red block on the large one", "one" may also stand for the colour.
        colors = self._colors if _has_gap(reference, ONES) else ()
        same_color = {key for key, block in self.blocks.items() if block.color in colors}
        for narrower in (preferred, same_color, self.discourse.mentioned):
            matches = [match for match in matches if not (narrower or set()).isdisjoint(match.ids)] or matches
        matches = self._select_adjacent(reference, matches) if len(matches) > 1 else matches
        if len(matches) > 1 and not (get_outcome and len(set(map(get_outcome, matches))) == 1):
            raise self.make_question(self.quote(reference), matches)
        return matches[:1]

    def _select_adjacent(self, reference: Reference, matches: list[Referent]) -> list[Referent]:
        """Of several blocks on one side of an anchor, "the block left of it" is the nearest one in line with it."""
        relations = (node for _, node in reference.objects.walk() if node.name == "relate")
        node = next(relations, None)
        if node is None or (axis := _LATERAL_AXES.get(node.args[1].name)) is None:
            return matches
        anchor = substitute(call("just", node.args[0]), {ONES: SCENE})
        box = get_bounds([self.blocks[key] for key in list_ids(self._evaluate(anchor, None, False, self.text))])
        offsets = {match: np.abs(np.subtract(self.blocks[match.ids[0]].position, box.position)) for match in matches}
        aligned = [match for match in matches if offsets[match][1 - axis] < box.extent[1 - axis] / 2]
        nearest = min((offsets[match][axis] for match in aligned), default=0)
        return [match for match in aligned if offsets[match][axis] < nearest + box.extent[axis] / 2] or matches

    def sort_by_effort(self, matches: Sequence[Referent]) -> list[Referent]:
        """Order interchangeable `matches` so that taking the first ones disturbs the least."""
        covering = Counter(lower for _, lower in self.column_pairs)
        rows = {key for row in self.find_structures(ROW) for key in row.ids} if len(matches) > 1 else set()

        def rank_match(match: Referent) -> tuple[int, ...]:
            key = match.ids[-1]
            return key in self.discourse.placed, key in self.stacked, covering[key], key in rows

        return sorted(matches, key=rank_match)

    def _select_end(self, reference: Reference, matches: list[Referent]) -> list[Referent]:
        boxes = {match: get_bounds([self.blocks[key] for key in match.ids]) for match in matches}
        if not matches:
            return []
        spans = [max(values) - min(values) for values in zip(*(box.position for box in boxes.values()), strict=True)]
        axis, sign = _END_AXES.get(reference.end, (spans.index(max(spans)), -1 if reference.end == "last" else 1))

        def get_key(match: Referent) -> float:
            extent = boxes[match].extent
            if reference.end in ("large", "small"):
                return round(extent[0] * extent[1] * extent[2], 9) * (-1 if reference.end == "large" else 1)
            return sign * round(get_min(boxes[match], 2) if axis == 2 else boxes[match].position[axis], 3)

        ordered, count = sorted(matches, key=get_key), reference.number
        start, remainder = divmod(len(ordered) - count, 2) if reference.end == "middle" else (reference.skipped, 0)
        if start + count > len(ordered) or start < 0:
            raise ImpossibleError(f"too few blocks: {self.quote(reference)} is among only {len(ordered)}")
        chosen = ordered[start : start + count + remainder]
        chosen += [match for match in ordered if match not in chosen and get_key(match) == get_key(chosen[-1])]
        if len(chosen) > count > 1:
            raise self.make_question(self.quote(reference), chosen)
        return sorted(chosen, key=lambda match: sign * get_key(match))

    def _evaluate(self, objects: Node, scope: Referent | None, is_plural: bool, text: str) -> list[Referent]:
        if scope:
            objects = restrict_objects(objects, Property(call("intersect", GAP, select_marked(SCOPE))))
        focus, mentioned = select_marked(FOCUS), select_marked(MENTIONED)
        mentioned = call("union", mentioned, call("relate_any", mentioned, "holding"))
        gaps = {
            IT: call("unique", call(STRUCTURE_FILTER, SCENE, FOCUS)),
            THEY: focus,
            OTHER: mentioned,
            MAYBE_OTHER: None,
        }
        focus_ids = list_ids(self.discourse.focus) or sorted(self.taken)
        if len(focus_ids) == 1:
            gaps[IT] = call("unique", focus)
        program = rewrite_query(substitute(objects, gaps), is_plural)
        names = {node.args[1].name for _, node in program.walk() if node.name == STRUCTURE_FILTER} - {SINGLE}
        marked = {FOCUS: focus_ids, MENTIONED: [*self.discourse.mentioned, *self.taken]}
        marked[SCOPE] = list(scope.ids) if scope else []
        structures = [found for name in sorted(names - {*MARKS}) for found in self.find_structures(name)]
        structures += [Referent(tuple(dict.fromkeys(marked[name])), name) for name in sorted(names & {*MARKS})]
        first_id = max(self.blocks, default=0) + 1
        referents = {key: Referent((key,)) for key in self.blocks}
        referents |= dict(enumerate((found for found in structures if found.ids), first_id))
        try:
            outcome = execute(program, self._scene_builder.make_scene(referents, program), text)
        except ProgramError:
            raise InputError(f"did not understand {quote_text(text, 200)} as a description of blocks") from None
        if problem := outcome.problem:
            phrase = quote_text(problem.phrase, 200) if problem.phrase in text else "a phrase"
            if problem.cause in ("several", "tie"):
                raise self.make_question(phrase, [referents[key] for key in problem.objects])
            if problem.cause in ("none", "number"):
                found = f"{len(problem.objects)} objects, not {problem.about}" if problem.objects else "nothing"
                raise ImpossibleError(f"{phrase} matches {found} in the scene")
            raise ImpossibleError(f"the scene does not give one {problem.about} for {phrase}")
        for step in outcome.steps:
            if step.operation.startswith("unique("):
                self._landmarks = tuple(referents[key] for key in step.objects)
        return [referents[key] for key in outcome.steps[-1].objects]
