"""The likelihood with normal random effects integrated out (chapter 19).

Group g has parameters θ_g = link⁻¹(link(θ) + L z), where z is standard normal and L Lᵀ is the
covariance of the effects. Its likelihood ∫ f(y_g | θ_g) φ(z) dz is found by Gauss–Hermite
quadrature, with nodes adapted to the mode and curvature of the integrand. The score is the
posterior mean of the conditional score, and Louis's identity gives the information.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np

from mlebook.data.grouping import GroupBatch, split_groups
from mlebook.jet import Jet, Value, to_jet
from mlebook.links import Link
from mlebook.objectives.row_sum import MIN_SUBSAMPLE_SAVING, RowSumObjective
from mlebook.optimize.finite_differences import Derivatives
from mlebook.optimize.linalg import compute_axes, get_diagonal
from mlebook.optimize.newton import maximize
from mlebook.optimize.objective import Objective
from mlebook.parameters import Layout
from mlebook.typing import FloatArray, IndexArray, Selection, split_range

CORRELATION_SHRINKAGE = 1 - 1e-8  # keeps the Cholesky factor differentiable at a correlation of ±1
MODE_TOLERANCE = 1e-8  # the nodes need only be near the mode, and a last Newton step follows
MAX_MODE_ITERATION_COUNT = 40  # an ordinary group takes under ten
MIN_POSTERIOR = 1e-100  # a node with less is ignored, since its derivatives may have overflowed
MIN_SUBSAMPLE_GROUP_COUNT = 100  # enough to estimate the covariance of the effects roughly
MAX_CHUNK_SIZE = 2_000_000  # elements in the largest array of a chunk of groups
Cells = tuple[IndexArray, IndexArray, IndexArray]  # the problem, point and group of each pair


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Which parameters vary. `theta` ends with their standard deviations, then correlations."""

    indices: list[int]
    links: list[Link]
    first_sd_index: int
    is_correlated: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of effects that have a correlation, in the order of `theta`."""
        return list(combinations(range(len(self.indices)), 2)) if self.is_correlated else []

    def compute_factor(self, values: Sequence[Value]) -> list[list[Value]]:
        """Return the rows of the lower triangular L, given a value or jet for each parameter."""
        count = len(self.indices)
        correlations = dict(zip(self.pairs, values[self.first_sd_index + count :], strict=True))
        rows: list[list[Value]] = []
        for i in range(count):
            row: list[Value] = []
            for j in range(i):
                covered = sum(a * b for a, b in zip(row, rows[j], strict=False))
                correlation = CORRELATION_SHRINKAGE * correlations.get((j, i), 0.0)
                row.append((correlation - covered) / rows[j][j])
            rows.append([*row, np.sqrt(1 - sum(entry * entry for entry in row))])
        sds = values[self.first_sd_index :]
        return [[sd * entry for entry in row] for sd, row in zip(sds, rows)]

    def compute_factor_matrix(self, theta: FloatArray) -> FloatArray:
        """Map (..., p) points to the (..., q, q) matrices L."""
        factor = np.zeros((*theta.shape[:-1], len(self.indices), len(self.indices)))
        for i, row in enumerate(self.compute_factor(np.moveaxis(theta, -1, 0))):  # type: ignore[arg-type]
            for j, entry in enumerate(row):
                factor[..., i, j] = entry
        return factor

    def shift(self, theta: FloatArray, effects: FloatArray) -> FloatArray:
        """Map (c, p) points and (c, k, q) link-scale effects to the groups' (c, k) points."""
        points = np.repeat(theta[:, None, : self.first_sd_index], effects.shape[1], axis=1)
        for i, (j, link) in enumerate(zip(self.indices, self.links, strict=True)):
            points[..., j] = link.invert(link.apply(theta[:, j, None]) + effects[..., i])
        return points


