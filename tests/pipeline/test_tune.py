"""`tessera tune`, and the library's use of what it stores."""

import json
import os
import pty
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.runtimes import layer

QUICK = ["--type", "f32", "--kernel", "packed", "--tile", "96"]
# Only the default and the stored candidate are tried.
HURRIED = [*QUICK, "--time-limit", "1e-9"]


def only_kernel(done, status=0):
    assert done.returncode == status, done.stdout + done.stderr
    (kernel,) = json.loads(done.stdout)["kernels"]
    return kernel


@pytest.fixture(scope="module")
def searched(tessera, tmp_path_factory):
    """The cache folder and the report of one whole search."""
    cache = tmp_path_factory.mktemp("tuned")
    done = tessera("tune", *QUICK, "--time-limit", "0", "--json", "--cache-dir", cache)
    assert done.stderr == ""
    return cache, only_kernel(done)


@pytest.fixture
def cache(searched, tmp_path):
    return shutil.copytree(searched[0], tmp_path / "cache")


@pytest.fixture
def entry(cache):
    (path,) = cache.glob("tuning/*/*")
    return path


@pytest.fixture
def tune(tessera, cache):
    return lambda *flags, **options: tessera("tune", *flags, "--cache-dir", cache, **options)


@pytest.fixture
def multiply(tessera, cache, tmp_path):
    """Checks a product on the device, and returns what was logged."""
    a = np.random.default_rng(2).integers(-3, 4, (101, 101)).astype(np.float32)
    np.save(tmp_path / "a.npy", a)

    def multiply(log):
        flags = ["--devices=0:0", "--min-flops=0", "--memory=copy", "--kernel=packed", "--json"]
        files = ["a.npy", "a.npy", "-o", "c.npy"]
        done = tessera("gemm", *files, *flags, "--log", log, "--cache-dir", cache, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert (np.load(tmp_path / "c.npy") == a @ a).all()
        assert json.loads(done.stdout)["stats"]["devices"][1]["flops"] == 2 * 101**3
        return done.stderr

    return multiply


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_search_checks_every_candidate_and_stores_one_entry(searched, tune):
    folder, kernel = searched
    assert (kernel["devices"], kernel["family"], kernel["size"]) == (["0:0", "0:1"], "packed", 96)
    assert len(kernel["candidates"]) > 3
    assert {one["status"] for one in kernel["candidates"]} == {"right"}
    assert kernel["parameters"] in [one["parameters"] for one in kernel["candidates"]]
    assert (kernel["status"] == "tuned") == (kernel["speedup"] >= 1.02)
    assert [path for path in folder.rglob("*") if path.is_file()] == [Path(kernel["file"])]
    shown = only_kernel(tune(*QUICK, "--show", "--json"))
    assert all(shown[key] == kernel[key] for key in shown if key != "file")


def test_the_library_uses_stored_parameters_and_measures_again(searched, entry, multiply, tune):
    default, *others = [one["parameters"] for one in searched[1]["candidates"]]
    other = next(one for one in others if one["depth"] != default["depth"])
    edit(entry, parameters={})
    assert f"-DKC={default['depth']}" in multiply("info")
    assert "GFLOP/s" not in multiply("info")
    edit(entry, parameters=other)
    log = multiply("info")
    assert f"-DKC={other['depth']}" in log
    assert "GFLOP/s" in log
    tried = only_kernel(tune(*HURRIED, "--json"))["candidates"]
    assert [one["parameters"] for one in tried if one["status"] != "untried"] == [default, other]


def test_show_and_reset(tune, entry):
    assert str(entry) in tune("--show").stdout
    assert tune("--reset", "--type", "c128").returncode == 0
    assert entry.exists()
    assert "packed f32: removed" in tune("--reset").stdout
    assert not entry.exists()
    assert "packed f32: nothing is stored" in tune("--show").stdout


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_text(path.read_text()[:40]), "damaged"),
        (lambda path: path.write_text("[" * 100000), "nested"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "not a file"),
        (lambda path: edit(path, parameters={"depth": 0}), "suit this device"),
        (lambda path: edit(path, parameters={"depth": 2**64 - 1}), "18446744073709551615"),
        (lambda path: edit(path, parameters=[1]), "damaged"),
        (lambda path: edit(path, gflops=-1), '"gflops" is -1'),
        (lambda path: edit(path, version="1"), '"version"'),
        (lambda path: edit(path, **{"for": {}}), "another device"),
    ],
)
def test_a_damaged_entry_is_ignored_and_can_be_replaced(tune, entry, damage, reason):
    damage(entry)
    shown = only_kernel(tune(*QUICK, "--show", "--json"))
    assert shown["status"] == "ignored"
    assert reason in shown["reason"]
    assert only_kernel(tune(*HURRIED, "--json"))["status"] == "default"
    assert json.loads(entry.read_text())["parameters"] == {}


