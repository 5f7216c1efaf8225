"""Runs ONNX's own single-node tests. Each must be right or refused, and enough must be right.

A test gives every operand as an input, where a real model stores its parameters. So each is tried with all its
inputs, with all but the first made constants, and with all made constants. No accepted form may be wrong.
"""

import sys
import warnings
from functools import partial

import numpy as np
import onnx
from cbm_command import Array, Cbm, RefusedError, parser_for, require_same, score
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

LEAST_RIGHT = 300


def as_array(value: object) -> Array:
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise RefusedError("it has sequences or optionals, which cannot be given as .npy files")
    return np.asarray(value)


def with_constants(model: onnx.ModelProto, inputs: list[Array], kept: int) -> bytes:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for declared, value in zip(model.graph.input[kept:], inputs[kept:], strict=True):
        copy.graph.initializer.append(numpy_helper.from_array(value, declared.name))
    del copy.graph.input[kept:]
    return bytes(copy.SerializeToString())


def check(cbm: Cbm, case: TestCase) -> None:
    assert case.model is not None and case.data_sets is not None
    inputs, wanted = ([as_array(value) for value in values] for values in case.data_sets[0])
    if any(array.dtype.kind not in "biuf" for array in wanted):
        raise RefusedError("its outputs have a type that .npy files cannot hold")
    forms = [kept for kept in dict.fromkeys([len(inputs), min(1, len(inputs)), 0]) if can_save(inputs[:kept])]
    refusals = []
    for kept in forms:
        try:
            found = cbm.run_source(with_constants(case.model, inputs, kept), inputs[:kept])
        except RefusedError as refusal:
            refusals.append(refusal)
        else:
            # The tests' own absolute tolerance, 1e-7, is below one rounding error of a sum of floats near 1.
            require_same(found, wanted, case.rtol, max(case.atol, 1e-6))
    if len(refusals) == len(forms):
        raise refusals[-1]


def can_save(arrays: list[Array]) -> bool:
    return all(array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 for array in arrays)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--show-refused", action="store_true")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cases = [(case.name, case) for case in collect_testcases(None) if case.model is not None]
    tally = score(partial(check, args.cbm), cases, {"wrong", "refused"} if args.show_refused else {"wrong"})
    return 0 if tally["right"] >= LEAST_RIGHT and not tally["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
