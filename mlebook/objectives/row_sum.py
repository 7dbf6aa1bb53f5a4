"""The log-likelihood as a weighted sum over rows, and the one chain rule for its derivatives.

If row i has derivatives gᵢₐ and hᵢₐᵦ with respect to predictors ηₐ = Xₐβₐ, the score of βₐ is
Xₐᵀgₐ and the information is −Xₐᵀ diag(hₐᵦ) Xᵦ. A plain parameter has a column of ones for its X.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.data.grouping import draw_subsample
from mlebook.jet import Jet, Value, to_jet
from mlebook.objectives.censoring import Values, is_truncated
from mlebook.objectives.row_differences import Differencing
from mlebook.objectives.row_model import RowModel
from mlebook.optimize.finite_differences import Derivatives
from mlebook.optimize.objective import Objective
from mlebook.typing import BLOCK_SIZE, BoolArray, FloatArray, Selection, split_range

MIN_SUBSAMPLE_SAVING = 4  # a subsample is used only if it has at most a quarter of the rows
MAX_SUBSAMPLE_RATIO = 64  # from a sample of this fraction, two or three Newton steps suffice
MIN_WIDE_COLUMN_COUNT = 16  # from here on, XᵀWX costs more than the rest of a pass over the rows
MAX_MATRIX_BLOCK_SIZE = 12 * BLOCK_SIZE  # elements of X in a block, which then stays in the cache
MIN_MATRIX_ROW_COUNT = 2000  # of such a block; matrix products on fewer rows are inefficient
MIN_BLOCK_SIZE = 1000  # in a smaller block, Python's overhead outweighs NumPy's work
LOOP_BLOCK_SIZE = 32 * BLOCK_SIZE  # a function that loops over rows costs the same for many points
MIN_SQUARES = 1e-300  # keeps the logarithm of an exact fit's residual sum of squares finite

# Until it has freed one large array, glibc returns each block's memory to the operating system, and
# fetching it again doubles the time of a pass over the rows. This array is never written to.
np.empty(100 * BLOCK_SIZE)

Matrix = FloatArray | None  # an (m or 1, n, columns) X, or None for a column of ones


class RowSumObjective(Objective):
    """The log-likelihood of a `RowModel` on a batch of data sets."""

    has_information = True

    def __init__(
        self, model: RowModel, data: Dataset, is_free: BoolArray, *, is_approximate: bool = False
    ) -> None:
        """If `is_approximate`, the information leaves out the curvature of the user's curves."""
        self.model, self.data, self.is_approximate = model, data, is_approximate
        self.variables = model.select_predictors(np.flatnonzero(is_free).tolist())
        self.lower, self.upper = model.layout.lower[None].copy(), model.layout.upper[None]
        for name, bound in model.family.search_lower.items():
            if name in model.layout.labels:
                self.lower[0, model.layout.get_index(name)] = bound
        self.is_exact = model.has_exact_formulas and not model.functions
        self.may_cancel = is_truncated(data.columns)
        # Binary responses have probabilities, which cannot exceed 1.
        self.may_be_unbounded = model.family.may_be_unbounded and (data.y != (data.y > 0)).any()
        # Row-wise differences need each row to depend on its own predictors alone. A log-density
        # with no formula is differentiated more accurately along the axes of its information.
        if model.linear_predictors:
            self.has_chain_rule = bool(model.has_independent_rows) or "series_id" in data.columns
        else:
            self.has_chain_rule = not any(node.is_log_density for node in model.functions)

    def take(self, selection: Selection) -> Self:
        data = self.data.take(selection)
        return self if data is self.data else self.replace(data=data)

    def compute_rows(self, data: Dataset, predictors: Values, differencing: Differencing) -> Value:
        """Return the terms that are summed."""
        return self.model.compute_logliks(data, predictors, differencing)

    def _split_blocks(self, theta: FloatArray, width: int = 1) -> Iterator[tuple[Any, Dataset]]:
        """Yield (index into theta, data) for blocks whose temporary arrays stay in the cache."""
        (m, k, p), n = theta.shape, self.data.row_count
        size = min(BLOCK_SIZE, max(MAX_MATRIX_BLOCK_SIZE // p, MIN_MATRIX_ROW_COUNT))
        size = size if n > MIN_MATRIX_ROW_COUNT else BLOCK_SIZE
        if any(node.caller.prefers_few_calls for node in self.model.functions):
            size = LOOP_BLOCK_SIZE
        size = max(size // width, MIN_BLOCK_SIZE)
        row_blocks = split_range(n, size) if self.model.can_split_rows and n > 2 * size else [None]
        point_count = max(size // n, 1)
        problem_blocks, point_blocks = split_range(m, point_count // k), split_range(k, point_count)
        for problems, points in product(problem_blocks, point_blocks):
            data = self.data if m * k <= point_count else self.data.take(problems)
            for rows in row_blocks:
                yield (problems, points), data if rows is None else data.select_rows(rows)

    def evaluate(self, theta: FloatArray) -> FloatArray:
        values = np.zeros(theta.shape[:2])
        for block, data in self._split_blocks(theta):
            predictors = self.model.compute_predictors(data, theta[block])
            values[block] += data.sum_rows(self.compute_rows(data, predictors, Differencing()))
        return values

    def evaluate_rows(self, theta: FloatArray) -> FloatArray | None:
        predictors = self.model.compute_predictors(self.data, theta)
        rows = self.compute_rows(self.data, predictors, Differencing())
        return rows if self.data.weights is None else rows * self.data.weights[:, None]

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        if not self.has_chain_rule:
            return super().compute_derivatives(theta, previous, step_scale)
        value, score, information = self.apply_chain_rule(theta[:, None], step_scale)
        return Derivatives(value[:, 0], score[:, 0], information[:, 0])

    def apply_chain_rule(self, theta: FloatArray, step_scale: float = 0) -> tuple[FloatArray, ...]:
        """Return the values, scores and information matrices at (m, k, p) points."""
        m, k, p = theta.shape
        value, score, information = np.zeros((m, k)), np.zeros((m, k, p)), np.zeros((m, k, p, p))
        differencing = Differencing(not self.is_approximate, step_scale or 1.0)
        # Differences evaluate about v² points for v variables, so their blocks are smaller.
        width = 1 if self.is_exact else max(len(self.variables) ** 2 // 16, 1)
        for block, data in self._split_blocks(theta, width):
            predictors = self.model.compute_predictors(data, theta[block])
            for a, variable in enumerate(self.variables):
                predictors[variable.name] = Jet.create_variable(predictors[variable.name], a)
            rows = to_jet(self.compute_rows(data, predictors, differencing))
            matrices = [data.columns.get(variable.matrix_key) for variable in self.variables]
            indices = [variable.indices for variable in self.variables]
            value[block] += data.sum_rows(rows.value)
            for a, slopes in rows.gradient.items():
                score[(*block, indices[a])] += _sum_products(data, slopes, matrices[a])[..., 0]
            for (a, b), curvatures in rows.hessian.items() if self.has_information else ():
                total = _sum_products(data, curvatures, matrices[a], matrices[b])
                information[(*block, indices[a], indices[b])] -= total
                if a != b:
                    information[(*block, indices[b], indices[a])] -= total.mT
        return value, score, information

    def draw_subsample(self, size: int) -> Self | None:
        n, model = self.data.row_count, self.model
        size = max(size, n // MAX_SUBSAMPLE_RATIO)
        is_divisible = model.can_split_rows and "series_id" not in self.data.columns
        if n < MIN_SUBSAMPLE_SAVING * size or not is_divisible:
            return None
        is_delicate = bool(model.functions) or not model.family.is_unimodal
        return self.replace(data=draw_subsample(self.data, size, favor_unusual_rows=is_delicate))

    def omit_information(self) -> Self | None:
        is_wide = self.is_exact and self.lower.shape[1] >= MIN_WIDE_COLUMN_COUNT
        return self.replace(has_information=False) if is_wide else None

    def split_rows(self, problem_count: int, subset_count: int, p: int) -> Self | None:
        data, n = self.data, self.data.row_count
        if n <= p + 1:
            return None
        # A subset has 2 to 4 rows for each parameter: few enough to fall within one cluster.
        size = min(max(n // 8, 2 * p), 4 * p, max(n // 2, p + 1))
        rows = np.sort(np.resize(np.random.default_rng(0).permutation(n), (subset_count, size)))
        rows = np.tile(rows, (problem_count, 1))
        owners = np.arange(problem_count).repeat(subset_count)
        if self.model.can_split_rows and data.lengths is None:
            subsets = data.gather_rows(rows, owners)
            return self.replace(data=replace(subsets, weights=subsets.get_weights() * n / size))
        mask = np.zeros((len(rows), n))  # every row is evaluated, but only the subset counts
        np.put_along_axis(mask, rows, n / size, axis=1)
        data = data.take(owners)
        return self.replace(data=replace(data, weights=data.get_weights() * mask))


def _sum_products(data: Dataset, rows: Any, left: Matrix, right: Matrix = None) -> FloatArray:
    """Return leftᵀ diag(weights × rows) right, shape (m, k, a, b)."""
    if left is None and right is None:
        return data.sum_rows(rows)[..., None, None]
    if left is None:
        return _sum_products(data, rows, right).mT
    if data.weights is not None or np.shape(rows)[-1:] != (data.row_count,):
        rows = rows * data.get_weights()[:, None]
    (m, k, n), a, b = rows.shape, left.shape[2], 1 if right is None else right.shape[2]
    if right is not None:
        if left is right and a >= MIN_WIDE_COLUMN_COUNT and m * k == 1 and rows.max() <= 0:
            root = left[0].T * np.sqrt(-rows[0])  # BLAS computes only half of a symmetric product
            return -(root @ root.T)[None, None]
        if m * k < max(a, b) * max(len(left), len(right)):
            return (left.mT[:, None] * rows[:, :, None]) @ right[:, None]
        left = (left[..., None] * right[:, :, None]).reshape(-1, n, a * b)  # serves all the points
    total = rows.reshape(m * k, n) @ left[0] if len(left) == 1 else rows @ left
    return total.reshape(-1, k, a, b)


class LeastSquaresObjective(RowSumObjective):
    """The log-likelihood of normal noise with sigma at its best value: −(n / 2) log RSS + constant.

    Concentrating sigma out makes the search independent of the scale of the residuals.
    """

    def compute_rows(self, data: Dataset, predictors: Values, differencing: Differencing) -> Value:
        family: Any = self.model.family
        values = self.model.compute_values(data, predictors, differencing)
        return (values[self.model.spec.get_key("mu")] - family.transform(data.y[:, None])) ** 2

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return -self.data.weight_sum[:, None] / 2 * np.log(super().evaluate(theta) + MIN_SQUARES)

    def apply_chain_rule(self, theta: FloatArray, step_scale: float = 0) -> tuple[FloatArray, ...]:
        squares, score, information = super().apply_chain_rule(theta, step_scale)
        half_count, squares = self.data.weight_sum[:, None] / 2, squares + MIN_SQUARES
        factor = (-half_count / squares)[..., None]
        return -half_count * np.log(squares), factor * score, factor[..., None] * information

    def compute_sigma(self, value: FloatArray) -> FloatArray:
        """Return the best sigma, given the (m,) values of this objective."""
        return np.exp(-value / self.data.weight_sum) / np.sqrt(self.data.weight_sum)
