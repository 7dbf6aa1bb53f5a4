"""The bootstrap against closed forms, and against SciPy's own."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import mlebook as mle

SKEWED = np.random.default_rng(3).lognormal(size=25)


def test_parametric_matches_the_exact_distribution():
    fit = mle.Exponential().fit(SKEWED)
    exact = stats.invgamma(25, scale=25 * fit.params["rate"])
    boot = fit.bootstrap(40_000, rng=1)
    assert boot.counts == {"ok": 40_000} and len(boot.estimates) == 40_000
    assert boot.se["rate"] == pytest.approx(exact.std(), rel=0.02)
    assert boot.interval("rate", 0.9, "percentile") == pytest.approx(exact.interval(0.9), rel=0.01)
    pivotal = stats.gamma(25, scale=1 / SKEWED.sum()).interval(0.9)
    assert boot.interval("rate", 0.9) == pytest.approx(pivotal, rel=0.01)
    mean = boot.derive(lambda rate: 1 / rate)
    assert mean.value == pytest.approx(SKEWED.mean())
    assert mean.se == pytest.approx(SKEWED.mean() / 5, rel=0.02)


def test_parametric_bca_is_close_to_the_exact_interval():
    y = stats.expon.ppf((np.arange(60) + 0.5) / 60)
    boot = mle.Exponential().fit(y).bootstrap(40_000, rng=1)
    exact = stats.gamma(60, scale=1 / y.sum()).interval(0.95)
    assert boot.interval("rate", method="bca") == pytest.approx(exact, rel=0.01)
    assert boot.interval("rate", method="percentile") != pytest.approx(exact, rel=0.02)


def test_a_regression_keeps_its_design():
    x = np.linspace(0, 1, 25)
    fit = mle.LinearRegression().fit(SKEWED, X=x)
    assert fit.bootstrap(10_000, rng=1).se["x1"] == pytest.approx(fit.se["x1"], rel=0.03)


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("unit", [1, 1e-120])
def test_rows_match_scipy(method, unit):
    boot = mle.Normal().fit(SKEWED * unit).bootstrap(20_000, method="rows", rng=1)
    same = SimpleNamespace(bootstrap_distribution=boot.values("mu") / unit)
    theirs = stats.bootstrap(
        (SKEWED,), np.mean, n_resamples=0, method=method, bootstrap_result=same
    )
    limits = np.array(boot.interval("mu", method=method)) / unit
    np.testing.assert_allclose(limits, theirs.confidence_interval, rtol=1e-9)
    assert boot.se["mu"] / unit == pytest.approx(SKEWED.std() / 5, rel=0.02)


@pytest.mark.parametrize("method", ["parametric", "rows"])
@pytest.mark.parametrize(("times", "replicates"), [(1, 50_000), (30, 4000)])
def test_weights_are_repeats(method, times, replicates):
    y, weights = [0, 1, 2, 5, 9, 30], times * np.array([20, 12, 6, 3, 1, 0])
    short = mle.Poisson().fit(y, weights=weights).bootstrap(replicates, method=method, rng=1)
    long = mle.Poisson().fit(np.repeat(y, weights)).bootstrap(replicates, method=method, rng=2)
    se = long.se["rate"]
    assert short.se["rate"] == pytest.approx(se, rel=0.05)
    assert short.interval("rate", 0.8, "bca") == pytest.approx(
        long.interval("rate", 0.8, "bca"), abs=0.2 * se
    )


def test_boundary_replicates_are_counted_and_kept():
    boot = mle.Binomial().fit(1, trials=10).bootstrap(rng=1)
    assert boot.counts["boundary"] / 2000 == pytest.approx(0.9**10, abs=0.03)
    assert boot.interval("p", method="percentile")[0] == 0
    assert f"{boot.counts['boundary']} boundary" in repr(boot)


def test_runaway_replicates_count_at_their_limit():
    fit = mle.LogisticRegression().fit([1] + [0] * 9)
    with pytest.warns(mle.FitWarning, match="no_maximum"):
        boot = fit.bootstrap(500, rng=1)
    low, high = boot.interval("intercept", method="percentile")
    assert low == -np.inf and np.isfinite(high) and boot.se["intercept"] == np.inf
    with pytest.raises(ValueError, match="no BCa interval"):
        boot.interval("intercept", method="bca")


def test_replicates_with_no_estimate_are_shown():
    fit = mle.LinearRegression().fit(SKEWED, X=np.arange(25) < 2)
    with pytest.warns(mle.FitWarning, match="not_identified"):
        boot = fit.bootstrap(500, method="rows", rng=1)
    lost = boot.counts["not_identified"]
    assert boot.summary()["missing"].to_dict() == {"intercept": 0, "x1": lost, "sigma": 0}
    assert "missing" in repr(boot) and "missing" in boot._repr_html_()
    assert np.isnan(boot.derive(lambda x1: 1 if x1 < 1e9 else 0).values).sum() == lost


def test_censored_rows_are_resampled_but_not_simulated():
    y = np.random.default_rng(1).exponential(size=300)
    fit = mle.Exponential().fit(y.clip(max=1), censored=y > 1)
    boot = fit.bootstrap(method="rows", rng=1)
    assert boot.se["rate"] == pytest.approx(fit.robust().se["rate"], rel=0.06)
    with pytest.raises(ValueError, match="censored"):
        fit.bootstrap()


def test_refusals():
    steps = mle.Model(lambda y, mu: -((np.diff(y, prepend=0) - mu) ** 2), mu=0.0).fit(SKEWED)
    with pytest.raises(ValueError, match="independent rows"):
        steps.bootstrap(method="rows")
    with pytest.raises(ValueError, match="sampler="):
        steps.bootstrap()
    with pytest.raises(ValueError, match="whole numbers"):
        mle.Normal().fit([1, 2, 3], weights=[1, 0.5, 2]).bootstrap()
    with pytest.raises(ValueError, match="no resample goes beyond"):
        mle.Uniform().fit(SKEWED).bootstrap(method="rows")
    with pytest.raises(ValueError, match="several"):
        mle.Binomial().fit(7, trials=10).bootstrap(method="rows")
    with pytest.raises(ValueError, match="robust"):
        mle.Normal().fit(SKEWED).robust(np.arange(25) // 3).bootstrap(method="rows")
    with pytest.raises(ValueError, match="replicates"):
        mle.Normal().fit(SKEWED).bootstrap(0)
    with pytest.warns(mle.FitWarning), pytest.raises(ValueError, match="needs an estimate"):
        mle.Normal().fit([1, 1]).bootstrap()


def test_an_interval_of_no_width_comes_with_a_warning():
    boot = mle.Binomial().fit(0, trials=10).bootstrap(50, rng=1)
    with pytest.warns(mle.FitWarning, match="no width"):
        assert boot.interval("p", method="percentile") == (0, 0)


def test_the_default_is_studentized_and_matches_normal_theory():
    y = SKEWED[:8]
    boot = mle.Normal().fit(y).bootstrap(20_000, rng=1)
    assert boot.summary()["interval"].tolist() == ["studentized"] * 2
    mean_limits = stats.ttest_1samp(y, 0).confidence_interval(0.9)
    assert boot.interval("mu", 0.9) == pytest.approx(mean_limits, abs=0.02 * np.ptp(mean_limits))
    sigma_limits = np.sqrt(8 * y.var() / stats.chi2.ppf([0.95, 0.05], 7))
    assert boot.interval("sigma", 0.9) == pytest.approx(sigma_limits, rel=0.02)


def test_the_default_at_a_support_edge_is_the_basic_interval():
    boot = mle.Uniform().fix(lower=0).fit(SKEWED).bootstrap(20_000, rng=1)
    upper = boot.derive(lambda upper: upper)
    assert upper.default_method == "basic"
    expected = SKEWED.max() * (2 - np.array([0.975, 0.025]) ** (1 / 25))
    assert upper.interval() == pytest.approx(expected, rel=0.005)


def test_the_default_without_standard_errors_is_the_percentile_interval():
    boot = mle.Laplace().fit(SKEWED).bootstrap(500, method="rows", rng=1)
    assert boot.summary()["interval"]["loc"] == "percentile"
    assert boot.interval("loc") == pytest.approx(np.quantile(boot.values("loc"), [0.025, 0.975]))


def test_a_fit_with_a_prior_is_refused():
    with pytest.raises(ValueError, match="twice"):
        mle.Normal().with_prior(lambda mu: -(mu**2)).fit(SKEWED).bootstrap()


def test_replicates_on_a_boundary_make_the_profile_the_default():
    boot = mle.Binomial().fit(0, trials=10).bootstrap(50, rng=1)
    upper = -np.expm1(-stats.chi2.ppf(0.95, 1) / 20)
    assert boot.interval("p") == pytest.approx((0, upper))
    assert boot.derive(lambda p: 2 * p).interval() == pytest.approx((0, 2 * upper))
    assert boot.summary().loc["p", "interval"] == "profile"


def test_the_studentized_limits_from_39_replicates_are_their_extremes():
    boot = mle.Normal().fix(sigma=1).fit(SKEWED).bootstrap(39, rng=1)
    expected = 2 * SKEWED.mean() - np.sort(boot.values("mu"))[[-1, 0]]
    assert boot.interval("mu") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "truth"),
    [(mle.Uniform(), {"upper": 3, "lower": 1}), (mle.Laplace(), {"loc": 1, "scale": 2})],
)
def test_a_location_with_no_standard_error_is_covered_on_five_rows(model, truth):
    rng, (name, value) = np.random.default_rng(1), next(iter(truth.items()))
    fits = [model.fit(model.sample(5, rng=rng, **truth)) for _ in range(200)]
    low, high = np.transpose([fit.bootstrap(39, rng=rng).interval(name) for fit in fits])
    assert np.mean((low <= value) & (value <= high)) == pytest.approx(0.95, abs=0.04)
