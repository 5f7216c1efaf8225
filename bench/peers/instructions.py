"""Counts the instructions of one inference on an emulated Cortex-A76, and prints a Markdown table.

The counts repeat, but they miss caches and stalls. The exit status is 1 if a target is missed or a
model fails its self-test there.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import convert, name_of, output_of, print_row, verdict

# The most that CBM may take of XNNPACK's count.
TARGET = 0.9


def instructions(repeat: Path, model: Path, runs: int) -> int:
    counter = Path(__file__).with_name("a64-instructions")
    report = output_of(counter, repeat, model, runs).stderr
    return int(report.rpartition("instructions:")[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path, help="the cbm command for this machine, which converts")
    parser.add_argument("repeat", type=Path, help="a release build of the runtime's example, for AArch64")
    parser.add_argument("models", nargs="+", metavar="MODEL[=MILLIONS]", help="with XNNPACK's count, if it is known")
    args = parser.parse_args()

    print_row("Model", "CBM", "XNNPACK", "Ratio", "Target", "")
    print("|---|--:|--:|--:|--:|---|")
    all_met = True
    with tempfile.TemporaryDirectory() as folder:
        for source, _, theirs in (model.partition("=") for model in args.models):
            model = convert(args.cbm, Path(source), "rk3588", Path(folder))
            # Loading and the self-test cancel out.
            ours = (instructions(args.repeat, model, 1) - instructions(args.repeat, model, 0)) / 1e6
            cells = [""] * 4
            if theirs:
                ratio = ours / float(theirs)
                cells = [f"{float(theirs):,.1f} M", f"{ratio:.2f}x", f"≤ {TARGET}x", verdict(ratio <= TARGET)]
                all_met &= ratio <= TARGET
            print_row(name_of(Path(source)), f"{ours:,.1f} M", *cells)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
