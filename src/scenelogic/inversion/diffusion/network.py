"""The policy and the value network, which share a trunk.

The trunk is a transformer over patches of the two images and one token for each part of the program. The policy selects
a part, then decodes its replacement one choice at a time. The value is the length of the remaining edit path. The names
of submodules and parameters are keys of the weights files.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scenelogic.errors import InputError
from scenelogic.inversion.diffusion.encoding import ProgramEncoding

_HEAD_DIM = 32
_OCTAVES = 6
# Along each side of its frame, a part samples the image at these fractions of the half size, plus margins in pixels.
_SAMPLE_FRACTIONS = (-1, -1, -1, -1, -1, -0.5, 0, 0.5, 1, 1, 1, 1, 1)
_SAMPLE_MARGINS = (-5, -2, -0.7, 0.7, 2, 0, 0, 0, -2, -0.7, 0.7, 2, 5)
# A setting also gets a logit for its offset from the old value, clamped to this.
_MAX_OFFSET = 8
_MASKED_LOGIT = -1e4


@dataclass(frozen=True)
class NetworkSize:
    """The transformer's width and layer count, and the number of patches along each side of an image."""

    width: int = 64
    depth: int = 2
    patches: int = 4

    def __post_init__(self) -> None:
        is_valid = self.width in range(_HEAD_DIM, 1025, _HEAD_DIM) and 1 <= self.depth <= 24
        if not is_valid or self.patches not in (2, 4, 8):
            raise InputError("a network has a width of 32, 64, ..., 1,024; 1 to 24 layers; and 2, 4 or 8 patches")


class TrunkOutput(NamedTuple):
    """The trunk's output for a batch of programs. `value` is log(1 + path length); `sites` are log-probabilities."""

    tokens: Tensor
    choices: Tensor
    sites: Tensor
    value: Tensor


