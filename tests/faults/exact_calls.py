"""Every routine on matrices whose results are exact in any order, and two ways of calling it."""

import ctypes
from dataclasses import dataclass, field

import numpy as np

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
FLAGS = {
    "side": {"L": 141, "R": 142},
    "uplo": {"U": 121, "L": 122},
    "trans": {"N": 111, "T": 112, "C": 113},
    "diag": {"N": 131, "U": 132},
}
STANDARD = ["gemm", "gemmt", "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm"]
STANDARD += ["potrf", "potrs", "posv", "getrf", "getrs", "gesv", "trtrs"]
OWN = ["gemm_fused", "gemm_strided_batched", "gesv_mixed", "posv_mixed"]
SINGULAR, INDEFINITE = 7, 8


@dataclass
class Flag:
    kind: str
    letter: str


@dataclass
class Problem:
    """`results` pairs arrays with what they must hold afterwards, where NaN stands for anything."""

    arguments: list
    results: list
    info: int | None = None
    pivots: np.ndarray | None = None
    before: list = field(init=False)

    def __post_init__(self):
        self.before = [array.copy() for array, _ in self.results]

    def reset(self):
        for (array, _), before in zip(self.results, self.before, strict=True):
            array[...] = before

    def is_right(self):
        return all(((array == right) | np.isnan(right)).all() for array, right in self.results)

    def is_untouched(self):
        pairs = zip(self.results, self.before, strict=True)
        return all((array == before).all() for (array, _), before in pairs)


