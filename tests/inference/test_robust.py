"""The sandwich, against statsmodels, R's survival package and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle

QUINE = mle.datasets.load("quine")
CLASSES = np.arange(len(QUINE)) // 5


def fit_absences(table=QUINE, **data):
    return mle.PoissonRegression().fit(table.days, X=table[["aboriginal", "male"]], **data)


def get_errors(fit):
    return list(fit.se.values())


def test_plain_and_clustered_errors_match_statsmodels():
    fit = fit_absences()
    assert_allclose(get_errors(fit.robust()), [0.12392874, 0.15957241, 0.15578206], rtol=1e-6)
    clustered = fit.robust(clusters=[f"class {i}" for i in CLASSES])
    assert_allclose(get_errors(clustered), [0.16162638, 0.21485124, 0.21029424], rtol=1e-6)
    test = mle.wald_test(clustered, aboriginal=0, male=0, asymptotic=True)
    assert_allclose([test.statistic, test.df, test.pvalue], [11.063864, 2, 0.003958334], rtol=1e-5)


def test_clustered_errors_with_censoring_match_survreg():
    table = mle.datasets.load("leukaemia")
    fit = mle.Weibull().fit(table.weeks, censored=table.censored).robust(clusters=table.pair)
    assert_allclose([fit.se["scale"], fit.se["shape"]], [2.4467817, 0.130864609], rtol=1e-5)


@pytest.mark.parametrize("clustered", [False, True])
def test_weights_act_as_repeats(clustered):
    weights = np.random.default_rng(0).integers(0, 4, len(QUINE))
    rows = np.repeat(np.arange(len(QUINE)), weights)
    weighted = fit_absences(weights=weights).robust(CLASSES if clustered else None)
    repeated = fit_absences(QUINE.iloc[rows]).robust(CLASSES[rows] if clustered else None)
    assert_allclose(weighted.cov, repeated.cov, rtol=1e-6)


@pytest.mark.parametrize(
    ("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e7), (1, 123456789), (1, 7e8), (1, 1e9)]
)
def test_a_slope_has_whites_error_in_any_units(unit, origin):
    cars = mle.datasets.load("cars")
    x = cars.speed - cars.speed.mean()
    residuals = cars.distance - np.polyval(np.polyfit(x, cars.distance, 1), x)
    fit = mle.LinearRegression().fit(cars.distance, X=cars[["speed"]] * unit + origin)
    expected = np.linalg.norm(x * residuals) / (x @ x)
    assert_allclose(fit.robust().se["speed"] * unit, expected, rtol=1e-4)


def test_a_robust_fit_uses_wald_and_refuses_the_rest():
    fit = fit_absences().robust()
    wald = stats.norm.interval(0.95, fit.params["male"], fit.se["male"])
    assert_allclose(fit.interval("male", asymptotic=True), wald)
    wald = stats.t.interval(0.95, 143, fit.params["male"], fit.se["male"] * np.sqrt(146 / 143))
    assert_allclose(fit.interval("male"), wald)
    assert_allclose(fit.derive(lambda male: male).interval(), wald, rtol=1e-6)
    assert_allclose(fit.summary().loc["male", ["low", "high"]].astype(float), wald)
    for call in (
        lambda: fit.interval("male", method="profile"),
        lambda: fit.summary(method="profile"),
        lambda: fit.profile("male"),
        lambda: mle.lr_test(fit, male=0),
        lambda: mle.score_test(fit, male=0),
        fit.deviance,
        fit.bootstrap,
    ):
        with pytest.raises(ValueError, match="robust fit"):
            call()


def test_dependent_rows_need_clusters():
    def compute_drift_loglik(y, mu):
        return -((np.diff(y, prepend=0) - mu) ** 2) / 2

    steps = np.array([1.0, 3, 0, 1, 5, 2])
    fit = mle.Model(compute_drift_loglik, mu=0.0).fit(steps.cumsum())
    with pytest.raises(ValueError, match="independent rows"):
        fit.robust()
    assert_allclose(fit.robust([0, 0, 1, 1, 2, 2]).se["mu"], np.hypot(3, 3) / 6, rtol=1e-5)


def test_bad_clusters_and_too_little_scatter_are_refused():
    fit = fit_absences()
    with pytest.raises(mle.DataError, match="each of the 146 rows"):
        fit.robust([1, 2])
    with pytest.raises(mle.DataError, match="row 3"):
        fit.robust(np.where(np.arange(146) == 3, np.nan, CLASSES))
    with pytest.raises(mle.DataError, match="indexes"):
        fit.robust(QUINE.male[::-1])
    with pytest.raises(ValueError, match="more of them than the 3 parameters"):
        fit.robust(np.zeros(146))
    with pytest.raises(ValueError, match="between rows"):
        mle.Binomial().fit(7, trials=10).robust()
    with pytest.raises(ValueError, match="fitted exactly"):
        mle.Poisson().fit([3, 3, 3]).robust()


def test_a_batch_matches_the_closed_form():
    samples = []

    def draw_sample(rng, n):
        samples.append(rng.negative_binomial(2, 0.3, n))
        return samples[-1]

    options = dict(replicates=9, intervals="sandwich", asymptotic=True, rng=1)
    table = mle.simulate(mle.Poisson(), {}, n=30, source=draw_sample, **options).estimates
    se = (table.rate_sandwich_high - table.rate) / stats.norm.ppf(0.975)
    assert_allclose(se**2, np.var(samples[-9:], axis=1) / 30, rtol=1e-6)


def test_a_robust_mean_has_the_t_interval_of_rows_or_of_cluster_means():
    days = QUINE.days.to_numpy()[:40]
    fit, cluster_means = mle.Poisson().fit(days), days.reshape(8, 5).mean(axis=1)
    for robust, units in (fit.robust(), days), (fit.robust(CLASSES[:40]), cluster_means):
        expected = stats.ttest_1samp(units, 10).confidence_interval()
        assert_allclose(robust.derive(lambda rate: rate).interval(), expected, rtol=1e-6)
        # The parameter's own interval has the same relative half-width, on the log scale.
        limits = units.mean() * np.exp(np.array(expected) / units.mean() - 1)
        assert_allclose(robust.interval("rate"), limits, rtol=1e-6)
        assert_allclose(mle.wald_test(robust, rate=limits[0]).pvalue, 0.05, rtol=1e-5)


def test_a_row_of_leverage_one_is_refused():
    X = np.column_stack([QUINE.male, np.arange(len(QUINE)) == 7])
    with pytest.raises(ValueError, match="understate the error of x2"):
        mle.PoissonRegression().fit(QUINE.days, X=X).robust()


def test_a_predictor_that_varies_in_only_one_cluster_is_refused():
    fit = mle.PoissonRegression().fit(QUINE.days, X=CLASSES == 3)
    with pytest.raises(ValueError, match="clusters that determine it"):
        fit.robust(CLASSES)
