"""Resident matrices and their operators."""

from __future__ import annotations

import json
from collections.abc import Callable
from types import EllipsisType
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arrays import as_array, as_rows, for_layout, is_bias_by_row, lies_by_columns
from ._types import (
    ACTIVATIONS,
    C64,
    COLUMN_MAJOR,
    CONJUGATE_TRANSPOSE,
    NO_TRANSPOSE,
    NORMS,
    PLACEMENTS,
    ROW_MAJOR,
    TRANSPOSE,
    Activation,
    Array,
    DType,
    Operand,
    Placement,
    check_cast,
    code_of,
    common_type,
    division,
    look_up,
    summed_in,
)

Shape = tuple[int, int]


class Matrix:
    """A matrix whose tiles stay on the devices. `Engine.matrix` and `Engine.zeros` make one.

    Its operators return at once, and `numpy.asarray` waits for the result.
    """

    __slots__ = ("__weakref__", "_dtype", "_engine", "_shape", "_stored", "_turned")
    _engine: _core.Engine
    _stored: _core.Matrix
    _shape: Shape
    _dtype: DType
    _turned: bool  # whether this is the transpose of what is stored

    def __init__(self) -> None:
        raise TypeError("a Matrix is made by Engine.matrix or Engine.zeros")

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return 2

    @property
    def T(self) -> Matrix:
        """The transpose, as a view of the same elements."""
        return _view(self._engine, self._stored, self._shape[::-1], self._dtype, not self._turned)

    def __repr__(self) -> str:
        return f"<tessera.Matrix {self._shape[0]}x{self._shape[1]} {self._dtype}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a resident matrix becomes an array only by a copy")
        array = np.empty(self._shape, self._dtype, order="F" if self._by_columns else "C")
        self._stored.read(array.T if self._turned else array)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __setitem__(self, key: EllipsisType | slice, value: Matrix | Operand) -> None:
        """`m[...] = value` overwrites all of it, and keeps its placement."""
        if key is not ... and not (isinstance(key, slice) and key == slice(None)):
            raise IndexError("a resident matrix is assigned only as a whole: m[...] = value")
        if isinstance(value, Matrix):
            source = resident(self._engine, value)
            check_cast(source.dtype, self._dtype)
            if source.shape != self._shape:
                _elementwise(_scaled(1), [source], self)
            else:
                _copy(source.copy() if _crosses(source, self) else source, self)
            return
        array = as_array(value)
        check_cast(array.dtype, self._dtype)
        if array.ndim == 0:
            self._stored.fill(complex(array))
        else:
            whole = array if array.shape == self._shape else np.broadcast_to(array, self._shape)
            elements = for_layout(whole, self._dtype, self._by_columns)
            self._stored.write(elements.T if self._turned else elements)

    def astype(self, dtype: DTypeLike) -> Matrix:
        """A copy in another type, rounded once."""
        check_cast(self._dtype, np.dtype(dtype))
        return _copy(self, zeros(self._engine, self._shape, np.dtype(dtype)))

    def copy(self) -> Matrix:
        return self.astype(self._dtype)

    def __copy__(self) -> Matrix:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Matrix:
        return self.copy()

    def conj(self) -> Matrix:
        result = zeros(self._engine, self._shape if self._turned else self._shape[::-1], self.dtype)
        result._stored.copy(self._stored, CONJUGATE_TRANSPOSE)
        return result if self._turned else result.T

    def sum(
        self,
        axis: int | tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        out: Matrix | Array | None = None,
        keepdims: bool = False,
    ) -> Any:
        """`numpy.sum`. It is resident with `keepdims` or a resident `out`, and otherwise waits."""
        axes = np.lib.array_utils.normalize_axis_tuple((0, 1) if axis is None else axis, 2)
        if dtype is None and isinstance(out, Matrix | np.ndarray):
            dtype = common_type(self._dtype, out.dtype)
        wanted = self._dtype if dtype is None else np.dtype(dtype)
        sums = self if axes and wanted == self._dtype else self.astype(wanted)
        for one in axes:
            target = out if one == axes[-1] and isinstance(out, Matrix) else None
            sums = sums._sums(one == 1, target)
        if isinstance(out, Matrix):
            return sums if axes else _elementwise(_scaled(1), [sums], out)
        sums = resident(self._engine, sums, wanted)  # Halves are summed in float32.
        if keepdims and out is None:
            return sums
        array: Any = np.asarray(sums)
        return array.sum(axes, wanted, out, keepdims)

    def _sums(self, of_rows: bool, out: Matrix | None) -> Matrix:
        shape = (self._shape[0], 1) if of_rows else (1, self._shape[1])
        sums = _target(self._engine, shape, summed_in(self._dtype), out, [self], self._turned)
        sums._stored.sums(_facing(self, sums._turned)._stored, of_rows != sums._turned)
        return _deliver(sums, out)

    def norm(self, ord: float | Literal["fro", "max"] = "fro") -> float:
        """Waits for the norm "fro", 1 or `numpy.inf`, or for the largest magnitude, "max"."""
        mirrored: dict[object, object] = {1: np.inf, np.inf: 1} if self._turned else {}
        code = look_up(NORMS, "ord", mirrored.get(ord, ord))
        result = zeros(self._engine, (1, 1), np.finfo(summed_in(self._dtype)).dtype)
        result._stored.norm(self._stored, code)
        return float(np.asarray(result)[0, 0])

    def place(self, placement: Placement, device: str | None = None) -> Matrix:
        """Says where its tiles are made and kept, and returns it. "pinned" takes a device's id."""
        code = look_up(PLACEMENTS, "placement", placement)
        if (placement == "pinned") != (device is not None):
            raise ValueError('"pinned", and no other placement, takes a device such as "0:0"')
        if self._turned and placement.endswith("shards"):
            code = PLACEMENTS["column_shards" if placement == "row_shards" else "row_shards"]
        self._stored.place(code, device)
        return self

    def prefetch(self, device: str | None = None) -> None:
        """Starts copying it to a device or to "host"; by default to where it is placed."""
        self._stored.prefetch(device)

    def describe(self) -> dict[str, Any]:
        """The placement of the stored matrix, and how many of its tiles are up to date where."""
        report: dict[str, Any] = json.loads(self._stored.describe())
        return report

    def __matmul__(self, other: Matrix | Operand) -> Any:
        return multiply(self._engine, self, other)

    def __rmatmul__(self, other: Operand) -> Any:
        return multiply(self._engine, other, self)

    def __imatmul__(self, other: Matrix | Operand) -> Any:
        return multiply(self._engine, self, other, self)

    def __add__(self, other: Matrix | Operand) -> Matrix:
        return _elementwise(_sum, [self, other])

    __radd__ = __add__

    def __iadd__(self, other: Matrix | Operand) -> Matrix:
        return _elementwise(_sum, [self, other], self)

    def __sub__(self, other: Matrix | Operand) -> Matrix:
        return _elementwise(_difference, [self, other])

    def __rsub__(self, other: Operand) -> Matrix:
        return _elementwise(_difference, [other, self])

    def __isub__(self, other: Matrix | Operand) -> Matrix:
        return _elementwise(_difference, [self, other], self)

    def __mul__(self, other: Matrix | Operand) -> Matrix:
        return self._times(other, None)

    __rmul__ = __mul__

    def __imul__(self, other: Matrix | Operand) -> Matrix:
        return self._times(other, self)

    def __truediv__(self, divisor: complex) -> Matrix:
        return self._over(divisor, None)

    def __itruediv__(self, divisor: complex) -> Matrix:
        return self._over(divisor, self)

    def __neg__(self) -> Matrix:
        return self._times(-1, None)

    # These wait, and give arrays. As with an array, there is then no hash.
    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __lt__(self, other: Any) -> Any:
        return np.less(self, other)

    def __le__(self, other: Any) -> Any:
        return np.less_equal(self, other)

    def __gt__(self, other: Any) -> Any:
        return np.greater(self, other)

    def __ge__(self, other: Any) -> Any:
        return np.greater_equal(self, other)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Keeps `array @ matrix` and the like resident. Any other function gets arrays."""
        if method == "__call__" and not options:
            if ufunc is np.matmul:
                return multiply(self._engine, *inputs)
            if ufunc in _UFUNCS:
                return _elementwise(_UFUNCS[ufunc], list(inputs))
        written = options.get("out", inputs[:1] if method == "at" else ())
        if any(isinstance(out, Matrix) for out in written):
            return NotImplemented
        arrays = [np.asarray(one) if isinstance(one, Matrix) else one for one in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def _times(self, other: Matrix | Operand, out: Matrix | None) -> Matrix:
        # The library does not read a matrix whose factor is 0, but NaN times 0 must be NaN.
        if type(other) in (int, float) and isinstance(other, int | float) and abs(other) > 1e-37:
            return _elementwise(_scaled(other), [self], out)
        return _elementwise(_core.Matrix.hadamard, [self, other], out)

    def _over(self, divisor: complex, out: Matrix | None) -> Matrix:
        dtype, value = division(self._dtype, divisor)
        dividend = resident(self._engine, self, dtype)
        return _elementwise(lambda c, a: c.divide(a, value), [dividend], out)

    @property
    def _by_columns(self) -> bool:
        return (self._stored.layout == COLUMN_MAJOR) != self._turned

    @property
    def _transpose(self) -> int:
        return TRANSPOSE if self._turned else NO_TRANSPOSE


def _sum(c: _core.Matrix, a: _core.Matrix, b: _core.Matrix) -> None:
    c.add(1, a, 1, b)


def _difference(c: _core.Matrix, a: _core.Matrix, b: _core.Matrix) -> None:
    c.add(1, a, -1, b)


def _scaled(factor: float) -> Callable[..., None]:
    return lambda c, a: c.add(factor, a, 0, a)


_UFUNCS: dict[np.ufunc, Callable[..., None]] = {
    np.add: _sum,
    np.subtract: _difference,
    np.multiply: _core.Matrix.hadamard,
}


def _view(
    engine: _core.Engine, stored: _core.Matrix, shape: Shape, dtype: DType, turned: bool
) -> Matrix:
    view = object.__new__(Matrix)
    view._engine, view._stored, view._shape = engine, stored, shape
    view._dtype, view._turned = dtype, turned
    return view


def zeros(engine: _core.Engine, shape: Shape, dtype: DType, by_columns: bool = False) -> Matrix:
    code = code_of(dtype)
    if not code:
        raise TypeError(
            f"a resident matrix cannot hold {dtype}; use float16, bfloat16, float32, float64, "
            "complex64 or complex128"
        )
    stored = _core.Matrix(engine, code, COLUMN_MAJOR if by_columns else ROW_MAJOR, *shape)
    return _view(engine, stored, shape, dtype, False)


def _crosses(source: Matrix, target: Matrix) -> bool:
    return source._stored is target._stored and source._turned != target._turned


def _copy(source: Matrix, target: Matrix) -> Matrix:
    transpose = NO_TRANSPOSE if source._turned == target._turned else TRANSPOSE
    target._stored.copy(source._stored, transpose)
    return target


def _facing(matrix: Matrix, turned: bool) -> Matrix:
    """The same elements, in a view that is or is not a transpose."""
    if matrix._turned == turned:
        return matrix
    return matrix.T.copy().T if turned else matrix.copy()


def resident(engine: _core.Engine, operand: Matrix | Operand, dtype: DType | None = None) -> Matrix:
    """The operand as a matrix of this engine and type. An array is copied into one."""
    if isinstance(operand, Matrix):
        if operand._engine is not engine:
            raise ValueError("a matrix belongs to another engine; pass numpy.asarray of it")
        return operand if dtype is None or dtype == operand.dtype else operand.astype(dtype)
    array = as_array(operand)
    if array.ndim != 2:
        raise ValueError(
            f"a resident matrix has two dimensions, but an operand's shape is {array.shape}"
        )
    own = common_type(array.dtype) if dtype is None else dtype
    matrix = zeros(engine, (array.shape[0], array.shape[1]), own, lies_by_columns(array))
    matrix[...] = array
    return matrix


def matrix_or_array(operand: Matrix | Operand) -> Matrix | Array:
    return operand if isinstance(operand, Matrix) else as_array(operand)


def _target(
    engine: _core.Engine,
    shape: Shape,
    dtype: DType,
    out: Matrix | None,
    apart_from: list[Matrix],
    turned: bool = False,
) -> Matrix:
    """Where to write a result: `out` if that can take it directly, or else a new matrix."""
    if out is not None:
        if not isinstance(out, Matrix):
            raise TypeError("with resident operands, out must be a resident matrix")
        if resident(engine, out).shape != shape:
            raise ValueError(f"the result has the shape {shape}, and cannot go into {out.shape}")
        check_cast(dtype, out.dtype)
        if out.dtype == dtype and all(out._stored is not one._stored for one in apart_from):
            return out
    return zeros(engine, shape[::-1], dtype).T if turned else zeros(engine, shape, dtype)


def _deliver(result: Matrix, out: Matrix | None) -> Matrix:
    return result if out is None or out is result else _copy(result, out)


def _elementwise(
    call: Callable[..., None], operands: list[Any], out: Matrix | None = None
) -> Matrix:
    first = next(one for one in operands if isinstance(one, Matrix))
    engine = first._engine
    # Python's own numbers take the precision of the matrix, as in NumPy.
    weak = [type(one) in (bool, int, float, complex) for one in operands]
    values = [
        one if is_weak else matrix_or_array(one)
        for one, is_weak in zip(operands, weak, strict=True)
    ]
    dtypes = [one.dtype for one, is_weak in zip(values, weak, strict=True) if not is_weak]
    dtype = common_type(*dtypes, *[C64 for one in operands if type(one) is complex])
    matrices = [
        resident(engine, one if isinstance(one, Matrix) else as_rows(one, dtype), dtype)
        for one in values
    ]
    shapes = {one.shape for one in matrices} | ({out.shape} if out is not None else set())
    rows, columns = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
    c = _target(engine, (rows, columns), dtype, out, [], first._turned)
    call(c._stored, *(_facing(one, c._turned)._stored for one in matrices))
    return _deliver(c, out)


def is_resident(operand: object) -> bool:
    """Whether it is a resident matrix, or a stack of them."""
    if isinstance(operand, list | tuple):
        return any(isinstance(item, Matrix) for item in operand)
    return isinstance(operand, Matrix)


def _items(operand: Any) -> tuple[list[Matrix | Array], bool]:
    """Its matrices, and whether it is a stack."""
    if isinstance(operand, Matrix):
        return [operand], False
    if is_resident(operand):
        return [matrix_or_array(item) for item in operand], True
    array = as_array(operand)
    return (list(array), True) if array.ndim == 3 else ([array], False)


def multiply(
    engine: _core.Engine,
    left: Any,
    right: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    bias: Matrix | Operand | None = None,
    activation: Activation | None = None,
) -> Any:
    """A resident product, or for stacks a list. With a vector it waits and gives an array."""
    (xs, x_is_stack), (ys, y_is_stack) = _items(left), _items(right)
    row, column = not x_is_stack and xs[0].ndim == 1, not y_is_stack and ys[0].ndim == 1
    biases = None if bias is None else matrix_or_array(bias)
    if row or column:
        if out is not None:
            raise ValueError("a product with a vector is not resident, and cannot go into out")
        if column and biases is not None and biases.ndim == 1 and biases.shape != (1,):
            biases = np.asarray(biases)[:, None]
        left = np.asarray(xs[0])[None, :] if row else left
        right = np.asarray(ys[0])[:, None] if column else right
        product = multiply(engine, left, right, None, dtype, biases, activation)
        return np.asarray(product).squeeze((-2,) * row + (-1,) * column)[()]
    if not (x_is_stack or y_is_stack or isinstance(out, list)):
        return _products(engine, xs, ys, [out], dtype, biases, activation)[0]
    if out is not None and not isinstance(out, list):
        raise TypeError("for a stack, out must be a list of resident matrices")
    outs = [None] * (len(ys) if len(xs) == 1 else len(xs)) if out is None else out
    if not {len(xs), len(ys)} <= {1, len(outs)}:
        fault = "do not match" if out is None else f"do not give {len(outs)}, the length of out"
        raise ValueError(f"matmul: stacks of {len(xs)} and {len(ys)} {fault}")
    results = _products(engine, xs, ys, outs, dtype, biases, activation) if outs else []
    return results if out is None else out


def _products(
    engine: _core.Engine,
    xs: list[Matrix | Array],
    ys: list[Matrix | Array],
    outs: list[Any],
    dtype: DTypeLike | None,
    bias: Matrix | Array | None,
    activation: Activation | None,
) -> list[Matrix]:
    """One for each of `outs`, in one call. A single x or y serves them all."""
    common = common_type(*[one.dtype for one in xs + ys])
    result_type = common if dtype is None else np.dtype(dtype)
    own = common if result_type == summed_in(common) else result_type
    code = look_up(ACTIVATIONS, "activation", activation)
    if (bias is not None or code) and result_type.kind == "c":
        raise TypeError(f"bias and activation are for real floating types, not {result_type}")
    a, b = ([resident(engine, one, own) for one in z] * (len(outs) // len(z)) for z in (xs, ys))
    for x, y in zip(a, b, strict=True):
        if x.shape[1] != y.shape[0]:
            raise ValueError(f"matmul: the shapes {x.shape} and {y.shape} do not match")
    inputs, by_row = a + b, False
    if bias is not None:
        by_row = is_bias_by_row(bias.shape, a[0].shape[0], b[0].shape[1])
        rows = bias if isinstance(bias, Matrix) else np.atleast_2d(bias)
        inputs.append(resident(engine, rows, summed_in(result_type)))
    c = [
        _target(engine, (x.shape[0], y.shape[1]), result_type, out, inputs)
        for x, y, out in zip(a, b, outs, strict=True)
    ]
    # The products of a call share their transposes, and (a @ b).T = b.T @ a.T.
    turned = c[0]._turned
    c = [
        z if z._turned == turned else _target(engine, z.shape, z.dtype, None, [], turned) for z in c
    ]
    a, b = ([y.T for y in b], [x.T for x in a]) if turned else (a, b)
    _core.multiply_resident(
        [_facing(x, a[0]._turned)._stored for x in a],
        a[0]._transpose,
        [_facing(y, b[0]._turned)._stored for y in b],
        b[0]._transpose,
        [z._stored for z in c],
        code,
        None if bias is None else _facing(inputs[-1], turned)._stored,
        by_row != turned,
    )
    return [_deliver(z, out) for z, out in zip(c, outs, strict=True)]
