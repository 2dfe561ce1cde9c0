"""Matrix products and solves, shared among every OpenCL device and the host's cores.

`matmul`, `cholesky` and `solve` mean what NumPy's do. They run on a default engine, which the
TESSERA_ variables set up. An `Engine` has settings of its own, and makes resident matrices.
"""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from . import _core
from ._batcher import Batcher
from ._engine import Engine
from ._errors import BusyError, CancelledError, DeviceError
from ._matrix import Matrix
from ._resident import Factors, Kernel
from ._types import Activation, Operand

__version__ = _core.version()
__all__ = [
    "Batcher",
    "BusyError",
    "CancelledError",
    "DeviceError",
    "Engine",
    "Factors",
    "Kernel",
    "LinAlgError",
    "Matrix",
    "cholesky",
    "default_engine",
    "matmul",
    "solve",
]

for _class in (Batcher, BusyError, CancelledError, DeviceError, Engine, Factors, Kernel, Matrix):
    _class.__module__ = __name__

_default: Engine | None = None


def default_engine() -> Engine:
    """The engine of this module's functions. It is made on first use, and again once closed."""
    global _default
    if _default is None or _default._handle.closed:
        made = Engine()
        # Another thread may have made one meanwhile.
        if _default is None or _default._handle.closed:
            _default = made
    return _default


def _engine_for(*operands: object) -> Engine:
    for operand in operands:
        for item in operand if isinstance(operand, list | tuple) else [operand]:
            if type(item) is Matrix:
                return Engine._around(item._engine)
    return default_engine()


def matmul(
    a: Matrix | Sequence[Matrix] | Operand,
    b: Matrix | Sequence[Matrix] | Operand,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    bias: Matrix | Operand | None = None,
    activation: Activation | None = None,
) -> Any:
    """activation(a @ b + bias), where `@`, `out` and `dtype` are those of `numpy.matmul`."""
    if type(a) is type(b) is ndarray and out is dtype is bias is activation is None:
        return default_engine().matmul(a, b)
    return _engine_for(a, b, out).matmul(a, b, out, dtype=dtype, bias=bias, activation=activation)


def cholesky(a: Matrix | Operand, /, *, upper: bool = False) -> Any:
    """`numpy.linalg.cholesky`."""
    return _engine_for(a).cholesky(a, upper=upper)


def solve(a: Matrix | Operand, b: Matrix | Operand) -> Any:
    """`numpy.linalg.solve`."""
    return _engine_for(a, b).solve(a, b)
