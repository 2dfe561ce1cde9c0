"""What `tessera gemm` writes, and that a failure leaves the folder as it was."""

import contextlib
import io
import os
import resource
import signal
import stat
import subprocess
import time

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import scipy.io

VALUES = np.random.default_rng(2).normal(size=(40, 3)) * [1, 1e-20, 1e20]
LOADERS = {
    "c.npy": np.load,
    "c.MTX": scipy.io.mmread,
    "c.csv": lambda path: np.loadtxt(path, delimiter=","),
    "c.tsv": lambda path: np.loadtxt(path, delimiter="\t"),
    "c.txt": np.loadtxt,
    "c.dat.gz": np.loadtxt,
    "c.mtx.gz": scipy.io.mmread,
    "c.npz": lambda path: np.load(path)["result"],
    "c.safetensors": lambda path: safetensors.numpy.load_file(path)["result"],
}


@pytest.fixture
def gemm(tessera, tmp_path):
    """Multiplies VALUES by twice the identity."""
    np.save(tmp_path / "a.npy", VALUES)
    np.save(tmp_path / "b.npy", 2 * np.eye(3))
    return lambda *args, **options: tessera(
        "gemm", "a.npy", "b.npy", *args, cwd=tmp_path, **options
    )


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
@pytest.mark.parametrize("file", LOADERS)
def test_other_programs_read_back_every_bit(gemm, tmp_path, file, name, dtype):
    (tmp_path / file).write_text("old")
    assert gemm("-o", file, "--type", name).returncode == 0
    result = LOADERS[file](tmp_path / file)
    np.testing.assert_array_equal(result.astype(dtype), 2 * VALUES.astype(dtype), strict=True)
    assert set(snapshot(tmp_path)) == {"a.npy", "b.npy", file}


@pytest.mark.parametrize("file", LOADERS)
def test_other_programs_read_f16(gemm, tmp_path, file):
    values = VALUES[:, :1] * [1, 1e-6, 1e3]
    np.save(tmp_path / "a.npy", values)
    assert gemm("-o", file, "--type", "f16").returncode == 0
    result = LOADERS[file](tmp_path / file)
    assert (result.dtype == np.float16) == (file in ["c.npy", "c.npz", "c.safetensors"])
    np.testing.assert_array_equal(result.astype(np.float32), 2 * values.astype(np.float16))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_keeps_its_other_arrays(gemm, tmp_path, save):
    save(tmp_path / "c.npz", é=VALUES, w=np.ones(2), words=["a"])
    for name in ["w", "né"]:
        assert gemm("-o", f"c.npz:{name}").returncode == 0
    with np.load(tmp_path / "c.npz") as arrays:
        found = {name: array.tolist() for name, array in arrays.items()}
    result = (2 * VALUES).tolist()
    assert found == {"é": VALUES.tolist(), "words": ["a"], "w": result, "né": result}


def test_npz_that_is_damaged_is_not_replaced(gemm, tmp_path):
    np.savez(tmp_path / "c.npz", w=VALUES)
    os.truncate(tmp_path / "c.npz", 500)
    before = snapshot(tmp_path)
    done = gemm("-o", "c.npz")
    assert done.returncode == 2 and "cut short" in done.stderr
    assert snapshot(tmp_path) == before


def test_safetensors_keep_bf16_and_npy_widens_it(gemm, tmp_path):
    for file in ["c.safetensors", "c.npy"]:
        assert gemm("-o", file, "--type", "bf16").returncode == 0
    ((_, tensor),) = safetensors.deserialize((tmp_path / "c.safetensors").read_bytes())
    assert (tensor["dtype"], tensor["shape"]) == ("BF16", [40, 3])
    values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy").ravel(), values, strict=True)
    np.testing.assert_allclose(values, 2 * VALUES.ravel(), rtol=2**-8)


@pytest.mark.parametrize(("name", "dtype"), [("c64", np.complex64), ("c128", np.complex128)])
def test_other_programs_read_complex_numbers(gemm, tmp_path, name, dtype):
    values = VALUES + 1j * VALUES[::-1]
    np.save(tmp_path / "a.npy", values)
    loaders = {**LOADERS, "c.csv": lambda path: np.loadtxt(path, complex, delimiter=",")}
    for file in ["c.npy", "c.MTX", "c.csv"] + ["c.safetensors"] * (name == "c64"):
        assert gemm("-o", file, "--type", name).returncode == 0
        result = loaders[file](tmp_path / file)
        np.testing.assert_array_equal(result.astype(dtype), 2 * values.astype(dtype))


