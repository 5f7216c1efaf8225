"""The steps from which random TFLite graphs are grown."""

import math
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from tflite_graphs import Graph, Step, Tensor


def slide(g: Graph, x: Tensor, taps: list[int], dilations: list[int]) -> tuple[list[int], dict[str, Any]]:
    """The output's height and width, and the options, of a random sliding window."""
    strides, padding = [g.random.randint(1, 3) for _ in range(2)], g.random.choice([Padding.SAME, Padding.VALID])
    reach = [(size - 1) * gap if padding == Padding.VALID else 0 for size, gap in zip(taps, dilations, strict=True)]
    sizes = [math.ceil((size - lost) / stride) for size, lost, stride in zip(x.shape[1:3], reach, strides, strict=True)]
    return sizes, {"padding": padding, "strideH": strides[0], "strideW": strides[1], **g.activation()}


def filter_size(g: Graph) -> list[int]:
    return g.random.choice([[1, 1], [3, 3], [g.random.randint(1, 5), g.random.randint(1, 5)]])


def conv(g: Graph, x: Tensor) -> Tensor:
    taps, dilations = filter_size(g), [g.random.choice([1, 1, 2]) for _ in range(2)]
    sizes, fields = slide(g, x, taps, dilations)
    fields |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    if g.random.random() < 0.6:
        channels = g.random.randint(1, 17)
        operands = g.weights_and_bias(x, [channels, *taps, x.shape[3]], 0)
        return g.node("CONV_2D", [x, *operands], [1, *sizes, channels], g.mapping(), "Conv2D", **fields)
    fields["depthMultiplier"] = g.random.choice([1, 1, 1, 2, 3])
    channels = x.shape[3] * fields["depthMultiplier"]
    operands = g.weights_and_bias(x, [1, *taps, channels], 3)
    return g.node("DEPTHWISE_CONV_2D", [x, *operands], [1, *sizes, channels], g.mapping(), "DepthwiseConv2D", **fields)


def transpose_conv(g: Graph, x: Tensor) -> Tensor:
    taps, strides, is_same = filter_size(g), [g.random.randint(1, 3) for _ in range(2)], g.random.random() < 0.5
    axes = zip(x.shape[1:3], strides, taps, strict=True)
    shape = [
        1,
        *(size * step + (0 if is_same else max(tap - step, 0)) for size, step, tap in axes),
        g.random.randint(1, 5),
    ]
    weights, bias = g.weights_and_bias(x, [shape[3], *taps, x.shape[3]], 0)
    fields = {"padding": Padding.SAME if is_same else Padding.VALID, "strideH": strides[0], "strideW": strides[1]}
    return g.node("TRANSPOSE_CONV", [g.ints(shape), weights, x, bias], shape, g.mapping(), "TransposeConv", **fields)


def fully_connected(g: Graph, x: Tensor) -> Tensor:
    depth, channels = math.prod(x.shape[g.random.randint(1, 3) :]), g.random.randint(1, 21)
    rows, operands = math.prod(x.shape) // depth, g.weights_and_bias(x, [channels, depth], 0)
    y = g.node("FULLY_CONNECTED", [x, *operands], [rows, channels], g.mapping(), "FullyConnected", **g.activation())
    return reshaped(g, y, [1, 1, rows, channels])


def reshaped(g: Graph, x: Tensor, shape: list[int]) -> Tensor:
    return g.node("RESHAPE", [x, g.ints(shape)], shape, x.mapping)


def pool(g: Graph, x: Tensor) -> Tensor:
    taps, name = filter_size(g), g.random.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    sizes, fields = slide(g, x, taps, [1, 1])
    return g.node(
        name, [x], [1, *sizes, x.shape[3]], x.mapping, "Pool2D", filterHeight=taps[0], filterWidth=taps[1], **fields
    )


def arithmetic(g: Graph, x: Tensor) -> Tensor:
    name = g.random.choice(["Add", "Add", "Sub", "Mul"])
    other = g.random.choice([tensor for tensor in g.tensors if tensor.shape == x.shape])
    if g.random.random() < 0.4:
        other = g.constant(g.noise(g.random.choice([(1,), x.shape[3:], (x.shape[1], 1, 1)])), g.mapping())
    return g.node(name.upper(), g.random.sample([x, other], 2), x.shape, g.mapping(0.06), name, **g.activation())


