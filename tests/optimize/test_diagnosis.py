"""The general diagnosis, on user models whose answers are known by algebra."""

import warnings

import numpy as np
import pytest
from scipy import special, stats

import mlebook as mle
from mlebook import Parameter

RNG = np.random.default_rng(0)
Y, X = RNG.normal(3, 2, 50), np.linspace(0, 5, 50)
POSITIVE = Parameter(1.0, lower=0)
compute_normal_logpdf = stats.norm.logpdf


def fit_and_check_warning(model, y, status, **data):
    """Fit, and assert the status and that exactly one FitWarning points at this file."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        fit = model.fit(y, **data)
    assert fit.status == status, fit.message
    assert [(w.category, w.filename) for w in raised] == [(mle.FitWarning, __file__)]
    return fit


def compute_logistic_logpmf(y, x, a, b):
    return y * (a + b * x) - np.logaddexp(0, a + b * x)


@pytest.mark.parametrize(
    ("mean", "a", "b", "unit"),
    [
        (np.multiply, 1.0, 2.0, 1),
        (np.multiply, POSITIVE, POSITIVE, 1e-9),
        (np.add, 0.0, 0.0, 1),
        (np.add, 0.0, 0.0, 1e9),
        (np.add, Parameter(1, lower=0, upper=2.5), Parameter(0.1, lower=0, upper=2.5), 1),
        (np.divide, 1.0, 1.0, 1),
        (lambda a, b: np.exp(a) + np.exp(b), 0.0, 0.0, 1),
    ],
)
def test_ridge_keeps_only_identified_estimates(mean, a, b, unit):
    model = mle.Model(
        lambda y, a, b, s: compute_normal_logpdf(y, mean(a, b), s), a=a, b=b, s=POSITIVE
    )
    y = Y * unit
    fit = fit_and_check_warning(model, y, "not_identified")
    assert np.isnan([fit.params["a"], fit.params["b"], fit.se["a"], fit.se["b"]]).all()
    assert fit.params["s"] == pytest.approx(y.std(), rel=1e-6)
    assert fit.se["s"] == pytest.approx(y.std() / 10, rel=1e-4)
    assert fit.loglik == pytest.approx(compute_normal_logpdf(y, y.mean(), y.std()).sum())
    assert "a and b" in fit.message


@pytest.mark.parametrize("mean", [lambda a, b: a * b, lambda a, b: np.exp(a) + np.exp(b)])
@pytest.mark.parametrize("copies", [1e4, 1e6])
def test_ridge_is_detected_with_large_weights(mean, copies):
    model = mle.Model(
        lambda y, a, b, s: compute_normal_logpdf(y, mean(a, b), s), a=1.0, b=2.0, s=POSITIVE
    )
    fit = fit_and_check_warning(model, Y, "not_identified", weights=copies)
    assert fit.params["s"] == pytest.approx(Y.std())


NOISY_RIDGE = pytest.mark.xfail(reason="with weights of 1e8, some seeds give not_converged")


@pytest.mark.parametrize(
    "mean", [pytest.param(lambda a, b: np.exp(a) + b, marks=NOISY_RIDGE), np.logaddexp]
)
def test_curved_ridge_is_detected_despite_rounding_error(mean):
    model = mle.Model(
        lambda y, a, b, s: compute_normal_logpdf(y, mean(a, b), s), a=1.0, b=2.0, s=POSITIVE
    )
    for seed in range(13):
        fit_and_check_warning(
            model, np.random.default_rng(seed).normal(3, 2, 50), "not_identified", weights=1e8
        )


def test_two_ridges_do_not_shrink_the_other_standard_errors():
    curve = lambda x, a, b, c, d, e: a * b * x + c + d + e * x**2
    model = mle.Curve(curve, mle.Normal(), a=1, b=1, c=0, d=1, e=0)
    fit = fit_and_check_warning(model, Y + X, "not_identified", x=X)
    plain = mle.LinearRegression().fit(Y + X, X=np.c_[X, X**2])
    assert np.isnan([fit.params[name] for name in "abcd"]).all()
    assert fit.params["e"] == pytest.approx(plain.params["x2"], rel=1e-5)
    assert fit.se["e"] == pytest.approx(plain.se["x2"], rel=1e-4)


def test_ridge_that_ends_in_a_corner_is_a_boundary():
    unit = Parameter(0.5, lower=0, upper=1)
    fit = mle.Model(lambda y, a, b: compute_normal_logpdf(y, a + b, 2), a=unit, b=unit).fit(Y)
    assert (fit.status, fit.params) == ("boundary", {"a": 1, "b": 1})


@pytest.mark.parametrize("start", [0.001, 0.05, 0.3])
@pytest.mark.parametrize("family", [mle.Binomial(), mle.Poisson(), mle.Normal()])
def test_ridge_that_meets_bound_is_not_identified(start, family):
    data, rate = mle.datasets.load("murdock"), Parameter(start, lower=0)
    curve = lambda t, w, u, v: w * np.exp(-u * t) * np.exp(-v * t)
    model = mle.Curve(curve, family, w=Parameter(0.9, lower=0), u=rate, v=rate)
    given = {"t": data.t} | ({"trials": 100} if isinstance(family, mle.Binomial) else {})
    fit, one = (
        fit_and_check_warning(model, data.correct, "not_identified", **given),
        model.fix(u=0).fit(data.correct, **given),
    )
    assert np.isnan([fit.params["u"], fit.params["v"]]).all()
    assert (fit.params["w"], fit.se["w"]) == pytest.approx((one.params["w"], one.se["w"]), rel=1e-4)


def test_step_between_two_doses_is_not_identified():
    curve = lambda x, middle, slope: 0.5 + 0.4 * special.expit(slope * np.log(x / middle))
    model = mle.Curve(curve, mle.Binomial(), middle=Parameter(4, lower=0), slope=POSITIVE)
    fit = fit_and_check_warning(
        model, [20, 19, 18, 37, 36], "not_identified", x=[1, 2, 4, 8, 16], trials=40
    )
    assert fit.params == pytest.approx({"middle": np.nan, "slope": np.inf}, nan_ok=True)


def test_parameters_without_effect_are_not_identified():
    unused = mle.Model(lambda y, a, b: compute_normal_logpdf(y, a, 2), a=0.0, b=1.0)
    fit = fit_and_check_warning(unused, Y, "not_identified")
    assert fit.params == pytest.approx({"a": Y.mean(), "b": np.nan}, nan_ok=True)
    step = lambda x, a, b, when: np.where(x > when, b, a)
    model = mle.Curve(step, mle.Normal(), a=0.0, b=1.0, when=Parameter(2, lower=0, upper=5))
    fit = fit_and_check_warning(model, Y + 12 * (X > 3), "not_identified", x=X)
    assert np.isnan(fit.params["when"])
    assert fit.params["a"] == pytest.approx(Y[X <= 3].mean())


@pytest.mark.parametrize("y", [np.full(13, 0.7), np.zeros(13), [2.5]])
def test_constant_data_have_an_unbounded_likelihood(y):
    fit = fit_and_check_warning(
        mle.Model(lambda y, m, s: compute_normal_logpdf(y, m, s), m=1.0, s=POSITIVE),
        y,
        "no_maximum",
    )
    assert (fit.params["s"], fit.loglik) == (0, np.inf)
    assert fit.params["m"] == pytest.approx(y[0])


def test_complete_separation():
    curve = mle.Curve(lambda x, a, b: special.expit(a + b * x), mle.Bernoulli(), a=0, b=0)
    for model in (mle.Model(compute_logistic_logpmf, a=0.0, b=0.0), curve):
        fit = fit_and_check_warning(model, X > 2, "no_maximum", x=X)
        assert fit.params == {"a": -np.inf, "b": np.inf}
        assert fit.loglik == pytest.approx(0, abs=1e-6)


def test_quasi_separation_keeps_the_finite_limit():
    group = np.arange(50) % 3 == 0
    fit = fit_and_check_warning(
        mle.Model(compute_logistic_logpmf, a=0.0, b=0.0), group | (Y > 3), "no_maximum", x=group
    )
    assert fit.params == pytest.approx({"a": special.logit((Y[~group] > 3).mean()), "b": np.inf})


def test_curve_whose_limit_is_a_straight_line():
    model = mle.Curve(lambda x, v, k: v * x / (k + x), mle.Normal(), v=POSITIVE, k=POSITIVE)
    y = X**1.5 + Y / 10
    fit = fit_and_check_warning(model, y, "no_maximum", x=X)
    residual = y - X * (X @ y) / (X @ X)
    assert fit.params == pytest.approx(
        {"v": np.inf, "k": np.inf, "sigma": np.sqrt(np.mean(residual**2))}
    )


def test_rounding_noise_far_out_is_not_taken_for_a_maximum():
    y = np.random.default_rng(1).binomial(10, 0.5, 50)
    density = lambda y, m, k: stats.nbinom.logpmf(y, k, k / (k + m))
    fit = fit_and_check_warning(mle.Model(density, m=POSITIVE, k=POSITIVE), y, "no_maximum")
    assert fit.params["k"] == np.inf
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum(), abs=1e-3)


def test_limit_that_is_a_distribution_is_a_boundary():
    y = np.linspace(0, 1, 60)
    density = lambda y, m, s, df: stats.t.logpdf(y, df, m, s)
    fit = mle.Model(density, m=0.0, s=POSITIVE, df=Parameter(5, lower=0)).fit(y)
    assert fit.status == "boundary"
    assert fit.params == pytest.approx({"m": 0.5, "s": y.std(), "df": np.inf})
    assert fit.se["m"] == pytest.approx(y.std() / np.sqrt(60), rel=1e-4)


@pytest.mark.parametrize(
    "density", [stats.bernoulli.logpmf, lambda y, p: y * np.log(p) + (1 - y) * np.log(1 - p)]
)
def test_boundary_estimate_is_exact(density):
    fit = mle.Model(lambda y, p: density(y, p), p=Parameter(0.5, lower=0, upper=1)).fit([1] * 9)
    assert (fit.status, fit.params) == ("boundary", {"p": 1})
    assert np.isnan(fit.se["p"])
    assert fit.loglik == pytest.approx(0, abs=1e-7)


def test_kinks_and_support_limits_have_no_standard_error():
    laplace = mle.Model(lambda y, m, s: stats.laplace.logpdf(y, m, s), m=0.0, s=POSITIVE)
    fit, median = laplace.fit(Y[:49]), np.median(Y[:49])
    assert fit.status == "ok" and "kink" in fit.message
    assert fit.params == pytest.approx({"m": median, "s": np.abs(Y[:49] - median).mean()})
    assert np.isnan(fit.se["m"])
    uniform = mle.Model(lambda y, top: np.where(y <= top, -np.log(top), -np.inf), top=20.0)
    fit = uniform.fit(np.abs(Y))
    assert fit.params["top"] == pytest.approx(np.abs(Y).max())
    assert fit.message and np.isnan(fit.se["top"])


@pytest.mark.parametrize("seed", [0, 33, 39])
def test_lasso_coefficient_of_zero_is_a_kink_with_no_standard_error(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=50) + 0.5 * rng.normal(size=50)
    y = rng.normal(0 * rng.normal() * x)
    assert abs((x - x.mean()) @ y) < 15  # soft thresholding then gives exactly 0
    fit = mle.LinearRegression().fix(sigma=1).with_prior(lambda x1: -15 * abs(x1)).fit(y, X=x)
    assert fit.status == "ok" and "kink in x1" in fit.message
    assert fit.params == pytest.approx({"intercept": y.mean(), "x1": 0}, abs=1e-6)
    assert np.isnan(fit.se["x1"])


def test_hard_but_regular_problems_are_ok():
    single = mle.Model(
        lambda y, m, s: compute_normal_logpdf(y, m, s).astype("float32"), m=0.0, s=POSITIVE
    ).fit(Y)
    assert single.status == "ok"
    assert single.params == pytest.approx({"m": Y.mean(), "s": Y.std()}, rel=1e-3)
    x, y = np.r_[1:21, 20.6, 20.4, 21:41], np.r_[[0] * 21, [1] * 21]
    overlap = mle.Model(compute_logistic_logpmf, a=0.0, b=0.0).fit(y, x=x)
    assert overlap.status == "ok"
    assert overlap.params["b"] == pytest.approx(
        mle.LogisticRegression().fit(y, X=x).params["x1"], rel=1e-4
    )


def test_line_through_two_points_has_no_maximum():
    def line(y, x, a, b, s):
        return -np.log(s) - ((y - a - b * x) / s) ** 2 / 2

    Y, X = np.random.default_rng(0).normal(size=(2, 40, 2))[:, :10]
    with pytest.warns(mle.FitWarning):
        fits = mle.Model(line, a=0.0, b=0.0, s=POSITIVE).fit_each(Y, x=X)
    assert set(fits.status) == {"no_maximum"}
    assert (fits.s == 0).all()


def test_line_through_two_points_with_precision_has_no_estimate():
    def line(y, x, a, b, precision):
        return np.log(precision) / 2 - (y - a - b * x) ** 2 * precision / 2

    Y, X = np.random.default_rng(500).normal(size=(2, 60, 2))[:, :10]
    with pytest.warns(mle.FitWarning):
        fits = mle.Model(line, a=0.0, b=0.0, precision=POSITIVE).fit_each(Y, x=X)
    assert set(fits.status) <= {"no_maximum", "not_converged"}


def test_rounding_error_in_t_density_is_not_maximized():
    def student(y, loc, df):  # the two gamma terms cancel to rounding error as df grows
        peak = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(np.pi * df) / 2
        return peak - (df + 1) / 2 * np.log1p((y - loc) ** 2 / df)

    Y = np.random.default_rng(0).uniform(4, 6, (20, 50))
    with pytest.warns(mle.FitWarning):
        fits = mle.Model(student, loc=1.0, df=POSITIVE).fit_each(Y)
    assert set(fits.status) <= {"no_maximum", "not_converged"}
    assert (fits.df == np.inf).sum() >= 15
    mean = Y.mean(axis=1)
    assert fits["loc"].to_numpy() == pytest.approx(mean, abs=0.01)
    assert fits.loglik.to_numpy() == pytest.approx(
        compute_normal_logpdf(Y, mean[:, None]).sum(axis=1), abs=1e-3
    )


def test_a_huge_height_is_not_taken_for_an_infinite_precision():
    def predict_decay(x, height, rate):
        return height * np.exp(-rate * x)

    starts = {"height": mle.Parameter(0.5, lower=0), "rate": mle.Parameter(0.3, lower=0)}
    model = mle.Curve(predict_decay, mle.Poisson(), **starts)
    with pytest.warns(mle.FitWarning, match="keeps increasing"):
        fit = model.fit([1, 0, 0, 0, 0], x=[1.2, 2.14, 2.56, 2.64, 5.75], weights=[2, 3, 4, 0, 3])
    assert fit.loglik == pytest.approx(-2)  # two counts of 1 at rate 1, and zeros at rate 0


def test_other_parameter_is_its_limit_or_nan_when_one_diverges():
    # Only the row at x = 3 has an intermediate rate, so a step must lie there.
    def predict_accuracy(x, middle, slope):
        return 0.5 + 0.48 * special.expit(slope * (x - middle))

    model = mle.Curve(predict_accuracy, mle.Binomial(), middle=2.0, slope=POSITIVE)
    data = {"x": [0.37, 0.88, 3, 3.52, 4.16, 4.53, 5.37, 5.97], "trials": 5}
    fit = fit_and_check_warning(model, [2, 3, 4, 5, 5, 5, 5, 5], "no_maximum", **data)
    assert fit.params["slope"] == np.inf
    assert np.isnan(fit.params["middle"]) or fit.params["middle"] == pytest.approx(3, abs=1e-5)
