"""The strict SVM layer catches the mistakes that PoCL's coherent memory forgives."""

import pytest

from support.runtimes import layer

UNMAPPED = "the host touched SVM that it has not mapped"
MISTAKES = {
    "write-unmapped": UNMAPPED,
    "read-unmapped": UNMAPPED,
    "write-read-only": UNMAPPED,
    "launch-mapped": "a kernel was launched on SVM that is still mapped",
}

pytestmark = pytest.mark.parametrize("route", ["pointer", "buffer"])


@pytest.fixture
def make(run, build_dir, route):
    return lambda mistake, env=None: run(
        build_dir / "tests/support/svm_mistakes", mistake, route, env=env
    )


def test_correct_code_passes(make, build_dir):
    done = make("none", layer(build_dir, strict_svm=1))
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_passes_on_pocl_and_fails_under_the_layer(make, build_dir, mistake):
    assert make(mistake).returncode == 0
    done = make(mistake, layer(build_dir, strict_svm=1))
    assert (done.returncode, done.stderr) == (70, f"strict SVM: {MISTAKES[mistake]}\n")
