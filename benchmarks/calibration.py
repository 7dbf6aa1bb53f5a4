"""Measure the coverage of default intervals and the size of tests, on data from true models.

Run `python -m benchmarks.calibration --help`. The results are in docs/calibration.md.
"""

import argparse
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

import mlebook as mle

ALPHA = 0.05
MAX_ERROR_RATE = 0.10  # of a 95% interval or a 5% test; a higher rate is printed in bold
MIN_ANSWER_COUNT = 10  # data sets with an answer, below which no rate is printed
BOOTSTRAP_REPLICATE_COUNT = 39  # the fewest whose extremes give a 95% interval
LONG_ROW_COUNT = 10_000  # at this size, the bootstrap is measured by the warp-speed method
MIN_DATASET_COUNT = 100  # before a rate can stop early
MAX_LONG_DATASET_COUNT = 200  # at LONG_ROW_COUNT
MISS_FACTOR = 2.5  # a rate that misses the target may use this many times the usual data sets
ROUND_SIZE = 25  # data sets between the decisions to stop measuring a rate
STOPPING_Z = 1.645  # standard errors by which a rate must be under MAX_ERROR_RATE to stop early
COLUMNS = ("profile", "band", "sandwich", "bootstrap", "LR", "score", "Wald", "deviance")
TESTS = {"LR": mle.lr_test, "score": mle.score_test, "Wald": mle.wald_test}
GROUP_COUNT = 30


@dataclass(frozen=True)
class Case:
    """A true model. A regression has `column_count` standard normal predictors."""

    name: str
    model: mle.Model
    truth: dict[str, Any]
    data: dict[str, Any] = field(default_factory=dict)
    column_count: int = 0
    row_counts: tuple[int, ...] = (10, 100, LONG_ROW_COUNT)
    max_dataset_count: int = 400

    def build_design(self, row_count: int) -> dict[str, Any]:
        """Return the data other than y, which all the replicates share."""
        X = np.random.default_rng(0).normal(size=(row_count, self.column_count))
        return self.data | ({"X": X} if self.column_count else {})

    def draw(self, row_count: int, rng: np.random.Generator, design: dict[str, Any]) -> Any:
        """Return one simulated y. Categories keep any level that does not occur."""
        y = self.model.sample(row_count, rng=rng, **self.truth, **design)
        return pd.Categorical(y, list(self.truth)) if self.name == "Categorical" else y

    def fit_example(self, model: mle.Model) -> mle.Fit:
        """Return a model's fit to a large data set."""
        design = self.build_design(1000)
        return model.fit(self.draw(1000, np.random.default_rng(0), design), **design)

    @cached_property
    def true_values(self) -> dict[str, float]:
        """The true value for each label of a fit, in which a vector has several."""
        example = self.fit_example(self.model)
        values = np.hstack([self.truth[name] for name in example.params])
        return dict(zip(example.labels, values.tolist(), strict=True))

    @cached_property
    def new_row(self) -> dict[str, Any]:
        """The keywords for the row at which the band is measured."""
        return {"X": np.ones((1, self.column_count))} if self.column_count else {}

    @cached_property
    def true_mean(self) -> float:
        """The mean at `new_row`."""
        true_fit = self.fit_example(self.model.fix(**self.truth))
        return float(true_fit.predict(**self.new_row)["mean"].iloc[0])

    def choose_labels(self, dataset_index: int) -> dict[str, str]:
        """Return a label to test for each parameter. Slopes take turns, and so do components."""
        groups = defaultdict(list)
        for label in self.true_values:
            groups[re.sub(r"\d+", "", label)].append(label)
        return {name: labels[dataset_index % len(labels)] for name, labels in groups.items()}


