"""A built-in family, written as users write it, gives the built-in's estimate or reports failure.

The environment variable MLEBOOK_PROPERTY_CASES sets the number of cases, and
MLEBOOK_PROPERTY_SEED the first case's seed.
"""

import os
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import stats

import mlebook as mle

pytestmark = pytest.mark.filterwarnings("ignore::mlebook.FitWarning")
CASE_COUNT = int(os.environ.get("MLEBOOK_PROPERTY_CASES", "16"))
FIRST_SEED = int(os.environ.get("MLEBOOK_PROPERTY_SEED", "0"))
REAL, POSITIVE, PROBABILITY = (-np.inf, np.inf), (0, np.inf), (0, 1)


class Family(NamedTuple):
    """A SciPy distribution, its arguments, and each parameter's bounds and range of true values."""

    distribution: Any
    get_arguments: Any
    parameters: dict


LOCATION, SCALE, SHAPE = (REAL, 0.1, 30), (POSITIVE, 0.05, 30), (POSITIVE, 0.5, 20)
# The ranges put the data on both sides of the boundaries at p = 0, rate = 0, size = inf, df = inf.
FAMILIES = {
    "Bernoulli": Family(stats.bernoulli, lambda p: (p,), {"p": (PROBABILITY, 0.01, 1)}),
    "Binomial": Family(stats.binom, lambda p: (9, p), {"p": (PROBABILITY, 0.002, 1)}),
    "Poisson": Family(stats.poisson, lambda rate: (rate,), {"rate": (POSITIVE, 0.01, 50)}),
    "NegativeBinomial": Family(
        stats.nbinom,
        lambda mean, size: (size, size / (size + mean)),
        {"mean": (POSITIVE, 1, 30), "size": (POSITIVE, 0.5, 200)},
    ),
    "Exponential": Family(stats.expon, lambda rate: (0, 1 / rate), {"rate": SCALE}),
    "Normal": Family(stats.norm, lambda mu, sigma: (mu, sigma), {"mu": LOCATION, "sigma": SCALE}),
    "LogNormal": Family(
        stats.lognorm,
        lambda mu, sigma: (sigma, 0, np.exp(mu)),
        {"mu": (REAL, 0.1, 5), "sigma": (POSITIVE, 0.1, 3)},
    ),
    "Gamma": Family(
        stats.gamma, lambda shape, scale: (shape, 0, scale), {"shape": SHAPE, "scale": SCALE}
    ),
    "Weibull": Family(
        stats.weibull_min, lambda shape, scale: (shape, 0, scale), {"shape": SHAPE, "scale": SCALE}
    ),
    "Beta": Family(stats.beta, lambda a, b: (a, b), {"a": SHAPE, "b": SHAPE}),
    "Cauchy": Family(
        stats.cauchy, lambda loc, scale: (loc, scale), {"loc": LOCATION, "scale": SCALE}
    ),
    "Laplace": Family(
        stats.laplace, lambda loc, scale: (loc, scale), {"loc": LOCATION, "scale": SCALE}
    ),
    "Uniform": Family(stats.uniform, lambda upper: (0, upper), {"upper": SCALE}),
    "StudentT": Family(
        stats.t,
        lambda loc, scale, df: (df, loc, scale),
        {"loc": LOCATION, "scale": SCALE, "df": (POSITIVE, 1.5, 100)},
    ),
    "GEV": Family(
        stats.genextreme,
        lambda loc, scale, shape: (-shape, loc, scale),
        {"loc": LOCATION, "scale": SCALE, "shape": (REAL, 0.01, 0.4)},
    ),
    "BetaBinomial": Family(
        stats.betabinom,
        lambda p, size: (9, p * size, (1 - p) * size),
        {"p": (PROBABILITY, 0.2, 0.8), "size": (POSITIVE, 2, 200)},
    ),
}
STYLES = ["scipy", "log_of_density", "loop", "guard", "log_parameters", "no_bounds"]


