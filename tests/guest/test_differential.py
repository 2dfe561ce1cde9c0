"""A program prints the same, ends the same and has the same state with Tessera as without it.

state.c says what the state is: signal dispositions, floating-point mode and flags, threads, the
environment, open files and limits.
"""

import difflib
import re
import signal

import pytest

# The habits of ordinary.c, and how each ends.
HABITS = {
    "solves": 0,
    "passes_wrong_arguments": 0,
    "handles_signals": 0,
    "ignores_signals": 0,
    "has_a_fast_timer": 0,
    "rounds_upward_later": 0,
    "rounds_upward_at_first": 0,
    "overflows": 0,
    "traps": -signal.SIGFPE,
    "has_threads_with_small_stacks": 0,
    "forks": 0,
    "execs": 0,
    "closes_all_files": 0,
    "divides_by_zero": -signal.SIGFPE,
    "aborts": -signal.SIGABRT,
    "exits_from_a_thread": 7,
    "multiplies_at_exit": 0,
    "ends_its_main_thread": 0,
}

REPORT = """
import ctypes, sys, threadpoolctl
sys.stdout.reconfigure(line_buffering=True)
def report():
    pools = threadpoolctl.threadpool_info()
    print(sorted((pool["filepath"], pool["num_threads"]) for pool in pools))
    ctypes.CDLL(sys.argv[1]).print_state()
"""
LINEAR_ALGEBRA = """
from scipy import linalg
start()
x = np.random.default_rng(1).integers(-3, 4, (300, 300)).astype(float)
a = np.tril(x, -1) + 300 * np.eye(300)
for result in x @ x.T, np.linalg.solve(a, a @ x), np.linalg.cholesky(a @ a.T), linalg.inv(a) @ a:
    print(hash(tuple(result.round(6).flat)))
try:
    np.linalg.cholesky(-a)
except np.linalg.LinAlgError as error:
    print(error)
report()
"""
LIMITS_AND_ERRORS = """
with threadpoolctl.threadpool_limits(1):
    start()
    report()
    huge = np.full((300, 300), 1e200)
    huge @ huge.copy()
    try:
        with np.errstate(over="raise"):
            huge @ huge.copy()
    except FloatingPointError as error:
        print(error)
report()
"""
WORKERS_AND_AN_INTERRUPT = """
import faulthandler, multiprocessing, signal
faulthandler.enable()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGUSR1, lambda *_: print("checkpoint"))
start()
report()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(product, [200, 300]))
for number in signal.SIGUSR1, signal.SIGUSR1, signal.SIGINT:
    product(200)
    signal.raise_signal(number)
"""
PYTHON = {
    "linear algebra": (LINEAR_ALGEBRA, 0),
    "limits and errors": (LIMITS_AND_ERRORS, 0),
    "workers and an interrupt": (WORKERS_AND_AN_INTERRUPT, -signal.SIGINT),
}

machines = pytest.mark.parametrize("gpu", [False, True], ids=["no device", "gpu"])


def assert_no_difference(launch, gpu, status):
    alone, hosting = (launch(gpu=gpu, preload=preload, timeout=60) for preload in (False, True))
    assert (alone.returncode, alone.processes) == (status, []), alone.stderr
    assert "threads that take signals" in alone.stdout

    # The fixture sets these three. A device needs threads, but those must take no signals.
    exempt = "LD_PRELOAD=|TESSERA_STATS=|TESSERA_RUN_FOLDER=" + "|all threads" * gpu

    def seen(outcome):
        lines = [line for line in outcome.stdout.splitlines() if not re.match(exempt, line)]
        return [f"status {outcome.returncode}", *outcome.stderr.splitlines(), *lines]

    difference = difflib.unified_diff(seen(alone), seen(hosting), "alone", "with Tessera", n=0)
    assert seen(hosting) == seen(alone), "\n".join(difference)
    if gpu:
        hosting.assert_offloaded("dgemm")
    else:
        hosting.assert_no_device_used()


@machines
@pytest.mark.parametrize("habit", HABITS)
def test_a_c_program(guest, programs, habit, gpu):
    def launch(**options):
        return guest(programs / "ordinary", habit, **options)

    assert_no_difference(launch, gpu, HABITS[habit])


@machines
@pytest.mark.parametrize("name", PYTHON)
def test_a_python_program(python_guest, programs, name, gpu):
    program, status = PYTHON[name]

    def launch(**options):
        return python_guest(REPORT + program, programs / "libstate.so", **options)

    assert_no_difference(launch, gpu, status)
