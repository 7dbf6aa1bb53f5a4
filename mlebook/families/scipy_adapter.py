"""Any distribution in `scipy.stats` as a family."""

from typing import Any

import numpy as np

from mlebook.families.base import Family, Support
from mlebook.families.continuous import Fixed, Starts
from mlebook.families.sample import Sample
from mlebook.jet import Value
from mlebook.parameters import POSITIVE, REAL, Parameter
from mlebook.typing import FloatArray

START_SHAPES = (1.0, 0.2, 4.0, -0.2)
# A mean exists only if p × quantile shrinks from the first of these tail probabilities to the
# second, by more than the error of SciPy's quantiles.
TAIL_PROBABILITIES, MAX_TAIL_RATIO = (1e-4, 1e-8), 0.999
REAL_VALUED_SHAPES = {("nbinom", "n")}  # SciPy marks these as integers, but accepts any number


class ScipyAdapterFamily(Family):
    """A SciPy distribution, with its shapes, and with `loc` and `scale` if it is continuous."""

    distribution: Any
    has_open_bounds = False
    min_accurate_log_tail = float(np.log(1e-8))  # most SciPy tails are computed as 1 − cdf

    def __init__(self, distribution: Any) -> None:
        from scipy import stats

        if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
            raise TypeError(
                "ScipyFamily needs a distribution such as stats.gamma, not a frozen distribution "
                f"or a class such as stats.Normal; got {type(distribution).__name__}."
            )
        self.distribution, self.parameters, self.integer_names = distribution, {}, ()
        # SciPy states the ranges of shapes only in this method, which a user's subclass may lack.
        infos = {info.name: info for info in getattr(distribution, "_shape_info", list)()}
        for name in (distribution.shapes or "").replace(",", " ").split():
            lower, upper = map(float, infos[name].endpoints) if name in infos else (-np.inf, np.inf)
            is_bounded = upper - lower < np.inf
            start = (lower + upper) / 2 if is_bounded else np.clip(1, lower + 1, upper - 1)
            self.parameters[name] = Parameter(float(start), lower=lower, upper=upper)
            is_integer = name in infos and infos[name].integrality
            if is_integer and (distribution.name, name) not in REAL_VALUED_SHAPES:
                self.integer_names += (name,)
        if isinstance(distribution, stats.rv_discrete):
            self.support = Support(-np.inf, np.inf, "be whole numbers", True, True)
        else:
            self.parameters |= {"loc": REAL, "scale": POSITIVE}
            self.center_name = "loc"

    def __repr__(self) -> str:
        return f"ScipyFamily({self.distribution.name})"

    def logpdf(self, y: FloatArray, **values: Any) -> Value:
        formula = self.distribution.logpmf if self.support.is_discrete else self.distribution.logpdf
        return formula(y, **values)

    def logcdf(self, y: FloatArray, **values: Any) -> Value:
        return self.distribution.logcdf(y, **values)

    def logsf(self, y: FloatArray, **values: Any) -> Value:
        return self.distribution.logsf(y, **values)

    def get_ends(self, **values: Any) -> tuple[Any, Any]:
        return self.distribution.support(**values)

    def ppf(self, probability: Any, **values: Any) -> FloatArray:
        return self.distribution.ppf(probability, **values)

    def mean(self, **values: Any) -> FloatArray:
        # SciPy can give a finite mean where none exists.
        median = self.ppf(0.5, **values)
        near, far = (
            p * sum(np.abs(self.ppf(end, **values) - median) for end in (p, 1 - p))
            for p in TAIL_PROBABILITIES
        )
        is_undefined = (far > MAX_TAIL_RATIO * near) & (near > 0)
        return np.where(is_undefined, np.nan, self.distribution.mean(**values))

    def rvs(self, rng: Any, dimensions: Any, /, **values: Any) -> Any:
        values |= {name: values[name].astype(np.int64) for name in self.integer_names}
        return self.distribution.rvs(size=dimensions, random_state=rng, **values)

    def estimate_starts(self, sample: Sample, fixed: Fixed) -> Starts:
        shape_parameters = {k: v for k, v in self.parameters.items() if k not in ("loc", "scale")}
        lower, median, upper = sample.compute_quantiles([0.25, 0.5, 0.75])
        starts = []
        for value in START_SHAPES if shape_parameters else START_SHAPES[:1]:
            shapes = {
                name: fixed.get(name, value if p.lower < value < p.upper else p.start)
                for name, p in shape_parameters.items()
            }
            starts.append(shapes)
            if not self.support.is_discrete:  # match the quartiles, and cover the extremes
                rare = 0.1 / max(sample.y.shape[1], 2)
                fractions = np.array([rare, 0.25, 0.5, 0.75, 1 - rare])[:, None]
                first, low, middle, high, last = self.ppf(fractions, **shapes)
                span = (sample.maximum - sample.minimum) / (last - first)
                scale = fixed.get("scale", np.maximum((upper - lower) / (high - low), span))
                loc_range = sample.maximum - scale * last, sample.minimum - scale * first
                loc = np.clip(median - scale * middle, *loc_range)
                if "loc" in fixed:
                    scale = np.abs((median - fixed["loc"]) / middle) if middle.all() else scale
                shapes |= {"loc": loc, "scale": scale}
        return starts
