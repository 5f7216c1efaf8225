"""Times `cbm convert` on graphs of growing size, and on any models that are named."""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

RUNS = 3


def residual_network(blocks: int) -> bytes:
    """Five nodes to a block: convolution, batch normalisation, sigmoid, multiplication and addition."""
    random, nodes, constants, x = np.random.default_rng(0), [], [], "x"
    for block in range(blocks):
        weights, scales, conv, norm, gate, product, total = (f"{part}{block}" for part in "wscngpt")
        constants.append(numpy_helper.from_array(random.normal(0, 1e-4, (4, 4, 3, 3)).astype(np.float32), weights))
        constants.append(numpy_helper.from_array(random.uniform(1e-3, 2e-3, 4).astype(np.float32), scales))
        nodes += [
            helper.make_node("Conv", [x, weights], [conv], pads=[1] * 4),
            helper.make_node("BatchNormalization", [conv, *[scales] * 4], [norm]),
            helper.make_node("Sigmoid", [norm], [gate]),
            helper.make_node("Mul", [norm, gate], [product]),
            helper.make_node("Add", [product, x], [total]),
        ]
        x = total
    first, last = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 4, 4, 4]) for name in ("x", x))
    return bytes(helper.make_model(helper.make_graph(nodes, "g", [first], [last], constants)).SerializeToString())


def processor_seconds(*command: str | Path) -> float:
    """The least of a few runs. Processor time varies less than the clock's on a shared machine."""

    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(RUNS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        generated = {work / f"{nodes}-nodes.onnx": nodes for nodes in (1_000, 10_000, 100_000)}
        for path, nodes in generated.items():
            path.write_bytes(residual_network(nodes // 5))
        for source in [*generated, *args.models]:
            seconds = processor_seconds(args.cbm, "convert", source, "-o", work / "model.cbm")
            print(f"{source.name if source in generated else source}: {seconds:.3f} s")


if __name__ == "__main__":
    main()
