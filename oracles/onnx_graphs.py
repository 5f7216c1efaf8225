"""Builds random small ONNX graphs with odd shapes, strides and paddings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import onnx
from cbm_command import Array
from onnx import helper, numpy_helper

OPSET = 20
LARGEST = 6000


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]


class Graph:
    """Grows by steps, each of which takes a channels-first tensor of 3 or 4 axes and gives another."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        spatial = [self.random.randint(3, 12) for _ in range(self.random.choice([1, 2, 2, 2]))]
        self.input = Tensor("x", (self.random.choice([1, 1, 1, 2]), self.random.choice([1, 2, 3, 4, 6, 9]), *spatial))
        self.tensors = [self.input]

    def model(self, outputs: Sequence[Tensor], typed: bool = True) -> onnx.ModelProto:
        def declared(tensor: Tensor, with_shape: bool) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(
                tensor.name, onnx.TensorProto.FLOAT, tensor.shape if with_shape else None
            )

        inputs = [declared(self.input, True)]
        graph = helper.make_graph(self.nodes, "g", inputs, [declared(y, typed) for y in outputs], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def floats(self, *shape: int, scale: float = 1, mean: float = 0) -> str:
        return self.constant(np.asarray(self.numbers.normal(mean, scale, shape), np.float32))

    def number(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def ints(self, values: Sequence[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def node(self, operator: str, *inputs: Tensor | str, **attributes: Any) -> Tensor:
        """Adds a node, whose shape ONNX's own inference gives."""
        output = Tensor(f"t{len(self.nodes)}", ())
        names = [value.name if isinstance(value, Tensor) else value for value in inputs]
        unread = [f"{output.name}_indices"] if operator == "TopK" else []
        self.nodes.append(helper.make_node(operator, names, [output.name, *unread], **attributes))
        inferred = onnx.shape_inference.infer_shapes(self.model([output], typed=False), strict_mode=True)
        shape = tuple(dim.dim_value for dim in inferred.graph.output[0].type.tensor_type.shape.dim)
        if not shape or min(shape) < 1 or math.prod(shape) > LARGEST:
            raise ValueError("the shape is not usable")
        return Tensor(output.name, shape)

    def grow(self, steps: Sequence["Step"], count: int) -> list[Tensor]:
        """Takes `count` steps, and gives the outputs. A step that does not suit its input is drawn again."""
        while len(self.tensors) <= count:
            mark = len(self.nodes), len(self.constants)
            source = self.tensors[-1] if self.random.random() < 0.85 else self.random.choice(self.tensors)
            try:
                self.tensors.append(self.random.choice(steps)(self, source))
            except (ValueError, onnx.shape_inference.InferenceError):
                del self.nodes[mark[0] :], self.constants[mark[1] :]
        extra = self.random.choice(self.tensors[1:])
        return list(dict.fromkeys([self.tensors[-1], *([extra] if self.random.random() < 0.3 else [])]))

    def each_axis(self, x: Tensor, lowest: int, highest: int) -> list[int]:
        return [self.random.randint(lowest, highest) for _ in x.shape[2:]]

    def per_channel(self, x: Tensor) -> tuple[int, ...]:
        return (x.shape[1], *[1] * (len(x.shape) - 2))


Step = Callable[[Graph, Tensor], Tensor]


def window(g: Graph, x: Tensor, taps: list[int], dilates: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"strides": g.each_axis(x, 1, 3), "kernel_shape": taps}
    if g.random.random() < 0.25:
        # ONNX Runtime mishandles SAME padding where the stride is longer than the filter.
        attributes["strides"] = [min(pair) for pair in zip(attributes["strides"], taps, strict=True)]
        return {**attributes, "auto_pad": g.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    dilations = g.each_axis(x, 1, 2 if dilates else 1)
    if any((size - 1) * gap >= room for size, gap, room in zip(taps, dilations, x.shape[2:], strict=True)):
        raise ValueError("the filter is larger than the input")
    attributes["pads"] = [g.random.randrange(size) for size in taps * 2]
    return {**attributes, "dilations": dilations} if dilates else attributes


def groups_of(g: Graph, x: Tensor) -> int:
    return g.random.choice([1, *(count for count in range(1, x.shape[1] + 1) if x.shape[1] % count == 0)])


def filter_size(g: Graph, x: Tensor) -> list[int]:
    return [g.random.randint(1, min(4, size)) for size in x.shape[2:]]


def conv(g: Graph, x: Tensor) -> Tensor:
    groups, taps = groups_of(g, x), filter_size(g, x)
    outputs, depth = groups * g.random.randint(1, 3 if groups > 1 else 10), x.shape[1] // groups
    weights = g.floats(outputs, depth, *taps, scale=(depth * math.prod(taps)) ** -0.5)
    bias = [g.floats(outputs)] if g.random.random() < 0.7 else []
    return g.node("Conv", x, weights, *bias, group=groups, **window(g, x, taps, True))


def conv_transpose(g: Graph, x: Tensor) -> Tensor:
    groups, taps, outputs = groups_of(g, x), g.each_axis(x, 1, 4), g.random.randint(1, 3)
    attributes = window(g, x, taps, True)
    if "pads" in attributes:
        attributes["output_padding"] = [g.random.randrange(stride) for stride in attributes["strides"]]
    weights = g.floats(x.shape[1], outputs, *taps, scale=0.4)
    return g.node("ConvTranspose", x, weights, g.floats(outputs * groups), group=groups, **attributes)


def pool(g: Graph, x: Tensor) -> Tensor:
    attributes = window(g, x, filter_size(g, x), False)
    if "pads" in attributes:
        attributes["ceil_mode"] = g.random.randint(0, 1)
    if g.random.random() < 0.5:
        pooled = g.node("MaxPool", x, **attributes)
    else:
        pooled = g.node("AveragePool", x, count_include_pad=g.random.randint(0, 1), **attributes)
    # For this opset, shape inference counts a last window that starts in the padding, which no runtime computes.
    starts = zip(pooled.shape[2:], attributes["strides"], x.shape[2:], attributes.get("pads", [4, 4]), strict=False)
    if any((count - 1) * stride >= size + before for count, stride, size, before in starts):
        raise ValueError("the inferred shape is wrong")
    return pooled


def batch_norm(g: Graph, x: Tensor) -> Tensor:
    gain, bias, mean = (g.floats(x.shape[1]) for _ in range(3))
    return g.node("BatchNormalization", x, gain, bias, mean, g.floats(x.shape[1], scale=0.1, mean=1))


def normalize(g: Graph, x: Tensor) -> Tensor:
    if g.random.random() < 0.5:
        return g.node("InstanceNormalization", x, g.floats(x.shape[1]), g.floats(x.shape[1]), epsilon=0.01)
    return g.node("LayerNormalization", x, g.floats(x.shape[-1]), g.floats(x.shape[-1]), epsilon=0.01)


def rectify(g: Graph, x: Tensor) -> Tensor:
    return g.node("Relu", x) if g.random.random() < 0.6 else g.node("Clip", x, g.number(-0.5), g.number(1.5))


def activate(g: Graph, x: Tensor) -> Tensor:
    names = ["Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Elu", "Selu", "Softplus", "Gelu", "Abs"]
    return g.node(g.random.choice(names), x)


def spelled_out_activation(g: Graph, x: Tensor) -> Tensor:
    def relu6() -> Tensor:
        return g.node("Clip", g.node("Add", x, g.number(3)), g.number(0), g.number(g.random.choice([6, 6, 5])))

    def one_plus_erf() -> Tensor:
        return g.node("Add", g.node("Erf", g.node("Div", x, g.number(2**0.5))), g.number(1))

    forms: list[Callable[[], Tensor]] = [
        lambda: g.node("Mul", x, g.node("Sigmoid", x)),
        lambda: g.node("Mul", g.node("HardSigmoid", x, alpha=1 / 6), x),
        lambda: g.node("Div", g.node("Mul", x, relu6()), g.number(6)),
        lambda: g.node("Mul", x, g.node("Div", relu6(), g.number(6))),
        lambda: g.node("Mul", x, g.node("Tanh", g.node("Softplus", x))),
        lambda: g.node("Mul", g.node("Mul", x, one_plus_erf()), g.number(g.random.choice([0.5, 0.5, 0.4]))),
        lambda: g.node("PRelu", x, g.floats(*g.random.choice([(1,), g.per_channel(x)]))),
    ]
    return g.random.choice(forms)()


def with_constant(g: Graph, x: Tensor) -> Tensor:
    shape = g.random.choice([(), g.per_channel(x), x.shape[-1:], x.shape[1:]])
    operator, other = g.random.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"]), g.floats(*shape, scale=0.1, mean=1)
    return g.node(operator, other, x) if operator != "Div" and g.random.random() < 0.3 else g.node(operator, x, other)


def residual(g: Graph, x: Tensor) -> Tensor:
    other = g.random.choice([tensor for tensor in g.tensors if tensor.shape == x.shape])
    return g.node(g.random.choice(["Add", "Add", "Sub", "Mul"]), x, other)


def squeeze_and_excite(g: Graph, x: Tensor) -> Tensor:
    pooled = g.node(g.random.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    weights = g.floats(x.shape[1], *g.per_channel(x), scale=0.5)
    return g.node("Mul", x, g.node("Sigmoid", g.node("Conv", pooled, weights)))


def concat(g: Graph, x: Tensor) -> Tensor:
    axis = g.random.randrange(len(x.shape))

    def others(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (len(shape), *shape[:axis], *shape[axis + 1 :])

    fitting = [tensor for tensor in g.tensors if others(tensor.shape) == others(x.shape)]
    return g.node("Concat", x, *g.random.choices(fitting, k=g.random.randint(1, 2)), axis=axis)


def split_and_join(g: Graph, x: Tensor) -> Tensor:
    cut = g.random.randrange(1, x.shape[1])
    first, second = (g.node("Slice", x, g.ints([a]), g.ints([b]), g.ints([1])) for a, b in [(0, cut), (cut, 99)])
    return g.node("Concat", first, second, rectify(g, second), axis=1)


def take(g: Graph, x: Tensor) -> Tensor:
    axis = g.random.randrange(len(x.shape))
    size = x.shape[axis]
    if g.random.random() < 0.3:
        return g.node("Gather", x, g.ints([g.random.randrange(-size, size) for _ in range(4)]), axis=axis)
    start, end = (g.ints([g.random.randint(-size - 1, size + 1)]) for _ in range(2))
    return g.node("Slice", x, start, end, g.ints([axis]), g.ints([g.random.choice([1, 1, 2, 3, -1, -2])]))


def pad(g: Graph, x: Tensor) -> Tensor:
    mode = g.random.choice(["constant", "constant", "edge", "reflect"])
    margins = [g.random.randrange(min(size, 3)) if axis > 1 else 0 for axis, size in [*enumerate(x.shape)] * 2]
    return g.node("Pad", x, g.ints(margins), g.number(g.random.choice([0, 0, 0.5])), mode=mode)


def transpose(g: Graph, x: Tensor) -> Tensor:
    return g.node("Transpose", x, perm=g.random.sample(range(len(x.shape)), len(x.shape)))


def regroup(g: Graph, x: Tensor) -> Tensor:
    batch, channels, *spatial = x.shape
    if len(spatial) == 2 and channels % 4 == 0:
        return g.node("DepthToSpace", x, blocksize=2, mode=g.random.choice(["DCR", "CRD"]))
    if g.random.random() < 0.5:
        return g.node("Reshape", x, g.ints(g.random.choice([[0, 0, -1], [0, -1, spatial[-1]], [0, 0, 1, -1]])))
    split = g.node("Reshape", x, g.ints([batch, groups_of(g, x), -1, *spatial]))
    shuffled = g.node("Transpose", split, perm=[0, 2, 1, *range(3, len(split.shape))])
    return g.node("Reshape", shuffled, g.ints(x.shape))


def resize(g: Graph, x: Tensor) -> Tensor:
    coordinates = g.random.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    attributes = {"coordinate_transformation_mode": coordinates, "mode": g.random.choice(["nearest", "linear"])}
    if attributes["mode"] == "nearest":
        attributes["nearest_mode"] = g.random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    elif g.random.random() < 0.5:
        return g.node("Resize", x, "", "", g.ints([*x.shape[:2], *g.each_axis(x, 2, 15)]), **attributes)
    scales = [1, 1, *(g.random.choice([0.5, 2, 2, 4]) for _ in x.shape[2:])]
    return g.node("Resize", x, "", g.constant(np.array(scales, np.float32)), **attributes)


def reduce(g: Graph, x: Tensor) -> Tensor:
    axes = g.random.sample(range(len(x.shape)), g.random.randint(1, 2))
    return g.node(g.random.choice(["ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2"]), x, g.ints(axes))


def softmax(g: Graph, x: Tensor) -> Tensor:
    return g.node(g.random.choice(["Softmax", "LogSoftmax"]), x, axis=g.random.randrange(1, len(x.shape)))


def multiply(g: Graph, x: Tensor) -> Tensor:
    if g.random.random() < 0.7:
        return g.node("MatMul", x, g.floats(x.shape[-1], g.random.randint(1, 9), scale=x.shape[-1] ** -0.5))
    rank = len(x.shape)
    return g.node("MatMul", g.node("Tanh", x), g.node("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2]))


def classify(g: Graph, x: Tensor) -> Tensor:
    flat, classes = g.node("Flatten", x), g.random.randint(2, 11)
    scores = g.node(
        "Gemm", flat, g.floats(classes, flat.shape[1], scale=flat.shape[1] ** -0.5), g.floats(classes), transB=1
    )
    return g.node("Unsqueeze", scores, g.ints([2]))


def volume(g: Graph, x: Tensor) -> Tensor:
    """A 3-D convolution or pool, over the channels too."""
    if len(x.shape) != 4:
        raise ValueError("there are too few axes")
    block = g.node("Reshape", x, g.ints([x.shape[0], groups_of(g, x), -1, *x.shape[2:]]))
    result = g.random.choice([conv, pool])(g, block)
    return g.node("Reshape", result, g.ints([x.shape[0], -1, *result.shape[3:]]))


def along_axis(g: Graph, x: Tensor) -> Tensor:
    axis = g.random.randrange(-len(x.shape), len(x.shape))
    if g.random.random() < 0.5:
        flags = {flag: g.random.randint(0, 1) for flag in ("exclusive", "reverse")}
        return g.node("CumSum", x, g.constant(np.array(axis, np.int64)), **flags)
    count = g.ints([g.random.randint(1, x.shape[axis])])
    return g.node("TopK", x, count, axis=axis, largest=g.random.randint(0, 1))


def assign(g: Graph, x: Tensor) -> Tensor:
    """How PyTorch spells `y[0, channels] = ...`."""
    channels = g.random.sample(range(x.shape[1]), g.random.randint(1, x.shape[1]))
    indices = g.constant(np.array([[0, channel] for channel in channels], np.int64))
    return g.node("ScatterND", x, indices, g.node("Neg", g.node("GatherND", x, indices)))


def einsum(g: Graph, x: Tensor) -> Tensor:
    own = "abcd"[: len(x.shape)]
    sizes = dict(zip(own, x.shape, strict=True)) | {"y": 2, "z": 3}
    other = "".join(g.random.sample(list(sizes), g.random.randint(1, 3)))
    result = "".join(g.random.sample(sorted({*own, *other}), 3))
    weights = g.floats(*(sizes[letter] for letter in other), scale=0.3)
    g.nodes.append(
        helper.make_node("Einsum", [x.name, weights], [f"e{len(g.nodes)}"], equation=f"{own},{other}->{result}")
    )
    return g.node("Reshape", g.nodes[-1].output[0], g.ints([sizes[letter] for letter in result]))


def spectrogram(g: Graph, x: Tensor) -> Tensor:
    signal = g.node("Reshape", x, g.ints([x.shape[0], -1, 1]))
    length, step = (g.random.randint(2, min(most, max(2, signal.shape[1]))) for most in (20, 9))
    hop, size = (g.constant(np.array(number, np.int64)) for number in (step, length))
    if g.random.random() < 0.5:
        return g.node("STFT", signal, hop, g.floats(length, scale=0.3), size, onesided=g.random.randint(0, 1))
    return g.node("DFT", signal, size, **g.random.choice([{}, {"inverse": 1}, {"onesided": 1}]))


QUANTIZABLE_STEPS: list[Step] = [
    *[conv] * 5,
    *[rectify] * 2,
    *[residual] * 2,
    *(conv_transpose, pool, activate, squeeze_and_excite, concat, split_and_join, take, pad, regroup, classify),
    *(with_constant, resize, transpose, multiply),
]
ALL_STEPS: list[Step] = [
    *QUANTIZABLE_STEPS,
    *[batch_norm, spelled_out_activation] * 2,
    *(normalize, reduce, softmax, volume, along_axis, assign, einsum, spectrogram),
]
