"""Costs that have an upper limit and no peer."""

import tracemalloc
from collections.abc import Callable

import mlebook as mle
from benchmarks.regressions import fit_weibull_regression, simulate_glm, simulate_table
from benchmarks.timing import Call, Comparison, Measurement, format_seconds, scale_count, time_call


def measure_peak_bytes(call: Call) -> int:
    """Return the most memory that the call allocates at once, including NumPy's arrays."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_growth(build: Callable[[int], Comparison], count: int, size: float) -> Measurement:
    """Return the factor by which time or memory grows, whichever is more, for 10 times `count`."""
    calls = [build(scale_count(factor * count, size)).fit for factor in (1, 10)]
    small, large = (time_call(call).seconds for call in calls)
    small_peak, large_peak = map(measure_peak_bytes, calls)
    growth = max(large / small, large_peak / small_peak)
    return Measurement(large, f"a tenth as many, {format_seconds(small)}", growth)


def measure_regression_memory(size: float) -> Measurement:
    """Return the peak memory of a fit, its sandwich and a test, in copies of X."""
    y, X = simulate_glm(scale_count(500_000, size), 20, "logistic")

    def analyze() -> None:
        fit = mle.LogisticRegression().fit(y, X=X)
        fit.robust()
        mle.lr_test(fit, intercept=0)

    seconds = time_call(analyze).seconds
    return Measurement(
        seconds, f"X, {X.nbytes / 1e6:.0f} MB", measure_peak_bytes(analyze) / X.nbytes
    )


def measure_summary(size: float) -> Measurement:
    """Return the time of a summary with profile intervals, relative to that of the fit."""
    table = simulate_table(scale_count(1000, size))
    fit_seconds = time_call(lambda: fit_weibull_regression(table)).seconds
    # A fit caches its intervals, so each summary needs a new fit.
    seconds = time_call(lambda: fit_weibull_regression(table).summary()).seconds - fit_seconds
    return Measurement(seconds, f"the fit, {format_seconds(fit_seconds)}", seconds / fit_seconds)