@pytest.mark.parametrize("flags", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_standard_output_gets_csv(gemm, flags):
    done = gemm(*flags)
    assert (done.returncode, done.stderr) == (0, "")
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(done.stdout), delimiter=","), 2 * VALUES)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_full_standard_output_is_a_failure(gemm, flags):
    with open("/dev/full", "w") as full:
        done = gemm(*flags, stdout=full)
    assert done.returncode == 1
    assert "standard output: No space left" in done.stderr


def test_output_may_be_an_input(gemm, tmp_path):
    assert gemm("--c", "a.npy", "-o", "a.npy").returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), 3 * VALUES)


def test_other_tensors_of_a_file_are_kept(gemm, tmp_path):
    path = tmp_path / "m.safetensors"
    kept = {"bytes": np.arange(3, dtype="u1"), "cube": np.ones((1, 3, 1), "f4"), "é": np.ones(0)}
    safetensors.numpy.save_file({**kept, "w": VALUES}, path, metadata={"note": 'a "b"'})
    assert gemm("--c", "m.safetensors:w", "-o", "m.safetensors:w").returncode == 0
    np.testing.assert_equal(safetensors.numpy.load_file(path), {**kept, "w": 3 * VALUES})
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == {"note": 'a "b"'}


def test_links_and_permissions_are_kept(gemm, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link.npy").symlink_to("real/c.npy")
    target = tmp_path / "real/c.npy"
    assert gemm("-o", "link.npy", umask=0o027).returncode == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    target.chmod(0o604)
    assert gemm("-o", "link.npy", "--alpha", "2").returncode == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o604
    assert (tmp_path / "link.npy").is_symlink()
    np.testing.assert_array_equal(np.load(target), 4 * VALUES)


def test_named_pipe_is_written_in_place(gemm, tmp_path):
    os.mkfifo(tmp_path / "c.npy")
    with open(os.open(tmp_path / "c.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert gemm("-o", "c.npy").returncode == 0
        np.testing.assert_array_equal(np.load(io.BytesIO(pipe.read())), 2 * VALUES)


@pytest.mark.parametrize(
    ("path", "part"),
    [
        ("c.xlsx", "unknown extension"),
        ("absent/c.npy", "the folder absent/ does not exist"),
        ("folder.npy", "Is a directory"),
        ("a.npy/c.npy", "Not a directory"),
        ("loop.npy", "symbolic links"),
        ("c.safetensors:__metadata__", "reserves"),
    ],
)
def test_bad_output_path_is_refused_before_the_engine_starts(gemm, tmp_path, path, part):
    (tmp_path / "folder.npy").mkdir()
    (tmp_path / "loop.npy").symlink_to("loop.npy")
    before = snapshot(tmp_path)
    done = gemm("-o", path, "--stats", "stats.json")
    assert done.returncode == 2
    assert part in done.stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("file", LOADERS)
def test_old_file_survives_a_write_that_fails(gemm, tmp_path, file):
    (tmp_path / file).write_text("old")
    before = snapshot(tmp_path)
    done = gemm(
        "-o", file, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
    )
    assert done.returncode == 1
    assert f"cannot write {file}: File too large" in done.stderr
    assert snapshot(tmp_path) == before


def test_old_file_survives_ctrl_c(build_dir, base_env, tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(3).normal(size=(5000, 1)))
    (tmp_path / "c.csv").write_text("old")
    before = snapshot(tmp_path)
    command = [build_dir / "src/cli/tessera", "gemm", "a.npy", "a.npy", "--trans-b", "-o", "c.csv"]

    def is_writing():
        try:
            return any(path.stat().st_size for path in tmp_path.glob(".tessera-*"))
        except FileNotFoundError:  # the trial file, which tests the folder
            return False

    with subprocess.Popen(
        [*command, "--devices", "host"],
        cwd=tmp_path,
        env=base_env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not is_writing():
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert snapshot(tmp_path) == before


def test_progress_shows_on_a_terminal_and_is_erased(build_dir, base_env, tmp_path):
    np.save(tmp_path / "b.npy", np.eye(2))
    command = [build_dir / "src/cli/tessera", "gemm", "-", "b.npy", "-o", "c.npy"]
    screen, terminal = os.openpty()
    options = {"cwd": tmp_path, "env": {**base_env, "TERM": "xterm"}, "stderr": terminal}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **options) as process:
        # More than a pipe holds, so the command has started; then it waits past its quiet spell.
        process.stdin.write(b"1,2\n" * 300_000)
        time.sleep(0.4)
    os.close(terminal)
    drawn = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while piece := reader.read(4096):
            drawn += piece
    assert process.returncode == 0
    assert b"reading b.npy" in drawn
    assert b"writing c.npy" in drawn
    assert drawn.endswith(b"\r\x1b[K\r")
