"""The three tests, the deviance and comparisons, against R and closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle

QUINE, BEETLES, MURDOCK = map(mle.datasets.load, ["quine", "beetles", "murdock"])
Y = np.array([0.8, 1.9, 0.4, 1.2, 2.3, 0.6, 4.1])
COUNTS = [0, 1, 5, 2, 0, 3, 1, 7, 0, 2]
POSITIVE = mle.Parameter(0.5, lower=0)
TESTS = mle.lr_test, mle.wald_test, mle.score_test


def fit_beetles(model):
    return model.fit(BEETLES.killed, X=BEETLES[["log_dose"]], trials=BEETLES.exposed)


def fit_recall(function, **more):
    model = mle.Curve(function, mle.Binomial(), **more)
    return model.fit(MURDOCK.correct, t=MURDOCK.t, trials=MURDOCK.trials)


def predict_decay(t, a, b):
    return a * np.exp(-b * t)


def predict_decay_to_floor(t, a, b, floor):
    return floor + a * np.exp(-b * t)


def test_three_tests_of_three_coefficients_match_r():
    fit = mle.PoissonRegression().fit(QUINE.days, X=QUINE.drop(columns="days"))
    lr, wald, score = (test(fit, age_f1=0, age_f2=0, age_f3=0) for test in TESTS)
    found = [lr.statistic, wald.statistic, score.statistic]
    assert_allclose(found, [168.323862, 159.437147, 163.130895], rtol=1e-6)
    assert_allclose([lr.pvalue, score.pvalue], [2.92757588e-36, 3.86743198e-35], rtol=1e-4)
    assert lr.df == wald.df == score.df == 3


@pytest.mark.parametrize(
    ("model", "slope", "lr", "rao", "deviance"),
    [
        (mle.LogisticRegression(), 30, 2.337239794, 2.163409019, 11.2213142492),
        (mle.ProbitRegression(), 17, 3.6101800152, 3.2505976963, 10.106710521),
    ],
)
def test_grouped_binomial_tests_match_r(model, slope, lr, rao, deviance):
    fit = fit_beetles(model)
    assert_allclose(mle.lr_test(fit, log_dose=slope).statistic, lr, rtol=1e-7)
    assert_allclose(mle.score_test(fit, log_dose=slope).statistic, rao, rtol=1e-5)
    test = fit.deviance()
    assert_allclose([test.statistic, test.pvalue], [deviance, stats.chi2.sf(deviance, 6)])


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_a_normal_mean_has_its_closed_forms_in_any_units(unit, origin):
    fit, squared = mle.Normal().fit(Y * unit + origin), Y.mean() ** 2 / Y.var()
    expected = 7 * np.array([math.log1p(squared), squared, squared / (1 + squared)])
    assert_allclose([test(fit, mu=origin).statistic for test in TESTS], expected, rtol=1e-5)


@pytest.mark.parametrize("origin", [0, 1e4, 1e8])
def test_the_score_test_of_a_slope_is_the_trend_test(origin):
    flights = mle.datasets.load("challenger")
    y, x = flights.any_damage, flights.temperature
    for model in mle.LogisticRegression(), mle.ProbitRegression(), mle.LinearRegression():
        test = mle.score_test(model.fit(y, X=x + origin), temperature=0)
        assert_allclose(test.statistic, len(y) * np.corrcoef(x, y)[0, 1] ** 2, rtol=1e-4)


def test_other_models_use_the_observed_information():
    model = mle.Model(lambda y, scale: -np.log(scale) - y / scale, scale=POSITIVE)
    test = mle.score_test(model.fit(Y), scale=1)
    assert "observed" in test.name
    assert_allclose(test.statistic, (Y.sum() - 7) ** 2 / (2 * Y.sum() - 7), rtol=1e-5)
    with pytest.raises(ValueError, match="curve downwards"):
        mle.score_test(model.fit(Y), scale=10)


def test_categories_give_the_g_test_and_pearsons():
    fit = mle.Categorical().fit(["a", "b", "c"], weights=[5, 12, 3])
    null = dict(zip(fit.labels, [0.25, 0.5, 0.25]))
    for test in TESTS:
        with pytest.raises(ValueError, match="sum of 1"):
            test(fit, **dict.fromkeys(null, 0.5))
    for test, power in (mle.lr_test, 0), (mle.score_test, 1), (mle.wald_test, -2):
        expected = stats.power_divergence([5, 12, 3], [5, 10, 5], lambda_=power)
        actual = test(fit, asymptotic=True, **null)
        assert_allclose([actual.statistic, actual.pvalue], expected, 1e-6)


def assert_halved(test, full, reduced):
    statistic = 2 * (full.loglik - reduced.loglik)
    assert_allclose([test.statistic, test.pvalue], [statistic, stats.chi2.sf(statistic, 1) / 2])
    assert "boundary" in test.note


def test_every_way_of_stating_a_boundary_null_halves_the_p_value():
    full, poisson = mle.NegativeBinomial().fit(COUNTS), mle.Poisson().fit(COUNTS)
    assert_halved(mle.lr_test(full, size=math.inf), full, poisson)
    assert_halved(mle.lr_test(full, poisson), full, poisson)
    assert_halved(mle.lr_test(full, full.model.fix(size=math.inf).fit(COUNTS)), full, poisson)
    for test in TESTS[1:]:
        with pytest.raises(ValueError, match="boundary"):
            test(full, size=math.inf)
    speeds = mle.datasets.load("newcomb").iloc[:, -1]
    full, normal = mle.StudentT().fit(speeds), mle.Normal().fit(speeds)
    assert_halved(mle.lr_test(full, normal), full, normal)


def test_a_boundary_is_found_between_curves_with_other_names():
    full = fit_recall(
        predict_decay_to_floor, a=POSITIVE, b=POSITIVE, floor=mle.Parameter(0.05, lower=0)
    )
    reduced = fit_recall(lambda t, top, life: top * np.exp(-t / life), top=POSITIVE, life=5.0)
    assert_halved(mle.lr_test(full, reduced), full, reduced)
    free = fit_recall(predict_decay_to_floor, a=POSITIVE, b=POSITIVE, floor=0.05)
    assert_allclose(mle.lr_test(free, reduced).pvalue, 2 * mle.lr_test(full, floor=0).pvalue)


def test_an_estimate_on_the_boundary_is_no_evidence():
    assert mle.lr_test(mle.NegativeBinomial().fit([2, 3, 2, 1]), size=math.inf).pvalue == 1


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("family", ["Gamma", "Weibull"])
def test_the_exponential_is_an_interior_case(family, unit):
    model = getattr(mle, family)()
    test = mle.lr_test(model.fit(Y * unit), mle.Exponential().fit(Y * unit))
    assert_allclose(test.pvalue, mle.lr_test(model.fit(Y), shape=1).pvalue, rtol=1e-6)
    assert not test.note


@pytest.mark.parametrize("origin", [0, 1e6])
def test_regressions_are_nested_by_their_columns_not_their_names(origin):
    X, model = QUINE.iloc[:, 1:].to_numpy() + origin, mle.PoissonRegression()
    full = model.fit(QUINE.days, X=X[:, :5])
    test = mle.lr_test(full, model.fit(QUINE.days, X=X[:, [4, 1]]))
    assert_allclose(test.statistic, mle.lr_test(full, x1=0, x3=0, x4=0).statistic, rtol=1e-6)
    with pytest.raises(ValueError, match="nested"):
        mle.lr_test(full, model.fit(QUINE.days, X=X[:, 5]))


def test_pairs_that_wilks_does_not_cover_are_refused():
    gamma, waiting = mle.Gamma().fit(Y), mle.datasets.load("old_faithful").waiting
    floor = fit_recall(predict_decay_to_floor, a=POSITIVE, b=POSITIVE, floor=0.05)
    cases = {
        "same data": (gamma, mle.Exponential().fit(Y + 1)),
        "fewer parameters": (mle.Exponential().fit(Y), gamma),
        "nested": (mle.LogNormal().fit(Y), mle.Exponential().fit(Y)),
        "be nested": (floor, fit_recall(lambda t, a, b: a * t**-b, a=POSITIVE, b=POSITIVE)),
        "penalised": (gamma, mle.Exponential().with_prior(lambda rate: -rate).fit(Y)),
        "no effect": (floor, mle.Binomial().fit(MURDOCK.correct, trials=MURDOCK.trials)),
        "bootstrap_lr_test": (mle.GaussianMixture(2).fit(waiting), mle.Normal().fit(waiting)),
    }
    for message, pair in cases.items():
        with pytest.raises(ValueError, match=message):
            mle.lr_test(*pair)
    with pytest.raises(ValueError, match="unidentified"):
        mle.lr_test(floor, a=0)


def test_the_likelihood_ratio_test_has_its_nominal_size():
    samples = np.random.default_rng(0).exponential(size=(4000, 100))
    full, null = mle.Weibull().fit_each(samples), mle.Weibull().fix(shape=1).fit_each(samples)
    statistics = 2 * (full.loglik - null.loglik)
    assert mle.lr_test(mle.Weibull().fit(samples[0]), shape=1).statistic == pytest.approx(
        statistics[0]
    )
    assert np.mean(stats.chi2.sf(statistics, 1) < 0.05) == pytest.approx(0.05, abs=0.01)


def test_deviance_of_counts():
    ships = mle.datasets.load("ships")
    fit = mle.PoissonRegression().fit(ships.incidents, X=ships.iloc[:, 3:], offset=ships.log_months)
    assert (fit.deviance().statistic, fit.deviance().df) == (pytest.approx(38.6950515), 25)  # R
    assert fit.deviance().pvalue == pytest.approx(stats.chi2.sf(38.6950515, 25))
    test = fit_recall(predict_decay, a=POSITIVE, b=POSITIVE).deviance()
    assert (round(test.statistic, 1), test.df, round(test.pvalue, 2)) == (10.0, 4, 0.04)
    test = mle.Poisson().fit([12, 20, 31], weights=[2, 0, 1]).deviance()
    assert_allclose([test.statistic, test.pvalue], stats.power_divergence([12, 12, 31], lambda_=0))


def test_deviance_refuses_binary_rows_and_other_families():
    for fit in mle.Bernoulli().fit([0, 1, 1]), mle.LogisticRegression().fit([0, 1, 1], trials=1):
        with pytest.raises(ValueError, match="single trials"):
            fit.deviance()
    with pytest.raises(ValueError, match="binomial and Poisson"):
        mle.Normal().fit(Y).deviance()


def test_compare_ranks_by_aic():
    table = mle.compare([mle.Normal().fit(Y), mle.Exponential().fit(Y)])
    normal = 4 - 2 * stats.norm.logpdf(Y, Y.mean(), Y.std()).sum()
    exponential = 2 - 2 * stats.expon.logpdf(Y, scale=Y.mean()).sum()
    assert list(table.index) == ["Exponential()", "Normal()"]
    assert_allclose(table.aic, [exponential, normal])
    assert_allclose(table.aic_weight.iloc[0], 1 / (1 + math.exp((exponential - normal) / 2)))
    assert_allclose(table.bic - table.aic, (math.log(7) - 2) * np.array([1, 2]))


def test_compare_refuses_what_is_not_comparable():
    normal = mle.Normal().fit(COUNTS)
    cases = {
        "differ in y": mle.Normal().fit(np.log1p(COUNTS)),
        "differ in weights": mle.Normal().fit(COUNTS, weights=2),
        "differ in censoring": mle.Normal().fit(COUNTS, censored=np.equal(COUNTS, 7)),
        "probabilities": mle.Poisson().fit(COUNTS),
        "penalised": mle.Normal().with_prior(lambda mu: -(mu**2)).fit(COUNTS),
    }
    for message, other in cases.items():
        with pytest.raises(ValueError, match=message):
            mle.compare({"normal": normal, "other": other})


@pytest.mark.parametrize("rate", [0.01, 0.4, 3])
def test_there_is_no_score_test_on_a_straight_slope(rate):
    with pytest.warns(mle.FitWarning):
        fit = mle.Exponential().fit(Y, censored=True)
    with pytest.raises(ValueError, match="curve downwards"):
        mle.score_test(fit, rate=rate)


def test_misplaced_arguments_are_explained():
    fit = mle.Normal().fit(Y)
    with pytest.raises(ValueError, match="mu must have shape"):
        mle.lr_test(fit, mu=[0, 1])
    with pytest.raises(ValueError, match="level must lie"):
        fit.interval("mu", "wald")
    with pytest.raises(ValueError, match="at least one value"):
        fit.profile("mu", [])


@pytest.mark.parametrize(
    ("full", "reduced", "null"),
    [
        (mle.NegativeBinomial(), mle.Poisson(), {"size": np.inf}),
        (mle.Weibull(), mle.Exponential(), {"shape": 1}),
        (mle.StudentT(), mle.Normal(), {"df": np.inf}),
    ],
    ids=repr,
)
def test_nested_regression_is_recognised_under_other_parameter_names(full, reduced, null):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "z": rng.normal(size=200)}
    y = 1 + rng.negative_binomial(3, 1 / (1 + np.exp(data["x"] / 3)))
    names = {"size": ("mean", "rate"), "shape": ("scale", "rate"), "df": ("loc", "mu")}[min(null)]
    fits = [m.add_formulas(**{k: "x + z"}).fit(y, **data) for m, k in zip((full, reduced), names)]
    actual, expected = mle.lr_test(*fits), mle.lr_test(fits[0], **null)
    assert (actual.df, actual.pvalue) == (1, pytest.approx(expected.pvalue, rel=1e-5))


def test_terms_of_a_robust_fit_get_wald_tests():
    model = mle.Normal().add_formulas(mu="C(experiment)")
    fit = model.fit(mle.datasets.load("michelson"), y="speed").robust()
    assert fit.test_terms().pvalue.item() == mle.wald_test(fit, mu_experiment=0).pvalue
