"""Newton's method and the global search, against closed forms and brute force."""

import numpy as np
import pytest
from scipy import special, stats

import mlebook as mle
from mlebook.optimize.linalg import compute_axes

POSITIVE = mle.Parameter(1.0, lower=0)
NORMAL = mle.Model(lambda y, m, s: -np.log(s) - (y - m) ** 2 / (2 * s**2), m=0.0, s=POSITIVE)


@pytest.mark.parametrize("n", [5, 200, 100_000])
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1, 0), (1e9, 0), (1, 1e9), (1e-3, -1e4)])
def test_any_units_origin_and_size(n, unit, origin):
    y = origin + unit * np.random.default_rng(n).normal(3, 2, n)
    fit, se = NORMAL.fit(y), y.std() / np.sqrt(n)
    assert fit.status == "ok"
    assert fit.params == pytest.approx({"m": y.mean(), "s": y.std()}, abs=1e-3 * se, rel=0)
    assert fit.se == pytest.approx({"m": se, "s": se / np.sqrt(2)}, rel=2e-3, abs=0)


@pytest.mark.parametrize("seed", range(10))
def test_cauchy_global_maximum_is_found(seed):
    y = np.random.default_rng(seed).normal(0, 15, 5)
    model = mle.Model(lambda y, m: -np.log1p((y - m) ** 2), m=float(y.min()))
    grid = model.likelihood(y)(m=np.linspace(-50, 50, 20001))
    assert model.fit(y).loglik == pytest.approx(grid.max(), abs=1e-4)


def test_tied_maxima_resolve_to_nearest_start():
    for start in (-1.0, 1.0):
        fit = mle.Model(lambda y, m: stats.norm.logpdf(y, m**2), m=start).fit([3.5, 4.5])
        assert fit.params["m"] == pytest.approx(2 * start)
        assert fit.path[[0, -1], 0] == pytest.approx([start, 2 * start])


def test_start_on_a_saddle():
    fit = mle.Model(lambda y, m: stats.norm.logpdf(y, m**2), m=0.0).fit([3.5, 4.5])
    assert abs(fit.params["m"]) == pytest.approx(2)


def test_degenerate_component_is_rejected():
    def mixture(y, w, a, b, s, t):
        return np.log(w * stats.norm.pdf(y, a, s) + (1 - w) * stats.norm.pdf(y, b, t))

    y = mle.datasets.load("old_faithful").waiting
    wide, share = mle.Parameter(5, lower=0), mle.Parameter(0.5, lower=0, upper=1)
    fit = mle.Model(mixture, w=share, a=50, b=80, s=wide, t=wide).fit(y)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(-1034.00174983)  # R


@pytest.mark.xfail(strict=True, reason="the search makes about 290 calls")
def test_search_near_boundary_maximum_has_bounded_call_count():
    calls = []

    def curve(t, middle, spread, lapse):
        calls.append(1)
        return 0.5 + (0.5 - lapse) * special.expit((t - middle) / spread)

    ranges = {"middle": (450, 0, 1000), "spread": (100, 1, 500), "lapse": (0.05, 0, 0.2)}
    parameters = {name: mle.Parameter(a, lower=b, upper=c) for name, (a, b, c) in ranges.items()}
    correct, t = [21, 15, 17, 26, 29, 29, 30, 30], np.arange(100, 900, 100)
    fit = mle.Curve(curve, mle.Binomial(), **parameters).fit(correct, t=t, trials=30)
    assert (fit.status, fit.params["lapse"]) == ("boundary", 0)
    assert len(calls) < 150


def test_fit_is_deterministic_and_preserves_global_rng_state():
    y = np.random.default_rng(0).normal(size=30)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert NORMAL.fit(y).params == NORMAL.fit(y).params
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize("p", [1, 3, 12])
def test_axes_are_nan_only_for_matrices_not_positive_definite(p):
    root = np.random.default_rng(p).normal(size=(4, p, 2 * p))
    stack = root @ root.mT
    stack[2] *= -1
    axes = compute_axes(stack)
    found = axes.mT @ axes
    assert np.isnan(found[2]).all()
    assert found[[0, 1, 3]] == pytest.approx(np.linalg.inv(stack[[0, 1, 3]]))


def test_small_residual_scale_is_not_taken_for_a_singular_edge():
    def compute_logpdf(y, x, a, b, c, d, sigma):
        residuals = y - a * np.exp(-b * x) - c * np.exp(-d * x)
        return -np.log(sigma) - (residuals / sigma) ** 2 / 2

    x = np.linspace(0, 1, 24)
    y = np.exp(-x) + 2 * np.exp(-4 * x) + np.random.default_rng(0).normal(0, 1e-6, len(x))
    model = mle.Model(compute_logpdf, a=1, b=2, c=1, d=2, sigma=mle.Parameter(1, lower=0))
    fit = model.fit(y, x=x)
    assert fit.status == "ok"
    assert sorted([fit.params["b"], fit.params["d"]]) == pytest.approx([1, 4], rel=1e-3)
