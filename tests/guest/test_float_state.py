"""A program's floating-point mode and flags mean with the drop-in what they mean without it."""

import signal

import pytest

# glibc's fenv_t on x86-64 ends in the MXCSR.
MODES = """
import ctypes
libm = ctypes.CDLL("libm.so.6")
def set_mxcsr(bits):
    environment = (ctypes.c_uint * 8)()
    libm.fegetenv(environment)
    environment[7] = bits
    libm.fesetenv(environment)
STANDARD, FLUSHING, UPWARDS, TRAPPING = 0x1F80, 0x9FC0, 0x5F80, 0x1900
def times(a, b, n=200):
    return np.full((n, n), a) @ np.full((n, n), b)
"""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1}  # Its threads keep a mode and flags of their own.


@pytest.fixture
def compared(python_guest):
    """Requires the same output and status with a GPU as without Tessera, and gives the former."""

    def compared(program):
        alone, outcome = (
            python_guest(MODES + program, gpu=True, preload=preload, env=ONE_THREAD)
            for preload in (False, True)
        )
        assert (outcome.returncode, outcome.stdout) == (alone.returncode, alone.stdout)
        assert outcome.stderr == alone.stderr
        return outcome

    return compared


def test_each_call_has_the_mode_of_its_moment(compared):
    outcome = compared("""
tiny = np.full((200, 200), 1e-310)
set_mxcsr(FLUSHING)
start()
print(np.unique(tiny @ np.full((200, 200), 1e300)))
set_mxcsr(STANDARD)
print(np.unique((tiny @ np.full((200, 200), 1e300)).round(15)))
set_mxcsr(UPWARDS)
result = times(1 + 2**-52, 1 + 2**-52)
set_mxcsr(STANDARD)
print(result.min() > 200 + 400 * 2**-52)
""").succeeded()
    assert outcome.stdout == "[0.]\n[2.e-08]\nTrue\n"
    outcome.assert_offloaded("dgemm", calls=2)
    assert outcome.kept("floating_point") == 2


def test_errstate_sees_what_happened_on_the_device(compared):
    outcome = compared("""
start()
with np.errstate(all="raise"):
    for a, b in (1e200, 1e200), (np.inf, 0.0), (np.nan, 1.0), (2.0, 3.0):
        try:
            print(times(a, b)[0, 0])
        except FloatingPointError as error:
            print(error)
times(1e200, 1e200)
""").succeeded()
    assert outcome.stdout.splitlines() == [
        "overflow encountered in matmul",
        "invalid value encountered in matmul",
        "nan",
        "1200.0",
    ]
    assert "RuntimeWarning: overflow encountered in matmul" in outcome.stderr
    outcome.assert_offloaded("dgemm", calls=6)


def test_a_trap_springs_at_the_overflow_and_not_before(compared):
    outcome = compared("""
set_mxcsr(TRAPPING)
start()
set_mxcsr(STANDARD)
product(300)
set_mxcsr(TRAPPING)
print(times(2.0, 3.0)[0, 0], flush=True)
times(1e200, 1e200)
""")
    assert (outcome.returncode, outcome.stdout) == (-signal.SIGFPE, "1200.0\n")
