"""`tessera gemm` reads the files that NumPy, SciPy, pandas and safetensors really write."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import resource
import struct
import subprocess
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse

VALUES = np.random.default_rng(1).normal(size=(4, 3)) * [1, 1e-7, 1e9]
WHOLE = np.arange(12).reshape(4, 3) * 7 % 11
CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


@pytest.fixture
def read(tessera, tmp_path):
    """What the command finds in a file: its product with an identity matrix."""

    def read(argument, *flags, columns=3, **options):
        np.save(tmp_path / "eye.npy", np.eye(columns))
        done = tessera("gemm", argument, "eye.npy", "--json", *flags, cwd=tmp_path, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["values"]

    return read


@pytest.fixture
def refusal(tessera, tmp_path):
    """The message for a bad file, which must name the file and leave no output."""

    def refusal(argument):
        before = set(tmp_path.iterdir())
        done = tessera("gemm", argument, argument, "-o", "out.npy", cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr
        assert argument.split(":")[0] in done.stderr
        assert set(tmp_path.iterdir()) == before
        return done.stderr

    return refusal


@pytest.mark.parametrize("code", CODES)
def test_npy_of_every_type_order_and_version(read, tmp_path, code):
    for byte_order, order, version in [("<", "C", 1), (">", "F", 2), (">", "C", 3), ("<", "F", 3)]:
        array = (WHOLE - 5).astype(byte_order + code, order=order)
        with open(tmp_path / "a.NPY", "wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        assert read("a.NPY") == array.astype(float).tolist()


@pytest.mark.parametrize(
    ("array", "part"),
    [
        (np.float64(1), "0-D"),
        (np.zeros((2, 3, 4)), "3-D, of shape (2, 3, 4)"),
        (np.array([{}, 1]), "Python objects"),
        (np.zeros(2, [("x", "f8"), ("y", "i4")]), "structured"),
        (np.array(["1"]), "strings"),
        (np.zeros(2, "M8[s]"), "dates"),
    ],
)
def test_npy_that_is_no_matrix(refusal, tmp_path, array, part):
    np.save(tmp_path / "a.npy", array)
    assert part in refusal("a.npy")


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    ("array", "symmetry"),
    [
        (VALUES, "general"),
        (WHOLE, "general"),
        (WHOLE.astype(np.uint64), "general"),
        (VALUES[:3] + VALUES[:3].T, "symmetric"),
        (WHOLE[:3] - WHOLE[:3].T, "skew-symmetric"),
    ],
)
def test_matrix_market_from_scipy(read, tmp_path, storage, array, symmetry):
    scipy.io.mmwrite(tmp_path / "a.mtx", storage(array), comment="two\nlines", symmetry=symmetry)
    assert read("a.mtx") == array.tolist()


def test_matrix_market_pattern_and_complex_from_scipy(read, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_array(WHOLE), field="pattern")
    assert read("a.mtx") == (WHOLE != 0).tolist()
    scipy.io.mmwrite(tmp_path / "a.mtx", VALUES * 1j)
    assert read("a.mtx") == np.stack([0 * VALUES, VALUES], axis=-1).tolist()


def test_complex_csv_from_numpy_and_pandas(read, tmp_path):
    array = VALUES + 1j * WHOLE * [0, -1e-7, 1]
    np.savetxt(tmp_path / "commas.csv", array, delimiter=",")
    np.savetxt(tmp_path / "spaces.csv", array)
    pd.DataFrame(array).to_csv(tmp_path / "pandas.csv")
    np.savetxt(tmp_path / "signs.txt", array, fmt=["(%.17g+%.17gj)"] * 3)
    for name in ["commas.csv", "spaces.csv", "pandas.csv", "signs.txt"]:
        assert read(name) == np.stack([array.real, array.imag], axis=-1).tolist()


NAMED = pd.DataFrame(VALUES, ["p", "q, r", 'the "s"', "t\nu"], ["α", "b;c", "d e"])
FRAMES = {
    "default": pd.DataFrame(VALUES),
    "integers": pd.DataFrame(WHOLE),
    "named": NAMED,
    "named index": NAMED.rename_axis("gene"),
    "shuffled": pd.DataFrame(VALUES, [7, 2, 9, 4]),
    "dates": pd.DataFrame(VALUES, pd.date_range("2024-01-30", periods=4), [2021, 2022, 2023]),
    "two levels": pd.DataFrame(
        VALUES, pd.MultiIndex.from_product([["u", "v"], [1, 2]]), list("abc")
    ),
}
DIALECTS = [
    ("a.csv", {}),
    ("a.CSV", {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
    ("a.csv", {"decimal": ","}),
    ("a.csv", {"quoting": csv.QUOTE_ALL}),
    ("a.csv", {"quoting": csv.QUOTE_NONNUMERIC}),
    ("a.csv", {"header": False, "index": False, "sep": " "}),
    ("a.tsv", {"sep": "\t", "encoding": "utf-16"}),
]


@pytest.mark.parametrize("name", FRAMES)
def test_csv_from_pandas(read, tmp_path, name):
    for file, options in DIALECTS:
        FRAMES[name].to_csv(tmp_path / file, **options)
        assert read(file) == FRAMES[name].to_numpy().tolist(), options


def test_csv_from_pandas_without_an_index(read, refusal, tmp_path):
    NAMED.to_csv(tmp_path / "a.csv", index=False)
    assert read("a.csv") == VALUES.tolist()
    pd.DataFrame(VALUES).to_csv(tmp_path / "a.csv", index=False)
    assert "line 1: '0,1,2' may be a header" in refusal("a.csv")
    assert read("a.csv", "--header") == VALUES.tolist()


def test_csv_with_a_missing_value(refusal, tmp_path):
    frame = pd.DataFrame(VALUES.copy())
    frame.iloc[2, 1] = np.nan
    frame.to_csv(tmp_path / "a.csv")
    assert "a.csv: line 4: column 3: the cell is empty" in refusal("a.csv")


@pytest.mark.parametrize(
    "options",
    [{}, {"delimiter": ","}, {"header": "1 2 3\nx", "footer": "end"}, {"fmt": "%30.17e"}],
)
def test_csv_from_savetxt(read, tmp_path, options):
    np.savetxt(tmp_path / "a.csv", VALUES, **options)
    assert read("a.csv") == VALUES.tolist()


def test_csv_in_big_endian_utf16(read, tmp_path):
    (tmp_path / "a.csv").write_bytes("\ufeff😀,b,c\r1,\u22122,3\r".encode("utf-16-be"))
    assert read("a.csv") == [[1, -2, 3]]


def test_safetensors(read, refusal, tmp_path):
    tensors = {f"layer:{code}/weight": (WHOLE - 5).astype(code) for code in CODES}
    tensors["embeddings.table"] = np.zeros((2, 2, 2))
    safetensors.numpy.save_file(tensors, tmp_path / "m.SafeTensors", metadata={"format": "np"})
    for name in list(tensors)[:-1]:
        assert read(f"m.SafeTensors:{name}") == tensors[name].astype(float).tolist()
    assert "3-D" in refusal("m.SafeTensors:embeddings.table")
    assert "the nearest are 'embeddings.table'" in refusal("m.SafeTensors:embedding")
    assert "13 tensors; choose one" in refusal("m.SafeTensors")


def test_safetensors_with_one_bf16_tensor_needs_no_name(read, tmp_path):
    data = (WHOLE.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    header = json.dumps({"w": {"dtype": "BF16", "shape": [4, 3], "data_offsets": [0, 24]}}).encode()
    (tmp_path / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    assert read("m.safetensors") == WHOLE.tolist()


@pytest.mark.parametrize("name", ["a.txt", "a.DAT", "a.txt.gz", "a.csv.GZ", "a.gz"])
def test_usual_names(read, tmp_path, name):
    text = b"1.5 2 3\n4 5 6\n"
    (tmp_path / name).write_bytes(gzip.compress(text) if "gz" in name.lower() else text)
    assert read(name) == [[1.5, 2, 3], [4, 5, 6]]


def test_gzip_from_numpy_scipy_and_pandas(read, tmp_path):
    np.savetxt(tmp_path / "a.txt.gz", VALUES)
    NAMED.to_csv(tmp_path / "a.csv.gz")
    for name, write in [("a.mtx.gz", scipy.io.mmwrite), ("a.npy.gz", np.save)]:
        with gzip.open(tmp_path / name, "wb") as file:
            write(file, VALUES)
    # A browser may unpack a download and keep its name, or the reverse.
    (tmp_path / "b.mtx.gz").write_bytes(gzip.decompress((tmp_path / "a.mtx.gz").read_bytes()))
    (tmp_path / "b.mtx").write_bytes((tmp_path / "a.mtx.gz").read_bytes())
    for name in ["a.txt.gz", "a.csv.gz", "a.mtx.gz", "a.npy.gz", "b.mtx.gz", "b.mtx"]:
        assert read(name) == VALUES.tolist()


def test_tar_archive_as_suitesparse_serves_it(refusal, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", VALUES)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.mtx", "a/a.mtx")
    assert "tar archive; unpack it" in refusal("a.tar.gz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz(read, refusal, tmp_path, monkeypatch, save, zip64):
    if zip64:  # as in an archive beyond 4 GiB
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    save(tmp_path / "one.npz", VALUES)
    assert read("one.npz") == read("one.npz:arr_0") == VALUES.tolist()
    arrays = {"w:1/é": np.asfortranarray(WHOLE, ">i2"), "values": VALUES, "words": ["a"]}
    with open(tmp_path / "a.NPZ", "wb") as file:
        save(file, **arrays)
    assert read("a.NPZ:w:1/é") == WHOLE.tolist()
    assert read("a.NPZ:values") == VALUES.tolist()
    assert "3 arrays; choose one, as in a.NPZ:NAME" in refusal("a.NPZ")
    assert "the nearest are 'values'" in refusal("a.NPZ:value")
    assert "array 'words': it holds strings" in refusal("a.NPZ:words")


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_npz_from_scipy(read, tmp_path, form):
    for kind, dtype in [(scipy.sparse.coo_array, "i8"), (scipy.sparse.coo_matrix, "f4")]:
        scipy.sparse.save_npz(tmp_path / "a.npz", kind(WHOLE.astype(dtype)).asformat(form))
        assert read("a.npz") == WHOLE.tolist()
    twice = scipy.sparse.coo_array(([1j, 2], ([0, 0], [2, 2])), shape=(1, 3))
    scipy.sparse.save_npz(tmp_path / "a.npz", twice.asformat(form), compressed=False)
    assert read("a.npz") == [[[0, 0], [0, 0], [2, 1]]]


def test_sparse_npz_that_is_not_read(refusal, tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.dia_array(np.eye(3)))
    assert "SciPy's format 'dia'; save a 2-D one as csr" in refusal("a.npz")
    parts = {"format": b"csr", "shape": (1, 2), "data": [1.0], "indptr": [0, 1]}
    np.savez(tmp_path / "a.npz", indices=[2], **parts)
    assert "'indices': number 1 is 2, but must be from 0 to 1" in refusal("a.npz")


@pytest.mark.parametrize("name", ["a.npy.gz", "a.npz"])
def test_compressed_file_beyond_the_memory_limit(tessera, tmp_path, name):
    if name == "a.npz":
        with zipfile.ZipFile(
            tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            archive.writestr("a.npy", bytes(100 << 20))
    else:
        (tmp_path / name).write_bytes(gzip.compress(bytes(1 << 20)) * 4096)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    done = tessera("gemm", name, name, cwd=tmp_path, preexec_fn=limit)
    assert done.returncode == 2
    assert name in done.stderr and "left under `ulimit -d`" in done.stderr


def save_gzipped(stream, matrix):
    with gzip.open(stream, "wb", 1) as file:
        np.savetxt(file, matrix)


@pytest.mark.parametrize("write", [np.save, np.savetxt, scipy.io.mmwrite, np.savez, save_gzipped])
def test_pipes_are_known_by_their_content(read, tmp_path, write):
    tall = np.tile(VALUES, (3000, 1))
    stream = io.BytesIO()
    write(stream, tall)
    (tmp_path / "data").write_bytes(stream.getvalue())
    for name in ["-", "/dev/stdin"]:
        with subprocess.Popen(["cat", tmp_path / "data"], stdout=subprocess.PIPE) as cat:
            assert read(name, stdin=cat.stdout) == tall.tolist()


def test_one_pipe_serves_as_both_operands(tessera):
    assert tessera("gemm", "-", "-", input="1,2\n3,4\n").stdout == "7,10\n15,22\n"


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        ("a.csv", b"", "the file is empty"),
        ("a.npy", b"1,2\n", "not a .npy file"),
        ("a.xyz", b"1,2\n", "unknown extension"),
        ("a.csv", b"\x93NUMPY\1\0", "rename it to end in .npy"),
        ("a.mtx.gz", gzip.compress(b"1", mtime=0)[:-3], "gzip data is cut short"),
        ("a.mtx.bz2", bz2.compress(b"1"), "bzip2"),
        ("a.csv.xz", lzma.compress(b"1"), "xz"),
        ("a.npz", b"1,2\n", "not an .npz file"),
        ("a.npy", b"PK\3\4", "zip archive"),
        ("a.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.mtx", b"%%MatrixMarket matrix coordinate real general\n9999999 9999999 0\n", "TiB"),
    ],
)
def test_files_that_are_something_else(refusal, tmp_path, name, content, part):
    (tmp_path / name).write_bytes(content)
    assert part in refusal(name)


def test_paths_that_are_no_files(refusal, tmp_path):
    (tmp_path / "folder.npy").mkdir()
    assert "directory" in refusal("folder.npy")
    assert "No such file" in refusal("absent.npy")
    assert "device" in refusal(os.devnull)
