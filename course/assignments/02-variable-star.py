"""Hidden tests of assignment 2, in the order of its questions."""

import numpy as np
from scipy import special

from course.assignments.numerics import create_loglik_check, find_maximum
from tools.course.checking import Check


def create_checks(data):
    t, y = data.t.to_numpy(), data.photons.to_numpy()

    def compute_mean(b, a, frequency):
        return b + a * b * np.sin(2 * np.pi * frequency * t)

    def compute_loglik(b, a, frequency, _=None):
        return -special.kl_div(y, compute_mean(b, a, frequency)).sum()

    def compute_negative_sse(b, a, frequency, _=None):
        return -np.sum((y - compute_mean(b, a, frequency)) ** 2)

    def take_newton_step(b, a, frequency, _, mask=1):
        def differentiate(function, theta):
            return (
                np.array([function(theta + h) - function(theta - h) for h in 1e-4 * np.eye(2)])
                / 2e-4
            )

        def compute_score(theta):
            return differentiate(lambda point: compute_loglik(*point, frequency), theta)

        theta = np.array([b, a])
        return theta - np.linalg.solve(
            mask * differentiate(compute_score, theta), compute_score(theta)
        )

    start = max(np.arange(0.1, 0.5, 0.002), key=lambda f: compute_loglik(y.mean(), 0.5, f))
    estimates = find_maximum(compute_loglik, [y.mean(), 0.5, start])
    least_squares = find_maximum(compute_negative_sse, estimates)
    mu = compute_mean(*estimates)
    is_dim = mu < estimates[0]
    ratios = [
        np.mean(((y - mu) ** 2 / v)[~is_dim]) / np.mean(((y - mu) ** 2 / v)[is_dim])
        for v in (1, mu, mu**2)
    ]
    arguments = [
        (*theta, data)
        for theta in [(12.0, 0.5, 0.15), (15.0, 0.3, 0.27), (9.0, 0.6, 0.41), (20.0, 0.1, 0.33)]
    ]
    # L-BFGS-B can stop 0.1% short in b. The two methods differ mainly in a.
    rtol = np.array([5e-3, 1e-3, 1e-3])
    return [
        create_loglik_check(
            "compute_loglik",
            compute_loglik,
            {
                "Return the log-likelihood, not its negative.": lambda *a: -compute_loglik(*a),
                "The counts are Poisson, not normal.": compute_negative_sse,
            },
            arguments,
        ),
        Check(
            "take_newton_step",
            take_newton_step,
            {"J is not diagonal.": lambda *a: take_newton_step(*a, mask=np.eye(2))},
            arguments,
            rtol=1e-4,
            atol=1e-4,
        ),
        Check(
            "estimates",
            estimates,
            {"These are the least-squares estimates.": least_squares},
            rtol=rtol,
        ),
        Check(
            "least_squares",
            least_squares,
            {"These are the maximum likelihood estimates.": estimates},
            rtol=rtol,
        ),
        Check(
            "scatter_ratios",
            ratios[:2],
            {"Divide by the standard deviation, not the variance.": ratios[::2]},
            rtol=0.02,
        ),
    ]
