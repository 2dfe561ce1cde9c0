"""One suite on every backend, kernel family and memory mode."""

import pytest

from support.targets import BACKENDS, FAMILIES, target

MODES = BACKENDS["pthread"].modes
TARGETS = [
    (name, family, mode)
    for name, backend in BACKENDS.items()
    for family in FAMILIES
    for mode in backend.modes
]


@pytest.fixture
def on(vendors, build_dir):
    return lambda *where, **layer_jobs: target(vendors, build_dir, *where, **layer_jobs)


def test_host(conformance):
    conformance(suite="gemm,large", env={"TESSERA_DEVICES": "host"})


def test_host_beside_devices_with_nothing_forced(conformance):
    conformance(suite="gemm,large", env={"TESSERA_DEVICES": "all"})


@pytest.mark.parametrize(("backend", "family", "mode"), TARGETS)
def test_device(conformance, on, tmp_path, backend, family, mode):
    env = on(backend, family, mode)
    # Oclgrind always checks bounds, and exits 0 whatever it finds. CLBlast is not ours to mend.
    checked = backend == "oclgrind" and family != "clblast"
    log = tmp_path / "oclgrind.log"
    if checked:
        env |= {"OCLGRIND_DATA_RACES": 1, "OCLGRIND_LOG": log}
    conformance(suite="gemm", env=env)
    if checked:
        assert log.read_text() == ""


@pytest.mark.parametrize(
    ("family", "mode"),
    [("packed", mode) for mode in MODES] + [("tiled", "copy"), ("clblast", "svm")],
)
def test_larger_than_the_device(conformance, on, family, mode):
    conformance(suite="large", env=on("pthread", family, mode))


@pytest.mark.parametrize("mode", ["copy", "svm"])
def test_host_memory(conformance, on, mode):
    conformance(suite="footprint", env=on("pthread", "packed", mode))


def test_slow_transfers(conformance, on):
    conformance(suite="gemm", env=on("pthread", "packed", "copy", delay_ms=1))


@pytest.mark.parametrize("family", FAMILIES)
def test_copy_traffic(conformance, on, family):
    conformance(suite="copy traffic", env=on("pthread", family, "copy"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("backend", "mode"), [("pthread", "svm"), ("pthread", "strict"), ("intel", "svm")]
)
def test_svm_traffic(conformance, on, backend, family, mode):
    conformance(suite="svm traffic", env=on(backend, family, mode))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mode", MODES)
def test_handles(conformance, on, family, mode):
    conformance(suite="handles", env=on("pthread", family, mode))


@pytest.mark.parametrize(
    ("family", "mode"), [("packed", mode) for mode in MODES] + [("clblast", "copy")]
)
def test_faults(conformance, on, family, mode):
    conformance(suite=f"faults,{mode} faults", env=on("pthread", family, mode))


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
@pytest.mark.parametrize(
    ("family", "mode"), [("packed", "copy"), ("tiled", "svm"), ("clblast", "copy")]
)
def test_sanitized(conformance, sanitized, vendors, sanitizer, family, mode):
    build, options = sanitized(sanitizer)
    env = target(vendors, build, "pthread", family, mode) | options | {"CONFORMANCE_EDGE": 64}
    conformance(suite=f"gemm,faults,{mode} faults", env=env, build=build)
