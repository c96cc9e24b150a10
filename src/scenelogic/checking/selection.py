"""Evaluates a claim for many candidate bindings, on one array layout of the most probable scene."""

from functools import cache

import numpy as np

from scenelogic.checking.programs import MARK, ClaimCompiler, mark_entities, select_bound
from scenelogic.english.meanings import SCENE
from scenelogic.english.statements.claims import Claim
from scenelogic.language.interpreter import Interpreter
from scenelogic.language.queries import OBJECTS
from scenelogic.language.scene_batch import batch_most_probable


class SubjectSelector:
    def __init__(self, compiler: ClaimCompiler) -> None:
        scene = mark_entities(compiler.scene, compiler.entities, {})
        self._cases = batch_most_probable([scene], scene.vocabulary)
        self._detected = self._cases.present.copy()
        self._ids = np.array([obj.id for obj in scene.objects])
        self._rows = {obj.id: row for row, obj in enumerate(scene.objects)}
        self._get_program = cache(compiler.compile_filter)

    def select_subjects(self, claim: Claim, anchors: tuple[tuple[int, ...], ...]) -> frozenset[int] | None:
        """Return the ids that satisfy `claim` if `anchors` are its other entities, or None if that is unknown."""
        is_row = claim.kind == "row"
        program = self._get_program(claim, select_bound(claim.things[0]) if is_row else SCENE)
        if program is None:
            return None
        marks = self._cases.values(MARK)
        marks[:] = 0
        for entity_id, ids in zip(claim.things if is_row else claim.things[1:], anchors, strict=True):
            marks[[self._rows[id] for id in ids]] = entity_id + 1
        self._cases.present[:] = self._detected | (marks > 0)
        interpreter = Interpreter(self._cases)
        selected = interpreter.run(program, OBJECTS)[:, 0]
        return None if interpreter.failure else frozenset(self._ids[selected].tolist())
