"""Hidden tests of assignment 5, in the order of its questions."""

import numpy as np
from scipy import special, stats

from course.assignments.numerics import find_maximum
from tools.course.checking import Check


def compute_loss(logits, y):
    return -np.mean(special.log_expit((2 * y - 1) * logits))


def compute_clipped_loss(logits, y):
    return -np.mean(np.log(np.maximum(special.expit((2 * y - 1) * logits), 1e-15)))


def take_scoring_step(beta, x, y):
    eta = beta[0] + beta[1] * x
    variance = stats.logistic.pdf(eta)
    return np.polyfit(x, eta + (y - special.expit(eta)) / variance, 1, w=np.sqrt(variance))[::-1]


def create_checks(data):
    x, test_x = data.logit.to_numpy().reshape(2, -1)
    y, test_y = data.rain.to_numpy().reshape(2, -1)

    def fit_regression(x, y):
        return find_maximum(lambda b0, b1: -len(y) * compute_loss(b0 + b1 * x, y), [-0.5, 0.5])

    def compute_losses(x, y):
        forecasts = [special.logit(data.rain[:500].mean()), x, beta[0] + beta[1] * x, 5 * x]
        return [compute_loss(logits, y) for logits in forecasts]

    def describe_fit(beta, x=19):
        return [*beta, special.expit(beta[0] + beta[1] * np.log(x))]

    beta = fit_regression(x, y)
    truth, app = (
        special.expit([logits, -logits]) for logits in (beta[0] + beta[1] * test_x, test_x)
    )
    entropy = stats.entropy(truth).mean()
    extreme_logits = np.array([800.0, -800.0, 800.0, -800.0, 0.5]), np.array([0, 1, 1, 0, 1])
    return [
        Check(
            "compute_loss",
            compute_loss,
            {
                "Do not clip the probabilities.": compute_clipped_loss,
                "Return the mean, not the sum.": lambda logits, y: len(y) * compute_loss(logits, y),
            },
            [(x, y), (-0.3 * x[:40], y[:40]), extreme_logits],
        ),
        Check(
            "take_scoring_step",
            take_scoring_step,
            arguments=[(np.array(start), x, y) for start in [(0.0, 0.0), (-1.0, 0.2), (0.5, 0.6)]],
            atol=1e-5,
        ),
        Check(
            "recalibration",
            describe_fit(beta),
            {
                "Fit to the training days only.": describe_fit(
                    fit_regression(np.append(x, test_x), np.append(y, test_y))
                ),
                "The predictor is the log-odds, not the probability.": describe_fit(
                    beta, np.exp(0.95)
                ),
            },
            atol=2e-4,
        ),
        Check(
            "test_losses",
            compute_losses(test_x, test_y),
            {"Evaluate on the test days.": compute_losses(x, y)},
        ),
        Check(
            "decomposition",
            [entropy, stats.entropy(truth, app).mean()],
            {"The divergence is in the wrong order.": [entropy, stats.entropy(app, truth).mean()]},
            rtol=3e-3,
        ),
    ]
