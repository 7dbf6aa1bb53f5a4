"""Different descriptions of one model must give one answer, on seeded random data."""

from functools import reduce
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mlebook as mle

# By name: the model, its parameters, the one that gets a formula, its inverse link, and any data.
FAMILIES = {
    "Normal": (mle.Normal(), {"mu": -2, "sigma": 3}, "mu", np.positive, {}),
    "LogNormal": (mle.LogNormal(), {"mu": 1, "sigma": 0.5}, "sigma", np.exp, {}),
    "Exponential": (mle.Exponential(), {"rate": 0.02}, "rate", np.exp, {}),
    "Gamma": (mle.Gamma(), {"shape": 3, "scale": 2}, "shape", np.exp, {}),
    "Weibull": (mle.Weibull(), {"shape": 1.5, "scale": 40}, "scale", np.exp, {}),
    "Cauchy": (mle.Cauchy(), {"loc": 5, "scale": 2}, "loc", np.positive, {}),
    "Poisson": (mle.Poisson(), {"rate": 4}, "rate", np.exp, {}),
    "NegativeBinomial": (mle.NegativeBinomial(), {"mean": 6, "size": 1.5}, "mean", np.exp, {}),
    "Binomial": (mle.Binomial(), {"p": 0.3}, "p", special.expit, {"trials": 12}),
    "BetaBinomial": (mle.BetaBinomial(), {"p": 0.3, "size": 3}, "p", special.expit, {"trials": 12}),
}
SEEDS = range(2)


@pytest.fixture(scope="module", params=[(n, s) for n in FAMILIES for s in SEEDS], ids=str)
def case(request):
    """Return a family's name, simulated responses, their other data and the plain fit."""
    name, seed = request.param
    model, truth, _, _, data = FAMILIES[name]
    y = model.sample(60 + 40 * seed, rng=seed, **truth, **data)
    return name, y, data, model.fit(y, **data)


def assert_same_fit(actual, expected):
    assert actual.status == expected.status == "ok"
    assert actual.loglik == pytest.approx(expected.loglik, abs=1e-7)
    np.testing.assert_allclose([*actual.params.values()], [*expected.params.values()], 1e-5, 1e-7)
    np.testing.assert_allclose([*actual.se.values()], [*expected.se.values()], rtol=1e-4)


def test_intercept_only_formula_is_the_plain_model(case):
    name, y, data, plain = case
    model, _, parameter, invert_link, _ = FAMILIES[name]
    fit = model.add_formulas(**{parameter: "1"}).fit(y, **data)
    label = f"{parameter}_intercept"
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert invert_link(fit.params[label]) == pytest.approx(plain.params[parameter], rel=1e-5)
    limits = invert_link(fit.interval(label, asymptotic=True))
    assert limits == pytest.approx(plain.interval(parameter, asymptotic=True), rel=1e-4)


def test_interval_of_no_width_is_an_exact_value(case):
    _, y, data, plain = case
    assert_same_fit(plain.model.fit(y, y_upper=y, **data), plain)


def test_infinite_truncation_limits_change_nothing(case):
    _, y, data, plain = case
    limits = {"truncation_lower": -np.inf, "truncation_upper": np.inf}
    assert_same_fit(plain.model.fit(y, **limits, **data), plain)


def test_censoring_is_an_interval_with_an_open_end(case):
    _, y, data, plain = case
    limit = np.quantile(y, 0.8, method="lower")
    is_censored, y = y > limit, np.minimum(y, limit)
    lower = y + is_censored * (y.dtype.kind == "i")  # Y > y means Y >= y + 1 for a count
    assert_same_fit(
        plain.model.fit(lower, y_upper=np.where(is_censored, np.inf, y), **data),
        plain.model.fit(y, censored=is_censored, **data),
    )


def test_mixture_of_one_is_its_component(case):
    _, y, data, plain = case
    assert_same_fit(mle.Mixture(only=plain.model).fit(y, **data), plain)


def test_sum_of_two_halves_is_the_whole(case):
    name, y, data, plain = case
    joint = plain.model.likelihood(y[:25], **data) + plain.model.likelihood(y[25:], **data)
    truth = FAMILIES[name][1]
    assert joint(**truth) == pytest.approx(plain.likelihood(**truth), rel=1e-12)
    assert_same_fit(joint.maximize(), plain)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("preset", "composition"),
    [
        (mle.LinearRegression(), mle.Normal().add_formulas(mu="a + b")),
        (mle.PoissonRegression(), mle.Poisson().add_formulas(rate="a + b")),
        (mle.LogisticRegression(), mle.Bernoulli().add_formulas(p="a + b")),
        (mle.ProbitRegression(), mle.Bernoulli().add_formulas(p="a + b", link={"p": "probit"})),
    ],
    ids=repr,
)
def test_regression_preset_equals_its_composition(preset, composition, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=80), "b": rng.uniform(10, 11, 80)})
    y = 1 * (rng.random(80) < special.expit(table.a))
    assert_same_fit(composition.fit(table.assign(y=y), y="y"), preset.fit(y, X=table))


def predict_decay(x, height, decay):
    return height * np.exp(-decay * x)


@pytest.mark.parametrize(("family", "center"), [(mle.Normal(), "mu"), (mle.Poisson(), "rate")])
def test_curve_equals_a_function_of_the_center(family, center):
    x, starts = np.linspace(0, 3, 30), {"height": 10.0, "decay": 0.5}
    y = np.random.default_rng(0).poisson(predict_decay(x, 20, 0.7))
    assert_same_fit(
        family.add_function(center, predict_decay, **starts).fit(y, x=x),
        mle.Curve(predict_decay, family, **starts).fit(y, x=x),
    )


def test_scipy_family_equals_the_built_in_family():
    y = np.random.default_rng(0).weibull(2, 50)
    data = {"censored": y > 1.2, "truncation_lower": y.min() / 2}
    assert_same_fit(
        mle.ScipyFamily(stats.weibull_min).fix(loc=0).fit(np.minimum(y, 1.2), **data),
        mle.Weibull().fit(np.minimum(y, 1.2), **data),
    )


def test_order_of_the_methods_does_not_matter():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(40), "z": rng.random(40)})
    table["y"] = rng.normal(1 + table.x, np.exp(table.z))
    steps = [
        lambda model: model.add_formulas(mu="x"),
        lambda model: model.add_function("sigma", lambda z, k: np.exp(k * z), k=0.5),
        lambda model: model.fix(mu_intercept=1),
        lambda model: model.with_prior(lambda mu_x: -(mu_x**2) / 8),
    ]
    first, *others = (
        reduce(lambda model, step: step(model), order, mle.Normal()).fit(table, y="y")
        for order in permutations(steps)
    )
    for fit in others:
        assert fit.labels == first.labels
        assert_same_fit(fit, first)


def test_inaccurate_integral_is_reported_in_a_joint_fit_too(monkeypatch):
    monkeypatch.setattr("mlebook.estimation.hierarchical.MAX_TOLERATED_ERROR", -1)
    model = mle.Normal().add_random_effects("mu", by="experiment")
    alone = model.likelihood(mle.datasets.load("michelson"), y="speed")
    for likelihood in alone, alone + mle.Poisson().likelihood([1, 2]):
        with pytest.warns(mle.FitWarning, match="integral over the random effects is not accurate"):
            assert likelihood.maximize().status == "not_converged"
