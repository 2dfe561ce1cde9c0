"""Fixtures for every test: the build under test, and a known set of OpenCL devices."""

import os
import subprocess
from pathlib import Path

import pytest

from support import runtimes


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("TESSERA_BUILD_DIR") or runtimes.ROOT / "build").resolve()


@pytest.fixture(scope="session")
def vendors(tmp_path_factory):
    """vendors("pocl", "oclgrind", "rusticl", "intel") gives variables that register only those."""
    return lambda *names: runtimes.register(tmp_path_factory.mktemp("vendors"), *names)


@pytest.fixture(scope="session")
def base_env(vendors, tmp_path_factory):
    """No inherited settings, one private cache for the session, and PoCL's devices 0:0 and 0:1."""
    return {
        **runtimes.clean_environment(),
        **vendors("pocl"),
        "POCL_DEVICES": "pthread pthread",
        "TESSERA_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
    }


@pytest.fixture(scope="session")
def run(base_env):
    """Runs a program in base_env, changed by `env`, where None removes a variable."""

    def run(*command, env=None, **options):
        merged = {**base_env, **(env or {})}
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if options.get("capture_output"):
            defaults = {"text": True}
        return subprocess.run(
            [str(word) for word in command],
            env={name: str(value) for name, value in merged.items() if value is not None},
            **{**defaults, **options},
        )

    return run


@pytest.fixture(scope="session")
def tessera(build_dir, run):
    """Runs the `tessera` command as `run` does."""
    return lambda *args, **options: run(build_dir / "src/cli/tessera", *args, **options)
