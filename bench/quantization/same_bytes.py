"""Checks that a model quantised by `cbm` gives the same bytes on this machine, an emulated STM32 and qemu-aarch64."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from quantizers import Cbm, call, digits, on_mcu

QEMU = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"]


def is_same_everywhere(cbm: Cbm, aarch64_cbm: Path, precision: str) -> bool:
    source, pixels, _ = digits()
    flags: list[str | Path] = ["--quantize", precision, "--calibrate", cbm.saved(pixels[:100])]
    for_mcu, for_arm = (cbm.convert(source, *flags, "--target", target) for target in ("stm32f405", "rk3588"))
    # Between two digits, so that the scores are not all 0 or 1.
    x = (pixels[100:101] + pixels[101:102]) / 2
    (wanted,) = cbm.run(cbm.convert(source, *flags), [x])
    files: list[str | Path] = ["--input", cbm.saved(x), "--output-dir", cbm.work]

    def is_same(where: str) -> bool:
        path = cbm.work / "output0.npy"
        same = bool(np.load(path).tobytes() == wanted.tobytes())
        path.unlink()
        print(f"{precision} on {where}: {'the same bytes' if same else 'DIFFERENT BYTES'}")
        return same

    (cbm.work / "output0.npy").unlink()
    on_mcu(for_mcu, "stm32f405", *files)
    results = [is_same("the emulated STM32F405")]
    for model, packed_for in [(for_arm, "rk3588"), (for_mcu, "stm32f405")]:
        call(*QEMU, aarch64_cbm, "run", model, *files)
        results.append(is_same(f"qemu-aarch64, packed for {packed_for}"))
        # The self-test also compares the logits, which the softmax hides most of.
        call(*QEMU, aarch64_cbm, "validate", model)
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cbm", type=Path, help="the cbm binary")
    parser.add_argument("aarch64_cbm", type=Path, help="the same, built for aarch64-unknown-linux-gnu")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        cbm = Cbm(args.cbm.resolve(), Path(work))
        results = [is_same_everywhere(cbm, args.aarch64_cbm.resolve(), precision) for precision in ("int8", "int4")]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
