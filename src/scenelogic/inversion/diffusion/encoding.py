"""Encodes programs, images and edits as the network's input arrays.

A *slot* is a position to fill: the root of a template, or one argument of one operator. A *choice* pairs a slot with a
token that may fill it, so a radius of 3 and a width of 3 are different choices. Choice 0 is padding.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.diffusion.edit_path import SELF_HOLE, make_hole
from scenelogic.inversion.diffusion.rules import GrammarRules, ProductionRule
from scenelogic.language.tree import Node

type ArrayBatch = dict[str, NDArray[Any]]
_NO_FRAME = (0.0,) * 5


class ProgramEncoding:
    def __init__(self, rules: GrammarRules) -> None:
        self.rules, self.language = rules, rules.language
        if self.language.view % 16 or self.language.view <= 0:
            raise InputError(f"the view of {self.language.name} must be a multiple of 16 pixels")
        self.holes = [SELF_HOLE, *map(make_hole, sorted({i for rule in rules.by_name.values() for i in rule.parts}))]
        # For each slot, its type and the choice index of each token; for each choice, its slot and token.
        self.kinds: list[str] = [""]
        self.options: list[dict[str, int]] = [{"": 0}]
        self.choices: list[tuple[int, str]] = [(0, "")]
        self.tops = {kind: self._add_slot(kind) for kind in rules.by_kind}
        self.slots = {name: list(map(self._add_slot, rule.parameters)) for name, rule in rules.by_name.items()}
        self.most_settings = max(len(rule.settings) for rule in rules.by_name.values())
        self.longest_edit = max(map(self._count_max_choices, rules.by_name.values()))
        self.channels = self.look(rules.sample_allowed_program(1, np.random.default_rng(0))).shape[2]

    def look(self, program: Node) -> ImageArray:
        """Render `program` as a network input."""
        return self._resize_to_view((self.language.preview or self.language.render)(program))

    def encode_target(self, target: ImageArray) -> ImageArray:
        image = self._resize_to_view(target)
        if self.language.imitate is None:
            return image
        # Downsampling makes thin strokes faint, so their contrast is restored.
        return np.asarray(cv2.normalize(image, image.copy(), 0, 255, cv2.NORM_MINMAX), np.uint8).reshape(image.shape)

    def programs(self, programs: Sequence[Node]) -> ArrayBatch:
        """Encode each program's image and, for each of its parts, the choices, parent, slot in the parent and frame."""
        count, max_parts = len(programs), self.rules.most_parts
        tree = np.zeros((count, max_parts, 3 + self.most_settings), np.int16)
        frames = np.zeros((count, max_parts, 5), np.float32)
        for row, program in enumerate(programs):
            parts, part_frames = self.rules.parts(program), self.language.frames(program)
            indices = {path: index for index, (path, _) in enumerate(parts)}
            rows = []
            for path, part in parts:
                parent = indices[path[:-1]]
                slot = self.slots[parts[parent][1].name][path[-1]] if path else 0
                rows.append([parent, slot, *self.encode_part(part)])
            tree[row, : len(parts)] = rows
            frames[row, : len(parts)] = [part_frames.get(path, _NO_FRAME) for path, _ in parts]
        frames[..., :4] /= self.language.size
        arrays: ArrayBatch = {
            "parents": tree[..., 0],
            "places": tree[..., 1],
            "choices": tree[..., 2:],
            "frames": frames,
        }
        return {"current": np.stack([self.look(program) for program in programs]), **arrays}

    def is_encodable(self, program: Node) -> bool:
        """Return whether every setting of `program` is on the grid."""
        return all(
            part.args[index].name in self.options[self.slots[part.name][index]]
            for _, part in self.rules.parts(program)
            for index in self.rules.by_name[part.name].settings
        )

    def encode_template(self, template: Node, slot: int) -> list[int]:
        """Encode `template` as its choices in pre-order."""
        choices = [self.options[slot][template.name]]
        for arg, inner in zip(template.args, self.slots[template.name] if template.args else (), strict=True):
            choices += self.encode_template(arg, inner)
        return choices

    def get_child_slots(self, choice: int) -> list[int]:
        slot, name = self.choices[choice]
        return self.slots.get(name, []) if self.kinds[slot] in self.tops else []

    def decode_template(self, choices: Iterator[int]) -> Node:
        choice = next(choices)
        args = [self.decode_template(choices) for _ in self.get_child_slots(choice)]
        return Node(self.choices[choice][1], tuple(args))

    def mask_choices(self, rule: ProductionRule) -> list[bool]:
        """Return whether each choice is well typed in an edit of a part with the operator `rule`."""
        kinds = {SELF_HOLE.name: rule.kind} | {make_hole(index).name: rule.parameters[index] for index in rule.parts}
        holes = {hole.name for hole in self.holes}
        return [name not in holes or kinds.get(name) == self.kinds[slot] for slot, name in self.choices]

    def encode_part(self, part: Node) -> list[int]:
        """Return the choices for the operator and the settings of `part`, padded with zeros."""
        rule, slots = self.rules.by_name[part.name], self.slots[part.name]
        settings = [self.options[slots[index]][part.args[index].name] for index in rule.settings]
        return [self.options[self.tops[rule.kind]][part.name], *settings] + [0] * (self.most_settings - len(settings))

    def _add_slot(self, kind: str) -> int:
        options: Sequence[Node | ProductionRule]
        options = self.rules.literals.get(kind) or (*self.rules.by_kind[kind], *self.holes)
        slot, tokens = len(self.kinds), [option.name for option in options]
        self.kinds.append(kind)
        self.options.append({token: index for index, token in enumerate(tokens, len(self.choices))})
        self.choices += [(slot, token) for token in tokens]
        return slot

    def _count_max_choices(self, rule: ProductionRule) -> int:
        """Return the maximum length of a template that reuses one branch and writes one shape in each other branch."""
        written = [rule.parameters[index] for index in rule.parts if index not in rule.branches[:1]]
        inner = sum(max(map(self._count_max_choices, self.rules.leaves[kind])) - 1 for kind in written)
        return 1 + len(rule.parameters) + inner

    def _resize_to_view(self, image: ImageArray) -> ImageArray:
        view = self.language.view
        if len(image) != view:
            image = np.asarray(cv2.resize(image, (view, view), interpolation=cv2.INTER_AREA))
        return image.reshape(view, view, -1)
