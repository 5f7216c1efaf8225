"""Lists what a file holds, in the form of `contents.tsv` (vectors/README.md)."""

import struct
import zlib
from collections.abc import Iterator

from model import Model


def contents(model: Model) -> list[str]:
    return ["\t".join(cell(value) for value in row) for row in rows(model)]


def rows(model: Model) -> Iterator[tuple[object, ...]]:
    header = model.container.header
    yield "header", f"1.{header.minor}", header.alignment
    for record in model.container.unknown:
        yield "record", *record
    names = {number: name for name, number in model.names.items()}
    for number, tensor in enumerate(model.tensors):
        data = "-" if tensor.values is None else zlib.crc32(struct.pack(f"<{tensor.count}d", *tensor.values))
        ty = tensor.element.name, tensor.shape, tensor.channel_axis, tensor.quantizations
        yield "tensor", number, names.get(number, ""), *ty, data
    for graph in model.graphs:
        yield "graph", graph.name, list(graph.inputs), graph.outputs, graph.arena_len
        for number, node in graph.nodes.items():
            yield "node", number, node.operator, node.inputs, list(node.parameters.values())
    for kind, pairs in ("provenance", model.provenance), ("metadata", model.metadata):
        for key, value in pairs.items():
            yield kind, key, value
    for number, labels in model.labels.items():
        yield "labels", number, "\t".join(labels)
    for number, contract in model.contracts.items():
        yield "contract", number, contract[:4], contract.normalizations
    if model.self_test:
        yield "seed", model.self_test.seed
        for number, check in model.self_test.checks.items():
            yield "check", number, (check.checksum, check.tolerance), check.samples
    if model.signature:
        yield "signature", *model.signature


def cell(value: object) -> str:
    match value:
        case list() | tuple():
            return " ".join(cell(item) for item in value)
        case float():
            return "0x" + struct.pack(">f", value).hex()
        case bytes():
            return value.hex()
        case _:
            return str(value)
