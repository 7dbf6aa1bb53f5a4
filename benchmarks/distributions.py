"""Single fits of built-in distributions, a user's density and Gaussian mixtures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from statsmodels.discrete.discrete_model import NegativeBinomial

import mlebook as mle
from benchmarks.peers import POSITIVE, UNBOUNDED, Limits, compute_standard_errors, run_minuit
from benchmarks.timing import Comparison
from mlebook.typing import FloatArray

# iminuit receives these textbook formulas, which are several times faster than scipy.stats.


def compute_weibull_logpdf(y: FloatArray, shape: float, scale: float) -> Any:
    log_z = np.log(y / scale)
    return np.log(shape / scale) + (shape - 1) * log_z - np.exp(shape * log_z)


def compute_t_logpdf(y: FloatArray, loc: float, scale: float, df: float) -> Any:
    constant = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - np.log(np.pi * df) / 2
    return constant - np.log(scale) - (df + 1) / 2 * np.log1p(((y - loc) / scale) ** 2 / df)


def compute_negative_binomial_logpmf(y: FloatArray, mean: float, size: float) -> Any:
    """Omit log y!, which no parameter affects."""
    constant = size * np.log(size / (size + mean)) - special.gammaln(size)
    return special.gammaln(y + size) + y * np.log(mean / (size + mean)) + constant


def compute_logistic_logpdf(y: FloatArray, loc: float, scale: float) -> Any:
    z = np.abs(y - loc) / scale
    return -z - 2 * np.log1p(np.exp(-z)) - np.log(scale)


def get_estimates(fit: mle.Fit) -> list[Any]:
    """Return the estimates, after reading the standard errors so that they are timed too."""
    params = fit.params
    return [params[name] for name in fit.se]


def build_minuit_comparison(
    model: mle.Model,
    logpdf: Callable[..., Any],
    y: FloatArray,
    start: list[float],
    limits: Limits,
    **other_peers: Callable[[], Any],
) -> Comparison:
    return Comparison(
        lambda: get_estimates(model.fit(y)),
        {"iminuit": partial(run_minuit, logpdf, y, [start], limits), **other_peers},
        lambda theta: logpdf(y, *theta).sum(),
    )


def build_weibull(row_count: int) -> Comparison:
    y = 2 * np.random.default_rng(0).weibull(1.5, row_count)
    start = [1, y.mean()]
    return build_minuit_comparison(mle.Weibull(), compute_weibull_logpdf, y, start, [POSITIVE] * 2)


def build_student_t(row_count: int) -> Comparison:
    y = 1 + 2 * np.random.default_rng(0).standard_t(4, row_count)
    start, limits = [y.mean(), y.std(), 5], [UNBOUNDED, POSITIVE, POSITIVE]
    return build_minuit_comparison(mle.StudentT(), compute_t_logpdf, y, start, limits)


def build_negative_binomial(row_count: int) -> Comparison:
    y = np.random.default_rng(0).negative_binomial(3, 0.3, row_count).astype(float)

    def fit_statsmodels() -> list[float]:
        log_mean, dispersion = NegativeBinomial(y, np.ones(row_count)).fit(disp=False).params
        return [np.exp(log_mean), 1 / dispersion]

    model, logpmf = mle.NegativeBinomial(), compute_negative_binomial_logpmf
    return build_minuit_comparison(
        model, logpmf, y, [y.mean(), 1], [POSITIVE] * 2, statsmodels=fit_statsmodels
    )


def build_user_model(row_count: int) -> Comparison:
    y = np.random.default_rng(0).logistic(1, 2, row_count)
    model = mle.Model(compute_logistic_logpdf, loc=0.0, scale=mle.Parameter(1.0, lower=0))
    return build_minuit_comparison(model, compute_logistic_logpdf, y, [0, 1], [UNBOUNDED, POSITIVE])


def fit_sklearn_mixture(y: FloatArray, component_count: int, tolerance: float) -> list[Any]:
    """Fit from five starts, with the cheapest standard errors: from the scores' outer product."""
    fit = GaussianMixture(component_count, n_init=5, tol=tolerance, random_state=0).fit(y)
    responsibilities = fit.predict_proba(y)
    i, j = np.triu_indices(y.shape[1])
    ratios = responsibilities / fit.weights_
    columns = [ratios[:, 1:] - ratios[:, :1]]
    for weight, mean, precision in zip(responsibilities.T[..., None], fit.means_, fit.precisions_):
        u = (y - mean) @ precision
        columns += [weight * u, weight * (u[:, i] * u[:, j] - precision[i, j]) / (1 + (i == j))]
    scores = np.hstack(columns)
    compute_standard_errors(scores.T @ scores)
    return [fit.weights_, fit.means_, fit.covariances_]


def build_mixture(row_count: int, column_count: int, component_count: int) -> Comparison:
    """Simulate slightly overlapping clusters, each with its own weight and covariance."""
    rng, identity = np.random.default_rng(0), np.eye(column_count)
    clusters = [
        rng.normal(0, 1.5, column_count)
        + rng.normal(size=(count, column_count)) @ rng.normal(identity, 0.2)
        for count in rng.multinomial(row_count, rng.dirichlet(np.full(component_count, 10)))
    ]
    y = rng.permutation(np.vstack(clusters))

    def compute_loglik(theta: list[Any]) -> Any:
        log_joint = [
            np.log(weight) + stats.multivariate_normal.logpdf(y, mean, covariance)
            for weight, mean, covariance in zip(*theta)
        ]
        return special.logsumexp(log_joint, axis=0).sum()

    peers = {
        f"scikit-learn (tol={tolerance:g})": partial(
            fit_sklearn_mixture, y, component_count, tolerance
        )
        for tolerance in (1e-3, 1e-5, 1e-7)
    }
    model = mle.GaussianMixture(component_count)
    return Comparison(lambda: get_estimates(model.fit(y)), peers, compute_loglik)
