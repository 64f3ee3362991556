"""Checks LoRA adapters against peft, on tiny models with random weights.

Adapters for Llama, GPT-2 and BERT go both ways, and the lora example's loss and adapter are
compared with what transformers makes of the same conversations.

Build the example first: cargo build --features hub --example lora
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

from scripts.builds import ROOT

# Some of these libraries' functions have no type annotations.
hf: Any = transformers
lora: Any = peft
tokens: Any = tokenizers

DATA = ROOT / "examples" / "lora" / "pirate.jsonl"
SIZES = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
# The generation block marks the assistant's tokens for transformers. forge must find them itself.
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role + '\n' }}"
    "{% if m.role == 'assistant' %}START{{ m.content }}</s>END{% else %}{{ m.content }}</s>{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<s>{{ 'assistant\n' }}{% endif %}"
)


def expect(holds: bool, claim: str) -> bool:
    print("ok  " if holds else "FAIL", claim, flush=True)
    return holds


def tiny_models() -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each model, with settings for peft that between them try all that forge honours."""
    llama = hf.LlamaConfig(**SIZES, intermediate_size=24, num_key_value_heads=2, tie_word_embeddings=True)
    patterns = {"rank_pattern": {"1.mlp.up_proj": 5}, "alpha_pattern": {"k_proj": 20}}
    return {
        "llama": (
            hf.LlamaForCausalLM(llama),
            {"task_type": "CAUSAL_LM", "target_modules": "all-linear", "use_rslora": True, **patterns},
        ),
        "gpt2": (
            hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES, n_positions=8, bos_token_id=0, eos_token_id=0)),
            {"task_type": "CAUSAL_LM", "target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True},
        ),
        "bert": (
            hf.BertForSequenceClassification(hf.BertConfig(**SIZES, intermediate_size=24, num_labels=3)),
            {"task_type": "SEQ_CLS", "target_modules": ["query", "value"], "bias": "lora_only"},
        ),
    }


def shake(model: Any) -> None:
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)


def with_adapter(model_class: Any, base: Path, adapter: Path) -> Any:
    # peft only warns of keys that it misses and settings that it does not know.
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return lora.PeftModel.from_pretrained(model_class.from_pretrained(base), adapter).eval()


def exchange(scratch: Path, cargo_flags: list[str]) -> list[bool]:
    classes = {}
    for name, (model, settings) in tiny_models().items():
        shake(model)
        model.save_pretrained(scratch / name / "base")
        classes[name] = type(model)
        adapted = lora.get_peft_model(model, lora.LoraConfig(r=3, lora_alpha=4, lora_dropout=0.2, **settings))
        shake(adapted)
        adapted.save_pretrained(scratch / name / "theirs")

    command = ["cargo", "test", "--quiet", *cargo_flags, "--test", "library", "--", "--ignored", "exchange_adapters"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "FORGE_ADAPTERS": str(scratch)}, check=True)

    results = []
    for name, model_class in classes.items():
        base, saved = scratch / name / "base", load_file(scratch / name / "logits.safetensors")
        unadapted = model_class.from_pretrained(base)(saved["ids"]).logits
        for adapter, logits, claim in [
            ("theirs", "theirs", "forge runs peft's adapter"),
            ("theirs", "merged", "forge merges it"),
            ("resaved", "theirs", "forge saves it again"),
            ("ours", "ours", "peft runs forge's adapter"),
        ]:
            wanted = with_adapter(model_class, base, scratch / name / adapter)(saved["ids"]).logits
            error, effect = (float((x - wanted).abs().max()) for x in (saved[logits], unadapted))
            results.append(expect(error < 1e-4 and effect > 1e-2, f"{name}: {claim}, within {error:.1e}"))
    return results


def example(program: Path, scratch: Path) -> list[bool]:
    base, conversations = scratch / "llama" / "base", DATA.read_text(encoding="utf-8").splitlines()
    pieces = tokens.ByteLevelBPETokenizer()
    pieces.train_from_iterator(conversations, SIZES["vocab_size"], 1, False, ["<s>", "</s>"])
    pieces.save(str(scratch / "tokenizer.json"))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_file=str(scratch / "tokenizer.json"), eos_token="</s>")
    tokenizer.chat_template = TEMPLATE.replace("START", "").replace("END", "")
    tokenizer.save_pretrained(base)
    tokenizer.chat_template = TEMPLATE.replace("START", "{% generation %}").replace("END", "{% endgeneration %}")

    def tune(name: str, *flags: str | Path) -> dict[str, torch.Tensor]:
        files: list[str | Path] = ["--model", base, "--data", DATA, "--out", scratch / name]
        subprocess.run([program, *files, "--epochs", "2", "--lr", "0.01", *flags], check=True)
        return load_file(scratch / name / "adapter_model.safetensors")

    def answer_loss(model: Any) -> float:
        losses = []
        for line in conversations:
            chat = tokenizer.apply_chat_template(json.loads(line)["messages"], return_assistant_tokens_mask=True)
            ids, is_answer = torch.tensor(chat["input_ids"]), torch.tensor(chat["assistant_masks"]).bool()
            each = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
            losses.append(each[is_answer[1:]])
        return float(torch.cat(losses).mean())

    whole = tune("whole", "--validation", DATA, "--log", scratch / "log.csv")
    ours = float(list(csv.DictReader((scratch / "log.csv").read_text().splitlines()))[-1]["validation loss"])
    before = answer_loss(hf.LlamaForCausalLM.from_pretrained(base))
    after = answer_loss(with_adapter(hf.LlamaForCausalLM, base, scratch / "whole"))
    tune("resumed", "--state", scratch / "state.pt", "--stop-after", "1")
    resumed = tune("resumed", "--state", scratch / "state.pt")
    return [
        expect(abs(ours - after) < 1e-4, f"lora: its loss on the answers is peft's, {after:.4f}"),
        expect(after < before - 0.05, f"lora: the loss fell from {before:.4f}"),
        expect(all(torch.equal(x, resumed[key]) for key, x in whole.items()), "lora: a resumed run ends the same"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `cargo test`.")
    parser.add_argument("--examples", type=Path, default=ROOT / "target" / "debug" / "examples")
    args, cargo_flags = parser.parse_known_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        results = exchange(Path(name), cargo_flags) + example(args.examples / "lora", Path(name))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