class ModeObjective(Objective):
    """The log of each group's integrand, as a function of its standardised effects z."""

    has_chain_rule = True
    is_exact = True  # the mode only positions the nodes, so it needs no check for noise

    def __init__(self, rows: RowSumObjective, effects: RandomEffects, theta: FloatArray) -> None:
        """`rows` is the log-likelihood of c groups given their effects, and `theta` is (c, p)."""
        self.conditional, self.effects, self.theta = rows, effects, theta
        self.factor = effects.compute_factor_matrix(theta)
        self.upper = np.full((1, len(effects.indices)), np.inf)
        self.lower = -self.upper

    def take(self, selection: Selection) -> Self:
        conditional, factor = self.conditional.take(selection), self.factor[selection]
        return self.replace(conditional=conditional, theta=self.theta[selection], factor=factor)

    def get_points(self, z: FloatArray) -> FloatArray:
        """Map (c, k, q) standardised effects to the groups' parameters."""
        return self.effects.shift(self.theta, z @ self.factor.mT)

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.conditional.evaluate(self.get_points(theta)) - np.vecdot(theta, theta) / 2

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        indices, identity = self.effects.indices, np.eye(theta.shape[1])
        derivatives = self.conditional.apply_chain_rule(self.get_points(theta[:, None]))
        value, score, information = (part[:, 0] for part in derivatives)
        score, information = score[:, indices], information[:, indices][:, :, indices]
        offsets = (theta[:, None] @ self.factor.mT)[:, 0]
        for i, (j, link) in enumerate(zip(indices, self.effects.links, strict=True)):
            if link.name != "identity":  # carry the derivatives to the link scale
                eta = link.apply(self.theta[:, j]) + offsets[:, i]
                inverse = link.invert(Jet.create_variable(eta, 0))
                information[:, i] *= inverse.gradient[0][:, None]
                information[:, :, i] *= inverse.gradient[0][:, None]
                information[:, i, i] -= score[:, i] * inverse.hessian[0, 0]
                score[:, i] *= inverse.gradient[0]
        score = (score[:, None] @ self.factor)[:, 0] - theta
        information = self.factor.mT @ information @ self.factor + identity
        return Derivatives(value - np.vecdot(theta, theta) / 2, score, information)


class Chunk(NamedTuple):
    """c pairs of a group and a point, with the mode of each integrand."""

    cells: Cells
    weights: FloatArray  # (c,) how many times each group counts
    integrand: ModeObjective
    modes: FloatArray  # (c, q)
    axes: FloatArray  # (c, q, q) of the normal approximation at the mode


