"""Simulation studies: how an estimator behaves when the truth is known (chapters 6 and 16)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlebook.estimation.problem import Problem
from mlebook.families.composite import MixtureFamily
from mlebook.formatting import format_with_error
from mlebook.inference import intervals, regularity
from mlebook.inference.delta_method import propagate
from mlebook.inference.derived import DerivedQuantity
from mlebook.inference.derived_profile import find_derived_limits
from mlebook.inference.profile import find_parameter_limits
from mlebook.inference.sandwich import compute_sandwich
from mlebook.objectives.spec import ModelSpec
from mlebook.optimize.solution import ANSWERED, Solution
from mlebook.progress import computation
from mlebook.resampling import batch, sources
from mlebook.resampling.batch import Estimates
from mlebook.resampling.parallel import choose_chunk_size, run_replicates
from mlebook.resampling.replicates import Replicates
from mlebook.typing import FloatArray, Seed

INTERVAL_METHODS = ("wald", "profile", "sandwich")
MEASURES = {"bias": "bias", "spread": "spread", "mean_se": "mean std. error", "rmse": "RMSE"}


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Replicates):
    """The result of ``mle.simulate``: ``counts`` of each status, ``estimates`` and a ``summary``.

    >>> import mlebook as mle
    >>> mle.simulate(mle.Poisson(), {"rate": 4}, n=25, replicates=500, rng=1).counts
    {'ok': 500}
    """

    _title: str
    level: float
    _truth: FloatArray  # (r,), NaN where unknown
    _limits: dict[str, FloatArray]  # (replicates, r, 2) for each method

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each replicate, as from ``fit_each``, with limits such as ``mu_wald_low``."""
        columns = [c for limits in self._limits.values() for c in limits.reshape(len(limits), -1).T]
        names = _list_limit_columns(self.labels, self._limits)
        return self.fits.to_table(self.labels, others=dict(zip(names, columns, strict=True)))

    @computation()
    def summary(self) -> pd.DataFrame:
        """Return a row for each quantity. Columns ending in ``_mce`` are Monte Carlo errors.

        ``mean``, ``bias``, ``spread`` (the standard deviation) and ``rmse`` use the finite
        estimates, and ``no_estimate`` counts the rest. Likewise for ``mean_se`` and ``no_se``.
        ``coverage_wald`` is a fraction of *all* replicates: the ``no_interval_wald`` that give no
        interval count as misses. The other methods have such columns too.

        >>> import mlebook as mle
        >>> study = mle.simulate(mle.Poisson(), {"rate": 4}, n=25, rng=1)
        >>> study.summary()[["truth", "spread", "mean_se", "no_estimate"]].round(1)
              truth  spread  mean_se  no_estimate
        rate    4.0     0.4      0.4            0
        """
        return pd.DataFrame([*map(self._measure, range(len(self.labels)))], list(self.labels))

    def _measure(self, j: int) -> dict[str, float]:
        truth, estimates, errors = self._truth[j], self.fits.known[:, j], self.fits.se[:, j]
        values, se = estimates[np.isfinite(estimates)], errors[np.isfinite(errors)]
        mean, mean_mce = _compute_mean(values)
        row = {"truth": truth, "mean": mean, "bias": mean - truth, "bias_mce": mean_mce}
        # The error of a variance comes from the fourth moment, so heavy tails are allowed for.
        squares = np.divide(len(values), len(values) - 1) * (values - mean) ** 2
        row["spread"], row["spread_mce"] = _compute_root_mean(squares)
        row["mean_se"], row["mean_se_mce"] = _compute_mean(se)
        row["rmse"], row["rmse_mce"] = _compute_root_mean((values - truth) ** 2)
        for method, limits in self._limits.items():
            low, high = limits[:, j].T
            is_covered = np.where(np.isnan(truth), np.nan, (low <= truth) & (truth <= high))
            row[f"coverage_{method}"], row[f"coverage_{method}_mce"] = _compute_mean(is_covered)
        row |= {"no_estimate": len(estimates) - len(values), "no_se": len(estimates) - len(se)}
        for method, limits in self._limits.items():
            row[f"no_interval_{method}"] = int(np.isnan(limits[:, j]).any(axis=1).sum())
        return row

    def get_reference(self, name: str) -> tuple[str, float]:
        return "truth", float(self._truth[self._get_index(name)])

    def _format(self) -> tuple[str, pd.DataFrame, str]:
        summary = self.summary()
        names = {method: method.replace("wald", "Wald") for method in self._limits}
        rows = {"truth": [f"{value:.6g}" for value in summary["truth"]]}
        measures = MEASURES | {f"coverage_{m}": f"coverage, {names[m]}" for m in names}
        for key, text in measures.items():
            rows[text] = [*map(format_with_error, summary[key], summary[f"{key}_mce"])]
        missing = {"no_estimate": "no finite estimate", "no_se": "no std. error"}
        missing |= {f"no_interval_{m}": f"no {names[m]} interval" for m in names}
        counts = {missing[key]: [*map(str, summary[key])] for key in missing if summary[key].any()}
        notes = f"± one Monte Carlo standard error. Intervals aim at {100 * self.level:g}%."
        notes += " Averages use the finite values, and no interval counts as a miss." * bool(counts)
        table = pd.DataFrame.from_dict(rows | counts, "index", columns=list(self.labels))
        return f"Simulation of {self._title}", table, notes


