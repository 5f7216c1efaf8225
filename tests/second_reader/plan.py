"""The memory plan (plan.md). It takes for granted that each node meets its operator's conditions."""

from dataclasses import dataclass

from binary import Cursor, require
from graphs import Graph, Node
from tensors import Tensor

ARENA_ALIGNMENT = 16
MAX_MEAN_LIFETIME = 1024
ELEMENTWISE = {"Cast", "Quantize", "Dequantize", "Lookup", "Unary", "Binary", "Compare", "Select", "QAdd", "QMul"}
CONVOLUTIONS = {"Conv", "QConv"}
WINDOWED = CONVOLUTIONS | {"MaxPool", "AveragePool", "QMaxPool", "QAveragePool"}


@dataclass
class Entry:
    at: int
    offset: int
    len: int
    pitch: int
    live_until: int
    scratch_offset: int
    scratch_len: int
    is_view: int


class Region:
    """An activation where the plan puts it."""

    def __init__(self, tensor: Tensor, entry: Entry) -> None:
        self.entry = entry
        self.offset, self.pitch, self.end = entry.offset, entry.pitch, entry.offset + entry.len
        self.shape = tensor.shape
        self.size = tensor.element.bits // 8
        self.row_bytes = self.size * (self.shape[-1] if self.shape else 1)
        self.rows = tensor.count * self.size // self.row_bytes
        self.dense = entry.len == self.rows * self.row_bytes

    def stride(self, axis: int) -> int:
        later_axes = len(self.shape) - 1 - axis
        if later_axes < 2:
            return self.pitch if later_axes else self.size
        return self.stride(axis + 1) * self.shape[axis + 1]

    def lies_in(self, whole: "Region", start: list[int]) -> bool:
        placed = self.offset == whole.offset + sum(index * whole.stride(axis) for axis, index in enumerate(start))
        return placed and all(n == 1 or self.stride(axis) == whole.stride(axis) for axis, n in enumerate(self.shape))

    def avoids(self, other: "Region") -> bool:
        low, high = (self, other) if self.offset <= other.offset else (other, self)
        column = (high.offset - low.offset) % low.pitch
        interleaved = low.pitch == high.pitch and low.row_bytes <= column <= low.pitch - high.row_bytes
        return low.end <= high.offset or interleaved

    def avoids_scratch(self, of: Entry) -> bool:
        return not of.scratch_len or self.end <= of.scratch_offset or of.scratch_offset + of.scratch_len <= self.offset


def read_entries(payload: Cursor) -> list[Entry]:
    first = payload.at
    return [Entry(first + 25 * i, *fields) for i, fields in enumerate(payload.rest("6IB"))]


def check_plan(graph: Graph, tensors: list[Tensor], entries: dict[int, Entry]) -> None:
    regions = {t: Region(tensors[t], entries[t]) for t in graph.activations}
    end = graph.activations.stop
    lifetimes = 0
    for t, region in regions.items():
        entry = region.entry
        check_placement(region, graph.arena_len)
        require(t <= entry.live_until <= end, "BadLifetime", entry.at + 12)
        lifetimes += entry.live_until - t
        require(lifetimes <= MAX_MEAN_LIFETIME * len(regions), "PlanTooDense", entry.at)
        if t in graph.inputs:
            aligned = region.dense and entry.offset % ARENA_ALIGNMENT == 0
            require(aligned and not entry.is_view and not entry.scratch_len, "BadPlacement", entry.at)
            require(entry.live_until >= graph.inputs[-1], "BadLifetime", entry.at + 12)
            continue
        for read in graph.nodes[t].inputs:
            if read in regions:
                require(entries[read].live_until >= t, "BadLifetime", entries[read].at + 12)
        if entry.is_view:
            require(entry.is_view == 1 and is_view(graph.nodes[t], region, regions), "BadView", entry.at)
    for t in graph.outputs:
        require(entries[t].live_until == end, "BadLifetime", entries[t].at + 12)
        require(regions[t].dense, "BadPlacement", entries[t].at)
    for t, live in regions.items():
        for s in range(t + 1, min(live.entry.live_until + 1, end)):
            step = entries[s]
            require(live.avoids_scratch(step), "LiveDataOverwritten", step.at + 16)
            if not step.is_view and not live.avoids(regions[s]):
                last_read = s == live.entry.live_until and s in graph.nodes and t in graph.nodes[s].inputs
                allowed = last_read and may_overlap(graph.nodes[s], t, live, regions[s], tensors)
                require(allowed, "LiveDataOverwritten", step.at)


def check_placement(region: Region, arena_len: int) -> None:
    entry = region.entry
    scratch_at = entry.at + 16
    require(region.end <= arena_len, "OutsideArena", entry.at)
    require(entry.scratch_offset + entry.scratch_len <= arena_len, "OutsideArena", scratch_at)
    aligned = entry.offset % region.size == entry.pitch % region.size == 0
    spans_its_rows = entry.len == (region.rows - 1) * entry.pitch + region.row_bytes
    require(aligned and entry.pitch >= region.row_bytes and spans_its_rows, "BadPlacement", entry.at)
    require(entry.scratch_offset % ARENA_ALIGNMENT == 0, "BadPlacement", scratch_at)
    require(entry.scratch_len or not entry.scratch_offset, "BadPlacement", scratch_at)
    require(region.avoids_scratch(entry), "LiveDataOverwritten", scratch_at)


def is_view(node: Node, output: Region, regions: dict[int, Region]) -> bool:
    if output.entry.scratch_len or any(number not in regions for number in node.inputs):
        return False
    x = regions[node.inputs[0]]
    if node.operator == "Reshape":
        same_rows = (x.row_bytes, x.pitch) == (output.row_bytes, output.pitch)
        return x.offset == output.offset and ((x.dense and output.dense) or same_rows)
    if node.operator == "Slice":
        spans = node.parameters.get("tail", [])
        return all(step == 1 for _, step, _ in spans) and output.lies_in(x, [start for start, _, _ in spans])
    if node.operator == "Concat":
        axis, start = node.parameters["axis"], [0] * len(output.shape)
        for part in (regions[number] for number in node.inputs):
            if not part.lies_in(output, start):
                return False
            start[axis] += part.shape[axis]
        return True
    return False


def may_overlap(node: Node, number: int, x: Region, y: Region, tensors: list[Tensor]) -> bool:
    if node.operator in ELEMENTWISE:
        return (x.shape, x.size, x.offset, x.pitch) == (y.shape, y.size, y.offset, y.pitch)
    if node.operator not in WINDOWED or number != node.inputs[0] or x.shape[0] != 1 or not (x.dense and y.dense):
        return False
    window = node.parameters
    pointwise = (
        node.operator in CONVOLUTIONS
        and window["groups"] == 1
        and tensors[node.inputs[1]].shape[1:3] == window["stride"] == window["dilation"] == (1, 1)
        and window["pad_before"] == window["pad_after"] == (0, 0)
    )
    x_lines, y_lines = (x.rows, y.rows) if pointwise else (x.shape[1], y.shape[1])
    x_line, y_line = x.entry.len // x_lines, y.entry.len // y_lines
    stride, pad = window["stride"][0], window["pad_before"][0]
    return all(x.offset - y.offset >= (i + 1) * y_line - max(0, i * stride - pad) * x_line for i in range(y_lines))
