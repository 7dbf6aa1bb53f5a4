"""The Gaussian mixture as a term: its parameters, validation, sampling and units."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.validation import Violation, raise_violations, read_dataset
from mlebook.errors import DataError, join_words
from mlebook.estimation.gaussian_mixture import components
from mlebook.estimation.gaussian_mixture.components import compute_whitener, join_point, split_point
from mlebook.estimation.gaussian_mixture.search import find_maximum, get_columns, select_components
from mlebook.estimation.term import DirectFamily, DirectTerm
from mlebook.optimize.linalg import get_diagonal
from mlebook.optimize.solution import Solution
from mlebook.parameters import Layout, Parameter
from mlebook.typing import EPSILON, BoolArray, FloatArray, take_problems

MIN_RANGE, MAX_RANGE = 1e-60, 1e70  # of a column; the variance of a variance has its fourth power
MAX_PARAMETER_COUNT = 5000  # their covariance matrix then takes 200 MB
CONSTRAINT_TOLERANCE = 1e-6  # in the weights' sum and in symmetry, for values typed by hand


def _describe_impossible(fixed: FloatArray, d: int) -> str:
    """Return the constraint that (p,) fixed values break, or "" if they break none."""
    weights, means, covariances = split_point(fixed, d)
    remainder, first_means = 1 - np.nansum(weights), means[weights != 0, 0]
    if remainder < -CONSTRAINT_TOLERANCE or abs(weights.sum() - 1) > CONSTRAINT_TOLERANCE:
        return f"weights must sum to 1, but the fixed ones sum to {1 - remainder:.9g}"
    if (first_means < np.fmax.accumulate(first_means)).any():
        return "the first coordinates of the means must be in ascending order"
    is_complete = ~np.isnan(covariances).any(axis=(1, 2))
    is_indefinite = np.isnan(compute_whitener(covariances)[is_complete]).any()
    is_asymmetric = np.abs(covariances - covariances.mT) > CONSTRAINT_TOLERANCE * abs(covariances)
    if is_indefinite or is_asymmetric.any() or (get_diagonal(covariances) <= 0).any():
        return "each of the covariances must be symmetric and positive definite"
    return ""


@dataclass(frozen=True, eq=False)
class GaussianMixtureTerm(DirectTerm):
    """Rows of d columns from a mixture of k normal distributions."""

    column_names: dict[str, Any]

    def satisfies_constraints(self, theta: FloatArray) -> BoolArray:
        """Return whether the weights sum to 1 and the covariances are symmetric."""
        weights, _, covariances = self.layout.unpack(theta).values()
        sd = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))[..., None]
        asymmetry = (np.abs(covariances - covariances.mT) / (sd * sd.mT)).max(axis=(-3, -2, -1))
        return np.maximum(asymmetry, np.abs(weights.sum(axis=-1) - 1)) < CONSTRAINT_TOLERANCE

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        rows = components.run_e_step(theta, get_columns(self.data)[:, None])[0]
        rows -= np.log(theta[..., : self.layout.shapes["weights"][0]].sum(axis=-1, keepdims=True))
        return np.where(self.satisfies_constraints(theta)[..., None], rows, np.nan)

    def compute_responsibilities(self, theta: FloatArray) -> FloatArray:
        """Return the (n, k) posterior probabilities of the components at a (p,) point."""
        responsibilities = components.run_e_step(theta, get_columns(self.data)[0])[1]
        is_negligible = responsibilities <= np.exp(components.MIN_LOG_RATIO + 1)
        return np.where(is_negligible, 0, responsibilities).T

    def list_violations(self) -> Iterator[Violation]:
        yield from super().list_violations()
        y = self.data.y
        ranges = np.ptp(get_columns(self.data), axis=2).reshape(len(y), 1, *y.shape[2:])
        is_extreme = (ranges > MAX_RANGE) | ((ranges > 0) & (ranges < MIN_RANGE))
        rule = f"be in units that give each column a range from {MIN_RANGE:g} to {MAX_RANGE:g}"
        yield Violation("y", rule, np.broadcast_to(is_extreme, y.shape))

    def validate(self, fixed: FloatArray) -> None:
        raise_violations(self.data, self.list_violations(), self.column_names)

    def solve(
        self, fixed: FloatArray, start: FloatArray | None, *, lists_maxima: bool = False
    ) -> Solution:
        m = max(self.data.dataset_count, len(fixed), 1 if start is None else len(start))
        solution = Solution.create(np.zeros((m, fixed.shape[1])), np.zeros(m))
        for i in np.arange(m)[:, None]:
            nearby = None if start is None else take_problems(start, i)[0]
            own = take_problems(fixed, i)[0]
            solution.put(i, self.take(i).solve_single(own, nearby, lists_maxima))
        return solution

    def solve_single(
        self, fixed: FloatArray, start: FloatArray | None, lists_maxima: bool
    ) -> Solution:
        """Maximise a single data set, given (p,) values that are NaN where free."""
        k, d = self.layout.shapes["means"]
        if cause := _describe_impossible(fixed, d):
            solution = Solution.create(fixed[None], np.array([-np.inf]))
            solution.mark(0, "no_maximum", f"The fixed values are impossible: {cause}.")
            return solution
        weights, means, covariances = split_point(fixed, d)
        if np.nansum(weights) >= 1 - EPSILON:
            weights = np.nan_to_num(weights)
        known = join_point(weights, means, np.fmax(covariances, covariances.mT))
        kept = select_components(np.flatnonzero(weights != 0), len(fixed), d)
        start = start[kept] if start is not None and np.isfinite(start).all() else None
        data = self.data.gather_rows(np.flatnonzero(self.data.get_weights()[0])[None])
        # The degeneracy rules count rows, so small fractional weights are scaled up to Kish's
        # effective sample size. Whole-number weights are unchanged.
        y, frequencies = get_columns(data)[0], data.get_weights()
        factor = max(frequencies.sum() / (frequencies**2).sum(), 1)
        scaled = replace(data, weights=factor * frequencies)
        solution = find_maximum(scaled, known[kept], start, lists_maxima)
        solution.value /= factor
        solution.axes *= np.sqrt(factor)
        has_failed = solution.has_status("no_maximum", "not_converged")[0]
        if has_failed and np.isnan(covariances).all() and (cause := self._describe_singular(y)):
            if k == 1 and np.isnan(fixed).all():  # with more components the limit is not unique
                moments = components.run_m_step(frequencies[None], y)
                solution = Solution.create(moments, solution.value)
            solution.value[0] = np.inf
            solution.mark(0, "no_maximum", cause)
        if len(kept) == len(fixed):
            return solution
        solution = solution.embed(known[None], kept)
        is_idle = np.isnan(known) & np.isnan(solution.theta[0])
        solution.point[0, is_idle] = self.layout.start[is_idle]
        if not has_failed and is_idle.any():
            message = (
                f"The weight of component {join_words(np.flatnonzero(weights == 0))} is 0, so "
                "its mean and covariance do not affect the likelihood."
            )
            solution.mark(0, "not_identified", message, is_idle)
        elif has_failed:
            solution.has_se[:] = False
        return solution

    def _describe_singular(self, y: FloatArray) -> str:
        """Return why no normal distribution fits a (d, n) table, or "" if one does."""
        is_constant = np.ptp(y, axis=1) == 0
        if is_constant.all():
            return "y is constant, so the likelihood is unbounded as a variance approaches 0."
        if is_constant.any():
            names = np.array(self.column_names.get("y") or range(len(y)))[is_constant]
            cause = f"y is constant in column {join_words(names)}"
        elif np.isnan(compute_whitener(np.atleast_2d(np.cov(y)))).any():
            cause = "The rows of y lie in a line or plane, to within rounding error"
        else:
            return ""
        return (
            f"{cause}, so the likelihood is unbounded as a covariance becomes singular. "
            "Remove any column that the others determine, or collect more rows."
        )

    def pack_point(self, values: Mapping[str, Any], layout: Layout) -> FloatArray:
        values = dict(values)
        for name, shape in layout.shapes.items():
            if self.data.y.ndim == 2 and name in values and np.shape(values[name]) == shape[:1]:
                values[name] = np.reshape(values[name], shape)
        return layout.pack(values)

    def check_point(self, theta: FloatArray) -> None:
        weights, _, covariances = self.layout.unpack(theta).values()
        if not np.isfinite(theta).all():
            raise ValueError("The means and covariances must be finite.")
        if abs(weights.sum() - 1) >= CONSTRAINT_TOLERANCE:
            raise ValueError(f"weights must sum to 1, but sum to {weights.sum():.9g}.")
        if np.isnan(compute_whitener(covariances)).any() or not self.satisfies_constraints(theta):
            raise ValueError("Each of the covariances must be symmetric and positive definite.")

    def draw(self, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
        weights, means, covariances = self.layout.unpack(theta).values()
        shape, roots = (len(theta), self.data.row_count), np.linalg.cholesky(covariances)
        labels = (rng.random(shape)[:, None] >= weights.cumsum(axis=1)[:, :-1, None]).sum(axis=1)
        y = rng.standard_normal((*shape, means.shape[2]))
        for j in range(weights.shape[1]):
            y = np.where(labels[..., None] == j, means[:, None, j] + y @ roots[:, j].mT, y)
        return y.reshape(shape + self.data.y.shape[2:])

    def predict(self, data: Dataset, theta: FloatArray) -> FloatArray:
        weights, means, _ = self.layout.unpack(theta).values()
        if means.shape[-1] > 1:
            return super().predict(data, theta)
        return np.repeat((weights[..., None] * means).sum(axis=-2), data.row_count, axis=-1)

    def is_discrete(self, theta: FloatArray) -> bool:
        return False


class GaussianMixtureFamily(DirectFamily):
    """The density is the sum over j of weights[j] * N(y; means[j], covariances[j])."""

    def __init__(self, component_count: int) -> None:
        self.component_count = component_count

    def read(self, arguments: Mapping[str, Any]) -> GaussianMixtureTerm:
        data = read_dataset(arguments, tables=["y"])
        k, d = self.component_count, np.atleast_3d(data.y).shape[2]
        if data.y.ndim > 3:
            raise DataError(f"y must have shape (n,) or (n, d), but has shape {data.y.shape[1:]}.")
        if (p := k * (1 + d + d * d)) > MAX_PARAMETER_COUNT:
            raise DataError(
                f"y has {d} columns, which need {p} parameters. The limit is "
                f"{MAX_PARAMETER_COUNT}. Each row of y must be one observation."
            )
        identity = np.tile(np.eye(d), (k, 1, 1))
        parameters = {
            "weights": Parameter(np.full(k, 1 / k), lower=0, upper=1),
            "means": Parameter(np.zeros((k, d))),
            "covariances": Parameter(identity, lower=np.where(identity, 0, -np.inf)),
        }
        indices, unit = np.arange(k + k * d, p).reshape(k, d, d), np.eye(p)
        is_upper = indices < indices.mT
        symmetry = unit[indices[is_upper]] - unit[indices.mT[is_upper]]
        constraints = np.vstack([unit[:k].sum(axis=0), symmetry])
        layout = Layout.from_parameters(parameters, equality_constraints=constraints)
        names = list(map(str, getattr(arguments["y"], "columns", ())))
        return GaussianMixtureTerm(layout, data, {"y": names} if names else {})

    def build_blank(self, row_count: int, values: Mapping[str, Any]) -> GaussianMixtureTerm:
        # The number of columns shows in an array's shape, or in a label such as "means[0, 2]".
        widths = [np.shape(value)[-1] for value in values.values() if np.ndim(value) > 1]
        widths += [int(last[1]) + 1 for name in values if (last := re.search(r", (\d+)]$", name))]
        return self.read({"y": np.zeros((row_count, max(widths, default=1)))})
