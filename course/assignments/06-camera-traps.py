"""Hidden tests of assignment 6, in the order of its questions."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special, stats

from course.assignments.numerics import create_loglik_check, find_maximum, find_scalar_maximum
from tools.course.checking import Check


def compute_log_odds(w, p0, p1, y, m):
    return special.logit(w) + y * np.log(p1 / p0) + (m - y) * np.log((1 - p1) / (1 - p0))


def create_checks(data):
    y, m = data.votes.to_numpy(), data.volunteers.to_numpy()

    def compute_loglik(w, p0, p1, _=None):
        absent = np.log(1 - w) + y * np.log(p0) + (m - y) * np.log(1 - p0)
        return np.sum(absent + np.logaddexp(0, compute_log_odds(w, p0, p1, y, m)))

    def take_em_step(w, p0, p1, _, transform=special.expit, weights=m):
        r = transform(compute_log_odds(w, p0, p1, y, m))
        return [r.mean(), *(np.average(y / m, weights=weights * s) for s in (1 - r, r))]

    w, p0, p1 = find_maximum(compute_loglik, [0.3, 0.1, 0.7])
    ties = np.array([1, 2, 4])
    ratios = np.exp(compute_log_odds(0.5, p0, p1, np.array([0, 2, 0, 2, 1]), 4))
    likelihood = np.prod([Polynomial([1, ratio - 1]) for ratio in ratios])
    identity = Polynomial([0, 1])
    posterior = likelihood * identity * (1 - identity) ** 3
    posterior_mean = (identity * posterior).integ()(1) / posterior.integ()(1)
    mle, mode, logit_mode = (
        find_scalar_maximum(f, 0, 1)
        for f in (likelihood, posterior, posterior * identity * (1 - identity))
    )
    arguments = [
        (*theta, data)
        for theta in [(0.5, 0.3, 0.6), (0.1, 0.05, 0.9), (0.7, 0.8, 0.2), (0.25, 0.15, 0.5)]
    ]
    return [
        create_loglik_check(
            "compute_loglik",
            compute_loglik,
            {
                "Mix over photographs, not over single votes.": lambda w, p0, p1, _: (
                    stats.binom.logpmf(y, m, (1 - w) * p0 + w * p1).sum()
                ),
                "w is the probability of a lynx.": lambda w, *a: compute_loglik(1 - w, *a),
            },
            arguments,
        ),
        Check(
            "take_em_step",
            take_em_step,
            {
                "Use the responsibilities, not hard labels.": lambda *a: take_em_step(
                    *a, transform=lambda x: 1.0 * (x > 0)
                ),
                "A photograph with more volunteers has more weight.": lambda *a: take_em_step(
                    *a, weights=1
                ),
            },
            arguments,
            rtol=1e-5,
        ),
        Check("estimates", [w, p0, p1], {"The labels are switched.": [1 - w, p1, p0]}, rtol=3e-3),
        Check(
            "lynx_probabilities",
            special.expit(compute_log_odds(w, p0, p1, ties, 2 * ties)),
            {
                "Include the weights of the classes.": special.expit(
                    compute_log_odds(0.5, p0, p1, ties, 2 * ties)
                )
            },
            rtol=5e-3,
        ),
        Check(
            "new_camera",
            [mle, mode, posterior_mean, logit_mode],
            {"A density needs a Jacobian.": [mle, mode, posterior_mean, mode]},
            rtol=0,
            atol=6e-4,
        ),
    ]
