"""Tensors, their elements and their names (tensors.md)."""

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

from binary import Cursor, require, table, text_table
from container import Container

MAX_RANK = 8
MAX_ARENA_BYTES = 2147483632
NO_BLOB = 0xFFFFFFFF
PLAIN, BLOCKED = 0, 1


class Element(NamedTuple):
    name: str
    bits: int
    layout: str
    zero_points: range = range(0)


ELEMENTS = {
    1: Element("f32", 32, "f"),
    2: Element("f16", 16, "e"),
    3: Element("bf16", 16, "H"),
    4: Element("f64", 64, "d"),
    5: Element("i4", 4, "B", range(-8, 8)),
    6: Element("i8", 8, "b", range(-128, 128)),
    7: Element("i16", 16, "h", range(-(2**15), 2**15)),
    8: Element("i32", 32, "i", range(-(2**31), 2**31)),
    9: Element("i64", 64, "q"),
    10: Element("u8", 8, "B", range(256)),
    11: Element("u16", 16, "H", range(2**16)),
    12: Element("u32", 32, "I"),
    13: Element("u64", 64, "Q"),
    14: Element("bool", 8, "?"),
}


@dataclass
class Tensor:
    element: Element
    shape: tuple[int, ...]
    channel_axis: int
    quantizations: list[tuple[float, int]]
    tile: tuple[int, int] | None = None
    #: A constant's elements in row-major order; `None` for an activation.
    values: list[float] | None = None

    @property
    def count(self) -> int:
        return math.prod(self.shape)


def read_tensors(container: Container, activations: int) -> list[Tensor]:
    rows = table(container.payload("tensors"))
    require(activations <= len(rows), "CountMismatch", container.array("plan").at)
    constants = len(rows) - activations
    return [read_tensor(row, container.blobs, number < constants) for number, row in enumerate(rows)]


def read_tensor(row: Cursor, blobs: list[bytes], constant: bool) -> Tensor:
    at = row.at
    code, rank, axis, blob, packing, tile_rows, tile_columns = row.take("HBBIHBB")
    require(code in ELEMENTS, "UnknownElementType", at)
    require(rank <= MAX_RANK, "RankTooHigh", at + 2)
    element, shape = ELEMENTS[code], row.take(f"{rank}I")
    tensor = Tensor(element, shape, axis, read_quantizations(row, element, shape, axis, at + 3))
    if not constant:
        unstored = (blob, packing, tile_rows, tile_columns) == (NO_BLOB, PLAIN, 0, 0)
        simple = element.name != "i4" and tensor.count > 0 and len(tensor.quantizations) <= 1
        require(unstored and simple, "BadActivation", at)
        require(tensor.count * element.bits // 8 <= MAX_ARENA_BYTES, "TensorTooLarge", at)
        return tensor

    require(blob < len(blobs), "BadIndex", at + 4)
    require(packing in (PLAIN, BLOCKED), "UnknownPacking", at + 8)
    if packing == PLAIN:
        require(tile_rows == tile_columns == 0, "BadPacking", at + 8)
        stored = tensor.count
    else:
        require(tile_rows and tile_columns and rank >= 2, "BadPacking", at + 8)
        tensor.tile = (tile_rows, tile_columns)
        padded = round_up(shape[0], tile_rows), round_up(math.prod(shape[1:]), tile_columns)
        require(max(padded) < 2**32, "BadPacking", at + 8)
        stored = math.prod(padded)
    require(len(blobs[blob]) == (stored * element.bits + 7) // 8, "LengthMismatch", at)
    tensor.values = unpack(tensor, decode(element, blobs[blob]))
    return tensor


def read_quantizations(
    rest: Cursor, element: Element, shape: tuple[int, ...], axis: int, axis_at: int
) -> list[tuple[float, int]]:
    first = rest.at
    found = [(scale, zero_point) for scale, zero_point in rest.rest("fi")]
    axis_suits = axis < len(shape) and shape[axis] == len(found) if len(found) > 1 else axis == 0
    require(axis_suits, "BadQuantization", axis_at)
    for i, (scale, zero_point) in enumerate(found):
        require(0 < scale < math.inf and zero_point in element.zero_points, "BadQuantization", first + 8 * i)
    return found


def round_up(size: int, block: int) -> int:
    return -(-size // block) * block


def decode(element: Element, data: bytes) -> list[float]:
    """The elements in the order in which they are stored."""
    values = [value for (value,) in struct.iter_unpack("<" + element.layout, data)]
    if element.name == "i4":
        return [(half ^ 8) - 8 for byte in values for half in (byte & 15, byte >> 4)]
    if element.name == "bf16":
        return [struct.unpack("<f", struct.pack("<I", bits << 16))[0] for bits in values]
    return values


def unpack(tensor: Tensor, stored: list[float]) -> list[float]:
    if tensor.tile is None or tensor.count == 0:
        return stored[: tensor.count]
    r, c = tensor.tile
    columns = math.prod(tensor.shape[1:])
    tiles_across = round_up(columns, c) // c
    return [
        stored[((m // r * tiles_across + k // c) * r + m % r) * c + k % c]
        for m in range(tensor.shape[0])
        for k in range(columns)
    ]


def read_names(payload: Cursor | None, tensor_count: int) -> dict[str, int]:
    """The number of each tensor that has a name."""
    if payload is None:
        return {}
    at = payload.at
    index = payload.counted()
    table_at = payload.at
    rows = text_table(payload)
    require(len(rows) == tensor_count, "CountMismatch", table_at)
    require(len(index) == sum(1 for row in rows if row), "CountMismatch", at)
    previous = b""
    for i, number in enumerate(index):
        require(number < tensor_count, "BadIndex", at + 4 + 4 * i)
        require(rows[number].bytes() > previous, "KeyOrder", at + 4 + 4 * i)
        previous = rows[number].bytes()
    return {rows[number].text(): number for number in index}
