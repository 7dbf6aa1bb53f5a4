"""Numerical routines for the hidden tests, which use SciPy so as to be independent of mlebook."""

import numpy as np
from scipy import optimize, stats

from tools.course.checking import Check

PROFILE_CUTOFF = stats.chi2.ppf(0.95, 1) / 2


def find_maximum(function, start):
    """Return the local maximiser of ``function(*theta)`` that is reached from ``start``."""
    options = dict(xatol=1e-7, fatol=1e-9, maxfev=20_000, adaptive=True)
    with np.errstate(all="ignore"):
        result = optimize.minimize(
            lambda theta: np.nan_to_num(-function(*theta), nan=np.inf),
            start,
            method="Nelder-Mead",
            options=options,
        )
    if not result.success:
        raise RuntimeError(f"Nelder-Mead did not converge from {start}: {result.message}")
    return result.x


def find_scalar_maximum(function, lower, upper):
    """Return the maximiser of a unimodal function between ``lower`` and ``upper``."""
    options = dict(xatol=1e-10)
    return optimize.minimize_scalar(
        lambda x: -function(x), bounds=(lower, upper), options=options
    ).x


def find_interval(loglik, estimate, lower, upper):
    """Return the 95% likelihood interval, whose limits lie between ``lower`` and ``upper``."""
    threshold = loglik(estimate) - PROFILE_CUTOFF
    return [optimize.brentq(lambda x: loglik(x) - threshold, estimate, x) for x in (lower, upper)]


def create_loglik_check(name, expected, mistakes, arguments, atol=1e-3):
    """Return a check that compares a log-likelihood function up to an additive constant."""
    return Check(name, expected, mistakes, arguments, rtol=1e-6, atol=atol, ignore_constant=True)
