"""The state of one goal's rearrangement, and the resolution of the blocks that it moves and its anchors."""

from collections.abc import Mapping

from scenelogic.construction.block_vocabulary import ROW
from scenelogic.construction.layout import Layout
from scenelogic.construction.references import Resolver, is_definite
from scenelogic.construction.referents import Referent
from scenelogic.construction.scenes import Blocks
from scenelogic.english.commands.block_goals import Goal, Location, References
from scenelogic.english.gaps import IT


class Rearrangement:
    """One goal's effect on the blocks of `resolver`. `initial` has the blocks as the instruction found them.

    `riders` maps a block to the one that the instruction has put on it, which travels with it from then on.
    """

    def __init__(self, goal: Goal, resolver: Resolver, initial: Blocks, riders: Mapping[int, int]) -> None:
        self.goal, self.resolver, self.initial, self.before = goal, resolver, initial, resolver.blocks
        self.layout, self.discourse = Layout(resolver.blocks), resolver.discourse
        self.riders = dict(riders)
        self.focus: list[Referent] = []
        self.anchors: list[Referent] = []
        self.notes: list[str] = []

    def resolve_all(self, references: References, *, prefers_structure: bool = False) -> list[Referent]:
        return [
            referent
            for found in self._resolve_blocks(references, prefers_structure=prefers_structure)
            for referent in found
        ]

    def resolve_anchors(self) -> list[Referent]:
        references = self.goal.location.anchors if self.goal.location else ()
        # In "red on the tall tower and blue on the short one", the anchors are of one kind.
        is_structure = any(anchor.structure for anchor in self.discourse.anchors)
        anchors = []
        for reference in references:
            found = self.resolver.resolve(reference, prefers_structure=is_structure)
            is_split = reference.is_each and len(found) == 1 and found[0].structure == ROW
            anchors += [Referent((key,)) for key in found[0].ids] if is_split else found
        return anchors

    def resolve_roles(self, references: References) -> list[list[Referent]]:
        """Resolve the blocks to move and `anchors`. Whichever is more specific goes first, and excludes its blocks."""
        anchors = self.goal.location.anchors if self.goal.location else ()
        is_specific = all(map(is_definite, references)) and any(
            [
                *(reference.quantifier == "one" for reference in references),
                *(anchor.objects == IT for anchor in anchors),
            ]
        )
        is_indefinite = all(reference.quantifier == "any" for reference in (*references, *anchors))
        if is_specific or is_indefinite:
            found = self._resolve_blocks(references)
            self.anchors = self.resolve_anchors()
            return found
        self.anchors = self.resolve_anchors()
        if self.goal.location and self.goal.location.relation == "on":
            below = {lower for upper, lower in self.resolver.column_pairs if upper in self.resolver.taken}
            self.resolver.taken |= below if all(r.quantifier != "one" and not r.end for r in references) else set()
        return self._resolve_blocks(references)

    def _resolve_blocks(self, references: References, *, prefers_structure: bool = False) -> list[list[Referent]]:
        """Resolve each phrase, the definite ones first. A phrase without a determiner is any block that fits."""
        found: dict[int, list[Referent]] = {}
        is_lifting = self.goal.action == "remove" or (self.goal.location or Location("")).relation == "table"
        for index, reference in sorted(enumerate(references), key=lambda pair: pair[1].quantifier != "one"):
            reference = reference._replace(quantifier="any") if reference.quantifier == "bare" else reference
            if self.goal.source and reference.objects != IT:
                reference = reference._replace(within=reference.within or self.goal.source)
            found[index] = self.resolver.resolve(
                reference, preferred=self.resolver.stacked if is_lifting else None, prefers_structure=prefers_structure
            )
        return [found[index] for index in range(len(references))]
