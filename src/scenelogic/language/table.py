"""Execution of a query on many scenes at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.language.columns import Indices, SceneColumns
from scenelogic.language.interpreter import Array, Interpreter
from scenelogic.language.queries import BOOLEAN, NUMBER, get_query_language
from scenelogic.language.scene_batch import SceneBatch, get_draw_count
from scenelogic.language.tree import Node
from scenelogic.scene import Scene

# The number of samples per batch, chosen to keep a program's arrays in the CPU cache.
_CHUNK_SIZE = 16_384


@dataclass(frozen=True, eq=False)
class TableAnswers:
    """A program's result in each scene, which is undefined where `answered` is false.

    `values` holds numbers, booleans, or indices into `names` for an attribute's values. `absent` marks the scenes
    that have no answer because a phrase of the program matches nothing.
    """

    values: Array
    answered: NDArray[np.bool_]
    names: tuple[str, ...] | None
    absent: NDArray[np.bool_]

    def as_text(self) -> list[str | None]:
        """Return the answers as `ask` formats them, with None where there is no answer."""
        return [
            (self.names[value] if self.names else str(value)) if answered else None
            for value, answered in zip(self.values.tolist(), self.answered.tolist(), strict=True)
        ]


class SceneTable:
    """A set of scenes, encoded once so that each program runs on all of them in one pass."""

    def __init__(self, scenes: Iterable[Scene] | SceneColumns) -> None:
        self._columns = scenes if isinstance(scenes, SceneColumns) else _encode_scenes(tuple(scenes))
        self.vocabulary = self._columns.vocabulary
        chunks = self._split_chunks(np.arange(len(self)), _CHUNK_SIZE)
        self._batches = [(chunk, SceneBatch(self._columns, chunk)) for chunk in chunks]

    def __len__(self) -> int:
        return len(self._columns.sizes)

    def run(self, program: Node | str) -> TableAnswers:
        """Evaluate `program`, which gives a number, a boolean or a value, in each scene's most probable sample."""
        program, kind = self._check_program(program)
        values, answered = np.zeros(len(self), bool if kind == BOOLEAN else np.int64), np.zeros(len(self), bool)
        absent = np.zeros_like(answered)
        for indices, batch in self._batches:
            interpreter = Interpreter(batch)
            values[indices] = interpreter.run(program, kind)
            answered[indices], absent[indices] = ~interpreter.failed, interpreter.absent
        literals = get_query_language(self.vocabulary).literals
        names = ("no", "yes") if kind == BOOLEAN else None if kind == NUMBER else literals[kind]
        return TableAnswers(values, answered, names, absent)

    def compute_confidences(self, program: Node | str, indices: Indices, draw_count: int | None = None) -> Array:
        """Return the answer's confidence in the scenes at `indices`. The default `draw_count` falls with their size."""
        program, kind = self._check_program(program)
        draw_count = draw_count or get_draw_count(int(self._columns.sizes[indices].sum()))
        confidences = np.zeros(len(self))
        for chunk in self._split_chunks(indices, _CHUNK_SIZE // draw_count):
            interpreter = Interpreter(SceneBatch(self._columns, chunk, draw_count))
            confidences[chunk] = interpreter.compute_agreement(interpreter.run(program, kind), len(chunk))
        return confidences[indices]

    def compute_probabilities(self, program: Node, draw_count: int) -> Array:
        """Return, for each scene, the fraction of `draw_count` samples in which the Boolean `program` is true."""
        probabilities = np.zeros(len(self))
        for chunk in self._split_chunks(np.arange(len(self)), _CHUNK_SIZE // draw_count):
            interpreter = Interpreter(SceneBatch(self._columns, chunk, draw_count))
            holds = interpreter.run(program, BOOLEAN) & ~interpreter.failed
            probabilities[chunk] = holds.reshape(-1, len(chunk))[1:].mean(axis=0)
        return probabilities

    def _check_program(self, program: Node | str) -> tuple[Node, str]:
        language = get_query_language(self.vocabulary)
        program = language.read(program) if isinstance(program, str) else program
        kind = language.check(program)
        if kind != BOOLEAN and kind not in language.literals:
            raise InputError("a program over many scenes must end in a value: put count or exist around it")
        return program, kind

    def _split_chunks(self, indices: Indices, chunk_size: int) -> Iterator[Indices]:
        """Yield chunks of `indices`, bucketed by object count so that one large scene does not pad the others."""
        order = indices[np.argsort(self._columns.sizes[indices], kind="stable")]
        buckets = np.log2(np.maximum(self._columns.sizes[order], 8)).astype(int)
        for bucket in np.split(order, np.flatnonzero(np.diff(buckets)) + 1):
            yield from (bucket[start : start + chunk_size] for start in range(0, len(bucket), chunk_size))


def _encode_scenes(scenes: tuple[Scene, ...]) -> SceneColumns:
    if not scenes or not all(isinstance(scene, Scene) for scene in scenes):
        raise InputError("a scene table needs one or more Scenes: `see` and `read_scene` make them")
    vocabulary = scenes[0].vocabulary
    attribute_names = [attribute.name for attribute in vocabulary.attributes]
    for other in {scene.vocabulary for scene in scenes}:
        if [attribute.name for attribute in other.attributes] != attribute_names:
            raise InputError("the scenes of a table must have the same attributes")
        if other.relations != vocabulary.relations:
            raise InputError("the scenes of a table must have the same relations")
        vocabulary = vocabulary.with_values({attribute.name: set(attribute.values) for attribute in other.attributes})
    return SceneColumns.of([scene.sort_by_id() for scene in scenes], vocabulary)
