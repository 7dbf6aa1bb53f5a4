"""The log-likelihood of rows that are censored or truncated (chapter 15).

A censored row contributes the probability of its interval in place of its density. A truncated
row's contribution is divided by the probability that it could have been observed at all.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlebook.data.validation import Violation
from mlebook.families.base import Family
from mlebook.families.special import compute_log_complement
from mlebook.jet import Value
from mlebook.typing import FloatArray

Columns = Mapping[str, FloatArray]
Values = Mapping[str, Value]  # parameters or predictors by name, as arrays or jets


def get_family_data(family: Family, columns: Columns) -> dict[str, FloatArray]:
    """Return the columns other than y that the family's formulas take, such as trials."""
    names = family.required_data + family.optional_data
    return {name: columns[name] for name in names if name in columns}


def get_truncation(columns: Columns) -> tuple[Any, Any]:
    """Return the limits within which each row could be observed: lower < Y <= upper."""
    return columns.get("truncation_lower", -np.inf), columns.get("truncation_upper", np.inf)


def is_truncated(columns: Columns) -> bool:
    """Return whether the data have truncation limits."""
    return "truncation_lower" in columns or "truncation_upper" in columns


def get_intervals(family: Family, columns: Columns) -> tuple[Any, Any, Any]:
    """Return a mask of the exact rows, and the interval lower < Y <= upper of each other row."""
    y, is_censored = columns["y"], columns.get("censored", 0) == 1
    upper: Any = np.inf
    is_exact, lower = np.logical_not(is_censored), y
    if "y_upper" in columns:  # y <= Y, so a count exceeds y − 1
        is_exact = is_exact & (y == columns["y_upper"])
        lower = np.where(is_censored, y, y - family.support.is_discrete)
        upper = np.where(is_censored, np.inf, columns["y_upper"])
    if is_truncated(columns):
        limits = get_truncation(columns)
        lower, upper = np.maximum(lower, limits[0]), np.minimum(upper, limits[1])
    return is_exact, lower, upper


def compute_log_interval(family: Family, lower: Any, upper: Any, values: Values) -> Value:
    """Return log P(lower < Y <= upper), from the nearer tail so that nothing cancels."""
    lower, upper = (_reduce_if_constant(np.atleast_1d(limit)) for limit in (lower, upper))
    if (upper == np.inf).all():
        return family.compute_log_tail(lower, True, values)
    below_upper = family.compute_log_tail(upper, False, values)
    if (lower == -np.inf).all():
        return below_upper
    below_lower = family.compute_log_tail(lower, False, values)
    above_lower, above_upper = (family.compute_log_tail(y, True, values) for y in (lower, upper))
    from_above = above_lower + compute_log_complement(above_upper - above_lower)
    from_below = below_upper + compute_log_complement(below_lower - below_upper)
    return np.where(above_lower < np.log(0.5), from_above, from_below)


def _reduce_if_constant(limit: FloatArray) -> FloatArray:
    return limit[..., :1] if (limit == limit[..., :1]).all() else limit


def compute_observed_logliks(family: Family, columns: Columns, values: Values) -> Value:
    """Return each row's log-likelihood. The columns broadcast against the family's `values`."""
    y = columns["y"]
    if "censored" in columns or "y_upper" in columns:
        is_exact, lower, upper = get_intervals(family, columns)
        if "y_upper" in columns:
            y = np.where(is_exact, y, family.support.interior_value)
        censored = compute_log_interval(family, lower, upper, values)
        logliks = np.where(is_exact, family.logpdf(y, **values), censored)
    else:
        logliks = family.logpdf(y, **values)
    if is_truncated(columns):
        logliks = logliks - compute_log_interval(family, *get_truncation(columns), values)
    return logliks


def get_typical_y(family: Family, columns: Columns) -> FloatArray:
    """Return a finite value within each row's interval, from which start values are found."""
    if "y_upper" not in columns:
        return columns["y"]
    lower, upper = np.maximum(columns["y"], family.support.lower), columns["y_upper"]
    middle = np.where(np.isinf(lower), upper, np.where(np.isinf(upper), lower, (lower + upper) / 2))
    middle = np.floor(middle) if family.support.is_discrete else middle
    is_inside = family.support.contains(middle) & np.isfinite(middle)
    return np.where(is_inside, middle, np.where(is_inside, middle, -np.inf).max(1, keepdims=True))


def list_violations(family: Family, columns: Columns) -> Iterator[Violation]:
    """Yield the rules of the family's support, of censoring and of truncation."""
    y, (is_exact, lower, upper) = columns["y"], get_intervals(family, columns)
    if "censored" in columns:
        flags = columns["censored"]
        yield Violation("censored", "be True or False (1 or 0)", (flags != 0) & (flags != 1))
    for name, rule, is_broken in family.list_violations(y, **get_family_data(family, columns)):
        if name == "y" and "y_upper" in columns:  # an interval may be open below
            is_broken = is_broken & (is_exact | (y > family.support.lower))
        yield Violation(name, rule, is_broken)
    if "y_upper" in columns:
        y_upper = columns["y_upper"]
        yield Violation("y_upper", "not be below y", y_upper < y)
        yield Violation("y", "be finite in an exact row", np.isinf(y) & (y == y_upper))
        is_below_support = ~is_exact & (y_upper < family.support.lower)
        yield Violation("y_upper", "be within the support", is_below_support)
        is_contradicted = (columns.get("censored", 0) == 1) & (y < y_upper) & (y_upper < np.inf)
        yield Violation("y_upper", "be y or infinite in a row marked censored", is_contradicted)
    if is_truncated(columns):
        first, last = get_truncation(columns)
        is_outside = np.where(is_exact, (y <= first) | (y > last), lower >= upper)
        if not family.support.is_discrete:  # a single value has probability 0, so it may be equal
            is_outside &= ~((y == first) & (y < last))
        yield Violation("y", "be above truncation_lower and at most truncation_upper", is_outside)
