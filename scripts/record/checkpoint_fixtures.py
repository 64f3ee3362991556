"""Writes the small checkpoints in tests/fixtures/checkpoints, and what PyTorch reads from them.

Usage: make_checkpoint_fixtures.py [FOLDER]
"""

import argparse
import collections
import hashlib
import io
import json
import pathlib
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import safetensors.torch
import torch
from onnx import helper, numpy_helper
from torch import nn

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "tests/fixtures/checkpoints"
DTYPES = (
    "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8 "
    "uint64 uint32 uint16 uint8 bool complex64 complex128"
)


class Settings(dict[str, Any]):
    """A subclass of dict, like those that training libraries keep their settings in."""


class Tagged(torch.Tensor):
    """A subclass of Tensor, which pickles through another function."""


def network() -> nn.Module:
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Sequential(nn.ReLU(), nn.Linear(4, 2, bias=False)))
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    model(torch.randn(5, 3))
    return model


def views() -> dict[str, torch.Tensor]:
    base = torch.arange(60.0).reshape(3, 4, 5)
    return {
        "whole": base,
        "permuted": base.permute(2, 0, 1),
        "offset": base[1:, 2, 1:4],
        "stepped": base[:, ::2, ::3],
        "expanded": base[1, :, :1].expand(2, 4, 3),
        "overlapping": base.flatten().unfold(0, 4, 2)[:3],
        "channels_last": torch.randn(2, 3, 2, 2).contiguous(memory_format=torch.channels_last),
        "scalar": base[2, 3, 4],
        "empty": base[3:],
        "half": base.half().mT[1:],
    }


def every_dtype() -> dict[str, torch.Tensor]:
    values = torch.tensor([[0.0, 1.0, 2.5], [96.0, 0.015625, 7.0]])
    return {name: values.to(getattr(torch, name)) for name in DTYPES.split()}


def plain_values() -> dict[Any, Any]:
    weight = torch.randn(2, 2)
    noted = torch.randn(2)
    vars(noted)["note"] = "a tensor with an attribute"
    return {
        "ints": [0, 255, 256, 65536, -1, 2**31, -(2**63), 2**64 + 5],
        "floats": (0.1, float("inf")),
        "text": "größe",
        "bytes": b"\x00\xff",
        "nothing": None,
        "flag": True,
        "size": weight.shape,
        "set": {3},
        "nested": [{7: (nn.Parameter(weight), [weight.T])}],
        (1, 2): noted,
        "counter": collections.Counter({30: 1}),
        "defaults": collections.defaultdict(list, weight=weight + 1),
    }


def foreign_objects() -> dict[str, Any]:
    return {
        "args": argparse.Namespace(lr=0.1, hidden=torch.ones(2)),
        "best": np.float64(0.75),
        "count": np.int32(-3),
        "array": np.arange(3),
        "path": pathlib.PurePosixPath("runs"),
        "settings": Settings(mean=torch.zeros(3)),
        "subclass": torch.ones(2).as_subclass(Tagged),
        "state_dict": network().state_dict(),
    }


def saved(tree: object, **options: Any) -> bytes:
    file = io.BytesIO()
    torch.save(tree, file, **options)
    return file.getvalue()


