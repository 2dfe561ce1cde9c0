"""numpy.matmul's rules for shapes and types, on top of the library's products."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arrays import as_array, as_output, check_labels, for_blas, is_bias_by_row, without_repeats
from ._types import (
    ACTIVATIONS,
    F32,
    F64,
    Activation,
    Array,
    DType,
    Operand,
    code_of,
    is_half,
    look_up,
    summed_in,
)

_EXACT_BITS = 53  # of the integers that a double holds


@functools.lru_cache(maxsize=1024)
def _result_type(a: DType, b: DType, out: DType | None, wanted: DType | None) -> DType:
    """NumPy's own answer, or its own error."""
    signature = {} if wanted is None else {"signature": (None, None, wanted)}
    return np.matmul.resolve_dtypes((a, b, out), **signature)[2]  # type: ignore[arg-type]


def _product(engine: _core.Engine, a: Array, b: Array, c: Array) -> Array:
    """C = A B in the type of C, which the library must be able to write."""
    code = code_of(c.dtype)
    _core.multiply(
        engine, code, for_blas(a, c.dtype), for_blas(b, c.dtype), c, code, 0, None, False
    )
    return c


def _bits(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0))).bit_length()


def _digits(integers: Array, bits: int, width: int) -> list[Array]:
    """The digits to the base 2^width, from the lowest. Only the highest has a sign."""
    if bits <= width:
        return [integers]
    wide = integers.astype(np.int64)
    *low, high = range(0, bits, width)
    return [(wide >> shift) & ((1 << width) - 1) for shift in low] + [wide >> high]


