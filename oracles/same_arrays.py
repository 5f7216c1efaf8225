"""Checks that two .npy files hold the same array."""

import sys

import numpy as np
from cbm_command import require_same

if __name__ == "__main__":
    found, wanted = map(np.load, sys.argv[1:])
    require_same([found], [wanted])