def list_cases() -> Iterator[Case]:
    """Yield each built-in model, then regressions with many columns.

    Sizes other than 10, 100 and 10,000 are the first at which a small-sample rule stops applying.
    """
    with_limit = (10, 30, 100, LONG_ROW_COUNT)
    yield Case("Bernoulli", mle.Bernoulli(), {"p": 0.3})
    yield Case("Binomial", mle.Binomial(), {"p": 0.3}, {"trials": 10})
    truth: dict[str, Any] = {"p": 0.3, "size": 5}
    yield Case("BetaBinomial", mle.BetaBinomial(), truth, {"trials": 10}, max_dataset_count=200)
    yield Case("Categorical", mle.Categorical(), {"a": 0.5, "b": 0.3, "c": 0.2})
    yield Case("Poisson", mle.Poisson(), {"rate": 3})
    yield Case("NegativeBinomial", mle.NegativeBinomial(), {"mean": 4, "size": 2})
    yield Case("ZeroInflated", mle.ZeroInflated(mle.Poisson()), {"rate": 4, "zero": 0.3})
    yield Case("Normal", mle.Normal(), {"mu": 1, "sigma": 2}, row_counts=with_limit)
    yield Case("LogNormal", mle.LogNormal(), {"mu": 1, "sigma": 0.5})
    yield Case("Exponential", mle.Exponential(), {"rate": 2})
    yield Case("Gamma", mle.Gamma(), {"shape": 2, "scale": 3}, row_counts=with_limit)
    yield Case("Weibull", mle.Weibull(), {"scale": 3, "shape": 1.5})
    yield Case("Beta", mle.Beta(), {"a": 2, "b": 5}, row_counts=(10, 20, 100, LONG_ROW_COUNT))
    yield Case("Uniform", mle.Uniform(), {"lower": 1, "upper": 3})
    yield Case("Laplace", mle.Laplace(), {"loc": 1, "scale": 2})
    yield Case("Cauchy", mle.Cauchy(), {"loc": 1, "scale": 2})
    yield Case("StudentT", mle.StudentT(), {"df": 5, "loc": 1, "scale": 2}, max_dataset_count=100)
    yield Case("GEV", mle.GEV(), {"loc": 1, "scale": 2, "shape": 0.1}, max_dataset_count=100)
    truth = {"weights": [0.4, 0.6], "covariances": [1, 1], "means": [0, 5]}
    sizes: tuple[int, ...] = (10, 40, 100, LONG_ROW_COUNT)
    yield Case("GaussianMixture", mle.GaussianMixture(2), truth, {}, 0, sizes, 50)
    for column_count, sizes in (1, (10, 100, LONG_ROW_COUNT)), (20, (100,)):
        slopes = {f"x{j + 1}": 0.5 / column_count**0.5 for j in range(column_count)}
        binary_sizes = tuple(sorted([*sizes, 7 * (column_count + 1)]))
        regressions = {
            "Linear": (mle.LinearRegression(), {"sigma": 1, "intercept": 0}, sizes),
            "Logistic": (mle.LogisticRegression(), {"intercept": 0}, sizes),
            "Probit": (mle.ProbitRegression(), {"intercept": 0}, binary_sizes),
            "Poisson": (mle.PoissonRegression(), {"intercept": 1}, sizes),
        }
        for name, (model, truth, row_counts) in regressions.items():
            label = f"{name} regression" + f", {column_count} columns" * (column_count > 1)
            yield Case(label, model, truth | slopes, {}, column_count, row_counts)


def is_missed(limits: Any, value: float) -> bool | None:
    """Return whether an interval excludes the value, or None if a limit is NaN."""
    low, high = limits
    return None if np.isnan([low, high]).any() else not low <= value <= high


@dataclass
class Trial:
    """The fit to one simulated data set. Its robust fit and bootstrap serve every parameter."""

    case: Case
    fit: mle.Fit
    seed: int

    @cached_property
    def robust(self) -> mle.Fit:
        """The fit with the sandwich covariance."""
        return self.fit.robust()

    @cached_property
    def bootstrap(self) -> mle.Bootstrap:
        """The parametric bootstrap."""
        count = 2 if self.fit.n == LONG_ROW_COUNT else BOOTSTRAP_REPLICATE_COUNT
        return self.fit.bootstrap(count, rng=self.seed)

    def measure(self, column: str, label: str) -> Any:
        """Return whether a procedure excludes the truth, or None if it gives no answer."""
        case, fit, value = self.case, self.fit, self.case.true_values[label]
        try:
            if column == "band":
                return is_missed(fit.predict(**case.new_row).iloc[0, 1:], case.true_mean)
            if column == "deviance":
                return fit.deviance().pvalue < ALPHA
            if column in TESTS:
                null: dict[str, Any] = {label: value}
                return TESTS[column](fit, **null).pvalue < ALPHA
            if column == "bootstrap" and fit.n == LONG_ROW_COUNT:
                return self.compute_pivots(label)
            source = {"profile": "fit", "sandwich": "robust", "bootstrap": "bootstrap"}[column]
            return is_missed(getattr(self, source).interval(label), value)
        except ValueError:  # the procedure is refused for this fit
            return None

    def compute_pivots(self, label: str) -> Any:
        """Return the error of the estimate, then those of its replicates, in standard errors."""
        own, table = self.fit.summary(method="wald").loc[label], self.bootstrap.estimates
        errors = np.r_[own.estimate - self.case.true_values[label], table[label] - own.estimate]
        return errors / np.nan_to_num(np.r_[own.se, table[f"{label}_se"]], nan=1)


