"""A quick share of NumPy's and SciPy's own tests. scripts/check-linalg runs them all."""

import re

from support.runtimes import ROOT

SCRIPT = ROOT / "scripts/check-linalg"
SCIPY = ["basic", "blas", "decomp_cholesky", "decomp_lu", "lapack"]


def test_a_share_passes_on_a_device(output, build_dir):
    env = {"TESSERA_BUILD_DIR": build_dir, "TESSERA_DEVICES": "0:0", "TESSERA_KERNEL": "packed"}
    modules = ["numpy.linalg", *(f"scipy.linalg.tests.test_{name}" for name in SCIPY)]
    printed = output(SCRIPT, "--share", 8, *modules, env=env | {"TESSERA_MEMORY": "copy"})
    assert int(re.search(r"(\d+) passed", printed)[1]) > 250
    assert int(re.search(r"as (\d+) tasks on devices", printed)[1]) > 500


def test_the_script_fails_if_no_device_works(run, build_dir):
    env = {"TESSERA_BUILD_DIR": build_dir, "TESSERA_DEVICES": "host"}
    done = run(SCRIPT, "numpy.linalg.tests.test_deprecations", env=env)
    assert done.returncode == 1 and "no device did any work" in done.stderr
