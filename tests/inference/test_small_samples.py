"""The defaults that keep intervals and tests calibrated on few rows, against exact error rates."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle

Y = np.array([0.8, 1.9, -0.4, 1.2, 2.3, 0.6, 1.1, 0.2, 1.5, 0.9])


def test_the_wald_test_of_a_probability_has_its_size():
    sizes = {False: 0.0, True: 0.0}
    for count, asymptotic in product(range(1, 10), sizes):
        test = mle.wald_test(mle.Binomial().fit(count, trials=10), p=0.3, asymptotic=asymptotic)
        estimate = count / 10
        assert_allclose(test.statistic, 10 * (estimate - 0.3) ** 2 / (estimate * (1 - estimate)))
        sizes[asymptotic] += stats.binom.pmf(count, 10, 0.3) * (test.pvalue < 0.05)
    assert sizes[False] < 0.05 and sizes[True] > 0.1


@pytest.mark.parametrize(("run_test", "sigma"), [(mle.wald_test, 1.3), (mle.score_test, 0.4)])
def test_an_overstated_statistic_gets_the_exact_pvalue(run_test, sigma):
    fit = mle.Normal().fit(Y)
    test, textbook = run_test(fit, sigma=sigma), run_test(fit, sigma=sigma, asymptotic=True)
    tail = stats.chi2.cdf(10 * Y.var() / sigma**2, 9)
    assert_allclose(test.pvalue, 2 * min(tail, 1 - tail))
    assert "lr_test" in test.note and test.statistic == textbook.statistic
    assert_allclose(textbook.pvalue, stats.chi2.sf(test.statistic, 1))


def test_a_conservative_wald_test_keeps_its_pvalue():
    test = mle.wald_test(mle.LogisticRegression().fit([1] * 39 + [0]), intercept=0)
    assert_allclose(test.pvalue, stats.chi2.sf(39 / 40 * np.log(39) ** 2, 1), rtol=1e-6)


def test_the_sandwich_covers_a_scale_on_ten_rows():
    options = {"n": 10, "replicates": 2000, "intervals": "sandwich", "rng": 1}
    default, textbook = (
        mle.simulate(mle.Gamma(), {"shape": 2, "scale": 3}, asymptotic=asymptotic, **options)
        .summary()
        .loc["scale", "coverage_sandwich"]
        for asymptotic in (False, True)
    )
    assert default > 0.92 and textbook < 0.8


@pytest.mark.parametrize("row_count", [28, 30])
def test_few_rows_cannot_narrow_a_robust_interval(row_count):
    robust = mle.Normal().fix(sigma=2).fit(np.resize([-1.0, 1.0], row_count)).robust()
    assert_allclose(robust.se["mu"], 1 / np.sqrt(row_count), rtol=1e-6)
    se = (2 if row_count < 30 else 1) / np.sqrt(row_count - 1)
    expected = stats.t.interval(0.95, row_count - 1, scale=se)
    assert_allclose(robust.interval("mu"), expected, rtol=1e-6)
    assert_allclose(robust.derive(lambda mu: mu).interval(), expected, rtol=1e-6)
    assert_allclose(robust.predict().iloc[0, 1:], expected, rtol=1e-6)
    assert_allclose(mle.wald_test(robust, mu=expected[1]).pvalue, 0.05, rtol=1e-5)


def test_the_sandwich_covers_sigma_with_many_columns():
    X = np.random.default_rng(0).normal(size=(100, 20))
    truth = {"intercept": 0, "sigma": 1} | {f"x{j + 1}": 0 for j in range(20)}
    options = {"X": X, "replicates": 400, "intervals": "sandwich", "rng": 1}
    study = mle.simulate(mle.LinearRegression(), truth, **options)
    assert study.summary().loc["sigma", "coverage_sandwich"] == pytest.approx(0.95, abs=0.03)


def test_a_probit_slope_on_ten_rows_has_its_coverage():
    X, truth = np.random.default_rng(0).normal(size=(10, 1)), {"intercept": 0, "x1": 0.5}
    options = {"X": X, "replicates": 600, "intervals": "profile", "rng": 1}
    default, textbook = (
        mle.simulate(mle.ProbitRegression(), truth, asymptotic=asymptotic, **options)
        .summary()
        .loc["x1", "coverage_profile"]
        for asymptotic in (False, True)
    )
    assert default > 0.9 > textbook


def test_few_trials_give_an_interval_a_band_and_a_test_that_agree():
    fit = mle.LogisticRegression().fit(Y > 1, X=np.arange(10))
    assert fit.summary().loc["x1", "interval"] == "95% profile, F(1, 8)"
    assert_allclose([mle.lr_test(fit, x1=limit).pvalue for limit in fit.interval("x1")], 0.05, 1e-4)
    band = fit.predict(X=[0]).iloc[0, 1:]
    assert_allclose(band, stats.logistic.cdf(fit.interval("intercept")), rtol=1e-5)
    assert fit.interval("x1", method="wald") == fit.interval("x1", method="wald", asymptotic=True)


def test_a_band_allows_for_an_estimated_dispersion():
    fit = mle.Beta().fit(stats.beta.ppf((np.arange(10) + 0.5) / 10, 20, 20))
    expected = fit.derive(lambda a, b: a / (a + b)).interval()
    assert_allclose(fit.predict().iloc[0, 1:], expected, rtol=1e-5)


def test_a_mixture_on_few_rows_is_refused():
    fit, null = mle.GaussianMixture(2).fit(np.r_[Y, Y + 6]), {"means[0, 0]": 0.5}
    for call in (
        lambda: fit.interval("means[0, 0]"),
        lambda: fit.derive(lambda weights: weights[0]).interval(),
        lambda: mle.lr_test(fit, **null),
        lambda: mle.wald_test(fit, **null),
    ):
        with pytest.raises(ValueError, match="8 rows for each of its 5 parameters; got 20"):
            call()
    assert fit.summary()[["low", "high"]].isna().all(axis=None)
    expected = 10 * np.log1p((Y.mean() - 0.5) ** 2 / Y.var())
    assert_allclose(mle.lr_test(fit, asymptotic=True, **null).statistic, expected, rtol=1e-3)
