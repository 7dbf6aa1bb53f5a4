"""Derived quantities and predictions, against R and closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle

BEETLES = mle.datasets.load("beetles")
SEA = mle.datasets.load("port_pirie").sea_level.to_numpy()


def compute_return_level(loc, scale, shape):
    return loc + scale / shape * ((-np.log(0.99)) ** -shape - 1)


def fit_beetles(model, origin=0):
    return model.fit(BEETLES.killed, X=BEETLES[["log_dose"]] + origin, trials=BEETLES.exposed)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_the_hundred_year_level(unit, limit_algorithm):
    """R's optim, with the level as a parameter in place of loc."""
    level = mle.GEV().fit(SEA * unit).derive(compute_return_level)
    assert_allclose([level.value / unit, level.se / unit], [4.6884037, 0.158820], rtol=1e-4)
    assert_allclose(np.array(level.interval()) / unit, [4.4904368, 5.2607046], rtol=1e-6)
    assert_allclose(np.array(level.interval(method="wald")) / unit, [4.37712, 4.99969], rtol=1e-5)


@pytest.mark.parametrize("origin", [0, 1e3, 1e6])
def test_the_median_lethal_dose(origin):
    """R's MASS::dose.p, and glm refitted with the dose held."""
    fit = fit_beetles(mle.LogisticRegression(), origin)
    dose = fit.derive(lambda intercept, log_dose: -intercept / log_dose)
    assert_allclose([dose.value - origin, dose.se], [1.7717171, 0.003857795], rtol=1e-4)
    assert_allclose(np.array(dose.interval()) - origin, [1.76397892, 1.779183], rtol=1e-6)


@pytest.mark.parametrize("function", [np.exp, math.exp, lambda x: -1 / x if x > 0 else math.nan])
def test_a_profile_interval_is_invariant(function, limit_algorithm):
    fit = mle.Gamma().fit([1.2, 0.4, 3.1, 0.9, 2.2, 0.1, 5.0])
    expected = [function(limit) for limit in fit.interval("shape")]
    assert_allclose(fit.derive(lambda shape: function(shape)).interval(), expected, rtol=1e-5)
    general = fit.derive(lambda shape, scale: function(shape))  # which seems to need both
    assert_allclose(general.interval(), expected, rtol=1e-5)


def test_a_quantity_ends_at_the_edge_of_its_range():
    fit = mle.Binomial().fit(0, trials=20)
    odds, high = fit.derive(lambda p: p / (1 - p)), fit.interval("p")[1]
    assert (odds.value, math.isnan(odds.se)) == (0, True)
    assert_allclose(odds.interval(), [0, high / (1 - high)], rtol=1e-5)


def test_a_ratio_with_a_doubtful_denominator_is_unbounded():
    fit = mle.Normal().fit([0.8, 1.9, -1.4, 1.2, -0.9])
    inverse = fit.derive(lambda mu: 1 / mu)
    assert fit.interval("mu")[0] < 0  # so large negative values are plausible too
    assert inverse.interval() == (-math.inf, math.inf)


def test_a_function_that_turns_round_reaches_its_least_value():
    fit = mle.Normal().fit([0.8, 1.9, -1.4, 1.2, -0.9])
    expected = [0, fit.interval("mu")[1] ** 2]
    assert_allclose(fit.derive(lambda mu: mu**2).interval(), expected, atol=1e-5)


def test_a_ratio_of_tied_probabilities_is_a_binomial_odds():
    fit = mle.Categorical().fit(["a", "b", "c"], weights=[5, 12, 3])
    ratio = fit.derive(lambda **p: np.divide(*np.ravel(list(p.values()))[:2]))
    odds = mle.Binomial().fit(5, trials=17).derive(lambda p: p / (1 - p))
    assert_allclose([ratio.se, *ratio.interval()], [odds.se, *odds.interval()], rtol=1e-5)


def test_a_sum_stops_where_a_parameter_meets_its_bound():
    def pair(y, a, b):
        return -((y - np.array([a, b])) ** 2) / 2

    fit, z = (
        mle.Model(pair, a=mle.Parameter(1, lower=0), b=0.0).fit([0.5, 3]),
        stats.norm.ppf(0.975),
    )
    expected = [3 - math.sqrt(z**2 - 0.5**2), 3.5 + z * math.sqrt(2)]
    assert_allclose(fit.derive(lambda a, b: a + b).interval(), expected, rtol=1e-5)


def test_only_what_depends_on_a_boundary_estimate_loses_its_standard_error():
    fit = mle.NegativeBinomial().fit([2, 3, 2, 1, 2, 3, 2, 2])
    assert_allclose(fit.derive(lambda mean, size: mean).se, math.sqrt(17) / 8, rtol=1e-6)
    variance = fit.derive(lambda mean, size: mean + mean**2 / size)
    assert (variance.value, math.isnan(variance.se)) == (17 / 8, True)


def test_vector_parameters_and_keywords():
    x, y = np.arange(5.0), np.array([0.3, 1.1, 1.7, 3.4, 3.9])
    line = mle.Curve(lambda x, beta: beta[0] + beta[1] * x, mle.Normal(), beta=[0.0, 0.0])
    fit = line.fit(y, x=x)
    for total in (lambda beta: beta[0] + beta[1]), (lambda **params: np.sum(params["beta"])):
        assert_allclose(fit.derive(total).se, math.sqrt(fit.cov[:2, :2].sum()), rtol=1e-6)
    with pytest.raises(TypeError, match="Did you mean 'beta'"):
        fit.derive(lambda betas: betas[0])
    assert_allclose(fit.derive(lambda beta: beta).se, fit.se["beta"], rtol=1e-6)
    with pytest.raises(ValueError, match="a number or a vector"):
        fit.derive(lambda beta: np.outer(beta, beta))


