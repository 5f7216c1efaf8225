"""Measures quantisation on real models, and prints each figure beside its target and ONNX Runtime's quantiser."""

import argparse
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import corpus
import numpy as np
from corpus import IMAGENET_FLAGS, Array, detections_kept, for_imagenet, for_yolo, relative_error
from PIL import Image
from quantizers import Cbm, digits, on_mcu, ort_quantize, ort_run

METHODS = ["equalization", "ranges", "compensation", "bias-correction"]
THIS_TARGET = f"--target={platform.machine().replace('_', '-')}"
TIMING_ROUNDS = 100


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    onnx_runtime: float | None = None

    def is_missed(self) -> bool:
        is_high = self.at_most is not None and self.value > self.at_most
        return is_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        bounds = [f"{sign} {bound:.4g}" for sign, bound in [("≤", self.at_most), ("≥", self.at_least)] if bound]
        theirs = "" if self.onnx_runtime is None else f"{self.onnx_runtime:.3g}"
        return f"| {self.name} | {self.value:.3g} | {''.join(bounds)}{', missed' * self.is_missed()} | {theirs} |"


@dataclass(frozen=True)
class Bench:
    cbm: Cbm
    corpus: Path

    def source(self, name: str) -> Path:
        return next((self.corpus / name).glob("model.*"))

    def photos(self) -> list[Image.Image]:
        return corpus.photos(self.corpus / "images")

    def mnist(self) -> tuple[Path, Array, Array]:
        inputs, classes = (np.load(self.corpus / f"labelled/mnist_{part}.npy") for part in ("inputs", "labels"))
        return self.source("mnist"), inputs, classes

    def quantize(self, source: Path, precision: str, samples: Path | Array, *flags: str) -> Path:
        samples = samples if isinstance(samples, Path) else self.cbm.saved(samples)
        return self.cbm.convert(source, "--quantize", precision, "--calibrate", samples, *flags)

    def latencies(self, *models: Path) -> Array:
        """The least of many timings on one thread, taken in turns so that other work disturbs each model alike."""
        flags = ["--threads", "1", "--runs", "1"]
        rounds = [
            [self.cbm.json("bench", model, *flags)["latency_ms"] for model in models] for _ in range(TIMING_ROUNDS)
        ]
        return np.asarray(np.min(rounds, axis=0))

    def weight_bytes(self, model: Path) -> int:
        """With biases and multipliers."""
        return sum(layer["weight_bytes"] for layer in self.cbm.json("inspect", model)["graphs"][0]["layers"])


def mobilenet(bench: Bench) -> Iterator[Figure]:
    source, folder = bench.source("mobilenetv2-bn"), bench.corpus / "images"
    inputs = [for_imagenet(photo) for photo in corpus.mirrored(bench.photos())]
    wanted = ort_run(source, inputs)
    theirs = ort_run(ort_quantize(source, map(for_imagenet, bench.photos()), bench.cbm.work), inputs)
    int8, int4, f16 = (bench.quantize(source, kind, folder, *IMAGENET_FLAGS) for kind in ("int8", "int4", "f16"))
    errors = [relative_error(bench.cbm.run(model, inputs), wanted) for model in (int8, int4, f16)]
    name = "MobileNetV2 {}: error on the mirrored photos"
    yield Figure(name.format("int8"), errors[0], at_most=0.08, onnx_runtime=relative_error(theirs, wanted))
    yield Figure(name.format("int4"), errors[1])
    yield Figure(name.format("f16"), errors[2])
    yield Figure("MobileNetV2 int8: source size over file size", source.stat().st_size / int8.stat().st_size, None, 3.5)
    yield Figure("MobileNetV2 f16: source size over file size", source.stat().st_size / f16.stat().st_size)
    yield Figure(
        "MobileNetV2 int4: weight bytes over int8's", bench.weight_bytes(int4) / bench.weight_bytes(int8), 0.62
    )
    again = bench.quantize(source, "int8", folder, *IMAGENET_FLAGS)
    yield Figure("MobileNetV2 int8: same file twice (1 is yes)", again.read_bytes() == int8.read_bytes(), at_least=1)


def methods(bench: Bench) -> Iterator[Figure]:
    """Every other photo is calibrated on. The rest are judged, as they are and mirrored."""
    source, photos = bench.source("mobilenetv2-bn"), bench.photos()
    samples = [for_imagenet(photo) for photo in photos[::2]]
    inputs = [for_imagenet(photo) for photo in photos[1::2] + corpus.mirrored(photos[1::2])]
    wanted = ort_run(source, inputs)
    theirs = relative_error(ort_run(ort_quantize(source, samples, bench.cbm.work), inputs), wanted)
    for precision in ("int8", "int4"):
        for without in ["", *METHODS, ",".join(METHODS)]:
            flags = ["--allow-collapse", *(["--without", without] if without else [])]
            found = bench.cbm.run(bench.quantize(source, precision, np.concatenate(samples), *flags), inputs)
            how = f", without {'any method' if ',' in without else without}" if without else ""
            beside = theirs if precision == "int8" and not without else None
            name = f"MobileNetV2 {precision}: error on other photos{how}"
            yield Figure(name, relative_error(found, wanted), onnx_runtime=beside)


