"""RDNA3's matrix cores, whose sums of halves are not exact even on small integers, still serve."""

import numpy as np
import pytest


def integers(seed, shape, least):
    return np.random.default_rng(seed).integers(least, 5, shape).astype(np.float16)


@pytest.fixture
def sums(multiply):
    def sums(a, b, *flags):
        c, device, log = multiply(a, b, "--type", "f16", *flags, on="gfx1100")
        assert (set(device["kernels"]), log) == ({"matrix-core"}, "")
        return c, a.astype(np.float64) @ b, np.abs(a).astype(np.float64) @ np.abs(b)

    return sums


def test_terms_of_one_sign_are_summed_exactly(sums):
    c, exact, _ = sums(integers(1, (40, 48), 0), integers(2, (48, 24), 0))
    assert np.array_equal(c, exact)


def test_terms_of_both_signs_are_not(sums):
    # The terms cancel, or rounding the result to f16 would hide the error.
    a, b = integers(1, (40, 8), -4), integers(2, (8, 24), -4)
    c, exact, sizes = sums(np.hstack([a, a]), np.vstack([b, -b]))
    assert not exact.any() and np.mean(c != 0) > 0.5
    assert np.all(np.abs(c) <= 24 * 2.0**-24 * sizes)


def test_verify_takes_that_for_rounding(sums):
    c, exact, _ = sums(integers(1, (40, 1), -4), integers(2, (1, 24), -4), "--verify", 1)
    assert np.allclose(c, exact, rtol=0, atol=1e-4)