def _integer_product(engine: _core.Engine, a: Array, b: Array, c: Array) -> None:
    """Exact, and wrapping as in NumPy: it multiplies digits so short that no sum is rounded."""
    a, b = (without_repeats(operand).astype(c.dtype, copy=False) for operand in (a, b))
    room = _EXACT_BITS - a.shape[-1].bit_length()
    a_bits, b_bits = _bits(a), _bits(b)
    # An operand that is short enough leaves the rest of the room to the other.
    a_width = max(1, min(a_bits, max(room // 2, room - b_bits)))
    b_width = room - a_width
    b_digits = [for_blas(digit, F64) for digit in _digits(b, b_bits, b_width)]
    partial = np.empty(c.shape, F64)
    total = None
    for i, a_digit in enumerate(_digits(a, a_bits, a_width)):
        left = for_blas(a_digit, F64)
        for j, right in enumerate(b_digits):
            shift = i * a_width + j * b_width
            if shift < 8 * c.itemsize:
                term = _product(engine, left, right, partial).astype(np.int64)
                total = term if total is None else total + (term << shift)
    assert total is not None
    np.copyto(c, total, casting="unsafe")


def _bias_for(bias: Operand, shape: tuple[int, ...], dtype: DType) -> tuple[Array, bool]:
    """Its values in one run, and whether there is one for each row rather than each column."""
    values = as_array(bias)
    by_row = is_bias_by_row(values.shape, *shape[-2:])
    run = values.astype(dtype, order="C", casting="same_kind", copy=not values.flags.aligned)
    return run, by_row


def check_alignment(a: Any, b: Any, bias: Any) -> None:
    """Refuses operands that `a @ b + bias` would align by their labels."""
    check_labels(a, -1, b, 0)
    if bias is None:
        return
    if np.ndim(b) == 1 or np.shape(bias)[1:] == (1,):
        check_labels(a, 0, bias, 0)
    else:
        check_labels(b, -1, bias, -1)


def _stack_of_result(a: Array, b: Array) -> tuple[int, ...]:
    left, right = a.shape[:-2], b.shape[:-2]
    if left == right or not left or not right:
        return left or right
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise ValueError(
            f"matmul: operands could not be broadcast together with shapes {a.shape} {b.shape}"
        ) from None


def _as_matrices(out: Array, shape: tuple[int, ...], dropped: tuple[int, ...]) -> Array:
    """`out` with the axes that vectors drop. As in NumPy, its stack may be larger than needed."""
    wanted = tuple(size for axis, size in enumerate(shape, -len(shape)) if axis not in dropped)
    if out.shape == wanted and not dropped:
        return out
    if out.ndim >= 2 - len(dropped):
        matrices = np.expand_dims(out, dropped)
        stack = (1,) * (len(shape) - matrices.ndim) + matrices.shape[:-2]
        pairs = zip(reversed(shape[:-2]), reversed(stack), strict=False)
        if matrices.shape[-2:] == shape[-2:] and all(size in (1, own) for size, own in pairs):
            return matrices.reshape(stack + shape[-2:])
    raise ValueError(f"matmul: out has the shape {out.shape}, but the product has {wanted}")


def _takes_result(target: Array, dtype: DType, inputs: list[Array]) -> bool:
    return (
        target.dtype == dtype
        and _core.fits_blas(target)
        and without_repeats(target).shape == target.shape
        and not any(np.may_share_memory(target, array) for array in inputs)
    )


def matmul(
    engine: _core.Engine,
    left: Operand,
    right: Operand,
    out: Any,
    dtype: DTypeLike | None,
    bias: Operand | None,
    activation: Activation | None,
) -> Any:
    a, b = as_array(left), as_array(right)
    if out is ...:
        return np.asarray(matmul(engine, a, b, None, dtype, bias, activation))
    target = None if out is None else as_output(out)
    result_type = _result_type(
        a.dtype,
        b.dtype,
        None if target is None else target.dtype,
        None if dtype is None else np.dtype(dtype),
    )
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(
            f"matmul: Input operand {0 if a.ndim == 0 else 1} does not have enough dimensions; "
            "use * for a scalar"
        )
    if a.shape[-1] != b.shape[max(0, b.ndim - 2)]:
        raise ValueError(
            f"matmul: Input operand 1 has a mismatch in its core dimension 0: the shapes are "
            f"{a.shape} and {b.shape}"
        )
    dropped: tuple[int, ...] = ()
    if a.ndim == 1:
        a, dropped = a[None, :], (-2,)
    if b.ndim == 1:
        b, dropped = b[:, None], (*dropped, -1)
    shape = (*_stack_of_result(a, b), a.shape[-2], b.shape[-1])

    result_code = code_of(result_type)
    activation_code = look_up(ACTIVATIONS, "activation", activation)
    if (bias is not None or activation) and (not result_code or result_type.kind == "c"):
        raise TypeError(f"bias and activation are for real floating types, not {result_type}")
    inputs, biases, by_row = [a, b], None, False
    if bias is not None:
        if dropped[-1:] == (-1,) and as_array(bias).shape == (shape[-2],):
            bias = as_array(bias)[:, None]
        biases, by_row = _bias_for(bias, shape, summed_in(result_type))
        inputs.append(biases)

    if target is not None:
        target = _as_matrices(target, shape, dropped)
        shape = target.shape
    if target is not None and _takes_result(target, result_type, inputs):
        c = target
    else:
        c = np.empty(shape, result_type)

    if result_code:
        # The library widens halves on their way to the device, which saves a copy.
        widens = result_type == F32 and a.dtype == b.dtype and is_half(a.dtype)
        own = a.dtype if widens else result_type
        a, b = for_blas(a, own), for_blas(b, own)
        _core.multiply(engine, code_of(own), a, b, c, result_code, activation_code, biases, by_row)
    elif result_type.kind == "b":
        # A sum of zeros and ones may be rounded, but never to zero.
        np.not_equal(_product(engine, a, b, np.empty(shape, F32)), 0, out=c)
    elif result_type.kind in "iu":
        _integer_product(engine, a, b, c)
    else:
        # No device has long doubles or objects, and precision is never lowered silently.
        np.matmul(a, b, out=c, dtype=result_type)

    if target is None:
        return c.squeeze(dropped)[()] if dropped else c
    if c is not target:
        np.copyto(target, c, casting="unsafe")
    return out
