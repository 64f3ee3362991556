"""Checks the examples gpt, chat, ner and classify against transformers and timm.

By default it makes tiny models with random weights, and needs no network. With --published it
downloads the real ones, and checks each example's peak memory too (on Linux).

Build the examples first: cargo build --features hub --examples
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
import peft
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

from scripts.check import downloads
from scripts.check import tiny_models as tiny
from scripts.check.tiny_models import PROMPT, TEXT, hf, vision

# Some of its functions have no type annotations.
adapters: Any = peft

ROOT = Path(__file__).resolve().parents[2]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A child's peak counts its parent's memory at the fork, so a small process starts it.
MEASURE = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(status)"""


class Checker:
    def __init__(self, examples: Path, scratch: Path, published: bool) -> None:
        self.examples, self.scratch, self.published = examples, scratch, published
        self.photo = scratch / "waves.png"
        self.failed = False

    def expect(self, holds: bool, claim: str) -> None:
        print("ok  " if holds else "FAIL", claim, flush=True)
        self.failed |= not holds

    def run(self, example: str, model: str, *flags: str, measure: bool = True) -> tuple[str, dict[str, torch.Tensor]]:
        """What the example prints, and the input and logits that it saves."""
        saved = self.scratch / f"{example}.safetensors"
        option = "--pretrained" if example == "gpt" else "--model"
        command = [str(self.examples / example), option, model, "--logits", str(saved), *flags]
        measured = self.published and measure
        if measured:
            command = [sys.executable, "-c", MEASURE, *command]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()
        if measured:
            *lines, peak = output.splitlines(keepends=True)
            output = "".join(lines)
            size = Path(hf_hub_download(model, "model.safetensors")).stat().st_size / 1e6
            used, allowed = int(peak) / 1e6, 2 * size + 200
            if "--int8" in flags:
                allowed = 350
            self.expect(used < allowed, f"{example}: peaks at {used:.0f} of {allowed:.0f} MB")
        return output.removesuffix("\n"), load_file(saved)

    def compare(self, example: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
        error = float((ours - theirs).abs().max()) if ours.shape == theirs.shape else math.inf
        self.expect(error < 1e-3, f"{example}: logits within {error:.1e}")

    def gpt(self, name: str) -> None:
        output, saved = self.run("gpt", name, "--prompt", PROMPT, "--greedy", "--tokens", "30")
        model = hf.AutoModelForCausalLM.from_pretrained(name)
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        ids = tokenizer(PROMPT, return_tensors="pt").input_ids
        self.compare("gpt", saved["logits"], model(ids).logits)
        text = model.generate(ids, do_sample=False, max_new_tokens=30)[0]
        wanted = tokenizer.decode(text, skip_special_tokens=True)
        self.expect(output == wanted, f"gpt: writes {wanted!r}")

    def chat(self, name: str) -> None:
        model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        flags = ["--greedy", "--tokens", "40"]
        messages: list[dict[str, str]] = []

        def answer(question: str) -> tuple[torch.Tensor, str]:
            messages.append({"role": "user", "content": question})
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
            new = model.generate(**inputs, do_sample=False, max_new_tokens=40)[0, inputs.input_ids.size(1) :]
            if torch.isin(new[-1], torch.tensor(model.generation_config.eos_token_id)):
                new = new[:-1]
            messages.append({"role": "assistant", "content": tokenizer.decode(new, skip_special_tokens=True)})
            return inputs.input_ids, messages[-1]["content"]

        questions = ["Name  3 cafés in Berlin, open at 10.", "And in New York?"]
        ids, wanted = answer(questions[0])
        output, saved = self.run("chat", name, "--prompt", questions[0], *flags)
        self.expect(torch.equal(saved["input"], ids), "chat: the template gives the same tokens")
        self.compare("chat", saved["logits"], model(ids).logits)
        self.expect(output == wanted, f"chat: says {wanted!r}")

        wanted += f"\n{answer(questions[1])[1]}\n"
        command = [str(self.examples / "chat"), "--model", name, *flags]
        said = subprocess.run(command, input="\n\n".join(questions).encode(), stdout=subprocess.PIPE, check=True)
        self.expect(said.stdout.decode() == wanted, "chat: holds the same conversation")

    def lora(self, name: str) -> None:
        adapter = str(self.scratch / "adapter")
        config = adapters.LoraConfig(r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
        model = adapters.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), config)
        model.save_pretrained(adapter)
        flags = ["--prompt", PROMPT, "--tokens", "1"]
        saved = self.run("chat", name, *flags, "--lora", adapter)[1]
        wanted = model(saved["input"]).logits
        self.compare("chat --lora", saved["logits"], wanted)
        runs = [self.run("chat", name, *flags, "--int8", *more)[1] for more in (["--lora", adapter], [])]
        tuned, untuned = (float((run["logits"] - wanted).abs().mean()) for run in runs)
        self.expect(tuned < untuned / 4, f"chat --int8: off by {tuned:.3f} with --lora, {untuned:.3f} without")

    def int8(self, name: str) -> None:
        def perplexity(*flags: str) -> float:
            saved = self.run("chat", name, "--prompt", page, "--tokens", "1", *flags, measure=False)[1]
            return math.exp(torch.nn.functional.cross_entropy(saved["logits"][0, :-1], saved["input"][0, 1:]))

        self.run("chat", name, "--prompt", PROMPT, "--int8", "--greedy", "--tokens", "40")
        page = (ROOT / "book" / "src" / "week4.md").read_text()[: 3000 if self.published else 300]
        exact, rounded = perplexity(), perplexity("--int8")
        close = 0 < abs(rounded / exact - 1) < 0.02
        self.expect(close, f"chat: perplexity {rounded:.2f} in int8, {exact:.2f} in f32")

    def tokens(self, example: str, name: str, what: str) -> None:
        text = "Wolfgang [MASK] MÜLLER<|endoftext|>left 北京 <note>  12 Zebra-zebras"
        flags = [text] if example == "ner" else ["--prompt", text, "--tokens", "1"]
        wanted = hf.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
        self.expect(torch.equal(self.run(example, name, *flags)[1]["input"], wanted), f"{example}: tokens with {what}")

    def ner(self, name: str) -> None:
        output, saved = self.run("ner", name, TEXT)
        tagger = hf.pipeline("ner", name, aggregation_strategy="first")
        ids = tagger.tokenizer(TEXT, return_tensors="pt").input_ids
        self.compare("ner", saved["logits"], tagger.model(ids).logits)
        wanted = [f"{TEXT[e['start'] : e['end']]}\t{e['entity_group']}" for e in tagger(TEXT)]
        self.expect(len(wanted) > 1 and output.splitlines() == wanted, f"ner: finds {wanted}")

    def classify(self, name: str) -> None:
        model = vision.create_model(("hf-hub:" if self.published else "local-dir:") + name, pretrained=True)
        settings = model.pretrained_cfg
        y, x = numpy.mgrid[:300, :410]
        waves = numpy.stack([numpy.sin(x / 9), numpy.cos(y / 14), numpy.sin(x * y / 4000)], -1)
        photo = Image.fromarray((128 + 100 * waves).astype("uint8"))
        photo.save(self.photo)
        output, saved = self.run("classify", name, str(self.photo))

        # The two libraries round a resized pixel differently, by a level or so.
        prepare = vision.data.create_transform(**vision.data.resolve_data_config(settings))
        levels = float((saved["input"] - prepare(photo)).abs().max()) * max(settings["std"]) * 255
        self.expect(levels < 2.5, f"classify: pixels within {levels:.1f} of 255 levels")
        logits = model.eval()(saved["input"])
        self.compare("classify", saved["logits"], logits)
        info = vision.data.ImageNetInfo()
        wanted = [info.index_to_description(int(i)).split(",")[0] for i in logits[0].topk(5).indices]
        names = [line.split("%  ")[1] for line in output.splitlines()]
        self.expect(names == wanted, f"classify: names {wanted}")


