"""A trained network that proposes edits and estimates the value of programs, and its weights file."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from scenelogic.backends.precision import enable_autocast, select_dtype
from scenelogic.backends.weights import WeightsFormat
from scenelogic.errors import InputError
from scenelogic.formats.pictures import ImageArray
from scenelogic.inversion.diffusion.edit_path import TreeEdit
from scenelogic.inversion.diffusion.encoding import ProgramEncoding
from scenelogic.inversion.diffusion.network import EditNetwork, NetworkSize, TrunkOutput, embed_indices
from scenelogic.inversion.diffusion.rules import get_rules
from scenelogic.inversion.languages import NAMES, DrawingLanguage
from scenelogic.language.tree import Node

_FORMAT = WeightsFormat("scenelogic-invert", "1", "a drawing policy", "train invert")
_WEIGHTS_DIRECTORY = Path(__file__).parents[2] / "weights"


@dataclass(frozen=True)
class ValueEstimate:
    """The network's output for one program, as a batch of one. A lower `value` is closer to the target."""

    program: Node
    value: float
    trunk: TrunkOutput


class Policy:
    def __init__(self, encoding: ProgramEncoding, network: EditNetwork) -> None:
        self.encoding, self.network, self.rules = encoding, network, encoding.rules
        self.device = network.slot_of.device
        self._masks = {name: np.array(encoding.mask_choices(rule)) for name, rule in self.rules.by_name.items()}
        self._options = network.options.cpu().numpy()

    def save(self, path: Path) -> None:
        metadata = {
            "language": self.rules.language.name,
            "grammar": hash_encoding(self.encoding),
            **asdict(self.network.size),
        }
        _FORMAT.save(path, self.network, {name: str(value) for name, value in metadata.items()})

    @torch.inference_mode()
    def estimate_values(self, programs: Sequence[Node], target: ImageArray) -> list[ValueEstimate]:
        arrays = self.encoding.programs(programs) | {"target": self.encoding.encode_target(target)[None]}
        with enable_autocast(self.device):
            trunk = self.network.read({name: torch.tensor(array, device=self.device) for name, array in arrays.items()})
        rows = zip(*(tensor.split(1) for tensor in trunk), strict=True)
        return list(map(ValueEstimate, programs, trunk.value.tolist(), map(TrunkOutput._make, rows), strict=True))

    @torch.inference_mode()
    def propose_programs(self, estimates: Sequence[ValueEstimate], count: int, rng: Generator) -> list[list[Node]]:
        """For each program, return the distinct allowed results of `count` sampled edits."""
        trunk = TrunkOutput._make(map(torch.cat, zip(*(estimate.trunk for estimate in estimates), strict=True)))
        logits = trunk.sites.cpu().numpy()[:, None]
        sites = (logits + rng.gumbel(size=(len(estimates), count, logits.shape[2]))).argmax(2)
        parts = [self.rules.parts(estimate.program) for estimate in estimates]
        chosen = [parts[row][site] for (row, _), site in np.ndenumerate(sites)]
        with enable_autocast(self.device):
            templates = self._decode(trunk, sites, [part for _, part in chosen], rng)
        proposals: list[list[Node]] = [[] for _ in estimates]
        edits = [(index // count, chosen[index][0], template) for index, template in enumerate(templates)]
        for row, path, template in dict.fromkeys(edits):
            program = estimates[row].program
            edited = TreeEdit(path, template).apply(program) if template else program
            if edited != program and self.rules.allows(edited):
                proposals[row].append(edited)
        return proposals

    def _decode(self, trunk: TrunkOutput, sites: np.ndarray, parts: list[Node], rng: Generator) -> list[Node | None]:
        """Sample a well-typed template for each of `parts`, or None where it exceeds the length limit."""
        encoding, network = self.encoding, self.network
        open_slots = [[encoding.tops[self.rules.by_name[part.name].kind]] for part in parts]
        sequences: list[list[int]] = [[] for _ in parts]
        masks = np.stack([self._masks[part.name] for part in parts])
        memory, indices = network.remember(trunk), torch.tensor(sites, device=self.device)
        prefix = torch.zeros(*sites.shape, network.size.width, device=self.device)
        for _ in range(encoding.longest_edit):
            slots = np.array([stack.pop() if stack else 0 for stack in open_slots])
            if not slots.any():
                break
            slot_tensor = torch.tensor(slots, device=self.device).view_as(indices)
            logits = network.predict_choice(trunk, memory, indices, slot_tensor, prefix)
            options = self._options[slots]
            noisy = logits.flatten(0, 1).cpu().numpy() + rng.gumbel(size=options.shape)
            best = np.where(np.take_along_axis(masks, options, 1), noisy, -np.inf).argmax(1)
            choices = options[np.arange(len(best)), best]
            prefix = prefix + embed_indices(network.spelled, torch.tensor(choices, device=self.device).view_as(indices))
            for choice, stack, sequence in zip(choices.tolist(), open_slots, sequences, strict=True):
                sequence.append(choice)
                stack += encoding.get_child_slots(choice)[::-1]
        results = zip(open_slots, sequences, strict=True)
        return [None if stack else encoding.decode_template(iter(sequence)) for stack, sequence in results]


def hash_encoding(encoding: ProgramEncoding) -> str:
    """Return a fingerprint of `encoding`. Weights are valid only for the same choices in the same order."""
    shape = encoding.choices, encoding.language.view, encoding.channels, encoding.rules.most_parts
    return hashlib.sha256(repr(shape).encode()).hexdigest()[:16]


def load_policy(language: DrawingLanguage, weights: Path | None = None, device: torch.device | None = None) -> Policy:
    """Load the policy that `train invert` wrote to `weights`, or the shipped one if `weights` is None."""
    if weights is None and language.name not in NAMES:
        raise InputError(f"no policy ships for {language.name}: make one with `scenelogic train invert`")
    path = weights or _WEIGHTS_DIRECTORY / f"invert-{language.name}.safetensors"
    encoding = ProgramEncoding(get_rules(language))
    stored = _FORMAT.read(path)
    metadata = stored.metadata
    if metadata.get("language") != language.name:
        raise InputError(f"{path} is a policy for {metadata.get('language')}, not for {language.name}")
    if metadata.get("grammar") != hash_encoding(encoding):
        raise InputError(f"{language.name} has changed since {path} was trained: run `scenelogic train invert`")
    network = stored.network(
        lambda: EditNetwork(encoding, NetworkSize(**{key: int(metadata[key]) for key in asdict(NetworkSize())}))
    )
    network.to(device).to(memory_format=torch.channels_last)
    # Otherwise autocast would convert the weights again for every choice.
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.to(select_dtype(network.slot_of.device))
    return Policy(encoding, network)