def repacked(archive: bytes, edit: Callable[[str, bytes], bytes | None], method: int = zipfile.ZIP_STORED) -> bytes:
    """The archive under another root folder, with each entry edited, or dropped for None."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(file, "w") as target:
        for entry in source.namelist():
            name = entry.partition("/")[2]
            if (data := edit(name, source.read(entry))) is not None:
                target.writestr(zipfile.ZipInfo(f"another name/{name}"), data, method)
    return file.getvalue()


def to_big_endian(name: str, data: bytes) -> bytes:
    if name.startswith("data/"):
        return np.frombuffer(data, "<f4").astype(">f4").tobytes()
    return b"big" if name == "byteorder" else data


def training() -> dict[str, Any]:
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}


def readable_files() -> Iterator[tuple[str, bytes, object]]:
    """Each file's name and bytes, and the tree that it holds."""
    old: dict[str, Any] = {"_use_new_zipfile_serialization": False}
    model, strided, dtypes, plain, foreign = network(), views(), every_dtype(), plain_values(), foreign_objects()
    weights, floats = model.state_dict(), {"weight": torch.randn(2, 3)}
    yield "views.pt", saved(strided), strided
    yield "views_old.pth", saved(strided, **old), strided
    yield "dtypes.pt", saved(dtypes), dtypes
    yield "values.pt", saved(plain), plain
    yield "values_protocol5.pt", saved(plain, pickle_protocol=5), plain
    yield "values_old_protocol4.pth", saved(plain, pickle_protocol=4, **old), plain
    yield "foreign.pt", saved(foreign), foreign
    yield "foreign_old.pth", saved(foreign, **old), foreign
    yield "training.pt", saved(run := training()), run
    yield "bare_tensor.pt", saved(floats["weight"]), floats["weight"]
    yield "module.pt", saved(model), weights
    yield "module_protocol4.pt", saved({"net": model}, pickle_protocol=4), {"net": weights}
    # The old format would copy the source of each class into the file.
    with mock.patch("torch.serialization.get_source_lines_and_file", return_value=([], 0, "model.py")):
        yield "module_old.pth", saved(model, **old), weights
    yield "deflated.ckpt", repacked(saved(weights), lambda _, data: data, zipfile.ZIP_DEFLATED), weights
    on_gpu = repacked(saved(weights), lambda _, data: data.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))
    yield "cuda.bin", on_gpu, weights
    yield "big_endian.pt", repacked(saved(floats), to_big_endian), floats
    torch.serialization.set_crc32_options(False)
    yield "no_checksums.pt", saved(floats), floats
    torch.serialization.set_crc32_options(True)
    fewer = {name: tensor for name, tensor in dtypes.items() if name != "complex128"}
    yield "dtypes.safetensors", safetensors.torch.save(fewer, {"made by": "PyTorch"}), fewer


def refused_files() -> Iterator[tuple[str, bytes]]:
    archive = saved({"first": torch.ones(4), "second": torch.ones(4)})
    yield "missing_storage.pt", repacked(archive, lambda name, data: None if name == "data/1" else data)
    yield "short_storage.pt", repacked(archive, lambda name, data: data[:8] if name == "data/1" else data)
    yield "meta.pt", saved({"first": torch.ones(4, device="meta")})
    file = io.BytesIO(repacked(archive, lambda _, data: data))
    with zipfile.ZipFile(file, "a") as program:
        program.writestr(zipfile.ZipInfo("another name/constants.pkl"), b"\x80\x02).")
    yield "torchscript.pt", file.getvalue()


