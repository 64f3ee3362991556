"""Convolution, pooling and BatchNorm."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from scripts.record.weeks.cases import Case, differentiated, random

Pair = tuple[int, int]


def output_sizes() -> Case:
    """Rows of size, kernel, stride, padding and dilation, then the outputs: 0 if none fit."""
    rows = []
    for _ in range(150):
        ranges = [(1, 14), (1, 6), (1, 5), (0, 4), (1, 4)]
        size, kernel, stride, padding, dilation = (int(torch.randint(*r, ())) for r in ranges)
        x, weight = torch.ones(1, 1, size), torch.ones(1, 1, kernel)
        try:
            outputs = F.conv1d(x, weight, None, stride, padding, dilation).size(2)
        except RuntimeError:
            outputs = 0
        rows.append([size, kernel, stride, padding, dilation, outputs])
    return {"rows": torch.tensor(rows)}


def batch_norm(training: bool, *shape: int) -> Case:
    before = {"mean": random(shape[1]), "var": random(shape[1]).abs() + 0.5}
    mean, var = before["mean"].clone(), before["var"].clone()
    case = differentiated(
        lambda x, weight, bias: F.batch_norm(x, mean, var, weight, bias, training),
        x=random(*shape),
        weight=random(shape[1]),
        bias=random(shape[1]),
    )
    return {**case, **before, "new_mean": mean, "new_var": var}


def cases() -> dict[str, Case]:
    def conv(x: Tensor, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair) -> Case:
        case = differentiated(lambda x, w: F.conv2d(x, w, None, stride, padding, dilation), x=x, weight=weight)
        return {**case, "settings": torch.tensor([stride, padding, dilation])}

    def pooled(op: Callable[..., Tensor], *settings: Pair) -> Case:
        return differentiated(lambda x: op(x, *settings), x=random(1, 2, 7, 6) - 1)

    one, none = (1, 1), (0, 0)
    return {
        "output sizes": output_sizes(),
        "plain": conv(random(2, 3, 4, 5), random(2, 3, 2, 3), one, none, one),
        "strided": conv(random(1, 2, 7, 9), random(2, 2, 3, 2), (2, 3), none, one),
        "padded": conv(random(1, 2, 3, 4), random(1, 2, 2, 3), one, (2, 1), one),
        "padded above": conv(random(1, 2, 3, 4), random(1, 2, 2, 3), one, (1, 0), one),
        "padded beside": conv(random(1, 2, 3, 4), random(1, 2, 2, 3), one, (0, 1), one),
        "dilated": conv(random(1, 2, 7, 6), random(2, 2, 2, 3), one, none, (3, 2)),
        "mixed": conv(random(1, 2, 6, 7), random(2, 2, 3, 2), (3, 2), (1, 2), (2, 3)),
        "tiny": conv(random(1, 2, 1, 2), random(1, 2, 5, 4), one, (2, 3), one),
        "wide": conv(random(1, 1, 2, 39), random(1, 1, 2, 3), (1, 2), (0, 1), one),
        "tall": conv(random(1, 1, 25, 13), random(1, 1, 3, 2), (2, 1), one, one),
        "max": pooled(F.max_pool2d, (2, 3)),
        "overlapping max": pooled(F.max_pool2d, (3, 2), (2, 1), one, (1, 2)),
        "mean": pooled(F.avg_pool2d, (2, 3)),
        "overlapping mean": pooled(F.avg_pool2d, (3, 2), (2, 1), one),
        "adaptive": pooled(F.adaptive_avg_pool2d, (3, 4)),
        "batch norm": batch_norm(True, 2, 3, 4, 5),
        "batch norm of a cube": batch_norm(True, 2, 2, 2, 2),
        "batch norm of one row": batch_norm(True, 1, 2, 1, 5),
        "batch norm in eval": batch_norm(False, 2, 3, 1, 4),
    }
