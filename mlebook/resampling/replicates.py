"""What the bootstrap and a simulation study share: many estimates, each with its status."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from textwrap import fill

import pandas as pd

from mlebook.errors import suggest_name
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.inference import regularity
from mlebook.inference.comparison import list_terms
from mlebook.resampling.batch import Estimates, count_statuses, format_counts
from mlebook.typing import FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class Replicates(ABC):
    """Fits to many data sets. It prints as a table, with the count of each status first."""

    labels: tuple[str, ...]  # the quantities that were estimated
    fits: Estimates

    @property
    def counts(self) -> dict[str, int]:
        """How many replicates ended with each status."""
        return count_statuses(self.fits.status)

    def values(self, name: str) -> FloatArray:
        """Return one quantity in every replicate: its estimate, the limit it tends to, or NaN."""
        return self.fits.known[:, self._get_index(name)]

    def _get_index(self, name: str) -> int:
        if name not in self.labels:
            raise ValueError(f"There is no quantity {name!r}. {suggest_name(name, self.labels)}")
        return self.labels.index(name)

    @abstractmethod
    def get_reference(self, name: str) -> tuple[str, float]:
        """Return a quantity's reference, "truth" or "estimate", and its value."""

    @abstractmethod
    def _format(self) -> tuple[str, pd.DataFrame, str]:
        """Return a title, a table of text, and notes."""

    def __repr__(self) -> str:
        title, table, notes = self._format()
        heading = fill(f"{title}: {format_counts(self.counts)}", 78)
        return "\n".join([heading, table.to_string(), fill(notes, 78)]).rstrip()

    def _repr_html_(self) -> str:
        title, table, notes = self._format()
        return (
            '<div class="mle-fit tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(title)}:</strong> {format_counts(self.counts)}</p>"
            f"{table.to_html(border=0)}<p>{escape(notes)}</p></div>"
        )


def get_design(problem: Problem, purpose: str) -> Problem:
    """Return the problem whose responses a simulation from a fit replaces."""
    regularity.require_frequencies(problem, purpose)
    if any(isinstance(term, RowTerm) and term.is_censored for term in list_terms(problem)):
        raise ValueError(
            f"{purpose} cannot imitate censored data, because the model does not say how rows come "
            'to be censored. Use fit.bootstrap(method="rows"), or mle.simulate with a source=.'
        )
    return problem.with_term(problem.term.expand_weights(purpose))