def create_user_model(family, style, starts):
    """Return the model in one style, and the names of its log-transformed parameters."""
    bounds = {name: entry[0] for name, entry in family.parameters.items()}
    logged_names = [n for n in bounds if style == "log_parameters" and bounds[n] == POSITIVE]
    method = "pmf" if isinstance(family.distribution, stats.rv_discrete) else "pdf"
    pdf, logpdf = (getattr(family.distribution, name) for name in (method, f"log{method}"))

    def log_density(y, **values):
        values |= {name: np.exp(values[name]) for name in logged_names}
        if style == "guard" and any(
            np.any(values[name] < lower) or np.any(values[name] > upper)
            for name, (lower, upper) in bounds.items()
        ):
            return np.full(len(y), -np.inf)
        arguments = family.get_arguments(**values)
        if style == "loop":
            return [logpdf(value, *arguments) for value in y]
        return np.log(pdf(y, *arguments)) if style == "log_of_density" else logpdf(y, *arguments)

    parameters = {}
    for name, (lower, upper) in bounds.items():
        if name in logged_names:
            parameters[name] = np.log(starts[name])
        elif style in ("guard", "no_bounds"):
            parameters[name] = starts[name]
        else:
            parameters[name] = mle.Parameter(starts[name], lower=lower, upper=upper)
    return mle.Model(log_density, **parameters), logged_names


def fit_both(seed):
    """Return the built-in's fit, the user model's fit and the latter's logged parameter names."""
    rng = np.random.default_rng(seed)
    name = list(FAMILIES)[seed % len(FAMILIES)]
    family, style = FAMILIES[name], rng.choice(STYLES, p=[0.2, 0.2, 0.05, 0.15, 0.2, 0.2])
    truth = {
        key: np.exp(rng.uniform(np.log(low), np.log(high)))
        for key, (_, low, high) in family.parameters.items()
    }
    row_count = 12 if style == "loop" else rng.choice([12, 30, 100])
    y = family.distribution.rvs(*family.get_arguments(**truth), size=row_count, random_state=rng)
    starts = {key: value * rng.uniform(0.5, 1) for key, value in truth.items()}
    built_in = getattr(mle, name)()
    if name == "Uniform":
        built_in, starts = built_in.fix(lower=0), {"upper": 2 * y.max()}
    if name == "GEV":
        starts = {"loc": y.mean(), "scale": y.std(), "shape": 0.05}
    model, logged_names = create_user_model(family, style, starts)
    data = {"trials": 9} if name in ("Binomial", "BetaBinomial") else {}
    return built_in.fit(y, **data), model.fit(y), logged_names


# Rounding error that looks like a kink, a kink that looks like rounding error, rounding error that
# a tiny probability hides, rounding error that only the diagnosis reaches, an infinite density
# at the end of the support, and a plateau between two kinks.
REGRESSION_SEEDS = [1571, 2059, 2831, 5599, 5726, 92315]


@pytest.mark.parametrize("seed", [*range(FIRST_SEED, FIRST_SEED + CASE_COUNT), *REGRESSION_SEEDS])
def test_user_model_matches_built_in_or_reports_failure(seed):
    try:
        expected, actual, logged_names = fit_both(seed)
    except mle.DataError as error:  # the logarithm of a density can underflow at the start
        assert "At the start values" in str(error)
        return
    if actual.status not in ("ok", "boundary"):
        # A failure status is acceptable only where the built-in's maximum is not regular either.
        assert expected.status != "ok" or np.isnan(expected.cov).any(), actual.message
        return
    assert expected.status in ("ok", "boundary"), expected.message
    assert actual.loglik == pytest.approx(expected.loglik, abs=1e-3)
    for name, estimate in actual.params.items():
        se, expected_se = actual.se[name], expected.se[name]
        if name in logged_names:
            estimate, se = np.exp(estimate), np.exp(estimate) * se
        if np.isfinite(expected_se):
            assert estimate == pytest.approx(expected.params[name], abs=1e-2 * expected_se)
            assert np.isnan(se) or se == pytest.approx(expected_se, rel=0.02)
        elif expected.status == "boundary":
            assert estimate == pytest.approx(expected.params[name], abs=1e-6, nan_ok=True)
            assert np.isnan(se)
