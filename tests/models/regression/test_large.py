"""Optimizations for many rows give the results of the direct formulas."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.optimize  # noqa: F401 (loaded now, so that it does not count as the fit's memory)
from scipy import special, stats

import mlebook as mle

pytestmark = pytest.mark.filterwarnings("ignore::mlebook.FitWarning")


def simulate_separated_data(n, p):
    """Simulated data in which the first column is 0 but for a few successes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = rng.random(n) < 1 / (1 + np.exp(-X[:, 1]))
    X[:, 0] = y * (rng.random(n) < 0.1)
    return y, X


@pytest.mark.parametrize("origin", [0, 1e6])
@pytest.mark.parametrize("model", [mle.LogisticRegression(), mle.PoissonRegression()], ids=repr)
def test_quasi_separation_in_long_data_matches_remaining_rows(model, origin):
    y, X = simulate_separated_data(30_000, 3)
    y, X[:, 2], others = ~y, X[:, 2] + origin, X[:, 0] == 0
    rest = model.fit(y[others], X=X[others, 1:])
    fit = model.fit(y, X=X)
    assert (fit.status, fit.params["x1"]) == ("no_maximum", -np.inf)
    assert fit.loglik == pytest.approx(rest.loglik, rel=1e-9)
    assert fit.params["x2"] == pytest.approx(rest.params["x1"], rel=1e-6)
    assert fit.se["x3"] == pytest.approx(rest.se["x2"], rel=1e-5)


def test_separation_needs_no_second_copy_of_the_columns():
    y, X = simulate_separated_data(150_000, 20)
    tracemalloc.start()
    fit = mle.LogisticRegression().fit(y, X=X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.params["x1"] == np.inf
    assert peak < 2 * X.nbytes


def compute_reference_derivatives(model, y, X, theta, weights, offset, trials):
    """The log-likelihood, score and information, by the plain formulas."""
    X = np.column_stack([np.ones(len(y)), X])
    eta = X @ theta + offset
    if isinstance(model, mle.PoissonRegression):
        rate = np.exp(eta)
        rows, slope, curvature = stats.poisson.logpmf(y, rate), y - rate, rate
    elif isinstance(model, mle.LogisticRegression):
        p = special.expit(eta)
        rows = stats.binom.logpmf(y, trials, p)
        slope, curvature = y - trials * p, trials * p * (1 - p)
    else:
        p, density = special.ndtr(eta), stats.norm.pdf(eta)
        up, down = density / p, density / special.ndtr(-eta)
        rows, slope = stats.binom.logpmf(y, trials, p), y * up - (trials - y) * down
        curvature = y * up * (up + eta) + (trials - y) * down * (down - eta)
    return weights @ rows, X.T @ (weights * slope), (X.T * weights * curvature) @ X


@pytest.mark.parametrize(
    "case",
    ["plain", "weights", "offset", "trials", "sorted", "rare", "far", "year", "huge", "tiny"],
)
@pytest.mark.parametrize(
    "model", [mle.LogisticRegression(), mle.ProbitRegression(), mle.PoissonRegression()], ids=repr
)
def test_subsample_start_converges_to_full_data_maximum(model, case):
    rng, n, counts = np.random.default_rng(1), 25_003, isinstance(model, mle.PoissonRegression)
    X = rng.normal(size=(n, 13))
    weights = rng.integers(0, 4, n) if case == "weights" else np.ones(n)
    offset = rng.normal(0, 0.5, n) if case == "offset" else 0.0
    trials = rng.integers(1, 9, n) if case == "trials" else 1
    if case == "rare":
        X[:, 0] = np.arange(n) % 1000 == 0
    eta = X @ np.linspace(0.3, -0.2, 13) + offset
    y = rng.poisson(np.exp(eta)) if counts else rng.binomial(trials, special.expit(eta))
    if case == "sorted":
        order = np.lexsort((X[:, 0], y))
        X, y = X[order], y[order]
    if case == "far":  # in a row that no sample takes
        X[0, 0], y[0] = (300 if counts else -15), 1
    unit, origin = {"huge": 1e140, "tiny": 1e-140}.get(case, 1), 1e5 * (case == "year")
    given = {"weights": weights, "offset": offset} | ({} if counts else {"trials": trials})
    fit = model.fit(y, X=unit * X + origin, **{name: given[name] for name in given if name == case})
    theta, se = np.array(list(fit.params.values())), np.array(list(fit.se.values()))
    theta[0] += origin * theta[1:].sum()
    theta[1:] *= unit
    loglik, score, information = compute_reference_derivatives(
        model, y, X, theta, weights, offset, trials
    )
    assert fit.status == "ok"
    assert score @ np.linalg.solve(information, score) < 1e-10
    assert fit.loglik == pytest.approx(loglik, rel=1e-11)
    truth = np.sqrt(np.diag(np.linalg.inv(information)))
    assert unit * se[1:] == pytest.approx(truth[1:], rel=1e-5)


def test_poisson_regression_converges_with_heavy_tailed_columns():
    rng = np.random.default_rng(3)
    X = rng.standard_cauchy((300, 12))
    y = rng.poisson(np.exp((X @ rng.normal(size=12)).clip(-30, 14)) * rng.gamma(0.3, 3, 300))
    fit = mle.PoissonRegression().fit(y, X=X)
    theta = np.array(list(fit.params.values()))
    _, score, information = compute_reference_derivatives(
        mle.PoissonRegression(), y, X, theta, np.ones(300), 0, None
    )
    assert fit.status == "ok"
    assert score @ np.linalg.solve(information, score) < 1e-6


@pytest.mark.parametrize("kind", [np.int8, np.float16, bool, "F", 1e200])
def test_sum_of_squares_of_x_may_overflow(kind):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2 if kind is bool else 120, (300, 2)), rng.integers(0, 2, 300)
    unit = kind if kind == 1e200 else 1
    other = np.asfortranarray(X) if kind == "F" else unit * X if unit > 1 else X.astype(kind)
    fit, plain = (mle.LogisticRegression().fit(y, X=table) for table in (other, 1.0 * X))
    assert unit * fit.params["x1"] == pytest.approx(plain.params["x1"])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_one_bad_cell_in_a_late_block_is_found(table, bad):
    y, X = simulate_separated_data(40_000, 3)
    X[39_000, 1] = bad
    with pytest.raises(mle.DataError, match="row 39000 of column x2"):
        mle.LogisticRegression().fit(y, X=table(X))
