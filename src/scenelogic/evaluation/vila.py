"""The ViLa baseline: a vision chat model writes the whole plan from a few examples, with no predicates."""

import re
from collections.abc import Sequence

from scenelogic.backends.protocols import ChatModel
from scenelogic.formats.demonstrations import Demonstration, Skill
from scenelogic.formats.skill_notation import format_atom, parse_skill
from scenelogic.planning.visualization import annotate_objects

_EXAMPLE_COUNT = 4


def plan_with_vila(chat: ChatModel, demonstrations: Sequence[Demonstration], task: Demonstration) -> list[Skill]:
    """Return the plan that `chat` writes for `task`. Raises BadReplyError if it writes none."""
    tasks = list(enumerate((*demonstrations[:_EXAMPLE_COUNT], task), 1))
    known = (skill for demo in demonstrations for skill in demo.skills)
    signatures = {(skill.name, len(skill.arguments), len(skill.values)) for skill in known}
    names = "|".join(re.escape(name) for name, _, _ in signatures)

    def parse_reply(reply: str) -> list[Skill]:
        calls = re.findall(rf"\b(?:{names})\([^()]*\)(?:\[[^\[\]]*\])?", reply.rpartition("Plan:")[2])
        skills = [parse_skill(call, "the plan") for call in calls]
        for skill in skills:
            has_known_objects = {*skill.arguments} <= {*task.objects}
            if (skill.name, len(skill.arguments), len(skill.values)) not in signatures or not has_known_objects:
                raise ValueError(f"{skill} does not fit the examples' skills and this task's objects")
        if not skills:
            raise ValueError("write one skill on each line, as the examples do")
        return skills

    parts = ["You control a robot. Each picture shows the start of a task. Write the plan for the last task."]
    parts += [_describe_task(demo, number) for number, demo in tasks]
    images = [annotate_objects(demo.states[0], f"Task {number}") for number, demo in tasks]
    return chat.chat("\n\n".join(parts), parse_reply, pictures=images)


def _describe_task(task: Demonstration, number: int) -> str:
    start = task.states[0]
    objects = [
        f"{name} ({' '.join([kind, *(f'{key}={value:.3g}' for key, value in start.features.get(name, {}).items())])})"
        for name, kind in task.objects.items()
    ]
    true, goal = (", ".join(sorted(map(format_atom, atoms))) for atoms in (start.atoms, task.goal))
    heading = [f"Task {number}", f"Objects: {', '.join(objects)}", f"True: {true}", f"Goal: {goal}", "Plan:"]
    return "\n".join([*heading, *map(str, task.skills)])
