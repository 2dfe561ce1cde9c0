"""`tessera gemm` reads the files that NumPy, SciPy, pandas and safetensors really write."""

import csv
import gzip
import io
import json
import os
import struct
import subprocess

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

    def read(argument, columns=3, **options):
        np.save(tmp_path / "eye.npy", np.eye(columns))
        done = tessera("gemm", argument, "eye.npy", "--json", cwd=tmp_path, **options)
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
    for name in ["commas.csv", "spaces.csv", "pandas.csv"]:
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


@pytest.mark.parametrize("write", [np.save, np.savetxt, scipy.io.mmwrite])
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
        ("a.txt", b"1,2\n", "unknown extension"),
        ("a.csv", b"\x93NUMPY\1\0", "rename it to end in .npy"),
        ("a.mtx.gz", gzip.compress(b"1", mtime=0), "gzip"),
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