def extreme(g: Graph, x: Tensor) -> Tensor:
    other = g.constant(g.noise(x.shape[3:]), x.mapping)
    return g.node(g.random.choice(["MAXIMUM", "MINIMUM"]), [x, other], x.shape, x.mapping)


def activate(g: Graph, x: Tensor) -> Tensor:
    match name := g.random.choice(["RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "PRELU"]):
        case "LOGISTIC":
            return g.node(name, [x], x.shape, g.fixed_mapping(1 / 256, -128))
        case "TANH":
            return g.node(name, [x], x.shape, g.fixed_mapping(1 / 128, 0))
        case "LEAKY_RELU":
            slope = g.random.choice([g.random.uniform(0.01, 0.4), -0.5])
            return g.node(name, [x], x.shape, g.mapping(), "LeakyRelu", alpha=slope)
        case "PRELU":
            return g.node(name, [x, g.constant(g.noise([1, 1, x.shape[3]]), g.mapping(0.004))], x.shape, g.mapping())
        case _:
            return g.node(name, [x], x.shape, x.mapping if name == "RELU6" else g.mapping())


def signed_activate(g: Graph, x: Tensor) -> Tensor:
    return g.node(g.random.choice(["ELU", "ABS"]), [x], x.shape, g.mapping())


def swish(g: Graph, x: Tensor) -> Tensor:
    gate = g.node("LOGISTIC", [x], x.shape, g.fixed_mapping(1 / 256, -128))
    return g.node("MUL", [x, gate], x.shape, g.mapping(), "Mul")


def softmax(g: Graph, x: Tensor) -> Tensor:
    return g.node(
        "SOFTMAX", [x], x.shape, g.fixed_mapping(1 / 256, -128), "Softmax", beta=g.random.choice([1, 1, 0.5, 3])
    )


def normalize_rows(g: Graph, x: Tensor) -> Tensor:
    if g.random.random() < 0.5:
        return g.node("LOG_SOFTMAX", [x], x.shape, g.fixed_mapping(1 / 16, 127))
    return g.node("L2_NORMALIZATION", [x], x.shape, g.fixed_mapping(1 / 128, 0), "L2Norm")


def divide(g: Graph, x: Tensor) -> Tensor:
    """TFLite Micro shifts by more than 31 bits unless the divisors are few steps and the output's scale is fine."""
    divisors = g.numbers.choice([*range(-15, 0), *range(1, 16)], g.random.choice([(1,), x.shape[3:], x.shape]))
    mapping = g.fixed_mapping(g.random.uniform(0.5, 1) * x.mapping[0] * 2, 0) if x.mapping else None
    other = g.constant(divisors.astype(g.dtype), mapping)
    return g.node("DIV", [x, other], x.shape, g.mapping(0.015), "Div", **g.activation())


def choose(g: Graph, x: Tensor) -> Tensor:
    other, condition = g.constant(g.noise(x.shape), x.mapping), g.declare(x.shape, np.dtype(bool), None)
    if x.mapping is None or x.mapping[0] >= 1:
        raise ValueError("floats may fall on either side, and TFLite Micro compares only scales below 1")
    name = g.random.choice(["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL"])
    bound = g.constant(g.noise(x.shape[3:]), g.random.choice([x.mapping, g.mapping(), g.mapping(0.001)]))
    g.operator(name, [x, bound], [condition], "")
    return g.node("SELECT_V2", [condition, x, other], x.shape, x.mapping)


def along_axis(g: Graph, x: Tensor) -> Tensor:
    match g.random.choice(["CUMSUM", "TOPK_V2", "LOCAL_RESPONSE_NORMALIZATION", "RFFT2D", "ONE_HOT"]):
        case "CUMSUM":
            fields: dict[str, Any] = {flag: g.random.random() < 0.5 for flag in ("exclusive", "reverse")}
            return g.node("CUMSUM", [x, g.ints(g.random.randint(-3, 3))], x.shape, None, "Cumsum", **fields)
        case "TOPK_V2":
            shape = [*x.shape[:3], g.random.randint(1, x.shape[3])]
            outputs = [g.declare(shape, dtype, None) for dtype in (g.dtype, np.dtype(np.int32))]
            g.operator("TOPK_V2", [x, g.ints(shape[3])], outputs, "")
            return outputs[0]
        case "ONE_HOT":
            indices, axis = g.ints(g.numbers.integers(-1, 4, (1, 1, 1))), g.random.choice([-1, 1, 2])
            shape = [x.shape[axis] if other == axis % 4 else 1 for other in range(4)]
            values = [g.constant(np.array(value, np.float32)) for value in (2, -1)]
            hot = g.node("ONE_HOT", [indices, g.ints(x.shape[axis]), *values], shape, None, "OneHot", axis=axis)
            return g.node("MUL", [x, hot], x.shape, None, "Mul")
        case "RFFT2D":
            rows, length = math.prod(x.shape[:3]), g.random.choice([4, 8, 16])
            spectrum = g.declare([1, rows, 1, length // 2 + 1], np.dtype(np.complex64), None)
            g.operator("RFFT2D", [reshaped(g, x, [1, rows, 1, x.shape[3]]), g.ints([1, length])], [spectrum], "")
            return g.node("COMPLEX_ABS", [spectrum], spectrum.shape, None)
        case name:
            fields = {"radius": g.random.randint(0, 3), "bias": 1.5, "alpha": 0.3, "beta": 0.75}
            return g.node(name, [x], x.shape, None, "LocalResponseNormalization", **fields)


def layer_norm(g: Graph, x: Tensor) -> Tensor:
    """How Keras spells it."""
    axes, shape = g.ints([3]), [*x.shape[:3], 1]
    mean = g.node("MEAN", [x, axes], shape, g.mapping(), "Reducer", keepDims=True)
    squares = g.node("SQUARED_DIFFERENCE", [x, mean], x.shape, g.fixed_mapping(g.random.uniform(0.02, 0.2), -128))
    variance = g.node("MEAN", [squares, axes], shape, g.fixed_mapping(0.04, -128), "Reducer", keepDims=True)
    if x.mapping is None:
        variance = g.node("ADD", [variance, g.constant(g.noise([1]) ** 2 + 1)], shape, None, "Add")
    factor = g.node("RSQRT", [variance], shape, g.fixed_mapping(g.random.uniform(0.004, 0.03), -128))
    return g.node("MUL", [x, factor], x.shape, g.mapping(), "Mul")


def self_product(g: Graph, x: Tensor) -> Tensor:
    rows = g.random.choice([x.shape[1], 1])
    matrix = reshaped(g, x, [1, 1, rows, math.prod(x.shape) // rows])
    other = g.node("LEAKY_RELU", [matrix], matrix.shape, g.mapping(), "LeakyRelu", alpha=0.5)
    mapping = g.mapping(0.03 * matrix.shape[3])
    return g.node("BATCH_MATMUL", [matrix, other], [1, 1, rows, rows], mapping, "BatchMatMul", adjY=True)


def gather(g: Graph, x: Tensor) -> Tensor:
    if g.random.random() < 0.5:
        indices = [[[[0, g.random.randrange(x.shape[1]), g.random.randrange(x.shape[2])] for _ in range(3)]]]
        return g.node("GATHER_ND", [x, g.ints(indices)], [1, 1, 3, x.shape[3]], x.mapping)
    rows = g.ints([g.random.randrange(x.shape[1]) for _ in range(3)])
    return g.node("GATHER", [x, rows], [1, 3, *x.shape[2:]], x.mapping, "Gather", axis=1)


def requantize(g: Graph, x: Tensor) -> Tensor:
    return g.node("QUANTIZE", [x], x.shape, g.mapping())


def reduce(g: Graph, x: Tensor) -> Tensor:
    axes, name = (
        g.random.choice([[1, 2], [1, 2], [3], [1], [1, 3]]),
        g.random.choice(["MEAN", "MEAN", "SUM", "REDUCE_MAX"]),
    )
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    mapping = x.mapping if name == "REDUCE_MAX" or g.random.random() < 0.3 else g.mapping()
    return g.node(name, [x, g.ints(axes)], shape, mapping, "Reducer", keepDims=True)


def pad(g: Graph, x: Tensor) -> Tensor:
    margins = [[0, 0], *([g.random.randrange(min(size, 3)) for _ in range(2)] for size in x.shape[1:3]), [0, 0]]
    shape = [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]
    if g.random.random() < 0.3:
        return g.node("MIRROR_PAD", [x, g.ints(margins)], shape, x.mapping, "MirrorPad", mode=g.random.randint(0, 1))
    return g.node("PAD", [x, g.ints(margins)], shape, x.mapping)


def strided_slice(g: Graph, x: Tensor) -> Tensor:
    cuts = [slice(0, 1, 1)]
    for size in x.shape[1:]:
        start, end = (g.random.choice([None, g.random.randrange(-size, size)]) for _ in range(2))
        cuts.append(slice(start, end, g.random.choice([1, 1, 2, -1])))
    shape = [len(range(size)[cut]) for size, cut in zip(x.shape, cuts, strict=True)]
    bounds = [g.ints([getattr(cut, part) or 0 for cut in cuts]) for part in ("start", "stop", "step")]
    begin, end = (
        sum((getattr(cut, part) is None) << axis for axis, cut in enumerate(cuts)) for part in ("start", "stop")
    )
    return g.node("STRIDED_SLICE", [x, *bounds], shape, x.mapping, "StridedSlice", beginMask=begin, endMask=end)


def split_and_join(g: Graph, x: Tensor) -> Tensor:
    axis = g.random.randint(1, 3)
    if x.shape[axis] % 2:
        raise ValueError("the axis has no halves")
    shape = [size // 2 if other == axis else size for other, size in enumerate(x.shape)]
    halves = [g.declare(shape, g.dtype, x.mapping) for _ in range(2)]
    g.operator("SPLIT", [g.ints(axis), x], halves, "Split", numSplits=2)
    parts = g.random.choice([halves[::-1], [*halves, g.node("RELU6", [halves[1]], shape, x.mapping)]])
    shape[axis] *= len(parts)
    return g.node("CONCATENATION", parts, shape, x.mapping, "Concatenation", axis=axis)


def rearrange(g: Graph, x: Tensor) -> Tensor:
    _, height, width, channels = x.shape
    if channels % 4 == 0 and g.random.random() < 0.5:
        return g.node(
            "DEPTH_TO_SPACE", [x], [1, 2 * height, 2 * width, channels // 4], x.mapping, "DepthToSpace", blockSize=2
        )
    if height % 2 == width % 2 == 0:
        return g.node(
            "SPACE_TO_DEPTH", [x], [1, height // 2, width // 2, 4 * channels], x.mapping, "SpaceToDepth", blockSize=2
        )
    order = [0, *g.random.sample([1, 2, 3], 3)]
    return g.node("TRANSPOSE", [x, g.ints(order)], [x.shape[axis] for axis in order], x.mapping)


def through_batches(g: Graph, x: Tensor) -> Tensor:
    """How TensorFlow spells a dilated operator."""
    _, height, width, channels = x.shape
    if g.kind == "int8" and (height % 2 or width % 3):
        raise ValueError("TFLite Micro never sets the value that this operator pads with")
    blocks, margins = g.ints([2, 3]), g.ints([[0, height % 2], [-width % 3, 0]])
    shape = [6, math.ceil(height / 2), math.ceil(width / 3), channels]
    batches = g.node("SPACE_TO_BATCH_ND", [x, blocks, margins], shape, x.mapping)
    pooled = g.node(
        "MAX_POOL_2D", [batches], shape, x.mapping, "Pool2D", strideH=1, strideW=1, filterHeight=2, filterWidth=2
    )
    return g.node("BATCH_TO_SPACE_ND", [pooled, blocks, margins], x.shape, x.mapping)


def resize(g: Graph, x: Tensor) -> Tensor:
    sizes = [g.random.choice([2 * size, g.random.randint(1, 20)]) for size in x.shape[1:3]]
    name, options = g.random.choice(
        [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
    )
    fields = {g.random.choice(["alignCorners", "halfPixelCenters"]): g.random.random() < 0.7}
    return g.node(name, [x, g.ints(sizes)], [1, *sizes, x.shape[3]], x.mapping, options, **fields)


FILTER_STEPS: list[Step] = [conv, conv, conv, fully_connected]
UNSIGNED_STEPS: list[Step] = [*FILTER_STEPS, pool, arithmetic, pad, strided_slice, split_and_join, rearrange, resize]
COMMON_STEPS: list[Step] = [
    *UNSIGNED_STEPS,
    *(conv, arithmetic, activate, activate, signed_activate, swish, softmax, reduce, extreme),
    *(transpose_conv, through_batches, resize, layer_norm, self_product, gather, normalize_rows, divide),
]
FLOAT_STEPS: list[Step] = [*COMMON_STEPS, along_axis, along_axis]
SIGNED_STEPS: list[Step] = [*COMMON_STEPS, requantize, choose]