def check_tokenizers(check: Checker, gpt: str, uncased: str, cased: str) -> None:
    """Each step changes a model's files some more."""
    words = len(hf.AutoTokenizer.from_pretrained(uncased))
    note = {"content": "<note>", "lstrip": True, "normalized": False, "special": True}
    steps: list[tuple[str, str, str, dict[str, Any]]] = [
        ("ner", uncased, "added_tokens.json", {"zebra": words, "<note>": words + 1}),
        ("ner", uncased, "tokenizer_config.json", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("ner", uncased, "special_tokens_map.json", {"mask_token": "<note>", "additional_special_tokens": ["12"]}),
        ("ner", cased, "tokenizer_config.json", {"do_lower_case": True}),
        ("ner", cased, "tokenizer_config.json", {"added_tokens_decoder": {str(words): note}}),
        ("ner", cased, "tokenizer_config.json", {"split_special_tokens": True}),
        ("gpt", gpt, "tokenizer_config.json", {"add_prefix_space": True, "add_bos_token": True}),
        ("gpt", gpt, "added_tokens.json", {"Zebra": 300}),
    ]
    for example, folder, file, settings in steps:
        tiny.amend(Path(folder, file), **settings)
        check.tokens(example, folder, f"{', '.join(settings)} in {file}")

    tiny.tokens.Tokenizer.from_file(f"{gpt}/tokenizer.json").model.save(gpt)
    Path(gpt, "tokenizer.json").unlink()
    check.tokens("gpt", gpt, "vocab.json and merges.txt")


def check_tiny_models(check: Checker, scratch: Path) -> None:
    gpt = tiny.gpt(scratch / "gpt")
    uncased, cased = tiny.bert(scratch / "uncased", lowercase=True), tiny.bert(scratch / "cased", lowercase=False)
    check.gpt(gpt)
    check.ner(uncased)
    check.ner(cased)
    for holds, claim in downloads.claims(check.examples / "ner", Path(uncased), scratch):
        check.expect(holds, f"download: {claim}")
    check_tokenizers(check, gpt, uncased, cased)

    rope = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 500.0}
    rope["original_max_position_embeddings"] = 64
    tied = tiny.llama(scratch / "tied", False, tie_word_embeddings=True, rope_parameters=rope)
    check.chat(tied)
    check.int8(tied)
    check.lora(tied)
    untied = tiny.llama(scratch / "untied", True, attention_bias=True, mlp_bias=True, head_dim=6)
    tiny.amend(Path(untied, "config.json"), rope_scaling={"type": "linear", "factor": 2.0}, rope_theta=90.0)
    check.chat(untied)

    small = {"channels": (8, 12, 16, 20)}
    oblong = {"input_size": (3, 48, 64), "interpolation": "bilinear"}
    check.classify(tiny.resnet(scratch / "basic", "resnet18", {}, **small))
    check.classify(tiny.resnet(scratch / "oblong", "resnet18", oblong, **small))
    check.classify(tiny.resnet(scratch / "bottleneck", "resnet50", {"crop_mode": "squash"}, drop_rate=0.5, **small))
    grouped = {"layers": (1, 1, 1, 1), "channels": (16, 16, 32, 32), "cardinality": 4}
    check.classify(tiny.resnet(scratch / "grouped", "resnext50_32x4d", {"crop_mode": "border"}, **grouped))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--published", action="store_true", help="use the real models")
    parser.add_argument("--examples", type=Path, default=ROOT / "target" / "debug" / "examples")
    args = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        scratch = Path(name)
        check = Checker(args.examples, scratch, args.published)
        if args.published:
            check.gpt("distilbert/distilgpt2")
            check.ner("dslim/bert-base-NER")
            check.classify("timm/resnet18.a1_in1k")
            check.classify("timm/resnet50.a1_in1k")
            check.chat(SMOL)
            check.int8(SMOL)
        else:
            check_tiny_models(check, scratch)
    return int(check.failed)


if __name__ == "__main__":
    sys.exit(main())
