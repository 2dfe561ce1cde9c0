"""A host that has no memory or no threads for Tessera, from any of its requests on.

STARVE_POINTS=0 tries every request in place of a few that are drawn; STARVE_SEED draws others.
"""

import json
import os
import random
import sys
from pathlib import Path

import pytest

POINTS = os.environ.get("STARVE_POINTS")
SEED = int(os.environ.get("STARVE_SEED", 0))
SETTINGS = {"DEVICES": "0:0", "MIN_FLOPS": 0, "TILE": 16, "MEMORY": "copy", "KERNEL": "packed"}
pytestmark = pytest.mark.timeout(0 if POINTS else 900)


@pytest.fixture
def starving(build_dir):
    def starving(*more, **settings):
        env = {f"TESSERA_{name}": value for name, value in (SETTINGS | settings).items()}
        preloaded = [build_dir / "tests/faults/libstarve.so", *more]
        return env | {"LD_PRELOAD": ":".join(map(str, preloaded)), "OPENBLAS_NUM_THREADS": 1}

    return starving


@pytest.fixture
def sweep(run, build_dir):
    def sweep(mode, points, env, *routines):
        program = [sys.executable, Path(__file__).with_name("sweep.py"), build_dir]
        done = run(*program, mode, POINTS or points, SEED, *routines, env=env)
        assert done.returncode == 0, done.stderr[-3000:]
        print(done.stdout)
        return json.loads(done.stdout), done.stderr

    return sweep


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"DEVICES": "host,0:0,0:1", "SPLIT": "even", "MEMORY": "svm"},
        {"VERIFY": 1},
    ],
    ids=["one device", "three", "verify"],
)
def test_a_call_finishes_or_has_written_nothing(sweep, starving, settings):
    outcomes, warnings = sweep("library", 4, starving(**settings))
    assert outcomes["finished"] > 10 * outcomes.get("refused", 0)
    assert outcomes["offloaded afterwards"] == outcomes["routines"] == 23
    assert warnings.count("the host's cores finish the call") == 1


def test_the_drop_in_always_finishes(sweep, starving, build_dir, tmp_path):
    """A call that is refused untouched, as LU is without memory for its pivots, needs a library."""
    stats = tmp_path / "stats.json"
    env = starving(build_dir / "src/blas/libtessera_blas.so", "libopenblas.so.0", STATS=stats)
    assert sweep("drop-in", 4, env)[0]["routines"] == 19
    host, device = json.loads(stats.read_text())["devices"]
    assert host["failures"] > 19 and device["tasks"] > 0 and device["state"] == "working"


def test_an_engine_that_starts_short_catches_up(sweep, starving):
    outcomes = sweep("start", 6, starving())[0]
    assert outcomes["offloaded afterwards"] == outcomes["engines"]


@pytest.mark.parametrize("memory", ["copy", "svm"])
def test_resident_matrices_outlive_a_shortage(sweep, starving, memory):
    outcomes = sweep("resident", 12, starving(MEMORY=memory))[0]
    assert outcomes["refused"] > 0 and outcomes["offloaded afterwards"] >= 3


@pytest.mark.parametrize(("lack", "requests"), [("MEMORY", 2500), ("THREADS", 16)])
def test_a_program_that_is_starved_from_its_start(run, starving, build_dir, lack, requests):
    """It links only the drop-in, so it is given a BLAS of its own here."""
    routines = ["gemm", "trsm", "potrf", "getrf"]
    program = [build_dir / "tests/faults/lapack_caller", *routines]
    env = starving(build_dir / "src/blas/libtessera_blas.so", "libopenblas.so.0")
    assert run(*program, env=env).stderr == ""
    count = min(requests, int(POINTS or 4) or requests)
    for first in [1, *random.Random(SEED).sample(range(1, requests + 1), count)]:
        for refused in first, f"{first},{first}":
            done = run(*program, env=env | {f"STARVE_{lack}_FROM": refused})
            assert done.returncode == 0, (refused, done.stderr)
            assert done.stdout.splitlines() == [f"{routine} right" for routine in routines]
