"""HTML reports of a learned model and of a plan."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from scenelogic.formats.demonstrations import Observation
from scenelogic.formats.symbols import Atom, Operator, enumerate_atoms
from scenelogic.planning.visualization import annotate_objects, crop_annotated
from scenelogic.rendering.report import Panel, Section, render_report

if TYPE_CHECKING:
    from scenelogic.planning.results import Learning, Plan

_MAX_LISTED_ATOMS, _MAX_DRAWN_STEPS = 500, 40


def render_learning_page(learning: Learning) -> str:
    model = learning.model
    names = sorted(model.domain.predicates, key=lambda name: name not in model.meanings)
    sections = [_describe_predicate(learning, name) for name in names]
    sections += [_describe_operator(learning, operator) for operator in model.domain.operators]
    if learning.replays:
        rows = [("demonstration", "steps shown", "steps planned")]
        for name, shown, planned, *_ in learning.replays:
            rows.append((name, str(shown), "no plan" if planned is None else str(planned)))
        sections.append(Section("The demonstrations, planned anew", rows=rows))
    sections.append(Section("domain.pddl", code=model.pddl))
    return render_report(
        "A learned planning domain", learning.headline, model.details.notes, None, (), sections=sections
    )


def render_plan_page(plan: Plan) -> str:
    rows = [("#", "skill", "operator", "makes true", "makes false")]
    for number, (step, skill) in enumerate(zip(plan.plan, plan.skills, strict=True), 1):
        operator = plan.model.domain.operator(step.name)
        binding = operator.binding(step.arguments)
        effects = ([atom.substitute(binding) for atom in atoms] for atoms in (operator.adds, operator.deletes))
        adds, deletes = map(_format_atoms, effects)
        rows.append((str(number), str(skill), step.name, adds, deletes))
    sections = [Section("Steps", panels=_draw_steps(plan), rows=rows)] * bool(plan.plan)
    sections.append(Section("True at the start", code=_format_atoms(plan.problem.initial)))
    panels = []
    if plan.task and plan.task.states[0].pictures:
        panels.append(Panel(plan.task.name, "The start", annotate_objects(plan.task.states[0])))
    title = f"Goal: {_format_atoms(plan.problem.goal)}"
    return render_report(title, plan.headline, plan.notes, None, panels, sections=sections)


def _draw_steps(plan: Plan) -> list[Panel]:
    """Mark the arguments of each step on the first image, where they are at the start."""
    if not plan.task or not (start := plan.task.states[0]).boxes:
        return []
    panels = []
    for number, skill in enumerate(plan.skills[:_MAX_DRAWN_STEPS], 1):
        visible = [name for name in skill.arguments if any(start.boxes.get(name, ()))]
        panels += _make_panels(f"Step {number}", str(skill), start, visible)
    return panels


def _format_atoms(atoms: Iterable[Atom]) -> str:
    ordered = sorted(atoms)
    return " ".join(map(str, ordered[:_MAX_LISTED_ATOMS])) + " ..." * (len(ordered) > _MAX_LISTED_ATOMS)


def _make_panels(title: str, caption: str, observation: Observation, objects: Sequence[str]) -> list[Panel]:
    return [Panel(title, caption, crop_annotated(observation, objects))] if observation.pictures else []


def _pick_two[Item](items: Sequence[Item]) -> list[Item]:
    return [items[index] for index in sorted({len(items) // 5, 4 * len(items) // 5})] if items else []


def _describe_predicate(learning: Learning, name: str) -> Section:
    domain = learning.model.domain
    cases: dict[bool, list[tuple[str, Atom, Observation]]] = {True: [], False: []}
    for demo, states in zip(learning.demonstrations, learning.states, strict=True):
        atoms = list(enumerate_atoms({name: domain.predicates[name]}, demo.objects, domain.types))
        for number, (observation, state) in enumerate(zip(demo.states, states, strict=True)):
            for atom in (atom for atom in atoms if len(set(atom.arguments)) == len(atom.arguments)):
                cases[atom in state].append((f"{demo.name}, state {number}", atom, observation))
    panels = [
        panel
        for value, found in cases.items()
        for title, atom, observation in _pick_two(found)
        for panel in _make_panels(title, f"{str(value).upper()}: {atom}", observation, atom.arguments)
    ]
    text = f"Invented: {learning.model.meanings[name]}." if name in learning.model.meanings else "Given."
    if learning.demonstrations:
        text += f" True in {len(cases[True]):,} cases and false in {len(cases[False]):,}."
    if noise := learning.learned.noise.get(name):
        text += f" About {noise:.1%} of its labels seem wrong."
    return Section(f"Predicate {name}({', '.join(domain.predicates[name])})", text, panels=panels)


def _describe_operator(learning: Learning, operator: Operator) -> Section:
    count, evidence = learning.count_steps(operator.name), learning.learned.evidence.get(operator.name)
    rows = [("atom", "role", "true before", "true after")]
    roles = {"needs": operator.preconditions, "adds": operator.adds, "deletes": operator.deletes}
    for atom, (before, after) in evidence.support.items() if evidence else ():
        role = ", ".join(word for word, atoms in roles.items() if atom in atoms)
        rows.append((str(atom), role, f"{before} of {count}", f"{after} of {count}"))
    panels = []
    for trace, index, arguments in evidence.steps[:2] if evidence and learning.demonstrations else ():
        demo = learning.demonstrations[trace]
        for offset, word in enumerate(("Before", "After")):
            title = f"{demo.name}, step {index + 1}"
            panels += _make_panels(title, f"{word} {demo.skills[index]}", demo.states[index + offset], arguments)
    sampler = learning.model.details.samplers.get(operator.name)
    numbers = "\n".join(f"value{index} = {model}" for index, model in enumerate(sampler.values if sampler else ()))
    text = f"Rests on {count} steps of the skill {(operator.skill or operator).name}."
    return Section(f"Operator {operator.name}({', '.join(operator.parameters)})", text, numbers, panels, rows)
