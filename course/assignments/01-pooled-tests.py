"""Hidden tests of assignment 1, in the order of its questions."""

import numpy as np
from scipy import stats

from course.assignments.numerics import create_loglik_check, find_scalar_maximum
from tools.course.checking import Check


def compute_loglik(p, data):
    log_negative = data.mosquitoes.to_numpy() * np.log(1 - p)
    return np.where(data.positive, np.log1p(-np.exp(log_negative)), log_negative).sum()


def create_checks(data):
    proportion = data.query("mosquitoes == 20").positive.mean()
    p_hat = find_scalar_maximum(lambda p: compute_loglik(p, data), 1e-4, 0.3)
    gain = compute_loglik(p_hat, data) - compute_loglik(
        data.positive.sum() / data.mosquitoes.sum(), data
    )
    arguments = [(p, data) for p in (0.03, 0.004, 0.017, 0.08, 0.15)]

    def compute_means(largest_count):
        return [
            sum(
                stats.binom.pmf(10 - k, 10, (1 - p_hat) ** m) * (1 - (1 - k / 10) ** (1 / m))
                for k in range(largest_count + 1)
            )
            for m in (5, 20, 50)
        ]

    return [
        Check(
            "single_size_estimate",
            -np.expm1(np.log1p(-proportion) / 20),
            {"A positive pool may hold more than one infected mosquito.": proportion / 20},
        ),
        create_loglik_check(
            "compute_loglik",
            compute_loglik,
            {
                "The result of a pool is not a count of infected mosquitoes.": lambda p, data: (
                    stats.binom.logpmf(data.positive, data.mosquitoes, p).sum()
                ),
                "Return the log-likelihood, not its negative.": lambda *a: -compute_loglik(*a),
            },
            arguments,
        ),
        Check(
            "compute_score",
            lambda p, data: (
                (compute_loglik(p + 1e-7, data) - compute_loglik(p - 1e-7, data)) / 2e-7
            ),
            arguments=arguments,
            atol=0.01,
        ),
        Check(
            "comparison",
            [p_hat, gain],
            {"Give the difference of log-likelihoods, not the ratio.": [p_hat, np.exp(gain)]},
        ),
        Check(
            "estimator_means",
            compute_means(10),
            {
                "Include the result in which all ten pools are positive.": compute_means(9),
                "An MLE need not be unbiased.": [p_hat] * 3,
            },
            rtol=5e-3,
        ),
    ]
