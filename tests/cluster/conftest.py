"""Runs `tessera-mpi` under mpirun, and the scripts of scripts/cluster."""

import functools
import sys

import pytest

from support import jobs, runtimes

SCRIPTS = runtimes.ROOT / "scripts/cluster"
sys.path.append(str(SCRIPTS))
import testbed  # noqa: E402


@pytest.fixture(scope="session")
def cluster_command():
    if not testbed.COMMAND.exists():
        runtimes.unavailable("tessera-mpi has not been built: scripts/test installs what it needs")
    return testbed.COMMAND


@pytest.fixture
def launch(run, tmp_path):
    """Runs mpirun with these words in the test's folder, by default on the host BLAS."""
    return functools.partial(jobs.launch, run, tmp_path)


@pytest.fixture
def job(launch, cluster_command):
    """job(3, "bench", "gemm") runs the command on three ranks, and requires this exit status."""

    def job(ranks, *arguments, status=0, env=None):
        done = launch("-n", ranks, cluster_command, *arguments, env=env)
        assert done.returncode == status, done.stdout + done.stderr
        if status != 0:
            assert done.stderr.count("tessera: ") == 1, done.stderr
        return done

    return job


@pytest.fixture
def script(cluster_command, run):
    """Runs one of scripts/cluster, and returns what it prints."""

    def script(name):
        env = jobs.ON_THE_HOST | {"TESSERA_BUILD_DIR": testbed.BUILD, "LD_PRELOAD": jobs.NAPS}
        done = run(sys.executable, SCRIPTS / name, env=env)
        if done.returncode == testbed.CANNOT_RUN:
            runtimes.unavailable(done.stderr)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return script
