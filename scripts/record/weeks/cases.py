"""What the weeks' cases are made with."""

from collections.abc import Callable

import torch
from torch import Tensor

Case = dict[str, Tensor]


def random(*shape: int) -> Tensor:
    """Values with few digits, which keep the files small."""
    return torch.randn(shape).round(decimals=2)


def differentiated(op: Callable[..., Tensor], **inputs: Tensor) -> Case:
    """The inputs, the result `y`, a random gradient for it, and each input's gradient."""
    y = op(*(x.requires_grad_(x.is_floating_point()) for x in inputs.values()))
    upstream = random(*y.shape)
    torch.autograd.backward(y, upstream)
    grads = {f"{name}_grad": x.grad for name, x in inputs.items() if x.grad is not None}
    return {**inputs, "y": y, "upstream": upstream, **grads}
