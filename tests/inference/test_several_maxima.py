"""Profiles that have more than one maximum over the other parameters, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mlebook as mle


def test_profile_of_a_random_effect_tries_both_signs_of_its_correlation():
    rng, x = np.random.default_rng(1), np.arange(5.0)
    intercepts, slopes = rng.normal(0, 1, (12, 1)), 1 + rng.normal(0, 0.25, (12, 1))
    y = intercepts + slopes * x + rng.normal(size=(12, 5))
    table = pd.DataFrame({"y": y.ravel(), "x": np.tile(x, 12), "g": np.repeat(range(12), 5)})
    model = mle.Normal().add_formulas(mu="x").add_random_effects("mu_intercept", "mu_x", by="g")
    fit = model.fit(table, y="y")

    def compute_negative_loglik(theta):
        intercept, slope, log_sigma, shared, own = theta
        loadings = np.column_stack([0.35 + shared * x, own * x])
        covariance = loadings @ loadings.T + np.exp(2 * log_sigma) * np.eye(5)
        return -stats.multivariate_normal.logpdf(y, intercept + slope * x, covariance).sum()

    starts = [[0, 1, 0, shared, 0.1] for shared in (-0.3, 0.3)]
    null_loglik = -min(optimize.minimize(compute_negative_loglik, own).fun for own in starts)
    statistic = mle.lr_test(fit, mu_intercept_sd=0.35).statistic
    assert statistic == pytest.approx(2 * (fit.loglik - null_loglik), abs=1e-4)
    assert statistic < stats.chi2.ppf(0.95, 1)
    assert fit.interval("mu_intercept_sd")[0] < 0.35


def test_confidence_set_in_two_parts_is_reported():
    def compute_broken_stick(x, intercept, slope, change, knot):
        return intercept + slope * x + change * np.maximum(x - knot, 0)

    x, knot = np.arange(20.0), mle.Parameter(10, lower=2, upper=17)
    y = compute_broken_stick(x, 1, 0.5, -0.35, 9) + np.random.default_rng(4).normal(size=20)
    model = mle.Curve(
        compute_broken_stick, mle.Normal(), intercept=0.0, slope=1.0, change=-1.0, knot=knot
    )
    fit = model.fit(y, x=x)
    with pytest.warns(mle.FitWarning, match="more than one part"):
        low, _ = fit.interval("knot")
    assert low > 2
    assert 2 * (fit.loglik - model.fix(knot=2).fit(y, x=x).loglik) < stats.chi2.ppf(0.95, 1)