def test_the_library_warns_once_of_an_absurd_entry_and_leaves_it(entry, multiply):
    edit(entry, parameters={"depth": -5})
    before = entry.read_text()
    (warning,) = multiply("warn").splitlines()
    assert warning.startswith(f"tessera: {entry} is ignored: ")
    assert "tessera tune --reset" in warning
    assert entry.read_text() == before


@pytest.mark.parametrize("action", [HURRIED, ["--reset"]])
def test_a_newer_format_is_never_touched(tune, entry, action):
    entry.write_text('{"version": 2}')
    done = tune(*action)
    assert done.returncode == 1
    assert "format version 2" in done.stderr
    assert entry.read_text() == '{"version": 2}'


@pytest.mark.parametrize(
    ("jobs", "reason"),
    [({"corrupt": "read:1"}, "wrong result"), ({"fail": "kernel-event:1"}, "CL_OUT_OF_RESOURCES")],
)
def test_a_bad_default_is_rejected_and_reported(searched, tune, entry, build_dir, jobs, reason):
    other = searched[1]["candidates"][1]["parameters"]
    edit(entry, parameters=other)
    done = tune(*HURRIED, env=layer(build_dir, **jobs))
    assert done.returncode == 0, done.stderr
    assert "in place of a default that was rejected" in done.stdout
    assert reason in " ".join(done.stdout.split())
    assert json.loads(entry.read_text())["parameters"] == other


def test_a_wrong_candidate_does_not_win(searched, tune, entry, build_dir):
    edit(entry, parameters=searched[1]["candidates"][1]["parameters"])
    # Each candidate's check reads five results.
    kernel = only_kernel(tune(*HURRIED, "--json", env=layer(build_dir, corrupt="read:10")))
    assert [one["status"] for one in kernel["candidates"][:2]] == ["right", "rejected"]
    assert kernel["candidates"][1]["reason"] == "it gives a wrong result for 96x96x96"
    assert json.loads(entry.read_text())["parameters"] == {}


@pytest.mark.parametrize("kind", ["f32", "f16"])
def test_a_design_that_fails_its_self_test_is_not_timed_as_the_default(tune, build_dir, kind):
    flags = ["--type", kind, "--kernel", "matrix-core", "--tile", 32, "--time-limit", 1e-9]
    emulated = {"TESSERA_EMULATE_MATRIX_CORES": "gfx90a"}
    first = only_kernel(tune(*flags, "--json", env=emulated))
    edit(Path(first["file"]), parameters=first["candidates"][1]["parameters"])
    done = tune(*flags, "--json", env=emulated | layer(build_dir, fail="build:2"))
    default, stored = only_kernel(done)["candidates"][:2]
    assert (default["status"], stored["status"]) == ("right", "rejected")
    assert "self-test" in stored["reason"] and done.stderr == ""


def test_a_device_that_computes_nothing_stores_nothing(tune, entry, build_dir):
    before = entry.read_text()
    done = tune(*HURRIED, "--json", env=layer(build_dir, corrupt="kernel:1+"))
    assert only_kernel(done, status=1)["status"] == "failed"
    assert "nothing is stored" in done.stderr
    assert entry.read_text() == before


def test_the_time_limit_skips_kernels_and_progress_shows_on_a_terminal(tune, build_dir):
    terminal, line = pty.openpty()
    env = layer(build_dir, kernel_delay_ms=40) | {"TERM": "xterm"}
    done = tune(*HURRIED, "--type", "f64", "--json", stderr=line, env=env)
    os.close(line)
    assert b"tuning packed f32 on device 0:0" in os.read(terminal, 1 << 16)
    os.close(terminal)
    assert [one["status"] for one in json.loads(done.stdout)["kernels"]][1:] == ["skipped"]


def test_concurrent_searches_leave_one_whole_entry(tune, cache):
    shutil.rmtree(cache)
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(lambda _: tune(*HURRIED), range(3))] == [0] * 3
    assert len(list(cache.glob("tuning/*/*"))) == 1
    assert only_kernel(tune(*QUICK, "--show", "--json"))["status"] == "default"


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--type", "f8"], 2, "'f8'"),
        (["--time-limit", "soon"], 2, "'soon'"),
        (["--show", "--reset"], 2, "not both"),
        (["--devices", "host"], 2, "only an OpenCL device"),
        (["--kernel", "clblast"], 2, "--kernel"),
        (["--cache-dir", "/dev/null/cache"], 1, "cannot write /dev/null/cache/tuning"),
    ],
)
def test_refusals(tessera, flags, status, words):
    done = tessera("tune", *flags)
    assert done.returncode == status
    assert words in done.stderr


def test_without_opencl(tessera, vendors):
    done = tessera("tune", env=vendors())
    assert done.returncode == 1
    assert "no OpenCL device" in done.stderr
