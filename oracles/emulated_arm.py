"""Checks that a corpus's int8 models give this machine's bytes on an emulated Cortex-A76 and Cortex-A53."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cbm_command import Array, WrongError, all_right, parser_for

CPUS = ["cortex-a76", "cortex-a53"]


def require_same_on(cpu: str, repeat: Path, model: Path, inputs: Sequence[Array], wanted: Sequence[Array]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{index}.bin" for index in range(len(inputs))]
        for array, file in zip(inputs, files, strict=True):
            array.tofile(file)
        qemu = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"]
        done = subprocess.run([*qemu, repeat, model, "1", *files], capture_output=True, check=False)
    if done.returncode or done.stdout != b"".join(array.tobytes() for array in wanted):
        raise WrongError(f"on a {cpu}: {done.stderr.decode() or 'the bytes differ'}")


def is_int8(source: Path) -> bool:
    """The corpus's float models are its ONNX files, apart from those in QDQ form, and those that say so."""
    name = source.parent.name
    return "qdq" in name or (source.suffix == ".tflite" and "f32" not in name)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("repeat", type=Path, help="the runtime's example, built for AArch64")
    parser.add_argument("corpus", type=Path)
    args = parser.parse_args()

    def check(source: Path) -> None:
        inputs = [np.load(path) for path in sorted(source.parent.glob("case0/input*.npy"))]
        with args.cbm.converted(source, "--target", "rk3588") as model:
            wanted = args.cbm.run(model, inputs)
            for cpu in CPUS:
                require_same_on(cpu, args.repeat, model, inputs, wanted)

    sources = filter(is_int8, sorted(args.corpus.glob("*/model.*")))
    cases = [(source.parent.name, source) for source in sources]
    return 0 if all_right(check, cases, shows_right=True) else 1


if __name__ == "__main__":
    sys.exit(main())
