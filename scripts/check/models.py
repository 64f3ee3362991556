"""Checks the examples gpt, ner and classify against transformers and timm.

By default it makes tiny models with random weights, and needs no network. With --published it
downloads the real ones, and checks each example's peak memory too (on Linux).

Build the examples first: cargo build --features hub --examples
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

import numpy
import timm
import tokenizers
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file

# Some of these libraries' functions have no type annotations.
hf: Any = transformers
vision: Any = timm
tokens: Any = tokenizers

ROOT = Path(__file__).resolve().parents[2]
PROMPT = "The café opened at nine, and"
TEXT = "Wolfgang Müller-Schmidt left Berlin for New York. He joined the United Nations, not IBM."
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

    def run(self, example: str, model: str, *flags: str) -> tuple[str, dict[str, torch.Tensor]]:
        """What the example prints, and the input and logits that it saves."""
        saved = self.scratch / f"{example}.safetensors"
        option = "--pretrained" if example == "gpt" else "--model"
        command = [str(self.examples / example), option, model, "--logits", str(saved), *flags]
        if self.published:
            command = [sys.executable, "-c", MEASURE, *command]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode()
        if self.published:
            *lines, peak = output.splitlines(keepends=True)
            output = "".join(lines)
            size = Path(hf_hub_download(model, "model.safetensors")).stat().st_size / 1e6
            used, allowed = int(peak) / 1e6, 2 * size + 200
            self.expect(used < allowed, f"{example}: peaks at {used:.0f} of {allowed:.0f} MB")
        return output.removesuffix("\n"), load_file(saved)

    def compare(self, example: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
        error = float((ours - theirs).abs().max())
        close = ours.shape == theirs.shape and error < 1e-3
        self.expect(close, f"{example}: logits within {error:.1e}")

    def gpt(self, name: str) -> None:
        output, saved = self.run("gpt", name, "--prompt", PROMPT, "--greedy", "--tokens", "30")
        model = hf.AutoModelForCausalLM.from_pretrained(name)
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        ids = tokenizer(PROMPT, return_tensors="pt").input_ids
        self.compare("gpt", saved["logits"], model(ids).logits)
        text = model.generate(ids, do_sample=False, max_new_tokens=30)[0]
        wanted = tokenizer.decode(text, skip_special_tokens=True)
        self.expect(output == wanted, f"gpt: writes {wanted!r}")

    def ner(self, name: str) -> None:
        output, saved = self.run("ner", name, TEXT)
        tagger = hf.pipeline("ner", name, aggregation_strategy="first")
        ids = tagger.tokenizer(TEXT, return_tensors="pt").input_ids
        self.compare("ner", saved["logits"], tagger.model(ids).logits)
        wanted = [f"{TEXT[e['start'] : e['end']]}\t{e['entity_group']}" for e in tagger(TEXT)]
        self.expect(len(wanted) > 1 and output.splitlines() == wanted, f"ner: finds {wanted}")

    def classify(self, name: str, model: Any, settings: dict[str, Any]) -> None:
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

    def downloads(self, folder: Path, kind: str) -> None:
        """Runs classify on a model that a local server of this kind holds, then without it."""

        class Hub(BaseHTTPRequestHandler):
            def do_HEAD(self) -> None:
                self.do_GET()

            def do_GET(self) -> None:
                name = self.path.rpartition("/")[2]
                whole = (folder / name).read_bytes()
                body = whole[:1] if self.headers["Range"] == "bytes=0-0" else whole
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Content-Range", f"bytes 0-{len(body) - 1}/{len(whole)}")
                if kind == "hub" or self.command == "HEAD":
                    self.send_header("ETag", name)
                    self.send_header("X-Repo-Commit", "abc123")
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body[:99] if kind == "cut" else body)

            def log_message(self, *_: Any) -> None:
                pass

        def classify(model: str) -> bytes:
            command = [str(self.examples / "classify"), str(self.photo), "--model", model]
            return subprocess.run(command, env=env, capture_output=True, check=False).stdout

        env = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
        with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
            env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
            env["HF_HOME"] = str(self.scratch / kind)
            Thread(target=server.serve_forever, daemon=True).start()
            fetched = classify("tiny/resnet")
            server.shutdown()
        if kind == "cut":
            kept = [path for path in (self.scratch / kind).rglob("*") if path.is_file()]
            self.expect(not fetched and not kept, "download: one that is cut short is not kept")
        else:
            same = fetched == classify("tiny/resnet") == classify(str(folder)) != b""
            self.expect(same, f"download: works from a {kind}, and then from the cache")


def shaken(model: Any, amount: float) -> Any:
    """The model with noise on every weight, so that no bias is 0 and no scale is 1."""
    for value in model.state_dict().values():
        if value.is_floating_point():
            value += amount * (2 * torch.rand_like(value) - 1)
    return model


def tiny_gpt(folder: Path) -> str:
    tokenizer = tokens.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([PROMPT, TEXT], 300, 1, False, ["<|endoftext|>"])
    sizes = {"vocab_size": 300, "n_positions": 64, "n_embd": 24, "n_layer": 2, "n_head": 3}
    config = hf.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    shaken(hf.GPT2LMHeadModel(config), 0.5).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def tiny_bert(folder: Path, lowercase: bool) -> str:
    """An uncased tagger has just a vocab.txt, and a cased one a tokenizer.json."""
    tokenizer = tokens.BertWordPieceTokenizer(lowercase=lowercase)
    tokenizer.train_from_iterator([TEXT], 70, 1, show_progress=False)
    labels = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = hf.BertConfig(vocab_size=100, intermediate_size=32, id2label=labels, **sizes)
    model = shaken(hf.BertForTokenClassification(config), 0.2)
    model.bert.embeddings.word_embeddings.weight.normal_()
    model.save_pretrained(folder)
    if lowercase:
        tokenizer.save_model(str(folder))
    else:
        hf.BertTokenizer(tokenizer.get_vocab(), do_lower_case=False).save_pretrained(folder)
    return str(folder)


def tiny_resnet(folder: Path) -> tuple[str, Any, dict[str, Any]]:
    model = shaken(vision.create_model("resnet18", channels=(8, 12, 16, 20)), 0.1)
    settings = {**model.pretrained_cfg, "input_size": (3, 64, 64)}
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"pretrained_cfg": settings}))
    return str(folder), model, settings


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
            model = vision.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
            check.classify("timm/resnet18.a1_in1k", model, model.pretrained_cfg)
        else:
            check.gpt(tiny_gpt(scratch / "gpt"))
            check.ner(tiny_bert(scratch / "uncased", lowercase=True))
            check.ner(tiny_bert(scratch / "cased", lowercase=False))
            check.classify(*tiny_resnet(scratch / "resnet"))
            for kind in ("hub", "mirror", "cut"):
                check.downloads(scratch / "resnet", kind)
    return int(check.failed)


if __name__ == "__main__":
    sys.exit(main())
