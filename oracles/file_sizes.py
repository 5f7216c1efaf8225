"""Checks that each int8 TFLite model of the corpus is smaller as a .cbm file."""

import sys
import tempfile
from pathlib import Path

from cbm_command import WrongError, parser_for, score

MOST_BYTES = {"kws": 33_000}


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("corpus", type=Path)
    args = parser.parse_args()

    def check(source: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            args.cbm.call("convert", source, "-o", Path(folder) / "model.cbm")
            size, name = (Path(folder) / "model.cbm").stat().st_size, source.parent.name
        print(f"{name:24}{size:>10,} bytes, from {source.stat().st_size:>10,}")
        if size > MOST_BYTES.get(name, source.stat().st_size - 1):
            raise WrongError("the file is too large")

    sources = [path for path in sorted(args.corpus.glob("*/model.tflite")) if "f32" not in path.parent.name]
    tally = score(check, ((path.parent.name, path) for path in sources), {"wrong", "refused"})
    return 0 if sources and tally["right"] == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
