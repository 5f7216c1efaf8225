"""Compares CBM with ONNX Runtime on seeded random graphs: floats, and QDQ models from ONNX Runtime's quantiser."""

import copy
import logging
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from cbm_command import Array, Cbm, WrongError, all_seeds_right, parser_for, require_same
from onnx import numpy_helper
from onnx_graphs import ALL_STEPS, QUANTIZABLE_STEPS, Graph
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

TARGETS = ["generic", "cortex-m4", "rk3588"]


def reference(model: bytes, x: Array) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return list(onnxruntime.InferenceSession(model, options).run(None, {"x": x}))


def check_float(cbm: Cbm, seed: int) -> None:
    graph = Graph(seed)
    model = graph.model(graph.grow(ALL_STEPS, graph.random.randint(1, 8))).SerializeToString()
    x = graph.numbers.normal(size=graph.input.shape).astype(np.float32)
    wanted = reference(model, x)
    largest = max(float(np.abs(output).max()) for output in wanted)
    require_same(cbm.run_source(model, [x], ["--target", TARGETS[seed % 3]]), wanted, 1e-4, 2e-5 * max(1, largest))


class OneSample(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, x: Array) -> None:
        self.samples: Iterator[dict[str, Array]] = iter([{"x": x}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.samples, None)


def output_step(model: onnx.ModelProto, name: str) -> float:
    """The step of the last quantisation on the way to an output."""
    producers = {output: node for node in model.graph.node for output in node.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    node = producers.get(name)
    while node is not None and node.op_type != "DequantizeLinear":
        node = producers.get(node.input[0])
    return 0 if node is None else float(numpy_helper.to_array(constants[node.input[1]]).max())


def with_unsigned_weights(source: onnx.ModelProto) -> onnx.ModelProto:
    """The same function. Without VNNI, ONNX Runtime's products of uint8 and int8 saturate."""
    model = copy.deepcopy(source)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).view(np.uint8) ^ 128, tensor.name))
    return model


def check_qdq(cbm: Cbm, seed: int) -> None:
    """The reference computes in floats, so it rounds a few values the other way, and later nodes spread that."""
    graph = Graph(seed)
    source = graph.model(graph.grow(QUANTIZABLE_STEPS, graph.random.randint(1, 3)))
    x = graph.numbers.normal(size=graph.input.shape).astype(np.float32)
    activations = graph.random.choice([QuantType.QInt8, QuantType.QUInt8])
    weights = graph.random.choice([QuantType.QInt8, activations])
    is_per_channel = graph.random.random() < 0.5 and all(node.op_type != "ConvTranspose" for node in graph.nodes)
    # In its operator format, the quantiser writes Pad nodes that are not valid ONNX.
    uses_operators = seed % 4 == 0 and all(node.op_type != "Pad" for node in graph.nodes)
    form = QuantFormat.QOperator if uses_operators else QuantFormat.QDQ
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        quantize_static(
            source,
            path,
            OneSample(x),
            form,
            per_channel=is_per_channel,
            activation_type=activations,
            weight_type=weights,
        )
        model = onnx.load(path)

    # Weights that are quantised per channel come out signed, whatever was asked for.
    is_mixed = uses_operators and activations == QuantType.QUInt8
    wanted = reference((with_unsigned_weights(model) if is_mixed else model).SerializeToString(), x)
    found = cbm.run_source(model.SerializeToString(), [x], ["--target", TARGETS[seed % 3]])
    require_same(found, wanted, atol=float(np.finfo(np.float32).max))  # Shapes and types.
    for output, got, want in zip(model.graph.output, found, wanted, strict=True):
        step = max(output_step(model, output.name), float(np.ptp(want)) / 255, 1e-6)
        steps = np.abs(got - want) / step
        if steps.max() > 8.01 or steps.mean() > 1.01:
            raise WrongError(
                f"{output.name} differs by {steps.mean():.2f} steps on average, and up to {steps.max():.1f}"
            )


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=600, help="the number of float graphs; half as many are QDQ")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)

    suites = [("float", check_float, args.count), ("QDQ", check_qdq, args.count // 2)]
    passed = [all_seeds_right(partial(check, args.cbm), kind, args.first, count) for kind, check, count in suites]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
