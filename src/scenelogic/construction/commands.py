"""Follows an instruction: tries its readings in order, reaches each goal on a layout, and plans the moves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from scenelogic.construction.assembly import BlockMove, BuildGoal, plan_moves
from scenelogic.construction.block_vocabulary import STACK, build_vocabulary, list_block_values
from scenelogic.construction.build import NoSceneError, StructureBuilder, is_learned, split_structures
from scenelogic.construction.build_result import Build
from scenelogic.construction.geometry import AmbiguousError, ImpossibleError, find_violations, shift_blocks
from scenelogic.construction.groups import find_stacks, sort_upward
from scenelogic.construction.library import Library
from scenelogic.construction.rearrangement import Rearrangement
from scenelogic.construction.rearranging import apply_goal
from scenelogic.construction.references import Resolver
from scenelogic.construction.referents import Discourse, Referent, list_ids
from scenelogic.construction.scenes import Blocks, align_scene, get_blocks, make_scene
from scenelogic.construction.sites import find_site
from scenelogic.english.commands.block_goals import Goal, Location
from scenelogic.english.commands.instructions import Clause, parse_instruction
from scenelogic.errors import InputError
from scenelogic.scene import Scene

MAX_REARRANGED_BLOCKS = 300
_MAX_ATTEMPTS = 150
# How much more a reading may cost than one that failed with each error, and still be tried.
_COST_MARGINS = {AmbiguousError: 0.8, ImpossibleError: 3.0, InputError: math.inf}
_BARE_SINGULARS = ("the block", "the cube", "the piece", "the one")

type _Failure = AmbiguousError | ImpossibleError | InputError


@dataclass(frozen=True)
class _State:
    """The table after some goals. `stages` are its earlier states that must be reached on the way."""

    blocks: Blocks
    discourse: Discourse = field(default_factory=Discourse)
    riders: Mapping[int, int] = field(default_factory=dict)
    stages: tuple[tuple[Blocks, frozenset[int]], ...] = ()
    action: str = ""
    builds: tuple[Build, ...] = ()
    goal_count: int = 0
    notes: tuple[str, ...] = ()


def plan_build(instruction: str, library: Library, scene: Scene | None = None) -> Build:
    """Plan `instruction`. Without `scene`, the supply of blocks is unlimited and the first cell is above the origin."""
    return _Planner(instruction, library, align_scene(scene) if scene else None).plan_build()


class _Planner:
    def __init__(self, instruction: str, library: Library, scene: Scene | None) -> None:
        self.instruction, self.library, self.scene = instruction, library, scene
        self.vocabulary = build_vocabulary(instruction, library.concepts, scene)
        self.initial = get_blocks(scene, squared=True) if scene else {}
        self.values = list_block_values(scene) if scene else {}
        self.attempts_left = _MAX_ATTEMPTS
        self.program: str | None = None

    def plan_build(self) -> Build:
        names = {word for concept in self.library.concepts for word in concept.name.lower().split()}
        colors = [color for color in self.vocabulary.attribute("color").values if color not in names]
        clauses, notes = parse_instruction(
            self.instruction,
            self.vocabulary,
            colors,
            lambda sketch: is_learned(sketch, self.library),
            [concept.name for concept in self.library.concepts],
        )
        failed = Build(self.instruction, None, None, (), self.scene, tuple(notes))
        try:
            return self._make_build(self._follow_clauses(clauses, _State(self.initial, notes=tuple(notes))))
        except AmbiguousError as error:
            return replace(failed, ambiguity=str(error))
        except ImpossibleError as error:
            return replace(failed, program=self.program, fault=str(error))

    def _follow_clauses(self, clauses: Sequence[Clause], state: _State) -> _State:
        """Return the state after the first reading that succeeds, or raise the most telling failure."""
        failures: list[_Failure] = []
        max_cost = math.inf
        for clause in clauses:
            if failures and (clause.cost > max_cost or self.attempts_left <= 0):
                break
            self.attempts_left -= 1
            try:
                reached = state
                if clause.starts_stage and state.action != "select":
                    reached = replace(state, stages=(*state.stages, (state.blocks, state.discourse.mentioned)))
                for goal in (part for whole in clause.goals for part in split_structures(whole, self.library)):
                    reached = self._reach_goal(goal, reached)
                if not clause.following and reached.action == "select":
                    raise InputError('say where it goes, as in "Pick up the red block and put it on the blue one"')
                return self._follow_clauses(clause.following, reached) if clause.following else reached
            except (AmbiguousError, ImpossibleError, InputError) as error:
                failures.append(error)
                margin = next(margin for kind, margin in _COST_MARGINS.items() if isinstance(error, kind))
                # A learned concept uses only loose blocks, so the built-in stack or row may still succeed.
                is_sketch = isinstance(error, ImpossibleError) and clause.goals[0].sketch
                if isinstance(error, AmbiguousError) and self._has_bare_singular(clause):
                    margin = _COST_MARGINS[ImpossibleError]
                max_cost = min(max_cost, clause.cost + (5 * margin if is_sketch else margin))
        raise min(failures, key=lambda error: (isinstance(error, NoSceneError), isinstance(error, InputError)))

    def _has_bare_singular(self, clause: Clause) -> bool:
        """Return whether `clause` moves just "the block", which suggests that its modifier was read as the location."""
        spans = (reference.span for goal in clause.goals for reference in goal.blocks if reference.span)
        return any(self.instruction[slice(*span)].lower() in _BARE_SINGULARS for span in spans)

    def _reach_goal(self, goal: Goal, state: _State) -> _State:
        resolver = Resolver(self.instruction, self.vocabulary, self.library, self.values, state.blocks, state.discourse)
        state = replace(state, action=goal.action, goal_count=state.goal_count + 1)
        if goal.sketch:
            return self._build_structure(goal, resolver, state)
        if self.scene is None:
            raise NoSceneError
        if len(state.blocks) > MAX_REARRANGED_BLOCKS:
            raise InputError(f"commands rearrange at most {MAX_REARRANGED_BLOCKS} blocks, not {len(state.blocks):,}")
        change = Rearrangement(goal, resolver, self.initial, state.riders)
        discourse, blocks = apply_goal(change), change.layout.blocks
        notes = (*state.notes, *change.notes)
        return replace(state, blocks=blocks, discourse=discourse, riders=change.riders, notes=notes)

    def _build_structure(self, goal: Goal, resolver: Resolver, state: _State) -> _State:
        scene = self.scene and (self.scene if state.goal_count == 1 else make_scene(state.blocks))
        builder = StructureBuilder(goal, resolver, scene)
        try:
            built = builder.plan_build()
        finally:
            self.program = self.program or builder.program
        assert built.goal
        if scene is None:
            others, shape = list(state.blocks.values()), built.goal.placements
            offset = find_site(shape, others, Location("region", heading=(1, 0))) if others and shape else (0, 0)
            added = (
                dict(enumerate(shift_blocks(shape, offset), len(state.blocks))) if others else dict(enumerate(shape))
            )
            return replace(state, blocks={**state.blocks, **added}, builds=(*state.builds, built))
        blocks = built.get_blocks()
        at_position = {block.position: key for key, block in blocks.items()}
        ids = [at_position[block.position] for block in built.goal.placements if block.position in at_position]
        is_stack = any(set(ids) <= set(stack) for stack in find_stacks(blocks)) if state.goal_count else False
        focus = (
            (Referent(tuple(sort_upward(blocks, ids)), STACK if is_stack else builder.structure_name),) if ids else ()
        )
        old = state.discourse
        discourse = Discourse(focus, (), old.mentioned | {*ids}, old.placed | {*list_ids(focus)})
        return replace(state, blocks=blocks, discourse=discourse, builds=(*state.builds, built))

    def _make_build(self, state: _State) -> Build:
        builds = state.builds
        notes = tuple(dict.fromkeys([*state.notes, *(note for built in builds for note in built.notes)]))
        if len(builds) == state.goal_count == 1:
            return replace(builds[0], instruction=self.instruction, notes=notes)
        parts = [part for built in builds for part in (built.program or "").split("\n\n")]
        definitions = dict.fromkeys(part for part in parts if part.startswith("def "))
        program = "\n\n".join([*definitions, "\n".join(part for part in parts if part not in definitions)]) or None
        ambiguity = next((built.ambiguity for built in builds if built.ambiguity), None)
        if self.scene is None:
            shapes = {shape for built in builds if built.goal for shape in built.goal.distinct_shapes}
            goal = BuildGoal(tuple(state.blocks.values()), frozenset(), shapes)
            steps = tuple(BlockMove(None, None, block) for block in goal.placements)
            return Build(self.instruction, program, goal, steps, None, notes, ambiguity=ambiguity)
        goals, moves, current = [], [], self.initial
        for blocks, mentioned in (*state.stages, (state.blocks, state.discourse.mentioned)):
            ids = sort_upward(blocks, blocks)
            self._check_layout(current, blocks)
            goals.append(BuildGoal(tuple(blocks[key] for key in ids), mentioned, block_ids=tuple(ids)))
            moves += plan_moves(goals[-1], make_scene(current), is_exact=True)
            current = {**current, **{move.block: move.placement for move in moves if move.block is not None}}
        notes += ("the table is already as the instruction asks",) * (not moves)
        final, earlier = goals[-1], tuple(goals[:-1])
        return Build(self.instruction, program, final, tuple(moves), self.scene, notes, None, ambiguity, None, earlier)

    def _check_layout(self, before: Blocks, after: Blocks) -> None:
        """Raise ImpossibleError if `after` has a collision or an unsupported block, and `before` has none."""
        faults = [find_violations([blocks[key] for key in sort_upward(blocks, blocks)]) for blocks in (before, after)]
        for old, new, fault in zip(*faults, ("run into another", "have nothing under it"), strict=True):
            if old is None and new is not None:
                block = after[sort_upward(after, after)[new]]
                raise ImpossibleError(f"the {block.color} {block.shape} would {fault}")