class Maker:
    """Draws the flags, the shapes and the values of a problem."""

    def __init__(self, random, letter, order, edge, integer):
        self.random, self.order, self.integer = random, order, integer
        self.type = TYPES[letter]
        self.complex = letter in "cz"
        self.m, self.n, self.k = (int(size) for size in random.integers(edge * 3 // 4, edge, 3))

    def flag(self, kind, letters=None):
        return Flag(kind, self.random.choice(list(letters or FLAGS[kind])))

    def values(self, *shape):
        parts = self.random.integers(-1, 2, (2, *shape))
        return (parts[0] + 1j * parts[1] if self.complex else parts[0]).astype(self.type)

    def stored(self, values):
        return np.array(values, self.type, order=self.order)

    def with_stride(self, array):
        return [array, array.shape[0 if self.order == "F" else 1]]

    def scalar(self, value, real=False):
        return np.array([value], np.finfo(self.type).dtype if real else self.type)

    def lower(self, n):
        return np.tril(self.values(n, n), -1) + np.diag(self.random.choice([1, 2], n))

    def operand(self, trans, values):
        """What `trans` turns into these values."""
        return self.stored(applied(trans, values))

    def gemm(self, uplo=None, own=()):
        m, n, k = self.n if uplo else self.m, self.n, self.k
        a, b, c = self.values(m, k), self.values(k, n), self.stored(self.values(m, n))
        first, second = self.flag("trans"), self.flag("trans")
        head = [uplo, first, second, n, k] if uplo else [first, second, m, n, k]
        middle = [*self.with_stride(self.operand(first, a))]
        middle += self.with_stride(self.operand(second, b))
        tail = [self.scalar(3), *self.with_stride(c), *own]
        return Problem(
            [*head, self.scalar(2), *middle, *tail], [(c, within(uplo, 2 * a @ b + 3 * c, c))]
        )

    def gemmt(self):
        return self.gemm(self.flag("uplo"))

    def gemm_fused(self):
        if self.complex:
            return self.gemm(own=[None])
        # The fields of tessera_epilogue: its size, then the result's type and ReLU, and no biases.
        problem = self.gemm(own=[np.array([32, 1 << 32, 0, 0], np.int64)])
        problem.results = [(c, np.maximum(right, 0)) for c, right in problem.results]
        return problem

    def gemm_strided_batched(self):
        count, edge = 6, self.n // 4
        a, b, c = (self.values(count, edge, edge) for _ in range(3))
        right = 2 * (a @ b if self.order == "C" else b @ a) + 3 * c
        no = Flag("trans", "N")
        each = [[array, edge, edge * edge] for array in (a, b, c)]
        head = [no, no, edge, edge, edge, self.scalar(2), *each[0], *each[1], self.scalar(3)]
        return Problem([*head, *each[2], count, None], [(c, right)])

    def symm(self, hermitian=False):
        side, uplo = self.flag("side"), self.flag("uplo")
        half = self.values(*2 * [self.m if side.letter == "L" else self.n])
        a = half + (half.conj().T if hermitian else half.T)
        b, c = (self.stored(self.values(self.m, self.n)) for _ in range(2))
        right = 2 * (a @ b if side.letter == "L" else b @ a) + 3 * c
        matrices = [*self.with_stride(self.stored(a)), *self.with_stride(b)]
        tail = [self.scalar(3), *self.with_stride(c)]
        return Problem([side, uplo, self.m, self.n, self.scalar(2), *matrices, *tail], [(c, right)])

    def hemm(self):
        return self.symm(True)

    def syrk(self, hermitian=False, twice=False):
        uplo, trans = self.flag("uplo"), self.flag("trans", "NC" if hermitian else "NT")
        a, b = self.values(self.n, self.k), self.values(self.n, self.k)
        c = self.stored(self.values(self.n, self.n).real)
        mirror = Flag("trans", "C" if hermitian else "T")
        terms = a @ applied(mirror, b) + b @ applied(mirror, a) if twice else a @ applied(mirror, a)
        arguments = [uplo, trans, self.n, self.k, self.scalar(2, hermitian and not twice)]
        for values in (a, b) if twice else (a,):
            arguments += self.with_stride(self.operand(trans, values))
        arguments += [self.scalar(3, hermitian), *self.with_stride(c)]
        return Problem(arguments, [(c, within(uplo, 2 * terms + 3 * c, c))])

    def herk(self):
        return self.syrk(True)

    def syr2k(self):
        return self.syrk(twice=True)

    def her2k(self):
        return self.syrk(True, True)

    def triangle(self, n):
        """The flags, the stored matrix, and what they make of it."""
        uplo, trans = self.flag("uplo"), self.flag("trans")
        t = self.stored(self.lower(n) if uplo.letter == "L" else self.lower(n).T)
        return [uplo, trans, Flag("diag", "N")], t, applied(trans, t)

    def trmm(self, solves=False):
        side = self.flag("side")
        flags, t, op = self.triangle(self.m if side.letter == "L" else self.n)
        x = self.values(self.m, self.n)
        product = op @ x if side.letter == "L" else x @ op
        b = self.stored(product if solves else x)
        tail = [self.scalar(2), *self.with_stride(t), *self.with_stride(b)]
        return Problem([side, *flags, self.m, self.n, *tail], [(b, 2 * (x if solves else product))])

    def trsm(self):
        return self.trmm(True)

    def sides(self, a):
        """Few right-hand sides take another way than many."""
        x = self.values(self.n, self.random.choice([2, self.k]))
        return self.stored(a @ x), x

    def trtrs(self):
        flags, t, op = self.triangle(self.n)
        b, x = self.sides(op)
        arguments = [*flags, *x.shape, *self.with_stride(t), *self.with_stride(b)]
        return Problem(arguments, [(b, x)], 0)

    def definite(self):
        uplo, low = self.flag("uplo"), self.lower(self.n)
        a = self.stored(low @ low.conj().T)
        return uplo, a, within(uplo, low if uplo.letter == "L" else low.conj().T, a)

    def potrf(self):
        uplo, a, factor = self.definite()
        return Problem([uplo, self.n, *self.with_stride(a)], [(a, factor)], 0)

    def potrf_indefinite(self):
        """The factor of the leading minor is there all the same."""
        uplo, a, factor = self.definite()
        column = self.n - 3
        a[column, column] = -1
        factor[column:, :] = factor[:, column:] = np.nan
        return Problem([uplo, self.n, *self.with_stride(a)], [(a, factor)], column + 1)

    def potrs(self):
        uplo, a, factor = self.definite()
        b, x = self.sides(a)
        arguments = [uplo, *x.shape, *self.with_stride(self.stored(factor)), *self.with_stride(b)]
        return Problem(arguments, [(b, x)])

    def posv(self):
        uplo, a, factor = self.definite()
        b, x = self.sides(a)
        arguments = [uplo, *x.shape, *self.with_stride(a), *self.with_stride(b)]
        return Problem(arguments, [(a, factor), (b, x)], 0)

    def regular(self, m, n, zero_at=None):
        """A, its factors and its pivots, which are the only ones since L's entries are small."""
        order = min(m, n)
        low = np.tril(self.values(m, order), -1) / 4 + np.eye(m, order)
        up = np.triu(self.values(order, n), 1) + np.eye(order, n)
        pivots = np.array([self.random.integers(i, m) for i in range(order)])
        if zero_at is not None:
            low[zero_at + 1 :, zero_at], up[zero_at, zero_at], pivots[zero_at:] = (
                0,
                0,
                range(zero_at, order),
            )
        a = low @ up
        for i in reversed(range(order)):
            a[[i, pivots[i]]] = a[[pivots[i], i]]
        factors = np.zeros((m, n), self.type)
        factors[:, :order] += np.tril(low, -1)
        factors[:order] += up
        return self.stored(a), factors, (pivots + 1).astype(self.integer)

    def getrf(self, zero_at=None):
        a, factors, pivots = self.regular(self.m, self.n, zero_at)
        ipiv = np.zeros_like(pivots)
        arguments = [self.m, self.n, *self.with_stride(a), ipiv]
        return Problem(
            arguments, [(a, factors), (ipiv, pivots)], 0 if zero_at is None else zero_at + 1
        )

    def getrf_singular(self):
        return self.getrf(self.n // 2)

    def getrs(self):
        trans = self.flag("trans")
        a, factors, pivots = self.regular(self.n, self.n)
        b, x = self.sides(applied(trans, a))
        matrices = [*self.with_stride(self.stored(factors)), pivots, *self.with_stride(b)]
        return Problem([trans, *x.shape, *matrices], [(b, x)])

    def gesv(self):
        a, factors, pivots = self.regular(self.n, self.n)
        b, x = self.sides(a)
        ipiv = np.zeros_like(pivots)
        arguments = [*x.shape, *self.with_stride(a), ipiv, *self.with_stride(b)]
        return Problem(arguments, [(a, factors), (ipiv, pivots), (b, x)], 0)

    def mixed(self, head, a):
        b, x = self.sides(a)
        result = self.stored(np.zeros_like(x))
        matrices = [*self.with_stride(a), *self.with_stride(b), *self.with_stride(result)]
        return Problem([*head, *x.shape, *matrices, None], [(result, x)], 0)

    def gesv_mixed(self):
        return self.mixed([], self.regular(self.n, self.n)[0])

    def posv_mixed(self):
        uplo, a, _ = self.definite()
        return self.mixed([uplo], a)


def applied(trans, values):
    return {"N": values, "T": values.T, "C": values.conj().T}[trans.letter]


def within(uplo, new, old):
    if uplo is None:
        return new
    lower = np.tri(len(new), dtype=bool)
    return np.where(lower if uplo.letter == "L" else lower.T, new, old)


def address(array):
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


def through_the_library(library, engine, routine, letter, order, problem):
    """A function that makes the call, and returns its status and its `info`."""
    info = np.zeros(1, np.int64)
    words = [engine, "sdcz".index(letter) + 1, 102 if order == "F" else 101]
    for argument in problem.arguments + ([] if problem.info is None else [info]):
        if isinstance(argument, Flag):
            words.append(FLAGS[argument.kind][argument.letter])
        else:
            words.append(
                ctypes.c_int64(argument) if isinstance(argument, int) else address(argument)
            )
    function = getattr(library, f"tessera_{routine}")
    return lambda: (function(*words), int(info[0]))


def through_the_drop_in(drop_in, routine, letter, problem):
    """The same, with the status that the library would have given."""
    info = np.zeros(1, np.int32)
    words = []
    for argument in [*problem.arguments, info]:
        if isinstance(argument, Flag):
            words.append(argument.letter.encode())
        elif isinstance(argument, int):
            words.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            words.append(address(argument))
    function = getattr(drop_in, f"{letter}{routine}_")

    def call():
        function(*words)
        return (0 if info[0] == 0 else INDEFINITE if "po" in routine else SINGULAR), int(info[0])

    return call