def test_a_batch_agrees_with_single_fits():
    model, samples = mle.GEV(), []

    def draw_sample(rng, n):
        samples.append(model.sample(n, loc=3.9, scale=0.2, shape=-0.05, rng=rng))
        return samples[-1]

    options = dict(derived={"level": compute_return_level}, intervals="profile", rng=1)
    study = mle.simulate(model, {}, n=65, source=draw_sample, replicates=5, **options)
    expected = [model.fit(y).derive(compute_return_level).interval() for y in samples[-5:]]
    assert_allclose(study.estimates.filter(like="level_profile"), expected, rtol=1e-6)


def test_a_logistic_band_matches_r():
    band = fit_beetles(mle.LogisticRegression()).predict(X=[1.7, 1.8, 2.2])
    assert_allclose(band["mean"], [0.0788590472, 0.7249871666, 0.9999995781], rtol=1e-7)
    assert_allclose(band.low, [0.0486246715, 0.6648540987, 0.9999952562], rtol=1e-7)
    assert_allclose(band.high, [0.1254146503, 0.7779346348, 0.9999999625], rtol=1e-7)


def test_a_probit_band_is_made_on_the_probit_scale():
    fit = fit_beetles(mle.ProbitRegression())
    eta = fit.derive(lambda intercept, log_dose: intercept + 1.7 * log_dose)
    expected = stats.norm.cdf(eta.interval(0.9, "wald"))
    assert_allclose(fit.predict(X=[1.7], level=0.9).iloc[0, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_line_has_the_textbook_band(origin):
    cars = mle.datasets.load("cars")
    fit = mle.LinearRegression().fit(cars.distance, X=cars[["speed"]] + origin)
    centred = cars.speed - cars.speed.mean()
    se = fit.params["sigma"] * np.sqrt(1 / 50 + centred**2 / (centred**2).sum())
    band = fit.predict(asymptotic=True)
    assert_allclose(band.high - band["mean"], stats.norm.ppf(0.975) * se, rtol=1e-4)
    band, unbiased_se = fit.predict(), se * np.sqrt(50 / 48)
    assert_allclose(band.high - band["mean"], stats.t.ppf(0.975, 48) * unbiased_se, rtol=1e-4)


def test_a_curve_needs_no_trials_and_keeps_its_band_in_range():
    table, start = mle.datasets.load("murdock"), mle.Parameter(0.5, lower=0)
    model = mle.Curve(lambda t, a, b: a * np.exp(-b * t), mle.Binomial(), a=start, b=start)
    fit = model.fit(table.correct, t=table.t, trials=table.trials)
    band = fit.predict(t=[0.6, 60])
    assert_allclose(band["mean"], fit.params["a"] * np.exp(-fit.params["b"] * np.array([0.6, 60])))
    assert (np.diff(band[["low", "mean", "high"]], prepend=0) > 0).all()
    assert 1 - 1e-12 < band.high[0] <= 1  # the curve's own limit there is 1.03
    with pytest.raises(TypeError, match="takes no data called 'time'"):
        fit.predict(time=3)


def test_rows_of_weight_zero_are_not_predicted():
    fit = mle.PoissonRegression().fit([1, 9, 4, 2], X=[0, 7, 1, 0], weights=[1, 0, 1, 1])
    assert fit.predict()["mean"].to_dict() == pytest.approx({0: 1.5, 2: 4, 3: 1.5})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ratio_whose_denominator_may_be_zero_is_unbounded_on_both_sides(sign):
    y = sign * np.array([0.8, -1.9, 0.4, 1.2, 2.3, -0.6])
    normal = mle.Normal().fit(y)
    logistic = mle.LogisticRegression().fit([0, 1, 1, 0, 1, 1], X=y)
    for ratio in (
        normal.derive(lambda mu: 1 / mu),
        normal.derive(lambda mu, sigma: sigma / mu),
        logistic.derive(lambda intercept, x1: -intercept / x1),
    ):
        assert ratio.interval() == (-np.inf, np.inf)
    low, high = normal.interval("mu", 0.3)  # which excludes 0
    assert_allclose(normal.derive(lambda mu: 1 / mu).interval(0.3), [1 / high, 1 / low])
    assert normal.derive(lambda mu: mu**2).interval()[0] == pytest.approx(0, abs=1e-9)


def test_a_function_of_a_rate_that_runs_to_zero():
    with pytest.warns(mle.FitWarning):
        fit = mle.Exponential().fit([1, 2, 5, 9], censored=True)
    most = stats.chi2.ppf(0.95, 1) / 2 / 17
    assert_allclose(fit.derive(lambda rate: 2 * rate).interval(), [0, 2 * most], rtol=1e-6)


def test_data_called_level_are_not_taken_for_the_confidence_level():
    y, x = [1, 5, 6], [1, 2, 3]
    named = mle.Curve(lambda level, b: b * level, mle.Poisson(), b=1.0).fit(y, level=x)
    usual = mle.Curve(lambda x, b: b * x, mle.Poisson(), b=1.0).fit(y, x=x)
    assert_allclose(named.predict(), usual.predict())
    for new in 0.5, [1, 10]:
        assert_allclose(named.predict(level=new), usual.predict(x=new))


def test_a_model_with_nothing_left_to_estimate():
    fit = mle.Poisson().fix(rate=2).fit([1, 4])
    assert_allclose(fit.predict(), 2)
    assert fit.robust().se == {}
