"""Checks that each int8 TFLite model of the corpus is smaller as a .cbm file."""

import sys
from pathlib import Path

from cbm_command import WrongError, all_right, parser_for

MOST_BYTES = {"kws": 33_000}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("corpus", type=Path)
    args = parser.parse_args()

    def check(source: Path) -> None:
        with args.cbm.converted(source) as model:
            size, name = model.stat().st_size, source.parent.name
        print(f"{name:24}{size:>10,} bytes, from {source.stat().st_size:>10,}")
        if size > MOST_BYTES.get(name, source.stat().st_size - 1):
            raise WrongError("the file is too large")

    sources = [path for path in sorted(args.corpus.glob("*/model.tflite")) if "f32" not in path.parent.name]
    return 0 if all_right(check, ((path.parent.name, path) for path in sources)) else 1


if __name__ == "__main__":
    sys.exit(main())
