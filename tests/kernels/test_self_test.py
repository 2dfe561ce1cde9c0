"""Matrix cores serve only after their self-test, and `tessera devices` says how that went."""

import json
import math
import re

import numpy as np
import pytest

from support.runtimes import layer

A = np.random.default_rng(1).integers(-4, 5, (48, 40)).astype(np.float32)
B = np.random.default_rng(2).integers(-4, 5, (40, 24)).astype(np.float32)


@pytest.fixture
def fresh(tmp_path):
    return {"TESSERA_CACHE_DIR": tmp_path / "cache", "TESSERA_EMULATE_MATRIX_CORES": "gfx90a"}


def verdicts(tessera, env):
    devices = json.loads(tessera("devices", "--json", env=env).stdout)["devices"]
    assert devices[0]["matrix_cores"] == []
    return {entry["type"]: entry for entry in devices[1]["matrix_cores"]}


def families(multiply, env):
    c, device, log = multiply(A, B, env=env)
    assert np.array_equal(c, A @ B)
    return set(device["kernels"]), log


def test_a_pass_is_reported(tessera, multiply, fresh):
    assert {entry["self_test"] for entry in verdicts(tessera, fresh).values()} == {"pending"}
    assert families(multiply, fresh) == ({"matrix-core"}, "")
    found = {kind: entry["self_test"] for kind, entry in verdicts(tessera, fresh).items()}
    assert found == {"f16": "pending", "bf16": "pending", "f32": "passed", "f64": "pending"}
    assert "cores for f32: self-test passed" in tessera("devices", env=fresh).stdout


# The self-test's are the first build, and the first nine launches: two for each transpose, and one
# that fills the device.
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"corrupt": "kernel:1"}, "of a 13x11x"),
        ({"corrupt": "kernel:8"}, "of a 35x33x"),
        ({"corrupt": "kernel:9"}, "x128 product"),
        ({"fail": "build:1"}, "Build"),
    ],
    ids=["first result", "last transpose", "full device", "build"],
)
def test_after_a_failure_tiled_serves(tessera, multiply, fresh, build_dir, fault, reason):
    used, log = families(multiply, fresh | layer(build_dir, **fault))
    assert used == {"tiled"}
    assert "f32 matrix cores failed their self-test" in log
    entry = verdicts(tessera, fresh)["f32"]
    assert entry["self_test"] == "failed" and reason in entry["reason"]
    assert "f32: self-test failed, so another family serves" in tessera("devices", env=fresh).stdout

    # The fault may have passed, so the next process tests again.
    assert families(multiply, fresh) == ({"matrix-core"}, "")
    assert verdicts(tessera, fresh)["f32"]["self_test"] == "passed"


def test_the_self_test_is_nine_small_products(tessera, multiply, fresh, build_dir):
    families(multiply, fresh | layer(build_dir, corrupt="kernel:9"))
    largest = re.search(r"(\d+)x(\d+)x(\d+) product", verdicts(tessera, fresh)["f32"]["reason"])
    units = json.loads(tessera("devices", "--json", env=fresh).stdout)["devices"][1][
        "compute_units"
    ]
    assert 2 * math.prod(map(int, largest.groups())) <= 1e8 * units
    multiply(A, B, env=fresh | layer(build_dir, corrupt="kernel:10"))
    assert verdicts(tessera, fresh)["f32"]["self_test"] == "passed"


def test_a_failure_is_reported_under_reproducible_too(tessera, multiply, fresh, build_dir):
    env = fresh | {"TESSERA_REPRODUCIBLE": 1} | layer(build_dir, corrupt="kernel:1")
    assert "failed their self-test" in families(multiply, env)[1]
    assert verdicts(tessera, fresh)["f32"]["self_test"] == "failed"


def test_a_hang_costs_the_device_once(tessera, multiply, fresh, build_dir, tmp_path):
    np.save(tmp_path / "a.npy", A)
    settings = ["--devices", "0:0", "--min-flops", 0, "--kernel", "matrix-core", "--timeout", 1]
    files = [tmp_path / "a.npy", tmp_path / "a.npy", "--trans-b", "-o", tmp_path / "c.npy"]
    done = tessera("gemm", *files, *settings, env=fresh | layer(build_dir, hang="kernel:1"))
    assert done.returncode == 0 and "0:0" in done.stderr
    assert np.array_equal(np.load(tmp_path / "c.npy"), A @ A.T)
    assert "hung" in verdicts(tessera, fresh)["f32"]["reason"]
    assert "matrix cores are left out" in tessera("gemm", *files, *settings, env=fresh).stderr
    # It may only have been slow.
    assert families(multiply, fresh) == ({"matrix-core"}, "")


def test_without_matrix_cores_tiled_serves(multiply):
    assert families(multiply, {"TESSERA_EMULATE_MATRIX_CORES": None}) == ({"tiled"}, "")


def test_an_unknown_architecture_is_refused(tessera):
    done = tessera("devices", env={"TESSERA_EMULATE_MATRIX_CORES": "h100"})
    assert done.returncode == 2
    assert "'h100'" in done.stderr and "sm_90" in done.stderr
