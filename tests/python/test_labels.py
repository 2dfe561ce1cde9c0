"""Operands that mean more than their elements are refused where the result would differ."""

import numpy as np
import pandas as pd
import pytest

from support.package import assert_same

A = pd.DataFrame([[1.0, 2.0]], index=["r"], columns=["a", "b"])
B = pd.DataFrame([[10.0, 100.0], [1.0, 0.0]], index=["b", "a"], columns=["x", "y"])
MASKED = np.ma.masked_equal([[1.0, 9.0], [0.0, 1.0]], 9)


class Quantity(np.ndarray):
    unit = "km"

    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


class Named:
    """Like xarray's arrays, which meet by the names of their dimensions."""

    __array_ufunc__ = Quantity.__array_ufunc__

    def __array__(self, dtype=None, copy=None):
        return np.eye(2)


@pytest.fixture(scope="module")
def engine(make_engine):
    with make_engine(devices="host", min_flops="auto") as engine:
        yield engine


@pytest.mark.parametrize(
    "call",
    [
        "engine.matmul(A, B)",
        "engine.matmul(A.loc['r'], B['x'])",
        "engine.matmul(A, B, out=engine.zeros((1, 2)))",
        "engine.matmul(np.eye(2), B, bias=pd.Series({'y': 1.0, 'x': 2.0}))",
        "engine.matmul(B, np.eye(2), bias=pd.DataFrame([1.0, 2.0], ['a', 'b']))",
        "engine.matmul(B, np.ones(2), bias=A.loc['r'])",
    ],
)
def test_labels_in_another_order_are_refused(engine, call):
    with pytest.raises(TypeError, match=r"labels .* differ.*b\.loc\[a\.columns\].*numpy\.asarray"):
        eval(call)


def test_labels_that_agree_give_numpys_values(engine):
    assert_same(engine.matmul(A, B.loc[A.columns]), np.asarray(np.matmul(A, B)))
    assert engine.matmul(A, B.loc[A.columns])[0, 0] == 21
    assert_same(engine.matmul(B.T, B, bias=B.loc["a"]), np.asarray(B.T @ B + B.loc["a"]))
    assert_same(engine.matmul(A, B.to_numpy()), np.asarray(np.matmul(A, B.to_numpy())))
    assert_same(engine.solve(B, A.loc["r"]).round(9), np.linalg.solve(B, A.loc["r"]).round(9))


@pytest.mark.parametrize(
    ("x", "words"), [(MASKED, r"mask; pass x\.filled"), (np.eye(2).view(Quantity), "its unit")]
)
@pytest.mark.parametrize(
    "call",
    [
        "engine.matmul(x, plain)",
        "engine.matmul(plain, x)",
        "engine.matmul(plain, plain, out=x)",
        "engine.matmul(plain, plain, bias=x[0])",
        "engine.solve(x, plain)",
        "engine.solve(plain, x)",
        "engine.cholesky(x)",
        "engine.factor(x)",
        "engine.matrix(x)",
        "engine.matrix(plain) @ x",
        "engine.matrix(plain) + x",
        "engine.batcher(plain)(x)",
    ],
)
def test_a_mask_or_a_unit_is_never_dropped(engine, call, x, words):
    with pytest.raises(TypeError, match=words):
        eval(call, {"engine": engine, "x": x, "plain": np.eye(2)})


def test_two_operands_with_unknown_rules_are_refused(engine):
    with pytest.raises(TypeError, match="a Named and a Named have rules of their own"):
        engine.matmul(Named(), Named())
    assert_same(engine.matmul(Named(), np.ones(2)), np.ones(2))
