"""Statistics, traces, metrics and plots that cannot be written never cost a command its result."""

import json
import os
import threading
import time

import numpy as np
import pytest

from support import jobs, runtimes

A = np.diag([4.0, 16.0, 64.0] * 10)
LOST = {"stats": "the statistics are", "trace": "the trace is", "metrics": "the metrics are"}
RESULTS = {
    "gemm a.npy a.npy": A @ A,
    "gemm a.npy a.npy --host-memory 4KiB": A @ A,
    "cholesky a.npy": np.sqrt(A),
    "solve a.npy a.npy": np.eye(30),
}
MEASUREMENTS = {
    "bench gemm --size 16 --rounds 1 --devices host --peers none": "results",
    "compare --size 16 --rounds 1 --devices 0:0 --kernel tiled --type f32": "comparisons",
}


@pytest.fixture(autouse=True)
def operand(tmp_path):
    np.save(tmp_path / "a.npy", A)


@pytest.fixture
def command(tessera, tmp_path):
    return lambda words: tessera(*words.split(), cwd=tmp_path, timeout=300)


@pytest.fixture
def mpi_command(run, build_dir, tmp_path):
    program = build_dir / "src/cli/cluster/tessera-mpi"
    if not program.exists():
        runtimes.unavailable("tessera-mpi has not been built: scripts/test installs what it needs")
    return lambda words: jobs.launch(run, tmp_path, "-n", 2, program, *words.split())


def assert_names(done, *lost):
    assert done.returncode == 1, done.stderr
    message = [line for line in done.stderr.splitlines() if line.startswith("tessera: ")][-1]
    assert all(words in message for words in lost), done.stderr


@pytest.mark.parametrize("output", LOST)
@pytest.mark.parametrize("words", RESULTS)
def test_a_result_is_written(command, tmp_path, words, output):
    done = command(f"{words} -o c.npy --{output} /dev/full")
    assert_names(done, "/dev/full", LOST[output])
    assert np.array_equal(np.load(tmp_path / "c.npy"), RESULTS[words])


def test_a_result_is_printed_and_every_loss_is_named(command):
    done = command("gemm a.npy a.npy --json " + " ".join(f"--{name} /dev/full" for name in LOST))
    assert_names(done, *LOST.values())
    assert json.loads(done.stdout)["values"] == (A @ A).tolist()


def remove_during_the_run(folder, traces):
    """The metrics show that an engine has started. It then waits at its trace, which is a pipe and
    is written just before the statistics."""

    def remove():
        deadline = time.monotonic() + 120
        while len(list(folder.parent.glob("m*.prom"))) < len(traces):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        folder.rmdir()
        for trace in traces:
            (folder.parent / trace).read_text()

    folder.mkdir()
    for trace in traces:
        os.mkfifo(folder.parent / trace)
    threading.Thread(target=remove, daemon=True).start()
    return f"--stats {folder.name}/s.json --trace t.json --metrics m.prom"


def test_the_folder_of_the_statistics_vanishes(command, tmp_path):
    flags = remove_during_the_run(tmp_path / "gone", ["t.json"])
    assert_names(command(f"gemm a.npy a.npy -o c.npy {flags}"), "gone/s.json", LOST["stats"])
    assert np.array_equal(np.load(tmp_path / "c.npy"), A @ A)


def test_it_vanishes_under_mpi(mpi_command, tmp_path):
    flags = remove_during_the_run(tmp_path / "gone", ["t.rank0.json", "t.rank1.json"])
    done = mpi_command(f"gemm a.npy a.npy -o c.npy --json {flags}")
    assert_names(done, "gone/s.rank0.json", LOST["stats"])
    assert np.array_equal(np.load(tmp_path / "c.npy"), A @ A)
    assert json.loads(done.stdout)["shape"] == [30, 30]


def test_one_ranks_loss_fails_the_job_after_its_report(mpi_command, tmp_path):
    (tmp_path / "t.rank1.json").symlink_to("/dev/full")
    done = mpi_command("bench gemm --size 32 --rounds 1 --json --trace t.json")
    assert_names(done, "rank 1", LOST["trace"])
    assert json.loads(done.stdout)["results"]


@pytest.mark.parametrize("words", MEASUREMENTS)
def test_a_measurement_is_reported_and_its_statistics_written(command, tmp_path, words):
    (tmp_path / "p.svg").symlink_to("/dev/full")
    done = command(f"{words} --json --plot p.svg --trace /dev/full --stats s.json")
    assert_names(done, "p.svg", LOST["trace"])
    assert json.loads(done.stdout)[MEASUREMENTS[words]]
    assert json.loads((tmp_path / "s.json").read_text())["calls"] > 0


@pytest.mark.parametrize(
    ("words", "lost"),
    [
        ("devices --stats /dev/full", "/dev/full"),
        ("explain gemm --size 512 --machine m.json --plot p.svg", "p.svg"),
        ("timeline t.json --plot p.svg", "p.svg"),
    ],
)
def test_a_report_is_printed(command, tmp_path, words, lost):
    (tmp_path / "p.svg").symlink_to("/dev/full")
    (tmp_path / "m.json").symlink_to(runtimes.ROOT / "machines/desktop.json")
    assert command("gemm a.npy a.npy --devices host --min-flops 0 --trace t.json").returncode == 0
    done = command(f"{words} --json")
    assert_names(done, lost)
    assert json.loads(done.stdout)["version"] == 1


def test_run_keeps_a_failed_programs_status(command):
    assert_names(command("run --stats /dev/full true"), "/dev/full")
    assert command("run --stats /dev/full ls missing").returncode == 2
