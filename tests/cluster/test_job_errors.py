"""An error on any rank ends every rank with one status and one message, and changes no file."""

import os
import shutil

import numpy as np
import pytest

PRODUCT = ["gemm", "a.npy", "b.npy", "-o", "c.npy"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((40, 30)))
    np.save(tmp_path / "b.npy", np.ones((30, 20)))
    (tmp_path / "c.npy").write_text("old")
    yield
    assert (tmp_path / "c.npy").read_text() == "old"
    assert not list(tmp_path.rglob(".tessera-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*PRODUCT, "--fast"], "unknown option '--fast'; see `tessera-mpi gemm --help`"),
        ([*PRODUCT, "--grid", "2x2"], "--grid 2x2 is for 4 ranks, but the job has 2; try 2x1"),
        ([*PRODUCT, "--block", "0"], "--block is '0', but must be a whole number"),
        ([*PRODUCT, "--trans-b"], "the inner sizes 30 and 20 differ"),
        ([*PRODUCT, "--time-limit", "5"], "--time-limit needs --checkpoint FILE"),
        ([*PRODUCT, "--checkpoint", "./c.npy"], "--checkpoint and -o both name c.npy"),
        ([*PRODUCT, "--checkpoint", "a.npy"], "a.npy exists and is not a checkpoint"),
        ([*PRODUCT, "--type", "f16", "--alpha", "1e4"], "is too large for f16; use --type f32"),
        ([*PRODUCT, "-o", "c.csv"], "'c.csv' must be a plain .npy file"),
        ([*PRODUCT, "-o", "c.npy.gz"], "'c.npy.gz' must be a plain .npy file"),
        ([*PRODUCT, "--c", "-"], "'-' must be a file, since every rank reads it"),
        (["bench", "gemm", "--size", "9000000"], "; use more nodes"),
    ],
)
def test_wrong_usage(job, arguments, message):
    done = job(2, *arguments, status=2)
    assert message in done.stderr and "tessera: rank" not in done.stderr and done.stdout == ""


@pytest.fixture
def with_odd_rank(launch, cluster_command, tmp_path):
    """Runs three ranks, of which rank 1 differs. Returns the message, once all have that status."""

    def with_odd_rank(*, folder=".", prefix=(), extra=(), status=2):
        noted = ["sh", "-c", f'"$@"; echo $? >>{tmp_path}/statuses', "sh"]
        usual = ["-n", 1, *noted, cluster_command, *PRODUCT]
        odd = ["-n", 1, "-wdir", tmp_path / folder, *noted, *prefix, cluster_command, *PRODUCT]
        done = launch(*usual, ":", *odd, *extra, ":", *usual)
        assert (tmp_path / "statuses").read_text().split() == [str(status)] * 3, done.stderr
        assert done.stderr.count("tessera: ") == 1
        assert "tessera: rank 1 on " in done.stderr
        return done.stderr

    return with_odd_rank


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "b.npy: cannot read it: No such file"),
        ("short", "the file is cut short"),
        ("unreadable", "b.npy: cannot read it: Permission denied"),
        ("different", "is b.npy (a 30x21 matrix) of f64 in C order here"),
        ("unshared output", "it must be on a file system that all ranks share"),
    ],
)
def test_a_file_is_wrong_on_one_rank(with_odd_rank, tmp_path, fault, message):
    (tmp_path / "odd").mkdir()
    shutil.copy(tmp_path / "a.npy", tmp_path / "odd")
    b = tmp_path / "odd/b.npy"
    if fault != "missing":
        np.save(b, np.ones((30, 21 if fault == "different" else 20)))
    if fault == "short":
        os.truncate(b, 1000)
    if fault == "unreadable":
        b.chmod(0)
    as_any_user = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]
    assert message in with_odd_rank(folder="odd", prefix=as_any_user)


def test_one_rank_cannot_write_its_part(with_odd_rank, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1500, 1)))
    np.save(tmp_path / "b.npy", np.ones((1, 1000)))
    # MPI's shared memory must fit under the limit.
    message = with_odd_rank(prefix=["prlimit", "--fsize=6000000"], status=1)
    assert "cannot write" in message and "c.npy" in message


def test_one_rank_has_other_options(with_odd_rank):
    assert "the command line must be the same on all ranks" in with_odd_rank(extra=["--trans-a"])


def test_one_rank_has_a_wrong_setting(with_odd_rank):
    assert "TESSERA_MEMORY" in with_odd_rank(prefix=["env", "TESSERA_MEMORY=fast"])


def test_a_value_that_one_rank_reads_is_too_large(job, tmp_path):
    a = np.ones((30, 40))
    a[17, 38] = 1e300
    np.save(tmp_path / "a.npy", a)
    done = job(4, *PRODUCT, "--trans-a", "--type", "f32", "--block", 4, "--step", 7, status=2)
    assert "a.npy: 1e+300 in row 18, column 39 is too large for f32" in done.stderr


def test_a_launcher_that_mpi_cannot_talk_to(launch, cluster_command):
    foreign = ["env", "-u", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE=4"]
    done = launch("-n", 1, *foreign, cluster_command, *PRODUCT)
    assert done.returncode == 2 and "PMI_SIZE is 4, but MPI sees only one rank" in done.stderr
