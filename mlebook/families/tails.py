"""Far tail probabilities from the log-density, where a distribution function is inaccurate."""

from collections.abc import Callable

import numpy as np
from scipy.special import exprel, logsumexp

from mlebook.families.special import compute_log_complement
from mlebook.typing import EPSILON, FloatArray

LogDensity = Callable[[FloatArray], FloatArray]  # maps (k, n) values of y to (k, n) log-densities

TERM_COUNT = 300  # summed in a discrete tail, before a geometric series gives the rest
# The exp-sinh rule (Takahasi and Mori 1974), on distances from 1e-12 to 1e22 decay lengths.
NODE_SPACING = 0.1
NODES = np.arange(-3.6, 4.25, NODE_SPACING)[:, None]
LOG_DISTANCES = np.pi / 2 * np.sinh(NODES)
LOG_WEIGHTS = LOG_DISTANCES + np.log(NODE_SPACING * np.pi / 2 * np.cosh(NODES))
MAX_COARSE_ERROR = 1e-3  # of the rule on alternate nodes; the whole rule's is about its square
RELATIVE_STEP = 1e-7  # of y, over which the decay length is measured


def sum_tail(logpmf: LogDensity, y: FloatArray, is_upper: bool) -> FloatArray:
    """Return log P(Y > y) or log P(Y <= y) for (n,) counts."""
    offsets = np.arange(TERM_COUNT)[:, None]
    terms = logpmf(y + 1 + offsets if is_upper else y - offsets)
    terms[-1] -= np.nan_to_num(compute_log_complement(terms[-1] - terms[-2]), neginf=0)
    return np.asarray(logsumexp(terms, axis=0))


def integrate_tail(logpdf: LogDensity, y: FloatArray, end: FloatArray) -> FloatArray:
    """Return the log-probability from (n,) `y` to the support's `end`, or NaN if inaccurate."""
    side, width = np.sign(end - y), np.abs(end - y)
    size = np.fmin(np.abs(y) + (y == 0), width)
    near, far = logpdf(y + side * size * np.array([[0], [RELATIVE_STEP]]))
    length = np.fmin(np.where(near > far, RELATIVE_STEP * size / (near - far), size), width)
    # The substitution x = end − (end − y) exp(−u / width) moves a finite end to u = infinity.
    u = length * np.exp(LOG_DISTANCES)
    ratio = u / width
    x = np.where(ratio < 1, y + side * u * exprel(-ratio), end - (end - y) * np.exp(-ratio))
    logs = logpdf(x) - ratio + LOG_WEIGHTS - near
    terms = np.where(logs < np.inf, np.exp(logs), 0)
    total, coarse = terms.sum(axis=0), 2 * terms[::2].sum(axis=0)
    is_accurate = np.abs(coarse / total - 1) < MAX_COARSE_ERROR + 10 * EPSILON * np.abs(near)
    return np.where(is_accurate, near + np.log(length * total), np.nan)
