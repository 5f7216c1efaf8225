"""Each operator's number of inputs and the layout of its parameters (operators.md, quantized.md)."""

import struct
from typing import Any, NamedTuple

from binary import Cursor, require

# A struct is its fields in order, each with a layout in the notation of `struct`.
Fields = dict[str, str]

ALONG = {"axis": "B"}
AXES = {"first": "B", "count": "B"}
ACTIVATION = {"activation": "H", "alpha": "f", "beta": "f"}
WINDOW = {"stride": "2H", "dilation": "2H", "pad_before": "2H", "pad_after": "2H"}
POOL = WINDOW | {"size": "2H"}
CLAMP = {"clamp": "2b"}
RESCALE = {"output": "ib"}
QDENSE = {"weight_zero_point": "b", "adds_pairs": "B"} | CLAMP

# The known codes of each field that holds a function or a mode.
CODE_LISTS = {
    "activation": range(32),
    "binary": range(1, 11),
    "comparison": range(1, 5),
    "reduce": range(1, 6),
    "mode": range(5),
    "rounding": range(2),
}


class Operator(NamedTuple):
    name: str
    #: `None` for one or more.
    inputs: int | None
    fields: Fields
    #: The layout that repeats to the end of the row, if any.
    tail: str = ""


OPERATORS = {
    0x01: Operator("Reshape", 1, {}, "I"),
    0x02: Operator("Transpose", 1, {}, "B"),
    0x03: Operator("Slice", 1, {}, "IiI"),
    0x04: Operator("Concat", None, ALONG),
    0x05: Operator("Pad", 1, {"mode": "H", "value": "8B"}, "II"),
    0x06: Operator("Gather", 2, ALONG),
    0x10: Operator("Cast", 1, {"to": "H"}),
    0x11: Operator("Quantize", 1, {"to": "H", "rounding": "H"}),
    0x12: Operator("Dequantize", 1, {}),
    0x13: Operator("Lookup", 2, {}),
    0x14: Operator("Unary", 1, ACTIVATION),
    0x15: Operator("Binary", 2, {"binary": "H"} | ACTIVATION),
    0x16: Operator("Compare", 2, {"comparison": "H"}),
    0x17: Operator("Select", 3, {}),
    0x18: Operator("Reduce", 1, {"reduce": "H"} | AXES),
    0x19: Operator("ArgMax", 1, ALONG | {"smallest": "B", "last": "B"}),
    0x20: Operator("Conv", 3, WINDOW | {"groups": "I"} | ACTIVATION),
    0x21: Operator("Dense", 3, ACTIVATION),
    0x22: Operator("MatMul", 2, {}),
    0x23: Operator("MaxPool", 1, POOL),
    0x24: Operator("AveragePool", 1, POOL),
    0x25: Operator("Softmax", 1, ALONG | {"log": "B"}),
    0x26: Operator("Interpolate", 3, ALONG),
    0x40: Operator("QConv", 4, WINDOW | {"groups": "I"} | QDENSE, "b"),
    0x41: Operator("QDense", 4, QDENSE, "b"),
    0x42: Operator("QMaxPool", 1, POOL),
    0x43: Operator("QAveragePool", 1, POOL),
    0x44: Operator("QSoftmax", 1, RESCALE),
    0x45: Operator("QAdd", 2, {"a": "ib", "b": "ib"} | RESCALE | CLAMP | {"subtract": "B"}),
    0x46: Operator("QMul", 2, RESCALE | CLAMP),
    0x47: Operator("QSum", 1, AXES | RESCALE),
    0x48: Operator("QBilinear", 3, {}),
}


def read_parameters(operator: Operator, rest: Cursor, row: int) -> dict[str, Any]:
    """The parameters by name, with any repeated ones as `tail`, if there are any."""
    spare = len(rest) - struct.calcsize("<" + "".join(operator.fields.values()))
    fits = spare >= 0 and spare % struct.calcsize("<" + operator.tail) == 0 if operator.tail else spare == 0
    require(fits, "BadRow", row)
    parameters = {name: unwrap(rest.take(layout)) for name, layout in operator.fields.items()}
    if spare:
        parameters["tail"] = [unwrap(item) for item in rest.rest(operator.tail)]
    return parameters


def codes_are_known(parameters: dict[str, Any]) -> bool:
    return all(parameters[name] in codes for name, codes in CODE_LISTS.items() if name in parameters)


def unwrap(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values
