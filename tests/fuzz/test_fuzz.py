"""Runs each matrix file reader under libFuzzer for a fixed number of inputs, from real files."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse

from support import runtimes

VALUES = np.array([[1.5, -2, 3e-9], [-2, 0, 6], [3e-9, 6, np.inf]])
RUNS = os.environ.get("TESSERA_FUZZ_RUNS", "5000")


def saved(write, *args, **options):
    stream = io.BytesIO()
    write(stream, *args, **options)
    return stream.getvalue()


def npy_seeds():
    for dtype in ["<f8", ">f4", "<f2", ">i2", "?", "<c8"]:
        for version in [(1, 0), (3, 0)]:
            array = np.arange(6).reshape(2, 3).astype(dtype)
            yield saved(np.lib.format.write_array, array, version)
            yield saved(np.lib.format.write_array, array.T, version)
    yield saved(np.save, VALUES[0])


def mtx_seeds():
    lower = np.tril(np.arange(9).reshape(3, 3), -1)
    for array in [VALUES, lower, lower - lower.T, lower * 1j - lower.T * 1j]:
        yield saved(scipy.io.mmwrite, array)
        yield saved(scipy.io.mmwrite, scipy.sparse.coo_array(array))
    yield saved(scipy.io.mmwrite, scipy.sparse.coo_array(lower), field="pattern")
    yield b"%%MatrixMarket matrix array real general\r\n1 2\r\n1.0D+03\r\n1.0-100\r\n"


def csv_seeds():
    for frame in [pd.DataFrame(VALUES), pd.DataFrame(VALUES, list("abc"), list("xyz"))]:
        for options in [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}]:
            yield frame.to_csv(**options).encode()
            yield frame.to_csv(index=False, **options).encode("utf-16")
    yield saved(np.savetxt, VALUES, header="a b c")
    yield b'"V1" "V2"\n"1" 1 2\n"2" 3 NA\n'
    yield b"\xef\xbb\xbfsep=;\r\nA title;;\r\n;;\r\nid;a;b\r\n1;1.234,5;2;\r\n"


def safetensors_seeds():
    for dtype in [np.float16, np.float32, np.int8]:
        tensors = {"weight": np.ones((2, 3), dtype), "bias": np.ones(3, dtype)}
        yield safetensors.numpy.save(tensors, metadata={"format": "pt"})


SEEDS = {
    "npy": npy_seeds,
    "mtx": mtx_seeds,
    "csv": csv_seeds,
    "tsv": csv_seeds,
    "safetensors": safetensors_seeds,
}


@pytest.mark.parametrize("extension", SEEDS)
def test_reader_survives_mutated_files(run, tmp_path, extension):
    build = Path(os.environ.get("TESSERA_FUZZ_BUILD_DIR") or runtimes.ROOT / "build-fuzz")
    program = build.resolve() / "tests/fuzz/fuzz_readers"
    if not program.exists():
        runtimes.unavailable(f"{program} is not built: run scripts/test")
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(SEEDS[extension]()):
        (corpus / str(index)).write_bytes(seed)

    flags = [f"--format={extension}", "-seed=1", f"-runs={RUNS}", "-max_len=512", "-timeout=30"]
    done = run(program, *flags, corpus, cwd=tmp_path, errors="replace")

    assert done.returncode == 0, done.stderr[-6000:]
    assert f"Done {RUNS} runs" in done.stderr
