"""Fails a whole run in which some doctest case asserted nothing, as when no test selects it.

The programs keep the record (doctest_main.cpp). It is complete only once every worker has ended,
so this is a hook and not a test.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import runtimes

BY_HAND = {"ranks: a message of more than 2^31 bytes"}  # it takes 7 GB
UNSELECTED = pytest.StashKey[list[str]]()


def doctest_cases(build):
    """As "PROGRAM: CASE", of every program that has doctest's main function."""
    query = ["ninja", "-C", build, "-t", "query", "tests/libdoctest_main.a"]
    users = subprocess.check_output(query, text=True).split("outputs:")[1].split()
    cases = set()
    for program in (build / user for user in users if (build / user).is_file()):
        listing = subprocess.check_output([program, "--list-test-cases", "--no-skip"], text=True)
        names = listing.split("=" * 79)[1].strip().splitlines()
        cases |= {f"{program.name}: {name}" for name in names}
    return cases


def runs_everything(config):
    option = config.option
    narrowed = option.keyword or option.markexpr or option.deselect or option.ignore
    narrowed = narrowed or option.collectonly or getattr(option, "lf", False)
    whole = config.args_source == config.ArgsSource.TESTPATHS and not narrowed
    return whole and not hasattr(config, "workerinput")


def pytest_configure(config):
    if runs_everything(config):
        descriptor, os.environ["DOCTEST_RECORD"] = tempfile.mkstemp(prefix="doctest-record-")
        os.close(descriptor)


def pytest_sessionfinish(session, exitstatus):
    if not runs_everything(session.config):
        return
    record = Path(os.environ["DOCTEST_RECORD"])
    asserted = set(record.read_text().splitlines())
    record.unlink()
    if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return
    unselected = sorted(doctest_cases(runtimes.build_dir()) - asserted - BY_HAND)
    session.config.stash[UNSELECTED] = unselected
    # Elsewhere a missing runtime may have skipped the test that selects it.
    if unselected and os.environ.get("CI"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    for case in config.stash.get(UNSELECTED, []):
        terminalreporter.write_line(f"NEVER CHECKED {case}", red=True)
