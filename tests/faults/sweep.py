"""Makes calls while starve.c refuses one request of Tessera's after another, and checks each.

Usage: sweep.py BUILD library|drop-in|start|resident POINTS SEED [ROUTINE...]

POINTS is the most requests to draw for each routine; 0 takes them all. Each is refused once alone,
and once with all that follow. It prints what came of the calls, as JSON.
"""

import collections
import ctypes
import json
import sys

import exact_calls
import numpy as np
from exact_calls import INDEFINITE, SINGULAR, Maker

MEMORY, THREADS = 0, 1
OUT_OF_MEMORY = 3
FOR_GOOD = 2**62
EDGE = 48
VARIANTS = ["potrf_indefinite", "getrf_singular"]

build, mode, points, seed, *chosen = sys.argv[1:]
process = ctypes.CDLL(None)
process.starve.argtypes = [ctypes.c_int, ctypes.c_long, ctypes.c_long]
library = ctypes.CDLL(f"{build}/src/libtessera.so")
library.tessera_last_error.restype = ctypes.c_char_p
random = np.random.default_rng(int(seed))
outcomes = collections.Counter()


def starved(action, kind=MEMORY, first=0, last=0):
    """What the action returns, and the requests that it made."""
    process.starve(kind, first, last)
    result = action()
    return result, process.relent()


def refusals(action, kind=MEMORY):
    count = starved(action, kind)[1]
    drawn = random.permutation(count)[: int(points) or None] + 1
    outcomes["requests"] += count
    return [(kind, int(first), last or int(first)) for first in drawn for last in (0, FOR_GOOD)]


def new_engine():
    engine = ctypes.c_void_p()
    return engine if library.tessera_engine_create(None, ctypes.byref(engine)) == 0 else None


def offloaded(engine):
    text = ctypes.c_char_p()
    assert library.tessera_engine_stats(engine, ctypes.byref(text)) == 0
    count = json.loads(text.value)["offloaded"]
    library.tessera_free(text)
    return count


def draw(name, orders="FC", integer=np.int64):
    """Types take turns, so that a run compiles only one precision's kernels."""
    letter = "z" if name.startswith("he") else random.choice(list("dz"))
    if int(seed) % 2 == 1 and not name.endswith("mixed"):
        letter = {"d": "s", "z": "c"}[letter]
    order = random.choice(list(orders))
    problem = getattr(Maker(random, letter, order, EDGE, integer), name)()
    return name.removesuffix("_indefinite").removesuffix("_singular"), letter, order, problem


def check(label, problem, result, may_refuse):
    status, info = result
    if status == OUT_OF_MEMORY and may_refuse:
        assert problem.is_untouched(), f"{label} failed after it had written"
        outcomes["refused"] += 1
    else:
        wanted = (SINGULAR, INDEFINITE) if problem.info else (0,)
        assert status in wanted and info == (problem.info or 0), (
            label,
            result,
            library.tessera_last_error(),
        )
        assert problem.is_right(), f"{label} is wrong"
        outcomes["finished"] += 1
    problem.reset()


def sweep(label, problem, call, may_refuse):
    check(label, problem, call(), False)
    cases = refusals(call)
    problem.reset()
    for case in cases:
        check((label, case), problem, starved(call, *case)[0], may_refuse)


def sweep_library():
    engine = new_engine()
    for name in chosen or exact_calls.STANDARD + exact_calls.OWN + VARIANTS:
        routine, letter, order, problem = draw(name)
        call = exact_calls.through_the_library(library, engine, routine, letter, order, problem)
        sweep(letter + name, problem, call, True)
        before = offloaded(engine)
        check(letter + name, problem, call(), False)
        outcomes["offloaded afterwards"] += offloaded(engine) - before
        outcomes["routines"] += 1
    assert library.tessera_engine_destroy(engine) == 0


def sweep_drop_in():
    for name in chosen or exact_calls.STANDARD + VARIANTS:
        routine, letter, _, problem = draw(name, "F", np.int32)
        call = exact_calls.through_the_drop_in(process, routine, letter, problem)
        sweep(letter + name, problem, call, False)
        outcomes["routines"] += 1


