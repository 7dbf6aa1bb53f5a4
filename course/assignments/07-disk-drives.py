"""Hidden tests of assignment 7, in the order of its questions."""

import numpy as np
from scipy import optimize, stats

from course.assignments.numerics import PROFILE_CUTOFF, create_loglik_check, find_scalar_maximum
from tools.course.checking import Check


def compute_loglik(beta0, beta1, data):
    lifetime = stats.expon(scale=np.exp(-beta0 - beta1 * (data.make == "B").to_numpy()))
    return np.where(data.failed, lifetime.logpdf(data.months), lifetime.logsf(data.months)).sum()


def compute_totals(drives, limit=np.inf):
    """Return the failure count and the exposure, with observation censored at ``limit``."""
    return np.sum(drives.failed * (drives.months <= limit)), np.minimum(drives.months, limit).sum()


def compute_mean(drives, limit=np.inf):
    failure_count, exposure = compute_totals(drives, limit)
    return exposure / failure_count


def compute_variances(drives):
    """Return the usual, sandwich and clustered variances of one make's log rate."""
    residuals = drives.failed - drives.months / compute_mean(drives)
    rack_residuals = residuals.groupby(drives.rack).sum()
    failure_count = drives.failed.sum()
    return (
        np.array([failure_count, residuals @ residuals, rack_residuals @ rack_residuals])
        / failure_count**2
    )


def create_checks(data):
    a, b = data[data.make == "A"], data[data.make == "B"]
    failure_count, exposure = compute_totals(a, 2)

    def compute_profile_loglik(ratio):
        def compute_trial_loglik(rate):
            return failure_count * np.log(rate) - rate * (exposure + 30 * ratio)

        return compute_trial_loglik(find_scalar_maximum(compute_trial_loglik, 1e-6, 1))

    threshold = compute_profile_loglik(0) - PROFILE_CUTOFF
    upper_limit = optimize.brentq(lambda ratio: compute_profile_loglik(ratio) - threshold, 0, 100)
    standard_errors = np.sqrt(compute_variances(a) + compute_variances(b))
    return [
        create_loglik_check(
            "compute_loglik",
            compute_loglik,
            {
                "A drive that is still running has not failed.": lambda b0, b1, data: (
                    compute_loglik(b0, b1, data.assign(failed=1))
                ),
                "Include the drives that are still running.": lambda b0, b1, data: compute_loglik(
                    b0, b1, data[data.failed == 1]
                ),
            },
            [(*beta, data) for beta in [(-4.0, 0.0), (-3.5, -0.6), (-5.0, 0.4), (-4.4, -1.0)]],
        ),
        Check(
            "estimates",
            [compute_mean(a), compute_mean(a) / compute_mean(b)],
            {
                "Divide the exposure by the number of failures.": [
                    a.months.mean(),
                    a.months.mean() / b.months.mean(),
                ],
            },
        ),
        # rtol admits the usual small-sample corrections for 80 clusters.
        Check(
            "standard_errors",
            standard_errors,
            {"Sum the scores within each rack before squaring.": standard_errors[[0, 1, 1]]},
            rtol=0.015,
        ),
        Check(
            "early_means",
            [compute_mean(a, 3), compute_mean(a, 12)],
            {
                "Censor the longer times; do not drop them.": [
                    compute_mean(a[a.months <= limit]) for limit in (3, 12)
                ],
                "A later failure had not yet been observed.": [
                    compute_totals(a, limit)[1] / a.failed.sum() for limit in (3, 12)
                ],
            },
        ),
        Check(
            "upper_limit",
            upper_limit,
            {
                "Maximise over beta0 again at each ratio.": PROFILE_CUTOFF
                * exposure
                / failure_count
                / 30
            },
            rtol=2e-3,
        ),
    ]