def _list_limit_columns(labels: Sequence[str], methods: Iterable[str]) -> list[str]:
    cells = product(methods, labels, ("low", "high"))
    return [f"{label}_{method}_{end}" for method, label, end in cells]


def _compute_mean(values: FloatArray) -> tuple[float, float]:
    """Return a mean and its standard error."""
    if len(values) < 2:
        return (values[0] if len(values) else np.nan), np.nan
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def _compute_root_mean(squares: FloatArray) -> tuple[float, float]:
    """Return the root of a mean, and its standard error by the delta method."""
    mean, error = _compute_mean(squares)
    return np.sqrt(mean), error / (2 * np.sqrt(mean)) if mean else 0.0


class Analysis(NamedTuple):
    """What is computed from each simulated data set."""

    derived: Mapping[str, Callable[..., Any]]
    methods: tuple[str, ...]
    level: float
    asymptotic: bool


def run_simulation(
    spec: ModelSpec,
    truth: Mapping[str, Any],
    rows: Any,
    source: Any,
    data: Mapping[str, Any],
    analysis: Analysis,
    replicates: int,
    rng: Seed,
    n_jobs: int | None,
) -> Simulation:
    """See `simulate`. A `source` is a `ModelSpec` or a function."""
    if unknown := [method for method in analysis.methods if method not in INTERVAL_METHODS]:
        raise ValueError(
            f"intervals must be among {', '.join(INTERVAL_METHODS)}; got {unknown[0]!r}."
        )
    if clashes := {"n", "level", "source", "replicates"} & {*spec.data_names}:
        raise ValueError(f"simulate has its own use for {min(clashes)}=. Rename those data.")
    derived_names = analysis.derived.keys() - spec.declarations.keys()
    values = {name: value for name, value in truth.items() if name not in derived_names}
    if source is None:
        design, theta = sources.read_design(spec, rows, data, values)
        draw: sources.Source = partial(design.simulate, theta)
    elif isinstance(source, ModelSpec):
        draw = sources.create_model_source(spec, source, rows, data)
    else:
        draw = sources.create_function_source(spec, source, sources.count_rows(rows, data), data)
    example = draw(1, np.random.default_rng(0))
    layout, labels = example.layout, (*example.layout.labels, *analysis.derived)
    if not layout.labels:
        raise ValueError(f"{spec.name} has nothing to estimate. Did you mean it as the source?")
    batch.list_headings(labels, _list_limit_columns(labels, analysis.methods))
    batch.validate_function([example])
    theta = theta if source is None else layout.pack_partial(values)
    if layout.constraint_count and np.ndim(values.get("means", 0)):
        _require_sorted_components(values["means"])
    point = np.where(np.isnan(theta), layout.start, theta)
    quantities = [DerivedQuantity(derive, example, point) for derive in analysis.derived.values()]
    if any(quantity.size > 1 for quantity in quantities):
        raise ValueError("Each function in derived= must return one number.")
    targets = [
        truth.get(name, quantity(theta[None, None])[0, 0, 0])
        for name, quantity in zip(analysis.derived, quantities)
    ]
    if "sandwich" in analysis.methods:
        example.term.require_independent("The sandwich")
    # Only a mixture's labels need the truth as a start. Any other fit must not depend on it.
    is_mixture = layout.constraint_count or isinstance(example.term.family, MixtureFamily)
    start = point if is_mixture and not np.isnan(theta).any() else None
    work = partial(_analyze, analysis, quantities, start)
    parts = run_replicates(draw, work, replicates, choose_chunk_size(example), rng, n_jobs)
    fits = Estimates.concatenate([fits for fits, _ in parts])
    limits = {name: np.concatenate([own[name] for _, own in parts]) for name in analysis.methods}
    title = f"{spec.name}, n = {example.term.data.row_count}"
    return Simulation(labels, fits, title, analysis.level, np.append(theta, targets), limits)


