"""The caller's floating-point mode and flags, and devices that flush subnormal numbers."""

import pytest

from support.targets import target


@pytest.mark.parametrize(
    ("backend", "family", "mode", "suites"),
    [
        ("pthread", "packed", "copy", "floating point,subnormals"),
        ("pthread", "packed", "svm", "floating point"),
        ("rusticl", "tiled", "copy", "subnormals"),
    ],
)
def test_device(conformance, vendors, build_dir, backend, family, mode, suites):
    conformance(suite=suites, env=target(vendors, build_dir, backend, family, mode))


def test_host_beside_devices(conformance):
    env = {"TESSERA_DEVICES": "all", "TESSERA_KERNEL": "packed", "OPENBLAS_NUM_THREADS": 1}
    conformance(case="every routine raises overflow*,what is not finite already*", env=env)


def test_division_on_the_host(conformance):
    conformance(case="a division is not*", env={"TESSERA_DEVICES": "host"})
