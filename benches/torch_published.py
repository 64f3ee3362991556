"""Times published models in transformers, and prints the same JSON lines as published.rs."""

import argparse
import json
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch_workloads import median_ms
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification, logging

# How many tokens a step deals with, and the step.
Workload = tuple[int, Callable[[], object]]


def generate(name: str) -> Workload:
    """The model adds 32 greedy tokens to a prompt of 8, in a bare loop with its cache."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def step() -> None:
        unread, past = torch.arange(1000, 1008)[None], None
        for _ in range(32):
            output = model(unread, past_key_values=past, use_cache=True, logits_to_keep=1)
            unread, past = output.logits.argmax(-1), output.past_key_values

    return 32, step


def tag() -> Workload:
    """BERT-base labels 128 tokens."""
    model = AutoModelForTokenClassification.from_pretrained("dslim/bert-base-NER")
    ids = torch.arange(1000, 1128)[None]
    return 128, lambda: model(ids)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "generate": lambda: generate("distilbert/distilgpt2"),
    "tag": tag,
    "chat": lambda: generate("HuggingFaceTB/SmolLM2-135M-Instruct"),
}


@cache
def warmed_up(name: str) -> Workload:
    tokens, step = WORKLOADS[name]()
    with torch.inference_mode():
        step()
    return tokens, step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--stdin", action="store_true", help="read the names from standard input, a line at a time")
    args = parser.parse_args()
    logs: Any = logging  # Its functions have no types.
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    torch.set_num_threads(args.threads)
    for name in map(str.strip, sys.stdin) if args.stdin else args.names or WORKLOADS:
        tokens, step = warmed_up(name)
        with torch.inference_mode():
            median = median_ms(step, args.seconds)
        line = {"workload": name, "threads": args.threads, "median_ms": round(median, 3)}
        print(json.dumps({**line, "tokens_per_second": round(tokens * 1e3 / median)}), flush=True)


if __name__ == "__main__":
    main()
