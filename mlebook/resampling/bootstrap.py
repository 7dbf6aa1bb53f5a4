"""The bootstrap: how far the estimate moves when the data are drawn again (chapter 7)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mlebook.errors import warn
from mlebook.estimation.problem import Problem
from mlebook.formatting import format_estimate
from mlebook.inference import regularity
from mlebook.inference.delta_method import apply_link, get_estimate, propagate
from mlebook.inference.derived import DerivedQuantity
from mlebook.links import Link, choose_link
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.progress import computation
from mlebook.resampling import batch
from mlebook.resampling.batch import Estimates
from mlebook.resampling.parallel import choose_chunk_size, run_chunks, run_replicates
from mlebook.resampling.replicates import Replicates, get_design
from mlebook.typing import FloatArray, Seed, split_range

IntervalMethod = Literal["studentized", "percentile", "basic", "bca", "profile"]

MIN_JACKKNIFE_COUNT = 5  # units from which the jackknife can judge skewness
MAX_JACKKNIFE_COUNT = 1000  # beyond this many units, it leaves out random blocks of them
MAX_MISSING_SE_FRACTION = 0.01  # of the replicates, for the studentized interval to be the default
MAX_STORED_AXES_SIZE = 10_000_000  # elements, kept for the standard errors of derived quantities
MIN_INFINITE_LIMIT = 1e280  # a limit beyond this was interpolated from an infinite estimate
HUGE = 1e300  # stands for an infinite estimate, between which quantiles cannot interpolate


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Replicates):
    """The result of ``fit.bootstrap``.

    ``counts`` gives the replicates' statuses. One whose estimate tends to a limit counts at that
    limit, even an infinite one. One with no estimate is left out, and ``summary`` says how many.

    >>> import mlebook as mle
    >>> boot = mle.Binomial().fit(70, trials=100).bootstrap(rng=1)
    >>> boot.counts, boot.interval("p", method="percentile")
    ({'ok': 2000}, (0.61, 0.79))
    """

    fit: Any
    method: str
    _problem: Problem
    _solution: Solution
    _axes: FloatArray | None
    _spreads: FloatArray | None  # the standard deviation of y in the data, then in each replicate
    _n_jobs: int | None

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each replicate, as from ``fit_each``."""
        return self.fits.to_table(self.labels)

    @property
    def se(self) -> dict[str, Any]:
        """The standard deviation of the replicates, by name."""
        errors = [self._get_quantity(label).se for label in self.labels]
        return self._problem.layout.to_dict(np.array(errors))

    def interval(
        self, name: str, level: float = 0.95, method: IntervalMethod | None = None
    ) -> tuple[float, float]:
        """Return a bootstrap confidence interval for one parameter.

        Parameters
        ----------
        name, level
            The parameter, and the confidence level.
        method
            ``"studentized"`` takes the quantiles of (θ* − θ̂) / se* on the parameter's link scale.
            It covers best, and is the default wherever the replicates have standard errors.
            For ``Uniform`` and the location of ``Laplace``, the spread of y takes their place.
            ``"basic"`` reflects the replicates about the estimate, and is the default for any other
            estimate that is an extreme of the data. ``"profile"`` is ``fit.interval``. It is the
            default where a parametric bootstrap cannot be studentized because replicates are on a
            boundary or have no maximum, since their quantiles then cover too rarely.
            ``"percentile"`` takes the replicates' own quantiles, and is the default otherwise.
            ``"bca"`` corrects those for bias and skewness.

        Examples
        --------
        >>> import mlebook as mle
        >>> fit = mle.Exponential().fit([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487])
        >>> [round(limit, 3) for limit in fit.bootstrap(rng=1).interval("rate")]
        [0.005, 0.015]
        """
        return self._get_quantity(name).interval(level, method)

    @computation()
    def derive(self, function: Callable[..., Any]) -> "BootstrapQuantity":
        """Return a function of the parameters, with its ``se``, ``values`` and ``interval``.

        >>> import mlebook as mle
        >>> boot = mle.Binomial().fit(70, trials=100).bootstrap(rng=1)
        >>> odds = boot.derive(lambda p: p / (1 - p))
        >>> [round(limit, 2) for limit in odds.interval(method="percentile")]
        [1.56, 3.76]
        """
        point, derived = self._solution.point, self.fit.derive(function)
        quantity = DerivedQuantity(function, self._problem, point[0], self.fit.likelihood.sources)
        if quantity.size > 1:
            raise ValueError(
                "Bootstrap.derive needs a function that returns one number. Derive each separately."
            )
        theta = self.fits.known
        solution = Solution.create(theta, np.zeros(len(theta)), self._axes)
        solution.point = np.where(np.isnan(theta), point, theta)
        values, errors = propagate(quantity, solution, self._problem.layout, may_be_rough=True)
        values[np.isnan(theta).all(axis=1)] = np.nan
        value, se = np.ravel([derived.value, derived.se]).tolist()
        name, profile = "the derived quantity", derived.interval
        return BootstrapQuantity(
            self, name, quantity, profile, Link(), value, se, values[:, 0], errors[:, 0]
        )

    def summary(self, level: float = 0.95, method: IntervalMethod | None = None) -> pd.DataFrame:
        """Return a row for each parameter. ``missing`` counts the replicates with no estimate.

        >>> import mlebook as mle
        >>> mle.Binomial().fit(70, trials=100).bootstrap(rng=1).summary().round(2)
           estimate    se   low  high  missing     interval
        p       0.7  0.05  0.6  0.78        0  studentized
        """
        rows = []
        for quantity in map(self._get_quantity, self.labels):
            # A mixture with too few rows has NaN, and `interval` gives the reason.
            has_limits = method or regularity.has_enough_rows(self._problem)
            limits = quantity.interval(level, method) if has_limits else (np.nan, np.nan)
            missing_count, kind = np.isnan(quantity.values).sum(), method or quantity.default_method
            rows.append((quantity.value, quantity.se, *limits, missing_count, kind))
        columns = ["estimate", "se", "low", "high", "missing", "interval"]
        return pd.DataFrame(rows, list(self.labels), columns)

    def _get_quantity(self, name: str) -> "BootstrapQuantity":
        j, layout, solution = self._get_index(name), self._problem.layout, self._solution
        link = choose_link(layout.lower[j], layout.upper[j])
        function, profile = partial(np.take, indices=[j], axis=2), partial(self.fit.interval, name)
        value, se = float(solution.theta[0, j]), float(solution.se[0, j])
        replicates = self.fits.known[:, j], self.fits.se[:, j]
        if np.isnan(se) and self._spreads is not None:
            se, replicates = self._spreads[0], (replicates[0], self._spreads[1:])
        return BootstrapQuantity(self, name, function, profile, link, value, se, *replicates)

    @cached_property
    def _has_support_edge(self) -> bool:
        return bool(regularity.find_support_edges(self._problem, self._solution).any())

    @cached_property
    def _jackknife_estimates(self) -> FloatArray:
        """The (blocks, p) estimates without each unit, or without each block of units."""
        problem = self._problem
        problem.term.require_independent("A BCa interval")
        frequencies = np.concatenate(problem.term.get_unit_frequencies())
        if frequencies.sum() < MIN_JACKKNIFE_COUNT:
            raise ValueError(
                f"A BCa interval needs {MIN_JACKKNIFE_COUNT} rows or more; got {frequencies.sum()}."
            )
        units = np.repeat(np.arange(len(frequencies)), frequencies)
        units = np.random.default_rng(0).permutation(units)
        blocks = np.array_split(units, min(len(units), MAX_JACKKNIFE_COUNT))

        def leave_out(part: slice) -> tuple[int, Problem, FloatArray]:
            omitted = [np.bincount(block, minlength=len(frequencies)) for block in blocks[part]]
            term = problem.term.reweight_units(frequencies - np.array(omitted, float))
            return len(omitted), problem.with_term(term), self._solution.point[0]

        tasks = map(leave_out, split_range(len(blocks), choose_chunk_size(problem)))
        parts = run_chunks(batch.estimate_batch, tasks, len(blocks), self._n_jobs)
        return Estimates.concatenate(parts).known

    def get_reference(self, name: str) -> tuple[str, float]:
        return "estimate", self._get_quantity(name).value

    def _format(self) -> tuple[str, pd.DataFrame, str]:
        summary, rows = self.summary(), []
        for value, se, low, high, *others in summary.itertuples(index=False):
            limits = [format_estimate(limit, se)[0] for limit in (low, high)]
            rows.append((*format_estimate(value, se), *limits, *others))
        columns = ["estimate", "std. error", "2.5%", "97.5%", "missing", "interval"]
        table = pd.DataFrame(rows, summary.index, columns)
        title = "Parametric bootstrap" if self.method == "parametric" else "Bootstrap of rows"
        if summary["missing"].any():
            return title, table, "Replicates with no estimate are missing from these figures."
        return title, table.drop(columns="missing"), ""


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapQuantity:
    """One number in a bootstrap: its estimate ``value``, and its replicates ``values``."""

    _bootstrap: Bootstrap
    _name: str
    _function: Callable[[FloatArray], FloatArray]
    _find_profile_limits: Callable[[float], Any]
    _link: Link
    value: float
    _model_se: float
    values: FloatArray
    _replicate_se: FloatArray

    @property
    def se(self) -> float:
        """The standard deviation of the replicates."""
        values = self.values[~np.isnan(self.values)]
        if len(values) < 2:
            return np.nan
        return float(values.std(ddof=1)) if np.isfinite(values).all() else np.inf

    @property
    def default_method(self) -> IntervalMethod:
        """The kind of interval that ``interval`` gives by default."""
        bootstrap = self._bootstrap
        missing_fraction = np.mean(~(self._replicate_se > 0))
        has_se = self._model_se > 0 and missing_fraction <= MAX_MISSING_SE_FRACTION
        if bootstrap._has_support_edge and (bootstrap._spreads is None or not has_se):
            return "basic"
        if has_se:
            return "studentized"
        is_regular = np.mean(bootstrap.fits.status != "ok") <= MAX_MISSING_SE_FRACTION
        return "percentile" if is_regular or bootstrap.method == "rows" else "profile"

    @computation()
    def interval(
        self, level: float = 0.95, method: IntervalMethod | None = None
    ) -> tuple[float, float]:
        """Return the interval, as ``Bootstrap.interval`` does."""
        regularity.check_level(level)
        regularity.require_enough_rows(self._bootstrap._problem, asymptotic=method is not None)
        method, tails = method or self.default_method, np.array([1 - level, 1 + level]) / 2
        if method not in (methods := get_args(IntervalMethod)):
            raise ValueError(f"method must be one of {methods}; got {method!r}.")
        if method == "profile":
            return tuple(np.ravel(self._find_profile_limits(level)).tolist())
        if len(values := self.values[~np.isnan(self.values)].clip(-HUGE, HUGE)) < 2:
            return np.nan, np.nan
        if method == "studentized":
            limits = self._studentize(tails)
        elif method == "basic":
            limits = 2 * self.value - np.quantile(values, tails[::-1])
        elif method == "bca":
            limits = np.quantile(values, self._correct_tails(values, tails))
        else:
            limits = np.quantile(values, tails)
        is_infinite = np.abs(limits) > MIN_INFINITE_LIMIT
        low, high = np.where(is_infinite, np.copysign(np.inf, limits), limits)
        if low == high:
            warn(
                f"The replicates of {self._name} hardly vary, so its bootstrap interval has no "
                "width. That does not make the estimate certain. Use a profile interval."
            )
        return float(low), float(high)

    def _studentize(self, tails: FloatArray) -> FloatArray:
        if not self._model_se > 0:
            raise ValueError(
                f"A studentized interval needs a standard error, but {self._name} has none."
            )
        center, se = apply_link(self._link, self.value, self._model_se)
        replicates, errors = apply_link(self._link, self.values, self._replicate_se)
        differences = replicates - center
        # A replicate on a boundary has no standard error, and counts as extreme on its own side.
        ratios = np.where(self._replicate_se > 0, differences / errors, np.sign(differences) * HUGE)
        # The order statistic at (replicates + 1) × tail gives exact coverage for a pivot.
        quantiles = np.quantile(ratios[~np.isnan(ratios)], tails[::-1], method="weibull")
        return self._link.invert(center - quantiles * se)

    def _correct_tails(self, values: FloatArray, tails: FloatArray) -> FloatArray:
        """Return the BCa tail probabilities (Efron 1987)."""
        without = self._function(self._bootstrap._jackknife_estimates[None])[0, :, 0]
        influence = (without.mean() - without) / np.ptp(without)
        acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)
        bias = ndtri((np.mean(values < self.value) + np.mean(values <= self.value)) / 2)
        corrected = ndtr(bias + (bias + ndtri(tails)) / (1 - acceleration * (bias + ndtri(tails))))
        if np.isnan(corrected).any():
            raise ValueError(
                f"There is no BCa interval for {self._name}. It needs replicates on both sides of "
                "the estimate, and estimates that vary but stay finite as each row is left out."
            )
        return corrected

    def __repr__(self) -> str:
        text = "{} (bootstrap std. error {})".format(*format_estimate(self.value, self.se))
        if missing_count := np.isnan(self.values).sum():
            text += f", without {missing_count} replicates that have no value"
        return text


