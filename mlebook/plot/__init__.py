"""Figures in the book's style."""

from mlebook.plot.data_overlay import fitted
from mlebook.plot.diagnostics import qq, residuals
from mlebook.plot.estimates import group_estimates, sampling
from mlebook.plot.loglik import likelihood, path, surface
from mlebook.plot.profile_curve import profile
from mlebook.plot.style import (
    ACCENT,
    DATA,
    ESTIMATE,
    GUIDE,
    LIKELIHOOD,
    RIVAL,
    SHADE,
    TRUTH,
    use_style,
)

__all__ = [
    "ACCENT",
    "DATA",
    "ESTIMATE",
    "GUIDE",
    "LIKELIHOOD",
    "RIVAL",
    "SHADE",
    "TRUTH",
    "fitted",
    "group_estimates",
    "likelihood",
    "path",
    "profile",
    "qq",
    "residuals",
    "sampling",
    "surface",
    "use_style",
]
