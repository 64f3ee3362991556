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


def any_axis(largest: int) -> list[int]:
    """A size, kernel, stride, padding and dilation at which the window fits."""
    while True:
        ranges = [(1, largest + 1), (1, 4), (1, 4), (-1, 3), (1, 3)]
        size, kernel, stride, padding, dilation = (max(0, int(torch.randint(*r, ()))) for r in ranges)
        if dilation * (kernel - 1) < size + 2 * padding:
            return [size, kernel, stride, padding, dilation]


def sources(y: list[int], x: list[int], channels: int) -> Tensor:
    """The pixel that each tap reads, from 1, or 0 in the padding: [channels * taps, rows, columns]."""
    (height, width), kernel, stride, padding, dilation = zip(y, x, strict=True)
    image = torch.arange(1.0, channels * height * width + 1).reshape(1, channels, height, width)
    rows = F.conv2d(image, torch.ones(1, channels, *kernel), None, stride, padding, dilation).size(2)
    return torch.unflatten(F.unfold(image, kernel, dilation, padding, stride)[0], 1, (rows, -1))


def taps() -> Case:
    """Rows of an axis's settings, an output and a tap, and the pixel that is read."""
    rows = []
    for _ in range(200):
        axis = any_axis(9)
        pixels = sources([1, 1, 1, 0, 1], axis, 1)[:, 0]
        tap, output = (int(torch.randint(count, ())) for count in pixels.shape)
        rows.append([*axis, output, tap, int(pixels[tap, output])])
    return {"rows": torch.tensor(rows)}


def window(widest: int) -> Case:
    y, x = any_axis(5), any_axis(widest)
    return {"settings": torch.tensor(y + x), "columns": sources(y, x, 2)}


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
        "taps": taps(),
        **{f"window {i}": window(20 if i % 5 == 0 else 5) for i in range(20)},
    }
