"""Quantises the oracles' random float graphs, and compares each with ONNX Runtime on an input that it has not seen."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "oracles"))

from cbm_command import Cbm, RefusedError, WrongError, parser_for, score
from onnx_differential import TARGETS, reference
from onnx_graphs import ALL_STEPS, Graph

SAMPLES = 64
# As a share of an output's root mean square over the samples. Random weights give int4 nothing to exploit.
MOST_ERROR = {"int8": 0.2, "int4": 0.5, "f16": 0.01}


def check(cbm: Cbm, seed: int) -> None:
    graph, precision = Graph(seed), ["int8", "int8", "int4", "f16"][seed % 4]
    model = graph.model(graph.grow(ALL_STEPS, graph.random.randint(2, 8))).SerializeToString()
    x, *samples = graph.numbers.normal(size=(1 + SAMPLES, *graph.input.shape)).astype(np.float32)
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, np.concatenate(samples))
        flags = ["--quantize", precision, "--calibrate", file.name, "--target", TARGETS[seed % 3]]
        try:
            found = cbm.run_source(model, [x], flags)
        except RefusedError as refusal:
            if "no float convolution or dense layer" in str(refusal):
                raise
            raise WrongError(f"{precision}: {refusal}") from refusal
    typical = [reference(model, sample) for sample in samples[:4]]
    for index, (got, want) in enumerate(zip(found, reference(model, x), strict=True)):
        size = np.sqrt(np.mean(np.square([want, *(outputs[index] for outputs in typical)])))
        error = np.sqrt(np.mean(np.square(got - want)))
        if got.shape != want.shape or not error <= MOST_ERROR[precision] * size:
            raise WrongError(f"{precision}: output {index} is off by {error:.3g}, and its size is {size:.3g}")


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument(
        "--count", type=int, default=400, help="the number of graphs; those with no weights are refused"
    )
    args = parser.parse_args()
    tally = score(partial(check, args.cbm), ((f"seed {seed}", seed) for seed in range(args.count)), {"wrong"})
    return 1 if tally["wrong"] or not tally["right"] else 0


if __name__ == "__main__":
    sys.exit(main())
