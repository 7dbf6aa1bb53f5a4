"""Check the exam's output, table values and marks, and recompute the mark scheme's answers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, optimize, special, stats

import mlebook as mle

COURSE = Path(__file__).resolve().parents[2] / "course"
EXAM = (COURSE / "exam" / "exam.md").read_text(encoding="utf-8")
SCHEME = (COURSE / "exam" / "mark-scheme.md").read_text(encoding="utf-8")


def get_question(text, number):
    return text.split("### Question ")[number]


def get_table_row(text, label):
    row = next(line for line in text.splitlines() if line.startswith(f"| {label} |"))
    return [cell.strip() for cell in row.split("|")[2:-1]]


def assert_rounded_equal(printed_values, expected_values):
    for printed, expected in zip(printed_values, expected_values, strict=True):
        decimal_count = len(printed.partition(".")[2])
        assert float(printed) == round(float(expected), decimal_count)


def compute_wave_answers():
    heights = np.full(25, 4.0)  # The sum of squares is 400.

    def compute_log_density(y, theta):
        return np.log(2 * y / theta) - y**2 / theta

    fit = mle.Model(compute_log_density, theta=mle.Parameter(10, lower=0)).fit(heights)
    median = fit.derive(lambda theta: np.sqrt(theta * np.log(2)))
    step = 1e-3
    below, centre, above = (
        stats.rayleigh.logpdf(heights, scale=np.sqrt(theta / 2)).sum()
        for theta in (12 - step, 12, 12 + step)
    )
    return [
        fit.params["theta"],
        fit.se["theta"],
        *fit.interval("theta", method="wald"),
        median.value,
        median.se,
        mle.lr_test(fit, theta=24).statistic,
        mle.wald_test(fit, theta=24).statistic,
        12 - step * (above - below) / (2 * (above - 2 * centre + below)),
    ]


def compute_litter_answers():
    # Candidates work from the rounded output, which test_printed_output_matches_code verifies.
    intercept = float(re.search(r"p_intercept +(\S+)", EXAM)[1])
    profile, sandwich = np.array(
        re.findall(r"p_haemoglobin +(\S+) +\S+ +(\S+) +(\S+)", EXAM), dtype=float
    )
    slope = profile[0]
    probability = special.expit(intercept + 10 * slope)
    return [probability, -intercept / slope, *np.exp(profile), *np.exp(sandwich[1:])]


def compute_delay_answers():
    minimum_error = stats.expon(scale=1 / 10)
    return [minimum_error.cdf(3.84 / 20), 3.2 - minimum_error.ppf(0.95)]


def compute_signal_answers():
    signals = np.arange(8)
    iterates = [1.0]
    for _ in range(2):
        joint = stats.poisson.pmf(signals, iterates[-1]) * stats.poisson.pmf(7 - signals, 3)
        iterates.append(np.average(signals, weights=joint))
    return iterates[1:]


def compute_bus_answers():
    period = 7  # No answer depends on this value.
    waits = (np.arange(2000) + 0.5) * period / 2000  # Quantiles of the uniform distribution.
    fit = mle.Exponential().fit(waits)
    fitted = stats.expon(scale=1 / fit.params["rate"])
    se_ratio = fit.se["rate"] / fit.robust().se["rate"]
    return [
        -np.log(period) - integrate.trapezoid(fitted.logpdf([0, period]), dx=1),
        2 * stats.norm.cdf(1.96 * se_ratio) - 1,
        fitted.sf(period),
    ]


def compute_pump_answers():
    counts = np.array([10, 6, 24])
    edges = np.array([0, 1, 2, np.inf])
    fit = mle.Exponential().fit(edges[:-1], y_upper=edges[1:], weights=counts)
    survival = fit.derive(lambda rate: np.exp(-rate))
    fitted_counts = 40 * np.diff(stats.expon.cdf(edges, scale=1 / fit.params["rate"]))
    truncated_fit = mle.Exponential().fit(
        [0, 1], y_upper=[1, 2], weights=counts[:2], truncation_upper=2
    )
    return [
        survival.value,
        fit.params["rate"],
        survival.se,
        fit.se["rate"],
        *fitted_counts,
        stats.power_divergence(counts, fitted_counts, lambda_=0).statistic,
        truncated_fit.params["rate"],
    ]


def compute_mistake_answers():
    hours = mle.datasets.load("air_conditioning")["hours"]
    covariance = linalg.inv([[25, 18], [18, 16]])
    errors = np.sqrt(np.diag(covariance))
    day_count = 1000
    variance_factor = linalg.toeplitz(0.6 ** np.arange(day_count)).sum() / day_count
    return [
        stats.bernoulli.logpmf([0, 0, 0, 1, 1, 1], special.expit(50 * np.arange(-2.5, 3))).sum(),
        mle.LogNormal().fit(hours).aic,
        *errors,
        covariance[0, 1] / errors.prod(),
        0.15 * np.sqrt(variance_factor),
    ]


def compute_laboratory_answers():
    # These data have mean 50, within sum of squares 72 and between sum of squares 24.
    means = 50 + np.array([3, -3, 2, -1, -1, 0])
    readings = means[:, None] + np.array([3, -1, -1, -1])
    table = pd.DataFrame({"y": readings.ravel(), "laboratory": np.repeat(range(6), 4)})
    separate_fit = mle.Normal().add_formulas(mu="C(laboratory)").fit(table, y="y")
    fit = mle.Normal().add_random_effects("mu", by="laboratory").fit(table, y="y")
    within, between = fit.params["sigma"] ** 2, fit.params["mu_sd"] ** 2
    statistic = 2 * (fit.loglik - mle.Normal().fit(table, y="y").loglik)
    assert f"$W = {statistic:.2f}$" in EXAM
    contrasts = linalg.helmert(6) @ means
    restricted = optimize.minimize_scalar(
        lambda variance: -stats.norm.logpdf(contrasts, 0, np.sqrt(variance + within / 4)).sum(),
        bounds=(0, 20),
    )
    return [
        separate_fit.params["sigma"] ** 2,
        within,
        between + within / 4,
        between,
        restricted.x,
        fit.predict_random_effects()["mu"].iloc[0],
        stats.chi2.sf(statistic, 1) / 2,
    ]


ANSWER_FUNCTIONS = {
    1: compute_wave_answers,
    2: compute_litter_answers,
    3: compute_delay_answers,
    4: compute_signal_answers,
    5: compute_bus_answers,
    6: compute_pump_answers,
    7: compute_mistake_answers,
    8: compute_laboratory_answers,
}


@pytest.mark.parametrize("number", ANSWER_FUNCTIONS)
def test_boxed_answers_match_recomputed_values(number):
    printed = re.findall(r"\\boxed\{(.*?)\}", get_question(SCHEME, number))
    assert_rounded_equal(printed, ANSWER_FUNCTIONS[number]())


@pytest.mark.filterwarnings("ignore::mlebook.FitWarning")
@pytest.mark.parametrize("number", [2, 7])
def test_printed_output_matches_code(number, capsys):
    blocks = re.findall(r"```\w+\n(.*?)```", get_question(EXAM, number), flags=re.DOTALL)
    code, printed = blocks
    exec(code, {})
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == printed.splitlines()


def test_quoted_aic_values_match_data():
    hours = mle.datasets.load("air_conditioning")["hours"]
    assert f"$y$ has AIC {mle.Exponential().fit(hours).aic:.2f}" in EXAM
    assert f"log y$ has AIC {mle.Normal().fit(np.log(hours)).aic:.2f}" in EXAM
    assert f"log y_i = {np.log(hours).sum():.2f}$" in EXAM


def test_table_values_match_scipy():
    degrees = np.array(get_table_row(EXAM, "Degrees of freedom"), dtype=int)
    assert_rounded_equal(
        get_table_row(EXAM, r"95% point of $\chi^2$"), stats.chi2.ppf(0.95, degrees)
    )
    z = np.array(get_table_row(EXAM, "$z$"), dtype=float)
    assert_rounded_equal(get_table_row(EXAM, r"Standard normal $\Phi(z)$"), stats.norm.cdf(z))


@pytest.mark.parametrize("number", ANSWER_FUNCTIONS)
def test_part_marks_agree_and_sum_to_20(number):
    part_pattern = r"\*\*\[(\d+)\]\*\*"
    exam_marks = [int(mark) for mark in re.findall(part_pattern, get_question(EXAM, number))]
    _, *parts = re.split(part_pattern, get_question(SCHEME, number))
    awarded = [sum(map(int, re.findall(r"\*\*[MAB](\d)\*\*", part))) for part in parts[1::2]]
    assert exam_marks == [int(mark) for mark in parts[::2]] == awarded
    assert sum(exam_marks) == 20


def test_project_marks_sum_to_100():
    guide = (COURSE / "project" / "marking-guide.md").read_text(encoding="utf-8")
    criteria = re.findall(r"(?m)^\| \d\. [^|]+\| (\d+) \|(.*)\|$", guide)
    assert sum(int(maximum) for maximum, _ in criteria) == 100
    for maximum, items in criteria:
        assert sum(map(int, re.findall(r"\((\d+)\)", items))) == int(maximum)
    awarded = re.findall(r"(?m)^\| \d\. [^|]+\| (\d+)/20 \|", guide)
    assert get_table_row(guide, "Total")[0] == f"{sum(map(int, awarded))}/100"
