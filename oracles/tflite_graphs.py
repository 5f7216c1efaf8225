"""Builds random small TFLite graphs with odd shapes, strides, paddings and scales."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from cbm_command import Array

Kind = Literal["int8", "uint8", "float32", "float16", "dynamic"]
Mapping = tuple[float, int]
LARGEST = 6000


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    mapping: Mapping | None


class Graph:
    """Grows by steps, each of which takes a channels-last image and gives another."""

    def __init__(self, seed: int, kind: Kind) -> None:
        self.random, self.numbers, self.kind = Random(seed), np.random.default_rng(seed), kind
        self.dtype = np.dtype(kind if kind in ("int8", "uint8") else "float32")
        self.declared: list[Any] = []
        self.buffers: list[Any] = [schema.BufferT()]
        self.operators: list[tuple[int, Any]] = []
        shape = (1, self.random.randint(2, 13), self.random.randint(2, 13), self.random.choice([1, 2, 3, 4, 5, 8, 12]))
        self.tensors = [self.declare(shape, self.dtype, self.mapping())]

    def mapping(self, scale: float = 0.03) -> Mapping | None:
        if self.dtype.kind == "f":
            return None
        zero_point = self.random.choice([-128, 0, self.random.randint(-90, 90), self.random.randint(-20, 20)])
        # Simple ratios put results halfway between two steps, where the last bits of a multiplier show.
        simple = self.random.choice([0.5, 0.625, 0.8, 1, 1.2, 1.6, 2])
        return self.fixed_mapping(scale * self.random.choice([simple, 2 ** self.random.uniform(-1, 1)]), zero_point)

    def fixed_mapping(self, scale: float, zero_point: int) -> Mapping | None:
        return None if self.dtype.kind == "f" else (scale, zero_point + (128 if self.kind == "uint8" else 0))

    def declare(self, shape: Sequence[int], dtype: np.dtype[Any], mapping: Mapping | None) -> Tensor:
        if min(shape, default=1) < 1 or math.prod(shape) > LARGEST:
            raise ValueError("the shape is not usable")
        tensor = schema.TensorT()
        tensor.shape, tensor.name = list(shape), f"t{len(self.declared)}"
        tensor.type = getattr(schema.TensorType, dtype.name.upper())
        self.declared.append(tensor)
        if mapping:
            self.quantize_last([mapping[0]], [mapping[1]], 0)
        return Tensor(len(self.declared) - 1, tuple(shape), mapping)

    def quantize_last(self, scales: Sequence[float], zero_points: Sequence[int], axis: int) -> None:
        parameters = self.declared[-1].quantization = schema.QuantizationParametersT()
        parameters.scale, parameters.zeroPoint, parameters.quantizedDimension = list(scales), list(zero_points), axis

    def constant(self, value: Array, mapping: Mapping | None = None) -> Tensor:
        tensor = self.declare(value.shape, value.dtype, mapping)
        self.declared[-1].buffer = len(self.buffers)
        self.buffers.append(schema.BufferT())
        self.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        return tensor

    def ints(self, values: Any) -> Tensor:
        return self.constant(np.array(values, np.int32))

    def noise(self, shape: Sequence[int]) -> Array:
        if self.dtype.kind == "f":
            return self.numbers.normal(size=shape).astype(self.dtype)
        return self.numbers.integers(0, 256, shape, np.uint8).view(self.dtype)

    def weights_and_bias(self, x: Tensor, shape: Sequence[int], axis: int) -> tuple[Tensor, Tensor]:
        channels = shape[axis]
        spread = (math.prod(shape) / channels) ** -0.5
        if x.mapping is None:
            real, bias = self.noise(shape) * np.float32(spread), self.constant(self.noise([channels]))
            if self.kind == "float32":
                return self.constant(real), bias
            if self.kind == "float16":
                return self.node("DEQUANTIZE", [self.constant(real.astype(np.float16))], shape, None), bias
        count = channels if self.kind == "dynamic" or (self.kind == "int8" and self.random.random() < 0.7) else 1
        scales = np.float32(spread / 70) * self.numbers.uniform(0.5, 1.5, count).astype(np.float32)
        is_unsigned = self.kind == "uint8"
        weights = self.constant(self.noise(shape) if is_unsigned else self.numbers.integers(-127, 128, shape, np.int8))
        self.quantize_last(scales.tolist(), [self.random.randint(100, 150) if is_unsigned else 0] * count, axis)
        if x.mapping is None:
            return weights, bias
        bias = self.constant(self.numbers.integers(-3000, 3000, channels, np.int32))
        self.quantize_last((scales * np.float32(x.mapping[0])).tolist(), [0] * count, 0)
        return weights, bias

    def operator(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: str, **fields: Any
    ) -> None:
        operator = schema.OperatorT()
        operator.inputs, operator.outputs = [x.index for x in inputs], [y.index for y in outputs]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            for field, value in fields.items():
                assert hasattr(operator.builtinOptions, field), field
                setattr(operator.builtinOptions, field, value)
        self.operators.append((getattr(schema.BuiltinOperator, name), operator))

    def node(
        self,
        name: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        mapping: Mapping | None,
        options: str = "",
        **fields: Any,
    ) -> Tensor:
        output = self.declare(shape, self.dtype, mapping)
        self.operator(name, inputs, [output], options, **fields)
        return output

    def grow(self, steps: Sequence["Step"], count: int) -> bytes:
        """Takes `count` steps, and gives the file."""
        while len(self.tensors) <= count:
            mark = len(self.declared), len(self.buffers), len(self.operators)
            try:
                self.tensors.append(self.random.choice(steps)(self, self.tensors[-1]))
            except ValueError:
                del self.declared[mark[0] :], self.buffers[mark[1] :], self.operators[mark[2] :]
        # With every result an output, no error can hide; with only the last, nodes can be fused.
        return self.serialized(self.tensors[1:] if self.random.random() < 0.5 else self.tensors[-1:])

    def serialized(self, outputs: Sequence[Tensor]) -> bytes:
        graph, model = schema.SubGraphT(), schema.ModelT()
        graph.tensors, graph.inputs, graph.outputs = self.declared, [0], [y.index for y in outputs]
        graph.operators, model.operatorCodes = [], []
        for index, (code, operator) in enumerate(self.operators):
            entry = schema.OperatorCodeT()
            entry.builtinCode, entry.deprecatedBuiltinCode, operator.opcodeIndex = code, min(code, 127), index
            graph.operators.append(operator)
            model.operatorCodes.append(entry)
        model.version, model.subgraphs, model.buffers = 3, [graph], self.buffers
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def activation(self) -> dict[str, int]:
        return {"fusedActivationFunction": self.random.choice([0, 0, 1, 2, 3])}


Step = Callable[[Graph, Tensor], Tensor]
