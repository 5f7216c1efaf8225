"""Other forms of an ONNX model, for peers that cannot read it as it is, or are faster on another."""

import json
import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
from common import name_of, output_of
from onnx import numpy_helper


def variants(source: Path, folder: Path, is_main: bool) -> dict[str, Path]:
    """Each peer's name, with its file."""
    if source.suffix != ".onnx":
        return {}
    model, copy = onnx.load(source), folder / f"{name_of(source).replace('-', '_')}.onnx"
    zero_points = {node.input[2] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    if zero_points:
        # The same network with unsigned activations.
        for tensor in model.graph.initializer:
            if tensor.name in zero_points and tensor.data_type == onnx.TensorProto.INT8:
                unsigned = np.asarray(numpy_helper.to_array(tensor).view(np.uint8) ^ 128)
                tensor.CopyFrom(numpy_helper.from_array(unsigned, tensor.name))
        onnx.save(model, copy)
        return {"ONNX Runtime, uint8": copy}
    if not is_main:
        return {}
    shape = [dim.dim_value or 1 for dim in model.graph.input[0].type.tensor_type.shape.dim]
    shutil.copyfile(source, copy)
    pnnx = Path(str(distribution("pnnx").locate_file("pnnx/pnnx")))
    output_of(pnnx, copy, "fp16=0", f"inputshape={json.dumps(shape, separators=(',', ':'))}")
    copy.with_suffix(".ncnn.json").write_text(json.dumps(shape))
    return {"ncnn": copy.with_suffix(".ncnn.param")}
