"""The ranks of a node share the limit of their control group."""

import json
import subprocess

import numpy as np
import pytest

from support import jobs, runtimes

MIB = 1 << 20


@pytest.fixture
def limited(launch, cluster_command, tmp_path):
    """Multiplies ones on two ranks, which see a made-up group with a limit of 24 MiB."""
    if subprocess.run([*jobs.own_network(), "unshare", "--mount", "true"]).returncode != 0:
        runtimes.unavailable("this machine allows no mount namespace")
    groups = tmp_path / "groups"
    (groups / "memory").mkdir(parents=True)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        (groups / name).write_text(f"{24 * MIB}\n")
    script = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'

    def limited(m, n, k):
        np.save(tmp_path / "a.npy", np.ones((m, k), "i1"))
        np.save(tmp_path / "b.npy", np.ones((k, n), "i1"))
        product = [cluster_command, "gemm", "a.npy", "b.npy", "-o", "c.npy", "--json"]
        return launch("-n", 2, "unshare", "--mount", "sh", "-c", script, groups, *product)

    return limited


def test_shares_that_fit_only_one_by_one_are_refused(limited):
    done = limited(2048, 2048, 2)
    assert done.returncode == 2 and "the control group's limit leaves 24.0 MiB" in done.stderr


def test_the_step_shrinks_to_fit(limited, tmp_path):
    done = limited(4096, 1, 2048)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] >= 4
    assert (np.load(tmp_path / "c.npy") == 2048).all()
