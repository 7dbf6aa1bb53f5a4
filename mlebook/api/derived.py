"""A function of the parameters, with its standard error and its intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlebook.data.user_function import is_unchanged
from mlebook.formatting import format_estimate
from mlebook.inference import intervals, regularity
from mlebook.inference.derived import DerivedQuantity
from mlebook.inference.derived_profile import find_derived_limits
from mlebook.inference.regularity import Method
from mlebook.optimize.solution import ANSWERED
from mlebook.progress import computation


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """The result of ``fit.derive``: a ``value``, its standard error ``se``, and its intervals.

    If the function returns a vector, ``value`` and ``se`` are labelled pandas Series.

    >>> import mlebook as mle
    >>> mle.Binomial().fit(7, trials=10).derive(lambda p: p / (1 - p))
    2.33 (std. error 1.61)
    """

    value: Any
    se: Any
    fit: Any
    _quantity: DerivedQuantity

    @computation()
    def interval(
        self, level: float = 0.95, method: Method | None = None, *, asymptotic: bool = False
    ) -> Any:
        """Return the interval, as ``fit.interval`` does, or for a vector a table of them.

        The profile interval of a ratio whose denominator may be 0 is unbounded on both sides.

        >>> import mlebook as mle
        >>> odds = mle.Binomial().fit(7, trials=10).derive(lambda p: p / (1 - p))
        >>> [round(limit, 2) for limit in odds.interval()]
        [0.65, 10.83]
        """
        problem, solution = self.fit.problem, self.fit.solution
        labels, value, se = self._quantity.labels, np.atleast_2d(self.value), np.atleast_2d(self.se)
        regularity.require_enough_rows(problem, asymptotic)
        cutoffs = regularity.compute_cutoffs(problem, solution, level, asymptotic)
        actual = self._quantity(solution.theta[:, None])[:, 0]
        if not is_unchanged(actual, value) and not np.isnan(solution.theta).any():
            raise ValueError(
                "The derived function has changed since fit.derive was called. Call it again."
            )
        if regularity.choose_method(solution, method) == "wald":
            intervals.require_se(solution, "the derived quantity", se)
            limits = intervals.compute_derived_wald_limits(
                problem, solution, self._quantity, cutoffs, may_be_rough=True
            )[0]
        else:
            intervals.require_profile(problem, solution, slice(None))
            if np.isnan(value).all():
                raise ValueError(
                    f"The derived quantity has no estimate to profile. {solution.message[0]}"
                )
            found = find_derived_limits(problem, solution, self._quantity, cutoffs)
            if solution.status[0] not in ANSWERED and np.isnan(found.limit).all():
                raise ValueError(
                    f"From this {solution.status[0]} fit, only a monotone function of one "
                    f"parameter can be profiled. {solution.message[0]}"
                )
            names = ["the derived quantity"] if labels is None else [*map(str, labels)]
            limits = intervals.explain_limits(problem, names, found)
        if labels is None:
            return float(limits[0, 0]), float(limits[0, 1])
        return pd.DataFrame(limits, labels, ["low", "high"])

    def summary(
        self, level: float = 0.95, method: Method | None = None, *, asymptotic: bool = False
    ) -> pd.DataFrame:
        """Return a table of each value with its standard error and its interval.

        >>> import numpy as np
        >>> import mlebook as mle
        >>> fit = mle.Exponential().fit([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487])
        >>> times = fit.derive(lambda rate: {"mean": 1 / rate, "median": np.log(2) / rate})
        >>> times.summary().round()
                estimate    se   low   high
        mean       108.0  31.0  64.0  202.0
        median      75.0  22.0  45.0  140.0
        """
        limits = np.atleast_2d(self.interval(level, method, asymptotic=asymptotic))
        cells = np.column_stack([np.atleast_1d(self.value), np.atleast_1d(self.se), limits])
        return pd.DataFrame(cells, self._quantity.labels, ["estimate", "se", "low", "high"])

    def __repr__(self) -> str:
        if self._quantity.labels is None:
            return "{} (std. error {})".format(*format_estimate(self.value, self.se))
        cells = [*map(format_estimate, self.value, self.se)]
        return pd.DataFrame(cells, self._quantity.labels, ["estimate", "std. error"]).to_string()
