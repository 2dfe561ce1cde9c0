"""The BLAS libraries that programs bring."""

import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from support import runtimes

SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
WHEELS = Path(sysconfig.get_path("platlib"))
DEPS = runtimes.ROOT / ".deps"
MKL = {"MKL_THREADING_LAYER": "GNU"}


@dataclass(frozen=True)
class Blas:
    pattern: Path
    name: str  # a pattern for what the statistics call it
    forms: tuple[str, ...] = ("{}_", "cblas_{}")  # of the names of its routines
    wide: bool = False  # it has 64-bit integers under its first form
    env: dict = field(default_factory=dict)

    @property
    def file(self):
        found = sorted(Path("/").glob(str(self.pattern.relative_to("/"))))
        if not found:
            runtimes.unavailable(f"there is no {self.pattern}: run scripts/setup --tests")
        return found[0]


NARROW, WIDE = r"OpenBLAS [\d.]+ \(\w+\)", r"OpenBLAS [\d.]+ \(\w+, 64-bit integers\)"
ALL = {
    "openblas": Blas(SYSTEM / "libopenblas.so.0", NARROW),
    "openblas64": Blas(DEPS / "openblas64/libopenblas64.so.0", WIDE, wide=True),
    "openblas-openmp": Blas(DEPS / "openblas-openmp/libopenblas.so.0", NARROW),
    "numpy": Blas(
        WHEELS / "numpy.libs/libscipy_openblas*",
        WIDE,
        ("scipy_{}_64_", "scipy_cblas_{}64_"),
        wide=True,
    ),
    "scipy": Blas(
        WHEELS / "scipy.libs/libscipy_openblas*", NARROW, ("scipy_{}_", "scipy_cblas_{}")
    ),
    "mkl": Blas(
        DEPS / "mkl/lib/libmkl_rt.so.3",
        r"MKL [\d.]+",
        ("{}_", "cblas_{}", "{}_64_", "cblas_{}_64"),
        env=MKL,
    ),
    "mkl-ilp64": Blas(
        DEPS / "mkl/lib/libmkl_rt.so.3",
        r"MKL [\d.]+ \(64-bit integers\)",
        wide=True,
        env=MKL | {"MKL_INTERFACE_LAYER": "ILP64"},
    ),
    "reference": Blas(SYSTEM / "blas/libblas.so.3", r"libblas\.so[\d.]+"),
    "gsl": Blas(SYSTEM / "libgslcblas.so.0", r"libgslcblas\.so[\d.]+", ("cblas_{}",)),
}

# For a Python program: the files of the libraries that are mapped and have a BLAS's name.
MAPPED = """
def mapped():
    import re
    return sorted(set(re.findall(r"/\\S*/lib(?:\\w*openblas|blas|mkl_rt|gslcblas)\\S*",
                                 open("/proc/self/maps").read())))
"""
