"""Drives `cbm` and ONNX Runtime's static quantiser."""

import json
import logging
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from corpus import Array
from onnx import version_converter
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static

ROOT = Path(__file__).resolve().parents[2]
# The first with a scale for each channel.
LEAST_OPSET = 13


def call(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Cbm:
    binary: Path
    work: Path

    def convert(self, source: Path, *flags: str | Path) -> Path:
        output = Path(tempfile.mkdtemp(dir=self.work)) / "model.cbm"
        call(self.binary, "convert", source, "-o", output, *flags)
        return output

    def saved(self, array: Array) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.work)) / "array.npy"
        np.save(path, array)
        return path

    def run(self, model: Path, inputs: Sequence[Array]) -> list[Array]:
        """The first output for each input."""
        outputs = []
        for x in inputs:
            np.save(self.work / "input.npy", x)
            call(self.binary, "run", model, "--input", self.work / "input.npy", "--output-dir", self.work)
            outputs.append(np.load(self.work / "output0.npy"))
        return outputs

    def accuracy(self, model: Path, inputs: Array, classes: Array) -> float:
        printed = call(self.binary, "run", model, "--input", self.saved(inputs), "--classes", self.saved(classes))
        return float(printed.split()[1].rstrip("%:"))

    def json(self, *arguments: str | Path) -> dict[str, Any]:
        return dict(json.loads(call(self.binary, *arguments, "--json")))


class Feed(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, inputs: Iterable[Array]) -> None:
        self.feeds = ({name: x} for x in inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def ort_run(model: Path, inputs: Sequence[Array]) -> list[Array]:
    """Without fusion, a QDQ model computes what its file says, whatever integer instructions the processor has."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, {session.get_inputs()[0].name: x})[0] for x in inputs]


def ort_quantize(source: Path, inputs: Iterable[Array], work: Path) -> Path:
    """Folds batch normalisation, then quantises to int8 with per-channel weights and min-max ranges."""
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    folder, model = Path(tempfile.mkdtemp(dir=work)), onnx.load(source)
    if model.opset_import[0].version < LEAST_OPSET:
        model = version_converter.convert_version(model, LEAST_OPSET)
    constants = {tensor.name for tensor in model.graph.initializer}
    name = next(value.name for value in model.graph.input if value.name not in constants)
    onnx.save(model, folder / "source.onnx")
    # The optimiser makes of some other models what the quantiser then fails on.
    is_folded = all(node.op_type != "BatchNormalization" for node in model.graph.node)
    quant_pre_process(folder / "source.onnx", folder / "folded.onnx", is_folded, skip_symbolic_shape=True)
    quantize_static(
        folder / "folded.onnx",
        folder / "int8.onnx",
        Feed(name, inputs),
        per_channel=True,
        activation_type=QuantType.QInt8,
        weight_type=QuantType.QInt8,
    )
    return folder / "int8.onnx"


def on_mcu(model: Path, board: str, *flags: str | Path) -> dict[str, Any]:
    return dict(json.loads(call("cargo", "xtask", "mcu", model, "--board", board, "--json", *flags)))


def digits() -> tuple[Path, Array, Array]:
    """The example's float model, with the digits that it was not trained on and their classes."""
    data = np.load(ROOT / "examples/digits/held-out.npz")
    pixels = data["pixels"].reshape(-1, 1, 8, 8).astype(np.float32) / 255
    return ROOT / "examples/digits/digits.onnx", pixels, data["labels"]