def list_errors(outcomes: list[Any]) -> Any:
    """Return a mask of the errors among the answers. Pivots are judged by pooled replicates."""
    answers = np.array([outcome for outcome in outcomes if outcome is not None])
    if answers.ndim == 1:
        return answers
    low, high = np.quantile(answers[:, 1:], [ALPHA / 2, 1 - ALPHA / 2], method="weibull")
    return (answers[:, 0] < low) | (answers[:, 0] > high)


def is_settled(outcomes: list[Any], max_count: int) -> bool:
    """Return whether to stop measuring a rate, which may use about `max_count` data sets."""
    errors = list_errors(outcomes)
    if not len(errors):  # the procedure is refused throughout
        return len(outcomes) > 0
    if errors.mean() > MAX_ERROR_RATE:
        return len(outcomes) >= MISS_FACTOR * max_count
    error = np.sqrt(MAX_ERROR_RATE * (1 - MAX_ERROR_RATE) / len(errors))
    is_clear = errors.mean() + STOPPING_Z * error < MAX_ERROR_RATE
    return len(outcomes) >= (min(MIN_DATASET_COUNT, max_count) if is_clear else max_count)


def format_cell(column: str, parameters: list[list[Any]]) -> str:
    """Return the worst parameter's percentage, its data sets, and the percentage answered."""
    answered = [own for own in parameters if len(list_errors(own)) >= MIN_ANSWER_COUNT]
    if not answered:
        return "–"
    outcomes = max(answered, key=lambda own: list_errors(own).mean())
    errors = list_errors(outcomes)
    rate, fraction = errors.mean(), len(errors) / len(outcomes)
    text = f"{100 * (rate if column in (*TESTS, 'deviance') else 1 - rate):.1f}"
    text = f"**{text}**" if rate > MAX_ERROR_RATE else text
    return f"{text}<sub>{len(outcomes)}</sub>" + f" [{100 * fraction:.0f}]" * bool(fraction < 0.98)


def measure_case(case: Case, row_count: int, columns: list[str], scale: float) -> list[str]:
    """Return a cell for each column, simulating until each rate is settled."""
    design, parameters = case.build_design(row_count), list(case.choose_labels(0))
    outcomes: dict[tuple[str, str], list[Any]] = {
        (column, parameter): []
        for column in columns
        for parameter in (parameters[:1] if column in ("band", "deviance") else parameters)
    }
    max_count = case.max_dataset_count
    max_count = min(max_count, MAX_LONG_DATASET_COUNT) if row_count == LONG_ROW_COUNT else max_count
    max_count = round(scale * max_count)
    while pending := [key for key, own in outcomes.items() if not is_settled(own, max_count)]:
        first = len(outcomes[pending[0]])
        for index in range(first, first + ROUND_SIZE):
            y = case.draw(row_count, np.random.default_rng([row_count, index]), design)
            trial, labels = (
                Trial(case, case.model.fit(y, **design), index),
                case.choose_labels(index),
            )
            for column, parameter in pending:
                outcomes[column, parameter].append(trial.measure(column, labels[parameter]))
    return [
        format_cell(column, [own for key, own in outcomes.items() if key[0] == column])
        for column in columns
    ]


def run_built_in_study(
    names: list[str], row_counts: list[int], columns: list[str], scale: float
) -> None:
    """Print a Markdown table with a row for each model and number of rows."""
    cases = [case for case in list_cases() if case.name in names or not names]
    if cases:
        print(
            "| model | rows |", " | ".join(columns), "|\n|---" + "|---:" * (len(columns) + 1) + "|"
        )
    for case in cases:
        for row_count in case.row_counts:
            if row_count in row_counts or not row_counts:
                cells = measure_case(case, row_count, columns, scale)
                print(f"| {case.name} | {row_count:,} |", " | ".join(cells), "|", flush=True)


