"""Keys and values, labels, contracts, the self-test and the signature (annotations.md)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from binary import Cursor, require, table, text_table
from tensors import Tensor

CHANNEL_AXIS_OF_LAYOUT = {1: 3, 2: 1}
CHANNELS_OF_COLOR = {1: 1, 2: 3, 3: 3}


class Contract(NamedTuple):
    layout: int
    color: int
    resize: int
    fill: int
    normalizations: list[tuple[float, ...]]


class Check(NamedTuple):
    checksum: int
    tolerance: float
    samples: list[float]


class SelfTest(NamedTuple):
    seed: int
    checks: dict[int, Check]


class Signature(NamedTuple):
    scheme: int
    key_id: bytes
    rollback_counter: int
    value: bytes


def read_pairs(payload: Cursor | None) -> dict[str, str]:
    if payload is None:
        return {}
    at = payload.at
    rows = text_table(payload)
    require(len(rows) % 2 == 0, "CountMismatch", at)
    for i in range(2, len(rows), 2):
        require(rows[i - 2].bytes() < rows[i].bytes(), "KeyOrder", rows[i].at)
    return {rows[i].text(): rows[i + 1].text() for i in range(0, len(rows), 2)}


def keyed(payload: Cursor | None, activations: range) -> Iterator[tuple[int, Cursor]]:
    """Each row, whole, with the number of its tensor."""
    previous = -1
    for row in table(payload):
        (number,) = Cursor(row.file, row.at, row.end).take("I")
        require(number in activations, "BadIndex", row.at)
        require(number > previous, "KeyOrder", row.at)
        previous = number
        yield number, row


def read_labels(payload: Cursor | None, activations: range) -> dict[int, list[str]]:
    labels = {}
    for number, row in keyed(payload, activations):
        row.take("I")
        labels[number] = [label.text() for label in text_table(row)]
    return labels


def read_contracts(payload: Cursor | None, activations: range, tensors: list[Tensor]) -> dict[int, Contract]:
    contracts = {}
    for number, row in keyed(payload, activations):
        at = row.at
        _, layout, color, resize, fill = row.take("IHHHB")
        normalizations = row.rest("ff")
        channels, shape = len(normalizations), tensors[number].shape
        if layout in CHANNEL_AXIS_OF_LAYOUT:
            is_one_image = len(shape) == 4 and shape[0] == 1
            require(is_one_image and shape[CHANNEL_AXIS_OF_LAYOUT[layout]] == channels, "BadContract", at)
        require(CHANNELS_OF_COLOR.get(color, channels) == channels, "BadContract", at)
        require(all(math.isfinite(value) for pair in normalizations for value in pair), "BadContract", at)
        contracts[number] = Contract(layout, color, resize, fill, normalizations)
    return contracts


def read_self_test(payload: Cursor | None, activations: range, tensors: list[Tensor]) -> SelfTest | None:
    if payload is None:
        return None
    (seed,) = payload.take("I")
    checks = {}
    for number, row in keyed(payload, activations):
        at, tensor = row.at, tensors[number]
        _, checksum, tolerance = row.take("IIf")
        samples = [sample for (sample,) in row.rest("f")]
        require(math.isfinite(tolerance) and math.copysign(1, tolerance) > 0, "BadSelfTest", at)
        if samples:
            can_be_sampled = tensor.element.name in ("f32", "i8", "u8") and len(samples) <= tensor.count
            require(can_be_sampled and checksum == 0, "BadSelfTest", at)
        else:
            require(tolerance == 0, "BadSelfTest", at)
        checks[number] = Check(checksum, tolerance, samples)
    return SelfTest(seed, checks)


def read_signature(payload: Cursor | None) -> Signature | None:
    if payload is None:
        return None
    require(len(payload) == 78, "BadRow", payload.at)
    return Signature(*payload.take("H8sI64s"))
