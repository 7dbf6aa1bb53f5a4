"""A fit as a small table, in text and in HTML, with the status first."""

import textwrap
from collections.abc import Iterator
from html import escape

from mlebook.estimation.hierarchical import HierarchicalTerm
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.term import Term
from mlebook.families.continuous import LogNormalFamily
from mlebook.formatting import format_estimate
from mlebook.optimize.solution import ANSWERED, Solution

MIN_SHOWN_ERROR = 1e-4  # of quadrature; the log-likelihood is printed to three decimals only
MESSAGE_WIDTH = 78  # characters


class FitDisplay:
    """The status, table cells and notes of a fit. `criteria` gives its log-likelihood and AIC."""

    def __init__(self, problem: Problem, solution: Solution, criteria: str) -> None:
        self.status, self.message = solution.status[0], solution.message[0]
        links = _find_link_names(problem.term)
        self.cells = [
            ["", "estimate", "robust s.e." if solution.sandwich else "std. error", "link"]
        ]
        for label, value, se in zip(problem.layout.labels, solution.theta[0], solution.se[0]):
            self.cells.append([label, *format_estimate(value, se), links.get(label, "")])
        if not links:
            self.cells = [row[:-1] for row in self.cells]
        size = f"n = {problem.observation_count[0]:.15g}"
        if solution.sandwich and solution.sandwich.is_clustered:
            size += f" in {solution.sandwich.unit_count} clusters"
        self.notes = [f"{problem.name}, {size}, {criteria}", *_list_model_notes(problem, solution)]

    def format_text(self) -> str:
        """Return the fit as plain text."""
        label_width, *widths = (max(map(len, column)) for column in zip(*self.cells))
        lines = [f"status: {self.status}", *textwrap.wrap(self.message, MESSAGE_WIDTH)]
        for label, *cells in self.cells:
            padded = [label.ljust(label_width), *map(str.rjust, cells, widths)]
            lines.append("  ".join(padded).rstrip())
        return "\n".join(lines + self.notes)

    def format_html(self) -> str:
        """Return the fit as HTML, in which the user's names stay text."""
        (_, *headings), *rows = self.cells
        head = "".join(f'<th scope="col">{text}</th>' for text in ("parameter", *headings))
        body = "".join(
            f'<tr><th scope="row">{escape(label)}</th><td>{"</td><td>".join(cells)}</td></tr>'
            for label, *cells in rows
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f'<div class="mle-fit mle-{self.status} tex2jax_ignore mathjax_ignore">'
            f"<p><strong>status: {self.status}</strong> {escape(self.message)}</p>"
            f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes}</div>"
        )


def _find_link_names(term: Term) -> dict[str, str]:
    """Return the link of each coefficient and of each effect's standard deviation, by label."""
    links: dict[str, str] = {}
    labels = term.layout.labels
    if isinstance(term, RowTerm):
        for predictor in term.model.linear_predictors:
            if term.model.spec.formulas[predictor.name].prefix:
                links |= dict.fromkeys(labels[predictor.indices], predictor.link.name)
    if isinstance(term, HierarchicalTerm):
        sd_labels = labels[term.effects.first_sd_index :]
        for sd_label, j, link in zip(sd_labels, term.effects.indices, term.effects.links):
            links[sd_label] = links.get(labels[j], link.name)
    return links


def _list_model_notes(problem: Problem, solution: Solution) -> Iterator[str]:
    """Yield what a reader must know to interpret the estimates of this kind of model."""
    if not isinstance(term := problem.term, RowTerm):
        return
    if isinstance(term, HierarchicalTerm):
        count, error = len(term.model.group_levels), max(term.quadrature.error, MIN_SHOWN_ERROR)
        yield (
            f"{count} {'group' if count == 1 else 'groups'}; {term.quadrature.node_counts[0]} "
            f"quadrature nodes for each effect give the log-likelihood to about {error:.0e}."
        )
    if isinstance(term.family, LogNormalFamily) and (curve := term.model.spec.functions.get("mu")):
        yield f"The curve gives the {'median of y' if curve.link == 'log' else 'mean of log y'}."
    if solution.status[0] in ANSWERED:
        fractions = term.compute_observed_fractions(problem.expand(solution.point[:, None]))
        if fractions:
            texts = [f"{name} {value:.3g}" for name, value in fractions.items()]
            yield f"Fractions of the observed rows: {', '.join(texts)}."
