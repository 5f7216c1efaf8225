"""Holds a reader that was written from the spec's text alone to the vectors: `python check.py spec/vectors`."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from binary import Refusal
from contents import contents
from model import Model

# This reader decodes every operator, but neither applies its conditions nor works out what it gives.
NOT_JUDGED = ("BadOperandType", "BadOperandShape", "BadParameter", "OutputMismatch")


def read_tsv(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").removesuffix("\n").split("\n")]


def check_valid(folder: Path, name: str) -> str | None:
    try:
        found = contents(Model((folder / name).read_bytes()))
    except Refusal as refusal:
        return f"refused with {refusal}"
    listed = ["\t".join(rest) for file, *rest in read_tsv(folder / "contents.tsv") if file == name]
    return next((f"decoded {a!r}, not {b!r}" for a, b in zip_longest(found, listed) if a != b), None)


def check_invalid(path: Path, error: str, offset: int) -> str | None:
    try:
        Model(path.read_bytes())
    except Refusal as refusal:
        is_right = (refusal.error, refusal.offset) == (error, offset)
        return None if is_right else f"refused with {refusal}, not {error} at {offset}"
    return f"accepted, not refused with {error} at {offset}"


def verdicts(folder: Path) -> Iterator[tuple[str, str, str | None]]:
    """Each file's name, what was done with it, and any mismatch."""
    for name, code, error, offset, _ in read_tsv(folder / "manifest.tsv")[1:]:
        if code == "0":
            yield name, "valid vectors decoded", check_valid(folder, name)
        elif error in NOT_JUDGED:
            yield name, f"not judged: {error}, which needs the operators' conditions", None
        else:
            yield name, "invalid vectors refused", check_invalid(folder / name, error, int(offset))
    for path in sorted(folder.glob("v[0-9]*/*.cbm")):
        yield f"{path.parent.name}/{path.name}", "frozen files decoded", check_valid(path.parent, path.name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors", type=Path)
    counts: Counter[str] = Counter()
    for name, outcome, mismatch in verdicts(parser.parse_args().vectors):
        counts["MISMATCHES" if mismatch else outcome] += 1
        if mismatch:
            print(f"{name}: {mismatch}", file=sys.stderr)
    for outcome, count in counts.items():
        print(f"{count:3} {outcome}")
    return 1 if counts["MISMATCHES"] or not counts else 0


if __name__ == "__main__":
    sys.exit(main())