class EditNetwork(nn.Module):
    slot_of: Tensor
    options: Tensor
    sample_offsets: Tensor

    def __init__(self, encoding: ProgramEncoding, size: NetworkSize) -> None:
        super().__init__()
        self.size, width = size, size.width
        dim, patch, fourier_size = width // 2, encoding.language.view // (2 * size.patches), 2 * _OCTAVES + 1
        self.stem = nn.Conv2d(3 * encoding.channels, dim, patch, patch)
        self.filters = nn.ModuleList(
            nn.Sequential(nn.Conv2d(dim, 3 * dim // 2, 3, padding=1), nn.GELU(), nn.Conv2d(3 * dim // 2, dim, 1))
            for _ in range(2)
        )
        self.patches = nn.Conv2d(dim, width, 2, 2)
        self.position = nn.Linear(2 * fourier_size, width)
        self.located, self.locator = nn.Linear(width, width), nn.Linear(2 * fourier_size, width)
        self.frame = nn.Linear(7 * fourier_size, width)
        self.pixels_seen = nn.Linear(len(_SAMPLE_FRACTIONS) ** 2 * 2 * encoding.channels, width)
        self.features_seen = nn.Linear(9 * dim, width)
        self.family = nn.Linear(2 * width, width)
        self.order = nn.Parameter(0.1 * torch.randn(1, encoding.rules.most_parts, width))
        self.written, self.spelled, self.answers = (nn.Parameter(_init_embeddings(encoding, width)) for _ in range(3))
        self.place, self.slot = (nn.Parameter(0.3 * torch.randn(len(encoding.kinds), width)) for _ in range(2))
        self.trunk = nn.ModuleList(_AttentionLayer(width, expansion=3) for _ in range(size.depth))
        self.speller = nn.ModuleList(_AttentionLayer(width, expansion=4) for _ in range(2))
        self.site = nn.Linear(width, 1)
        self.value = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.nearby = nn.Linear(width, 2 * _MAX_OFFSET + 1)
        self.answer, self.recogniser = nn.Linear(width, width), nn.Linear(width, width)
        for head in (self.answer, self.recogniser):
            nn.init.normal_(head.weight, std=0.1 / width)
        # At initialisation, the images must contribute as much as the position embeddings.
        for layer in (self.stem, *self.filters.modules(), self.patches):
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")

        options = nn.utils.rnn.pad_sequence([torch.tensor(list(slot.values())) for slot in encoding.options], True)
        offsets = torch.tensor([_SAMPLE_FRACTIONS, [margin / encoding.language.view for margin in _SAMPLE_MARGINS]])
        self.register_buffer("slot_of", torch.tensor([slot for slot, _ in encoding.choices]), persistent=False)
        self.register_buffer("options", options, persistent=False)
        self.register_buffer("sample_offsets", offsets, persistent=False)

    def read(self, batch: Mapping[str, Tensor]) -> TrunkOutput:
        """Run the trunk on `batch`: the arrays of `ProgramEncoding.programs`, and a `target` per program or for all."""
        current = batch["current"] / 127.5 - 1
        target = (batch["target"] / 127.5 - 1).expand_as(current)
        planes = torch.cat([target, target - current, current], dim=3).permute(0, 3, 1, 2)
        features = self.stem(planes)
        for block in self.filters:
            features = features + block(features)
        centres = (torch.arange(self.size.patches, device=planes.device) + 0.5) / self.size.patches
        patches = self.patches(features).flatten(2).transpose(1, 2)
        positions = _encode_fourier(torch.cartesian_prod(centres, centres).flip(1))
        # The product term lets even uniform attention recover where features are.
        patches = patches + self.position(positions) + self.located(_normalize(patches)) * self.locator(positions)

        parts = self._embed_parts(batch, planes[:, : 2 * current.shape[3]], features)
        tokens = torch.cat([parts.to(patches.dtype), patches], dim=1)
        for layer in self.trunk:
            tokens = layer(tokens)
        tokens, choices = _normalize(tokens), batch["choices"].long()
        sites = self.site(tokens[:, : choices.shape[1]])[..., 0].float()
        sites = sites.masked_fill(choices[..., 0] == 0, _MASKED_LOGIT)
        return TrunkOutput(tokens, choices, sites.log_softmax(1), self.value(tokens.mean(1))[:, 0].float())

    def remember(self, trunk: TrunkOutput) -> list[Tensor]:
        """Return the keys and values that the decoder attends to, which are the same for every choice."""
        return [layer.remember(trunk.tokens) for layer in self.speller if isinstance(layer, _AttentionLayer)]

    def predict_choice(
        self, trunk: TrunkOutput, memory: list[Tensor], sites: Tensor, slots: Tensor, prefix: Tensor
    ) -> Tensor:
        """Return the logits of `options[slots]`, for several choices in each program.

        `sites` are the parts being edited, and `prefix` is the sum of the `spelled` embeddings of the earlier choices.
        """
        own = trunk.choices.take_along_dim(sites[..., None], dim=1)
        old = (own * (self.slot_of[own] == slots[..., None])).sum(2)
        parts = functional.one_hot(sites, trunk.tokens.shape[1]).to(trunk.tokens.dtype) @ trunk.tokens
        states = parts + prefix + embed_indices(self.slot, slots) + embed_indices(self.written, old)
        for layer, keys_values in zip(self.speller, memory, strict=True):
            states = layer(states, keys_values)
        states, options = _normalize(states), self.options[slots]
        logits = self._compute_logits(self.answer(states), options)
        distances = (options - old[..., None]).clamp(-_MAX_OFFSET, _MAX_OFFSET) + _MAX_OFFSET
        offset_logits: Tensor = self.nearby(states).gather(2, distances) * (old > 0)[..., None]
        return logits + offset_logits

    def classify_patches(self, trunk: TrunkOutput, slots: Tensor) -> Tensor:
        """Return the logits of `options[slots]` for the shape in each patch, an auxiliary task for training."""
        return self._compute_logits(self.recogniser(trunk.tokens[:, -slots.shape[1] :]), self.options[slots])

    def _compute_logits(self, states: Tensor, options: Tensor) -> Tensor:
        logits = (states @ self.answers.T).gather(2, options.flatten(2)).view_as(options).float()
        return logits.masked_fill(options == 0, _MASKED_LOGIT)

    def _embed_parts(self, batch: Mapping[str, Tensor], planes: Tensor, features: Tensor) -> Tensor:
        frames, choices = batch["frames"], batch["choices"].long()
        centre, size, degrees = frames.split(2, dim=2)
        parts = embed_indices(self.written, choices).sum(2) + embed_indices(self.place, batch["places"].long())
        parts = parts + self.position(_encode_fourier(centre))
        boxes = torch.cat([centre - size / 2, centre + size / 2, size, degrees / 360], dim=2)
        parts = parts + self.frame(_encode_fourier(boxes))
        fractions, margins = self.sample_offsets
        parts = parts + self.pixels_seen(_sample_frames(planes, frames, fractions, margins))
        parts = parts + self.features_seen(_sample_frames(features, frames, fractions[::6], 0 * margins[::6]))
        parts = parts * (choices[..., :1] > 0)
        parents = functional.one_hot(batch["parents"].long(), parts.shape[1]).to(parts.dtype)
        tokens: Tensor = parts + self.family(torch.cat([parents @ parts, parents.mT @ parts], dim=2)) + self.order
        return tokens


class _AttentionLayer(nn.Module):
    """Cross-attention to `memory`, or self-attention without one, followed by a feed-forward block."""

    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.remember = nn.Linear(width, 2 * width, bias=False)
        self.think = nn.Sequential(nn.Linear(width, expansion * width), nn.GELU(), nn.Linear(expansion * width, width))

    def forward(self, states: Tensor, memory: Tensor | None = None) -> Tensor:
        normed = _normalize(states)
        memory = self.remember(normed) if memory is None else memory
        heads = (x.unflatten(2, (-1, _HEAD_DIM)).transpose(1, 2) for x in (self.query(normed), *memory.chunk(2, 2)))
        states = states + self.out(_attend(*heads).transpose(1, 2).flatten(2))
        output: Tensor = states + self.think(_normalize(states))
        return output


def embed_indices(table: Tensor, indices: Tensor) -> Tensor:
    """Return the rows of `table` at `indices`, with zeros for the padding index 0."""
    return functional.embedding(indices, table, padding_idx=0) * (indices > 0)[..., None]


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cpu:
        # For so few tokens, the fused kernel is several times slower there.
        return (queries / math.sqrt(_HEAD_DIM) @ keys.mT).softmax(3) @ values
    return functional.scaled_dot_product_attention(queries, keys, values)


def _normalize(states: Tensor) -> Tensor:
    # Under autocast, every layer would copy its states to float32 and back.
    with torch.autocast(states.device.type, enabled=False):
        return functional.layer_norm(states, states.shape[-1:])


def _encode_fourier(numbers: Tensor) -> Tensor:
    angles = (numbers[..., None] * math.pi * 2.0 ** torch.arange(_OCTAVES, device=numbers.device)).flatten(-2)
    return torch.cat([4 * numbers - 2, angles.sin(), angles.cos()], dim=-1)


def _sample_frames(planes: Tensor, frames: Tensor, fractions: Tensor, margins: Tensor) -> Tensor:
    """Sample `planes` on a grid of points in each of `frames`, and return one row per frame."""
    x, y, width, height, degrees = frames[..., None, None].unbind(2)
    u, v = width / 2 * fractions + margins, height / 2 * fractions[:, None] + margins[:, None]
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    points = torch.stack([x + u * cos - v * sin, y + u * sin + v * cos], dim=-1).flatten(2, 3)
    return functional.grid_sample(planes.float(), 2 * points - 1, align_corners=False).transpose(1, 2).flatten(2)


def _init_embeddings(encoding: ProgramEncoding, width: int) -> Tensor:
    """Return an embedding per choice. Adjacent choices start similar, because grammars list numbers in order."""
    rows = []
    for options in encoding.options:
        angles = torch.arange(len(options))[:, None] * torch.randn(width) * 0.5 + 2 * math.pi * torch.rand(width)
        rows.append(0.4 * angles.sin() + 0.15 * torch.randn(len(options), width))
    return torch.cat(rows)
