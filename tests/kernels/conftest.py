"""Fixtures for the tests of the GPU kernels."""

import json

import numpy as np
import pytest


@pytest.fixture(scope="session")
def programs(build_dir, run):
    """programs() is the source of gemm.cl. With a target, it is the four options of the default and
    of each fallback, or with which="candidates" of each design that the tuner tries."""

    def programs(architecture=None, family=None, kind=None, precision="strict", which="serving"):
        program = build_dir / "tests/kernels/programs"
        if architecture is None:
            return run(program, check=True).stdout
        done = run(program, which, architecture, family, kind, precision, check=True)
        lines = [line.split() for line in done.stdout.splitlines()]
        return [lines[first : first + 4] for first in range(0, len(lines), 4)]

    return programs


@pytest.fixture
def multiply(tessera, tmp_path):
    """A B on one device that emulates matrix cores: the result, the device's totals, the log."""

    def multiply(a, b, *flags, on="sm_90", env=None):
        np.save(tmp_path / "a.npy", a)
        np.save(tmp_path / "b.npy", b)
        done = tessera(
            *("gemm", "a.npy", "b.npy", "-o", "c.npy", "--stats", "stats.json"),
            *("--devices", "0:0", "--min-flops", 0, "--memory", "copy", "--kernel", "matrix-core"),
            *flags,
            env={"TESSERA_EMULATE_MATRIX_CORES": on} | (env or {}),
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stderr
        host, device = json.loads((tmp_path / "stats.json").read_text())["devices"]
        assert (host["tasks"], device["failures"]) == (0, 0)
        return np.load(tmp_path / "c.npy"), device, done.stderr

    return multiply
