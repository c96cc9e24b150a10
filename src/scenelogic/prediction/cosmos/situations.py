"""Converts pairs of a state and an action to Scenes, on which query-language rules can run."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scenelogic.prediction.cosmos.binding import LearnedOrder
from scenelogic.prediction.cosmos.model import WorldModel
from scenelogic.prediction.cosmos.network import compare_luminance
from scenelogic.prediction.cosmos.objects import MAX_OBJECTS, Objects
from scenelogic.prediction.cosmos.symbols import Symbol
from scenelogic.scene import Attribute, Relation, Scene, SceneObject, Vocabulary

RANKS = tuple(f"rank {number}" for number in range(1, MAX_OBJECTS + 1))
RULE_ATTRIBUTES = {"role": ("other", "pushed"), "way": ("open", "edge"), "darkness": RANKS, "order": RANKS}


class Ranking(NamedTuple):
    """The value indices of `symbol`, which is attribute number `attribute`, in an order that the network learned."""

    attribute: int
    symbol: Symbol
    values: tuple[int, ...]

    def __str__(self) -> str:
        return ", ".join(self.symbol.values[index] for index in self.values)


def extract_rankings(model: WorldModel, order: LearnedOrder) -> list[Ranking]:
    """Return the attributes that `order` depends on, strongest first. A baseline's order depends on none."""
    if model.blueprint.kind != "cosmos":
        return []
    scores = order.score.detach().split(model.network.sizes)
    spreads = [float(values.max() - values.min()) for values in scores]
    return [
        Ranking(int(index), model.blueprint.symbols[index], tuple(scores[index].argsort(descending=True).tolist()))
        for index in np.argsort(spreads)[::-1]
        if spreads[index] > 0.1 * max(spreads)
    ]


class Situations:
    """`values` and `relations` are arrays by (scene, slot) and by (scene, subject, other).

    `moved` marks the objects that the network moves, and `stepped` those that move one step along the action's heading,
    which is all that a rule can express. `comparisons` holds the English for each comparative relation.
    """

    def __init__(self, model: WorldModel, objects: Objects, actions: Tensor) -> None:
        network = model.network
        with torch.no_grad():
            output, symbols = network(objects, actions), network.compute_symbols(objects)
            earlier = network.binder.order(network.compute_features(symbols, network.encode_objects(objects)))
        darker = compare_luminance(objects.colors)
        steps = network.steps[output.heading.argmax(-1), None]
        shifts = network.snap_cells(objects.cells + output.select_move()) - objects.cells
        targets, offsets = objects.cells + steps, objects.cells[:, :, None] - objects.cells[:, None]
        present = objects.present
        pairs = present[:, None] & present[:, :, None] & offsets.any(-1)
        self.model, self.present, self.actions = model, _to_numpy(present), _to_numpy(actions)
        self.steps = _to_numpy(steps[:, 0])
        self.moved = _to_numpy(shifts.any(-1) & present)
        self.stepped = self.moved & _to_numpy((shifts == steps).all(-1))
        values = {symbol.name: symbols[..., index] for index, symbol in enumerate(model.blueprint.symbols)}
        values["role"] = torch.arange(present.shape[1], device=model.device) == output.binding.argmax(-1, keepdim=True)
        values["role"] &= steps.any(-1)
        values["way"] = (network.snap_cells(targets) != targets).any(-1)
        values["darkness"], values["order"] = (((tensor < 0) & pairs).sum(-1) for tensor in (darker, earlier))
        self.values = {name: _to_numpy(tensor.long()) for name, tensor in values.items()}
        ahead = (offsets == steps[:, None]).all(-1)
        adjacent = (offsets[..., None, :] == network.steps).all(-1).any(-1)
        relations = {"ahead": ahead, "astern": ahead.mT, "adjacent": adjacent}
        relations |= {"darker": darker > 0, "paler": darker < 0}
        self.comparisons = {"darker": "darker than", "paler": "paler than"}
        orders = [network.order, network.binder.order] if model.blueprint.kind == "cosmos" else []
        strongest = dict.fromkeys(ranking for order in orders for ranking in extract_rankings(model, order)[:1])
        for number, ranking in enumerate(strongest, 1):
            ranks = symbols.new_tensor(np.argsort(ranking.values))[symbols[..., ranking.attribute]]
            for word, sign in (("later", 1), ("earlier", -1)):
                name = f"{word} {ranking.symbol.name}" + f" {number}" * (number > 1)
                relations[name] = sign * (ranks[:, :, None] - ranks[:, None]) > 0
                self.comparisons[name] = f"{word} in the order ({ranking}) than"
        self.relations = {name: _to_numpy(tensor & pairs) for name, tensor in relations.items()}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        own = (Attribute(name, dict.fromkeys(values, ())) for name, values in RULE_ATTRIBUTES.items())
        relations = tuple(Relation(name, ()) for name in self.relations)
        return Vocabulary((*own, *self.model.vocabulary.attributes), relations)

    def to_scenes(self, rows: Sequence[int]) -> list[Scene]:
        names = {attribute.name: list(attribute.values) for attribute in self.vocabulary.attributes}

        @cache
        def get_object(slot: int, *values: int) -> SceneObject:
            pairs = zip(self.values, values, strict=True)
            return SceneObject.certain(slot, {name: names[name][index] for name, index in pairs})

        stated: list[dict[str, Any]] = [{name: [] for name in self.relations} for _ in rows]
        for name, holds in self.relations.items():
            for index, subject, other in np.argwhere(holds[list(rows)]).tolist():
                stated[index][name].append((subject, other, 1.0))
        table = np.stack(list(self.values.values()), axis=-1)
        scenes = []
        for row, relations in zip(rows, stated, strict=True):
            objects = (get_object(slot, *values) for slot, values in enumerate(table[row, self.present[row]].tolist()))
            scenes.append(Scene(tuple(objects), self.vocabulary, relations=relations, source="a dynamics model"))
        return scenes


def _to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()
