"""Records PyTorch's results for the suites of weeks 7 and 8, in tests/weekN/recorded.json.

In each case `y` is the right answer. Beside it are the answers that common mistakes give, so that
a failing test can name the mistake.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from scripts.record.weeks import Case, random, write
from torch import Tensor, nn
from transformers import BertConfig, BertModel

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


def week7() -> dict[str, Case]:
    x = 3 * random(2, 37) + 1
    norm = {"x": x, "y": F.layer_norm(x, [37])}
    return {"layer norm": norm, **attention(), **multi_head(), **blocks(), **gpt()}


def sinusoids(start: int, end: int, width: int) -> Case:
    def angles(first: int, exponents: Tensor) -> Tensor:
        return torch.arange(first, first + end - start)[:, None] / 1e4 ** (exponents / width)

    def table(angles: Tensor) -> Tensor:
        return torch.where(columns % 2 == 0, angles.sin(), angles.cos())

    columns = torch.arange(width)
    right = angles(start, columns // 2 * 2)
    return {
        "y": table(right),
        "halves": torch.cat([table(right)[:, ::2], table(right)[:, 1::2]], 1),
        "cosine first": table(math.pi / 2 - right),
        "by column": table(angles(start, columns)),
        "by pair": table(angles(start, columns // 2)),
        "from zero": table(angles(0, columns // 2 * 2)),
    }


def decoder_layers() -> dict[str, Case]:
    weights, x, memory = filled(decoder(False)), random(3, 4, WIDTH), random(3, 5, WIDTH)
    padding = torch.arange(5) >= torch.tensor([[3], [5], [1]])

    def case(norm_first: bool) -> Case:
        layer = loaded(decoder(norm_first), weights)
        swapped = rewired(layer, self_attn="multihead_attn", multihead_attn="self_attn")
        self_twice = copy.deepcopy(layer)
        self_twice._mha_block = lambda x, *_: layer.multihead_attn(x, x, x)[0]
        return {
            "x": x,
            "memory": memory,
            "padding": padding,
            "y": layer(x, memory),
            "causal": layer(x, memory, causal(4)),
            "padded": layer(x, memory, memory_key_padding_mask=padding),
            "both masks": layer(x, memory, causal(4), memory_key_padding_mask=padding),
            "all dropped": loaded(decoder(norm_first, 1.0), weights).train()(x, memory),
            "reads itself": self_twice(x, memory),
            "one attention": rewired(layer, multihead_attn="self_attn")(x, memory),
            "attentions swapped": swapped(x, memory),
            "norm2 twice": rewired(layer, norm3="norm2")(x, memory),
            "norms swapped": rewired(layer, norm2="norm3", norm3="norm2")(x, memory),
        }

    return {"decoder weights": weights, "norm last": case(False), "norm first": case(True)}


def translator() -> dict[str, Case]:
    pad, end = 4, 6
    model: Any = nn.ModuleDict(
        {
            "source_tokens": nn.Embedding(5, WIDTH),
            "target_tokens": nn.Embedding(7, WIDTH),
            "encoder": nn.ModuleList([encoder(True)]),
            "encoder_norm": nn.LayerNorm(WIDTH),
            "decoder": nn.ModuleList([decoder(True)]),
            "decoder_norm": nn.LayerNorm(WIDTH),
            "head": nn.Linear(WIDTH, 7),
        }
    )
    weights = filled(model)

    def embed(table: Any, ids: Tensor) -> Any:
        return table(ids) * WIDTH**0.5 + sinusoids(0, ids.shape[1], WIDTH)["y"]

    def case(sources: list[list[int]], targets: list[list[int]]) -> Case:
        source, target = torch.tensor(sources), torch.tensor(targets)
        before, after, hidden = target[:, :-1], target[:, 1:], source == pad
        memory = model.encoder_norm(model.encoder[0](embed(model.source_tokens, source), None, hidden))
        x, mask = embed(model.target_tokens, before), causal(before.shape[1])
        x = model.decoder[0](x, memory, mask, memory_key_padding_mask=hidden)
        logits = model.head(model.decoder_norm(x)).mT
        each, real = F.cross_entropy(logits, after, reduction="none"), after != pad
        return {
            "source": source,
            "target": target,
            "y": F.cross_entropy(logits, after, ignore_index=pad),
            "unshifted": F.cross_entropy(logits, before, ignore_index=pad),
            "padding counted": each.mean(),
            "over all places": (each * real).mean(),
            "by sentence": ((each * real).sum(1) / real.sum(1)).mean(),
            "summed": each[real].sum(),
            "zero ignored": each[after != 0].mean(),
            "end ignored": each[real & (after != end)].mean(),
        }

    return {
        "translator weights": weights,
        "full sentences": case([[1, 3, 0], [2, 2, 1]], [[5, 2, 0, 6], [5, 1, 3, 6]]),
        "padded sentences": case(
            [[1, 3, 0, 4], [2, 4, 4, 4], [0, 1, 3, 3]],
            [[5, 2, 0, 1, 3, 6], [5, 6, 4, 4, 4, 4], [5, 0, 3, 6, 4, 4]],
        ),
    }


def beams() -> Case:
    """Three beams for six steps over a model that looks only at the last token. 6 ends a text."""
    table = 1.5 * random(7, 7) + 3 * random(7, 1)
    live: list[tuple[float, list[int]]] = [(0.0, [0])]
    ended: list[tuple[float, list[int]]] = []
    for _ in range(6):
        longer = [
            (total + step, [*tokens, token])
            for total, tokens in live
            for token, step in enumerate(table[tokens[-1]].log_softmax(0).tolist())
        ]
        best = sorted(longer, reverse=True)[: 3 - len(ended)]
        ended += [beam for beam in best if beam[1][-1] == 6]
        live = [beam for beam in best if beam[1][-1] != 6]
    return {"table": table, "y": torch.tensor(sorted(total for total, _ in live + ended))}


def bert() -> dict[str, Case]:
    def build(**changes: Any) -> Any:
        sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "intermediate_size": HIDDEN}
        more = {"vocab_size": 9, "max_position_embeddings": 6, "num_hidden_layers": 1}
        config: Any = BertConfig
        model: Any = BertModel
        settings = config(**{**sizes, **more, **changes}, attn_implementation="eager")
        return model(settings, add_pooling_layer=False)

    model = build()
    weights = filled(model)
    ids = torch.tensor([[2, 7, 7, 1, 3], [2, 5, 3, 0, 0], [8, 4, 6, 3, 0]])
    types = torch.tensor([[0, 0, 1, 1, 1], [1, 0, 0, 0, 0], [0, 1, 1, 1, 0]])

    def output(model: Any, **more: Any) -> Any:
        return model(ids, token_type_ids=types, **more).last_hidden_state

    def training(hidden: float, attention: float) -> Any:
        changed = build(hidden_dropout_prob=hidden, attention_probs_dropout_prob=attention)
        loaded(changed, weights).encoder.train()
        return output(changed)

    def swapped(a: str, b: str) -> Any:
        names = {k: k.replace(a, b) if a in k else k.replace(b, a) for k in weights}
        return output(loaded(build(), {k: weights[other] for k, other in names.items()}))

    embed = model.embeddings
    words, kinds = embed.word_embeddings(ids), embed.token_type_embeddings(types)
    places = embed.position_embeddings.weight
    return {
        "bert weights": weights,
        "bert embeddings": {
            "ids": ids,
            "types": types,
            "y": embed(ids, types),
            "no types": embed.LayerNorm(words + places[:5]),
            "type 0": embed(ids),
            "no positions": embed.LayerNorm(words + kinds),
            "from 1": embed.LayerNorm(words + kinds + places[1:]),
            "no norm": words + kinds + places[:5],
        },
        "bert layer": {
            "y": output(model),
            "masked": output(model, attention_mask=ids != 0),
            "relu": output(loaded(build(hidden_act="relu"), weights)),
            "one head": output(loaded(build(num_attention_heads=1), weights)),
            "keys and values swapped": swapped("self.key", "self.value"),
            "queries and keys swapped": swapped("self.query", "self.key"),
            "norms swapped": swapped("0.attention.output.LayerNorm", "0.output.LayerNorm"),
            "parts dropped": training(1.0, 0.0),
            "weights dropped": training(0.0, 1.0),
        },
    }


def week8() -> dict[str, Case]:
    spans = [(0, 3, 6), (5, 9, 6), (2, 4, 5), (1, 3, 1), (1_000_000, 1_000_002, 10)]
    tables = {f"positions {a}..{b} by {width}": sinusoids(a, b, width) for a, b, width in spans}
    return {**tables, **decoder_layers(), **translator(), "beams": beams(), **bert()}


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    with torch.no_grad():
        write(7, week7)
        write(8, week8)
