"""The rows of the table, with their targets."""

from functools import partial

from benchmarks import batches, distributions, limits, random_effects, regressions
from benchmarks.timing import Row, build_speed_row

ROWS = [
    build_speed_row("Weibull, 300 rows", 0.5, distributions.build_weibull, 300),
    build_speed_row(
        "Logistic regression, 300 × 5", 0.5, regressions.build_glm, 300, 5, "logistic", False
    ),
    build_speed_row("Gaussian mixture of 2, 300 × 2", 0.5, distributions.build_mixture, 300, 2, 2),
    build_speed_row("User's model, 100 rows", 0.25, distributions.build_user_model, 100),
    build_speed_row("Weibull, 1,000,000 rows", 10, distributions.build_weibull, 10**6),
    build_speed_row(
        "Negative binomial, 1,000,000 rows", 10, distributions.build_negative_binomial, 10**6
    ),
    build_speed_row("Student's t, 1,000,000 rows", 5, distributions.build_student_t, 10**6),
    build_speed_row("User's model, 1,000,000 rows", 2, distributions.build_user_model, 10**6),
    *(
        build_speed_row(
            f"{kind.capitalize()} regression, 100,000 × 20, {columns}",
            target,
            regressions.build_glm,
            10**5,
            20,
            kind,
            columns == "correlated",
        )
        for kind in ("logistic", "Poisson")
        for columns, target in (("correlated", 2), ("standardised", 1))
    ),
    build_speed_row(
        "Gaussian mixture of 4, 10,000 × 8", 2, distributions.build_mixture, 10**4, 8, 4
    ),
    build_speed_row(
        "Gaussian mixture of 4, 100,000 × 8", 2, distributions.build_mixture, 10**5, 8, 4
    ),
    build_speed_row("5,000 logistic fits", 30, batches.build_logistic_batch, 5000),
    build_speed_row("5,000 forgetting curves", 10, batches.build_forgetting_batch, 5000),
    build_speed_row(
        "Negative binomial regression, 60,000 rows",
        5,
        regressions.build_count_regression,
        60_000,
        False,
    ),
    build_speed_row(
        "Zero-inflated regression, 60,000 rows", 8, regressions.build_count_regression, 60_000, True
    ),
    build_speed_row(
        "Censored Weibull regression, 60,000 rows", 3, regressions.build_weibull_regression, 60_000
    ),
    build_speed_row(
        "Normal, random slopes, 1,500 groups of 12", 2, random_effects.build_random_slopes, 1500
    ),
    build_speed_row(
        "Logistic, random intercepts, 1,500 groups of 12",
        10,
        random_effects.build_random_intercepts,
        1500,
    ),
    build_speed_row(
        "200 bootstrap refits, random intercepts, 25 groups",
        20,
        random_effects.build_bootstrap,
        200,
    ),
    build_speed_row("30 learners of 160 trials, a Python loop", 2, batches.build_learners, 30),
    *(
        Row(
            f"Growth: {name}", partial(limits.measure_growth, build, count), 15, is_upper_limit=True
        )
        for name, build, count in (
            ("Weibull regression, 600,000 rows", regressions.build_weibull_regression, 60_000),
            ("random slopes, 15,000 groups", random_effects.build_random_slopes, 1500),
            ("random intercepts, 15,000 groups", random_effects.build_random_intercepts, 1500),
            ("2,000 bootstrap refits", random_effects.build_bootstrap, 200),
        )
    ),
    Row(
        "Peak memory: logistic regression, sandwich and test, 500,000 × 20",
        limits.measure_regression_memory,
        4,
        is_upper_limit=True,
    ),
    Row("Summary: Weibull regression, 1,000 rows", limits.measure_summary, 20, is_upper_limit=True),
    Row(
        "30 learners of 100 trials, two random effects",
        random_effects.measure_learners,
        5,
        is_upper_limit=True,
    ),
    Row(
        "Theoph, two random effects",
        random_effects.measure_theophylline,
        10,
        is_upper_limit=True,
        unit=" s",
    ),
]
