"""Fills in the boxes of states that have none, by tracking the objects from the last state that has them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from scenelogic.errors import InputError, prefix_errors
from scenelogic.formats.demonstrations import Demonstration, Observation, Skill

if TYPE_CHECKING:
    from scenelogic.perception.color_templates import ColorModel, MarkedFrame
    from scenelogic.perception.keyframe_tracking import KeyframeTracker

_MAX_LOST_TRACK_NOTES = 5


def _mark_frame(observation: Observation, camera: int, objects: Mapping[str, str]) -> MarkedFrame:
    from scenelogic.perception.color_templates import MarkedFrame  # Loads OpenCV, which marked states do not need.

    boxes = {name: observation.box(name, camera) for name in observation.boxes}
    return MarkedFrame(observation.pictures[camera], boxes, objects)


def _fit_color_models(marked: Sequence[tuple[Observation, Mapping[str, str]]]) -> list[ColorModel]:
    from scenelogic.perception.color_templates import ColorModel

    return [
        ColorModel([_mark_frame(state, camera, objects) for state, objects in marked if camera < len(state.pictures)])
        for camera in range(max(len(state.pictures) for state, _ in marked))
    ]


class ObservationTracker:
    """Adds boxes to one run's observations, in order. The default color `models` come from the last marked one."""

    def __init__(self, objects: Mapping[str, str], models: Sequence[ColorModel] = ()) -> None:
        self._objects, self._models = objects, models
        self._marked: Observation | None = None
        self._trackers: list[KeyframeTracker] = []

    def add_boxes(self, observation: Observation, skill: Skill | None) -> Observation:
        if observation.boxes and observation.pictures:
            self._marked, self._trackers = observation, []
        if observation.boxes or not observation.pictures or self._marked is None:
            return observation
        from scenelogic.perception.keyframe_tracking import KeyframeTracker

        if [image.shape for image in observation.pictures] != [image.shape for image in self._marked.pictures]:
            raise InputError("the image size changes, so the objects cannot be tracked: give this state `boxes`")
        if not self._trackers:
            models = self._models or _fit_color_models([(self._marked, self._objects)])
            frames = (_mark_frame(self._marked, camera, self._objects) for camera in range(len(observation.pictures)))
            self._trackers = list(map(KeyframeTracker, frames, models, strict=False))
        pairs = zip(self._trackers, observation.pictures, strict=True)
        views = [tracker.update(image, skill.arguments if skill else ()) for tracker, image in pairs]
        return observation._replace(boxes={name: tuple(view[name] for view in views) for name in self._marked.boxes})


def track_demonstrations(demos: Sequence[Demonstration]) -> tuple[list[Demonstration], list[str]]:
    """Return `demos` with boxes in every state after a marked one, and a note for each lost track."""
    marked = [(demo.states[0], demo.objects) for demo in demos if demo.states[0].boxes and demo.states[0].pictures]
    if not marked or all(state.boxes for demo in demos for state in demo.states):
        return list(demos), []
    models, tracked = _fit_color_models(marked), []
    for demo in demos:
        tracker, states = ObservationTracker(demo.objects, models * bool(demo.states[0].boxes)), []
        for number, (state, skill) in enumerate(zip(demo.states, (None, *demo.skills), strict=True)):
            with prefix_errors(f"{demo.name}, step {number}"):
                states.append(tracker.add_boxes(state, skill))
        tracked.append(replace(demo, states=tuple(states)))
    return tracked, _describe_lost_tracks(demos, tracked)


def _describe_lost_tracks(originals: Sequence[Demonstration], tracked: Sequence[Demonstration]) -> list[str]:
    """Describe each disappearance, unless the skill usually hides that argument."""
    losses = []
    for original, demo in zip(originals, tracked, strict=True):
        for number, skill in enumerate(demo.skills, 1):
            before, after = demo.states[number - 1 : number + 1]
            for name in after.boxes if not original.states[number].boxes else ():
                if any(before.boxes.get(name, ())) and not any(after.boxes[name]):
                    position = skill.arguments.index(name) if name in skill.arguments else None
                    note = f"{demo.name}, step {number}, {skill}: lost track of {name}; give state {number} `boxes`"
                    losses.append((skill.name, position, note))
    step_counts = Counter(skill.name for demo in tracked for skill in demo.skills)
    loss_counts = Counter(loss[:2] for loss in losses)
    notes = sorted(
        note
        for name, position, note in losses
        if position is None or 2 * loss_counts[name, position] <= step_counts[name]
    )
    omitted_count = len(notes) - _MAX_LOST_TRACK_NOTES
    return notes[:_MAX_LOST_TRACK_NOTES] + [f"{omitted_count} more tracks were lost"] * (omitted_count > 0)