def write_onnx(folder: Path) -> None:
    """A graph with each form of Linear layer and each way to store values, and its state dict."""
    layers = {"square": (3, 3), "wide": (3, 4), "twin": (4, 4), "gemm": (4, 2), "gemm_t": (2, 5), "unfolded": (5, 2)}
    state = {
        "embeddings.word.weight": torch.randn(6, 3).half(),
        "norm.weight": torch.randn(3),
        "norm.bias": torch.randn(3),
    }
    for name, (inputs, outputs) in layers.items():
        state |= {f"{name}.weight": torch.randn(outputs, inputs), f"{name}.bias": torch.randn(outputs)}
    state["twin.bias"] = state["wide.bias"].clone()
    made_up = {"square": "onnx::MatMul_7", "wide": "val_1", "twin": "val_2", "gemm": "val_3"}
    stored = {new: state[f"{name}.weight"].T for name, new in made_up.items()} | {"val_4": state["unfolded.weight"]}
    renamed = {f"{name}.weight" for name in [*made_up, "unfolded"]} | {"twin.bias"}
    stored |= {name: tensor for name, tensor in state.items() if name not in renamed}
    stored |= {
        "embeddings.position_ids": torch.arange(4)[None],
        "val_5": torch.tensor(0.5),
        "val_6": torch.tensor([1, -1]),
    }
    nodes = [
        helper.make_node("Identity", ["wide.bias"], ["twin.bias"]),
        helper.make_node("Gather", ["embeddings.word.weight", "ids"], ["a"]),
        helper.make_node("Mul", ["a", "norm.weight"], ["b"]),
        helper.make_node("Add", ["b", "norm.bias"], ["c"]),
        helper.make_node("MatMul", ["c", "onnx::MatMul_7"], ["d"]),
        helper.make_node("Add", ["square.bias", "d"], ["e"]),
        helper.make_node("MatMul", ["e", "val_1"], ["f"]),
        helper.make_node("BiasGelu", ["f", "wide.bias"], ["g"], domain="com.microsoft"),
        helper.make_node("MatMul", ["g", "val_2"], ["h"]),
        helper.make_node("Add", ["h", "twin.bias"], ["i"]),
        helper.make_node("Gemm", ["i", "val_3", "gemm.bias"], ["j"], alpha=1.0),
        helper.make_node("Gemm", ["j", "gemm_t.weight", "gemm_t.bias"], ["k"], transB=1),
        helper.make_node("Transpose", ["val_4"], ["l"], perm=[1, 0]),
        helper.make_node("MatMul", ["k", "l"], ["m"]),
        helper.make_node("Add", ["m", "unfolded.bias"], ["out"]),
    ]

    def raw(name: str, tensor: torch.Tensor) -> onnx.TensorProto:
        return numpy_helper.from_array(tensor.contiguous().numpy(), name)

    def typed(name: str, tensor: torch.Tensor) -> onnx.TensorProto:
        return helper.make_tensor(name, raw(name, tensor).data_type, tensor.shape, tensor.flatten().tolist())

    def model(
        tensors: dict[str, torch.Tensor],
        extra: onnx.NodeProto | None = None,
        store: Callable[..., onnx.TensorProto] = raw,
    ) -> onnx.ModelProto:
        initializers = [store(name, tensor) for name, tensor in tensors.items()]
        graph = helper.make_graph([*nodes, *([extra] if extra else [])], "graph", [], [], initializers)
        return helper.make_model(graph)

    safetensors.torch.save_file(state, folder / "weights.safetensors")
    onnx.save(model(stored), folder / "raw.onnx")
    onnx.save(model(stored, store=typed), folder / "typed.onnx")
    (folder / "values.bin").unlink(missing_ok=True)
    onnx.save(
        model(stored), folder / "external.onnx", save_as_external_data=True, location="values.bin", size_threshold=0
    )
    onnx.save(model(stored | {"val_9": torch.ones(2)}), folder / "stray.onnx")
    onnx.save(model(stored | {"embeddings.position_ids": torch.tensor([[0, 2]])}), folder / "positions.onnx")
    onnx.save(model(stored, helper.make_node("MatMulInteger", ["a", "b"], ["q"])), folder / "quantised.onnx")
    again = helper.make_node("Add", ["d", "again.bias"], ["n"])
    onnx.save(model(stored | {"again.bias": torch.ones(3)}, again), folder / "used_twice.onnx")


def write_compiled(folder: Path) -> None:
    """Whole modules, of which `torch.compile` wraps all or a part."""
    layer = torch.nn.Linear(2, 1)
    layer.load_state_dict({"weight": torch.tensor([[1.0, 2.0]]), "bias": torch.zeros(1)})
    # This backend pickles far fewer settings than the default one.
    torch.save(torch.compile(torch.nn.Sequential(layer), backend="eager"), folder / "whole.pt")
    torch.save(torch.nn.Sequential(torch.compile(layer, backend="eager")), folder / "part.pt")  # type: ignore[call-overload]


def describe(tree: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """A line for each tensor: its name, dtype, shape, and the start of its values' hash."""
    if isinstance(tree, torch.Tensor):
        dense = torch.empty(tree.shape, dtype=tree.dtype).copy_(tree.detach())
        digest = hashlib.sha256(bytes(dense.untyped_storage().tolist())).hexdigest()[:16]  # type: ignore[no-untyped-call]
        yield f"{'.'.join(path)} {str(tree.dtype).removeprefix('torch.')} {list(tree.shape)} {digest}"
    elif isinstance(tree, dict | list | tuple):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from describe(child, (*path, str(key)))


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_FOLDER
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for part in ["readable", "refused", "onnx", "compiled"]:
        (folder / part).mkdir(parents=True, exist_ok=True)
    expected = {}
    for name, data, tree in readable_files():
        (folder / "readable" / name).write_bytes(data)
        expected[name] = sorted(describe(tree))
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for name, data in refused_files():
        (folder / "refused" / name).write_bytes(data)
    write_onnx(folder / "onnx")
    write_compiled(folder / "compiled")


if __name__ == "__main__":
    main()
