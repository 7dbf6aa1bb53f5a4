"""User-written models: ordinary Python gives right answers, and mistakes are explained."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import mlebook as mle

Y = np.random.default_rng(0).normal(3, 2, 40)
POSITIVE = mle.Parameter(1.0, lower=0)


def compute_logpdf(y, mean, sd):
    return stats.norm.logpdf(y, mean, sd)


def compute_logpdf_with_math(y, mean, sd):
    return [-math.log(sd * math.sqrt(2 * math.pi)) - (v - mean) ** 2 / (2 * sd**2) for v in y]


def compute_logpdf_with_branch(y, mean, sd):
    return compute_logpdf(y, mean, sd) if sd > 0 else np.full(len(y), -np.inf)


def compute_logpdf_with_reduction(y, mean, sd):
    return compute_logpdf(y, np.mean(mean), np.max(sd))


def compute_logpdf_with_local_reduction(y, mean, sd):
    return compute_logpdf(y, np.where(np.abs(mean - 3) < 0.9, np.max(mean), mean), sd)


def compute_logpdf_with_mutation(y, mean, sd):
    sd *= 2
    return compute_logpdf(y, mean, sd / 2)


STYLES = [
    compute_logpdf,
    compute_logpdf_with_math,
    compute_logpdf_with_branch,
    compute_logpdf_with_reduction,
    compute_logpdf_with_local_reduction,
    compute_logpdf_with_mutation,
]


@pytest.mark.parametrize("density", STYLES)
def test_every_style_gives_the_closed_form(density):
    model = mle.Model(density, mean=0.0, sd=POSITIVE)
    fit = model.fit(Y)
    assert fit.status == "ok"
    assert fit.params == pytest.approx({"mean": Y.mean(), "sd": Y.std()}, rel=1e-7)
    assert fit.se["mean"] == pytest.approx(Y.std() / np.sqrt(40), rel=1e-5)
    each = model.fit_each(Y.reshape(4, 10))
    assert each["sd"].to_numpy() == pytest.approx(Y.reshape(4, 10).std(axis=1), rel=1e-6)


def test_dependent_rows_match_r_and_refuse_weights():
    def ar1(y, mean, phi, sigma):
        first = stats.norm.logpdf(y[0], mean, sigma / np.sqrt(1 - phi**2))
        return np.append(first, stats.norm.logpdf(y[1:], mean + phi * (y[:-1] - mean), sigma))

    level, phi = mle.datasets.load("lake_huron").level, mle.Parameter(0, lower=-1, upper=1)
    model = mle.Model(ar1, independent=False, mean=580.0, phi=phi, sigma=POSITIVE)
    fit = model.fit(level)
    assert fit.params == pytest.approx(
        {"mean": 579.115084383, "phi": 0.837556601506, "sigma": 0.713643023869}
    )
    with pytest.raises(ValueError, match="depends on other rows"):
        model.fit(level, weights=np.ones(98))


@pytest.mark.parametrize(
    ("n", "phi"), [(5000, 0.0), *((70_000 + k, mle.Parameter(0, lower=0)) for k in range(4))]
)
def test_undeclared_dependent_rows_are_not_split(n, phi):
    def ar1(y, phi):
        return -((y - phi * np.append(0, y[:-1])) ** 2) / 2

    y = np.convolve(np.random.default_rng(n).normal(size=n), [1, 0.8])
    fit, best = mle.Model(ar1, phi=phi).fit(y), (y[1:] @ y[:-1]) / (y[:-1] @ y[:-1])
    assert (fit.params["phi"], fit.loglik) == pytest.approx((best, ar1(y, best).sum()), rel=1e-9)


@pytest.mark.parametrize(
    "line", [lambda X, beta: X @ beta, lambda X, beta: beta[0] + beta[1] * X[:, 1]]
)
def test_vector_parameters(line):
    X = np.c_[np.ones(40), np.arange(40)]
    model = mle.Model(lambda y, X, beta: compute_logpdf(y, line(X, beta), 2), beta=np.zeros(2))
    fit = model.fit(Y, X=X)
    assert fit.labels == ("beta[0]", "beta[1]")
    assert fit.params["beta"] == pytest.approx(np.linalg.lstsq(X, Y)[0])
    assert fit.cov == pytest.approx(4 * np.linalg.inv(X.T @ X), rel=1e-5)
    assert model.fix(**{"beta[1]": 0}).fit(Y, X=X).params == pytest.approx({"beta[0]": Y.mean()})


def test_weights_match_repeated_rows_in_any_order():
    model = mle.Model(compute_logpdf, mean=0.0, sd=POSITIVE)
    weights = np.arange(40) % 4
    weighted, repeated = model.fit(Y, weights=weights), model.fit(np.repeat(Y, weights)[::-1])
    assert weighted.params == pytest.approx(repeated.params)
    assert weighted.cov == pytest.approx(repeated.cov, abs=1e-7)
    assert (weighted.n, weighted.bic) == pytest.approx((repeated.n, repeated.bic))


def test_likelihood_broadcasts_and_rules_out_impossible_values():
    loglik = mle.Model(compute_logpdf_with_math, mean=0.0, sd=POSITIVE).likelihood(Y)
    means, sds = np.array([1.0, 2, 3])[:, None], np.array([1.0, 2])
    assert loglik(mean=means, sd=sds) == pytest.approx(
        compute_logpdf(Y, means[..., None], sds[:, None]).sum(axis=2)
    )
    assert loglik(mean=0, sd=-1) == loglik(mean=0, sd=0) == -np.inf
    with pytest.raises(TypeError, match="Did you mean 'mean'"):
        loglik(maen=0, sd=1)


def test_sampler_lets_a_model_simulate():
    model = mle.Model(
        compute_logpdf,
        sampler=lambda rng, n, mean, sd: rng.normal(mean, sd, n),
        mean=0.0,
        sd=POSITIVE,
    )
    assert model.sample(5, mean=1, sd=2, rng=3) == pytest.approx(
        np.random.default_rng(3).normal(1, 2, 5)
    )
    with pytest.raises(ValueError, match="sampler="):
        mle.Model(compute_logpdf, mean=0.0, sd=POSITIVE).sample(5, mean=1, sd=2)


@pytest.mark.parametrize(
    ("density", "parameters", "message"),
    [
        (lambda y, m: compute_logpdf(y, m, 1).sum(), {"m": 0}, "Leave out the sum"),
        (
            lambda y, m: compute_logpdf(y[1:], m, 1),
            {"m": 0},
            r"each of the 40 rows, but returned shape \(39,\)",
        ),
        (lambda y, m: None, {"m": 0}, "return statement"),
        (lambda y, s: compute_logpdf(y, 0, s), {"s": 0}, "start values.*finite log density"),
        (compute_logpdf, {"meen": 0, "sd": 1}, "Did you mean 'mean'"),
        (compute_logpdf, {"mean": 0}, "needs sd="),
        (lambda m, y: y, {"m": 0}, "first argument"),
        (lambda y, weights: y, {"weights": 0}, "own use for 'weights'"),
        (lambda y, m: y, {"m": np.nan}, "finite number"),
        (lambda y, m: y, {"m": np.zeros(2000)}, "at most 100 parameters"),
    ],
)
def test_invalid_function_or_parameters_are_rejected(density, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mle.Model(density, **parameters).fit(Y)


def test_parameters_check_their_ranges():
    with pytest.raises(ValueError, match="outside"):
        mle.Parameter(-1, lower=0)
    with pytest.raises(ValueError, match="model.fix"):
        mle.Parameter(1, lower=1, upper=1)


def test_models_and_fits_are_immutable():
    y, model = Y.copy(), mle.Model(compute_logpdf, mean=0.0, sd=POSITIVE)
    fit = model.fit(y)
    y[:], fit.params["mean"] = 0, 0
    assert fit.likelihood(**fit.params) == pytest.approx(compute_logpdf(Y, Y.mean(), Y.std()).sum())
    with pytest.raises(AttributeError):
        model.independent = False


def test_slow_imports_are_deferred():
    slow = "{'matplotlib', 'ipywidgets', 'scipy.stats', 'formulaic'}"
    code = f"import sys, mlebook; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_has_an_example():
    for name in set(mle.__all__) - {"datasets", "plot"}:
        assert ">>>" in getattr(mle, name).__doc__, name


@pytest.mark.parametrize("scale", [1e-3, 1, 10])
@pytest.mark.parametrize(
    "function",
    [lambda y, m: stats.norm.pdf(y, m, Y.std()), lambda y, m: (y - m) ** 2 / 2],
    ids=["density", "loss"],
)
def test_nonnegative_function_is_rejected(function, scale):
    with pytest.raises(ValueError, match="never negative"):
        mle.Model(function, m=0.0).fit(scale * Y)


@pytest.mark.parametrize("constant", [0, 1e6])
def test_log_density_may_be_positive_in_every_row(constant):
    model = mle.Model(lambda y, m: constant + compute_logpdf(y, m, 2e-3), m=3e-3)
    assert model.fit(1e-3 * Y).params["m"] == pytest.approx(1e-3 * Y.mean(), rel=1e-2)


def test_shifted_negated_log_density_is_rejected():
    negated = mle.Model(
        lambda y, p: -stats.bernoulli.logpmf(y, p) - 1, p=mle.Parameter(0.5, lower=0, upper=1)
    )
    with pytest.raises(ValueError, match="do not negate"):
        negated.fit([0, 1, 1])


def test_zero_weight_cannot_remove_a_row_that_others_use():
    weights = np.arange(len(Y)) % 3
    series = mle.Model(lambda y, phi: compute_logpdf(y, phi * np.r_[0, y[:-1]], 2), phi=0.0)
    for model in series, series.with_prior(lambda phi: -(phi**2)):
        with pytest.raises(ValueError, match="depends on other rows"):
            model.fit(Y, weights=weights)
    with pytest.raises(ValueError, match="depends on other rows"):
        series.fit_each([Y, Y], weights=[weights + 1, weights])
    with pytest.raises(ValueError, match="Leave out the sum"):
        mle.Model(lambda y, m: compute_logpdf(y, m, 1).sum(), m=0.0).fit(Y, weights=weights)
    fit = mle.Model(compute_logpdf, mean=0.0, sd=POSITIVE).fit(Y, weights=weights)
    assert fit.params["mean"] == pytest.approx(np.average(Y, weights=weights))


def test_label_column_error_suggests_conversion():
    model = mle.Model(lambda y, cue, m: compute_logpdf(y, m * cue, 1), m=0.0)
    with pytest.raises(mle.DataError, match="cue must hold numbers.*comparing them with 'left'"):
        model.fit([1, 2], cue=["left", "right"])


@pytest.mark.parametrize("named", [{}, {"signal": mle.Normal()}])
def test_mixture_refuses_unnamed_components(named):
    with pytest.raises(TypeError, match=r"components must be named, as in mle\.Mixture\(short="):
        mle.Mixture(mle.Normal(), mle.Normal(), **named)


@pytest.mark.parametrize(
    ("method", "arguments", "keywords"),
    [
        ("set_start_values", (), {"a": 0.5}),
        ("with_prior", (lambda a: -a,), {}),
        ("add_formulas", (), {"a": "x"}),
        ("add_function", ("a", lambda b: b), {"b": 0.5}),
        ("add_random_effects", ("a",), {"by": "subject"}),
    ],
)
def test_model_with_equality_constraints_refuses_added_parts(method, arguments, keywords):
    with pytest.raises(ValueError, match=f"{method} cannot serve Categorical"):
        getattr(mle.Categorical(), method)(*arguments, **keywords)
