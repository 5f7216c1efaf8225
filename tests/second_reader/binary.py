"""Refusals, and the structs, arrays, tables and text that every record is made of (container.md)."""

import struct
from typing import Any


class Refusal(Exception):
    """A broken rule: the error's name in errors.md, and the place reported."""

    def __init__(self, error: str, offset: int) -> None:
        super().__init__(f"{error} at {offset}")
        self.error = error
        self.offset = offset


def require(holds: object, error: str, offset: int) -> None:
    if not holds:
        raise Refusal(error, offset)


class Cursor:
    """The bytes of a file from `at` to `end`, consumed from the front. Layouts are in the notation of `struct`."""

    def __init__(self, file: bytes, at: int, end: int) -> None:
        self.file = file
        self.at = at
        self.end = end

    def __len__(self) -> int:
        return self.end - self.at

    def bytes(self) -> bytes:
        return self.file[self.at : self.end]

    def take(self, layout: str) -> tuple[Any, ...]:
        size = struct.calcsize("<" + layout)
        require(size <= len(self), "BadRow", self.at)
        self.at += size
        return struct.unpack_from("<" + layout, self.file, self.at - size)

    def rest(self, layout: str) -> list[tuple[Any, ...]]:
        """An array that fills the remaining bytes."""
        count, spare = divmod(len(self), struct.calcsize("<" + layout))
        require(spare == 0, "BadRow", self.at)
        return [self.take(layout) for _ in range(count)]

    def counted(self) -> tuple[int, ...]:
        """A `u32` count, and that many `u32`s."""
        at = self.at
        require(len(self) >= 4, "BadTable", at)
        (count,) = self.take("I")
        require(4 * count <= len(self), "BadTable", at)
        return self.take(f"{count}I")

    def text(self) -> str:
        try:
            return self.bytes().decode()
        except UnicodeDecodeError as error:
            raise Refusal("BadText", self.at + error.start) from None


def table(source: Cursor | None) -> list[Cursor]:
    """The rows of a table. An absent one has none."""
    if source is None:
        return []
    at = source.at
    ends = (0, *source.counted())
    for i in range(1, len(ends)):
        require(ends[i] >= ends[i - 1], "BadTable", at + 4 * i)
    require(ends[-1] == len(source), "BadTable", at)
    return [Cursor(source.file, source.at + ends[i - 1], source.at + ends[i]) for i in range(1, len(ends))]


def text_table(source: Cursor | None) -> list[Cursor]:
    """The rows of a table, each of them valid text."""
    if source is None:
        return []
    at = source.at
    rows = table(source)
    source.text()
    for i, row in enumerate(rows):
        splits_a_character = row.end < source.end and source.file[row.end] & 0xC0 == 0x80
        require(not splits_a_character, "BadText", at + 4 + 4 * i)
    return rows
