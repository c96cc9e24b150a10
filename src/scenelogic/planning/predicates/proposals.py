"""Candidate predicates in natural language: a vision chat model proposes them, and a labeller evaluates them."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from scenelogic.backends.protocols import ChatModel, Region
from scenelogic.backends.reasoning import strip_reasoning
from scenelogic.errors import BadReplyError, InputError, ModelError
from scenelogic.formats.pictures import ImageArray
from scenelogic.formats.symbols import Atom
from scenelogic.planning.predicates.appearance import compute_descriptor
from scenelogic.planning.predicates.classifiers import LabelledFrame, Transition
from scenelogic.planning.visualization import annotate_objects, crop_objects, tile_horizontally
from scenelogic.progress import Progress
from scenelogic.storage.cache import DiskCache, hash_content

MAX_PROPOSALS = 40
# Crops whose descriptors differ by less than this are not labelled again.
_MAX_UNCHANGED_DISTANCE = 0.12

_ATOM = re.compile(r"\b([A-Za-z][\w-]{0,39})\(([^()\n]{1,200})\)")
_WORD = re.compile(r"\W*(?:(?:it|the [\w ]+?) (?:is|looks) )?([a-z]{3,20})\W*")


@dataclass(frozen=True)
class LabellerClassifier:
    """True if a labeller says that `phrase` is true of the arguments."""

    name: str
    types: tuple[str, ...]
    phrase: str
    kind: Literal["asked"] = "asked"

    def __post_init__(self) -> None:
        if not self.types:
            raise ValueError("a labeller's predicate needs at least one entry in `types`")

    @property
    def meaning(self) -> str:
        return f"a labeller's answer to: {self._format_question([kind.replace('_', ' ') for kind in self.types])}"

    def _format_question(self, nouns: Sequence[str]) -> str:
        others = " and".join(f" the {noun}" for noun in nouns[1:])
        return f"Is the {nouns[0]} {self.phrase}{others}?"

    def is_true(self, frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
        before = frame.was_true(Atom(self.name, arguments))
        if not frame.observation.pictures or _is_unchanged(frame, arguments):
            return before
        if frame.labeller is None:
            raise InputError(f"the predicate {self.name} is judged by a labeller: name one with --labeller")
        image = crop_objects(frame.observation, arguments)
        question = self._format_question([frame.task.phrase(name) for name in arguments])
        if frame.previous and frame.previous.observation.pictures:
            image = tile_horizontally([crop_objects(frame.previous.observation, arguments), image])
            question = (
                f"The left half shows the moment before {frame.skill or 'the last step'}, when the answer was "
                f"{'yes' if before else 'no'}. The right half shows now. Look at the right half. {question}"
            )
        probability = frame.labeller.yes_or_no(Region(image), question)
        if probability is None:
            raise ModelError(f"the labeller cannot answer questions such as {question!r}: name a vision model")
        return before if probability == 0.5 else probability > 0.5


def _is_unchanged(frame: LabelledFrame, arguments: tuple[str, ...]) -> bool:
    """Return whether `arguments` are not the skill's, and have the same appearance and position as before it."""
    if frame.previous is None or (frame.skill and set(arguments) & set(frame.skill.arguments)):
        return False
    for name in arguments:
        for camera in range(len(frame.observation.pictures)):
            before, after = (compute_descriptor(side, (name,), camera) for side in (frame.previous, frame))
            if before is None or after is None or np.linalg.norm(after - before) > _MAX_UNCHANGED_DISTANCE:
                return False
            old, new = (np.array(side.observation.box(name, camera)) for side in (frame.previous, frame))
            if len(arguments) > 1 and abs(new - old).max() > (new[2:] - new[:2]).min() / 2:
                return False
    return True


