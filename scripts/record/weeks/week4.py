"""Softmax, losses, optimizers and an epoch."""

from collections.abc import Callable
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from scripts.record.weeks.cases import Case, differentiated, random


def optimized(make: Callable[[list[Tensor]], torch.optim.Optimizer]) -> Case:
    """Seven weights, six gradients for them, and the weights after each step."""
    start, grads = random(7), random(6, 7)
    weights = start.clone().requires_grad_()
    optimizer, path = make([weights]), []
    for grad in grads:
        weights.grad = grad.clone()
        optimizer.step()
        path.append(weights.detach().clone())
    return {"start": start, "grads": grads, "path": torch.stack(path)}


def epoch() -> Case:
    """One epoch of a linear classifier, in batches of 4, 4 and 1."""
    x, labels = random(9, 3), torch.tensor([2, 0, 3, 1, 1, 3, 0, 2, 3])
    start = random(4, 3)
    weight = start.clone().requires_grad_()
    optimizer = torch.optim.SGD([weight], lr=0.5)
    before, after, grads = [], [], []
    for inputs, targets in zip(torch.split(x, 4), torch.split(labels, 4), strict=True):
        optimizer.zero_grad()
        loss = F.cross_entropy(inputs @ weight.T, targets)
        torch.autograd.backward(loss)
        assert weight.grad is not None
        grads.append(weight.grad.clone())
        optimizer.step()
        before.append(loss)
        after.append(F.cross_entropy(inputs @ weight.T, targets))
    lists = {"losses": before, "losses_after": after, "grads": grads}
    stacked = {name: torch.stack(values) for name, values in lists.items()}
    return {"x": x, "labels": labels, "start": start, "end": weight, **stacked}


def any_settings() -> dict[str, Case]:
    """Optimizers with each of their settings either in use or 0, in every way that PyTorch allows."""
    found = {}
    for i, (decay, (momentum, dampening, nesterov)) in enumerate(
        product([0, 0.3], [(0, 0, False), (0, 0.4, False), (0.7, 0, False), (0.7, 1, False), (0.7, 0, True)])
    ):
        settings = [0.07, momentum, dampening, decay]
        make = partial(torch.optim.SGD, lr=0.07, momentum=momentum, dampening=dampening, weight_decay=decay)
        case = optimized(partial(make, nesterov=nesterov))
        found[f"sgd {i}"] = {**case, "settings": torch.tensor([*settings, nesterov])}
    for i, (beta1, beta2, decay, decoupled) in enumerate(product([0.0, 0.8], [0.0, 0.6], [0, 0.3], [False, True])):
        kind = torch.optim.AdamW if decoupled else torch.optim.Adam
        case = optimized(partial(kind, lr=0.07, betas=(beta1, beta2), eps=0.05, weight_decay=decay))
        found[f"adam {i}"] = {**case, "settings": torch.tensor([0.07, beta1, beta2, 0.05, decay, decoupled])}
    return found


def cases() -> dict[str, Case]:
    def softmax(dim: int) -> Case:
        return differentiated(lambda x: x.softmax(dim), x=random(2, 3, 4))

    def log_softmax(dim: int) -> Case:
        return differentiated(lambda x: x.log_softmax(dim), x=random(2, 3, 4))

    def losses(smoothing: float, reduction: str, targets: list[int]) -> Case:
        return differentiated(
            lambda x, t: F.cross_entropy(x, t, label_smoothing=smoothing, reduction=reduction),
            x=random(len(targets), 3),
            targets=torch.tensor(targets),
        )

    row = random(37)
    sgd, adam, adamw = torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW
    return {
        "row": {"x": row, "softmax": row.softmax(0), "log_softmax": row.log_softmax(0)},
        **{f"softmax {dim}": softmax(dim) for dim in (-1, 0, 1)},
        **{f"log_softmax {dim}": log_softmax(dim) for dim in (-1, 0, 1)},
        "losses": losses(0.0, "none", [2, 0, 1, 2, 0]),
        "one loss": losses(0.0, "none", [1]),
        "smoothed losses": losses(0.3, "none", [1, 1, 0, 2, 0]),
        "one smoothed loss": losses(1.0, "none", [2]),
        "mean loss": losses(0.0, "mean", [2, 0, 1, 2, 0]),
        "mean of kept": losses(0.1, "mean", [2, -100, 0, -100, 1, 0, 2]),
        "sgd": optimized(lambda w: sgd(w, 0.07, momentum=0.6, dampening=0.15, weight_decay=0.3)),
        "nesterov": optimized(lambda w: sgd(w, 0.07, 0.6, weight_decay=0.3, nesterov=True)),
        "adam": optimized(lambda w: adam(w, 0.07, (0.6, 0.85), eps=0.02, weight_decay=0.3)),
        "adamw": optimized(lambda w: adamw(w, 0.07, (0.6, 0.85), eps=0.02, weight_decay=0.3)),
        "default adam": optimized(lambda w: adam(w, 0.07)),
        "epoch": epoch(),
        **any_settings(),
    }
