"""Takes the translate example through training, resuming, exporting and running, on a small task.

Build it first: cargo build --features hub --example translate
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOUNS = {"cat": "chat", "dog": "chien", "tea": "thé", "book": "livre", "wall": "mur"}
COLOURS = {"red": "rouge", "blue": "bleu", "black": "noir", "green": "vert"}
PAIRS = {
    f"The {colour} {noun}.": f"Le {nom} {couleur} !"
    for noun, nom in NOUNS.items()
    for colour, couleur in COLOURS.items()
}
CONFIG = """model: {d_model: 32, heads: 2, layers: 1, d_ff: 32, dropout: 0.05, folder: my weights}
training: {epochs: 30, batch_size: 8, lr: 0.01}
dataset: {path: pairs.tsv, src_tokenizer: word-level, tgt_tokenizer: bpe}
"""


def check(program: Path, folder: Path) -> None:
    def run(*arguments: str, status: int = 0, config: str = CONFIG) -> str:
        (folder / "config.yaml").write_text(config, encoding="utf-8")
        command = [str(program), "--config", "config.yaml", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        output = (done.stdout + done.stderr).decode()
        assert done.returncode == status, f"{arguments} gave {done.returncode}: {output}"
        return output

    def refuses(cause: str, *arguments: str, config: str = CONFIG) -> None:
        output = run(*arguments, status=2, config=config)
        assert cause in output, f"{arguments} should say {cause!r}: {output}"

    lines = [f"{source}\t{target}\tCC-BY\r\n\r\n" for source, target in PAIRS.items()]
    pairs, weights = folder / "pairs.tsv", folder / "my weights"
    pairs.write_bytes((lines[0] + "no tab here").encode())
    refuses("line 3", "train")
    plain = [f"{source}\t{target}\n" for source, target in PAIRS.items()]
    for clean in (plain, lines):
        pairs.write_bytes("".join([*clean[:4], clean[4].replace(" ", "\t", 1), *clean[5:]]).encode())
        refuses(f"line {5 if clean is plain else 9} has", "train")
    numbered = [f"{number}\t{line}" for number, line in enumerate(plain)]
    for header in ("", "id\tEnglish\tFrench\n"):
        pairs.write_bytes("".join([header, *numbered]).encode())
        refuses("a header that calls them en and fr", "train")
    pairs.write_bytes("".join(lines * 2).encode("utf-8-sig"))
    refuses("d_modell", "train", config=CONFIG.replace("d_model", "d_modell"))
    refuses("preload is unspecified", "export", "final")
    refuses("preload is unspecified", "run", "The red cat.")
    refuses("is empty", "train", config="")

    output = run("train")
    assert 'en: "The red cat."' in output and "36 training pairs (0 with unknown" in output
    refuses("another run's checkpoints", "train")
    unbroken = Path(shutil.move(weights / "epoch-30.pt", folder)).read_bytes()
    rows = [("ID", "fr", "en"), *((str(n), b, a) for n, (a, b) in enumerate([*PAIRS.items()] * 2))]
    pairs.write_bytes("".join('"' + '"\t"'.join(row) + '"\n' for row in rows).encode())
    for old, new in (("lr: 0.01", "lr: 0.02"), ("batch_size: 8", "batch_size: 9")):
        change = f"training.{old.replace(':', '')}, not {new.split()[1]}"
        refuses(change, "--preload", "epoch-27", "train", config=CONFIG.replace(old, new))
    assert "after epoch 27" in run("--preload", "epoch-27", "train")
    assert (weights / "epoch-30.pt").read_bytes() == unbroken, "a resumed run ends differently"
    assert not (weights / "replaced-1").exists()
    (weights / "epoch-29.pt").write_bytes(b"not what this run makes")
    assert "replaced-1" in run("--preload", "epoch-28", "train")
    assert (weights / "replaced-1" / "epoch-29.pt").read_bytes() == b"not what this run makes"
    assert (weights / "replaced-1" / "epoch-30.pt").read_bytes() == unbroken

    for name in ("final", "final.safetensors"):
        run("--preload", "latest", "export", name)
        refuses(name, "--preload", "latest", "export", name)
    assert (weights / "final.pt").stat().st_size < len(unbroken) / 2
    for name, source in zip(("latest", "final", "final.safetensors"), list(PAIRS)[::7], strict=True):
        config = CONFIG.replace("layers: 1", f"layers: 1, preload: {name}")
        assert run("run", source, config=config) == PAIRS[source] + "\n"
    other = CONFIG.replace("heads: 2", "heads: 4")
    refuses("model.heads 2", "--preload", "latest", "run", "The red cat.", config=other)
    longer = CONFIG.replace("epochs: 30", "epochs: 31")
    output = run("--preload", "latest", "train", config=longer)
    assert "training.epochs 30, not 31" in output and "epoch 31/31" in output
    refuses("GB of memory", "train", config=CONFIG.replace("d_model: 32", "d_model: 1000000"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=Path, default=ROOT / "target" / "debug" / "examples")
    with tempfile.TemporaryDirectory() as folder:
        check(parser.parse_args().examples.resolve() / "translate", Path(folder))
    print("translate trains, resumes, exports and runs")


if __name__ == "__main__":
    main()
