"""`tessera-mpi gemm` against NumPy, on small integers, whose products are exact in any order."""

import gzip
import json
import os
import random

import numpy as np
import pytest

PRODUCT = ["gemm", "a.npy", "b.npy", "-o", "c.npy"]
GRIDS = [(2, 2), (1, 3), (3, 2), (2, 1), (1, 1), (1, 4), (3, 1)]
DTYPES = ["<f4", ">f8", "<c8", "<f8", "i1", "<f2", ">c16", "<i4", "<f4"]


@pytest.fixture
def save(tmp_path):
    numbers = np.random.default_rng(0)

    def save(name, shape, dtype="<f8", order="C"):
        matrix = numbers.integers(-3, 4, shape)
        if np.dtype(dtype).kind == "c":
            matrix = matrix + 1j * numbers.integers(-3, 4, shape)
        np.save(tmp_path / name, matrix.astype(dtype, order=order))
        return matrix

    return save


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLUSTER_PRODUCTS", len(GRIDS)))))
def test_random_product_is_that_of_tessera_gemm(job, tessera, save, tmp_path, seed):
    dice = random.Random(seed)
    rows, columns = GRIDS[seed % len(GRIDS)]
    m, n, k = (dice.choice([1, 2, dice.randint(3, 90), dice.randint(3, 90)]) for _ in range(3))
    flags = ["--alpha", -2]

    def operand(name, shape, transposed):
        stored = shape[::-1] if transposed else shape
        matrix = save(f"{name}.npy", stored, dice.choice(DTYPES), dice.choice("CF"))
        flags.extend([f"--trans-{name}"] * transposed)
        return matrix.T if transposed else matrix

    expected = -2 * operand("a", (m, k), seed & 1) @ operand("b", (k, n), seed >> 1 & 1)
    if seed % 3 != 1:
        expected = expected + 3 * operand("c0", (m, n), False)
        flags += ["--c", "c0.npy", "--beta", 3]
    layout = ["--grid", f"{rows}x{columns}", "--block", dice.choice([1, 3, 8, 50])]
    job(rows * columns, *PRODUCT, *flags, *layout, "--step", dice.randint(k // 4 + 1, k + 2))

    assert np.array_equal(np.load(tmp_path / "c.npy"), expected)
    tessera(*PRODUCT[:-1], "one.npy", *flags, "--devices", "host", cwd=tmp_path, check=True)
    assert np.load(tmp_path / "c.npy").dtype == np.load(tmp_path / "one.npy").dtype
    assert not list(tmp_path.glob(".*"))


def test_text_and_compressed_inputs(job, save, tmp_path):
    a, b, c0 = save("a.npy", (11, 7)), save("b.npy", (11, 9), ">f4", "F"), save("c0.npy", (7, 9))
    np.savetxt(tmp_path / "a.txt.gz", [range(7), *a], "%d")
    np.savez(tmp_path / "b.npz", b=np.load(tmp_path / "b.npy"), other=a)
    (tmp_path / "c0.npy").write_bytes(gzip.compress((tmp_path / "c0.npy").read_bytes()))
    words = ["gemm", "a.txt.gz", "b.npz:b", "--trans-a", "--c", "c0.npy", "-o", "c.npy"]
    assert "--header=A" in job(2, *words, status=2).stderr

    layout = ["--grid", "2x2", "--block", 2, "--step", 4, "--type", "f16"]
    done = job(4, *words, *layout, "--header=A", "--json", "--log", "info")
    assert np.array_equal(np.load(tmp_path / "c.npy"), a.T @ b + c0)
    assert json.loads(done.stdout)["labels"]["A"]["header_lines"] == [1]
    assert done.stderr.count("header: line 1") == 1


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        ((9,), (9, 7)),
        ((7, 9), (9,)),
        ((9,), (9,)),
        ((5, 0), (0, 4)),
        ((0, 3), (3, 4)),
        ((3, 2), (2, 300_001)),  # lines longer than a rank reads at once
        ((900, 2), (2, 1201)),  # more lines than that
    ],
)
def test_vectors_and_odd_shapes(job, save, tmp_path, of_a, of_b):
    expected = save("a.npy", of_a) @ save("b.npy", of_b)
    expected = expected + save("c0.npy", expected.shape or (1,)).reshape(expected.shape)
    job(2, *PRODUCT, "--c", "c0.npy", "--block", 3)
    assert np.array_equal(np.load(tmp_path / "c.npy"), expected)


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_16_bit_types_round_as_in_tessera_gemm(job, tessera, save, tmp_path, type_):
    np.save(tmp_path / "a.npy", save("a.npy", (9, 40)) * 1027)
    save("b.npy", (40, 7))
    job(2, *PRODUCT, "--type", type_, "--alpha", 0.125, "--block", 2, "--step", 16)
    alone = [*PRODUCT[:-1], "one.npy", "--type", type_, "--alpha", 0.125, "--devices", "host"]
    tessera(*alone, cwd=tmp_path, check=True)
    assert (tmp_path / "c.npy").read_bytes() == (tmp_path / "one.npy").read_bytes()


def test_devices_do_the_work_and_c0_may_be_the_output(job, save, tmp_path):
    expected = save("a.npy", (70, 50), "f4") @ save("b.npy", (50, 60), "f4")
    expected += save("ufs:c.npy", (70, 60), "f4")
    env = {"TESSERA_DEVICES": "opencl", "TESSERA_MIN_FLOPS": 0, "TESSERA_KERNEL": "packed"}
    done = job(2, *PRODUCT[:-1], "ufs:c.npy", "--c", "ufs:c.npy", "--json", "--step", 30, env=env)
    assert np.array_equal(np.load(tmp_path / "ufs:c.npy"), expected)
    report = json.loads(done.stdout)
    assert (report["shape"], report["type"], report["output"]) == ([70, 60], "f32", "ufs:c.npy")
    assert (report["ranks"], report["grid"], report["steps"]) == (2, [2, 1], 2)
    flops = {device["id"]: device["flops"] for device in report["stats"]["devices"]}
    assert flops.pop("host", 0) == 0 and sum(flops.values()) == 2 * 70 * 60 * 50


def test_no_rank_holds_a_whole_matrix(launch, cluster_command, tmp_path):
    def peak_bytes(m, n, k):
        for name, shape in {"a.npy": (m, k), "b.npy": (k, n)}.items():
            np.lib.format.open_memmap(tmp_path / name, "w+", "f8", shape)
        timed = ["/usr/bin/time", "-f", "%M", "-a", "-o", f"peaks{m}", cluster_command]
        done = launch("-n", 4, *timed, *PRODUCT, "--step", 64)
        assert done.returncode == 0, done.stderr
        return 1024 * max(map(int, (tmp_path / f"peaks{m}").read_text().split()))

    idle = peak_bytes(1, 1, 1)
    whole = 8 * 3072**2
    assert peak_bytes(3072, 3072, 8) - idle < 0.6 * whole
    assert peak_bytes(3071, 8, 3072) - idle < 0.3 * whole
