"""Ctrl-C and SIGTERM end every command at whatever it is doing, and leave the files as they were.

The work is held up for good, or is far longer than the wait, so ending at all is ending promptly.
"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.runtimes import layer

SIGNALS = [signal.SIGINT, signal.SIGTERM]
ON_DEVICE = ["--devices", "0:0", "--min-flops", "0", "--kernel", "packed", "--memory", "copy"]
COMMANDS = {
    "gemm": ["gemm", "a.csv", "a.csv", "-o", "out.csv"],
    "cholesky": ["cholesky", "a.csv", "-o", "out.csv"],
    "solve": ["solve", "a.csv", "a.csv", "-o", "out.csv"],
    "compare": ["compare", "--size", "64"],
    "bench": ["bench", "gemm", "--size", "64", "--peers", "none"],
    "tune": ["tune", "--type", "f64"],
    "doctor": ["doctor", "--time-limit", "0"],
}


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "a.csv").write_text("4,2\n2,5\n")
    for name in ("out.csv", "stats.json", "trace.json"):
        (folder / name).write_text("old")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def family_of(pid):
    """The process and its descendants."""
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = " ".join(one.read_text() for one in lists).split()
        return [pid, *(one for child in children for one in family_of(int(child)))]
    return [pid]


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[1][0] != "Z"
    return False


def has_opened_a_device(pid):
    """Whether a thread of a device's lanes runs in the process or below it."""
    with contextlib.suppress(OSError):
        return any(
            name.read_text().startswith("tessera-")
            and "libpocl-devices" in Path(f"/proc/{one}/maps").read_text()
            for one in family_of(pid)
            for name in Path(f"/proc/{one}/task").glob("*/comm")
        )
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def interrupt(command, base_env, work, tmp_path):
    """Starts a command, signals it once `ready(pid)`, and checks what is left."""

    def interrupt(words, number, ready, env=None, prefix=()):
        before = contents(work)
        (tmp_path / "tmp").mkdir()
        variables = base_env | {"TESSERA_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path / "tmp"}
        process = subprocess.Popen(
            [*prefix, command, "--stats", "stats.json", "--trace", "trace.json", *words],
            cwd=work,
            env={name: str(value) for name, value in (variables | (env or {})).items()},
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            wait_until(lambda: process.poll() is not None or ready(process.pid))
            assert process.poll() is None
            family = family_of(process.pid)
            os.kill(family[1 if prefix else 0], number)
            assert process.wait(60) == (128 + number if prefix else -number)
            wait_until(lambda: not any(map(is_running, family)))
        finally:
            process.kill()
            process.wait()
        assert contents(work) == before
        assert list(tmp_path.glob("cache/**/.*")) + list(tmp_path.glob("tmp/*")) == []

    return interrupt


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("name", COMMANDS)
def test_while_a_device_is_measured_or_tested(interrupt, build_dir, name, number):
    env = layer(build_dir, hang="kernel:1+", hang_ms=10**7)
    interrupt([*COMMANDS[name], *ON_DEVICE, "--tile", "1"], number, has_opened_a_device, env)


@pytest.mark.parametrize("number", SIGNALS)
def test_while_the_driver_compiles(interrupt, build_dir, tmp_path, number):
    """PoCL's compiler has signal handlers of its own by then."""
    env = layer(build_dir, hang="kernel:1+", hang_ms=10**7) | {"POCL_CACHE_DIR": tmp_path / "pocl"}

    def compiles(_):
        return any(tmp_path.glob("pocl/*/*/program.bc"))

    interrupt([*COMMANDS["gemm"], *ON_DEVICE], number, compiles, env)


@pytest.mark.parametrize("first_process", [False, True])
@pytest.mark.parametrize("number", SIGNALS)
def test_while_a_device_streams(
    interrupt, build_dir, unshared, work, tmp_path, number, first_process
):
    np.save(work / "tall.npy", np.ones((3000, 8), "f4"))
    words = ["gemm", "tall.npy", "tall.npy", "--trans-b", "--host-memory", "1MiB", "-o", "out.npy"]

    def streams(_):
        with contextlib.suppress(OSError):
            measured = any(tmp_path.glob("cache/calibration/*.json"))
            return measured and any(path.stat().st_size for path in work.glob(".tessera-*"))
        return False

    prefix = unshared("--pid", "--kill-child", "--mount-proc") if first_process else ()
    interrupt([*words, *ON_DEVICE], number, streams, layer(build_dir, kernel_delay_ms=50), prefix)


@pytest.mark.parametrize("number", SIGNALS)
def test_as_the_first_process_of_a_container(interrupt, build_dir, unshared, number):
    env = layer(build_dir, hang="kernel:1+", hang_ms=10**7)
    prefix = unshared("--pid", "--kill-child", "--mount-proc")
    interrupt([*COMMANDS["gemm"], *ON_DEVICE], number, has_opened_a_device, env, prefix)
