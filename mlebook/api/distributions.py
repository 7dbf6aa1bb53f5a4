"""The built-in distributions as models. Each names a family, whose formulas are in `families/`."""

from typing import Any, ClassVar

import numpy as np

from mlebook.api.model import Model
from mlebook.estimation.categorical import CategoricalFamily
from mlebook.estimation.gaussian_mixture import GaussianMixtureFamily
from mlebook.families import continuous, discrete, heavy_tailed
from mlebook.families.base import Family
from mlebook.families.scipy_adapter import ScipyAdapterFamily
from mlebook.objectives.spec import ModelSpec
from mlebook.progress import computation
from mlebook.typing import FloatArray


class Distribution(Model):
    """A model that is one family and nothing more."""

    _family: ClassVar[Family]

    def __init__(self) -> None:
        vars(self)["spec"] = ModelSpec(self._family, repr(self._family))


class Bernoulli(Distribution):
    """One trial in each row: P(1) = ``p`` and P(0) = 1 − p (chapter 1).

    >>> import mlebook as mle
    >>> mle.Bernoulli().fit([1, 0, 1, 1]).params
    {'p': 0.75}
    """

    _family = discrete.BernoulliFamily()


class Binomial(Distribution):
    """Successes in n = ``trials`` attempts: P(y) = C(n, y) p^y (1 − ``p``)^(n − y) (chapter 1).

    >>> import mlebook as mle
    >>> mle.Binomial().fit([7, 2], trials=[10, 5]).params
    {'p': 0.6}
    """

    _family = discrete.BinomialFamily()


class Poisson(Distribution):
    """Counts of independent events: P(y) = exp(−``rate``) rate^y / y! (chapter 2).

    >>> import mlebook as mle
    >>> mle.Poisson().fit([0, 1, 2], weights=[5, 4, 1]).params
    {'rate': 0.6}
    """

    _family = discrete.PoissonFamily()


class NegativeBinomial(Distribution):
    """Counts with the given ``mean``, and variance ``mean + mean**2 / size`` (chapter 14).

    An infinite ``size`` is the Poisson distribution.

    >>> import mlebook as mle
    >>> fit = mle.NegativeBinomial().fit(mle.datasets.load("quine").days)
    >>> round(fit.params["mean"], 2), round(fit.params["size"], 2)
    (16.46, 1.07)
    """

    _family = discrete.NegativeBinomialFamily()


class Normal(Distribution):
    """The normal distribution with mean ``mu`` and standard deviation ``sigma`` (chapter 3).

    The estimate of ``sigma`` divides by n, not n − 1.

    >>> import mlebook as mle
    >>> mle.Normal().fit([2, 4, 4, 4, 5, 5, 7, 9]).params
    {'mu': 5.0, 'sigma': 2.0}
    """

    _family = continuous.NormalFamily()


class LogNormal(Distribution):
    """Positive values whose logarithm is normal, with mean ``mu`` and standard deviation ``sigma``.

    >>> import mlebook as mle
    >>> round(mle.LogNormal().fit([1, 10, 100]).params["mu"], 4)
    2.3026
    """

    _family = continuous.LogNormalFamily()


class Exponential(Distribution):
    """Waiting times that exceed y with probability exp(−``rate`` y) (chapter 3).

    >>> import mlebook as mle
    >>> mle.Exponential().fit([1, 3, 4], censored=[False, False, True]).params
    {'rate': 0.25}
    """

    _family = continuous.ExponentialFamily()


class Gamma(Distribution):
    """Positive values with mean ``shape * scale`` and variance ``shape * scale**2`` (chapter 4).

    >>> import mlebook as mle
    >>> fit = mle.Gamma().fit(mle.datasets.load("air_conditioning").hours)
    >>> round(fit.params["shape"], 2), round(fit.params["scale"])
    (0.71, 153)
    """

    _family = continuous.GammaFamily()


