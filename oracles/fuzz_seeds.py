"""Writes small ONNX and TFLite models for the importers' fuzz targets to start from."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import onnx_graphs
import tflite_graphs
from onnx.backend.test.case.node import collect_testcases
from onnx_node_tests import as_array, with_constants
from tflite_steps import FLOAT_STEPS, SIGNED_STEPS

LARGEST = 6000


def onnx_models() -> Iterator[bytes]:
    for seed in range(400):
        graph = onnx_graphs.Graph(seed)
        yield graph.model(graph.grow(onnx_graphs.ALL_STEPS, 1 + seed % 4)).SerializeToString()
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        if case.model and case.data_sets and all(hasattr(value, "dtype") for value in case.data_sets[0][0]):
            yield with_constants(case.model, [as_array(value) for value in case.data_sets[0][0]], 1)


def tflite_models() -> Iterator[bytes]:
    for kind in get_args(tflite_graphs.Kind):
        for seed in range(300):
            yield tflite_graphs.Graph(seed, kind).grow(SIGNED_STEPS if "int" in kind else FLOAT_STEPS, 1 + seed % 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="gets a folder for each target")
    corpus = parser.parse_args().corpus
    for target, models in [("onnx", onnx_models()), ("tflite", tflite_models())]:
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for index, model in enumerate(model for model in models if len(model) <= LARGEST):
            (corpus / target / f"seed{index}").write_bytes(model)


if __name__ == "__main__":
    main()
