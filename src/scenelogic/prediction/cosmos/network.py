"""Predicts one step from object vectors and symbols: Cosmos, or either of the paper's baselines.

An action is bound to an object and a heading. Message passing then selects a rule module and a context object for each
object, and the module adds a displacement to the object's position. Cosmos selects from symbols and their comparisons,
and AlignedNPS ("nps") from the neural vectors. The GNN has no modules.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, one_hot

from scenelogic.prediction.cosmos.binding import GAIN, Binder, LearnedOrder
from scenelogic.prediction.cosmos.config import ModelConfig
from scenelogic.prediction.cosmos.objects import Objects
from scenelogic.prediction.cosmos.symbols import LUMINANCE

THUMBNAIL = 8

_WIDTH, _CODE, _EMBEDDING, _MODULE = 32, 7, 8, 8
_VECTOR = 2 + 3 + _CODE
_ROUNDS = 3
_NOISE = 0.3

type _Graph = tuple[Tensor, Tensor, Tensor]


class NetworkOutput(NamedTuple):
    """`heads`, `binding`, `heading` and `rules` are log probabilities. `moves` holds each module's displacement."""

    heads: Tensor
    binding: Tensor
    heading: Tensor
    rules: Tensor
    moves: Tensor
    l1_penalty: Tensor

    def select_move(self) -> Tensor:
        return (select_straight_through(self.rules)[..., None] * self.moves).sum(2)


def select_straight_through(log_probabilities: Tensor) -> Tensor:
    """Return the argmax as a one-hot tensor, with the gradient of the probabilities."""
    probabilities = log_probabilities.exp()
    return one_hot(log_probabilities.argmax(-1), log_probabilities.shape[-1]) + (probabilities - probabilities.detach())


def compare_luminance(colors: Tensor) -> Tensor:
    """Return, for each pair (i, j), 1 if i is darker, -1 if j is darker, and otherwise 0."""
    luminances = colors @ colors.new_tensor(LUMINANCE)
    differences = luminances[:, None] - luminances[:, :, None]
    return differences.sign() * (differences.abs() > 1e-3)


