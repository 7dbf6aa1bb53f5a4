"""Hidden tests of assignment 8, in the order of its questions."""

import numpy as np
from scipy import special, stats

from course.assignments.numerics import (
    create_loglik_check,
    find_interval,
    find_maximum,
    find_scalar_maximum,
)
from tools.course.checking import Check

# A uniform grid, independent of the model solution's Gauss-Hermite rule.
NODES = np.linspace(-8, 8, 161)
WEIGHTS = special.softmax(-(NODES**2) / 2)


def create_checks(data):
    before, after, tutored = data[["before", "after", "tutored"]].to_numpy().T
    total = before + after

    def compute_conditional_loglik(psi, _=None, minimum=8):
        y, m = after[tutored == 1], total[tutored == 1]
        p = psi / (1 + psi)
        return np.sum(stats.binom.logpmf(y, m, p) - np.log(stats.binom.cdf(m - minimum, m, p)))

    def compute_marginal_loglik(mu, tau, psi, _=None):
        log_rates = mu + tau * NODES
        terms = np.outer(total, log_rates) - np.outer(1 + psi**tutored, np.exp(log_rates))
        return np.log(np.exp(terms) @ WEIGHTS).sum() + after @ tutored * np.log(psi)

    def compute_unshared_loglik(mu, tau, psi, _):
        rates = np.exp(mu + tau * NODES)
        means = np.outer(np.append(np.ones(len(data)), psi**tutored), rates)
        return np.log(stats.poisson.pmf(np.append(before, after)[:, None], means) @ WEIGHTS).sum()

    def fit_conditional(minimum):
        def compute_loglik(psi):
            return compute_conditional_loglik(psi, minimum=minimum)

        estimate = find_scalar_maximum(compute_loglik, 0.1, 5)
        return [estimate, *find_interval(compute_loglik, estimate, 0.1, 5)]

    ratios = [after[tutored == group].mean() / before[tutored == group].mean() for group in (1, 0)]
    mu, tau, psi = find_maximum(compute_marginal_loglik, [1.7, 0.4, 0.9])
    rates = np.exp(mu + tau * NODES)
    marginal = stats.poisson.pmf(np.arange(14)[:, None], rates) @ WEIGHTS
    return [
        Check("naive_ratios", ratios, {"Give the tutored pupils first.": ratios[::-1]}),
        create_loglik_check(
            "compute_conditional_loglik",
            compute_conditional_loglik,
            {
                "Allow for the selection of the pupils.": lambda *a: compute_conditional_loglik(
                    *a, minimum=0
                ),
                "A pupil with 7 errors was not tutored.": lambda *a: compute_conditional_loglik(
                    *a, minimum=7
                ),
            },
            [(value, data) for value in (1.0, 0.5, 0.8, 1.4)],
        ),
        Check(
            "conditional_fit",
            fit_conditional(8),
            {"Allow for the selection of the pupils.": fit_conditional(0)},
            rtol=3e-3,
        ),
        create_loglik_check(
            "compute_marginal_loglik",
            compute_marginal_loglik,
            {"A pupil's two counts share one random effect.": compute_unshared_loglik},
            [
                (*theta, data)
                for theta in [(1.7, 0.4, 1.0), (1.5, 0.2, 0.7), (2.0, 0.5, 0.9), (1.8, 0.3, 1.2)]
            ],
            atol=0.03,
        ),
        Check(
            "marginal_fit",
            [mu, abs(tau), psi],
            {"Give psi, not its logarithm.": [mu, abs(tau), np.log(psi)]},
            rtol=5e-3,
        ),
        Check(
            "predictions",
            [(y + 1) * marginal[y + 1] / marginal[y] for y in (2, 12)],
            {"Pool each count with the population.": [2, 12]},
            rtol=5e-3,
        ),
    ]
