"""Where Debian keeps the reference BLAS and its testers."""

import sysconfig
from pathlib import Path

from support import runtimes


def folder():
    path = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "blas"
    if not (path / "xblat3d").exists():
        runtimes.unavailable("libblas-test is not installed: run scripts/setup --tests")
    return path
