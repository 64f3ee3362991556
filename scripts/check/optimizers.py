"""Checks that optimizers and schedulers resume across frameworks, and that none is taken for another.

forge's half is tests/library/optimizers/exchange.rs. Three things must hold:

- PyTorch resumes each of forge's optimizers, a user's own among them, under each scheduler.
- forge resumes PyTorch's.
- Given the state of any optimizer in torch.optim or timm.optim, with any one switch flipped, each
  of forge's either takes that optimizer's own next steps or refuses the state.
"""

import copy
import inspect
import os
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm.optim
import torch
from torch import optim
from torch.optim import lr_scheduler

from scripts.builds import ROOT

# A run is saved after this many steps, and then takes as many again.
HALF = 6
TOLERANCE = 1e-9
# Muon rounds to bfloat16, and in a few runs of a hundred one value rounds the other way. That has
# moved a weight by up to 2e-4, where any one wrong setting moves it by 3e-3 or more.
MUON_TOLERANCE = 1e-3
State = dict[str, Any]
Maker = Callable[..., optim.Optimizer]

# For each of forge's optimizers, PyTorch's class and settings that are not the defaults.
OPTIMIZERS: dict[str, tuple[Maker, dict[str, Any]]] = {
    "SGD": (optim.SGD, {"momentum": 0.6, "dampening": 0.1, "maximize": True}),
    "Adam": (optim.Adam, {"betas": (0.7, 0.6), "amsgrad": True}),
    "AdamW": (optim.AdamW, {"eps": 0.02, "maximize": True}),
    "RMSprop": (optim.RMSprop, {"alpha": 0.8, "momentum": 0.4, "centered": True}),
    "Adadelta": (optim.Adadelta, {"rho": 0.7, "eps": 0.02}),
    "Muon": (optim.Muon, {"nesterov": False, "ns_steps": 4, "adjust_lr_fn": "spectral_unclamped"}),
    "custom": (optim.RMSprop, {"alpha": 0.8}),
}
SCHEDULERS: dict[str, Callable[[optim.Optimizer], Any]] = {
    "none": lambda _: None,
    "exponential": lambda o: lr_scheduler.ExponentialLR(o, 0.7),
    "multi_step": lambda o: lr_scheduler.MultiStepLR(o, [3, 9, 9], 0.6),
    "one_cycle": lambda o: lr_scheduler.OneCycleLR(
        o, [0.05, 0.02], 15, cycle_momentum=not isinstance(o, (optim.Adadelta, optim.RMSprop))
    ),
    "plateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, factor=0.6, patience=2, min_lr=[0.008, 0.0]),
    "sequential": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o, 0.2, 0.9, 7), lr_scheduler.MultiStepLR(o, [1], 0.4)], [9]
    ),
}
TIMM = vars(timm.optim)
# These choose how the same steps are computed, and some need a GPU.
IMPLEMENTATION_SWITCHES = {"capturable", "differentiable", "foreach", "fused", "verbose"}
# Their steps need sparse gradients or a second derivative, or compile kernels. Their states are
# tried before any step, and must be refused.
NOT_STEPPED = {"SparseAdam", "Adahessian", "Kron"}


class Run:
    """Two matrices in training, each in a group of its own."""

    def __init__(self, make: Maker, scheduler: str = "none") -> None:
        self.weights = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 4), (4, 2)]]
        self.optimizer = make([{"params": [weight]} for weight in self.weights])
        self.scheduler = SCHEDULERS[scheduler](self.optimizer)

    def state(self) -> State:
        scheduler = self.scheduler and self.scheduler.state_dict()
        weights = [weight.detach() for weight in self.weights]
        return copy.deepcopy({"weights": weights, "optimizer": self.optimizer.state_dict(), "scheduler": scheduler})

    def load(self, state: State) -> None:
        for weight, value in zip(self.weights, state["weights"], strict=True):
            weight.detach().copy_(value)
        self.optimizer.load_state_dict(state["optimizer"])
        if self.scheduler:
            self.scheduler.load_state_dict(state["scheduler"])

    def train(self, half: int) -> State:
        for step in range(half * HALF, (half + 1) * HALF):
            self.optimizer.zero_grad()
            torch.autograd.backward((self.weights[0] @ self.weights[1] + step).sin().sum())
            self.optimizer.step()
            if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
                self.scheduler.step(step)
            elif self.scheduler:
                self.scheduler.step()
        return self.state()


