"""What the benchmark commands share."""

import subprocess
import sys
from pathlib import Path


def output_of(*command: str | Path | int) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited with status {done.returncode}:\n{done.stderr}")
    return done


def name_of(source: Path) -> str:
    """The file's name, or its folder's if it is just called `model`."""
    return source.resolve().parent.name if source.stem == "model" else source.stem


def convert(cbm: Path, source: Path, target: str, folder: Path) -> Path:
    converted = folder / f"{name_of(source)}-{target}.cbm"
    output_of(cbm, "convert", source, "--target", target, "-o", converted)
    return converted


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
