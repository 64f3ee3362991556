"""Records PyTorch's results for the suites of weeks 4 and 6, in tests/weekN/recorded.json."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

Case = dict[str, Tensor]
Pair = tuple[int, int]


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


def week4() -> dict[str, Case]:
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
    }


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


def week6() -> dict[str, Case]:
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


def write(week: int, record: Callable[[], dict[str, Case]]) -> None:
    torch.manual_seed(week)
    lines = []
    for name, case in record().items():
        tensors = {
            key: {"shape": x.shape, "values": [float(f"{v:.12g}") for v in x.flatten().tolist()]}
            for key, x in case.items()
        }
        lines.append(f"{json.dumps(name)}:{json.dumps(tensors, separators=(',', ':'))}")
    path = Path(__file__).resolve().parents[2] / "tests" / f"week{week}" / "recorded.json"
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    write(4, week4)
    write(6, week6)
