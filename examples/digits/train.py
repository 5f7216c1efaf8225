#!/usr/bin/env python3
"""Trains a small CNN on scikit-learn's 8x8 digits, and writes the models and samples of this folder.

Needs numpy, onnx, onnxruntime, pillow and scikit-learn.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantFormat, quantize_static
from PIL import Image
from sklearn.datasets import load_digits

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
Parameters = dict[str, Floats]

FOLDER = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HELD_OUT = 360
EPOCHS = 60
BATCH = 32
LEARNING_RATE = 0.01
WEIGHT_DECAY = 1e-4
STRIDES = {"conv1": 1, "conv2": 2}
SHAPES = {"conv1": (8, 1, 3, 3), "conv2": (16, 8, 3, 3), "dense": (10, 16 * 4 * 4)}


def windows(images: Floats, stride: int) -> Floats:
    """The 3x3 patches of padded images, as [image, channel, row, column, 3, 3]."""
    padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
    patches: Floats = sliding_window_view(padded, (1, 1, 3, 3))
    return patches[:, :, ::stride, ::stride, 0, 0]


def gradients(parameters: Parameters, images: Floats, labels: Labels) -> Parameters:
    """The gradient of the mean cross-entropy with respect to each parameter."""
    features = [images]
    for name, stride in STRIDES.items():
        sums = np.einsum(
            "nchwij,ocij->nohw", windows(features[-1], stride), parameters[f"{name}.weight"], optimize=True
        )
        features.append(np.maximum(sums + parameters[f"{name}.bias"][:, None, None], 0))
    flat = features[-1].reshape(len(images), -1)
    logits = flat @ parameters["dense.weight"].T + parameters["dense.bias"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))

    error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(len(NAMES))[labels]) / len(images)
    result = {"dense.weight": error.T @ flat, "dense.bias": error.sum(axis=0)}
    error = (error @ parameters["dense.weight"]).reshape(features[-1].shape)
    for name, stride in reversed(STRIDES.items()):
        error = error * (features.pop() > 0)
        result[f"{name}.weight"] = np.einsum("nchwij,nohw->ocij", windows(features[-1], stride), error, optimize=True)
        result[f"{name}.bias"] = error.sum(axis=(0, 2, 3))
        # The input's error is the output's, spread out by the stride, under the mirrored filter.
        spread = np.zeros(error.shape[:2] + features[-1].shape[2:])
        spread[:, :, ::stride, ::stride] = error
        mirrored = parameters[f"{name}.weight"][:, :, ::-1, ::-1]
        error = np.einsum("nohwij,ocij->nchw", windows(spread, 1), mirrored, optimize=True)
    return result


def train(images: Floats, labels: Labels) -> Parameters:
    """Adam, with a learning rate that falls linearly to zero."""
    random = np.random.default_rng(0)
    parameters: Parameters = {}
    for name, shape in SHAPES.items():
        parameters[f"{name}.weight"] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        parameters[f"{name}.bias"] = np.zeros(shape[0])
    momenta = {name: np.zeros_like(value) for name, value in parameters.items()}
    variances = {name: np.zeros_like(value) for name, value in parameters.items()}
    batches = [
        batch for _ in range(EPOCHS) for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH)
    ]
    for step, batch in enumerate(batches, start=1):
        rate = LEARNING_RATE * (1 - step / len(batches)) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
            gradient += WEIGHT_DECAY * parameters[name]
            momenta[name] += 0.1 * (gradient - momenta[name])
            variances[name] += 0.001 * (gradient**2 - variances[name])
            parameters[name] -= rate * momenta[name] / (np.sqrt(variances[name]) + 1e-8)
    return parameters


def to_onnx(parameters: Parameters) -> onnx.ModelProto:
    nodes, source = [], "image"
    for name, stride in STRIDES.items():
        inputs = [source, f"{name}.weight", f"{name}.bias"]
        nodes.append(helper.make_node("Conv", inputs, [f"{name}.sum"], pads=[1] * 4, strides=[stride] * 2))
        nodes.append(helper.make_node("Relu", [f"{name}.sum"], [name]))
        source = name
    nodes.append(helper.make_node("Flatten", [source], ["features"]))
    nodes.append(helper.make_node("Gemm", ["features", "dense.weight", "dense.bias"], ["logits"], transB=1))
    nodes.append(helper.make_node("Softmax", ["logits"], ["probabilities"]))
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [1, len(NAMES)])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in parameters.items()],
    )
    graph.input[0].type.denotation = "IMAGE"
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"Image.BitmapPixelFormat": "Gray8", "Image.NominalPixelRange": "Normalized_0_1"})
    return model


def feeds(images: Floats) -> Iterator[dict[str, NDArray[np.float32]]]:
    return ({"image": image[None].astype(np.float32)} for image in images)


class Calibration:
    """Hands images to ONNX Runtime's quantiser."""

    def __init__(self, images: Floats) -> None:
        self.feeds = feeds(images)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.feeds, None)


def report_accuracy(model: Path, images: Floats, labels: Labels) -> None:
    session = onnxruntime.InferenceSession(model)
    right = sum(session.run(None, feed)[0].argmax() == label for feed, label in zip(feeds(images), labels, strict=True))
    print(f"{model.name}: {right} of {len(labels)} held-out digits ({right / len(labels):.1%})")


def write_samples(levels: NDArray[np.uint8], labels: Labels) -> None:
    """The first held-out three and seven, however the model fares on them, and the whole held-out set."""
    for digit in (3, 7):
        pixels = levels[labels == digit][0]
        np.save(FOLDER / f"{NAMES[digit]}.npy", (pixels[None] / 255).astype(np.float32))
        Image.fromarray(pixels[0]).resize((64, 64), Image.Resampling.NEAREST).save(FOLDER / f"{NAMES[digit]}.png")
    np.savez_compressed(FOLDER / "held-out.npz", pixels=levels, labels=labels.astype(np.uint8))
    (FOLDER / "labels.txt").write_text("".join(f"{name}\n" for name in NAMES), encoding="utf-8", newline="\n")


def main() -> None:
    digits = load_digits()
    levels = np.round(digits.images[:, None] * 255 / 16).astype(np.uint8)
    images, labels = levels / 255, digits.target
    training, held_out = slice(None, -HELD_OUT), slice(-HELD_OUT, None)

    float_model, int8_model = FOLDER / "digits.onnx", FOLDER / "digits-int8.onnx"
    onnx.save(to_onnx(train(images[training], labels[training])), float_model)
    # With this scale the softmax stays in integers, so the whole graph runs without an FPU.
    probabilities = {"scale": np.array(1 / 256, np.float32), "zero_point": np.array(-128, np.int8)}
    options = {"TensorQuantOverrides": {"probabilities": [probabilities]}}
    calibration = Calibration(images[training])
    quantize_static(float_model, int8_model, calibration, QuantFormat.QDQ, per_channel=True, extra_options=options)
    write_samples(levels[held_out], labels[held_out])
    for model in (float_model, int8_model):
        report_accuracy(model, images[held_out], labels[held_out])


if __name__ == "__main__":
    main()
