"""Training examples for a drawing policy: a target, a noisy program, its correct edits, and its edit distance."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.diffusion.edit_path import EditPath
from scenelogic.inversion.diffusion.encoding import ArrayBatch, ProgramEncoding
from scenelogic.inversion.diffusion.mutations import mutate_program, perturb_settings, replace_subtree, resample_token
from scenelogic.inversion.diffusion.rules import choose_item
from scenelogic.language.tree import Node

_MAX_LABELS, _MAX_ATTEMPTS = 4, 1000
_PERTURBATIONS = (
    perturb_settings,
    perturb_settings,
    perturb_settings,
    perturb_settings,
    resample_token,
    replace_subtree,
)


class EditExamples(Dataset[ArrayBatch]):
    """An infinite dataset. Each item has `count` examples, and is determined by `seed` and its index."""

    def __init__(self, encoding: ProgramEncoding, patches: int, count: int, seed: int) -> None:
        self.encoding, self.rules = encoding, encoding.rules
        self.patches, self.count, self.seed = patches, count, seed

    def __getitem__(self, index: int) -> ArrayBatch:
        rng = np.random.default_rng([self.seed, index])
        sites = np.zeros((self.count, _MAX_LABELS), np.int16)
        edits = np.zeros((self.count, _MAX_LABELS, self.encoding.longest_edit), np.int16)
        programs: list[Node] = []
        targets, lengths = [], []
        for target, path, program in self._sample_programs(rng):
            if not (labels := self._label_edits(path, program, rng)):
                continue
            for column, (site, tokens) in enumerate(labels):
                sites[len(programs), column], edits[len(programs), column, : len(tokens)] = site, tokens
            programs.append(program)
            targets.append(target)
            lengths.append(path.length(program))
            if len(programs) == self.count:
                outputs: ArrayBatch = {"sites": sites, "edits": edits, "length": np.array(lengths, np.float32)}
                outputs |= {name: np.stack([arrays[name] for arrays in targets]) for name in target}
                return self.encoding.programs(programs) | outputs
        raise InputError(f"the random programs of {self.rules.language.name} cannot be edited")

    def _sample_programs(self, rng: np.random.Generator) -> Iterator[tuple[ArrayBatch, EditPath, Node]]:
        """Reuse each goal, which is slow to render, for its mutants and for the edit path from a random program."""
        for _ in range(_MAX_ATTEMPTS + 10 * self.count):
            goal = self.rules.sample_goal(rng)
            imitate, clean = self.rules.language.imitate, self.encoding.look(goal)
            observed = self.encoding.encode_target(imitate(goal, rng)) if imitate else clean
            target: ArrayBatch = {"target": observed, "owners": self._label_patches(goal, clean)}
            path, mutant = EditPath(self.rules, goal), goal
            for _ in range(2):
                for _ in range(choose_item((1, 2, 3), rng)):
                    mutant = mutate_program(self.rules, mutant, rng)
                yield target, path, mutant
            start = self.rules.sample_allowed_program(
                min(choose_item((1, 1, 1, 2, 4), rng), self.rules.language.most_shapes), rng
            )
            steps = list(filter(self.rules.allows, path.walk(start, rng)))
            for index in rng.permutation(len(steps))[:3]:
                # A policy's intermediate programs are seldom exact.
                program = steps[index]
                for _ in range(choose_item((0, 0, 1, 1, 2, 3), rng)):
                    program = mutate_program(self.rules, program, rng, _PERTURBATIONS)
                yield target, path, program

    def _label_patches(self, goal: Node, image: ImageArray) -> NDArray[np.int16]:
        """Return, for each patch, the choices of the shape with the most edge pixels in it, or zeros.

        An edge pixel belongs to the shape whose frame, or the ellipse inscribed in that frame, is nearest.
        """
        owners = np.zeros((self.patches**2, 1 + self.encoding.most_settings), np.int16)
        frames = self.rules.language.frames(goal)
        parts, rules = self.rules.parts(goal), self.rules.by_name
        shapes = [(path, part) for path, part in parts if path in frames and not rules[part.name].branches]
        sample = image[::2, ::2].sum(axis=2, dtype=np.int16)
        rows, columns = np.nonzero((sample[:-1, :-1] != sample[1:, :-1]) | (sample[:-1, :-1] != sample[:-1, 1:]))
        if not shapes:
            return owners
        pixel = self.rules.language.size / len(sample)
        x, y, width, height, degrees = np.array([frames[path] for path, _ in shapes]).T[..., None]
        offsets = ((columns + 0.5) * pixel - x + 1j * ((rows + 0.5) * pixel - y)) * np.exp(-1j * np.radians(degrees))
        to_box = np.maximum(np.abs(offsets.real) - width / 2, np.abs(offsets.imag) - height / 2)
        radius = np.hypot(2 * offsets.real / (width + 1e-6), 2 * offsets.imag / (height + 1e-6)) + 1e-6
        gaps = np.minimum(np.abs(to_box), np.abs(offsets * (1 - 1 / radius)))
        votes = np.zeros((self.patches**2, len(shapes)))
        patch = rows * self.patches // len(sample) * self.patches + columns * self.patches // len(sample)
        np.add.at(votes, patch, (gaps < pixel).T)
        choices = np.array([self.encoding.encode_part(part) for _, part in shapes], np.int16)
        return np.where(votes.max(axis=1, keepdims=True) >= 2, choices[votes.argmax(axis=1)], owners)

    def _label_edits(self, path: EditPath, program: Node, rng: np.random.Generator) -> list[tuple[int, list[int]]]:
        parts = {node_path: (site, part) for site, (node_path, part) in enumerate(self.rules.parts(program))}
        labels: list[tuple[int, list[int]]] = []
        for edit in sorted(path.list_next_edits(program, rng), key=lambda _: rng.random()):
            if len(labels) < _MAX_LABELS and self.rules.allows(edit.apply(program)):
                site, part = parts[edit.path]
                top = self.encoding.tops[self.rules.by_name[part.name].kind]
                labels.append((site, self.encoding.encode_template(edit.template, top)))
        return labels
