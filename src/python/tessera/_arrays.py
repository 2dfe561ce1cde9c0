"""Turns what a caller passes into arrays that the library can use, copying only where it must."""

import sys
from typing import Any

import numpy as np

from . import _core
from ._types import Array, DType, bfloat16

_DLPACK_HOST_DEVICES = (1, 3, 11)  # the CPU, and the pinned memory of CUDA and ROCm


def _check_bare(operand: Any) -> None:
    """Refuses what would mean something else as a plain array."""
    kind = type(operand)
    # Looking into numpy.ma would import it.
    if isinstance(operand, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError(
            f"a {kind.__name__} would lose its mask; pass x.filled(0), or x.data for every element"
        )
    if _has_own_rules(operand) and (hasattr(kind, "unit") or hasattr(kind, "units")):
        raise TypeError(f"a {kind.__name__} would lose its unit; pass its bare values")


def _has_own_rules(operand: Any) -> bool:
    """Whether NumPy leaves arithmetic on it to its class, as for those of pandas and xarray."""
    plain = np.ndarray.__array_ufunc__
    return getattr(type(operand), "__array_ufunc__", plain) not in (plain, None)


def check_labels(first: Any, first_axis: int, second: Any, second_axis: int) -> None:
    """Elements meet by position, so the labels of two axes that meet must be in the same order."""
    if not (_has_own_rules(first) and _has_own_rules(second)):
        return
    names = f"a {type(first).__name__} and a {type(second).__name__}"
    if not (hasattr(first, "axes") and hasattr(second, "axes")):
        raise TypeError(f"{names} have rules of their own; pass numpy.asarray of each")
    if not first.axes[first_axis].equals(second.axes[second_axis]):
        raise TypeError(
            f"the labels of {names} differ where they meet; bring them into one order, as in "
            "b.loc[a.columns], or pass numpy.asarray of each to go by position"
        )


def as_array(operand: Any) -> Array:
    if type(operand) is np.ndarray:
        return operand
    _check_bare(operand)
    if isinstance(operand, np.ndarray) or not hasattr(operand, "__dlpack__"):
        return np.asarray(operand)
    return view_of_tensor(operand)


def view_of_tensor(tensor: Any) -> Array:
    if tensor.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
        where = getattr(tensor, "device", "another device")
        raise ValueError(f"a tensor is on {where}; move it to the CPU first")
    # PyTorch may conjugate or negate by a flag, which DLPack cannot carry.
    if hasattr(tensor, "resolve_neg"):
        tensor = tensor.resolve_conj().resolve_neg()
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = tensor.__dlpack__()
    view, is_bfloat16 = _core.view_of_tensor(capsule)
    # What NumPy cannot read, it wraps whole as one object.
    if view.dtype == object:
        raise TypeError(f"a tensor holds {getattr(tensor, 'dtype', 'a type')}, which NumPy lacks")
    return view.view(bfloat16()) if is_bfloat16 else view


def as_output(out: Any) -> Array:
    if hasattr(out, "resolve_neg") and (out.is_conj() or out.is_neg()):
        raise ValueError("out is a conjugated or negated view; give a plain tensor")
    if not isinstance(out, np.ndarray) and not hasattr(out, "__dlpack__"):
        raise TypeError(f"out is a {type(out).__name__}, but must be an array or a tensor")
    array = as_array(out)
    if not array.flags.writeable:
        raise ValueError("output array is read-only")
    return array


def as_rows(value: Array | complex, dtype: DType) -> Array:
    return np.atleast_2d(value if isinstance(value, np.ndarray) else np.array(value, dtype))


def is_bias_by_row(shape: tuple[int, ...], rows: int, columns: int) -> bool:
    """Whether a bias has a value for each row of a product, rather than for each column."""
    by_row = shape not in ((columns,), (1, columns))
    if by_row and shape != (rows, 1):
        raise ValueError(f"bias has the shape {shape}, but must have ({columns},) or ({rows}, 1)")
    return by_row


def without_repeats(stack: Array) -> Array:
    """A view that has each matrix once, where the stack was broadcast."""
    if 0 not in stack.strides[:-2]:
        return stack
    return stack[tuple(slice(None if stride else 1) for stride in stack.strides[:-2])]


def lies_by_columns(stack: Array) -> bool:
    return min(stack.shape[-2:]) > 1 and 0 < abs(stack.strides[-2]) < abs(stack.strides[-1])


def packed_copy(stack: Array, dtype: DType, by_columns: bool) -> Array:
    """A copy in which each matrix is contiguous."""
    return stack.mT.astype(dtype, order="C").mT if by_columns else stack.astype(dtype, order="C")


def for_blas(stack: Array, dtype: DType) -> Array:
    """The stack itself if the library can read it as `dtype`, or else a copy that broadcasts."""
    if stack.dtype == dtype and _core.fits_blas(stack):
        return stack
    return packed_copy(without_repeats(stack), dtype, lies_by_columns(stack))


def for_layout(matrix: Array, dtype: DType, by_columns: bool) -> Array:
    """The same for a single matrix that must have the given layout."""
    lines = matrix.T if by_columns else matrix
    if (
        matrix.dtype == dtype
        and lines.strides[1] == dtype.itemsize
        and lines.strides[0] >= lines.shape[1] * dtype.itemsize
        and _core.fits_blas(matrix)
    ):
        return matrix
    return packed_copy(matrix, dtype, by_columns)
