"""Terms that are added to the log-likelihood: a prior, Firth's penalty, or a barrier."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from mlebook.data.dataset import Dataset
from mlebook.jet import Jet, Value
from mlebook.objectives.orthogonalization import orthogonalize
from mlebook.objectives.row_differences import Differencing, Range, differentiate_rows
from mlebook.objectives.row_model import Predictor
from mlebook.optimize.finite_differences import Derivatives
from mlebook.optimize.linalg import compute_axes
from mlebook.optimize.objective import Objective, WrappedObjective
from mlebook.parameters import Layout
from mlebook.typing import FloatArray, IndexArray, Selection, take_problems


class PenalizedObjective(WrappedObjective):
    """The sum of a log-likelihood and a penalty."""

    def __init__(self, inner: Objective, penalty: Objective) -> None:
        super().__init__(inner)
        self.penalty, self.is_exact = penalty, inner.is_exact and penalty.is_exact

    def take(self, selection: Selection) -> Self:
        return super().take(selection).replace(penalty=self.penalty.take(selection))

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.inner.evaluate(theta) + self.penalty.evaluate(theta)

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        if not self.has_chain_rule:
            return super().compute_derivatives(theta, previous, step_scale)
        loglik = self.inner.compute_derivatives(theta, None, step_scale)
        penalty = self.penalty.compute_derivatives(theta, None, step_scale)
        return Derivatives(*map(np.add, loglik[:3], penalty[:3]))


class FunctionPenalty(Objective):
    """The sum of `transform(function(theta))`, for a function of some of the parameters."""

    def __init__(
        self,
        function: Callable[[FloatArray, IndexArray], FloatArray],
        layout: Layout,
        variables: Sequence[int],
        problem_count: int,
        transform: Callable[[Value], Value] = lambda value: value,
    ) -> None:
        """`function(theta, problems)` maps (m, k, p) points of numbered problems to (m, k, c)."""
        self.function, self.transform, self.variables = function, transform, list(variables)
        self.problems = np.arange(problem_count)
        magnitudes = np.where(layout.start, np.abs(layout.start), 1)
        self.ranges: Any = dict(enumerate(map(Range, layout.lower, layout.upper, magnitudes)))

    def take(self, selection: Selection) -> Self:
        return self.replace(problems=take_problems(self.problems, selection))

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.transform(self.function(theta, self.problems)).sum(axis=2)

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        def evaluate(inputs: Any, selection: Selection) -> FloatArray:
            points = np.concatenate(np.broadcast_arrays(*(inputs[j] for j in range(p))), axis=2)
            return self.function(points, take_problems(self.problems, selection))

        m, p = theta.shape
        inputs: Any = {j: theta[:, None, j : j + 1] for j in range(p)}
        inputs |= {j: Jet.create_variable(inputs[j], j) for j in self.variables}
        score, information = np.zeros((m, p)), np.zeros((m, p, p))
        if not self.variables:
            return Derivatives(self.evaluate_at(theta), score, information)
        differencing = Differencing(step_scale=step_scale or 1).adapt_to_log_density()
        terms = differentiate_rows(evaluate, inputs, self.ranges, differencing)
        total = self.transform(terms).transform(lambda entry: entry.sum(axis=2)[:, 0])
        for j, slope in total.gradient.items():
            score[:, j] = slope
        for (i, j), curvature in total.hessian.items():
            information[:, i, j] = information[:, j, i] = -curvature
        return Derivatives(total.value, score, information)


class FirthPenalty(Objective):
    """Half the log-determinant of a logistic regression's information XᵀWX (chapter 13)."""

    is_exact = True

    def __init__(self, predictor: Predictor, data: Dataset) -> None:
        X = data.columns[predictor.matrix_key]
        basis = orthogonalize(X, data.weights)
        self.predictor, self.constant = predictor, basis.log_determinant / 2
        self.data = data.with_columns({"orthogonal X": basis.transform(X)})
        self.filler = basis.is_null[:, None] * np.eye(X.shape[2])  # keeps ZᵀWZ invertible

    def take(self, selection: Selection) -> Self:
        constant = take_problems(self.constant, selection)
        filler = take_problems(self.filler, selection)
        return self.replace(data=self.data.take(selection), constant=constant, filler=filler)

    def _compute_information(self, theta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return W and 1 − 2p, both (m, n), and the (m, p, p) information of the orthogonal X."""
        data, Z = self.data, self.data.columns["orthogonal X"]
        eta = self.predictor.evaluate(data, theta[:, None])[:, 0]
        weights = data.get_weights() * data.columns.get("trials", 1) / (2 * np.cosh(eta / 2)) ** 2
        return weights, -np.tanh(eta / 2), (Z.mT * weights[:, None]) @ Z + self.filler

    def evaluate(self, theta: FloatArray) -> FloatArray:
        matrices = [self._compute_information(point)[2] for point in theta.swapaxes(0, 1)]
        sign, log_determinant = np.linalg.slogdet(np.stack(matrices, axis=1))
        return np.where(sign > 0, log_determinant / 2, -np.inf) + self.constant[:, None]

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        # In η, W′ = W × tilt and W″ = W (3 tilt² − 1) / 2.
        X = self.data.columns[self.predictor.matrix_key]
        weights, tilt, gram = self._compute_information(theta)
        whitened = self.data.columns["orthogonal X"] @ compute_axes(gram).mT
        leverage = weights * np.vecdot(whitened, whitened)
        score = ((leverage * tilt)[:, None] @ X)[:, 0] / 2
        slopes = (weights * tilt * column for column in np.moveaxis(X, 2, 0))  # of W, in each β
        changes = [(whitened.mT * slope[:, None]) @ whitened for slope in slopes]
        flat = np.stack(changes, axis=1).reshape(*theta.shape, -1)
        information = flat @ flat.mT / 2 - (X.mT * (leverage * (3 * tilt**2 - 1) / 4)[:, None]) @ X
        return Derivatives(self.evaluate_at(theta), score, information)
