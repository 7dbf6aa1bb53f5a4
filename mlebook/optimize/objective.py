"""The function to maximise, as the optimiser sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

from mlebook.optimize.finite_differences import Derivatives, differentiate, differentiate_along
from mlebook.typing import BoolArray, FloatArray, IndexArray, Selection, take_problems


class Objective(ABC):
    """A batch of log-likelihoods: one for each of m problems, or one that they all share.

    A subclass defines `take` and `evaluate`, and gets derivatives by finite differences.
    """

    lower: FloatArray  # (m or 1, p)
    upper: FloatArray
    has_chain_rule = False  # whether the subclass computes its own derivatives
    is_exact = False  # whether those derivatives involve no finite differences
    may_cancel = False  # whether even exact formulas subtract huge terms, as truncation does
    may_be_unbounded = False  # whether a density can concentrate on a few rows
    noise = 0.0  # the error of `evaluate`, where it is known to exceed rounding error

    @abstractmethod
    def take(self, selection: Selection) -> Self:
        """Return the objective of some of the problems, which may repeat."""

    @abstractmethod
    def evaluate(self, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to (m, k) values, which are NaN or -inf at impossible points."""

    def evaluate_at(self, theta: FloatArray) -> FloatArray:
        """Map one point for each problem, shape (m, p), to (m,) values."""
        return self.evaluate(theta[:, None])[:, 0]

    def evaluate_finite(self, theta: FloatArray) -> FloatArray:
        """Map (m, k, p) points to (m, k) values, with -inf in place of any that is not finite."""
        values = self.evaluate(theta)
        return np.where(np.isfinite(values), values, -np.inf)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray | None:
        """Return the (m, k, n) weighted log-densities, if the objective is a sum over rows."""
        return None

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        """Return the value, score and information at (m, p) points.

        `previous` holds the derivatives at nearby points. A positive `step_scale` repeats their
        finite differences with steps that many times as long.
        """
        if step_scale and previous is not None and previous.steps is not None:
            return differentiate_along(self, theta, step_scale * previous.steps)[0]
        return differentiate(self, theta, previous)

    def draw_subsample(self, size: int) -> Self | None:
        """Return an approximation from about `size` weighted rows, if that saves most rows."""
        return None

    def omit_information(self) -> Self | None:
        """Return a copy that computes only the value and score, if that saves most of the work."""
        return None

    def split_rows(self, problem_count: int, subset_count: int, p: int) -> Self | None:
        """Return each problem `subset_count` times, on a different few rows each time."""
        return None

    def is_interior(self, theta: FloatArray) -> BoolArray:
        """Return an (m,) mask of the (m, p) points that are strictly inside the bounds."""
        return np.asarray(((theta > self.lower) & (theta < self.upper)).all(axis=1))

    def clip(self, points: FloatArray) -> FloatArray:
        """Move (m, k, p) points into the bounds."""
        return np.minimum(np.maximum(points, self.lower[:, None]), self.upper[:, None])

    def replace(self, **attributes: Any) -> Self:
        """Return a shallow copy with some attributes changed."""
        result = copy(self)
        vars(result).update(attributes)
        return result


class FunctionObjective(Objective):
    """An objective from `function(theta, indices)`, where `indices` number the m problems."""

    def __init__(
        self, function: Callable[..., FloatArray], template: Objective, problem_count: int
    ) -> None:
        self.function, self.indices = function, np.arange(problem_count)
        self.lower, self.upper, self.noise = template.lower, template.upper, template.noise

    def take(self, selection: Selection) -> Self:
        lower, upper = take_problems(self.lower, selection), take_problems(self.upper, selection)
        return self.replace(indices=self.indices[selection], lower=lower, upper=upper)

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.function(theta, self.indices)


class WrappedObjective(Objective):
    """The base of objectives that modify an `inner` one, and inherit its properties."""

    def __init__(self, inner: Objective) -> None:
        self.inner, self.lower, self.upper = inner, inner.lower, inner.upper
        self.has_chain_rule, self.is_exact = inner.has_chain_rule, inner.is_exact
        self.may_be_unbounded, self.noise = inner.may_be_unbounded, inner.noise
        self.may_cancel = inner.may_cancel

    def take(self, selection: Selection) -> Self:
        lower, upper = take_problems(self.lower, selection), take_problems(self.upper, selection)
        return self.replace(inner=self.inner.take(selection), lower=lower, upper=upper)

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.inner.evaluate(theta)

    def evaluate_rows(self, theta: FloatArray) -> FloatArray | None:
        return self.inner.evaluate_rows(theta)

    def draw_subsample(self, size: int) -> Self | None:
        inner = self.inner.draw_subsample(size)
        return self.replace(inner=inner) if inner else None

    def omit_information(self) -> Self | None:
        inner = self.inner.omit_information()
        return self.replace(inner=inner) if inner else None

    def split_rows(self, problem_count: int, subset_count: int, p: int) -> Self | None:
        inner = self.inner.split_rows(problem_count, subset_count, p)
        owners = np.arange(problem_count).repeat(subset_count)
        return self.take(owners).replace(inner=inner) if inner else None


class NoisyObjective(WrappedObjective):
    """An objective that is differentiated with steps long enough to exceed its `noise`."""

    def __init__(self, inner: Objective, noise: float) -> None:
        super().__init__(inner)
        self.noise, self.has_chain_rule, self.is_exact = noise, False, False
        self.may_cancel = False  # `noise` allows for it


class FixedObjective(WrappedObjective):
    """An objective with some parameters fixed, as a function of the other q."""

    def __init__(self, inner: Objective, theta: FloatArray, free: IndexArray) -> None:
        """`theta` (m or 1, p) holds the fixed values, and `free` (m or 1, q) the other indices."""
        super().__init__(inner)
        self.theta, self.free = theta, np.atleast_2d(free)
        self.lower, self.upper = self.reduce(inner.lower), self.reduce(inner.upper)

    def reduce(self, theta: FloatArray) -> FloatArray:
        """Map (m, p) to the free (m, q)."""
        return theta[np.arange(len(theta))[:, None], self.free]

    def expand(self, points: FloatArray) -> FloatArray:
        """Map (m, k, q) to the whole (m, k, p)."""
        m, k, _ = points.shape
        whole = np.empty((m, k, self.theta.shape[1]))
        whole[:] = self.theta[:, None]
        whole[np.arange(m)[:, None], :, self.free] = points.mT
        return whole

    def take(self, selection: Selection) -> Self:
        result = super().take(selection)
        result.theta = take_problems(self.theta, selection)
        result.free = take_problems(self.free, selection)
        return result

    def evaluate(self, theta: FloatArray) -> FloatArray:
        return self.inner.evaluate(self.expand(theta))

    def evaluate_rows(self, theta: FloatArray) -> FloatArray | None:
        return self.inner.evaluate_rows(self.expand(theta))

    def compute_derivatives(
        self, theta: FloatArray, previous: Derivatives | None = None, step_scale: float = 0
    ) -> Derivatives:
        if not self.has_chain_rule:
            return super().compute_derivatives(theta, previous, step_scale)
        whole = self.inner.compute_derivatives(self.expand(theta[:, None])[:, 0], None, step_scale)
        problems = np.arange(len(theta))[:, None, None]
        information = whole.information[problems, self.free[:, :, None], self.free[:, None, :]]
        return Derivatives(whole.value, self.reduce(whole.score), information)