def sweep_start():
    """An engine's first call opens and measures its devices, and starts its threads."""
    for name in chosen or ["gesv"]:
        routine, letter, order, problem = draw(name)

        def first_call(case, made=(routine, letter, order, problem)):
            engine = new_engine()
            call = exact_calls.through_the_library(library, engine, *made)
            check(case, made[-1], starved(call, *case)[0], True)
            requests = process.relent()
            check(case, made[-1], call(), False)
            outcomes["offloaded afterwards"] += offloaded(engine) > 0
            outcomes["engines"] += 1
            assert library.tessera_engine_destroy(engine) == 0
            return requests

        first_call((MEMORY, 0, 0))
        for kind in MEMORY, THREADS:
            for first in random.permutation(first_call((kind, 0, 0)))[: int(points) or None] + 1:
                first_call((kind, int(first), int(first)))
                first_call((kind, int(first), FOR_GOOD))


class Scalar(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imaginary", ctypes.c_double))


class Resident:
    def __init__(self, engine, values):
        self.handle, self.shape = ctypes.c_void_p(), values.shape
        sizes = map(ctypes.c_int64, values.shape)
        assert library.tessera_matrix_create(engine, 2, 101, *sizes, ctypes.byref(self.handle)) == 0
        self.access(2, lambda elements: np.copyto(elements, values))

    def access(self, how, use=np.array):
        """None if it cannot be mapped."""
        data, stride = ctypes.POINTER(ctypes.c_double)(), ctypes.c_int64()
        status = library.tessera_matrix_map(
            self.handle, how, ctypes.byref(data), ctypes.byref(stride)
        )
        assert status in (0, OUT_OF_MEMORY), library.tessera_last_error()
        if status != 0:
            return None
        result = use(np.ctypeslib.as_array(data, self.shape))
        assert library.tessera_matrix_unmap(self.handle) == 0
        return result


def sweep_resident():
    """A result is right or says that it is not, and no other matrix is harmed."""
    engine = new_engine()
    maker = Maker(random, "d", "C", EDGE, np.int64)
    a, factors, _ = maker.regular(maker.n, maker.n)
    b = maker.values(maker.n, maker.n)
    one, zero = Scalar(1), Scalar(0)

    def multiply(x, y, beta, z):
        return library.tessera_matrix_multiply(
            engine, 111, 111, one, x.handle, y.handle, beta, z.handle, None
        )

    def attempt(case):
        x, y, held, total, lu, doomed = (Resident(engine, values) for values in (a, b, b, b, a, b))
        assert multiply(x, y, zero, held) == 0 == library.tessera_engine_wait(engine)
        process.starve(*case)
        statuses = [
            multiply(held, y, one, total),
            library.tessera_matrix_lu(engine, lu.handle, None),
        ]
        multiply(x, y, one, doomed)
        assert library.tessera_matrix_destroy(doomed.handle) == 0
        early = held.access(3)
        library.tessera_engine_wait(engine)
        requests = process.relent()
        assert early is None or (early == a @ b).all(), case
        for matrix, right in (x, a), (y, b), (held, a @ b):
            assert (matrix.access(1) == right).all(), case
        for status, matrix, before, right in zip(
            statuses, (total, lu), (b, a), (a @ b @ b + b, factors), strict=True
        ):
            assert status in (0, OUT_OF_MEMORY), case
            found = matrix.access(1)
            assert found is None or (found == (right if status == 0 else before)).all(), case
            outcomes["refused" if status != 0 or found is None else "finished"] += 1
        for matrix in x, y, held, total, lu:
            assert library.tessera_matrix_destroy(matrix.handle) == 0
        return requests

    attempt((MEMORY, 0, 0))
    for first in random.permutation(attempt((MEMORY, 0, 0)))[: int(points) or None] + 1:
        attempt((MEMORY, int(first), int(first)))
        attempt((MEMORY, int(first), FOR_GOOD))
    before = offloaded(engine)
    attempt((MEMORY, 0, 0))
    outcomes["offloaded afterwards"] = offloaded(engine) - before
    assert library.tessera_engine_destroy(engine) == 0


{
    "library": sweep_library,
    "drop-in": sweep_drop_in,
    "start": sweep_start,
    "resident": sweep_resident,
}[mode]()
print(json.dumps(outcomes))