def propose_from_chat(
    groups: Sequence[Sequence[Transition]], chat: ChatModel, cache: DiskCache | None, progress: Progress
) -> list[LabellerClassifier]:
    """Query `chat` with one transition of each group. A model that cannot write atoms is asked for adjectives."""
    found: dict[tuple[str, tuple[str, ...]], LabellerClassifier] = {}
    writes_atoms = True
    for step, *_ in groups:
        if not step.after.observation.pictures:
            continue
        progress(f"Asking what {step.skill} changes")
        atoms = _propose_atoms(step, chat, cache) if writes_atoms else []
        writes_atoms = bool(atoms or (found and writes_atoms))
        for phrase, *arguments in atoms or _propose_words(step, chat, cache):
            types = tuple(step.after.task.objects[name] for name in arguments)
            found.setdefault((phrase, types), LabellerClassifier(phrase.replace(" ", "-"), types, phrase))
    if not found:
        raise BadReplyError("the chat model proposed no usable predicate: try a larger model, or leave out --chat")
    return list(found.values())[:MAX_PROPOSALS]


def _propose_atoms(step: Transition, chat: ChatModel, cache: DiskCache | None) -> list[list[str]]:
    task = step.after.task
    objects = ", ".join(f"{name} ({task.phrase(name)})" for name in task.objects)
    prompt = (
        f"The pictures show a scene before and after the skill {step.skill}. The objects are: {objects}.\n"
        "List the visible facts that the skill needs, makes true or makes false, with synonyms and opposites. "
        "Write one on each line as predicate(object) or predicate(object, object), using the objects' exact names."
    )
    images = [annotate_objects(step.before.observation, "before"), annotate_objects(step.after.observation, "after")]
    return _query_chat(chat, cache, prompt, images, partial(_read_atoms, step))


def _read_atoms(step: Transition, reply: str) -> list[list[str]]:
    """Parse `reply`. One with no atom is not rejected, as a small model would only repeat its long reply."""
    objects = {name.lower(): name for name in step.after.task.objects}
    atoms = []
    for predicate, inside in _ATOM.findall(reply):
        arguments = [objects.get(name.strip().lower(), "") for name in inside.split(",")]
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", predicate).lower().removeprefix("is ").strip()
        is_skill = predicate.lower() == step.skill.name.lower()
        if all(arguments) and len(set(arguments)) == len(arguments) <= 3 and not is_skill:
            atoms.append([words, *arguments])
    return atoms


def _propose_words(step: Transition, chat: ChatModel, cache: DiskCache | None) -> list[list[str]]:
    """Ask for an adjective for the object that the skill changes most, before and after it."""

    def measure_change(name: str) -> float:
        before, after = (compute_descriptor(side, (name,), 0) for side in (step.before, step.after))
        return 0.0 if before is None or after is None else float(np.linalg.norm(after - before))

    def parse_reply(reply: str) -> list[list[str]]:
        if not (word := _WORD.fullmatch(reply.lower())):
            raise ValueError("reply with one word")
        return [[word[1], name]]

    name = max(step.skill.arguments or step.after.task.objects, key=measure_change, default="")
    if not name:
        return []
    prompt = f"How does the {step.after.task.phrase(name)} look? Answer with one adjective."
    images = [crop_objects(frame.observation, (name,)) for frame in (step.before, step.after)]
    replies = (_query_chat(chat, cache, prompt, [image], parse_reply) for image in images)
    return [[word, name] for atoms in replies for word, _ in atoms]


def _query_chat(
    chat: ChatModel,
    cache: DiskCache | None,
    prompt: str,
    images: list[ImageArray],
    parse: Callable[[str], list[list[str]]],
) -> list[list[str]]:
    """Return the proposed atoms, or none if no reply is usable. A failure is not cached."""
    shapes = json.dumps([image.shape for image in images])
    key = hash_content("proposals", chat.identity, prompt, shapes, *(image.tobytes() for image in images))
    atoms: list[list[str]] | None = cache.get(key) if cache else None
    if atoms is None:
        try:
            atoms = chat.chat(prompt, lambda reply: parse(strip_reasoning(reply)), pictures=images)
        except BadReplyError:
            return []
        if cache:
            cache.put(key, atoms)
    return atoms
