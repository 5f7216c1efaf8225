"""Runs CBM beside ONNX Runtime on .onnx files and beside LiteRT on .tflite files, and prints a Markdown table.

The two take turns, each time in a new process. Each figure is the best of the rounds, since noise only adds to it.
Linux only. The exit status is 1 if a target is missed.
"""

import argparse
import json
import shlex
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from common import convert, name_of, output_of, print_row, verdict
from variants import variants

Figures = dict[str, float]

PEERS = {".onnx": "ONNX Runtime", ".tflite": "LiteRT", ".param": "ncnn"}
MOST_GENERIC_SLOWDOWN = 1.25


@dataclass(frozen=True)
class Measure:
    title: str
    key: str
    threads: int
    # How many times better than the peer CBM must be, on a main model and on any other.
    target: float
    other_target: float | None


MEASURES = [
    Measure("load", "load_ms", 1, 10, None),
    Measure("first result", "first_result_ms", 1, 2, None),
    Measure("first result, 2 threads", "first_result_ms", 2, 2, None),
    Measure("latency", "latency_ms", 1, 1.2, 1),
    Measure("latency, 2 threads", "latency_ms", 2, 1.2, 1),
    Measure("peak memory", "peak_bytes", 1, 2, None),
]


def time_cbm(args: argparse.Namespace, model: Path, *flags: str | int) -> Figures:
    figures: Figures = json.loads(output_of(*args.launcher, args.cbm, "bench", model, "--json", *flags).stdout)
    return figures


def time_peer(args: argparse.Namespace, source: Path, *flags: str | int) -> Figures:
    script, runtime = Path(__file__).with_name("peer.py"), PEERS[source.suffix]
    figures: Figures = json.loads(output_of(*args.launcher, sys.executable, script, runtime, source, *flags).stdout)
    return figures


def shown(key: str, value: float) -> str:
    return f"{value / 2**20:.1f} MiB" if key == "peak_bytes" else f"{value:.3g} ms"


def compare(args: argparse.Namespace, source: Path, is_main: bool, folder: Path) -> bool:
    """Prints a model's rows, and gives whether it met its targets."""
    targeted = convert(args.cbm, source, args.target, folder)
    generic = convert(args.cbm, source, "generic", folder) if is_main else None
    kernels = ["--instruction-set", args.instruction_set] if args.instruction_set else []
    # About a fifth of a second for each process, and at least five runs.
    runs = max(5, min(2000, round(200 / time_cbm(args, targeted, "--runs", 1)["latency_ms"])))
    others = variants(source, folder, is_main)
    rounds: dict[tuple[str, int], list[Figures]] = {}
    for _ in range(args.rounds):
        for threads in (1, 2):
            flags: list[str | int] = ["--threads", threads, "--runs", runs]
            rounds.setdefault(("cbm", threads), []).append(time_cbm(args, targeted, *flags, *kernels))
            rounds.setdefault(("peer", threads), []).append(time_peer(args, source, *flags))
            for peer, variant in others.items():
                rounds.setdefault((peer, threads), []).append(time_peer(args, variant, *flags))
            if generic and threads == 1:
                rounds.setdefault(("generic", 1), []).append(time_cbm(args, generic, *flags, *kernels))

    def best(side: str, threads: int, key: str) -> float:
        return min(figures[key] for figures in rounds[side, threads])

    name, all_met = name_of(source), True
    for measure in MEASURES:
        if target := measure.target if is_main else measure.other_target:
            ours, theirs = (best(side, measure.threads, measure.key) for side in ("cbm", "peer"))
            cells = shown(measure.key, ours), PEERS[source.suffix], shown(measure.key, theirs)
            print_row(
                name, measure.title, *cells, f"{theirs / ours:.2f}x", f"≥ {target}x", verdict(theirs / ours >= target)
            )
            all_met &= theirs / ours >= target
    for peer, measure in product(others, (measure for measure in MEASURES if measure.key == "latency_ms")):
        ours, theirs = (best(side, measure.threads, measure.key) for side in ("cbm", peer))
        cells = shown(measure.key, ours), peer, shown(measure.key, theirs)
        print_row(name, measure.title, *cells, f"{theirs / ours:.2f}x", "", "")
    if is_main:
        ours, theirs = (best(side, 1, "latency_ms") for side in ("generic", "cbm"))
        cells = shown("latency_ms", ours), f"CBM, `{args.target}`", shown("latency_ms", theirs)
        is_met = ours <= MOST_GENERIC_SLOWDOWN * theirs
        least = f"≥ {1 / MOST_GENERIC_SLOWDOWN}x"
        print_row(name, "latency, `generic` file", *cells, f"{theirs / ours:.2f}x", least, verdict(is_met))
        all_met &= is_met
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path, help="a release build of the cbm command")
    parser.add_argument("models", type=Path, nargs="*", help="held to every target")
    parser.add_argument("--others", type=Path, nargs="+", default=[], help="held only to being no slower")
    parser.add_argument("--target", default="x86-64")
    parser.add_argument("--instruction-set", help="CBM's kernels; the peers still choose their own")
    parser.add_argument("--launcher", type=shlex.split, default=[], help="what starts each timed process: 'chrt -r 1'")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sources = [(source, True) for source in args.models] + [(source, False) for source in args.others]
    if not sources or any(source.suffix not in (".onnx", ".tflite") for source, _ in sources):
        parser.error("give at least one model, and only .onnx and .tflite files")

    print_row("Model", "Measure", "CBM", "Peer", "Its figure", "Ratio", "Target", "")
    print("|---|---|--:|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        met = [compare(args, source, is_main, Path(folder)) for source, is_main in sources]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
