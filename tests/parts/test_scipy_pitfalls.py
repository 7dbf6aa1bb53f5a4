"""Cases in which SciPy's own tails, ranges, means or solvers would give a wrong number."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import mlebook as mle


def compute_gamma_log_tail(y):
    return np.log1p(y) - y  # for shape 2 and scale 1


def sum_log_tail(distribution, y, last):
    return special.logsumexp(distribution.logpmf(np.arange(y + 1, last + 1)))


@pytest.mark.parametrize(
    ("model", "y", "data", "values", "expected"),
    [
        (mle.Gamma(), 800, {}, {"shape": 2, "scale": 1}, compute_gamma_log_tail(800)),
        (
            mle.ScipyFamily(stats.gamma),
            800,
            {},
            {"a": 2, "loc": 0, "scale": 1},
            compute_gamma_log_tail(800),
        ),
        (mle.Poisson(), 200, {}, {"rate": 1}, sum_log_tail(stats.poisson(1), 200, 400)),
        (
            mle.ScipyFamily(stats.poisson),
            200,
            {},
            {"mu": 1},
            sum_log_tail(stats.poisson(1), 200, 400),
        ),
        (
            mle.BetaBinomial(),
            60,
            {"trials": 100},
            {"p": 1 / 51, "size": 51},
            sum_log_tail(stats.betabinom(100, 1, 50), 60, 100),
        ),
        (
            mle.ScipyFamily(stats.betabinom).fix(n=100),
            60,
            {},
            {"a": 1, "b": 50},
            sum_log_tail(stats.betabinom(100, 1, 50), 60, 100),
        ),
    ],
    ids=["Gamma", "gamma", "Poisson", "poisson", "BetaBinomial", "betabinom"],
)
def test_far_censored_tail_is_accurate(model, y, data, values, expected):
    loglik = model.likelihood([y], censored=[True], **data)(**values)
    assert loglik == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("model", [mle.Normal(), mle.ScipyFamily(stats.norm)], ids=repr)
def test_interval_in_either_tail_does_not_cancel(model, sign):
    lower, upper = sorted([sign * 12, sign * 13])
    loglik = model.likelihood([lower], y_upper=[upper])
    values = dict(zip(model.fit([0, 1, 3]).labels, (0, 1), strict=True))
    expected = float(mpmath.log(mpmath.ncdf(-12) - mpmath.ncdf(-13)))
    assert loglik(**values) == pytest.approx(expected, rel=1e-9)


def test_negative_binomial_size_is_real_and_loc_is_fixed():
    y = np.random.default_rng(0).negative_binomial(2.5, 0.3, 200)
    fit, expected = mle.ScipyFamily(stats.nbinom).fit(y), mle.NegativeBinomial().fit(y)
    assert fit.labels == ("n", "p")
    assert fit.params["n"] == pytest.approx(expected.params["size"], rel=1e-4)


def test_integer_parameter_must_be_fixed_or_data():
    model = mle.ScipyFamily(stats.binom)
    with pytest.raises(ValueError, match="n must be an integer"):
        model.fit([3, 5])
    assert model.fit([3, 5], n=[10, 6]).params["p"] == pytest.approx(0.5, rel=1e-6)


def test_free_endpoint_with_an_unbounded_likelihood_is_not_ok():
    y = np.random.default_rng(0).gamma(0.4, size=40)
    with pytest.warns(mle.FitWarning):
        assert mle.ScipyFamily(stats.gamma).fix(a=0.4, scale=1).fit(y).status != "ok"


def test_von_mises_data_may_lie_outside_scipys_support():
    y = np.random.default_rng(0).vonmises(3, 4, 60)
    loglik = mle.ScipyFamily(stats.vonmises).fix(scale=1).likelihood(y)(kappa=4, loc=3)
    assert loglik == pytest.approx(np.sum(4 * np.cos(y - 3) - np.log(2 * np.pi * special.i0(4))))


def test_mean_that_does_not_exist_is_not_finite():
    y = stats.invweibull.rvs(0.4, size=100, random_state=0)
    fit = mle.ScipyFamily(stats.invweibull).fix(loc=0).fit(y)
    with pytest.raises(ValueError, match="mean"):
        fit.predict()


@pytest.mark.parametrize(
    "distribution",
    [stats.norm(0, 1), stats.Normal, stats.Normal()],
    ids=["frozen", "class", "instance"],
)
def test_frozen_and_new_style_distributions_are_refused(distribution):
    with pytest.raises(TypeError, match="not a frozen distribution or a class"):
        mle.ScipyFamily(distribution)


@pytest.mark.parametrize("seed", range(5))
def test_separated_data_have_no_maximum(seed):
    X = np.random.default_rng(seed).normal(size=(3000, 3))
    with pytest.warns(mle.FitWarning):
        assert mle.LogisticRegression().fit(X[:, 0] > X[:, 1], X=X).status == "no_maximum"


@pytest.mark.parametrize(
    ("distribution", "c", "data", "expected"),
    [
        (stats.fisk, 0.5, {"y": 1e40, "censored": True}, -np.log1p(1e20)),  # a heavy tail
        (stats.fisk, 4, {"y": 0, "y_upper": 1e-4}, -np.log1p(1e16)),  # beside a finite end
        (stats.gompertz, 1, {"y": 8, "censored": True}, -np.expm1(8)),  # a very light tail
        (stats.genpareto, -0.5, {"y": 2 - 2**-16, "censored": True}, -34 * np.log(2)),
    ],
)
def test_far_tail_of_any_shape_is_accurate(distribution, c, data, expected):
    data = dict(data)
    loglik = mle.ScipyFamily(distribution).likelihood([data.pop("y")], **data)
    assert loglik(c=c, loc=0, scale=1) == pytest.approx(expected, abs=1e-7)