class MarginalObjective(Objective):
    """The sum over groups of the log of each group's integral."""

    has_chain_rule = True

    def __init__(
        self, conditional: RowSumObjective, effects: RandomEffects, layout: Layout, node_count: int
    ) -> None:
        self.conditional, self.effects, self.node_count = conditional, effects, node_count
        self.lower, self.upper = layout.lower[None], layout.upper[None]
        self.is_exact = conditional.is_exact

    def take(self, selection: Selection) -> Self:
        return self._with_conditional(self.conditional.take(selection))

    def draw_subsample(self, size: int) -> Self | None:
        data = self.conditional.data
        codes, stride = data.columns["group_id"], data.row_count // size
        stride = min(stride, int(codes.max()) // MIN_SUBSAMPLE_GROUP_COUNT)
        if stride < MIN_SUBSAMPLE_SAVING or len(codes) > 1 or data.lengths is not None:
            return None
        rows = data.select_rows(np.flatnonzero(codes[0] % stride == 0))
        weights = stride * rows.columns.get("group_weight", np.ones((1, rows.row_count)))
        sample = rows.with_columns({"group_weight": weights})
        return self._with_conditional(self.conditional.replace(data=sample))

    def _with_conditional(self, conditional: RowSumObjective) -> Self:
        if conditional is self.conditional:
            return self
        result = self.replace(conditional=conditional)
        vars(result).pop("batches", None)
        return result

    @cached_property
    def batches(self) -> list[GroupBatch]:
        """The groups, with each on the batch axis."""
        data = self.conditional.data
        columns = dict(data.columns)
        codes = columns.pop("group_id")
        if np.array_equal(columns.get("series_id", ()), codes):
            del columns["series_id"]
        return list(split_groups(replace(data, columns=columns), codes))

    def list_integrands(self, theta: FloatArray) -> Iterator[tuple[ModeObjective, Cells]]:
        """Yield every pair of a group and one of its problem's (m, k, p) points, in chunks."""
        (m, k, p), is_shared = theta.shape, self.conditional.data.dataset_count == 1
        point_count = m * k if is_shared else k
        for batch in self.batches:
            groups, points = np.divmod(np.arange(len(batch.codes) * point_count), point_count)
            problems, points = np.divmod(points, k) if is_shared else (batch.owners[groups], points)
            size = self.node_count ** len(self.effects.indices) * max(batch.data.row_count, p * p)
            for part in split_range(len(groups), MAX_CHUNK_SIZE // size):
                conditional = self.conditional.replace(data=batch.data.take(groups[part]))
                cells = problems[part], points[part], batch.codes[groups[part]]
                yield ModeObjective(conditional, self.effects, theta[cells[:2]]), cells

    def find_modes(self, theta: FloatArray) -> Iterator[Chunk]:
        """Yield the integrands for (m, k, p) points, each with its mode and curvature."""
        indices = self.effects.indices
        varying = self.conditional.model.select_predictors(indices)
        find_mode = partial(maximize, max_iteration_count=MAX_MODE_ITERATION_COUNT)
        for integrand, cells in self.list_integrands(theta):
            search = integrand.replace(conditional=integrand.conditional.replace(variables=varying))
            origin = np.zeros((len(integrand.theta), len(indices)))
            run = find_mode(search, origin, tolerance=MODE_TOLERANCE)
            axes = compute_axes(run.derivatives.information)
            axes[~np.isfinite(axes).all(axis=(1, 2))] = np.eye(len(indices))
            weights = integrand.conditional.data.columns.get("group_weight", np.ones((1, 1)))
            yield Chunk(cells, weights[:, 0], integrand, run.theta, axes)

    def _place_nodes(self, chunk: Chunk) -> tuple[FloatArray, FloatArray]:
        """Return the (c, nodes, q) values of z, and the logs of their (c, nodes) weights."""
        nodes, log_weights = _build_rule(self.node_count, len(self.effects.indices))
        z = chunk.modes[:, None] + nodes @ chunk.axes
        log_volume = np.log(get_diagonal(chunk.axes)).sum(axis=1)
        return z, log_weights + log_volume[:, None] - np.einsum("cnq,cnq->cn", z, z) / 2

    def evaluate_groups(self, theta: FloatArray, *, is_weighted: bool = False) -> FloatArray:
        """Map (m, k, p) points to the (m, k, groups) log-likelihoods of the groups."""
        group_count = int(self.conditional.data.columns["group_id"].max()) + 1
        values = np.zeros((*theta.shape[:2], group_count))
        for chunk in self.find_modes(theta):
            z, log_weights = self._place_nodes(chunk)
            logs = chunk.integrand.conditional.evaluate(chunk.integrand.get_points(z)) + log_weights
            values[chunk.cells] = _normalize(logs)[0] * (chunk.weights if is_weighted else 1)
        return values

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.evaluate_rows(theta).sum(axis=2)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray:
        return self.evaluate_groups(theta, is_weighted=True)

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        m, p = theta.shape
        totals = np.zeros(m), np.zeros((m, p)), np.zeros((m, p, p))
        for chunk in self.find_modes(theta[:, None]):
            for total, part in zip(totals, self._differentiate_groups(chunk, step_scale)):
                weighted = (part.T * chunk.weights).T
                if m == 1:
                    total += weighted.sum(axis=0)
                else:
                    np.add.at(total, chunk.cells[0], weighted)
        return Derivatives(*totals)

    def _differentiate_groups(self, chunk: Chunk, step_scale: float) -> tuple[FloatArray, ...]:
        """Return each group's log-likelihood, score and information."""
        effects, theta = self.effects, chunk.integrand.theta
        (c, p), count = theta.shape, effects.first_sd_index
        z, log_weights = self._place_nodes(chunk)
        points = chunk.integrand.get_points(z)
        value, score, information = chunk.integrand.conditional.apply_chain_rule(points, step_scale)
        loglik, posterior = _normalize(value + log_weights)
        if not (is_used := posterior > MIN_POSTERIOR).all():
            score[~is_used], information[~is_used] = 0, 0
        # The Jacobian of θ_g with respect to theta is the identity, except in the varying rows.
        variables = [Jet.create_variable(theta[:, j, None], j) for j in range(p)]
        jacobian, total = np.zeros((*z.shape[:2], count, p)), np.zeros((c, p, p))
        jacobian[..., range(count), range(count)] = 1
        for j, link, row in zip(effects.indices, effects.links, effects.compute_factor(variables)):
            effect = sum(entry * z[..., i] for i, entry in enumerate(row))
            shifted = to_jet(link.invert(link.apply(variables[j]) + effect))
            for a, slope in shifted.gradient.items():
                jacobian[..., j, a] = slope
            for (a, b), curvature in shifted.hessian.items():
                total[:, a, b] -= (posterior * score[..., j] * curvature).sum(axis=1)
                total[:, b, a] = total[:, a, b]
        scores = np.einsum("cnj,cnja->cna", score, jacobian)
        mean_score = np.einsum("cn,cna->ca", posterior, scores)
        deviations = scores - mean_score[:, None]
        weighted = (jacobian * posterior[..., None, None]).reshape(c, -1, p)
        total += weighted.mT @ (information @ jacobian).reshape(c, -1, p)
        return loglik, mean_score, total - (deviations * posterior[..., None]).mT @ deviations


def _normalize(logs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """From the logs of (c, nodes) terms, return the log of their sum and their fractions."""
    logs = np.fmax(logs, -np.inf)
    largest = logs.max(axis=1, keepdims=True)
    terms = np.exp(logs - largest)
    total = terms.sum(axis=1, keepdims=True)
    return (np.log(total) + largest)[:, 0], terms / total


@cache
def _build_rule(node_count: int, dimension: int) -> tuple[FloatArray, Any]:
    """Return the product Gauss–Hermite nodes x, and log(weight / φ(x)) less log √(2π) for each."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(node_count)
    grid = np.array(list(product(range(node_count), repeat=dimension)))
    return nodes[grid], (np.log(weights / weights.sum()) + nodes**2 / 2)[grid].sum(axis=1)
