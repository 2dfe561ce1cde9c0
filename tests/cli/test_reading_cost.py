"""Compressed and Octave files cost memory and work in proportion to their size."""

import gzip
import json
import os
import resource

import numpy as np
import pytest
import scipy.sparse

from support import runtimes

MIB = 2**20
COLUMNS = 100
ROW = " 1.5" * COLUMNS


def in_one_part(rows):
    return gzip.compress(f"{ROW}\n".encode() * rows, 1)


def in_many_parts(rows):
    return gzip.compress(f"{ROW}\n".encode(), 1) * rows


def octave(kind, values):
    def text(rows):
        sizes = f"# nnz: {rows * COLUMNS}\n" * ("sparse" in kind)
        sizes += f"# rows: {rows}\n# columns: {COLUMNS}\n"
        return f"# name: x\n# type: {kind}\n{sizes}{values(rows)}\n".encode()

    return text


def triplets(rows):
    return "".join(f"{i + 1} {j + 1} 1.5\n" for j in range(COLUMNS) for i in range(rows))


def plain(make):
    return lambda path, rows: path.write_bytes(make(rows))


def dense(path, rows):
    np.savez_compressed(path, np.full((rows, COLUMNS), 1.5))


def sparse(path, rows):
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(np.full((rows, COLUMNS), 1.5)))


FILES = {
    "one-part.txt.gz": plain(in_one_part),
    "many-parts.txt.gz": plain(in_many_parts),
    "dense.npz": dense,
    "sparse.npz": sparse,
    "octave.txt": plain(octave("matrix", lambda rows: f"{ROW}\n" * rows)),
    "octave-on-one-line.txt": plain(octave("matrix", lambda rows: ROW * rows)),
    "octave-sparse.txt": plain(octave("sparse matrix", triplets)),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB,) * 2)
    # Work that is quadratic in a million numbers would take hours.
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize("name", FILES)
def test_ten_times_the_size(run, build_dir, tmp_path, name):
    if not os.path.exists("/usr/bin/time"):
        runtimes.unavailable("time is not installed: run scripts/setup --tests")
    np.save(tmp_path / "ones.npy", np.ones(COLUMNS))

    def cost(rows):
        """The peak of resident bytes, and all bytes that were touched for the first time."""
        FILES[name](tmp_path / name, rows)
        timed = ["/usr/bin/time", "--format=%M %R", "--output=cost", build_dir / "src/cli/tessera"]
        words = ["gemm", name, "ones.npy", "--devices", "host", "--json"]
        done = run(*timed, *words, cwd=tmp_path, env={"OPENBLAS_NUM_THREADS": 1}, preexec_fn=cap)
        assert done.returncode == 0, done.stderr
        assert (np.ravel(json.loads(done.stdout)["values"]) == [1.5 * COLUMNS] * rows).all()
        kibibytes, pages = map(int, (tmp_path / "cost").read_text().split())
        return np.array([kibibytes * 1024, pages * 4096])

    numbers = 9000 * COLUMNS
    bytes_for_each = (cost(10_000) - cost(1000)) / numbers
    assert (bytes_for_each < (40 if "sparse" in name else 16)).all(), bytes_for_each
