"""The header, the records and the blobs (container.md)."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from binary import Cursor, require

MAGIC = b"\x89CBM\r\n\x1a\n"
MAX_METADATA_BYTES = 1 << 28
MAX_RECORDS = 4096
MUST_UNDERSTAND = 1
SAFE_TO_COPY = 2
KINDS = {
    0x01: ("blobs", MUST_UNDERSTAND),
    0x02: ("tensors", MUST_UNDERSTAND),
    0x03: ("graphs", MUST_UNDERSTAND),
    0x04: ("nodes", MUST_UNDERSTAND),
    0x05: ("plan", MUST_UNDERSTAND),
    0x10: ("names", 0),
    0x11: ("provenance", SAFE_TO_COPY),
    0x12: ("metadata", SAFE_TO_COPY),
    0x13: ("labels", 0),
    0x14: ("contracts", 0),
    0x15: ("self_test", 0),
    0x16: ("signature", 0),
}


@dataclass
class Header:
    minor: int
    header_len: int
    alignment: int
    metadata_len: int
    file_len: int

    def align(self, offset: int) -> int:
        return -(-offset // self.alignment) * self.alignment


class UnknownRecord(NamedTuple):
    kind: int
    flags: int
    payload: bytes


class Container:
    """A file whose header, record heads and blobs are valid."""

    def __init__(self, file: bytes) -> None:
        self.file = file
        self.header = read_header(file)
        self.records: dict[str, tuple[int, int]] = {}
        self.unknown: list[UnknownRecord] = []
        self._read_records()
        self.blobs = self._read_blobs()

    def payload(self, name: str) -> Cursor | None:
        return Cursor(self.file, *self.records[name]) if name in self.records else None

    def array(self, name: str) -> Cursor:
        """The payload of a record that is an array, and so is empty if the record is absent."""
        return Cursor(self.file, *self.records.get(name, (0, 0)))

    def _read_records(self) -> None:
        rest = Cursor(self.file, self.header.header_len, self.header.metadata_len)
        last_known = 0
        while rest:
            head = rest.at
            require(len(rest) >= 12, "RecordOverrun", head)
            kind, flags, length = rest.take("HHQ")
            require(length <= len(rest), "RecordOverrun", head)
            require(len(self.records) + len(self.unknown) < MAX_RECORDS, "TooManyRecords", head)
            start, end = rest.at, rest.at + length
            rest.at = end
            if kind in KINDS:
                name, its_flags = KINDS[kind]
                require(flags == its_flags, "BadRecordFlags", head + 2)
                require(kind > last_known, "RecordOrder", head)
                last_known = kind
                self.records[name] = (start, end)
            else:
                require(not flags & MUST_UNDERSTAND, "UnknownRecord", head)
                require(flags >> 2 == 0, "BadRecordFlags", head + 2)
                self.unknown.append(UnknownRecord(kind, flags, self.file[start:end]))

    def _read_blobs(self) -> list[bytes]:
        payload = self.array("blobs")
        first = payload.at
        entries = payload.rest("QQI")
        expected = self.header.align(self.header.metadata_len)
        for i, (offset, length, _) in enumerate(entries):
            require(offset == expected, "BadBlobLayout", first + 20 * i)
            require(offset + length <= self.header.file_len, "BadBlobLayout", first + 20 * i + 8)
            expected = self.header.align(offset + length)
        require(expected == self.header.file_len, "BadBlobLayout", 32)
        for offset, length, checksum in entries:
            end = offset + self.header.align(length)
            require(zlib.crc32(self.file[offset:end]) == checksum, "DataChecksum", offset)
            require_zeros(self.file, offset + length, end)
        return [self.file[offset : offset + length] for offset, length, _ in entries]


def read_header(file: bytes) -> Header:
    for at, (found, wanted) in enumerate(zip(file, MAGIC, strict=False)):
        require(found == wanted, "TextModeDamage" if file[1:4] == b"CBM" else "NotCbm", at)
    require(len(file) >= 40, "Truncated", len(file))
    checksum, major, *fields = Cursor(file, 8, 40).take("IHHIIQQ")
    header = Header(*fields)
    require(major == 1, "UnsupportedVersion", 12)
    require(16 <= header.alignment <= 4096 and header.alignment.bit_count() == 1, "BadHeader", 20)
    require(header.header_len >= 40, "BadHeader", 16)
    require(header.header_len <= header.metadata_len <= header.file_len, "BadHeader", 24)
    require(header.metadata_len <= MAX_METADATA_BYTES, "MetadataTooLarge", 24)
    require(header.file_len % header.alignment == 0, "BadHeader", 32)
    require(len(file) >= header.file_len, "Truncated", len(file))
    data_start = header.align(header.metadata_len)
    require(zlib.crc32(file[12:data_start]) == checksum, "MetadataChecksum", 8)
    require_zeros(file, header.metadata_len, data_start)
    require(len(file) == header.file_len, "TrailingBytes", header.file_len)
    return header


def require_zeros(file: bytes, start: int, end: int) -> None:
    for at in range(start, end):
        require(file[at] == 0, "NonZeroPadding", at)
