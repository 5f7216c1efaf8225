"""Times one model on one other runtime, in a process of its own, and prints the keys of `cbm bench --json`."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

Run = Callable[[], object]
# Loads a model, and gives what sets its inputs and then gives what runs it.
Loader = Callable[[Path, int], Callable[[], Run]]


def noise(shape: list[int], dtype: np.dtype[np.generic]) -> np.ndarray:
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        return random.random(shape, dtype=np.float32).astype(dtype, copy=False)
    return random.integers(0, 256, shape, dtype=np.uint8).astype(dtype)


def onnxruntime_loader() -> Loader:
    import onnxruntime

    def load(model: Path, threads: int) -> Callable[[], Run]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

        def feed() -> Run:
            inputs = {}
            for tensor in session.get_inputs():
                dtype = np.dtype(tensor.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32"))
                inputs[tensor.name] = noise([dim if isinstance(dim, int) else 1 for dim in tensor.shape], dtype)
            return lambda: session.run(None, inputs)

        return feed

    return load


def litert_loader() -> Loader:
    from ai_edge_litert.interpreter import Interpreter

    def load(model: Path, threads: int) -> Callable[[], Run]:
        interpreter = Interpreter(model_path=str(model), num_threads=threads)
        interpreter.allocate_tensors()

        def feed() -> Run:
            for tensor in interpreter.get_input_details():
                interpreter.set_tensor(tensor["index"], noise(list(tensor["shape"]), np.dtype(tensor["dtype"])))
            return lambda: interpreter.invoke()

        return feed

    return load


def ncnn_loader() -> Loader:
    """The model is a .param file from pnnx, with its input's shape in a .json file beside it."""
    import ncnn

    def load(model: Path, threads: int) -> Callable[[], Run]:
        net = ncnn.Net()
        net.opt.num_threads = threads
        net.load_param(str(model))
        net.load_model(str(model.with_suffix(".bin")))

        def feed() -> Run:
            pixels = noise(json.loads(model.with_suffix(".json").read_text())[1:], np.dtype(np.float32))
            x = ncnn.Mat(pixels).clone()

            def run() -> object:
                with net.create_extractor() as extractor:
                    extractor.input("in0", x)
                    return extractor.extract("out0")

            return run

        return feed

    return load


LOADERS: dict[str, Callable[[], Loader]] = {
    "ONNX Runtime": onnxruntime_loader,
    "LiteRT": litert_loader,
    "ncnn": ncnn_loader,
}


def status_bytes(key: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(f"{key}:"))
    return int(line.split()[1]) * 1024


def milliseconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=LOADERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()

    # Python, NumPy and the import of the runtime count for neither time nor memory.
    load = LOADERS[args.runtime]()
    noise([1], np.dtype(np.uint8))
    resident = status_bytes("VmRSS")
    start = time.perf_counter()
    feed = load(args.model, args.threads)
    load_ms = (time.perf_counter() - start) * 1e3
    run = feed()
    first_result_ms = load_ms + milliseconds(run)
    times = [milliseconds(run) for _ in range(args.runs)]
    figures = {"load_ms": load_ms, "first_result_ms": first_result_ms, "latency_ms": statistics.median(times)}
    print(json.dumps({**figures, "peak_bytes": status_bytes("VmHWM") - resident}))


if __name__ == "__main__":
    main()
