"""The result of maximising a batch of likelihoods."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from mlebook.optimize.linalg import compute_variances
from mlebook.typing import AnyArray, BoolArray, FloatArray, IndexArray, Selection

Status = Literal["ok", "boundary", "no_maximum", "not_identified", "not_converged"]
ANSWERED = ("ok", "boundary")  # the statuses of a fit that has an estimate
PER_PROBLEM = ("theta", "point", "value", "axes", "has_se", "status", "message", "has_supremum")
PER_PARAMETER = ("theta", "point", "has_se", "path")


class LocalMaxima(NamedTuple):
    """The ends of r converged runs."""

    owners: IndexArray  # (r,) the index of each run's problem
    theta: FloatArray  # (r, p)
    value: FloatArray  # (r,)

    @classmethod
    def create_empty(cls, p: int) -> "LocalMaxima":
        """Return no runs, for p parameters."""
        return cls(np.arange(0), np.empty((0, p)), np.empty(0))

    def take(self, selection: Selection) -> "LocalMaxima":
        """Return some of the runs."""
        return LocalMaxima(self.owners[selection], self.theta[selection], self.value[selection])

    def concatenate(self, other: "LocalMaxima") -> "LocalMaxima":
        """Return these runs followed by the others."""
        return LocalMaxima._make(map(np.concatenate, zip(self, other, strict=True)))


class Sandwich(NamedTuple):
    """The independent units from which a robust covariance was estimated."""

    unit_count: float
    df: float
    is_clustered: bool
    interval_axes: FloatArray  # (m, p, p) of the covariance that default intervals and tests use


@dataclass(eq=False)
class Solution:
    """Estimates and a diagnosis for each of m problems."""

    theta: FloatArray  # (m, p) as reported: a limit may be infinite, an unidentified value is NaN
    point: FloatArray  # (m, p) at or near the best value, where other searches can start
    value: FloatArray  # (m,) the maximum or supremum of the objective
    axes: FloatArray  # (m, p, p), where the covariance is axesᵀ axes
    has_se: BoolArray  # (m, p)
    status: AnyArray  # (m,)
    message: AnyArray  # (m,)
    has_supremum: BoolArray  # (m,) false if the search stopped while the value was increasing
    path: FloatArray  # (steps, p) the iterates of the first problem
    other_maxima: list[FloatArray] = field(default_factory=list)  # (p,) each, if m is 1
    sandwich: Sandwich | None = None  # if `axes` are those of the sandwich covariance

    @classmethod
    def create(
        cls, theta: FloatArray, value: FloatArray, axes: FloatArray | None = None
    ) -> "Solution":
        """Return solutions with status ok, which have standard errors if `axes` are given."""
        m, p = theta.shape
        axes = np.full((m, p, p), np.nan) if axes is None else axes
        has_se = np.isfinite(compute_variances(axes))
        axes = np.where(has_se[:, None], axes, 0.0)
        status, message = np.full(m, "ok", dtype=object), np.full(m, "", dtype=object)
        arrays = theta.copy(), theta.copy(), value.copy(), axes, has_se, status, message
        return cls(*arrays, np.ones(m, dtype=bool), theta[:1].copy())

    @property
    def se(self) -> FloatArray:
        """The (m, p) standard errors, which are NaN where there is none."""
        return np.where(self.has_se, np.sqrt(compute_variances(self.axes)), np.nan)

    @property
    def cov(self) -> FloatArray:
        """The (m, p, p) covariance, with NaN for each parameter that has no standard error."""
        is_known = self.has_se[:, :, None] & self.has_se[:, None]
        return np.where(is_known, self.axes.mT @ self.axes, np.nan)

    def has_status(self, *statuses: str) -> BoolArray:
        """Return an (m,) mask of the problems that have one of the statuses."""
        return np.logical_or.reduce([self.status == status for status in statuses])

    def mark(self, selection: Any, status: str, message: str, no_se: Any = slice(None)) -> None:
        """Set the status of some problems, and withdraw the standard errors of `no_se`."""
        self.status[selection], self.message[selection] = status, message
        self.has_supremum[selection] = status != "not_converged"
        has_se = self.has_se[selection]
        has_se[..., no_se] = False
        self.has_se[selection] = has_se

    def take(self, selection: Selection) -> "Solution":
        """Return some of the problems."""
        return replace(self, **{name: getattr(self, name)[selection] for name in PER_PROBLEM})

    def put(self, selection: Selection, other: "Solution") -> None:
        """Replace some of the problems."""
        for name in PER_PROBLEM:
            getattr(self, name)[selection] = getattr(other, name)
        if len(self.theta) == len(other.theta) == 1:
            self.path, self.other_maxima = other.path, other.other_maxima

    def select(self, free: IndexArray) -> "Solution":
        """Return the solution for only the (q,) `free` parameters."""
        if len(free) == self.theta.shape[1]:
            return self
        arrays = {name: getattr(self, name)[:, free] for name in PER_PARAMETER}
        axes = np.asarray(np.linalg.qr(self.axes[:, :, free], mode="r"))
        other_maxima = [other[free] for other in self.other_maxima]
        return replace(self, axes=axes, other_maxima=other_maxima, **arrays)

    def embed(self, theta: FloatArray, free: IndexArray | Sequence[int]) -> "Solution":
        """Return this as the (q,) `free` part of a larger (m, p) theta, whose rest is fixed."""
        m, p = theta.shape

        def expand(part: FloatArray, whole: FloatArray) -> FloatArray:
            whole = np.broadcast_to(whole, (len(part), p)).copy()
            whole[:, free] = part
            return whole

        axes, has_se = np.zeros((m, p, p)), np.ones((m, p), dtype=bool)
        axes[:, : len(free), free], has_se[:, free] = self.axes, self.has_se
        return replace(
            self,
            theta=expand(self.theta, theta),
            point=expand(self.point, theta),
            axes=axes,
            has_se=has_se,
            path=expand(self.path, theta[:1]),
            other_maxima=[expand(other[None], theta[:1])[0] for other in self.other_maxima],
        )
