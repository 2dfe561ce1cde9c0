"""The drop-in library ahead of each BLAS that programs bring."""

import re
import sys
from pathlib import Path

import pytest

from support import blases

HERE = Path(__file__).parent
WITH_LAPACK = ["openblas", "openblas64", "numpy", "scipy", "mkl", "mkl-ilp64"]
# The engine does all, and the host half of it.
SHARED = {"TESSERA_DEVICES": "host,0:0", "TESSERA_MIN_FLOPS": 0, "TESSERA_SPLIT": "even"}


def assert_the_host_is(blas, outcome):
    assert re.fullmatch(blas.name, outcome.stats["devices"][0]["name"])


@pytest.fixture
def every_name(preloaded, drop_in):
    def every_name(script, blas, forms, env):
        env = {"LD_PRELOAD": f"{drop_in}:{blas.file}"} | blas.env | env
        wide = ["--wide"] if blas.wide else []
        outcome = preloaded(sys.executable, HERE / script, *forms, *wide, env=env)
        assert outcome.stats["calls"] == int(outcome.stdout) > 0 and outcome.stderr == ""
        assert_the_host_is(blas, outcome)
        if env.get("TESSERA_DEVICES"):
            assert [(one["tasks"] > 0, one["failures"]) for one in outcome.stats["devices"]] == [
                (True, 0)
            ] * 2
        else:
            assert outcome.stats["offloaded"] == 0
        return outcome

    return every_name


@pytest.mark.parametrize("env", [{}, SHARED], ids=["passed on", "shared"])
@pytest.mark.parametrize("name", [*WITH_LAPACK, "reference", "gsl"])
def test_every_blas_routine(every_name, name, env):
    blas = blases.ALL[name]
    outcome = every_name("every_name.py", blas, blas.forms, env)
    assert len(outcome.stats["routines"]) == 34


@pytest.mark.parametrize("env", [{}, SHARED | {"TESSERA_TILE": 4}], ids=["passed on", "shared"])
@pytest.mark.parametrize("name", WITH_LAPACK)
def test_every_lapack_routine(every_name, name, env):
    blas = blases.ALL[name]
    forms = [form for form in blas.forms if "cblas" not in form]
    assert len(every_name("every_lapack_name.py", blas, forms, env).stats["routines"]) == 28


@pytest.fixture
def caller(build_dir, drop_in):
    """The command and variables for caller.c, with that library's names and integers."""

    def caller(name, case, handlers=False, through=True):
        blas = blases.ALL[name]
        program = {"numpy": "caller_numpy", "scipy": "caller_scipy"}.get(
            name, "caller_wide" if blas.wide else "caller"
        )
        program += "_with_handlers" if handlers else ""
        # What is preloaded comes before the drop-in library that the program is linked with.
        preload = f"{drop_in}:{blas.file}" if through else blas.file
        return (build_dir / "tests/blas" / program, case), blas.env | {"LD_PRELOAD": preload}

    return caller


@pytest.mark.parametrize("name", WITH_LAPACK)
def test_threads_and_forks(preloaded, caller, name):
    for case, calls in ("race", 80), ("fork", 2):
        command, env = caller(name, case)
        outcome = preloaded(*command, env=env | SHARED)
        assert outcome.counts("calls") == {"dgemm": calls} and outcome.stderr == ""
        assert all(device["tasks"] > 0 for device in outcome.stats["devices"])
        assert_the_host_is(blases.ALL[name], outcome)


@pytest.mark.parametrize("handlers", [False, True], ids=["its handlers", "the program's"])
@pytest.mark.parametrize("name", [*WITH_LAPACK, "reference"])
def test_doubtful_arguments_end_as_without_tessera(run, caller, name, handlers):
    def ending(through):
        command, env = caller(name, "doubtful-arguments", handlers, through)
        done = run(*command, env=env | SHARED)
        # Even alone, MKL words the same complaint in two ways from run to run.
        printed = re.sub(
            r"INTERNAL ERROR: Condition -(\d+) detected in function",
            r"ERROR: Parameter \1 was incorrect on entry to",
            done.stdout,
        )
        return done.returncode, printed, done.stderr

    alone = ending(through=False)
    assert "DGEMM" in alone[1] + alone[2], alone
    assert ending(through=True) == alone
