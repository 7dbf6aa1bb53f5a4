"""The default intervals and tests under normal noise, against closed forms and R's `lm`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle

Y = np.array([0.8, 1.9, -0.4, 1.2, 2.3, 0.6, 1.1])
CARS = mle.datasets.load("cars")


@pytest.mark.parametrize("method", ["profile", "wald"])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_mean_has_the_t_interval(level, method, limit_algorithm):
    expected = stats.ttest_1samp(Y, 0).confidence_interval(level)
    assert_allclose(mle.Normal().fit(Y).interval("mu", level, method), expected, rtol=1e-5)
    assert_allclose(mle.LogNormal().fit(np.exp(Y)).interval("mu", level, method), expected, 1e-5)


@pytest.mark.parametrize("run_test", [mle.lr_test, mle.wald_test])
def test_a_mean_has_the_t_test(run_test):
    expected, actual = stats.ttest_1samp(Y, 0), run_test(mle.Normal().fit(Y), mu=0)
    assert actual.pvalue == pytest.approx(expected.pvalue)
    assert f"F(1, 6) = {expected.statistic**2:.3f}" in actual.note
    asymptotic = run_test(mle.Normal().fit(Y), mu=0, asymptotic=True)
    assert asymptotic.pvalue == pytest.approx(stats.chi2.sf(actual.statistic, 1))


@pytest.mark.parametrize(("fixed", "df"), [({}, 6), ({"mu": 0}, 7)])
def test_sigma_has_the_chi_squared_interval_and_test(fixed, df):
    fit = mle.Normal().fix(**fixed).fit(Y)
    sum_of_squares = np.sum((Y - fixed.get("mu", Y.mean())) ** 2)
    expected = np.sqrt(sum_of_squares / stats.chi2.ppf([0.975, 0.025], df))
    assert_allclose(fit.interval("sigma"), expected)
    assert_allclose([mle.lr_test(fit, sigma=limit).pvalue for limit in expected], 0.05)


@pytest.mark.parametrize("kind", ["preset", "curve"])
def test_a_line_matches_r(kind):
    """R's confint and predict, for lm(dist ~ speed, cars)."""
    model, data = mle.LinearRegression(), {"X": CARS.speed.to_numpy()}
    if kind == "curve":
        model = mle.Curve(
            lambda X, intercept, x1: intercept + x1 * X, mle.Normal(), intercept=0, x1=1
        )
    fit = model.fit(CARS.distance, **data)
    assert_allclose(fit.interval("intercept"), [-31.167850, -3.990340], rtol=1e-5)
    assert_allclose(fit.interval("x1"), [3.096964, 4.767853], rtol=1e-5)
    expected = [15.46192, 28.02807]
    assert_allclose(
        fit.derive(lambda intercept, x1: intercept + 10 * x1).interval(), expected, 1e-5
    )
    for method in None, "wald", "profile":
        assert_allclose(fit.predict(X=[10], method=method).iloc[0, 1:], expected, rtol=1e-5)
    labels = ["95% profile, F(1, 48)"] * 2 + ["95% profile, χ²(48)"]
    assert fit.summary()["interval"].tolist() == labels


def test_a_factor_has_the_f_test():
    table = mle.datasets.load("michelson")
    expected = stats.f_oneway(*(speeds for _, speeds in table.groupby("experiment").speed)).pvalue
    fit = mle.Normal().add_formulas(mu="C(experiment)").fit(table, y="speed")
    actual = [
        mle.lr_test(fit, mu_experiment=0).pvalue,
        mle.lr_test(fit, mle.Normal().fit(table.speed)).pvalue,
        mle.wald_test(fit, mu_experiment=0).pvalue,
        fit.test_terms().pvalue["mu_experiment"],
    ]
    assert_allclose(actual, expected, rtol=1e-5)


def test_frequency_weights_count_towards_the_degrees_of_freedom():
    weights = [2, 0, 1, 3, 1, 1, 2]
    expected = stats.ttest_1samp(Y.repeat(weights), 0).confidence_interval()
    assert_allclose(mle.Normal().fit(Y, weights=weights).interval("mu"), expected, rtol=1e-5)


def test_a_known_sigma_or_censoring_keeps_the_normal_cutoff():
    expected = stats.norm.interval(0.95, Y.mean(), 2 / np.sqrt(7))
    assert_allclose(mle.Normal().fix(sigma=2).fit(Y).interval("mu"), expected, rtol=1e-5)
    censored = mle.Normal().fit(Y, censored=Y > 2)
    assert censored.interval("mu") == censored.interval("mu", asymptotic=True)


def test_joint_likelihood_with_one_sigma_has_the_intervals_of_the_whole():
    cars, model = mle.datasets.load("cars"), mle.Normal().add_formulas(mu="speed")
    first, second = (model.likelihood(rows, y="distance") for rows in (cars[:20], cars[20:]))
    line = stats.linregress(cars.speed, cars.distance)
    expected = stats.t.interval(0.95, len(cars) - 2, line.slope, line.stderr)
    assert (first + second).maximize().interval("mu_speed") == pytest.approx(expected, rel=1e-5)
