"""A whole file, decoded and checked."""

from annotations import read_contracts, read_labels, read_pairs, read_self_test, read_signature
from container import Container
from graphs import read_graphs
from plan import check_plan, read_entries
from tensors import read_names, read_tensors


class Model:
    """Raises `Refusal` if the file breaks a rule."""

    def __init__(self, file: bytes) -> None:
        self.container = container = Container(file)
        entries = read_entries(container.array("plan"))
        self.tensors = read_tensors(container, len(entries))
        activations = range(len(self.tensors) - len(entries), len(self.tensors))
        self.plan = dict(zip(activations, entries, strict=True))
        self.graphs = read_graphs(container, activations)
        for graph in self.graphs:
            check_plan(graph, self.tensors, self.plan)
        self.names = read_names(container.payload("names"), len(self.tensors))
        self.provenance = read_pairs(container.payload("provenance"))
        self.metadata = read_pairs(container.payload("metadata"))
        self.labels = read_labels(container.payload("labels"), activations)
        self.contracts = read_contracts(container.payload("contracts"), activations, self.tensors)
        self.self_test = read_self_test(container.payload("self_test"), activations, self.tensors)
        self.signature = read_signature(container.payload("signature"))
