"""Hidden tests of assignment 3, in the order of its questions."""

import numpy as np
from scipy import special, stats

from course.assignments.numerics import create_loglik_check, find_scalar_maximum
from tools.course.checking import Check

MEAN_LIFETIME_YEARS = 8267


def compute_information(b, s, rho, hours):
    blank, modern, charcoal = np.divide(hours, [b, b + s, b + s * rho])
    return [
        [blank + modern + charcoal, modern + charcoal * rho, charcoal * s],
        [modern + charcoal * rho, modern + charcoal * rho**2, charcoal * s * rho],
        [charcoal * s, charcoal * s * rho, charcoal * s**2],
    ]


def create_checks(data):
    groups = [data["count"][data.source == source] for source in ("blank", "modern", "charcoal")]
    hours, totals = np.array([(len(group), group.sum()) for group in groups]).T
    means = totals / hours
    b, s = means[0], means[1] - means[0]
    rho = (means[2] - b) / s
    # The delta method on the three independent means needs no matrix inverse.
    variances = np.array([1 - rho, rho, 1]) ** 2 * means / hours / s**2
    se, known_se, extended_se = np.sqrt(np.array([[1, 1, 1], [0, 0, 1], [1, 1, 0.01]]) @ variances)

    def compute_intervals(se):
        margin = stats.norm.ppf([0.025, 0.975]) * se
        return -MEAN_LIFETIME_YEARS * np.array([np.log(rho) - margin / rho, np.log(rho - margin)])

    def compute_loglik(age, ratio, background=None):
        """Evaluate at s = ratio * b; b defaults to its closed-form maximiser."""
        weights = hours * (1 + ratio * np.array([0, 1, np.exp(-age / MEAN_LIFETIME_YEARS)]))
        return -special.kl_div(totals, weights * (background or totals.sum() / weights.sum())).sum()

    def compute_profile_loglik(age, _):
        return compute_loglik(age, find_scalar_maximum(lambda r: compute_loglik(age, r), 1, 20))

    designs = [
        (b, s, rho, hours.tolist()),
        (50.0, 300.0, 0.4, [2, 7, 3]),
        (8.0, 20.0, 0.9, [1, 1, 9]),
    ]
    return [
        Check(
            "estimates",
            [b, s, rho],
            {"Subtract the background.": [b, means[1], means[2] / means[1]]},
        ),
        Check(
            "compute_information",
            compute_information,
            {"Information adds over the runs.": lambda *a: compute_information(*a[:3], [1, 1, 1])},
            designs,
        ),
        Check(
            "standard_errors",
            [se, known_se, extended_se],
            {
                "Invert the matrix before taking its diagonal.": [
                    known_se,
                    known_se,
                    known_se / 10,
                ],
                "Only the charcoal runs are multiplied by 100.": [se, known_se, se / 10],
            },
            rtol=3e-3,
        ),
        Check(
            "wald_intervals",
            compute_intervals(se),
            {
                "The background is not known.": compute_intervals(known_se),
                "A larger rho is a smaller age.": [
                    compute_intervals(se)[0],
                    compute_intervals(se)[1][::-1],
                ],
            },
        ),
        create_loglik_check(
            "compute_profile_loglik",
            compute_profile_loglik,
            {
                "Maximise over b and s again at each age.": lambda age, _: compute_loglik(
                    age, s / b, b
                )
            },
            [(age, data) for age in (22_000.0, 16_000.0, 19_500.0, 27_000.0, 34_000.0)],
            atol=0.02,
        ),
    ]