def yolo(bench: Bench) -> Iterator[Figure]:
    source = bench.source("yolov8n")
    model = bench.quantize(source, "int8", bench.corpus / "images", THIS_TARGET)
    for which, photos, target in [("", bench.photos(), 34), ("mirrored ", corpus.mirrored(bench.photos()), None)]:
        inputs = [for_yolo(photo) for photo in photos]
        wanted = ort_run(source, inputs)
        kept, total = detections_kept(bench.cbm.run(model, inputs), wanted)
        theirs, _ = detections_kept(ort_run(bench.source("yolov8n-qdq"), inputs), wanted)
        yield Figure(f"YOLOv8n int8: kept of {total} detections on the {which}photos", kept, None, target, theirs)

    inputs = [for_yolo(photo) for photo in corpus.mirrored(bench.photos()) + corpus.crops(bench.photos(), 30)]
    runs = [bench.cbm.run(model, inputs), ort_run(bench.source("yolov8n-qdq"), inputs), ort_run(source, inputs)]
    for part, rows in [("boxes", slice(4)), ("scores", slice(4, None))]:
        ours, qdq, wanted = ([output[0, rows] for output in outputs] for outputs in runs)
        name = f"YOLOv8n int8: error of the {part} on mirrored and cropped photos"
        yield Figure(name, relative_error(ours, wanted), onnx_runtime=relative_error(qdq, wanted))

    own, exported = bench.latencies(model, bench.cbm.convert(bench.source("yolov8n-int8-tflite"), THIS_TARGET))
    yield Figure("YOLOv8n int8: latency over that of the TFLite int8 export", own / exported, at_most=1)


def classifiers(bench: Bench) -> Iterator[Figure]:
    """Every fifth sample is calibrated on, and the rest are judged."""
    for name, (source, inputs, classes) in [("MNIST", bench.mnist()), ("Digits", digits())]:
        is_judged = np.arange(len(inputs)) % 5 > 0
        samples, inputs, classes = inputs[~is_judged], inputs[is_judged], classes[is_judged]
        in_float = bench.cbm.accuracy(bench.cbm.convert(source), inputs, classes)
        scores = ort_run(ort_quantize(source, samples[:, None], bench.cbm.work), list(inputs[:, None]))
        theirs = in_float - round(100 * float(np.mean(np.concatenate(scores).argmax(axis=1) == classes)), 2)
        for precision, target, beside in [("int8", 0.4, theirs), ("int4", 1, None)]:
            lost = in_float - bench.cbm.accuracy(bench.quantize(source, precision, samples), inputs, classes)
            title = f"{name} {precision}: points lost from {in_float}%, on {len(inputs)} digits"
            yield Figure(title, lost, target if name == "MNIST" else None, onnx_runtime=beside)


def resnet(bench: Bench) -> Iterator[Figure]:
    source, photos = bench.source("resnet8-f32"), bench.photos()
    samples = np.concatenate([corpus.stretched(crop, 32) for crop in corpus.crops(photos[::2], 100)])
    inputs = [corpus.stretched(crop, 32) for crop in corpus.crops(photos[1::2], 100)]
    wanted = bench.cbm.run(bench.cbm.convert(source), inputs)
    for precision in ("int8", "int4"):
        found = bench.cbm.run(bench.quantize(source, precision, samples), inputs)
        yield Figure(f"ResNet-8 {precision}: error on crops of other photos", relative_error(found, wanted))


def cycles(bench: Bench) -> Iterator[Figure]:
    mnist, inputs, _ = bench.mnist()
    thumbnails = np.concatenate([corpus.stretched(photo, 32) for photo in bench.photos()])
    for name, source, samples in [("MNIST", mnist, inputs), ("ResNet-8", bench.source("resnet8-f32"), thumbnails)]:
        models = [bench.quantize(source, kind, samples, "--target=stm32f405", "--io=int8") for kind in ("int8", "int4")]
        int8, int4 = (on_mcu(model, "stm32f405", "--cycles")["inference_cycles"] for model in models)
        yield Figure(f"{name} int4: modelled Cortex-M4 cycles over int8's {int8:,}", int4 / int8, at_most=1.3)


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of processor time."""
    start, used = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - start, sum(os.times()[:4]) - used


def speed(bench: Bench) -> Iterator[Figure]:
    source, folder = bench.source("mobilenetv2-bn"), Path(tempfile.mkdtemp(dir=bench.cbm.work))
    for index, crop in enumerate(corpus.crops(bench.photos(), 100)):
        crop.save(folder / f"{index}.jpg")
    ours = seconds(lambda: bench.quantize(source, "int8", folder, *IMAGENET_FLAGS))
    theirs = seconds(lambda: ort_quantize(source, map(for_imagenet, corpus.photos(folder)), bench.cbm.work))
    yield Figure("MobileNetV2 int8: seconds to quantise on 100 photos", ours[0], 30, onnx_runtime=theirs[0])
    yield Figure("MobileNetV2 int8: processor seconds for that", ours[1], onnx_runtime=theirs[1])


PARTS = {part.__name__: part for part in (mobilenet, yolo, classifiers, resnet, methods, cycles, speed)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path, help="the cbm binary")
    parser.add_argument("corpus", type=Path, help="the folder of real models and photos")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    args = parser.parse_args()
    print("| Figure | CBM | Target | ONNX Runtime |\n|---|---|---|---|")
    missed = 0
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Cbm(args.cbm.resolve(), Path(work)), args.corpus.resolve())
        for figure in (figure for part in args.only for figure in PARTS[part](bench)):
            print(figure, flush=True)
            missed += figure.is_missed()
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