class Weibull(Distribution):
    """Lifetimes that exceed y with probability exp(−(y / ``scale``) ** ``shape``) (chapter 15).

    >>> import mlebook as mle
    >>> trial = mle.datasets.load("leukaemia_6mp")
    >>> fit = mle.Weibull().fit(trial.weeks, censored=trial.censored)
    >>> round(fit.params["shape"], 2), round(fit.params["scale"], 1)
    (1.35, 33.8)
    """

    _family = continuous.WeibullFamily()


class Beta(Distribution):
    """Fractions, 0 < y < 1, with density proportional to y^(``a`` − 1) (1 − y)^(``b`` − 1).

    >>> import mlebook as mle
    >>> fit = mle.Beta().fit([0.2, 0.4, 0.6, 0.8])
    >>> round(fit.params["a"], 2), round(fit.params["b"], 2)
    (2.27, 2.27)
    """

    _family = continuous.BetaFamily()


class Uniform(Distribution):
    """Every value from ``lower`` to ``upper`` is equally likely (chapter 3).

    The estimates are the extremes of the data, and have no standard errors.

    >>> import mlebook as mle
    >>> mle.Uniform().fit([2.0, 7.5, 3.1]).params
    {'lower': 2.0, 'upper': 7.5}
    """

    _family = continuous.UniformFamily()


class Cauchy(Distribution):
    """Density 1 / (π ``scale`` (1 + z²)), for z = (y − ``loc``) / scale, with no mean (chapter 4).

    >>> import mlebook as mle
    >>> round(mle.Cauchy().fit([-1, 0, 1]).params["scale"], 4)
    0.5774
    """

    _family = heavy_tailed.CauchyFamily()


class Laplace(Distribution):
    """Density exp(−|y − ``loc``| / ``scale``) / (2 scale) (chapter 9).

    The estimate of ``loc`` is the median: the midpoint, where the middle values differ.

    >>> import mlebook as mle
    >>> mle.Laplace().fit([1, 2, 4, 9]).params
    {'loc': 3.0, 'scale': 2.5}
    """

    _family = continuous.LaplaceFamily()


class StudentT(Distribution):
    """Density ∝ (1 + z² / ``df``) ** (−(df + 1) / 2), for z = (y − ``loc``) / ``scale``.

    An infinite ``df`` is the normal distribution. The likelihood is unbounded at each data point,
    as ``scale`` and ``df`` go to 0, so the estimate is the best regular maximum (chapter 14).

    >>> import mlebook as mle
    >>> fit = mle.StudentT().fit(mle.datasets.load("newcomb").time)
    >>> round(fit.params["loc"], 1), round(fit.params["df"], 1)
    (27.4, 2.1)
    """

    _family = heavy_tailed.StudentTFamily()


class GEV(Distribution):
    """Block maxima, below y with probability exp(−(1 + shape × (y − loc) / scale) ** (−1 / shape)).

    A positive ``shape`` is a heavy upper tail, as in Coles (2001). SciPy uses the opposite sign.
    The likelihood is unbounded for a shape under −1, so the estimate is the best local maximum
    above that. Under −0.5 it has no standard errors (Smith 1985).

    >>> import mlebook as mle
    >>> fit = mle.GEV().fit(mle.datasets.load("port_pirie").sea_level)
    >>> [round(value, 2) for value in fit.params.values()]
    [3.87, 0.2, -0.05]
    """

    _family = heavy_tailed.GEVFamily()


class Categorical(Distribution):
    """Each row is one of several levels: text, numbers, booleans or a pandas category.

    There is one probability for each level, named by the level as text. They sum to 1, so all but
    one are free. Levels are sorted, except that a category keeps its own order and its unseen
    levels. To fit a table of counts, pass the levels as ``y`` and the counts as ``weights``.

    >>> import mlebook as mle
    >>> mle.Categorical().fit(["red", "blue", "red", "red"]).params
    {'blue': 0.25, 'red': 0.75}
    >>> mle.Categorical().fit([1, 2, 3], weights=[5, 3, 2]).params
    {'1': 0.5, '2': 0.3, '3': 0.2}
    >>> mle.Categorical().sample(2, red=1.0, blue=0.0, rng=0).tolist()
    ['red', 'red']
    """

    _family = CategoricalFamily()


