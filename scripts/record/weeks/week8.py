"""Positions, a decoder layer, a translator's loss, beam search and BERT."""

import copy
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from scripts.record.weeks.cases import Case, random
from scripts.record.weeks.layers import HEADS, HIDDEN, WIDTH, causal, decoder, encoder, filled, loaded, rewired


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


@torch.no_grad()
def cases() -> dict[str, Case]:
    spans = [(0, 3, 6), (5, 9, 6), (2, 4, 5), (1, 3, 1), (1_000_000, 1_000_002, 10)]
    tables = {f"positions {a}..{b} by {width}": sinusoids(a, b, width) for a, b, width in spans}
    return {**tables, **decoder_layers(), **translator(), "beams": beams(), **bert()}
