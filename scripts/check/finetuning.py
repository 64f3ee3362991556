"""Fine-tunes a tiny ResNet and a tiny BERT with the examples, and has timm and transformers load them.

Each library must load the result strictly, and get from it the test loss that the example printed.
"""

import csv
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from scripts.builds import ROOT
from scripts.promises.cargo import build_programs
from scripts.promises.transcripts import run

# Some of these libraries' functions have no type annotations.
hf: Any = transformers
vision: Any = timm

# Every example of a class is the same, so the test loss is known whichever are held out.
COLOURS = {"blue": (20, 40, 220), "red, <dark>": (150, 10, 10), "vert é": (30, 200, 60)}
TEXTS = {"bad": "a dull, dull film", "good": 'a "fine" film and a fine\ncast', "so-so": "film"}
COPIES = 5


def fine_tune(programs: dict[str, Path], command: str, folder: Path) -> float:
    """Runs an example, checks its report and that it resumes, and returns its test loss."""
    command += " --model start --output tuned --batch-size 4 --state run.pt --report run.html"
    outcome = run(programs, command, folder)
    last = re.fullmatch(r"test loss (\S+)  test acc 1.0000", outcome["lines"][-1])
    assert outcome["status"] == 0 and last, outcome
    page = (folder / "run.html").read_text(encoding="utf-8")
    assert "Confusion matrix" in page and "<dark>" not in page

    again = run(programs, command, folder)["lines"]
    assert again[-1] == last[0] and any(line.startswith("resuming") for line in again), again
    clash = run(programs, command.replace("--output tuned", "--output ./start"), folder)
    assert clash["status"] == 2 and "different files" in clash["lines"][-1], clash
    return float(last[1])


def agree(name: str, printed: float, logits: torch.Tensor) -> None:
    loss = float(torch.nn.functional.cross_entropy(logits, torch.arange(len(logits))))
    assert abs(loss - printed) < 1e-3, f"{name} gets a loss of {loss}, but the example printed {printed}"
    print(f"{name} loads the tuned model strictly, and gets its test loss of {printed}")


def check_images(programs: dict[str, Path], folder: Path) -> None:
    arguments = {"channels": [4, 4, 8, 8], "layers": [1, 1, 1, 1]}
    start = vision.create_model("resnet18", **arguments)
    settings = {**start.pretrained_cfg, "input_size": (3, 32, 32)}
    config = {"architecture": "resnet18", "model_args": arguments, "pretrained_cfg": settings}
    (folder / "start").mkdir(parents=True)
    (folder / "start" / "config.json").write_text(json.dumps(config), encoding="utf-8")
    save_file(start.state_dict(), folder / "start" / "model.safetensors")

    photos = [Image.fromarray(numpy.full((40, 50, 3), colour, dtype="uint8")) for colour in COLOURS.values()]
    for name, photo in zip(COLOURS, photos, strict=True):
        (folder / "photos" / name).mkdir(parents=True)
        for copy in range(COPIES):
            photo.save(folder / "photos" / name / f"{copy}.png")
    command = "finetune_images --data photos --epochs 12 --lr 0.05"
    printed = fine_tune(programs, command, folder)

    model = vision.create_model(f"local-dir:{folder / 'tuned'}", pretrained=True).eval()
    assert model.pretrained_cfg["label_names"] == list(COLOURS)
    prepare = vision.data.create_transform(**vision.data.resolve_data_config(model.pretrained_cfg))
    agree("timm", printed, model(torch.stack([prepare(photo) for photo in photos])))

    (folder / "photos" / "blue" / "1.png").write_bytes(b"\x89PNG cut short")
    broken = run(programs, f"{command} --model start --batch-size 4", folder)
    assert broken["status"] == 2 and "1.png" in broken["lines"][-1], broken


def check_text(programs: dict[str, Path], folder: Path) -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "dull", "fine", "film", "and", "cast", ",", '"']
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    # From the usual small weights, an untrained BERT is slow to tell any texts apart.
    config = hf.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    hf.BertForMaskedLM(config).save_pretrained(folder / "start")
    hf.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder / "start")

    with (folder / "reviews.csv").open("w", encoding="utf-8-sig", newline="") as table:
        csv.writer(table, delimiter=";").writerows([("verdict", "review"), *[*TEXTS.items()] * COPIES])
    printed = fine_tune(programs, "finetune_text --data reviews.csv --epochs 20 --lr 0.01", folder)

    auto = hf.AutoModelForSequenceClassification
    model, loading = auto.from_pretrained(folder / "tuned", output_loading_info=True)
    assert not any(loading.values()) and list(model.config.id2label.values()) == list(TEXTS), loading
    batch = hf.AutoTokenizer.from_pretrained(folder / "tuned")([*TEXTS.values()], padding=True, return_tensors="pt")
    agree("transformers", printed, model(**batch).logits)


def main() -> None:
    programs = build_programs(ROOT)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name, torch.no_grad():
        check_images(programs, Path(name) / "images")
        check_text(programs, Path(name) / "text")


if __name__ == "__main__":
    main()
