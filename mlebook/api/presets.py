"""The models that are built from parts: curves, regressions, mixtures and extra zeros."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from mlebook.api.model import Model, require_parameters
from mlebook.data.design_matrix import MatrixCoding
from mlebook.estimation.term import DirectFamily
from mlebook.families.base import Family
from mlebook.families.composite import MixtureFamily, ZeroInflatedFamily
from mlebook.families.continuous import NormalFamily
from mlebook.families.discrete import BinaryRegressionFamily, PoissonFamily
from mlebook.objectives.spec import FormulaSpec, ModelSpec
from mlebook.parameters import Parameter


def _get_part(model: object, owner: str) -> ModelSpec:
    """Return the specification of a model that another is to be built from."""
    if not isinstance(model, Model) or isinstance(model.spec.family, DirectFamily):
        raise ValueError(
            f"{owner} needs a model such as mle.Normal() or mle.Poisson(); got {model!r}."
        )
    return model.spec


class Curve(Model):
    """A function of your own for the centre of the data, and a family for the noise (chapter 5).

    Parameters
    ----------
    function
        It gives one of the family's parameters for each row: ``scale`` for ``Gamma`` and
        ``Weibull``, and otherwise the first, such as ``p``, ``rate``, ``mean``, ``mu`` or ``loc``.
        Its arguments are parameters, or else data, which are given to ``fit``.
    family
        A built-in model. Its other parameters, such as ``sigma``, are estimated too.
    link
        With ``"log"``, the family's parameter is the logarithm of the function. For ``LogNormal``
        the function then gives the median of y, and not the mean of log y.
    independent
        False if a row's value depends on other rows.
    **parameters
        A start value or a ``Parameter`` for each parameter.

    Examples
    --------
    >>> import numpy as np
    >>> import mlebook as mle
    >>> def recall(t, w1, w2):
    ...     return w1 * np.exp(-w2 * t)
    >>> positive = mle.Parameter(0.5, lower=0)
    >>> model = mle.Curve(recall, mle.Binomial(), w1=positive, w2=positive)
    >>> data = mle.datasets.load("murdock")
    >>> fit = model.fit(data.correct, t=data.t, trials=data.trials)
    >>> round(fit.params["w1"], 3), round(fit.params["w2"], 3)
    (1.07, 0.131)
    """

    def __init__(
        self,
        function: Callable[..., Any],
        family: Model,
        /,
        *,
        link: str | None = None,
        independent: bool = True,
        **parameters: ArrayLike | Parameter,
    ) -> None:
        noise = _get_part(family, "A Curve").family
        if link not in (None, "identity", "log"):
            raise ValueError(f"A Curve's link must be 'identity' or 'log'; got {link!r}.")
        require_parameters(parameters)
        center = noise.center_name or next(iter(noise.parameters))
        spec = family.add_function(center, function, **parameters).spec
        curve = spec.functions[center]._replace(link=link)
        name = f"Curve({curve.function.name}, {family!r})"
        functions = {**spec.functions, center: curve}
        spec = replace(spec, name=name, functions=functions, is_independent=independent)
        vars(self).update(family=family, spec=spec)


class ZeroInflated(Model):
    """Counts with extra zeros: P(0) = ``zero`` + (1 − zero) f(0) (chapter 17).

    Parameters
    ----------
    family
        The model f of the other counts.

    Examples
    --------
    >>> import mlebook as mle
    >>> fit = mle.ZeroInflated(mle.Poisson()).fit([0, 0, 0, 0, 3, 4, 5, 4])
    >>> round(fit.params["zero"], 2), round(fit.params["rate"], 2)
    (0.49, 3.92)
    """

    def __init__(self, family: Model, /) -> None:
        spec = _get_part(family, "ZeroInflated")
        inflated, name = ZeroInflatedFamily(spec.family), f"ZeroInflated({family!r})"
        vars(self)["spec"] = replace(spec, family=inflated, name=name, sampler=None)


class Mixture(Model):
    """A mixture of named models: f(y) = Σ wⱼ fⱼ(y) (chapters 11 and 17).

    Each component's parameters take its name as a prefix, as in ``signal_mu``, and all but the last
    have a weight, such as ``signal_weight``. The weights refer to the population before any
    truncation. A component that collapses onto a few rows is not an estimate.

    Parameters
    ----------
    **components
        The models, by name.

    Raises
    ------
    TypeError
        If any component is ``unnamed``.

    Examples
    --------
    >>> import mlebook as mle
    >>> model = mle.Mixture(short=mle.Normal(), long=mle.Normal())
    >>> fit = model.fit(mle.datasets.load("old_faithful"), y="waiting")
    >>> round(fit.params["short_mu"], 1), round(fit.params["short_weight"], 2)
    (54.6, 0.36)
    """

    def __init__(self, /, *unnamed: Never, **components: Model) -> None:
        if unnamed:
            example = "mle.Mixture(short=mle.Normal(), long=mle.Normal())"
            raise TypeError(f"A Mixture's components must be named, as in {example}.")
        specs = {name: _get_part(model, "A Mixture") for name, model in components.items()}
        if not specs or any(
            s.priors or s.has_firth_penalty or s.random_effects or not s.is_independent
            for s in specs.values()
        ):
            raise ValueError(
                "A Mixture needs named components with independent rows. Add a prior or random "
                "effects to the whole mixture."
            )
        parts: dict[str, Any] = {kind: {} for kind in ("functions", "formulas", "fixed", "starts")}
        for name, spec in specs.items():
            for kind, entries in parts.items():
                for key, value in getattr(spec, kind).items():
                    if kind in ("functions", "formulas"):
                        value = value._replace(prefix=f"{name}_{value.prefix}")
                    entries[f"{name}_{key}"] = value
        family = MixtureFamily({name: spec.family for name, spec in specs.items()})
        description = ", ".join(f"{name}={spec.name}" for name, spec in specs.items())
        vars(self)["spec"] = ModelSpec(family, f"Mixture({description})", **parts)


class Regression(Model):
    """A model whose first parameter follows ``X=`` and ``offset=``, through a link."""

    def __init__(self, family: Family, link: str, *, firth: bool = False) -> None:
        name = f"{type(self).__name__}({'firth=True' if firth else ''})"
        formulas = {next(iter(family.parameters)): FormulaSpec(MatrixCoding(), link, "")}
        vars(self)["spec"] = ModelSpec(family, name, formulas=formulas, has_firth_penalty=firth)


class LinearRegression(Regression):
    """y is normal, with mean ``offset + intercept + X @ slopes`` and standard deviation ``sigma``.

    ``X=`` is a DataFrame, whose column names the slopes take, or an array, which gives ``x1``,
    ``x2`` and so on. A column of ``category`` type gets a slope for each level after its first.
    The estimate of ``sigma`` divides by n, so standard errors are those of least squares times
    √((n − p) / n).

    >>> import mlebook as mle
    >>> cars = mle.datasets.load("cars")
    >>> fit = mle.LinearRegression().fit(cars.distance, X=cars[["speed"]])
    >>> {name: round(value, 2) for name, value in fit.params.items()}
    {'intercept': -17.58, 'speed': 3.93, 'sigma': 15.07}
    """

    def __init__(self) -> None:
        super().__init__(NormalFamily(), "identity")


class LogisticRegression(Regression):
    """The log-odds of a success are ``offset + intercept + X @ slopes``.

    y is 0 or 1, or a count out of ``trials=``. ``X=`` is as for ``LinearRegression``.

    >>> import mlebook as mle
    >>> flights = mle.datasets.load("challenger")
    >>> fit = mle.LogisticRegression().fit(flights.any_damage, X=flights[["temperature"]])
    >>> round(fit.params["temperature"], 3), round(fit.se["temperature"], 3)
    (-0.232, 0.108)

    ``firth=True`` adds half the log-determinant of the information to the log-likelihood. That
    reduces bias, and keeps the estimates finite under separation. Profile intervals include the
    penalty; ``loglik`` and the information behind ``se`` do not.

    >>> fit = mle.LogisticRegression(firth=True).fit([0, 0, 1, 1], X=[0, 0, 1, 1])
    >>> fit.status, round(fit.params["x1"], 3)
    ('ok', 3.219)
    """

    def __init__(self, firth: bool = False) -> None:
        if not isinstance(firth, bool | np.bool_):
            raise TypeError(f"firth must be True or False; got {firth!r}.")
        super().__init__(BinaryRegressionFamily(), "logit", firth=bool(firth))


class ProbitRegression(Regression):
    """The probability of a success is Φ(``offset + intercept + X @ slopes``).

    The data are as for ``LogisticRegression``. Standard errors use the observed information, so
    they differ a little from those of R's ``glm``, which uses the expected information.

    >>> import mlebook as mle
    >>> beetles = mle.datasets.load("beetles")
    >>> fit = mle.ProbitRegression().fit(beetles.killed, X=beetles.log_dose, trials=beetles.exposed)
    >>> round(fit.params["log_dose"], 2), round(fit.se["log_dose"], 3)
    (19.73, 1.484)
    """

    def __init__(self) -> None:
        super().__init__(BinaryRegressionFamily(), "probit")


class PoissonRegression(Regression):
    """y is a count whose mean has the logarithm ``offset + intercept + X @ slopes``.

    ``X=`` is as for ``LinearRegression``. For rates, give the log of the exposure as ``offset=``.

    >>> import numpy as np
    >>> import mlebook as mle
    >>> fit = mle.PoissonRegression().fit([10, 60], X=[0, 1], offset=np.log([100, 200]))
    >>> np.exp([fit.params["intercept"], fit.params["x1"]]).round(3)
    array([0.1, 3. ])
    """

    def __init__(self) -> None:
        super().__init__(PoissonFamily(), "log")
