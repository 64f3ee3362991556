"""Small transformer layers with random weights, for weeks 7 and 8."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from scripts.record.weeks.cases import Case, random

WIDTH, HEADS, HIDDEN = 8, 2, 7


def filled(module: Any) -> Case:
    """Gives every parameter random values, biases and norms too, and returns them by name."""
    for name, parameter in module.named_parameters():
        is_scale = "norm" in name.lower() and name.endswith("weight")
        parameter.copy_((0.4 * random(*parameter.shape) + is_scale).round(decimals=2))
    module.eval()
    return dict(module.named_parameters())


def rewired(module: Any, **sources: str) -> Any:
    """A copy that uses the member named by each value in place of the one named by its key."""
    wrong = copy.deepcopy(module)
    for name, source in sources.items():
        setattr(wrong, name, getattr(module, source))
    return wrong


def causal(size: int) -> Tensor:
    return torch.full((size, size), -math.inf).triu(1)


def encoder(norm_first: bool, dropout: float = 0.0, **more: Any) -> Any:
    return nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, dropout, batch_first=True, norm_first=norm_first, **more)


def decoder(norm_first: bool, dropout: float = 0.0) -> Any:
    return nn.TransformerDecoderLayer(WIDTH, HEADS, HIDDEN, dropout, batch_first=True, norm_first=norm_first)


def loaded(module: Any, weights: Case) -> Any:
    module.load_state_dict(weights)
    return module.eval()
