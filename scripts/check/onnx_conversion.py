"""Exports tiny models to ONNX, and checks that forge converts each to its state dict or says why not."""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from scripts.builds import forge_command


def convert(model: Path | str, config: Path | str, folder: Path) -> dict[str, torch.Tensor]:
    weights = folder / "model.safetensors"
    subprocess.run(
        [forge_command(), "convert", model, weights, "--config", config], check=True, stdout=subprocess.DEVNULL
    )
    return load_file(weights)


def check_tagger(folder: Path, trained: bool) -> None:
    """In a model that is not trained the biases are equal, and the exporter merges them."""
    sizes = {"vocab_size": 30, "hidden_size": 8, "intermediate_size": 12, "max_position_embeddings": 16}
    layout = {"num_hidden_layers": 2, "num_attention_heads": 2, "architectures": ["BertForTokenClassification"]}
    config = transformers.BertConfig.from_dict(sizes | layout)
    tagger: Any = transformers.AutoModelForTokenClassification
    model = tagger.from_config(config, attn_implementation="eager").eval()
    for parameter in model.parameters() if trained else []:
        torch.nn.init.normal_(parameter)
    config.save_pretrained(folder)
    torch.onnx.export(model, (torch.randint(30, (1, 5)),), folder / "model.onnx", dynamo=False)

    convert(folder / "model.onnx", folder / "config.json", folder)
    loaded, report = tagger.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    print(f"transformers loads a converted {'trained' if trained else 'fresh'} tagger strictly, with its values")


def check_exporter(folder: Path, dynamo: bool) -> None:
    """An exporter that optimises may lose weights, which forge must say. The fix that it names must work."""
    shared = nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3))
    folded = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2))
    for tensor in folded.parameters():
        nn.init.normal_(tensor)
    cases: dict[str, tuple[nn.Module, str | None]] = {
        "folded": (folded, "folded BatchNorm"),
        "equal": (nn.Sequential(shared, nn.Linear(3, 3), nn.LayerNorm(3)), "used twice" if dynamo else None),
    }
    for name, (model, refusal) in cases.items():
        for optimize in [True, False]:
            out = folder / f"{name}-{dynamo}-{optimize}" / "model.safetensors"
            out.parent.mkdir()
            graph = out.with_suffix(".onnx")
            options: dict[str, Any] = {"optimize" if dynamo else "do_constant_folding": optimize}
            torch.onnx.export(model.eval(), (torch.randn(2, 2, 3),), graph, dynamo=dynamo, verbose=False, **options)
            result = subprocess.run([forge_command(), "convert", graph, out], capture_output=True, text=True, check=False)
            if optimize and refusal:
                assert result.returncode == 2 and refusal in result.stderr, result
                continue
            assert result.returncode == 0 and not result.stderr, result
            expected = {key: value for key, value in model.state_dict().items() if value.is_floating_point()}
            found = {key: value for key, value in load_file(out).items() if value.is_floating_point()}
            torch.testing.assert_close(found, expected, atol=0, rtol=0)
    print(f"the {'default' if dynamo else 'older'} exporter's graphs give the state dict, or the reason why not")


def check_published(folder: Path) -> None:
    files = [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ["onnx/model.onnx", "config.json"]]
    published = load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
    expected = {key: value for key, value in published.items() if "pooler" not in key and "position_ids" not in key}
    torch.testing.assert_close(convert(files[0], files[1], folder), expected, atol=0, rtol=0)
    print(f"all-MiniLM-L6-v2's ONNX export converts to its {len(expected)} published tensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--published", action="store_true", help="also convert all-MiniLM-L6-v2 (downloads 180 MB)")
    published = parser.parse_args().published
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        check_tagger(Path(name) / "trained", trained=True)
        check_tagger(Path(name) / "fresh", trained=False)
        check_exporter(Path(name), dynamo=False)
        check_exporter(Path(name), dynamo=True)
        if published:
            check_published(Path(name))


if __name__ == "__main__":
    main()
