"""Ways to start a program with fewer rights, or in namespaces of its own."""

import os
import shutil
import subprocess

import pytest

from support import runtimes


def usable(prefix, reason):
    if not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"]).returncode != 0:
        runtimes.unavailable(reason)
    return prefix


@pytest.fixture(scope="session")
def unprivileged():
    """The words before a command that make it obey the modes of files, even as root."""
    if os.geteuid() != 0:
        return []
    prefix = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]
    return usable(prefix, "root cannot give up its rights here")


@pytest.fixture(scope="session")
def unshared():
    """unshared("--mount") gives the words that start a command in such a namespace."""
    return lambda *kinds: usable(
        ["unshare", "--map-root-user", *kinds], "this machine allows no such namespace"
    )


@pytest.fixture(scope="session")
def command(build_dir):
    return build_dir / "src/cli/tessera"
