"""The GPUs that the tests pose as. With KERNELS_SWEEP=1 a test takes all, and else a few."""

import os

from support.nvidia.compiler import ARCHITECTURES

SWEEP = bool(os.environ.get("KERNELS_SWEEP"))
GPUS = [f"{name}:{driver}" for driver, names in ARCHITECTURES.items() for name in names]
