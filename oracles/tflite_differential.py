"""Compares CBM with TFLite on seeded random graphs: bit for bit with TFLite Micro for int8, and with LiteRT's
reference kernels for the kinds of model that TFLite Micro does not run."""

import sys
from functools import partial

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import BuiltinOperator
from cbm_command import Array, Cbm, RefusedError, all_seeds_right, parser_for, require_same
from tflite_graphs import Graph, Kind, Step
from tflite_micro.python.tflite_micro import runtime
from tflite_steps import FILTER_STEPS, FLOAT_STEPS, SIGNED_STEPS, UNSIGNED_STEPS

TARGETS = ["generic", "cortex-m4", "rk3588", "cortex-m3"]


def micro(model: bytes, x: Array, count: int) -> list[Array]:
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 21)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in range(count)]


def is_refused_by_micro(model: bytes) -> bool:
    try:
        runtime.Interpreter.from_bytes(model, arena_size=1 << 21)
    except RuntimeError:
        return True
    return False


def litert(graph: Graph, model: bytes, x: Array) -> list[Array]:
    # The reference kernel of this operator leaves out the last channel of each window; the optimised one does not.
    has_lrn = any(code == BuiltinOperator.LOCAL_RESPONSE_NORMALIZATION for code, _ in graph.operators)
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if has_lrn else OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


def check(cbm: Cbm, kind: Kind, steps: list[Step], most_steps: int, seed: int) -> None:
    graph = Graph(seed, kind)
    model = graph.grow(steps, graph.random.randint(1, most_steps))
    x = graph.noise(graph.tensors[0].shape)
    try:
        found = cbm.run_source(model, [x], ["--target", TARGETS[seed % len(TARGETS)]])
    except RefusedError:
        if kind == "int8" and is_refused_by_micro(model):
            return
        raise
    if kind == "int8":
        require_same(found, micro(model, x, len(found)))
    elif kind == "uint8":
        # LiteRT's unsigned kernels round once in places, and so may be a step off.
        require_same([y.astype(float) for y in found], [y.astype(float) for y in litert(graph, model, x)], atol=1)
    else:
        # With dynamic-range weights LiteRT rounds the activations to 8 bits, where CBM keeps them as floats.
        wanted, share = litert(graph, model, x), 0.05 if kind == "dynamic" else 2e-5
        require_same(found, wanted, 1e-4, share * max(1, *(float(np.abs(y).max()) for y in wanted)))


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="the number of int8 graphs; the others are fewer")
    args = parser.parse_args()

    suites: list[tuple[Kind, list[Step], int, int]] = [
        ("int8", SIGNED_STEPS, 6, args.count),
        ("float32", FLOAT_STEPS, 6, args.count // 3),
        ("uint8", UNSIGNED_STEPS, 1, args.count // 10),
        ("float16", FILTER_STEPS, 2, args.count // 20),
        ("dynamic", FILTER_STEPS, 1, args.count // 20),
    ]
    passed = [
        all_seeds_right(partial(check, args.cbm, kind, steps, most_steps), kind, args.first, count)
        for kind, steps, most_steps, count in suites
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
