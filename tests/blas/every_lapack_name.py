"""Calls LAPACK's routines, and checks them with NumPy's own loops. Prints the count of calls.

The arguments are patterns for the names, such as `{}_64_` or `LAPACKE_{}`. With `--wide`, plain
names have 64-bit integers. `--only=getrf` leaves out the other routines.
"""

import ctypes
import itertools
import sys

import numpy as np

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
EDGE = 13
GUARD = 77
ROW_MAJOR = 101
calls = 0


def product(left, right):
    return np.einsum("ik,kj->ij", left, right)


def close(actual, expected):
    return np.allclose(actual, expected, rtol=0, atol=2e4 * np.finfo(actual.dtype).eps)


class Lapack:
    def __init__(self, form, letter):
        self.form, self.letter = form, letter
        self.lapacke = "LAPACKE" in form
        self.integer = np.int64 if "64" in form or "--wide" in sys.argv else np.int32
        self.random = np.random.default_rng(1)

    def draw(self, rows, columns):
        parts = self.random.integers(-2, 3, (2, rows, columns))
        return self.stored(parts[0] + (1j * parts[1] if self.letter in "cz" else 0))

    def stored(self, values):
        """A copy with a gap after each line: row-major for LAPACKE, and column-major otherwise."""
        lines = values if self.lapacke else values.T
        room = np.full((lines.shape[0], lines.shape[1] + 2), GUARD, TYPES[self.letter])
        room[:, :-2] = lines
        return room[:, :-2] if self.lapacke else room[:, :-2].T

    def pivots(self, count):
        return np.full(count + 1, GUARD, self.integer)[:-1]

    def __call__(self, routine, *values):
        """A matrix stands for itself and its leading dimension. Returns `info`."""
        global calls
        calls += 1
        arguments = [ROW_MAJOR] if self.lapacke else []

        def integer(value):
            return value if self.lapacke else np.array([value], self.integer).ctypes

        for value in values:
            if isinstance(value, bytes):
                arguments.append(ctypes.c_char(value) if self.lapacke else value)
            elif isinstance(value, int):
                arguments.append(integer(value))
            else:
                arguments.append(value.ctypes)
                arguments += [integer(value.base.shape[1])] if value.ndim == 2 else []
        function = ctypes.CDLL(None)[self.form.format(self.letter + routine)]
        info = np.full(2, -GUARD, self.integer)
        if self.lapacke:
            info[0] = function(*arguments)
        else:
            function(*arguments, info.ctypes)
        assert info[1] == -GUARD
        for value in values:
            assert not isinstance(value, np.ndarray) or (value.base[..., -1] == GUARD).all()
        return info[0]

    def positive_definite(self):
        lower = np.tril(self.draw(EDGE, EDGE), -1) + 8 * np.eye(EDGE)
        return lower, product(lower, lower.conj().T)

    def general(self):
        return (self.draw(EDGE, EDGE) + 12 * np.eye(EDGE))[self.random.permutation(EDGE)]

    def potrf(self):
        lower, spd = self.positive_definite()
        a = self.stored(spd)
        assert self("potrf", b"L", EDGE, a) == 0 and close(a, lower + np.triu(spd, 1))
        a = self.stored(spd)
        assert self("potrf", b"u", EDGE, a) == 0 and close(a, lower.conj().T + np.tril(spd, -1))
        spd[9, 9] = -1
        assert self("potrf", b"L", EDGE, self.stored(spd)) == 10
        assert self("potrf", b"L", 0, a) == 0

    def potrs(self):
        (lower, spd), x = self.positive_definite(), self.draw(EDGE, 3)
        b = self.stored(product(spd, x))
        assert self("potrs", b"L", EDGE, 3, self.stored(lower), b) == 0 and close(b, x)

    def posv(self):
        (lower, spd), x = self.positive_definite(), self.draw(EDGE, 3)
        a, b = self.stored(np.tril(spd)), self.stored(product(spd, x))
        assert self("posv", b"L", EDGE, 3, a, b) == 0 and close(b, x) and close(a, lower)
        spd[9, 9] = -1
        assert self("posv", b"U", EDGE, 3, self.stored(spd), b) == 10 and close(b, x)

    def getrf(self):
        for rows, columns in (EDGE, EDGE), (EDGE, 9), (9, EDGE):
            original, steps = self.draw(rows, columns), min(rows, columns)
            original[:, 6] *= rows != columns
            a, pivots = self.stored(original), self.pivots(steps)
            assert self("getrf", rows, columns, a, pivots) == (7 if rows == columns else 0)
            for row, pivot in enumerate(pivots - 1):
                original[[row, pivot]] = original[[pivot, row]]
            lower = np.tril(a[:, :steps], -1) + np.eye(rows, steps, dtype=a.dtype)
            assert close(product(lower, np.triu(a[:steps])), original)
        assert self("getrf", 0, 5, a, self.pivots(0)) == 0

    def getrs(self):
        general, x = self.general(), self.draw(EDGE, 3)
        factors, pivots = self.stored(general), self.pivots(EDGE)
        assert self("getrf", EDGE, EDGE, factors, pivots) == 0
        for trans, op in (b"N", general), (b"T", general.T), (b"c", general.conj().T):
            b = self.stored(product(op, x))
            assert self("getrs", trans, EDGE, 3, factors, pivots, b) == 0 and close(b, x)
        assert self("getrs", b"N", EDGE, 0, factors, pivots, b) == 0

    def gesv(self):
        general, x = self.general(), self.draw(EDGE, 3)
        b, pivots = self.stored(product(general, x)), self.pivots(EDGE)
        assert self("gesv", EDGE, 3, self.stored(general), pivots, b) == 0 and close(b, x)
        assert (pivots > np.arange(EDGE)).all() and (pivots <= EDGE).all()
        general[:, 4] = 0
        assert self("gesv", EDGE, 3, self.stored(general), pivots, b) == 5 and close(b, x)

    def trtrs(self):
        (lower, _), x = self.positive_definite(), self.draw(EDGE, 3)
        a, b = self.stored(lower), self.stored(product(lower.T, x))
        assert self("trtrs", b"L", b"T", b"N", EDGE, 3, a, b) == 0 and close(b, x)
        a[11, 11] = 0
        assert self("trtrs", b"L", b"N", b"N", EDGE, 3, a, b) == 12 and close(b, x)


routines = [word.removeprefix("--only=") for word in sys.argv if word.startswith("--only=")]
routines = routines or ["potrf", "potrs", "posv", "getrf", "getrs", "gesv", "trtrs"]
forms = [word for word in sys.argv if "{}" in word]
if "scipy_{}_" in forms:
    import scipy.linalg  # noqa: F401 (loads the LAPACK of SciPy's wheel)
for form, letter, routine in itertools.product(forms, TYPES, routines):
    getattr(Lapack(form, letter), routine)()
print(calls)
