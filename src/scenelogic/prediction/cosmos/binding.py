"""Attention that binds an action to the object that it names."""

import torch
from torch import Tensor, nn

# Logits are scaled up, so that small tables saturate within a short training run.
GAIN = 6.0
_MASKED_LOGIT = -1e4


class LearnedOrder(nn.Module):
    """A learned total order of objects, such as by weight."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.score = nn.Parameter(0.01 * torch.randn(features))

    def forward(self, features: Tensor) -> Tensor:
        """Return, for each pair (i, j), a score from -1 to 1 that is positive if i precedes j."""
        scores = GAIN * features @ self.score
        return torch.tanh(scores[:, :, None] - scores[:, None])


class Binder(nn.Module):
    """A learned mixture of three attention heads, since worlds index their objects in different ways.

    An action id can denote an object's appearance, its rank by luminance, or its rank in a learned order.
    """

    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self.keys = nn.Linear(features, 16, bias=False)
        self.queries = nn.Parameter(0.01 * torch.randn(actions, 16))
        self.order = LearnedOrder(features)
        self.ranks = nn.Parameter(0.01 * torch.randn(actions, 2))
        self.sharpness = nn.Parameter(torch.full((2,), -0.3))
        self.trust = nn.Parameter(torch.zeros(3))

    def forward(self, features: Tensor, darker: Tensor, present: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log attention of each head, as (scene, head, slot), and that of their mixture."""
        by_appearance = GAIN * (self.keys(features) * self.queries[actions, None]).sum(-1)
        ranks = (torch.stack([darker, self.order(features)], dim=1) * present[:, None, None]).sum(-1) / 2
        residuals = ranks - GAIN * self.ranks[actions, :, None]
        by_rank = -(GAIN * self.sharpness[:, None]).clamp(max=2.5).exp() * residuals.square()
        logits = torch.cat([by_appearance[:, None], by_rank], dim=1)
        heads = logits.masked_fill(~present[:, None], _MASKED_LOGIT).log_softmax(-1)
        return heads, (heads + (GAIN * self.trust).log_softmax(0)[:, None]).logsumexp(1)