class BetaBinomial(Distribution):
    """Successes in ``trials=`` attempts, whose probability varies between rows (chapter 17).

    That probability is beta distributed, with a = ``p`` × ``size`` and b = (1 − p) × size. An
    infinite ``size`` is the binomial distribution.

    >>> import mlebook as mle
    >>> round(mle.BetaBinomial().fit([0, 1, 5, 9, 10], trials=10).params["p"], 3)
    0.5
    """

    _family = discrete.BetaBinomialFamily()


class ScipyFamily(Model):
    """Any distribution in ``scipy.stats``, with SciPy's names for its parameters.

    Parameters
    ----------
    distribution
        Such as ``stats.genpareto``. A continuous one has ``loc`` and ``scale``, and ``loc`` should
        usually be fixed if it is an end of the support. An integer parameter must be fixed or data.

    Examples
    --------
    >>> import mlebook as mle
    >>> from scipy import stats
    >>> round(mle.ScipyFamily(stats.rayleigh).fix(loc=0).fit([1, 1, 2, 4]).params["scale"], 3)
    1.658
    """

    def __init__(self, distribution: Any) -> None:
        family = ScipyAdapterFamily(distribution)
        vars(self)["spec"] = ModelSpec(family, repr(family))


class GaussianMixture(Model):
    """A mixture of ``k`` normal distributions, for a ``y`` of one column or of d columns.

    The parameters are ``weights`` (k), ``means`` (k, d) and ``covariances`` (k, d, d), in ascending
    order of the first coordinate of the means. That order is a constraint when values are fixed, as
    in a profile. Bootstrap and simulation replicates are matched to the original components
    instead. In ``fit``, ``weights=`` are frequencies, as in every model.

    The likelihood is unbounded at every row, so the estimate is the best *non-degenerate* maximum
    that EM finds from many fixed starts. A component is degenerate if it collapses, holds under
    d + 1 rows, or holds under 10(d + 1) while having, in some direction, under 0.001 of the pooled
    within-component variance. A maximum whose component may be a chance cluster must exceed the
    others by 10 in log-likelihood: one of under 2(d + 1) rows, or of under d + 11 rows with under
    0.01 of the pooled variance (by 1,000 if that has under d + 3 rows). ``fit.local_maxima`` lists
    the maxima that were confirmed. ``fit.path`` holds the iterates of the best run: accelerated
    EM, then Newton's method.

    >>> import mlebook as mle
    >>> fit = mle.GaussianMixture(2).fit(mle.datasets.load("old_faithful").waiting)
    >>> fit.params["weights"].round(2), fit.params["means"].ravel().round(1)
    (array([0.36, 0.64]), array([54.6, 80.1]))
    """

    def __init__(self, k: int) -> None:
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise ValueError(f"k, the number of components, must be 1, 2, 3, ...; got {k!r}.")
        spec = ModelSpec(GaussianMixtureFamily(int(k)), f"GaussianMixture({k})")
        vars(self).update(k=int(k), spec=spec)

    @computation()
    def responsibilities(self, y: Any, /, **params: Any) -> FloatArray:
        """Return the (n, k) probabilities that each row came from each component.

        >>> import mlebook as mle
        >>> model = mle.GaussianMixture(2)
        >>> fit = model.fit(mle.datasets.load("old_faithful").waiting)
        >>> model.responsibilities([50, 67], **fit.params).round(2)
        array([[1.  , 0.  ],
               [0.42, 0.58]])
        """
        problem: Any = self.likelihood(y).problem
        return problem.term.compute_responsibilities(problem.pack_point(params))
