"""Checks that `cbm run` finds a YOLOv8 model's known detections in a folder of photos."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cbm_command import Cbm, WrongError, all_right, parser_for
from PIL import Image

# What the known detections were made with.
INPUT_SIDE = 640
MIN_SCORE = 0.25
MAX_IOU = 0.45


@dataclass(frozen=True)
class Detection:
    label: int
    score: float
    edges: tuple[float, ...]
    """Left, top, right and bottom, in the photo's pixels."""

    def overlap(self, other: "Detection") -> float:
        pairs = list(zip(self.edges, other.edges, strict=True))
        shared = area([max(pair) for pair in pairs[:2]] + [min(pair) for pair in pairs[2:]])
        return shared / (area(self.edges) + area(other.edges) - shared)


def area(edges: Sequence[float]) -> float:
    left, top, right, bottom = edges
    return max(right - left, 0) * max(bottom - top, 0)


def in_photo(edges: Sequence[float], size: tuple[int, int]) -> tuple[float, ...]:
    """Undoes the letterbox."""

    def traced(edge: float, side: int) -> float:
        scaled = round(side * INPUT_SIDE / max(size))
        return min(max((edge - (INPUT_SIDE - scaled) // 2) * side / scaled, 0), side)

    return tuple(traced(edge, side) for edge, side in zip(edges, size * 2, strict=True))


def detect(cbm: Cbm, model: Path, photo: Path, min_score: float) -> Iterator[Detection]:
    table = cbm.call("run", model, "--input", photo, "--score", str(min_score), "--iou", str(MAX_IOU))
    for row in table.splitlines()[3:]:
        label, *numbers = row.split()[:6]
        yield Detection(int(label), float(numbers[0]), tuple(map(float, numbers[1:])))


def pair_up(
    found: list[Detection], known: list[Detection], min_iou: float, tolerance: float
) -> list[tuple[float, float]]:
    """Gives each known box a found one of its own, and returns each pair's overlap and difference in score."""
    unpaired, pairs = list(found), []
    for wanted in known:
        best = max((box for box in unpaired if box.label == wanted.label), key=wanted.overlap, default=None)
        if best is None or wanted.overlap(best) < min_iou or abs(wanted.score - best.score) > tolerance:
            raise WrongError(f"{wanted} is missing; the nearest is {best}")
        unpaired.remove(best)
        pairs.append((wanted.overlap(best), abs(wanted.score - best.score)))
    if extra := [box for box in unpaired if box.score > MIN_SCORE + tolerance]:
        raise WrongError(f"found too: {extra}")
    return pairs


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("source", type=Path, help="the ONNX or TFLite model")
    parser.add_argument("known", type=Path, help="beside the photos: {photo: {name: [[class, score, [edges]]]}}")
    parser.add_argument("--name", help="the model's name in that file [default: the source's folder]")
    parser.add_argument("--target", default="generic")
    parser.add_argument("--min-iou", type=float, default=0.95)
    parser.add_argument("--tolerance", type=float, default=0.02, help="of scores, and so of the threshold")
    args = parser.parse_args()
    photos = json.loads(args.known.read_text())
    name = args.name or args.source.resolve().parent.name
    if not photos or not all(name in models for models in photos.values()):
        parser.error(f"{args.known} has no detections for {name}; give --name")
    pairs: list[tuple[float, float]] = []

    with args.cbm.converted(args.source, "--target", args.target) as model:

        def check(photo: Path) -> None:
            with Image.open(photo) as image:
                known = [Detection(row[0], row[1], in_photo(row[2], image.size)) for row in photos[photo.name][name]]
            found = list(detect(args.cbm, model, photo, MIN_SCORE - args.tolerance))
            pairs.extend(pair_up(found, known, args.min_iou, args.tolerance))

        is_right = all_right(check, ((photo, args.known.parent / photo) for photo in photos))
    if pairs:
        overlaps, differences = zip(*pairs, strict=True)
        print(f"{len(pairs)} boxes: least IoU {min(overlaps):.3f}, largest score difference {max(differences):.3f}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
