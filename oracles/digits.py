"""The example model, and the samples that it was not trained on."""

from pathlib import Path

import numpy as np
from cbm_command import Array

DIGITS = Path(__file__).resolve().parents[1] / "examples/digits"


def held_out() -> dict[str, Array]:
    """The `pixels` and `labels` as they are stored, and the model's `inputs`."""
    samples = dict(np.load(DIGITS / "held-out.npz"))
    return samples | {"inputs": samples["pixels"].reshape(-1, 1, 8, 8).astype(np.float32) / 255}