def _require_sorted_components(means: Any) -> None:
    """Refuse a mixture's truth in another order than its estimates, which would look like bias."""
    if (np.diff(np.reshape(means, (len(means), -1))[:, 0]) < 0).any():
        raise ValueError(
            f"List the true components as a fit does, in increasing order of mean; got {means}."
        )


def _analyze(
    analysis: Analysis,
    quantities: list[DerivedQuantity],
    start: FloatArray | None,
    problem: Problem,
) -> tuple[Estimates, dict[str, FloatArray]]:
    """Return the fits to a batch, and their (m, r, 2) limits by each method."""
    solution = batch.solve_batch(problem, start)
    derived = [propagate(quantity, solution, problem.layout) for quantity in quantities]
    theta, se = map(np.hstack, zip((solution.theta, solution.se), *derived, strict=True))
    fits = Estimates.create(problem, solution)._replace(theta=theta, se=se)
    limits = {method: np.full((*theta.shape, 2), np.nan) for method in analysis.methods}
    if len(solved := np.flatnonzero(~solution.has_status(batch.INVALID, "not_converged"))):
        problem, solution = problem.take(solved), solution.take(solved)
        problem = problem.with_term(problem.term.replace_unused_rows())
        for method in analysis.methods:
            limits[method][solved] = _compute_limits(
                problem, solution, quantities, method, analysis
            )
    return fits, limits


def _compute_limits(
    problem: Problem,
    solution: Solution,
    quantities: list[DerivedQuantity],
    method: str,
    analysis: Analysis,
) -> FloatArray:
    """Return the (m, r, 2) limits of the parameters and then the derived quantities."""
    if method == "sandwich":
        solution = compute_sandwich(problem, solution, problem.term.get_unit_codes())[0]
        solution.has_se = solution.has_se & solution.has_status(*ANSWERED)[:, None]
    cutoffs = regularity.compute_cutoffs(problem, solution, analysis.level, analysis.asymptotic)
    if method == "profile":
        regularity.require_wilks(problem, solution, "A profile interval")
        own = find_parameter_limits(problem, solution, np.arange(len(problem.free)), cutoffs).limit
        derived = [find_derived_limits(problem, solution, q, cutoffs).limit for q in quantities]
    else:
        own = intervals.compute_parameter_wald_limits(problem, solution, cutoffs)
        derived = [
            intervals.compute_derived_wald_limits(problem, solution, q, cutoffs) for q in quantities
        ]
    return np.hstack([own, *derived])
