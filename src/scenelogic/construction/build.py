"""Turns a sketch of a learned structure, and an optional scene, into a goal and the moves that reach it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from scenelogic.construction import geometry, references
from scenelogic.construction.accents import Accents, assign_accents
from scenelogic.construction.ambiguity import explain_ambiguity
from scenelogic.construction.assembly import BlockMove, BuildGoal, find_occupants, plan_moves
from scenelogic.construction.block_vocabulary import MIXED, find_concept, find_named_colors
from scenelogic.construction.build_result import Build
from scenelogic.construction.coloring import ColoringProblem, parse_rules
from scenelogic.construction.expressions import make_node
from scenelogic.construction.geometry import ImpossibleError, get_bounds, get_max, is_on_table, is_over, place_cells
from scenelogic.construction.interpreter import Cell
from scenelogic.construction.learn_result import format_sizes
from scenelogic.construction.library import Concept, Library, Sizes
from scenelogic.construction.printing import format_statements
from scenelogic.construction.references import Resolver
from scenelogic.construction.referents import Referent, list_ids
from scenelogic.construction.sites import find_site
from scenelogic.construction.sketch import get_core_name, order_sizes
from scenelogic.construction.substitution import substitute_parts
from scenelogic.english.commands.block_goals import Comparison, Goal
from scenelogic.english.commands.building import LabelledSize, Sketch
from scenelogic.errors import InputError, quote_text
from scenelogic.formats.placements import Placement
from scenelogic.scene import MAX_OBJECTS, Scene

_AXES = {"width": (0,), "depth": (1,), "height": (2,), "length": (0, 1, 2)}
_MAX_MATCHED_SIZE = 200
_MAX_STRUCTURES = 20


class NoSceneError(InputError):
    """A goal about blocks on the table, without a scene."""

    def __init__(self) -> None:
        super().__init__("the instruction speaks of things on the table: give them with --scene")


def is_learned(sketch: Sketch, library: Library) -> bool:
    """Return whether `sketch` names a concept of `library`, with no word left over."""
    try:
        return not _resolve_concept(sketch, library)[1].unparsed
    except InputError:
        return False


def split_structures(goal: Goal, library: Library) -> list[Goal]:
    """Return a goal for each structure of a sketch such as "2 towers of size 3", or of "2 towers of size 3 and 4"."""
    sketch = goal.sketch
    concept = find_concept(sketch.name, library) if sketch else None
    if not (sketch and concept and sketch.counted) or get_core_name(sketch.name) == get_core_name(concept.name):
        return [goal]
    (count, _), *sizes = sketch.sizes
    if count > _MAX_STRUCTURES:
        raise InputError(f"an instruction builds at most {_MAX_STRUCTURES} structures, not {count}")
    is_listed = len(concept.labels) == 1 and len(sizes) == count
    parts = [(size,) for size in sizes] if is_listed else [tuple(sizes)] * count
    return [replace(goal, sketch=replace(sketch, name=concept.name, sizes=part, counted=False)) for part in parts]


def _resolve_concept(sketch: Sketch, library: Library) -> tuple[Concept, Sketch]:
    """Unless learned as such, "a row of towers" is a row whose blocks are towers, and "a cube tower" is a tower."""
    if concept := find_concept(sketch.name, library):
        return concept, sketch
    outer, _, inner = sketch.name.partition(" of ")
    if (concept := find_concept(outer, library)) and find_concept(inner, library) and not sketch.replace:
        return concept, replace(sketch, replace=("blocks", inner))
    if concept := find_concept(outer.partition(" with ")[0], library):
        return concept, replace(sketch, unparsed=(sketch.name[len(concept.name) :].strip(), *sketch.unparsed))
    material, _, rest = sketch.name.lower().partition(" ")
    if material in ("block", "cube", "dice", "brick") and (concept := find_concept(rest, library)):
        return concept, replace(sketch, objects=f"{sketch.objects.removesuffix('blocks')} {material}".strip())
    return library[sketch.name], sketch


def _is_obstructing(block: Placement, target: Placement) -> bool:
    return geometry.has_overlap(block, target, 2) and get_max(block, 2) > geometry.get_min(target, 2)


class StructureBuilder:
    """Builds the sketch of `goal` from the blocks of `scene`, among which `resolver` finds the goal's references."""

    def __init__(self, goal: Goal, resolver: Resolver, scene: Scene | None) -> None:
        assert goal.sketch
        self.goal, self.resolver, self.library, self.scene = goal, resolver, resolver.library, scene
        self.vocabulary, self.blocks = resolver.vocabulary, resolver.blocks if scene else {}
        self.concept, self.sketch = _resolve_concept(goal.sketch, self.library)
        self.structure_name = get_core_name(self.concept.name)
        if self.sketch.unparsed:
            raise InputError(f"did not understand {quote_text(self.sketch.unparsed[0])} in the instruction")
        if scene is None and (goal.comparison or (goal.location and goal.location.anchors) or self.sketch.finishing):
            raise NoSceneError
        if goal.location and self.sketch.finishing:
            raise InputError(f"{self.concept.name} is finished where it stands, so it takes no position")
        self.rules = parse_rules(self.sketch.rules)
        self.named_colors = find_named_colors(self.sketch.objects, self.vocabulary)
        self.program: str | None = None
        self.notes: list[str] = []
        self.ambiguity: str | None = None
        self.allowed: set[int] = set()
        self.scale = 1.0
        # Blocks that the instruction mentions for another purpose are not building material.
        self.reserved = set() if self.sketch.finishing else set(resolver.discourse.placed)

    def plan_build(self) -> Build:
        goal, moves = self._plan_moves()
        notes = tuple(self.notes)
        return Build(self.resolver.text, self.program, goal, tuple(moves), self.scene, notes, ambiguity=self.ambiguity)

    def _plan_moves(self) -> tuple[BuildGoal, list[BlockMove]]:
        if self.scene:
            self.allowed = set(self.resolver.select_material(self.sketch.objects or "blocks"))
            self.scale = geometry.estimate_scale([self.blocks[key].extent for key in self.allowed], self.concept)
        self._check_labels()
        library, concept = self.library, self.concept
        given = self._replace_parts()
        partial = self._locate_partial(given) if self.sketch.finishing else None
        sizes = partial[0] if partial else self._resolve_sizes(given)
        call = make_node(self.concept.identifier, *sizes)
        definitions = [callee.python for callee in self.library.find_dependencies(call)]
        self.program = "\n\n".join([*definitions, format_statements(call)])
        self.ambiguity = self.ambiguity or explain_ambiguity(library, concept, sizes)
        cells, shape = self._lay_out(sizes)
        if not cells:
            self.notes.append(f"{self.concept.name} has no blocks at {format_sizes(sizes, self.concept.labels)}")
            return BuildGoal((), frozenset()), []
        accents = self._assign_accents(sizes)
        if self.scene is None:
            goal = self._make_unlimited_goal(cells, shape, accents)
            return goal, [BlockMove(None, None, block) for block in goal.placements]
        if len(cells) > MAX_OBJECTS:
            raise ImpossibleError(f"too few blocks: this needs {len(cells):,}, and the table has {len(self.blocks)}")
        blocks = geometry.shift_blocks(shape, partial[1] if partial else self._find_site(shape))
        goal = self._make_scene_goal(cells, blocks, self.scene, accents)
        return goal, plan_moves(goal, self.scene)

    def _assign_accents(self, sizes: Sizes) -> Accents:
        table, named = self.library.tabulate_cells(self.concept, sizes), list(dict.fromkeys(self.named_colors))
        accents = assign_accents(self.concept, table, self.sketch, named)
        self.ambiguity = self.ambiguity or accents.ambiguity
        if self.sketch.objects and (kept := sorted((accents.distinct_colors - set(named)) | accents.distinct_shapes)):
            self.notes.append(f"as in the demonstrations, some blocks keep these attributes: {', '.join(kept)}")
        return accents

    def _check_labels(self) -> None:
        """Raise InputError if words beside a number, as in "size 3 upside down", are not a label for it."""
        filler = self.sketch.replace and find_concept(self.sketch.replace[1], self.library)
        for size in self.sketch.sizes:
            unknown = size.find_unknown_words([*self.concept.labels, *(filler.labels if filler else ())])
            is_plural = size.label.endswith("s") and not size.label.endswith(("us", "ss", "wards", "ways"))
            # "With 3 zigs" counts parts of the structure, but "of 3 towers" asks for something else.
            if unknown == [size.label] and is_plural and not find_concept(size.label, self.library):
                self.notes.append(f"took {size.value} {size.label} for a size")
            elif unknown:
                raise InputError(f"did not understand {quote_text(' '.join(unknown))} beside the size {size.value}")

    def _replace_parts(self) -> tuple[LabelledSize, ...]:
        """Apply the sketch's replacement, and return the concept's own sizes. Any others are the replacement's."""
        sizes, arity = self.sketch.sizes, len(self.concept.labels)
        if self.sketch.replace:
            parts, name = self.sketch.replace
            filler = find_concept(name, self.library) or self.library[name]
            extra = self._order_sizes(sizes[arity:], filler) if len(sizes) == arity + len(filler.labels) else ()
            for part in (self.concept, filler):
                if part.patterns:
                    self.ambiguity = f"no demonstration shows the {' and '.join(part.patterns)} of {part.name} in this"
            filler_sizes = extra or (max((size.value for size in sizes), default=1),) * len(filler.labels)
            self.ambiguity = self.ambiguity or explain_ambiguity(self.library, filler, filler_sizes)
            plain = replace(self.concept, colors=None, shapes=None)
            self.library, self.concept = substitute_parts(self.library, plain, parts, filler, extra)
            return sizes[:arity] if extra else sizes
        return sizes

    def _resolve_sizes(self, given: tuple[LabelledSize, ...]) -> Sizes:
        labels = self.concept.labels
        if self.goal.comparison:
            return self._match_sizes(given, self.goal.comparison)
        if not given and len(labels) == 1 and self.sketch.objects and self.structure_name not in ("tower", "row"):
            from scenelogic.construction.recognition import list_layouts

            # With no size, the structure takes exactly the blocks that the instruction names.
            for sizes, shape in (
                list_layouts(self.library, self.concept, self.scale, len(self.allowed)) if self.allowed else ()
            ):
                if len(shape) == len(self.allowed):
                    return sizes
        if len(given) != len(labels):
            example = f", as in {format_sizes(self.concept.shown[0], labels)}" * bool(labels)
            expected = f"{self.concept.name} takes {len(labels)} size(s){example}"
            raise InputError(f"{expected}; the instruction gives {len(given)}")
        return self._order_sizes(given, self.concept)

    def _order_sizes(self, given: Sequence[LabelledSize], concept: Concept) -> Sizes:
        spans = geometry.find_size_dimensions(self.library, concept)
        for size in given:
            foreign = size.label in ("width", "depth", "height") and size.label not in concept.labels
            if foreign and not any(size.label in dimensions for dimensions in spans):
                reason = f"no size of {concept.name} changes its {size.label}"
                self.ambiguity = f"{reason}: the number was taken for one of them"
        return order_sizes(given, concept.labels, spans)

    def _match_sizes(self, given: tuple[LabelledSize, ...], comparison: Comparison) -> Sizes:
        """Return the sizes at which the structure compares with the referent as `comparison` says."""
        name, labels, (dimension, reference, difference, factor) = self.concept.name, self.concept.labels, comparison
        assert reference
        axes, phrase = _AXES[dimension or "length"], self.resolver.quote(reference)

        def measure_extent(blocks: Sequence[Placement]) -> float:
            return max(get_bounds(blocks).extent[axis] for axis in axes) if blocks else 0

        def count_steps(referent: Referent) -> int:
            blocks = [self.blocks[block_id] for block_id in referent.ids]
            return round(2 * measure_extent(blocks) / min(blocks[0].extent))

        found = self.resolver.resolve(reference, prefers_structure=True, get_outcome=count_steps)
        blocks = [self.blocks[block_id] for block_id in list_ids(found)]
        self.reserved.update(list_ids(found))
        known = found[0].sizes or (len(blocks),)
        if not given and len(found) == 1 and len(known) == len(labels) and dimension in ("", "length"):
            return tuple(max(round(size * factor) + difference, 0) for size in known)
        if len(given) != len(labels) - 1:
            raise InputError(f"{name} takes {len(labels)} size(s), and {phrase} gives one of them")
        pitch = self.scale * self.concept.pitch[max(axes, key=get_bounds(blocks).extent.__getitem__)]
        steps = 1 + round((measure_extent(blocks) - min(blocks[0].extent)) / pitch)
        spans = geometry.find_size_dimensions(self.library, self.concept)
        target = measure_extent(blocks) + pitch * (round(steps * factor) + difference - steps)
        tolerance = 0.45 * self.scale * min(self.concept.pitch[axis] for axis in axes)
        for index in range(len(labels)):
            for size in range(1, _MAX_MATCHED_SIZE):
                sizes = order_sizes((*given[:index], LabelledSize(size, dimension), *given[index:]), labels, spans)
                extent = measure_extent(place_cells(self.library.cells(name, sizes), self.concept, self.scale))
                if abs(extent - target) < tolerance:
                    return sizes
                if extent > target or (size > 3 and extent < size * tolerance / 2):
                    break
        raise ImpossibleError(f"at no size does {name} have the {dimension or 'size'} of {phrase}, {target:.3g}")

    def _locate_partial(self, given: tuple[LabelledSize, ...]) -> tuple[Sizes, tuple[float, float]]:
        """Return the sizes and the offset of the partial structure that is to be finished."""
        from scenelogic.construction.recognition import find_partial_structure, list_layouts

        ids = list_ids(self.resolver.resolve_phrase(self.sketch.start)) if self.sketch.start else list(self.blocks)
        weights = {key: 1.0 + (key in self.allowed) + (not is_on_table(self.blocks[key])) for key in sorted(ids)}
        if known := bool(given or self.goal.comparison or not self.concept.labels):
            shapes = iter([(sizes := self._resolve_sizes(given), self._lay_out(sizes)[1])])
        else:
            shapes = list_layouts(self.library, self.concept, self.scale, len(self.blocks) * 4 + 100)
        weights = {key: weight for key, weight in weights.items() if key not in self.reserved}
        max_stale = 3 ** len(self.concept.labels) * 2
        site = find_partial_structure(shapes, self.blocks, weights, max_stale) if weights else None
        if site is None or site.score <= (0 if known else 2):
            raise ImpossibleError(f"nothing on the table is the start of {self.concept.name}")
        return site.sizes, site.offset

    def _lay_out(self, sizes: Sizes) -> tuple[list[Cell], list[Placement]]:
        """Return the cells and blocks, in an order in which each is supported and none collides."""
        placed = self.library.cells(self.concept.name, sizes)
        cells = list(dict.fromkeys(placed))
        if len(cells) < len(placed) and self.sketch.replace:
            raise ImpossibleError(f"the parts of {self.concept.name} would run into each other")
        for order in (cells, sorted(cells, key=lambda cell: cell.z)):
            colliding, floating = geometry.find_violations(shape := place_cells(order, self.concept, self.scale))
            if colliding is not None:
                raise ImpossibleError(f"block {colliding + 1} of {self.concept.name} would run into another")
            if floating is None:
                return order, shape
        shown = (self.library.list_unique_cells(self.concept.name, key) for key in self.concept.shown)
        if self.sketch.replace or all(geometry.find_violations(place_cells(c, self.concept))[1] is None for c in shown):
            raise ImpossibleError(f"some blocks of {self.concept.name} would have nothing under them")
        self.notes.append("as in the demonstrations, some blocks overhang or have nothing under them: they need fixing")
        return cells, place_cells(cells, self.concept, self.scale)

    def _find_site(self, shape: Sequence[Placement]) -> Sequence[float]:
        """Return the offset that moves `shape` to its site: a clear part of the table, or the top of a referent."""
        others, location = list(self.blocks.values()), self.goal.location
        if location is None or location.relation == "table":
            centre, box = get_bounds(others or shape).position, get_bounds(shape)
            start = [centre[axis] - box.position[axis] for axis in (0, 1)]
            step = self.scale * min(self.concept.pitch[:2])
            return geometry.find_clear_offset(shape, others, geometry.generate_rings(start, step))
        if location.relation not in ("on", "side", "near", "between", "away", "region"):
            raise InputError(
                f"{self.concept.name} can be built on, beside or between blocks, or in a part of the table"
            )
        found = [referent for reference in location.anchors for referent in self.resolver.resolve(reference)]
        self.reserved.update(list_ids(found))
        anchors = [[self.blocks[block_id] for block_id in referent.ids] for referent in found]
        offset = find_site(shape, others, location, anchors)
        if any(geometry.has_overlap(a, b) for a in geometry.shift_blocks(shape, offset) for x in anchors for b in x):
            raise ImpossibleError(f"there is no room for {self.concept.name} there")
        return offset

    def _choose_colors(self, coloring: ColoringProblem) -> list[str]:
        named = [color for color in self.named_colors if color in coloring.palette]
        cycle = named if self.sketch.alternating or (len(named) > 1 and not self.rules and not self.scene) else []
        if self.sketch.alternating and len(cycle) < 2:
            if missing := [color for color in self.named_colors if color not in named]:
                raise ImpossibleError(f"too few blocks: none that is {missing[0]} can be had")
            raise InputError('say which colours alternate, as in "alternating red and blue blocks"')
        return coloring.choose_colors(cycle, self.rules)

    def _make_unlimited_goal(self, cells: Sequence[Cell], shape: Sequence[Placement], accents: Accents) -> BuildGoal:
        supply = references.list_allowed_blocks(self.sketch.objects, self.vocabulary) if self.sketch.objects else []
        if self.sketch.objects and not supply:
            raise ImpossibleError(f"no block fits the words {quote_text(self.sketch.objects)}")
        colors = [color for color, _ in supply] or [c for c in self.vocabulary.attribute("color").values if c != MIXED]
        palette = sorted(dict.fromkeys(colors), key=lambda color: color != self.concept.color)
        palette = palette[:8] if self.rules else palette
        coloring = ColoringProblem(cells, [0] * len(cells), palette, None, [None] * len(cells), "")
        default_shapes, placements = dict(reversed(supply)), []
        for cell, block, color in zip(cells, shape, self._choose_colors(coloring), strict=True):
            kind = block.shape if (color, block.shape) in supply else default_shapes.get(color, block.shape)
            placements.append(replace(block, color=accents.colors[cell] or color, shape=accents.shapes[cell] or kind))
        return BuildGoal(tuple(placements), frozenset(), accents.distinct_shapes)

    def _make_scene_goal(
        self, cells: Sequence[Cell], targets: Sequence[Placement], scene: Scene, accents: Accents
    ) -> BuildGoal:
        """Use the blocks that are loose or obstruct the structure as material. Other piles are not moved."""
        blocks, occupants = self.blocks, find_occupants(targets, scene)
        piled = {a for a in blocks for b in blocks if is_over(blocks[a], blocks[b]) or is_over(blocks[b], blocks[a])}
        on_site = {key for key, block in blocks.items() if any(_is_obstructing(block, target) for target in targets)}
        usable = (self._select_material(accents) - self.reserved) - (piled - on_site)
        usable |= set() if self.sketch.rebuilding else {key for key in occupants if key is not None}
        shapes = ["", *sorted(accents.distinct_shapes)]

        def classify_block(block: Placement) -> int:
            extents = (tuple(self.scale * side for side in kind.extent) for kind in self.concept.blocks)
            fits = [geometry.is_same_size((x, y, z), block.extent) for x, y, z in extents]
            kind = fits.index(True) if any(fits) else -1
            return kind * len(shapes) + (shapes.index(block.shape) if block.shape in shapes else 0)

        pairs = zip(cells, targets, strict=True)
        targets = [replace(target, shape=accents.shapes[cell] or target.shape) for cell, target in pairs]
        classes = list(map(classify_block, targets))
        material = ((classify_block(blocks[key]), blocks[key].color) for key in sorted(usable))
        stock = Counter(entry for entry in material if entry[0] >= 0)
        colors = {index: color for index, cell in enumerate(cells) if (color := accents.colors[cell])}
        for (block_class, color), needed in Counter((classes[index], colors[index]) for index in colors).items():
            if (available := stock[block_class, color]) < needed:
                described = f"{color} {shapes[block_class % len(shapes)] or 'block'}"
                raise ImpossibleError(f"too few blocks: this needs {needed} of {described}, and {available} can be had")
        free = [index for index in range(len(cells)) if index not in colors]
        classes = [classes[index] for index in free]
        palette = sorted({color for _, color in stock} - accents.distinct_colors)
        if colors and all(stock[key, self.concept.color] >= needed for key, needed in Counter(classes).items()):
            palette = [self.concept.color] if self.concept.color in palette else palette
        stock = Counter({key: amount for key, amount in stock.items() if key[1] in palette})
        in_palette = {key: blocks[key].color for key in usable if blocks[key].color in palette}
        present = [None if (key := occupants[index]) is None else in_palette.get(key) for index in free]
        if free:
            free_cells, description = [cells[index] for index in free], self.sketch.objects or "blocks"
            coloring = ColoringProblem(free_cells, classes, palette, stock, present, description)
            colors |= zip(free, self._choose_colors(coloring), strict=True)
        colored = (replace(target, color=colors[index]) for index, target in enumerate(targets))
        return BuildGoal(tuple(colored), frozenset(usable), accents.distinct_shapes)

    def _select_material(self, accents: Accents) -> set[int]:
        """Return the ids of the blocks that the instruction allows, and of those that differ only by an accent."""
        colors = {self.blocks[block_id].color for block_id in self.allowed} | accents.distinct_colors
        shapes = {self.blocks[block_id].shape for block_id in self.allowed} | accents.distinct_shapes
        return self.allowed | {
            block_id
            for block_id, block in self.blocks.items()
            if block.color in colors and block.shape in shapes
            if block.color in accents.distinct_colors or block.shape in accents.distinct_shapes
        }