def run_bootstrap(
    fit: Any,
    problem: Problem,
    solution: Solution,
    replicates: int,
    method: str,
    rng: Seed,
    n_jobs: int | None,
) -> Bootstrap:
    """See `Fit.bootstrap`."""
    regularity.require_model_based(solution, "The bootstrap")
    regularity.require_status(solution, "The bootstrap", "boundary")
    regularity.require_frequencies(problem, "The bootstrap")
    if problem.priors:
        raise ValueError(
            "The bootstrap of a fit with a prior would shrink the estimate twice, and miss its "
            "error. Use fit.interval, or study the estimator with mle.simulate."
        )
    batch.list_headings(problem.layout.labels)
    if method == "parametric":
        design = get_design(problem, "The parametric bootstrap")
        draw: Any = partial(design.simulate, get_estimate(solution)[0])
    elif method == "rows":
        design, draw = problem, partial(_resample_units, problem)
        problem.term.require_independent("Resampling rows")
        if regularity.find_support_edges(problem, solution).any():
            raise ValueError(
                f"Resampling rows fails for {problem.name}, because its support depends on its "
                'parameters and no resample goes beyond the observed y. Use method="parametric".'
            )
        if sum(own.sum() for own in problem.term.get_unit_frequencies()) < 2:
            raise ValueError(
                'Resampling rows needs several of them; got 1. Use method="parametric".'
            )
    else:
        raise ValueError(f"method must be 'parametric' or 'rows'; got {method!r}.")
    max_replicates = MAX_STORED_AXES_SIZE / max(len(problem.free), 1) ** 2
    keeps_axes = isinstance(replicates, int) and replicates <= max_replicates
    # A built-in location that has no standard error is studentized by the spread of y, which gives
    # an exact pivot in a location-scale family.
    term = design.plain_term if method == "parametric" else None
    keeps_spreads = bool(term and (term.family.has_moving_support or term.family.nonsmooth_names))
    work = partial(_refit, start=solution.point[0], keeps_axes=keeps_axes)
    parts = run_replicates(draw, work, replicates, choose_chunk_size(design), rng, n_jobs)
    fits, axes, spreads = zip(*parts, strict=True)
    result = Bootstrap(
        problem.layout.labels,
        Estimates.concatenate(fits),
        fit,
        method,
        problem,
        solution,
        np.concatenate(axes) if keeps_axes else None,
        np.hstack([design.term.data.y.std(), *spreads]) if keeps_spreads else None,
        n_jobs,
    )
    if result.counts.keys() - set(ANSWERED):
        warn(
            f"Some replicates have no estimate: {batch.format_counts(result.counts)}. An estimate "
            "that tends to a limit counts at that limit, and one that is unknown is left out."
        )
    return result


def _resample_units(problem: Problem, count: int, rng: np.random.Generator) -> Problem:
    """Return data sets whose units are drawn with replacement, within each part of a joint fit."""
    pieces = []
    for frequencies in problem.term.get_unit_frequencies():
        total = frequencies.sum()
        if (frequencies == 1).all():  # faster than a multinomial draw
            drawn = rng.integers(total, size=(count, total)) + total * np.arange(count)[:, None]
            pieces.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape))
        else:
            pieces.append(rng.multinomial(total, frequencies / total, count))
    return problem.with_term(problem.term.reweight_units(np.hstack(pieces).astype(float)))


def _refit(problem: Problem, start: FloatArray, keeps_axes: bool) -> tuple[Estimates, Any, Any]:
    solution = batch.solve_batch(problem, start)
    axes = np.where(solution.has_se[:, None], solution.axes, np.nan) if keeps_axes else None
    return Estimates.create(problem, solution), axes, problem.term.data.y.std(axis=1)
