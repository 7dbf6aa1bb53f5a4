"""Boundaries, suprema that are never reached, and data outside the support."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import mlebook as mle

inf, nan = np.inf, np.nan
LAST, ALL = dict(censored=[1, 1, 0]), dict(censored=[1, 1, 1])
LIGHT = np.linspace(-1, 1, 21)


def assert_fit_matches(fit, status, params, loglik, words):
    assert fit.status == status
    assert list(fit.params.values()) == approx(params, nan_ok=True)
    assert fit.loglik == approx(loglik)
    assert words in fit.message


@pytest.mark.parametrize(
    ("model", "y", "data", "params", "loglik", "words"),
    [
        (mle.Normal(), [0.7] * 13, {}, [0.7, 0], inf, "sigma goes to 0"),
        (mle.Normal(), [0.3, 0.1 + 0.2], {}, [0.3, 0], inf, "all equal"),
        (mle.Normal(), [5], {}, [5, 0], inf, "all equal"),
        (mle.LogNormal(), [1, 1 + 2e-16], {}, [0, 0], inf, "sigma"),
        (mle.Gamma(), [0.7] * 13, {}, [inf, 0], inf, "shape grows"),
        (mle.Weibull(), [0.7] * 13, {}, [inf, 0.7], inf, "shape grows"),
        (mle.Beta(), [0.7] * 13, {}, [inf, inf], inf, "a and b"),
        (mle.Uniform(), [2, 2], {}, [2, 2], inf, "all equal"),
        (mle.Laplace(), [2, 2], {}, [2, 0], inf, "all equal"),
        (mle.Cauchy(), [2, 2], {}, [2, 0], inf, "all equal"),
        (mle.StudentT(), [2, 2], {}, [2, 0, nan], inf, "all equal"),
        (mle.GEV(), [2, 2], {}, [2, 0, nan], inf, "all equal"),
        (mle.Exponential(), [0, 0], {}, [inf], inf, "rate"),
        (mle.Exponential(), [1, 2, 3], ALL, [0], 0, "Every row is censored"),
        (mle.Normal(), [1, 2, 3], ALL, [inf, nan], 0, "mu grows"),
        (mle.LogNormal(), [1, 2, 3], ALL, [inf, nan], 0, "mu grows"),
        (mle.Gamma(), [1, 2, 3], ALL, [nan, inf], 0, "scale grows"),
        (mle.Weibull(), [1, 2, 3], ALL, [nan, inf], 0, "scale grows"),
        (mle.Weibull().fix(shape=2), [1, 2, 3], ALL, [inf], 0, "scale grows"),
        (mle.Weibull().fix(scale=3), [1, 2, 3], ALL, [inf], -1, "shape → inf"),
        (mle.Weibull().fix(scale=1), [1, 2, 3], ALL, [0], -3, "shape → 0"),
        (mle.Normal().fix(mu=3), [1, 2, 3], ALL, [0], -np.log(2), "sigma → 0"),
        (mle.Normal().fix(mu=0), [1, 2, 3], ALL, [inf], -3 * np.log(2), "sigma → inf"),
        (mle.Weibull(), [1, 2, 3], LAST, [inf, 3], inf, "equals the largest"),
        (mle.Gamma(), [1, 2, 3], LAST, [inf, 0], inf, "equals the largest"),
        (mle.Normal(), [1, 2, 3], LAST, [3, 0], inf, "equals the largest"),
        (mle.Cauchy(), [1, 1, 1, 3, 5], {}, [1, 0], inf, "half"),
        (mle.Cauchy().fix(loc=1), [1, 1, 1, 3, 5], {}, [0], inf, "half"),
        (mle.Cauchy(), [1, 1, 3, 5], {}, [1, 0], -4 * np.log(np.pi) - np.log(64), "scale → 0"),
        (mle.StudentT().fix(df=2), [1] * 7 + [0, 2, 3], {}, [1, 0], inf, "scale goes to 0"),
        (mle.StudentT(), [1] * 17 + [0, 2, 3], {}, [1, 0, nan], inf, "scale"),
        (mle.GEV(), 1 - np.linspace(0, 1, 30) ** 3, {}, [nan] * 3, inf, "shape falls"),
        (mle.GEV().fix(shape=-1.5), [1, 2, 4], {}, [nan] * 2, inf, "unbounded"),
        (mle.GEV().fix(shape=1), [0, 0, 0, 1, 2], {}, [0, 0], inf, "unbounded"),
        (mle.Uniform().fix(lower=2), [1, 3], {}, [nan], -inf, "impossible"),
        (mle.Gamma().fix(scale=0), [1, 3], {}, [nan], -inf, "impossible"),
        (mle.NegativeBinomial().fix(mean=0), [1, 3], {}, [nan], -inf, "impossible"),
        (mle.NegativeBinomial().fix(mean=2), [0, 0], {}, [0], 0, "size goes to 0"),
    ],
)
def test_no_maximum(model, y, data, params, loglik, words):
    with pytest.warns(mle.FitWarning) as raised:
        fit = model.fit(y, **data)
    assert len(raised) == 1
    assert_fit_matches(fit, "no_maximum", params, loglik, words)
    assert np.isnan(fit.cov).all()


@pytest.mark.parametrize(
    ("model", "y", "data", "params", "loglik"),
    [
        (mle.Cauchy(), [0, 2], {}, [nan, nan], -2 * np.log(2 * np.pi)),
        (mle.Binomial(), [0, 0], dict(trials=0), [nan], 0),
        (mle.Exponential(), [0, 0, 0], ALL, [nan], 0),
    ],
)
def test_not_identified(model, y, data, params, loglik):
    with pytest.warns(mle.FitWarning):
        assert_fit_matches(model.fit(y, **data), "not_identified", params, loglik, "equally well")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "y", "data", "params", "loglik", "words"),
    [
        (mle.Bernoulli(), [0, 0], {}, [0], 0, "p is 0"),
        (mle.Binomial(), [4, 5], dict(trials=[4, 5]), [1], 0, "p is 1"),
        (mle.Poisson(), [0, 0], {}, [0], 0, "rate is 0"),
        (mle.NegativeBinomial(), [0, 0], {}, [0, nan], 0, "mean is 0"),
        (mle.NegativeBinomial(), [0, 2], {}, [1, inf], -2 - np.log(2), "size is infinite"),
    ],
)
def test_boundaries(model, y, data, params, loglik, words):
    fit = model.fit(y, **data)
    assert_fit_matches(fit, "boundary", params, loglik, words)
    assert np.isnan(fit.cov[-1, -1])


@pytest.mark.parametrize(
    ("model", "limit", "y", "name"),
    [
        (mle.StudentT(), mle.Normal(), LIGHT, "df"),
        (mle.NegativeBinomial(), mle.Poisson(), [3, 4, 5, 4], "size"),
    ],
)
def test_infinite_parameter_gives_the_limiting_distribution(model, limit, y, name):
    simple, free = limit.fit(y), model.fit(y)
    assert (free.status, free.params[name]) == ("boundary", inf)
    assert free.likelihood(**free.params) == approx(simple.loglik)
    for fit in free, model.fix(**{name: inf}).fit(y):
        p = len(simple.params)
        assert list(fit.params.values())[:p] == approx(list(simple.params.values()), abs=1e-9)
        assert list(fit.se.values())[:p] == approx(list(simple.se.values()))
        assert fit.loglik == approx(simple.loglik)
    assert model.sample(20_000, rng=0, **free.params).var() == approx(
        limit.sample(20_000, rng=1, **simple.params).var(), rel=0.06
    )


@pytest.mark.parametrize("y", [0, 1])
def test_loglik_at_parameter_bounds(y):
    expected = [-inf, 0] if y else [0, -inf]
    assert mle.Bernoulli().likelihood([y])(p=[0, 1]).tolist() == expected
    for trials in (3, 1e9):
        assert mle.Binomial().likelihood(y * trials, trials=trials)(p=[0, 1]).tolist() == expected
    assert mle.Poisson().likelihood([y])(rate=0) == expected[0]


@pytest.mark.parametrize("family", [mle.Weibull, mle.Gamma, mle.Normal, mle.LogNormal])
def test_one_event_before_censoring_time_has_maximum(family):
    fit = family().fit([1, 2, 3], censored=[1, 0, 1])
    assert fit.status == "ok"
    assert np.isfinite(fit.cov).all()


def test_nonsmooth_maxima_have_no_standard_errors():
    fit = mle.Uniform().fix(lower=0).fit([1, 4])
    assert_fit_matches(fit, "ok", [4], -2 * np.log(4), "no standard error")
    assert np.isnan(fit.se["upper"])
    fit = mle.Laplace().fit([1, 2, 4, 9], weights=[0.1, 0.2, 0.15, 0.15])
    assert fit.params["loc"] == 3
    assert np.isnan(fit.se["loc"])
    assert mle.Laplace().fix(loc=0).fit([1, -3, 2, 2]).se == {"scale": 1}
    assert mle.Laplace().fix(scale=9).fit([1, 2, 7]).params == {"loc": 2}


def test_gev_with_a_sharp_upper_end():
    y = mle.GEV().sample(300, loc=0, scale=1, shape=-0.7, rng=0)
    fit = mle.GEV().fit(y)
    assert (fit.status, fit.params["shape"]) == ("ok", approx(-0.7, abs=0.1))
    assert np.isnan(fit.cov).all()
    assert "standard errors do not apply" in fit.message


@pytest.mark.parametrize(
    ("fixed", "loc", "scale"), [({}, 3, 3), ({"loc": 0}, 0, 6), ({"scale": 1}, 5, 1)]
)
def test_gev_with_shape_fixed_at_minus_one_is_a_reflected_exponential(fixed, loc, scale):
    fit = mle.GEV().fix(shape=-1, **fixed).fit([1, 2, 6])
    params = [value for name, value in dict(loc=loc, scale=scale).items() if name not in fixed]
    assert_fit_matches(fit, "ok", params, stats.expon.logpdf([5, 4, 0], scale=scale).sum(), "sharp")
    assert fit.likelihood(**fit.params) == approx(fit.loglik)


def test_gev_with_fixed_loc_reports_a_finite_limit_as_a_limit():
    with pytest.warns(mle.FitWarning, match="log-likelihood is its limit"):
        fit = mle.GEV().fix(loc=0).fit([1, 1, -1])
    assert (fit.status, "unbounded" in fit.message) == ("no_maximum", False)
    assert fit.loglik == approx(stats.expon.logpdf([0, 0, 2]).sum())


@pytest.mark.filterwarnings("ignore::mlebook.FitWarning")
def test_gev_does_not_treat_censored_rows_as_exact_at_shape_minus_one():
    fit = mle.GEV().fix(shape=-1).fit([1, 2, 6], censored=[0, 1, 0])
    at_exact_estimate = stats.expon.logpdf([5, 0], scale=3).sum() + stats.expon.logcdf(4, scale=3)
    assert fit.loglik >= at_exact_estimate


def test_gev_profile_of_scale_is_the_supremum_over_shapes_from_minus_one():
    y = stats.genextreme.rvs(0.2, 30, 5, size=12, random_state=np.random.default_rng(4)).round(1)
    fit = mle.GEV().fit(y)
    loglik = stats.expon.logpdf(y.max() - y, scale=fit.interval("scale")[1]).sum()
    assert fit.loglik - loglik == approx(stats.chi2.ppf(0.95, 1) / 2, abs=1e-4)


def test_gev_with_large_fixed_scale_finds_its_regular_maximum():
    y = [0.640714656] * 5 + [0.533813261, 0.567154481, 0.211928977]
    fit = mle.GEV().fix(scale=1).fit(y)
    compute_loss = lambda x: -stats.genextreme.logpdf(y, -x[1], x[0]).sum()
    best = optimize.minimize(compute_loss, [0.81, 1.44], method="Nelder-Mead", tol=1e-9)
    assert_fit_matches(fit, "ok", best.x.tolist(), -best.fun, "")


@pytest.mark.parametrize(
    "fixed", [dict(shape=-0.45), dict(shape=2), dict(scale=0.05), dict(loc=3.5)]
)
def test_gev_start_is_feasible_with_fixed_parameters(fixed):
    y = mle.datasets.load("port_pirie").sea_level
    fit = mle.GEV().fix(**fixed).fit(y)
    values = fit.params | fixed
    assert fit.status == "ok"
    exact = stats.genextreme.logpdf(y, -values["shape"], values["loc"], values["scale"]).sum()
    assert fit.loglik == approx(exact)


@pytest.mark.parametrize(
    ("model", "y", "data", "words"),
    [
        (mle.Bernoulli(), [0, 2], {}, "y must be 0 or 1.*but row 1 is 2"),
        (mle.Binomial(), [3], dict(trials=2), "not exceed trials"),
        (mle.Binomial(), [1], dict(trials=2.5), "trials must be whole"),
        (mle.Poisson(), [1.5], {}, "whole"),
        (mle.NegativeBinomial(), [-1], {}, "0 or more"),
        (mle.Exponential(), [-1], {}, "0 or more"),
        (mle.Weibull(), [1, 0], {}, "above 0"),
        (mle.Gamma(), [1, 0], {}, "above 0"),
        (mle.LogNormal(), [1, 0], {}, "above 0"),
        (mle.Beta(), [0.5, 1], {}, "strictly between"),
        (mle.Normal(), [1, 2], dict(censored=[1, 2]), "censored must be True or False"),
    ],
)
def test_values_outside_the_support(model, y, data, words):
    with pytest.raises(mle.DataError, match=words):
        model.fit(y, **data)


@pytest.mark.parametrize("first", [0, 1])
def test_ties_are_counted_in_long_data_whatever_their_order(first):
    y = np.random.default_rng(0).normal(size=12_000)
    y[first::2] = 0.25
    with pytest.warns(mle.FitWarning, match="scale → 0"):
        assert mle.Cauchy().fit(y).params == {"loc": 0.25, "scale": 0}


@pytest.mark.parametrize("wild", [1e12, 1e20])
@pytest.mark.parametrize(("n", "outliers"), [(7, 1), (100, 15)])
def test_cauchy_score_is_zero_with_extreme_outliers(wild, n, outliers):
    y = np.random.default_rng(n).normal(size=n)
    y[:outliers] = wild * np.arange(1, outliers + 1)
    fit = mle.Cauchy().fit(y)
    z = (y - fit.params["loc"]) / fit.params["scale"]
    assert fit.status == "ok"
    assert np.mean(z / (1 + z * z)) == pytest.approx(0, abs=1e-8)
    assert np.mean(1 / (1 + z * z)) == pytest.approx(0.5, abs=1e-8)
