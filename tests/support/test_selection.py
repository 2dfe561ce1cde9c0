"""The doctest programs refuse an idle selector, and record the cases that checked something."""

import pytest

from support import selection


@pytest.fixture
def program(build_dir):
    return build_dir / "tests/conformance/conformance"


@pytest.mark.parametrize(
    "selectors",
    [
        ["--test-suite=misuse,nowhere"],
        ["--test-case=one product,nowhere"],
        ["--test-suite=misuse", "--test-case=one product"],
    ],
)
def test_a_selector_that_matches_no_case_is_refused(run, program, selectors):
    done = run(program, *selectors)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"'{selectors[-1].split('=')[1].split(',')[-1]}' selects no test case" in done.stderr


def test_the_record_names_cases_as_the_listing_does(output, program, build_dir, tmp_path):
    record = tmp_path / "record"
    record.touch()
    env = {"DOCTEST_RECORD": record, "TESSERA_DEVICES": "host"}
    output(program, "--test-case=one product,halves cross the link*", env=env)
    assert record.read_text() == "conformance: one product\n"
    cases = selection.doctest_cases(build_dir)
    assert "conformance: one product" in cases
    assert {"unit", "sim", "designs", "waiting"} <= {case.split(":")[0] for case in cases}
