"""Graphs and nodes (graphs.md), but for each operator's conditions on its inputs, parameters and output."""

from dataclasses import dataclass
from typing import Any

from binary import Cursor, require, table
from container import Container
from operators import OPERATORS, codes_are_known, read_parameters
from tensors import MAX_ARENA_BYTES

MAX_GRAPH_INPUTS = 64


@dataclass
class Node:
    operator: str
    inputs: tuple[int, ...]
    parameters: dict[str, Any]


@dataclass
class Graph:
    name: str
    inputs: range
    #: Each node, by the number of the tensor that it writes.
    nodes: dict[int, Node]
    outputs: tuple[int, ...]
    arena_len: int

    @property
    def activations(self) -> range:
        return range(self.inputs.start, self.inputs.stop + len(self.nodes))


def read_graphs(container: Container, activations: range) -> list[Graph]:
    node_rows = table(container.payload("nodes"))
    graphs: list[Graph] = []
    next_tensor, next_node = activations.start, 0
    for row in table(container.payload("graphs")):
        at = row.at
        first_tensor, first_node, input_count, node_count, output_count, arena_len = row.take("6I")
        outputs = row.take(f"{output_count}I")
        name = row.text()
        require(not graphs or graphs[-1].name.encode() < row.bytes(), "KeyOrder", row.at)
        require(input_count <= MAX_GRAPH_INPUTS, "TooManyInputs", at + 8)
        require(arena_len <= MAX_ARENA_BYTES, "TensorTooLarge", at + 20)
        require((first_tensor, first_node) == (next_tensor, next_node), "BadGraph", at)
        next_tensor += input_count + node_count
        next_node += node_count
        require(next_tensor <= activations.stop and next_node <= len(node_rows), "BadGraph", at + 12)
        require(outputs, "BadGraph", at + 16)
        own = range(first_tensor, next_tensor)
        for i, output in enumerate(outputs):
            require(output in own, "BadIndex", at + 24 + 4 * i)
        written = zip(own[input_count:], node_rows[first_node:next_node], strict=True)
        nodes = {output: read_node(node, output, activations.start, own) for output, node in written}
        graphs.append(Graph(name, own[:input_count], nodes, outputs, arena_len))
    require(next_tensor == activations.stop, "BadGraph", container.array("plan").at)
    require(next_node == len(node_rows), "BadGraph", container.array("nodes").at + 4)
    return graphs


def read_node(row: Cursor, output: int, constants: int, own: range) -> Node:
    at = row.at
    code, input_count = row.take("HH")
    inputs = row.take(f"{input_count}I")
    require(code in OPERATORS, "UnknownOperator", at)
    operator = OPERATORS[code]
    parameters = read_parameters(operator, row, at)
    for i, number in enumerate(inputs):
        require(number < constants or number in own, "BadIndex", at + 4 + 4 * i)
        require(number < output, "ReadBeforeWrite", at + 4 + 4 * i)
    require(input_count >= 1 if operator.inputs is None else input_count == operator.inputs, "BadArity", at)
    require(codes_are_known(parameters), "UnknownFunction", at)
    return Node(operator.name, inputs, parameters)
