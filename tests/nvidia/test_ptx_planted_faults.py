"""Faults that are planted in the kernels' source do not pass."""

import json
import re

import numpy as np
import pytest

FINDING = 71


@pytest.fixture
def multiply(nvidia, tessera, tmp_path):
    """A product of halves on matrix cores, after an edit of every program's source."""

    def multiply(pattern, replacement):
        for name in "ab":
            np.save(tmp_path / f"{name}.npy", np.ones((64, 64), np.float16))
        return tessera(
            *("gemm", "a.npy", "b.npy", "-o", "c.npy", "--stats", "stats.json"),
            *("--kernel", "matrix-core", "--type", "f16", "--min-flops", 0),
            env=nvidia("sm_89", nvidia_edit=f"{pattern} => {replacement}").env,
            cwd=tmp_path,
        )

    return multiply


# An emulation in OpenCL C never reaches this line.
def test_registers_in_the_wrong_order_fail_the_self_test(multiply, tmp_path):
    done = multiply(r"\{%4,%5,%6,%7\}", "{%4,%6,%5,%7}")
    assert done.returncode == 0, done.stderr
    assert re.search(r"f16 matrix cores failed their self-test.*element \(", done.stderr)
    _, device = json.loads((tmp_path / "stats.json").read_text())["devices"]
    assert list(device["kernels"]) == ["tiled"]
    assert (np.load(tmp_path / "c.npy") == 64).all()


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        (r"barrier\(CLK_LOCAL_MEM_FENCE\);", "race: .* since the last barrier"),
        (r"await_copies\(\);", "unfinished copy: .* before the wait"),
    ],
    ids=["barrier", "wait"],
)
def test_missing_statement_is_found(multiply, statement, finding):
    done = multiply(statement, "")
    assert done.returncode == FINDING, done.stderr
    assert re.match(rf"PTX: {finding}.*\(kernel gemm, line \d+", done.stderr)
