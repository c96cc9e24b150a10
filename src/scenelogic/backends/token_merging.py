"""Runs a vision transformer on fewer tokens by merging similar ones, after Bolya et al., "Token Merging" (2023)."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Each layer after the first keeps this fraction of its tokens, down to a fraction of the patches.
# Faster schedules lose small objects, so that the model no longer separates a caption from a slightly wrong one.
_LAYER_FRACTION, _MIN_FRACTION = 0.85, 0.4


def run_merged_layers(layers: Iterable[Any], patches: Tensor) -> Tensor:
    """Return the output of SigLIP encoder `layers` for each row of `patches`, which is (patch, channel).

    A merged token is the mean of its patches, and is attended to in proportion to their number. A patch's output is its
    token's output plus the patch's offset from that mean, so the patches of one token stay distinct.
    """
    tokens, offsets, min_count = patches, torch.zeros_like(patches), int(_MIN_FRACTION * len(patches))
    owners, sizes = torch.arange(len(patches), device=patches.device), patches.new_ones(len(patches), 1)
    for index, layer in enumerate(layers):
        if index and (count := max(int(_LAYER_FRACTION * len(tokens)), min_count)) < len(tokens):
            groups = _group_tokens(layer.layer_norm1(tokens).float(), sizes.float(), count)
            merged_sizes = sizes.new_zeros(count, 1).index_add_(0, groups, sizes)
            weighted = tokens * (sizes / merged_sizes[groups])
            merged = tokens.new_zeros(count, tokens.shape[1]).index_add_(0, groups, weighted)
            offsets += (tokens - merged[groups])[owners]
            tokens, sizes, owners = merged, merged_sizes, groups[owners]
        tokens = layer(tokens[None], sizes.log().view(1, 1, 1, -1))[0]
    return tokens[owners] + offsets


def _group_tokens(features: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Return a group in `range(count)` for each token. Even tokens join odd ones, at the least added variance."""
    costs = torch.cdist(features[::2], features[1::2]).square() / (1 / sizes[::2] + 1 / sizes[1::2].T)
    min_costs, targets = costs.min(1)
    sources = min_costs.argsort(stable=True)[: len(features) - count]
    groups = torch.arange(len(features), device=features.device)
    groups[2 * sources] = 2 * targets[sources] + 1
    inverse: Tensor = groups.unique(return_inverse=True)[1]
    return inverse
