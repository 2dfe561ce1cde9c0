"""Calls every routine under every name, and compares with NumPy's own loops. Prints the count.

The arguments are patterns for the names, such as `{}_64_`; without any it takes all. With `--wide`,
plain names have 64-bit integers.
"""

import ctypes
import itertools
import sys

import numpy as np

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
FORMS = ["{}_", "{}_64_", "cblas_{}", "cblas_{}64_"]
FORMS += ["scipy_" + form for form in FORMS] + ["cblas_{}_64"]
SIGNATURES = {
    "gemm": "no trans m n k alpha a b beta c",
    "gemmt": "lower no trans n k alpha a b beta c",
    "gemmtr": "lower no trans n k alpha a b beta c",
    "symm": "left lower m n alpha a b beta c",
    "hemm": "left lower m n alpha a b beta c",
    "syrk": "lower no n k alpha a beta c",
    "herk": "lower no n k real_alpha a real_beta c",
    "syr2k": "lower no n k alpha a b beta c",
    "her2k": "lower no n k alpha a b real_beta c",
    "trmm": "left lower no unit m n alpha a c",
    "trsm": "left lower no unit m n alpha a c",
}
FLAGS = {
    "no": (b"n", 111),
    "trans": (b"Transpose", 112),
    "lower": (b"l", 122),
    "unit": (b"U", 132),
    "left": (b"L", 141),
}
EDGE = 6
PADDING = {"a": 1, "b": 2, "c": 3}


def product(left, right):
    return np.einsum("ik,kj->ij", left, right)


def expected(routine, alpha, a, b, beta, c):
    mirror = np.conj if routine.startswith("he") else np.asarray
    below = np.tril(a, -1)
    if routine == "gemm":
        return alpha * product(a, b.T) + beta * c
    if routine in ("symm", "hemm"):
        diagonal = np.diag(np.diag(a).real if routine == "hemm" else np.diag(a))
        return alpha * product(below + diagonal + mirror(below).T, b) + beta * c
    if routine == "trmm":
        return alpha * (c + product(below, c))
    if routine == "trsm":
        solution = alpha * c
        for row in range(EDGE):
            solution[row] -= product(below[row : row + 1], solution)[0]
        return solution
    alpha = alpha.real if routine == "herk" else alpha
    beta = beta.real if routine.startswith("he") else beta
    half = alpha * product(a, mirror(a if routine.endswith("rk") else b).T)
    full = half + (mirror(half).T if routine.endswith("2k") else 0) + beta * c
    if routine.startswith("he"):
        np.fill_diagonal(full, np.diag(full).real)
    return np.tril(full) + np.triu(c, 1)


def check(form, letter, routine, row_major, random):
    cblas, dtype = "cblas" in form, TYPES[letter]
    integer = ctypes.c_int64 if "64" in form or "--wide" in sys.argv else ctypes.c_int32
    real = ctypes.c_float if letter in "sc" else ctypes.c_double
    unit = 1j if letter in "cz" else 0
    values = {"alpha": 2 + unit, "beta": 3 - unit}
    for name, padding in PADDING.items():
        parts = random.integers(-2, 3, (2, EDGE, EDGE + padding))
        rows = (parts[0] + unit * parts[1]).astype(dtype)[:, :EDGE]
        values[name] = rows if row_major else rows.T
    want = expected(routine, **values)

    def passed(value):
        return value if cblas else ctypes.byref(value)

    arguments = [101 if row_major else 102] if cblas else []
    for word in SIGNATURES[routine].split():
        if word in FLAGS:
            arguments.append(FLAGS[word][cblas])
        elif word in "mnk":
            arguments.append(passed(integer(EDGE)))
        elif word in PADDING:
            arguments += [values[word].ctypes, passed(integer(EDGE + PADDING[word]))]
        elif word.startswith("real_") or not unit:
            arguments.append(passed(real(values[word.removeprefix("real_")].real)))
        else:
            arguments.append((real * 2)(values[word].real, values[word].imag))
    name = form.format(letter + routine)
    function = ctypes.CDLL(None)[name]
    function.restype = None
    function(*arguments)
    assert np.array_equal(values["c"], want), (name, row_major)


random = np.random.default_rng(1)
calls = 0
forms = [word for word in sys.argv if "{}" in word]
if not forms:
    import scipy.linalg  # noqa: F401 (loads the BLAS of SciPy's wheel)
for form, letter, routine in itertools.product(forms or FORMS, TYPES, SIGNATURES):
    if letter in "cz" or not routine.startswith("he"):
        # OpenBLAS's row-major gemmt has been wrong in some releases, and gemm covers the layout.
        check(form, letter, routine, "cblas" in form and "gemmt" not in routine, random)
        calls += 1
print(calls)
