"""Runs the example in mpi/ under Open MPI, with its ranks talking over TCP on loopback.

Several ranks must end where one process does, a job must end when one of its ranks is killed or
fails, and it must then resume from its checkpoint.
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from scripts.builds import ROOT, executable

SECONDS = 120
# Ten steps, in batches of 33, 33, 33, 33 and 1. None divides by 2, and the last leaves ranks idle.
TEN_STEPS = ["--limit", "133", "--batch-size", "33", "--epochs", "2"]
MANY_EPOCHS = ["--limit", "9", "--batch-size", "5", "--epochs", "12"]
MPIRUN = [
    *["mpirun", "--oversubscribe", "--host", "localhost", "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"],
    *["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"],
    *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
]


def run(command: list[str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)


def succeed(command: list[str]) -> str:
    result = run(command)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def largest_difference(first: str, second: str) -> float:
    a, b = (torch.load(path, weights_only=True) for path in (first, second))
    return float(torch.stack([(a[key] - b[key]).abs().max() for key in a]).max())


def check_against_one_process(example: str) -> None:
    for ranks in "123":
        succeed([*MPIRUN, "-n", ranks, example, *TEN_STEPS, "--checkpoint", f"{ranks}.pt"])
    for ranks in "23":
        difference = largest_difference("1.pt", f"{ranks}.pt")
        assert difference <= 1e-5, difference
        print(f"after ten steps, {ranks} ranks are within {difference:.1e} of one process")


def check_killing(example: str) -> None:
    job = [*MPIRUN, "-n", "2", example, *MANY_EPOCHS]
    succeed([*job, "--checkpoint", "unbroken.pt"])

    resumable = [*job, "--checkpoint", "resumed.pt", "--state", "run.pt"]
    with subprocess.Popen(resumable, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as mpirun:
        try:
            deadline = time.monotonic() + SECONDS
            while not Path("run.pt").exists():
                assert mpirun.poll() is None and time.monotonic() < deadline, "the job kept no checkpoint"
                time.sleep(0.002)
            ranks = Path(f"/proc/{mpirun.pid}/task/{mpirun.pid}/children").read_text().split()
            os.kill(int(ranks[-1]), signal.SIGKILL)
            assert mpirun.wait(SECONDS) != 0 and not Path("resumed.pt").exists()
        finally:
            mpirun.terminate()

    assert "resuming from run.pt" in succeed(resumable)
    assert largest_difference("unbroken.pt", "resumed.pt") == 0
    print("a job ends when a rank is killed, and resumes to the weights of an unbroken one")


def check_failing(example: str) -> None:
    rank = ["-n", "1", example, *MANY_EPOCHS, "--state"]
    result = run([*MPIRUN, *rank, "run.pt", ":", *rank, "elsewhere.pt"])
    assert result.returncode != 0 and "all the machines share" in result.stderr, result.stderr
    print("a rank that cannot see the checkpoint ends the job, and says why")


def main() -> None:
    # So forge's dependencies have the versions that the other checks use.
    shutil.copy(ROOT / "Cargo.lock", ROOT / "mpi")
    build = ["build", "--quiet", "--manifest-path", "mpi/Cargo.toml", "--example", "data_parallel"]
    example = executable("data_parallel", *build)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_against_one_process(example)
        check_killing(example)
        check_failing(example)


if __name__ == "__main__":
    main()
