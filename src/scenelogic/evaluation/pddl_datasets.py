"""`eval pddl --data`: learns from a recorded world's `demos/`, plans its `tasks/`, and validates against `truth/`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from scenelogic.api import Options, pddl
from scenelogic.errors import InputError, ModelError, check_choice, translate_os_errors
from scenelogic.evaluation.metrics import Metrics, RateCounter
from scenelogic.evaluation.timing import time_call
from scenelogic.formats.demo_directories import read_demonstrations
from scenelogic.formats.demonstrations import Demonstration, Skill
from scenelogic.formats.files import read_text
from scenelogic.progress import Progress

_PARTS = ("demos", "tasks", "truth")
_MAX_PDDL_BYTES = 32 * 2**20


def evaluate_datasets(
    data: Path, names: Sequence[str], demo_count: int | None, options: Options, progress: Progress
) -> Metrics:
    """Measure each world twice: with the boxes as recorded, and with those of each first state only."""
    if not find_spec("unified_planning"):
        raise ModelError("validating plans needs unified-planning: pip install 'scenelogic[pddl]'")
    with translate_os_errors("read", data):
        directories = [data, *sorted(data.iterdir())]
    worlds = {path.name: path for path in directories if all((path / part).is_dir() for part in _PARTS)}
    if not worlds:
        raise InputError(f"{data} holds no world: that is a directory with demos/, tasks/ and truth/")
    for name in names:
        check_choice("world", name, list(worlds))
    counter, seconds = RateCounter(), defaultdict[str, dict[str, float]](dict)
    for name in names or worlds:
        recorded = read_demonstrations([worlds[name] / "demos"])[:demo_count]
        validator = PlanValidator(worlds[name] / "truth")
        for title, demos in (("all boxes", recorded), ("first boxes", list(map(keep_first_boxes, recorded)))):
            progress(f"{name}: {title}")
            learning, seconds[f"seconds to learn: {title}"][name] = time_call(
                partial(pddl.learn, demos, options=options)
            )
            for task in sorted(path for path in (worlds[name] / "tasks").iterdir() if path.is_dir()):
                plan = pddl.plan(learning, task, options=options)
                is_valid = plan.status == "ok" and validator.is_valid(task.name, plan.skills)
                counter.add(f"solved: {title}", name, is_valid)
                counter.add(
                    f"invalid ok plans: {title}", name, plan.status == "ok" and not is_valid, plan.status == "ok"
                )
    return Metrics(counter.get_rates() | seconds)


def keep_first_boxes(demo: Demonstration) -> Demonstration:
    return replace(demo, states=(demo.states[0], *(state._replace(boxes={}) for state in demo.states[1:])))


class PlanValidator:
    """Validates skills as the actions of `domain.pddl` in `directory`, which also holds a problem for each task."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._verdicts: dict[tuple[str, tuple[Skill, ...]], bool] = {}

    def is_valid(self, task_name: str, skills: Sequence[Skill]) -> bool:
        if (key := (task_name, tuple(skills))) not in self._verdicts:
            self._verdicts[key] = self._validate(task_name, skills)
        return self._verdicts[key]

    def _validate(self, task_name: str, skills: Sequence[Skill]) -> bool:
        from pyparsing import ParseBaseException
        from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
        from unified_planning.exceptions import UPException
        from unified_planning.io import PDDLReader

        paths, reader = [self._directory / f"{name}.pddl" for name in ("domain", task_name)], PDDLReader()
        try:
            problem = reader.parse_problem_string(*(read_text(path, _MAX_PDDL_BYTES) for path in paths))
        except (ParseBaseException, SyntaxError, UPException) as error:
            raise InputError(f"cannot parse {paths[0]} with {paths[1]}: {error}") from error
        try:
            plan = reader.parse_plan_string(problem, "\n".join(str(skill.action).lower() for skill in skills))
        except UPException, AssertionError:  # A skill has an unknown name, or arguments of the wrong types or count.
            return False
        return bool(SequentialPlanValidator().validate(problem, plan).status == ValidationResultStatus.VALID)
