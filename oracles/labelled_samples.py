"""Checks that a converted model gives the known outputs, byte for byte, on a whole stack of samples."""

import sys
from pathlib import Path

import numpy as np
from cbm_command import all_right, parser_for, require_same


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("inputs", type=np.load, help="an .npy file with the samples on its first axis")
    parser.add_argument("outputs", type=np.load)
    parser.add_argument("--target", default="generic")
    args = parser.parse_args()

    with args.cbm.converted(args.source, "--target", args.target) as model:

        def check(index: int) -> None:
            require_same(args.cbm.run(model, [args.inputs[index : index + 1]]), [args.outputs[index : index + 1]])

        is_right = all_right(check, ((f"sample {index}", index) for index in range(len(args.inputs))))
    return 0 if is_right and len(args.inputs) == len(args.outputs) else 1


if __name__ == "__main__":
    sys.exit(main())
