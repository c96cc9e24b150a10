"""The results of `pddl learn` and `pddl plan`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scenelogic.formats.demonstrations import Demonstration, Skill
from scenelogic.formats.files import StrPath
from scenelogic.formats.pddl_writer import format_pddl_problem
from scenelogic.formats.symbols import TOTAL_COST, Action, Atom, Problem, State
from scenelogic.planning.model import Model
from scenelogic.planning.operators.evidence import LearnedDomain
from scenelogic.planning.verification import Replay
from scenelogic.scene.result import Result, Status


@dataclass(frozen=True, eq=False)
class Learning(Result):
    """A model and its evidence. `states` holds each demonstration's states over the model's predicates."""

    model: Model
    learned: LearnedDomain = field(repr=False)
    replays: Sequence[Replay] = ()
    candidates: int = 0
    demonstrations: Sequence[Demonstration] = field(default=(), repr=False)
    states: Sequence[Sequence[State]] = field(default=(), repr=False)

    @property
    def reason(self) -> str | None:
        return self.model.details.failure_reason

    @property
    def status(self) -> Status:
        return "poor" if self.reason else "ok"

    @property
    def headline(self) -> str:
        summary = f"Learned {_format_count(len(self.model.domain.operators), 'operator')}"
        if self.replays:
            matched = sum(replay.planned == replay.shown for replay in self.replays)
            summary += (
                f", and chose {len(self.model.meanings)} of {self.candidates} candidate predicates. "
                f"They plan {matched} of {len(self.replays)} demonstrations in as many steps as were shown"
            )
        return f"{summary}." + (f" But {self.reason}." if self.reason else "")

    def save(self, folder: StrPath) -> None:
        self.model.save(Path(folder))

    def to_json(self) -> dict[str, Any]:
        domain = self.model.domain
        return {
            "status": self.status,
            "reason": self.reason,
            "predicates": [
                {
                    "name": name,
                    "types": list(types),
                    "meaning": self.model.meanings.get(name),
                    "noise": self.learned.noise.get(name),
                }
                for name, types in domain.predicates.items()
            ],
            "operators": [
                {
                    "name": op.name,
                    "skill": (op.skill or op).name,
                    "parameters": dict(op.parameters),
                    **{part: sorted(map(str, getattr(op, part))) for part in ("preconditions", "adds", "deletes")},
                    "steps": self.count_steps(op.name),
                }
                for op in domain.operators
            ],
            "candidates": self.candidates,
            "replays": [replay._asdict() for replay in self.replays],
            "notes": list(self.model.details.notes),
        }

    def count_steps(self, operator: str) -> int:
        """Return the number of demonstrated steps that `operator` was learned from."""
        return len(self.learned.evidence[operator].steps) if operator in self.learned.evidence else 0

    def __str__(self) -> str:
        domain = self.model.domain
        lines = [self.headline, *(f"Note: {note}" for note in self.model.details.notes)]
        lines += ["", "Invented predicates"] * bool(self.model.meanings)
        for name, meaning in self.model.meanings.items():
            lines.append(f"  {name}({', '.join(domain.predicates[name])}): {meaning}")
        lines += ["", "Operators"]
        for operator in domain.operators:
            steps = _format_count(self.count_steps(operator.name), "step")
            lines.append(f"  {operator.name}({', '.join(operator.parameters.values())}): {steps}")
        return "\n".join(lines)

    def to_html(self) -> str:
        """Return a report with true and false examples of each predicate, and each operator's evidence."""
        from scenelogic.planning.report import render_learning_page

        return render_learning_page(self)


@dataclass(frozen=True)
class Run:
    """`status` is `ok` if the goal holds, and `unsure` if only a poor model says so. `plans` counts the searches."""

    status: Status
    reason: str | None
    skills: tuple[Skill, ...]
    plans: int


@dataclass(frozen=True, eq=False)
class Plan(Result):
    """`plan` holds the domain's operators, and `skills` what to run for each. `no_plan` is proved; `gave_up` is not.

    An `unsure` result has a plan, which `reason` says may not work.
    """

    status: Status
    reason: str | None
    plan: tuple[Action, ...]
    skills: tuple[Skill, ...]
    notes: tuple[str, ...]
    model: Model = field(repr=False)
    problem: Problem = field(repr=False)
    task: Demonstration | None = field(default=None, repr=False)

    @property
    def headline(self) -> str:
        if self.reason and not self.has_plan:
            return self.reason[0].upper() + self.reason[1:]
        summary = f"A plan of {_format_count(len(self.plan), 'step')}" if self.plan else "The goal already holds"
        summary += "" if self.cost is None else f", at a cost of {self.cost}"
        return f"Unsure. {summary}, but {self.reason}" if self.reason else summary

    @property
    def has_plan(self) -> bool:
        return self.status in ("ok", "unsure")

    @property
    def cost(self) -> float | None:
        """The value of `total-cost` after the plan, or None if there is no plan or the problem has another metric."""
        if not self.has_plan or self.problem.metric != TOTAL_COST:
            return None
        cost = self.problem.compute_cost(self.plan, self.model.domain)
        return int(cost) if cost == int(cost) else float(cost)

    @property
    def pddl(self) -> str:
        """The task as a PDDL problem. An object named like a type is renamed, as some readers refuse that."""
        return format_pddl_problem(self.model.sanitize_problem(self.problem)[0], self.model.domain)

    def to_json(self) -> dict[str, Any]:
        # "(open front door)" would parse as two objects, so such a task uses its sanitized PDDL names.
        is_plain = self.task is None or all(re.fullmatch(r"\w[\w-]*", name) for name in self.problem.objects)
        names = {} if is_plain else {old: new for new, old in self.model.sanitize_problem(self.problem)[1].items()}
        return {
            "status": self.status,
            "reason": self.reason,
            "plan": [str(Atom(*step).substitute(names)) for step in self.plan] if self.has_plan else None,
            "cost": self.cost,
            "skills": [
                {"name": name, "objects": list(names), "values": list(values)} for name, names, values in self.skills
            ],
            "goal": sorted(str(atom.substitute(names)) for atom in self.problem.goal),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        if self.task is None:
            # A plan file, as validators read it.
            return "\n".join([f"; {self.headline}", *(f"; Note: {note}" for note in self.notes), *map(str, self.plan)])
        steps = (f"{number:>4}  {skill}" for number, skill in enumerate(self.skills, 1))
        return "\n".join([self.headline, *(f"Note: {note}" for note in self.notes), *steps])

    def to_html(self) -> str:
        from scenelogic.planning.report import render_plan_page

        return render_plan_page(self)


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