def matching_cases() -> Iterator[State]:
    for name, (kind, settings) in OPTIMIZERS.items():
        for scheduler in SCHEDULERS:
            run = Run(partial(kind, lr=0.02, weight_decay=0.03, **settings), scheduler)
            case = {"title": f"{name} under {scheduler}", "optimizer": name, "scheduler": scheduler}
            yield case | {"halfway": run.train(0), "end": run.train(1), "must_load": True}


def every_optimizer() -> Iterator[tuple[str, type, Maker]]:
    """Each class of both libraries: as it is, and with each switch flipped."""
    exported = [*vars(optim).values(), *TIMM.values()]
    kinds: set[Any] = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, optim.Optimizer)}
    # LBFGS takes only one group, and Lookahead wraps another optimizer.
    for kind in sorted(kinds - {optim.Optimizer, optim.LBFGS, TIMM["Lookahead"]}, key=str):
        accepted = inspect.signature(kind).parameters
        usual = {"lr": 0.02, "weight_decay": 0.03, "momentum": 0.5}
        usual = {name: value for name, value in usual.items() if name in accepted}
        switches: dict[str, Any] = {name: not p.default for name, p in accepted.items() if isinstance(p.default, bool)}
        switches |= {"clipping_threshold": 0.5} if "clipping_threshold" in accepted else {}
        changes = [{name: value} for name, value in switches.items() if name not in IMPLEMENTATION_SWITCHES]
        for change in [{}, *changes]:
            yield f"{kind.__module__}.{kind.__name__} {change}", kind, partial(kind, **usual | change)
    yield "Lookahead", TIMM["Lookahead"], lambda groups: TIMM["Lookahead"](optim.Adam(groups), k=2)


def foreign_cases() -> Iterator[State]:
    for title, kind, make in every_optimizer():
        try:
            run = Run(make)
        except ValueError:
            assert "{}" not in title, title  # Only a flipped switch may need another setting.
            continue
        halfway, end = (run.state(), None) if kind.__name__ in NOT_STEPPED else (run.train(0), run.train(1))
        group = halfway["optimizer"]["param_groups"][0]
        for name in OPTIMIZERS:
            # As in PyTorch, the class decides: AdamW always decouples, and Adam only if the state says so.
            if name == "AdamW" and kind is optim.Adam and not group["decoupled_weight_decay"]:
                continue
            if name == "Adam" and kind is TIMM["AdamWLegacy"]:
                continue
            must_load = kind is OPTIMIZERS[name][0] and name != "custom"
            case = {"title": f"{title} into {name}", "optimizer": name, "scheduler": "none"}
            yield case | {"halfway": halfway, "end": end, "must_load": must_load}


def ask_forge(cases: list[State]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        torch.save(cases, Path(folder) / "theirs.pt")
        command = ["cargo", "test", "-q", "--workspace", "--test", "library", "--", "--ignored", "optimizers::exchange"]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"FORGE_EXCHANGE": folder}, check=True)
        return torch.load(Path(folder) / "ours.pt", weights_only=True)


def agree(weights: list[torch.Tensor], case: State) -> bool:
    """Whether `weights` are those that the case ended with."""
    if case["end"] is None:
        return False
    tolerance = MUON_TOLERANCE if case["optimizer"] == "Muon" else TOLERANCE
    return all((a - b).abs().max() <= tolerance for a, b in zip(weights, case["end"]["weights"], strict=True))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cases = [*matching_cases(), *foreign_cases()]
    ours, faults = ask_forge(cases), []

    for case, outcome in zip(cases, ours["resumed"], strict=True):
        if isinstance(outcome, str):
            faults += [f"{case['title']}: forge refuses it: {outcome}"] if case["must_load"] else []
        elif not agree(outcome, case):
            faults.append(f"{case['title']}: forge loads it, and takes other steps")
    for saved in ours["runs"]:
        run = Run(OPTIMIZERS[saved["optimizer"]][0], saved["scheduler"])
        run.load(saved["halfway"])
        if not agree(run.train(1)["weights"], saved):
            faults.append(f"{saved['optimizer']} under {saved['scheduler']}: PyTorch takes other steps")
    if faults:
        raise SystemExit("\n".join(faults))

    refused = sum(isinstance(outcome, str) for outcome in ours["resumed"])
    print(f"PyTorch resumed {len(ours['runs'])} runs; forge resumed {len(cases) - refused} and refused {refused}")


if __name__ == "__main__":
    main()
