"""LayerNorm, attention, a transformer block and a GPT's loss."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scripts.record.weeks.cases import Case, random
from scripts.record.weeks.layers import HEADS, WIDTH, causal, encoder, filled, loaded, rewired


def weights_of(q: Tensor, k: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.scaled_dot_product_attention(q, k, torch.eye(k.shape[-2]), bias)


def attention() -> dict[str, Case]:
    def plain(q: Tensor, k: Tensor) -> Case:
        dots, d = q @ k.mT, q.shape[-1]
        return {
            "query": q,
            "key": k,
            "y": weights_of(q, k),
            "unscaled": dots.softmax(-1),
            "over d": (dots / d).softmax(-1),
            "times root": (dots * d**0.5).softmax(-1),
            "over root of keys": (dots / k.shape[-2] ** 0.5).softmax(-1),
            "over queries": (dots / d**0.5).softmax(-2),
            "swapped": weights_of(k, q),
        }

    q, k, bias = random(2, 3, 5), random(2, 4, 5), random(3, 4)
    bias[0, 1:3] = bias[2, 0] = -math.inf
    return {
        "square": plain(random(3, 2), random(3, 2)),
        "batch": plain(q, k),
        "heads": plain(random(2, 3, 1, 5), random(2, 3, 4, 5)),
        "shared keys": plain(random(2, 2, 3, 5), random(4, 5)),
        "biased": {
            "query": q,
            "key": k,
            "bias": bias.nan_to_num(neginf=0),
            "hidden": bias.isinf(),
            "y": weights_of(q, k, bias),
            "ignored": weights_of(q, k),
            "scaled": weights_of(q, k, bias / 5**0.5),
            "only hides": weights_of(q, k, bias.where(bias.isinf(), 0)),
            "zeroed after": weights_of(q, k, bias.nan_to_num(neginf=0)) * bias.isfinite(),
        },
    }


def multi_head() -> dict[str, Case]:
    layer: Any = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
    weights = filled(layer)
    q, k, v = random(3, 2, WIDTH), random(3, 5, WIDTH), random(3, 5, WIDTH)
    one_head = loaded(nn.MultiheadAttention(WIDTH, 1, batch_first=True), weights)
    one_role = copy.deepcopy(layer)
    for whole in (one_role.in_proj_weight, one_role.in_proj_bias):
        whole[WIDTH:] = torch.cat([whole[:WIDTH]] * 2)
    return {
        "multi-head weights": weights,
        "multi-head": {
            "query": q,
            "key": k,
            "value": v,
            "y": layer(q, k, v)[0],
            "swapped": layer(q, v, k)[0],
            "keys as values": layer(q, k, k)[0],
            "one head": one_head(q, k, v)[0],
            "one role": one_role(q, k, v)[0],
            "unmixed": rewired_output(layer)(q, k, v)[0],
        },
        "causal multi-head": {
            "x": k,
            "y": layer(k, k, k, attn_mask=causal(5))[0],
            "unmasked": layer(k, k, k)[0],
        },
    }


def rewired_output(layer: Any) -> Any:
    """A copy whose `out_proj` changes nothing."""
    wrong = copy.deepcopy(layer)
    wrong.out_proj.weight.copy_(torch.eye(WIDTH))
    wrong.out_proj.bias.zero_()
    return wrong


def blocks() -> dict[str, Case]:
    weights, x = filled(encoder(False)), random(3, 5, WIDTH)

    def case(norm_first: bool) -> Case:
        layer = loaded(encoder(norm_first), weights)

        def attend(x: Tensor) -> Any:
            return layer._sa_block(x, None, None)

        def joined(join: Callable[[Tensor, Any, Any], Tensor]) -> Tensor:
            return join(join(x, layer.norm1, attend), layer.norm2, layer._ff_block)

        return {
            "x": x,
            "y": layer(x),
            "causal": layer(x, causal(5)),
            "all dropped": loaded(encoder(norm_first, 1.0), weights).train()(x),
            "other order": loaded(encoder(not norm_first), weights)(x),
            "norms swapped": rewired(layer, norm1="norm2", norm2="norm1")(x),
            "one norm": rewired(layer, norm2="norm1")(x),
            "no sum": joined(lambda x, norm, f: f(norm(x)) if norm_first else norm(f(x))),
            "norm misplaced": joined(lambda x, norm, f: norm(x) + f(norm(x)) if norm_first else x + norm(f(x))),
        }

    return {"block weights": weights, "norm last": case(False), "norm first": case(True)}


def gpt() -> dict[str, Case]:
    block = encoder(True, activation=nn.GELU("tanh"))
    # PyTorch's fast path would take this GELU for the exact one.
    block.activation_relu_or_gelu = 0
    tokens, positions, norm = nn.Embedding(6, WIDTH), nn.Embedding(4, WIDTH), nn.LayerNorm(WIDTH)
    parts = {"tokens": tokens, "positions": positions, "blocks": nn.ModuleList([block])}
    weights = filled(nn.ModuleDict({**parts, "norm": norm}))

    def losses(fed: Tensor, targets: Tensor) -> Tensor:
        time = fed.shape[1]
        logits = norm(block(tokens(fed) + positions.weight[:time], causal(time))) @ tokens.weight.T
        return F.cross_entropy(logits.mT, targets, reduction="none")

    def case(rows: list[list[int]]) -> Case:
        text = torch.tensor(rows)
        before, after = text[:, :-1], text[:, 1:]
        return {
            "text": text,
            "y": losses(before, after).mean(),
            "summed": losses(before, after).sum(),
            "last only": losses(before, after)[:, -1].mean(),
            "unshifted": losses(before, before).mean(),
            "backward": losses(after, before).mean(),
        }

    return {
        "gpt weights": weights,
        "short text": case([[2, 0, 5], [1, 1, 3]]),
        "two tokens": case([[4, 1]]),
        "longest text": case([[3, 0, 5, 1, 2], [0, 4, 4, 2, 0], [5, 1, 0, 3, 3]]),
    }


@torch.no_grad()
def cases() -> dict[str, Case]:
    x = 3 * random(2, 37) + 1
    norm = {"x": x, "y": F.layer_norm(x, [37])}
    return {"layer norm": norm, **attention(), **multi_head(), **blocks(), **gpt()}
