"""Hidden tests of assignment 4, in the order of its questions."""

import numpy as np
from scipy import special, stats

from course.assignments.numerics import create_loglik_check, find_scalar_maximum
from tools.course.checking import Check


def compute_terms(inbreeding, p, counts):
    random_mating = np.array([p**2, 2 * p * (1 - p), (1 - p) ** 2])
    selfing = np.array([p, 0 * p, 1 - p])
    return special.xlogy(counts.T, (1 - inbreeding) * random_mating + inbreeding * selfing)


def create_checks(data):
    counts = data.to_numpy()

    def compute_loglik(inbreeding, p, _=None):
        return compute_terms(inbreeding, p, counts).sum()

    def compute_profile_loglik(inbreeding):
        p = [
            find_scalar_maximum(lambda p, row=row: compute_terms(inbreeding, p, row).sum(), 0, 1)
            for row in counts
        ]
        return compute_loglik(inbreeding, np.array(p))

    estimate = find_scalar_maximum(compute_profile_loglik, 0, 0.9)
    statistic = 2 * (compute_profile_loglik(estimate) - compute_profile_loglik(0))
    pvalue = stats.norm.sf(np.sqrt(statistic))
    deviance = -2 * (100 * stats.entropy(counts, axis=1).sum() + compute_profile_loglik(estimate))
    critical_value = stats.binom.ppf(0.05, 60, 0.5) - 1

    def describe_test(c):
        return [c, stats.binom.cdf(c, 60, 0.5), stats.binom.cdf(c, 60, (1 - estimate) / 2)]

    p = np.linspace(0.2, 0.75, 6)
    arguments = [(0.0, p, data), (0.3, p, data), (0.1, p[::-1], data), (0.8, p**2, data)]
    return [
        create_loglik_check(
            "compute_loglik",
            compute_loglik,
            {"Return the log-likelihood, not its negative.": lambda *a: -compute_loglik(*a)},
            arguments,
        ),
        Check(
            "inbreeding_test",
            [estimate, statistic, pvalue],
            {"The null is on the boundary.": [estimate, statistic, 2 * pvalue]},
            rtol=0.01,
        ),
        Check(
            "deviance_test",
            [deviance, 5, stats.chi2.sf(deviance, 5)],
            {
                "Each meadow's three probabilities add to 1.": [
                    deviance,
                    11,
                    stats.chi2.sf(deviance, 11),
                ]
            },
            rtol=5e-3,
            atol=1e-3,
        ),
        Check(
            "criteria",
            statistic - np.array([2, np.log(600)]),
            {"n is the number of plants, not of meadows.": statistic - np.array([2, np.log(6)])},
            rtol=0,
            atol=0.02,
        ),
        Check(
            "follow_up",
            describe_test(critical_value),
            {"The size must not exceed 5%.": describe_test(critical_value + 1)},
            rtol=3e-3,
        ),
    ]
