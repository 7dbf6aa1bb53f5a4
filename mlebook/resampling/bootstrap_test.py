"""A likelihood-ratio test that simulates its null distribution, for when χ² does not apply."""

from dataclasses import dataclass, field

import numpy as np

from mlebook.errors import warn
from mlebook.estimation.problem import Problem
from mlebook.inference import regularity
from mlebook.inference.comparison import require_fewer_parameters, require_same_data
from mlebook.inference.hypothesis import HypothesisTest
from mlebook.inference.profile import MIN_IMPROVEMENT
from mlebook.optimize.solution import Solution
from mlebook.resampling import batch
from mlebook.resampling.parallel import choose_chunk_size, run_replicates
from mlebook.resampling.replicates import get_design
from mlebook.typing import AnyArray, FloatArray, Seed

TIE = 1e-6  # statistics closer than this are equal, as many are on a boundary or with counts


@dataclass(frozen=True, repr=False, kw_only=True)
class BootstrapTest(HypothesisTest):
    """A test whose ``pvalue`` has a Monte Carlo standard error, ``pvalue_mce``.

    ``statistics`` holds each replicate's statistic, or NaN if it has none. ``counts`` gives the
    statuses of the ``"full"`` and the ``"reduced"`` fits to the replicates.

    >>> import mlebook as mle
    >>> y = [0, 0, 0, 1, 1, 2, 2, 3, 5, 7]
    >>> test = mle.bootstrap_lr_test(mle.NegativeBinomial().fit(y), mle.Poisson().fit(y), 99, rng=1)
    >>> test.counts["reduced"]
    {'ok': 99}
    """

    pvalue_mce: float
    statistics: FloatArray = field(compare=False)
    counts: dict[str, dict[str, int]] = field(compare=False)


def run_bootstrap_test(
    full: tuple[Problem, Solution],
    reduced: tuple[Problem, Solution],
    replicates: int,
    rng: Seed,
    n_jobs: int | None,
) -> BootstrapTest:
    """See `bootstrap_lr_test`."""
    purpose = "A bootstrap likelihood-ratio test"
    for problem, solution in full, reduced:
        regularity.require_model_based(solution, purpose)
        regularity.require_unpenalized(problem, purpose)
    regularity.require_status(full[1], purpose, "boundary", "no_maximum", "not_identified")
    regularity.require_status(reduced[1], purpose, "boundary")
    require_same_data([full, reduced], purpose)
    df = require_fewer_parameters(full[0], reduced[0])
    gain = full[1].value[0] - reduced[1].value[0]
    if gain < -MIN_IMPROVEMENT:
        raise ValueError(
            f"The reduced fit has the higher log-likelihood, by {-gain:.3g}. Either it is not "
            "nested in the full model, or the full fit is only a local maximum."
        )
    full_design, null_design = get_design(full[0], purpose), get_design(reduced[0], purpose)

    def draw(count: int, rng: np.random.Generator) -> tuple[Problem, Problem]:
        null = null_design.simulate(reduced[1].point[0], count, rng)
        term = full_design.term.with_responses([data.y for data in null.term.datasets])
        return full_design.with_term(term), null

    chunk_size = choose_chunk_size(full_design)
    parts = run_replicates(draw, _compute_statistics, replicates, chunk_size, rng, n_jobs)
    statistics, status = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    statuses = dict(zip(("full", "reduced"), map(batch.count_statuses, status), strict=True))
    return _compute_pvalue(max(2 * float(gain), 0.0), df, statistics, statuses)


def _compute_statistics(problems: tuple[Problem, Problem]) -> tuple[FloatArray, AnyArray]:
    """Return the (m,) statistics, and the (2, m) statuses of the full and the reduced fits."""
    full, reduced = map(batch.solve_batch, problems)
    gain = full.value - reduced.value
    is_known = np.isfinite(gain) & full.has_supremum & reduced.has_supremum
    # The full model includes the reduced one, so its supremum cannot be the lower.
    return np.where(is_known, 2 * gain.clip(0), np.nan), np.stack([full.status, reduced.status])


def _compute_pvalue(
    statistic: float, df: int, statistics: FloatArray, counts: dict[str, dict[str, int]]
) -> BootstrapTest:
    """Find the p-value from the replicates' statistics, and say how accurate it is."""
    replicates, failure_count = len(statistics), int(np.isnan(statistics).sum())
    larger_count = 1 + int((statistics >= statistic - TIE).sum())
    total = 1 + replicates - failure_count
    pvalue = larger_count / total if total > 1 else np.nan
    error = float(np.sqrt(pvalue * (1 - pvalue) / total))
    note = (
        f"Monte Carlo error {error:.2g}, from {replicates} replicates. Full fits: "
        f"{batch.format_counts(counts['full'])}. Reduced fits: "
        f"{batch.format_counts(counts['reduced'])}."
    )
    if larger_count == 1:
        note += " No replicate was as extreme, so the true p-value may be far smaller."
    if failure_count:
        caveat = (
            f"{failure_count} of {replicates} replicates gave no statistic and are left out. Had "
            f"they given one, the p-value would lie between {larger_count / (replicates + 1):.3g} "
            f"and {(larger_count + failure_count) / (replicates + 1):.3g}."
        )
        warn(caveat)
        note += f" {caveat}"
    name = "Bootstrap likelihood-ratio test"
    return BootstrapTest(
        name, statistic, df, pvalue, note, pvalue_mce=error, statistics=statistics, counts=counts
    )