def fit_logistic_groups(rng: np.random.Generator) -> tuple[mle.Fit, str, float]:
    """Simulate 20 binary rows in each group. Return the fit, a fixed effect and its true value."""
    group = np.arange(GROUP_COUNT).repeat(20)
    x = rng.normal(size=len(group)) + rng.normal(size=GROUP_COUNT)[group]
    p = expit(-0.3 + 0.7 * x + rng.normal(size=GROUP_COUNT)[group])
    table = pd.DataFrame({"group": group, "x": x, "y": rng.binomial(1, p)})
    model = mle.Bernoulli().add_formulas(p="x").add_random_effects("p_intercept", by="group")
    return model.fit(table, y="y"), "p_x", 0.7


def compute_choice_logpmf(y: Any, reward: Any, alpha: Any, beta: Any) -> list[Any]:
    """Return each choice's log-probability for a learner who tracks the values of two options."""
    values, terms = [0.5, 0.5], []
    for choice, outcome in zip(y.astype(int), reward):
        terms.append(log_expit(beta * (values[choice] - values[1 - choice])))
        values[choice] = values[choice] + alpha * (outcome - values[choice])
    return terms


def fit_learner_groups(rng: np.random.Generator) -> tuple[mle.Fit, str, float]:
    """Simulate 60 choices by each learner. Return the fit, a fixed effect and its true value."""
    subjects, values, trials = np.arange(GROUP_COUNT), np.full((GROUP_COUNT, 2), 0.5), []
    alpha = expit(np.log(0.3 / 0.7) + 0.7 * rng.normal(size=GROUP_COUNT))
    for trial in range(60):
        choice = rng.binomial(1, expit(4 * (values[:, 1] - values[:, 0])))
        reward = rng.binomial(1, np.where(choice == trial // 20 % 2, 0.8, 0.2))
        values[subjects, choice] += alpha * (reward - values[subjects, choice])
        trials.append(np.column_stack([subjects, choice, reward]))
    table = pd.DataFrame(np.vstack(trials), columns=["subject", "choice", "reward"])
    model = mle.Model(
        compute_choice_logpmf,
        independent=False,
        alpha=mle.Parameter(0.5, lower=0, upper=1),
        beta=mle.Parameter(2.0, lower=0),
    )
    return model.add_random_effects("alpha", by="subject").fit(table, y="choice"), "alpha", 0.3


# Each study of random effects, with its number of data sets.
GROUP_STUDIES = {
    "logistic-groups": (fit_logistic_groups, 1000),
    "learner-groups": (fit_learner_groups, 200),
}


def run_group_study(name: str, scale: float) -> None:
    """Print the coverage of a fixed effect's profile interval. No interval counts as a miss."""
    fit_groups, full_count = GROUP_STUDIES[name]
    replicate_count, covered_count, missing_count = round(scale * full_count), 0, 0
    for seed in range(replicate_count):
        fit, label, value = fit_groups(np.random.default_rng(seed))
        try:
            outcome = is_missed(fit.interval(label), value)
        except ValueError:
            outcome = None
        covered_count += outcome is False
        missing_count += outcome is None
        if (count := seed + 1) % 50 == 0 or count == replicate_count:
            coverage = covered_count / count
            error = np.sqrt(coverage * (1 - coverage) / count)
            print(
                f"{name}: {count} data sets, coverage {coverage:.1%} ± {error:.1%}, "
                f"{missing_count} with no interval",
                flush=True,
            )


def main() -> None:
    """Run the studies that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [case.name for case in list_cases()] + [*GROUP_STUDIES]
    parser.add_argument("names", nargs="*", help=f"any of: {'; '.join(choices)} (default: all)")
    parser.add_argument("--rows", type=int, nargs="+", default=[], help="only these sizes")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the most data sets")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in choices]:
        parser.error(f"unknown study {unknown[0]!r}")
    warnings.simplefilter("ignore", mle.FitWarning)
    run_built_in_study(arguments.names, arguments.rows, arguments.columns, arguments.scale)
    for name in GROUP_STUDIES:
        if name in arguments.names or not arguments.names:
            run_group_study(name, arguments.scale)


if __name__ == "__main__":
    main()
