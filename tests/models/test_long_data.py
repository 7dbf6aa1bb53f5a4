"""Optimizations for long data give the results of the direct formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import mlebook as mle


@pytest.mark.parametrize("unit", [1e-40, 1, 1e38])
def test_gamma_shape_is_invariant_to_extreme_units(unit):
    y = np.random.default_rng(0).gamma(0.7, size=2048)
    shape = mle.Gamma().fit(unit * y).params["shape"]
    gap = np.log(y.mean()) - np.log(y).mean()
    assert_allclose(np.log(shape) - special.digamma(shape), gap, rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_whose_variance_overflows_are_named(unit):
    with pytest.warns(mle.FitWarning, match="Change its units"):
        fit = mle.Gamma().fit(unit * np.random.default_rng(0).gamma(0.7, size=2048))
    assert np.isnan(list(fit.params.values())).all()


@pytest.mark.parametrize("counts", [[0, 1, 999], [0, 1000], np.arange(3000) // 2])
def test_poisson_loglik_at_distinct_counts_matches_scipy(counts):
    rates = np.maximum(counts, 0.5)
    loglik = mle.PoissonRegression().likelihood(counts, offset=np.log(rates))(intercept=0)
    assert_allclose(loglik, stats.poisson.logpmf(counts, rates).sum(), rtol=1e-11)


@pytest.mark.parametrize("column_count", [3, 25, 35])
def test_blockwise_information_matches_matrix_product(column_count):
    rng = np.random.default_rng(column_count)
    X, y = rng.normal(size=(20_000, column_count)), rng.poisson(2, 20_000)
    fit, design = mle.PoissonRegression().fit(y, X=X), np.c_[np.ones(len(y)), X]
    rates = np.exp(design @ list(fit.params.values()))
    expected = (design.T * rates) @ design
    # The information is measured before the last step, so its error scales with its diagonal.
    assert_allclose(np.linalg.inv(fit.cov), expected, rtol=0, atol=1e-5 * expected[0, 0])


def test_zero_weights_do_not_modify_input_arrays():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, 2)), 1.0 * rng.poisson(3, 40), np.arange(40) % 3
    before = X.copy(), y.copy()
    fit = mle.PoissonRegression().fit(y, X=X, weights=weights)
    repeated = mle.PoissonRegression().fit(y.repeat(weights), X=X.repeat(weights, axis=0))
    assert fit.params == pytest.approx(repeated.params)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])


def simulate_wide_logistic(seed, row_count=60_000, column_count=18):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    return X, rng.random(row_count) < special.expit(X[:, :9].sum(axis=1) / 3)


@pytest.mark.parametrize("rare_count", [0, 12, 400])
def test_wide_regression_matches_newtons_method_on_all_rows(rare_count):
    X, y = simulate_wide_logistic(rare_count)
    if rare_count:  # a subsample has few of these rows, or none
        X[:, -1] = np.arange(len(y)) % (len(y) // rare_count) == 7
    fit, design = mle.LogisticRegression().fit(y, X=X), np.c_[np.ones(len(y)), X]
    beta = np.zeros(design.shape[1])
    for _ in range(10):
        p = special.expit(design @ beta)
        cov = np.linalg.inv((design.T * p * (1 - p)) @ design)
        beta += cov @ design.T @ (y - p)
    se = np.sqrt(np.diag(cov))
    assert fit.status == "ok"
    assert_allclose(list(fit.params.values()) / se, beta / se, atol=1e-5)
    assert_allclose(list(fit.se.values()), se, rtol=1e-4)
    assert fit.loglik == pytest.approx(np.log(np.where(y, p, 1 - p)).sum(), abs=1e-6)


@pytest.mark.parametrize("fraction", [0.001, 0.3, 1])
def test_separation_is_found_in_long_wide_data(fraction):
    X, y = simulate_wide_logistic(1, 30_000, 16)
    X[:, -1] = y & (np.arange(len(y)) < fraction * len(y))
    with pytest.warns(mle.FitWarning):
        fit = mle.LogisticRegression().fit(y, X=X)
    assert fit.status == "no_maximum"
    assert fit.params["x16"] == np.inf


def test_subsample_estimate_that_misfits_a_high_leverage_row_is_discarded():
    rng = np.random.default_rng(1)
    x = np.r_[rng.exponential(0.01, 40_000), 200]
    y = np.exp(0.01 * x) * rng.weibull(1.4, len(x))
    for sign in 1, -1:
        fit = mle.Weibull().add_formulas(scale="x").fit(y**sign, x=x)
        assert fit.status == "ok" and len(fit.path) < 20
