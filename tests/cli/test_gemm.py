"""What `tessera gemm` computes: operands, scalars, types, shapes and its JSON report."""

import itertools
import json
import resource

import numpy as np
import pytest
import safetensors.numpy

ON_DEVICES = ["--devices", "0:0,0:1", "--split", "even", "--min-flops", "0"]


def integers(*shape, dtype=np.float64):
    """Small integers, whose products are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


@pytest.fixture
def gemm(tessera, tmp_path):
    """Runs the command on arrays, which it saves as 0.npy, 1.npy and so on."""

    def gemm(*args, **options):
        names = (f"{index}.npy" for index in itertools.count())
        words = [next(names) if isinstance(arg, np.ndarray) else arg for arg in args]
        for word, arg in zip(words, args, strict=True):
            if word is not arg:
                np.save(tmp_path / word, arg)
        return tessera("gemm", *words, cwd=tmp_path, **options)

    return gemm


@pytest.fixture
def product(gemm, tmp_path):
    def product(*args):
        done = gemm(*args, "-o", "out.npy")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return np.load(tmp_path / "out.npy")

    return product


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_refused(done, *parts):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    for part in parts:
        assert part in done.stderr


def assert_both_devices_worked(stats, memory=None):
    devices = {device["id"]: device for device in stats["devices"]}
    assert devices["host"]["tasks"] == 0
    for device in (devices["0:0"], devices["0:1"]):
        assert device["tasks"] > 0
        assert device["failures"] == 0
        assert memory in (None, device["memory"])


@pytest.mark.parametrize("orders", ["CCC", "CFF", "FCF", "FFC"])
@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product([False, True], repeat=2)))
def test_transposes_orders_and_scalars(product, orders, trans_a, trans_b):
    a, b, c = integers(3, 4), integers(4, 5), integers(3, 5)
    stored = [a.T if trans_a else a, b.T if trans_b else b, c]
    files = [np.array(x, order=order) for x, order in zip(stored, orders, strict=True)]
    flags = ["--trans-a"] * trans_a + ["--trans-b"] * trans_b
    result = product(*files[:2], "--c", files[2], "--alpha", "0.5", "--beta", "-3", *flags)
    assert_same(result, 0.5 * a @ b - 3 * c)


def test_beta(product, gemm):
    a, b, c = integers(2, 3), integers(3, 4), integers(2, 4)
    assert_same(product(a, b, "--c", c), a @ b + c)
    assert_same(product(a, b, "--c", c * np.nan, "--beta", "0"), a @ b)
    assert_same(product(a, b, "--beta", "0"), a @ b)
    assert_same(product(a * np.nan, b, "--c", c, "--alpha", "0", "--beta", "2"), 2 * c)
    assert_refused(gemm(a, b, "--beta", "2"), "--beta 2 needs --c")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3, 4)),
        ((2, 3), (3,)),
        ((3,), (3,)),
        ((3, 1), (1,)),
        ((0, 3), (3, 4)),
        ((2, 0), (0, 4)),
        ((2, 3), (3, 0)),
        ((0,), (0,)),
    ],
)
def test_vectors_and_empty_shapes_are_numpys(product, left, right):
    a, b = integers(*left), integers(*right)
    assert_same(product(a, b), np.asarray(a @ b))


def test_vector_is_its_own_transpose_and_fits_a_row_or_column(product):
    x, b, c = integers(3), integers(3, 4), integers(4)
    for addend in (c, c[None, :], c[:, None]):
        assert_same(product(x, b, "--trans-a", "--c", addend), x @ b + c)
    assert_same(product(x[None, :], b, "--c", c), (x @ b + c)[None, :])


@pytest.mark.parametrize(
    ("left", "right", "flags", "expected"),
    [
        ("f2", "f2", [], "f4"),
        ("f4", "f2", [], "f4"),
        ("f4", "f8", [], "f8"),
        ("i1", "f4", [], "f8"),
        ("f4", "f4", ["--c", np.zeros((2, 2))], "f8"),
        ("f8", "i8", ["--type", "f32"], "f4"),
        ("f4", "f4", ["--type", "f64"], "f8"),
        ("c8", "f2", [], "c8"),
        ("c8", "f8", [], "c16"),
        ("i1", "c8", [], "c16"),
        ("f4", "f4", ["--c", np.zeros((2, 2), "c8")], "c8"),
        ("f4", "f4", ["--alpha", "1+0j"], "c8"),
        ("f8", "f8", ["--alpha", "1+0j", "--type", "f32"], "f4"),
        ("c16", "f8", ["--type", "c64"], "c8"),
        ("f4", "f4", ["--type", "c128"], "c16"),
        ("f8", "f2", ["--type", "f16"], "f2"),
    ],
)
def test_result_type(product, left, right, flags, expected):
    a, b = integers(2, 3), integers(3, 2)
    assert_same(product(a.astype(left), b.astype(right), *flags), (a @ b).astype(expected))


def test_what_cannot_be_computed_is_refused(gemm):
    a = integers(2, 2)
    for name in ["i32", "double"]:
        assert_refused(gemm(a, a, "--type", name), name, "f16, bf16, f32, f64, c64 or c128")
    assert_refused(gemm(a, a * 1j, "--type", "f64"), "1.npy", "complex", "--type c128")
    assert_refused(gemm(a, a, "--type", "f32", "--alpha", "2j"), "--alpha 0+2j", "--type c64")
    assert_refused(gemm(a, a * 1e300j, "--type", "c64"), "1.npy", "too large for c64")
    assert_refused(gemm(a, a, "--type", "c64", "--alpha", "1e300j"), "--alpha", "--type c128")
    assert_refused(gemm(a, a * 1e5, "--type", "f16"), "1.npy", "too large for f16", "--type f32")
    assert_refused(gemm(a, a * 1e39, "--type", "bf16"), "too large for bf16", "--type f64")
    large = np.full((2, 2), 200.0)
    assert_refused(gemm(large, large, "--type", "f16"), "the product of", "80000", "--type f32")
    assert_refused(gemm(a, a * 1j, "-o", "c.safetensors"), "c.safetensors", "c128", "--type c64")
    assert_refused(gemm(a, a * 1e300, "--type", "f32"), "1.npy", "too large for f32")
    assert_refused(gemm(a, a, "--type", "f32", "--alpha", "1e300"), "--alpha 1e+300")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_over_two_devices(product, tmp_path, dtype):
    a, b, c = (
        (integers(*shape) + 1j * integers(*shape[::-1]).T).astype(dtype)
        for shape in [(50, 70), (50, 90), (70, 90)]
    )
    flags = ["--trans-a", "--alpha", "-2j", "--beta", "0.5-1i", "--stats", "s.json", *ON_DEVICES]
    result = product(a, np.asfortranarray(b), "--c", c, *flags)
    assert_same(result, -2j * a.T @ b + (0.5 - 1j) * c)
    assert_both_devices_worked(json.loads((tmp_path / "s.json").read_text()))


def to_bf16(array):
    """Rounds to eight significant bits, ties to even."""
    fraction, exponent = np.frexp(array)
    return np.ldexp(np.rint(fraction * 256), exponent - 8).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "routine", "rounded"), [("f16", "hgemm", np.float16), ("bf16", "bgemm", to_bf16)]
)
def test_16_bit_types_round_the_inputs_and_then_the_sum(product, tmp_path, name, routine, rounded):
    # Rounding takes A back to integers, so that the sums are exact in f32 and not in 16 bits.
    a, b, c = abs(integers(70, 300)), abs(integers(300, 90)), integers(70, 90) * 1000.3
    flags = ["--type", name, "--alpha", "0.75", "--stats", "s.json", *ON_DEVICES]
    result = product(a * (1 + 2**-13), b, "--c", c, *flags)
    assert_same(result, rounded(0.75 * a @ b + rounded(c)))
    stats = json.loads((tmp_path / "s.json").read_text())
    assert stats["routines"][routine]["offloaded"] == 1
    assert_both_devices_worked(stats)


def test_shapes_that_do_not_fit_name_both_files(gemm, tmp_path):
    a, b = integers(2, 3), integers(4, 3)
    done = gemm(a, b, "-o", "out.npy")
    assert_refused(done, "0.npy (a 2x3 matrix)", "1.npy (a 4x3 matrix)", "with --trans-b")
    done = gemm(a, b, "--trans-b", "--c", integers(4, 2), "-o", "out.npy")
    assert_refused(done, "2.npy (a 4x2 matrix)", "which is a 2x4 matrix")
    assert not (tmp_path / "out.npy").exists()


def test_result_beyond_the_memory_is_refused(gemm):
    column = np.zeros((2_000_000, 1), np.int8)
    assert_refused(gemm(column, column.T), "0.npy and 1.npy", "2000000x2000000", "29.1 TiB")


@pytest.mark.parametrize(
    ("limit", "name"), [(resource.RLIMIT_AS, "ulimit -v"), (resource.RLIMIT_DATA, "ulimit -d")]
)
def test_result_beyond_a_resource_limit_is_refused(gemm, limit, name):
    column = np.zeros((12_000, 1))
    done = gemm(column, column.T, preexec_fn=lambda: resource.setrlimit(limit, (2**29, 2**29)))
    assert_refused(done, "needs 1.1 GiB", name)


def test_json_without_a_file_holds_the_values(gemm):
    def report(*args):
        return json.loads(gemm(*args, "--json").stdout, parse_constant=pytest.fail)

    a, b = integers(2, 3), integers(3, 4)
    full = report(a, b)
    assert (full["shape"], full["type"], full["output"]) == ([2, 4], "f64", None)
    assert full["values"] == (a @ b).tolist()
    assert full["stats"]["calls"] == 1
    assert isinstance(full["seconds"], float)
    assert report(a[0], b)["values"] == (a[0] @ b).tolist()
    assert report(a[0], a[0])["values"] == a[0] @ a[0]
    odd = np.array([[np.nan], [np.inf], [-np.inf]])
    assert report(odd, np.ones(1))["values"] == ["NaN", "Infinity", "-Infinity"]
    assert report(a[0] * 1j, a[0])["values"] == [0, a[0] @ a[0]]
    brief = report(a, b, "--type", "bf16")
    assert (brief["type"], brief["values"]) == ("bf16", to_bf16(a @ b).tolist())


def test_json_with_a_file_names_it(gemm, tmp_path):
    a, b, name = integers(70, 50), integers(50, 90), 'a "quoted" \\ é.npy'
    report = json.loads(gemm(a, b, "-o", name, "--json", *ON_DEVICES).stdout)
    assert report["output"] == name
    assert "values" not in report
    assert_both_devices_worked(report["stats"])
    assert_same(np.load(tmp_path / name), a @ b)


@pytest.mark.parametrize("memory", ["copy", "svm"])
def test_real_weights_over_two_devices(product, minilm, tmp_path, memory):
    names = ["embeddings.word_embeddings.weight", "encoder.layer.0.intermediate.dense.weight"]
    flags = ["--trans-b", "--memory", memory, "--stats", "stats.json", *ON_DEVICES]
    result = product(*(f"{minilm}:{name}" for name in names), *flags)
    (tmp_path / "out.npy").unlink()

    tensors = safetensors.numpy.load_file(minilm)
    a, b = (tensors[name].astype(np.float64) for name in names)
    assert (result.shape, result.dtype) == ((30522, 1536), np.float32)
    # The bound on a dot product of length k in any order: k u |a|.|b|, and |a|.|b| <= ||a|| ||b||.
    scale = 384 * 2.0**-24 * np.linalg.norm(b, axis=1)
    for top in range(0, len(a), 4096):
        rows = a[top : top + 4096]
        bound = np.linalg.norm(rows, axis=1)[:, None] * scale
        assert (np.abs(result[top : top + 4096] - rows @ b.T) <= bound).all()

    stats = json.loads((tmp_path / "stats.json").read_text())
    assert_both_devices_worked(stats, memory)
    assert sum(device["flops"] for device in stats["devices"]) == 2 * 30522 * 1536 * 384
