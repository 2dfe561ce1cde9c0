"""`tessera gemm` on weights of all-MiniLM-L6-v2, with its launches executed from NVIDIA's PTX."""

import json

import numpy as np
import pytest
import safetensors.numpy

M, K, N = 300, 384, 260


@pytest.mark.parametrize(
    ("name", "dtype", "family", "unit"),
    [
        ("sm_89", np.float16, "matrix-core", "by_mma"),
        ("sm_89", np.float32, "tiled", "by_fma"),
        ("sm_90", np.float64, "matrix-core", "by_mma"),
    ],
)
def test_slice_of_two_weight_matrices(nvidia, tessera, minilm, tmp_path, name, dtype, family, unit):
    weights = safetensors.numpy.load_file(minilm)
    a = weights["encoder.layer.0.intermediate.dense.weight"][:M].astype(dtype)
    b = weights["encoder.layer.0.attention.output.dense.weight"][:, :N].astype(dtype)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    gpu = nvidia(name)
    # Strict f32 has no matrix instruction. Left to measure, the engine would time the interpreter.
    done = tessera(
        *("gemm", "a.npy", "b.npy", "-o", "c.npy", "--stats", "stats.json", "--min-flops", 0),
        *("--kernel", "matrix-core", "--type", f"f{8 * a.itemsize}"),
        env=gpu.env,
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, "")

    result = np.load(tmp_path / "c.npy")
    assert (result.shape, result.dtype) == ((M, N), dtype)
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    exact = a @ b
    # The bound on a sum of K products in any order, and then one rounding to the result's type.
    sums, own = np.finfo(np.promote_types(dtype, np.float32)), np.finfo(dtype)
    bound = K * float(sums.eps) / 2 * (abs(a) @ abs(b))
    bound += np.maximum(float(own.eps) * abs(exact), own.smallest_subnormal) / 2
    assert (abs(result - exact) <= bound).all()

    host, device = json.loads((tmp_path / "stats.json").read_text())["devices"]
    assert (host["tasks"], device["failures"], device["platform"]) == (0, 0, "NVIDIA CUDA")
    assert (device["kernels"], device["flops"]) == ({family: device["tasks"]}, 2 * M * N * K)
    own_launches = gpu.launches("gemm")[-device["tasks"] :]
    assert sum(launch[unit] for launch in own_launches) >= M * N * K
