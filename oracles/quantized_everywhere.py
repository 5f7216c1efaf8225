"""Checks that a model quantised by `cbm` gives the same bytes on this machine, an emulated STM32 and emulated Arm64."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cbm_command import all_right, parser_for, require_same
from digits import DIGITS, held_out
from emulated_arm import CPUS, require_same_on


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("repeat", type=Path, help="the runtime's example, built for AArch64")
    parser.add_argument("xtask", type=Path, help="the xtask binary")
    args = parser.parse_args()
    pixels = held_out()["inputs"]
    # Between two digits, so that the scores are not all 0 or 1.
    x = (pixels[100:101] + pixels[101:102]) / 2

    def check(precision: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            np.save(work / "samples.npy", pixels[:100])
            np.save(work / "x.npy", x)
            models = {target: work / f"{target}.cbm" for target in ("generic", "rk3588", "stm32f405")}
            for target, model in models.items():
                flags = ["--quantize", precision, "--calibrate", work / "samples.npy", "--target", target]
                args.cbm.call("convert", DIGITS / "digits.onnx", "-o", model, *flags)
            wanted = args.cbm.run(models["generic"], [x])
            for cpu in CPUS:
                for model in models.values():
                    require_same_on(cpu, args.repeat, model, [x], wanted)
            on_board: list[str | Path] = ["--board", "stm32f405", "--input", work / "x.npy", "--output-dir", work]
            subprocess.run([args.xtask, "mcu", models["stm32f405"], *on_board], check=True)
            require_same([np.load(work / "output0.npy")], wanted)

    return 0 if all_right(check, [(precision, precision) for precision in ("int8", "int4")], shows_right=True) else 1


if __name__ == "__main__":
    sys.exit(main())
