"""Records PyTorch's results for the library's tests and the weeks' suites, or checks the recorded ones."""

import argparse
import sys
import warnings

import torch

from scripts.record import library, weeks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filter",
        nargs="?",
        default="",
        help="only the library's tests whose names have this; or only a suite, as `week4`; or `week` for all suites",
    )
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    suites = [name for name in weeks.SUITES if args.filter in ("", "week", name)]
    faults = [] if args.filter and suites else library.update(args.filter, args.check)
    for suite in suites:
        faults += weeks.update(suite, args.check)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