class MessagePassing(nn.Module):
    """Max-pools the messages that each object receives, which expresses "there is another object that ..."."""

    def __init__(self, relations: int) -> None:
        super().__init__()
        self.ends = nn.Linear(_WIDTH, 2 * _WIDTH)
        self.relations = nn.Linear(relations, _WIDTH, bias=False)
        self.update = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))

    def forward(self, nodes: Tensor, pairs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        own, other = self.ends(nodes).chunk(2, dim=-1)
        messages = self.relations(pairs).add_(own[:, :, None]).add_(other[:, None]).add_(mask[..., None]).relu_()
        # Pooling is used because the backward pass of `amax` is slow.
        pooled = max_pool2d(messages.permute(0, 3, 1, 2), (1, nodes.shape[1]))[..., 0].mT
        return nodes + self.update(torch.cat([nodes, pooled], dim=-1)), messages


class Network(nn.Module):
    palette: Tensor
    tables: Tensor
    steps: Tensor
    grid: Tensor
    thumbnails: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.kind, self.sizes = config.kind, [len(symbol.values) for symbol in config.symbols]
        self.register_buffer("palette", torch.tensor(config.palette), persistent=False)
        tables = torch.tensor([symbol.table for symbol in config.symbols]).permute(1, 2, 0)
        self.register_buffer("tables", tables, persistent=False)
        self.register_buffer("steps", torch.tensor(config.steps).float(), persistent=False)
        self.register_buffer("grid", torch.tensor(config.grid), persistent=False)
        self.register_buffer("thumbnails", torch.zeros(config.shape_count, THUMBNAIL**2))
        actions, steps = len(config.actions), len(config.steps)
        symbolic = self.kind == "cosmos"
        features = sum(self.sizes) if symbolic else _VECTOR - 2

        self.encoder = nn.Linear(THUMBNAIL**2, 4 * _CODE)
        self.binder = Binder(features, actions)
        self.headings = nn.Parameter(torch.zeros(actions, steps))
        if symbolic:
            self.order = LearnedOrder(features)
            self.embeddings = nn.Linear(features + sum(config.grid) + steps, _EMBEDDING, bias=False)
        self.start = nn.Linear(2 + _EMBEDDING if symbolic else 1 + steps + _VECTOR, _WIDTH)
        self.rounds = nn.ModuleList(MessagePassing(len(self.sizes) + 8 if symbolic else 4) for _ in range(_ROUNDS))
        self.finish = nn.Linear(_WIDTH, 2 if self.kind == "gnn" else 1 + steps)
        if self.kind != "gnn":
            self.context = nn.Linear(_WIDTH, 1, bias=False)
            self.modules_in = nn.Parameter(0.2 * torch.randn(steps, 2 * _VECTOR, _MODULE))
            self.modules_out = nn.Parameter(0.01 * torch.randn(steps, _MODULE, 2))

    def compute_symbols(self, objects: Objects) -> Tensor:
        """Return the value index of each (scene, slot, attribute)."""
        return self.tables[objects.shapes, (objects.colors[:, :, None] - self.palette).square().sum(-1).argmin(-1)]

    def compute_features(self, symbols: Tensor, vectors: Tensor) -> Tensor:
        """Return the features by which actions are bound and objects are ordered."""
        if self.kind != "cosmos":
            return vectors[..., 2:]
        return torch.cat([one_hot(symbols[..., index], size) for index, size in enumerate(self.sizes)], dim=-1).float()

    def encode_objects(self, objects: Objects) -> Tensor:
        """Return each object's position, its colour, and an encoding of its pixels."""
        tints = torch.cat([objects.colors, torch.ones_like(objects.colors[..., :1])], dim=-1)
        # An object's pixels are its shape's times its colour, so each shape is encoded only once.
        codes = self.encoder(self.thumbnails).view(-1, 4, _CODE)[objects.shapes]
        code = (tints[..., None] * codes).mean(2).tanh()
        return torch.cat([2 * objects.cells / self.grid - 1, objects.colors, code], dim=-1)

    def forward(self, objects: Objects, actions: Tensor) -> NetworkOutput:
        """Predict one step. `actions` are indices into `ModelConfig.actions`."""
        vectors, darker, present = self.encode_objects(objects), compare_luminance(objects.colors), objects.present
        symbols = self.compute_symbols(objects)
        features = self.compute_features(symbols, vectors)
        heads, binding = self.binder(features, darker, present, actions)
        heading = (GAIN * self.headings[actions]).log_softmax(-1)
        bound, direction = select_straight_through(binding), select_straight_through(heading)
        offsets = objects.cells[:, None] - objects.cells[:, :, None]
        if self.kind == "cosmos":
            nodes, pairs, penalty = self._compare_symbols(objects, symbols, features, direction)
            pairs = torch.cat([pairs, darker[..., None]], dim=-1)
        else:
            nodes = torch.cat([vectors, direction[:, None].expand(-1, vectors.shape[1], -1)], dim=-1)
            pairs, penalty = offsets, vectors.new_zeros(())
        nodes = self.start(torch.cat([nodes, bound[..., None]], dim=-1))
        roles = torch.stack(torch.broadcast_tensors(bound[:, None], bound[:, :, None]), dim=-1)
        pairs = torch.cat([pairs, roles], dim=-1)
        others = present[:, None] & ~torch.eye(present.shape[1], dtype=torch.bool, device=present.device)
        mask = -1e4 * ~others
        for layer in self.rounds:
            nodes, messages = layer(nodes, pairs, mask)
        logits = self.finish(nodes)
        if self.kind == "gnn":
            rules = torch.zeros_like(logits[..., :1])
            return NetworkOutput(heads, binding, heading, rules, logits[:, :, None], penalty)

        rules = (logits[..., :1] * direction[:, None] + logits[..., 1:] / 2).log_softmax(-1)
        context = (self.context(messages)[..., 0] + mask).softmax(-1) @ vectors
        hidden = torch.einsum("snv,rvh->snrh", torch.cat([vectors, context], dim=-1), self.modules_in).tanh()
        moves = self.steps + 0.1 * torch.einsum("snrh,rhp->snrp", hidden, self.modules_out)
        return NetworkOutput(heads, binding, heading, rules, moves, penalty)

    def _compare_symbols(self, objects: Objects, symbols: Tensor, features: Tensor, direction: Tensor) -> _Graph:
        """Return node features, pair features and the L1 penalty. Positions are compared along the heading."""
        cells = self.snap_cells(objects.cells.detach())
        targets = cells[:, :, None] + self.steps
        at_edge = (((targets < 0) | (targets >= self.grid)).any(-1) * direction[:, None]).sum(-1, keepdim=True)
        strides = cells.new_tensor([128, 1])
        is_step_away = ((targets * strides).sum(-1)[:, :, None] == (cells * strides).sum(-1)[:, None, :, None]).float()
        ahead = (is_step_away * direction[:, None, None]).sum(-1)
        geometry = [ahead, ahead.mT, is_step_away.amax(-1), self.order(features), self.binder.order(features).detach()]
        pairs = torch.cat([torch.stack(geometry, dim=-1), symbols[:, :, None] == symbols[:, None]], dim=-1)
        coordinates = [one_hot(cells[..., axis].long(), size) for axis, size in enumerate(self.grid.tolist())]
        directions = direction[:, None].expand(-1, cells.shape[1], -1)
        embedded = self.embeddings(torch.cat([features, *coordinates, directions], dim=-1))
        # Noise and an L1 penalty discourage use of the embeddings. A rule that comparisons alone can express then
        # generalises to unseen objects, cells and headings.
        noise = _NOISE * torch.randn_like(embedded) if self.training else 0
        return torch.cat([embedded + noise, at_edge], dim=-1), pairs, self.embeddings.weight.abs().sum()

    def snap_cells(self, cells: Tensor) -> Tensor:
        return cells.round().clamp(min=0).minimum(self.grid - 1)

    def step(self, objects: Objects, actions: Tensor) -> Objects:
        """Move `objects` and round them to cells, with a straight-through gradient."""
        cells = objects.cells + self(objects, actions).select_move()
        return objects.at(self.snap_cells(cells.detach()) + (cells - cells.detach()))
