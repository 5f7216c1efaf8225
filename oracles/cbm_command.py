"""Converts and runs a model with the `cbm` binary, and keeps the score of an oracle's cases."""

import argparse
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Verdict = Literal["right", "refused", "wrong"]
Case = TypeVar("Case")


class RefusedError(Exception):
    """`cbm convert` declined the model with an ordinary error."""


class WrongError(Exception):
    """`cbm` crashed, or accepted the model and then gave a wrong answer."""


@dataclass(frozen=True)
class Cbm:
    binary: Path

    def call(self, *args: str | Path) -> str:
        done = subprocess.run([self.binary, *args], capture_output=True, text=True, timeout=300, check=False)
        if done.returncode:
            is_refusal = args[0] == "convert" and done.returncode == 1 and "bug in CBM" not in done.stderr
            raise (RefusedError if is_refusal else WrongError)(" ".join(done.stderr.split()))
        return done.stdout

    @contextmanager
    def converted(self, source: Path, *flags: str | Path) -> Iterator[Path]:
        """A .cbm file that lasts as long as the block."""
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder) / "model.cbm"
            self.call("convert", source, "-o", model, *flags)
            yield model

    def run_source(self, source: bytes, inputs: Sequence[Array], flags: Sequence[str] = ()) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "source"
            path.write_bytes(source)
            with self.converted(path, *flags) as model:
                return self.run(model, inputs)

    def run(self, model: Path, inputs: Sequence[Array]) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            arguments: list[str | Path] = []
            for index, array in enumerate(inputs):
                np.save(work / f"input{index}.npy", array)
                arguments += ["--input", work / f"input{index}.npy"]
            self.call("run", model, *arguments, "--output-dir", work)
            return [np.load(work / f"output{index}.npy") for index in range(len(list(work.glob("output*.npy"))))]


def require_same(found: Sequence[Array], wanted: Sequence[Array], rtol: float = 0, atol: float = 0) -> None:
    """Shapes, types and integers must be equal. Floats may differ by the tolerances."""
    if len(found) != len(wanted):
        raise WrongError(f"{len(found)} outputs, not {len(wanted)}")
    for index, (got, want) in enumerate(zip(found, wanted, strict=True)):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise WrongError(f"output {index} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
        is_float = want.dtype.kind == "f"
        if not (np.allclose(got, want, rtol, atol, equal_nan=True) if is_float else np.array_equal(got, want)):
            difference = np.nanmax(np.abs(got.astype(np.float64) - want))
            raise WrongError(f"output {index} differs by up to {difference:.4g}")


def judge(check: Callable[[Case], None], case: Case) -> tuple[Verdict, str]:
    try:
        check(case)
    except RefusedError as refusal:
        return "refused", str(refusal)
    except WrongError as fault:
        return "wrong", str(fault)
    return "right", ""


def score(check: Callable[[Case], None], cases: Iterable[tuple[str, Case]], shown: set[Verdict]) -> Counter[Verdict]:
    """Checks named cases side by side, and prints those whose verdict is in `shown`."""
    tally: Counter[Verdict] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, (verdict, detail) in pool.map(lambda named: (named[0], judge(check, named[1])), cases):
            tally[verdict] += 1
            if verdict in shown:
                print(f"{verdict:8}{name}: {detail[:400]}", flush=True)
    print(f"{tally['right']} right, {tally['refused']} refused, {tally['wrong']} wrong")
    return tally


def all_right(check: Callable[[Case], None], cases: Iterable[tuple[str, Case]], shows_right: bool = False) -> bool:
    """Whether there are cases, and each is right. It prints those that are not."""
    tally = score(check, cases, {"right", "refused", "wrong"} if shows_right else {"refused", "wrong"})
    return 0 < tally["right"] == tally.total()


def all_seeds_right(check: Callable[[int], None], kind: str, first: int, count: int) -> bool:
    """A small `--count` may leave some kinds of graph with no cases."""
    return count == 0 or all_right(check, ((f"{kind} seed {seed}", seed) for seed in range(first, first + count)))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cbm", type=lambda path: Cbm(Path(path).resolve()), help="the cbm binary")
    return parser
