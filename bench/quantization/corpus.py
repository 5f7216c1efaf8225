"""The corpus's photos as model inputs, and the scores by which outputs are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Array = NDArray[Any]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGENET_FLAGS = ["--mean", ",".join(map(str, IMAGENET_MEAN)), "--std", ",".join(map(str, IMAGENET_STD))]
LEAST_SCORE, NMS_OVERLAP, MATCH_OVERLAP = 0.25, 0.45, 0.5


def photos(folder: Path) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in sorted(folder.glob("*.jpg"))]


def mirrored(images: Sequence[Image.Image]) -> list[Image.Image]:
    return [ImageOps.mirror(image) for image in images]


def crops(images: Sequence[Image.Image], count: int) -> list[Image.Image]:
    """Seeded random parts of the images, each of at least half their width and height."""
    random = np.random.default_rng(0)

    def crop(image: Image.Image) -> Image.Image:
        left, top, right, bottom = random.uniform(0, 0.25, 4)
        return image.crop(
            (left * image.width, top * image.height, (1 - right) * image.width, (1 - bottom) * image.height)
        )

    return [crop(images[index % len(images)]) for index in range(count)]


def stretched(image: Image.Image, side: int) -> Array:
    """Pixels from 0 to 255, channels last."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float32)[None]


def for_imagenet(image: Image.Image) -> Array:
    normal = (stretched(image, 224) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return np.ascontiguousarray(normal.transpose(0, 3, 1, 2), np.float32)


def for_yolo(image: Image.Image) -> Array:
    boxed = ImageOps.pad(image, (640, 640), Image.Resampling.BILINEAR, (114, 114, 114))
    return np.ascontiguousarray(np.asarray(boxed, np.float32).transpose(2, 0, 1)[None] / 255)


def relative_error(found: Sequence[Array], wanted: Sequence[Array]) -> float:
    """The L2 norm of all errors over that of all wanted values."""
    return float(np.linalg.norm(np.subtract(found, wanted)) / np.linalg.norm(np.asarray(wanted)))


@dataclass(frozen=True)
class Detection:
    label: int
    centre: Array
    size: Array

    def overlap(self, other: "Detection") -> float:
        """Intersection over union; none between classes."""
        low = np.maximum(self.centre - self.size / 2, other.centre - other.size / 2)
        high = np.minimum(self.centre + self.size / 2, other.centre + other.size / 2)
        shared = np.maximum(high - low, 0).prod() if self.label == other.label else 0
        return float(shared / (self.size.prod() + other.size.prod() - shared))


def detections(output: Array) -> list[Detection]:
    """Those of a YOLOv8 output of shape [1, 4 + classes, anchors]."""
    boxes, scores = output[0, :4].T, output[0, 4:].T
    best = scores.max(axis=1)
    kept: list[Detection] = []
    for anchor in np.argsort(-best, kind="stable")[: np.count_nonzero(best > LEAST_SCORE)]:
        candidate = Detection(int(scores[anchor].argmax()), boxes[anchor, :2], boxes[anchor, 2:])
        if all(candidate.overlap(other) <= NMS_OVERLAP for other in kept):
            kept.append(candidate)
    return kept


def detections_kept(found: Sequence[Array], wanted: Sequence[Array]) -> tuple[int, int]:
    """How many of the wanted detections have a match, and how many there are."""
    kept = total = 0
    for ours, theirs in zip(map(detections, found), map(detections, wanted), strict=True):
        kept += sum(any(one.overlap(other) > MATCH_OVERLAP for other in ours) for one in theirs)
        total += len(theirs)
    return kept, total
