"""Modelled Cortex-M4 cycles of common small CNNs, which have random weights and are quantised by `cbm`."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from corpus import Array
from onnx import helper, numpy_helper
from quantizers import Cbm, on_mcu

MOST_CYCLES_PER_MAC = 2.3


@dataclass(frozen=True)
class Value:
    name: str
    channels: int


class Net:
    def __init__(self, *shape: int) -> None:
        self.numbers = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.shape, self.input = (1, *shape), Value("x", shape[0])

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> str:
        return self.constant(self.numbers.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(np.float32))

    def node(self, operator: str, x: Value, *others: str, channels: int = 0, **attributes: Any) -> Value:
        self.nodes.append(helper.make_node(operator, [x.name, *others], [f"t{len(self.nodes)}"], **attributes))
        return Value(self.nodes[-1].output[0], channels or x.channels)

    def conv(
        self, x: Value, channels: int, size: int = 1, stride: int = 1, then: str = "Relu", group: int = 1
    ) -> Value:
        axes = len(self.shape) - 2
        weights = self.weights(channels, x.channels // group, *[size] * axes)
        window = {"strides": [stride] * axes, "pads": [size // 2] * 2 * axes}
        y = self.node("Conv", x, weights, channels=channels, group=group, **window)
        return self.node(then, y) if then else y

    def depthwise(self, x: Value, size: int, stride: int = 1, then: str = "Relu") -> Value:
        return self.conv(x, x.channels, size, stride, then, x.channels)

    def pool(self, x: Value, size: int = 2) -> Value:
        axes = len(self.shape) - 2
        return self.node("MaxPool", x, kernel_shape=[size] * axes, strides=[2] * axes)

    def join(self, a: Value, b: Value) -> Value:
        return self.node("Concat", a, b.name, channels=a.channels + b.channels, axis=1)

    def dense(self, x: Value, channels: int) -> Value:
        return self.node("Gemm", x, self.weights(channels, x.channels), channels=channels, transB=1)

    def classifier(self, x: Value) -> Value:
        return self.node("Softmax", self.dense(self.node("Flatten", self.node("GlobalAveragePool", x)), 10))

    def save(self, output: Value, path: Path) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)


def vgg(net: Net) -> Value:
    x = net.input
    for channels in (32, 32, 64):
        x = net.pool(net.conv(x, channels, 5 if channels == 32 else 3))
    x = net.node("Relu", net.dense(net.node("Flatten", x, channels=64 * 4 * 4), 128))
    return net.dense(x, 10)


def one_dimensional(net: Net) -> Value:
    x = net.input
    for channels, size in [(32, 7), (48, 5), (64, 5), (64, 3)]:
        x = net.pool(net.conv(x, channels, size))
    return net.classifier(x)


def squeezenet(net: Net) -> Value:
    x = net.pool(net.conv(net.input, 32, 3, 2), 3)
    for block, channels in enumerate((8, 8, 16, 16, 24, 24)):
        x = net.conv(x, channels)
        x = net.join(net.conv(x, 4 * channels), net.conv(x, 4 * channels, 3))
        x = net.pool(x, 3) if block in (1, 3) else x
    return net.classifier(x)


def inverted_residuals(net: Net, blocks: list[tuple[int, int, int, int]], then: str, excites: bool) -> Value:
    x = net.conv(net.input, 16, 3, 2, then)
    for wide, channels, size, stride in blocks:
        y = net.depthwise(x if wide == x.channels else net.conv(x, wide, then=then), size, stride, then)
        if excites:
            gate = net.conv(net.conv(net.node("GlobalAveragePool", y), wide // 4), wide, then="HardSigmoid")
            y = net.node("Mul", y, gate.name)
        y = net.conv(y, channels, then="")
        x = net.node("Add", y, x.name) if stride == 1 and channels == x.channels else y
    return net.classifier(net.conv(x, 6 * x.channels, then=then))


def mobilenet_v2(net: Net) -> Value:
    early = [(16, 8, 3, 1), (48, 8, 3, 2), (48, 8, 3, 1), (48, 16, 3, 2), (96, 16, 3, 1), (96, 24, 3, 2)]
    late = [(144, 24, 3, 1)] * 3 + [(144, 32, 3, 1), (192, 32, 3, 1), (192, 56, 3, 2), (336, 56, 3, 1)]
    return inverted_residuals(net, [*early, *late, (336, 112, 3, 1)], "Relu", excites=False)


def mobilenet_v3(net: Net) -> Value:
    early = [(16, 16, 3, 2), (72, 24, 3, 2), (88, 24, 3, 1), (96, 40, 5, 2), (240, 40, 5, 1), (240, 40, 5, 1)]
    late = [(120, 48, 5, 1), (144, 48, 5, 1), (288, 96, 5, 2), (576, 96, 5, 1)]
    return inverted_residuals(net, early + late, "HardSwish", excites=True)


def unet(net: Net) -> Value:
    skips = [net.conv(net.input, 8, 3)]
    for channels in (16, 32):
        skips.append(net.conv(net.pool(skips[-1]), channels, 3))
    x, twice = skips.pop(), net.constant(np.array([1, 1, 2, 2], np.float32))
    for skip in reversed(skips):
        x = net.conv(net.join(net.node("Resize", x, "", twice), skip), skip.channels, 3)
    return net.conv(x, 2, then="Sigmoid")


def shufflenet(net: Net) -> Value:
    x, side = net.pool(net.conv(net.input, 24, 3, 2)), net.shape[-1] // 4
    for channels in (48, 96, 192):
        x, side = net.conv(net.depthwise(x, 3, 2, ""), channels), side // 2
        for _ in range(2):
            y = net.conv(x, channels, group=2)
            y = net.node("Reshape", y, net.constant(np.array([1, 2, channels // 2, side, side])))
            y = net.node("Transpose", y, perm=[0, 2, 1, 3, 4])
            y = net.node("Reshape", y, net.constant(np.array([1, channels, side, side])))
            x = net.node(
                "Relu", net.node("Add", net.conv(net.depthwise(y, 3, then=""), channels, then="", group=2), x.name)
            )
    return net.classifier(x)


NETS: dict[str, tuple[Callable[[Net], Value], tuple[int, ...]]] = {
    "VGG-style": (vgg, (3, 32, 32)),
    "1-D": (one_dimensional, (6, 256)),
    "SqueezeNet": (squeezenet, (3, 96, 96)),
    "MobileNetV2": (mobilenet_v2, (3, 96, 96)),
    "MobileNetV3": (mobilenet_v3, (3, 96, 96)),
    "U-Net": (unet, (1, 48, 48)),
    "ShuffleNet": (shufflenet, (3, 96, 96)),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path, help="the cbm binary")
    binary, missed = parser.parse_args().cbm.resolve(), 0
    print("| Architecture | MACs | Cycles | Per MAC |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work:
        cbm, source = Cbm(binary, Path(work)), Path(work) / "net.onnx"
        for name, (build, shape) in NETS.items():
            net = Net(*shape)
            net.save(build(net), source)
            samples = cbm.saved(net.numbers.normal(size=(8, *shape)).astype(np.float32))
            flags = ("--target=cortex-m4", "--io=int8", "--quantize=int8", "--allow-collapse", "--calibrate", samples)
            model = cbm.convert(source, *flags)
            macs = cbm.json("inspect", model)["graphs"][0]["macs"]
            cycles = on_mcu(model, "mps2-an386", "--cycles")["inference_cycles"]
            is_missed = cycles > MOST_CYCLES_PER_MAC * macs
            print(f"| {name} | {macs:,} | {cycles:,} | {cycles / macs:.2f}{', missed' * is_missed} |", flush=True)
            missed += is_missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
