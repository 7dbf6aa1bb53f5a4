"""A model: the log-density f(y; θ), with named parameters and no data yet."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlebook.api.fit import Fit, Likelihood
from mlebook.data.formula import FormulaCoding
from mlebook.data.user_function import UserFunction, get_function_name
from mlebook.estimation.hierarchical import NODE_COUNTS
from mlebook.estimation.problem import Problem
from mlebook.estimation.term import DirectFamily
from mlebook.families.base import Family
from mlebook.families.composite import LogDensityFamily
from mlebook.links import choose_link
from mlebook.objectives.binding import get_variable_key, list_column_names, resolve_arguments
from mlebook.objectives.spec import FormulaSpec, FunctionSpec, ModelSpec, RandomEffectsSpec
from mlebook.parameters import Parameter
from mlebook.progress import computation
from mlebook.resampling import groups, sources
from mlebook.typing import AnyArray, Seed


class Model:
    """Any model whose log-density you can write down (chapters 4 and 16).

    A model never changes. Each method that adds a part returns a new model, and the order in which
    parts are added does not matter.

    Parameters
    ----------
    log_density
        ``log_density(y, ...)`` returns log f(yᵢ; θ) for each row of ``y``. Its other arguments are
        parameters, or else data, which are given to ``fit``.
    independent
        False if a row's value depends on other rows, as in a time series.
    sampler
        ``sampler(rng, n, ...)`` takes the same further arguments and returns n responses. It is
        needed only to simulate from the model.
    **parameters
        A start value or a ``Parameter`` for each parameter.

    Examples
    --------
    >>> import mlebook as mle
    >>> from scipy import stats
    >>> def log_density(y, loc, scale):
    ...     return stats.logistic.logpdf(y, loc, scale)
    >>> model = mle.Model(log_density, loc=0.0, scale=mle.Parameter(1.0, lower=0))
    >>> fit = model.fit([1.0, 2.0, 3.0, 4.0, 5.0])
    >>> fit.status, round(fit.params["loc"], 3)
    ('ok', 3.0)
    """

    spec: ModelSpec

    def __init__(
        self,
        log_density: Callable[..., Any],
        /,
        *,
        independent: bool = True,
        sampler: Callable[..., Any] | None = None,
        **parameters: ArrayLike | Parameter,
    ) -> None:
        function = UserFunction.create(log_density, parameters, takes_y=True)
        require_parameters(parameters)
        functions, name = {"log density": FunctionSpec(function)}, f"Model({function.name})"
        vars(self)["spec"] = ModelSpec(
            LogDensityFamily(), name, functions, sampler=sampler, is_independent=independent
        )

    @staticmethod
    def from_family(family: Family) -> "Model":
        """Return the model for a ``Family`` of your own, which then works like a built-in one."""
        return create_model(ModelSpec(family, repr(family)))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model cannot be changed. Make a new one.")

    def __repr__(self) -> str:
        return self.spec.name

    def _extend(self, call: str, **changes: Any) -> "Model":
        """Return the model with `changes` to its specification, and `call` added to its name."""
        return create_model(replace(self.spec, name=f"{self!r}.{call}", **changes))

    def _require_extensible(self, method: str) -> None:
        if isinstance(self.spec.family, DirectFamily):
            raise ValueError(
                f"{method} cannot serve {self!r}, whose parameters are constrained together."
            )

    @computation()
    def likelihood(self, data: Any, /, **keywords: Any) -> Likelihood:
        """Validate the data and fix them, leaving a function of the parameters.

        It takes the same arguments as ``fit``.

        >>> import mlebook as mle
        >>> loglik = mle.Binomial().likelihood(7, trials=10)
        >>> round(loglik(p=0.7), 3)
        -1.321
        """
        has_table = "y" in keywords
        sources = {k: v for k, v in keywords.items() if has_table and list_column_names(v)}
        keywords.setdefault("y", np.nan if data is None else data)
        arguments = resolve_arguments(self.spec, keywords, data if has_table else None)
        series = {name: value for name, value in arguments.items() if isinstance(value, pd.Series)}
        names = {name: column.name for name, column in series.items() if column.name is not None}
        problem = Problem.read(self.spec, arguments).validate()
        variables = {name: copy(arguments[get_variable_key(name)]) for name in self.spec.variables}
        return Likelihood(self, problem, sources, names, variables)

    def fit(self, data: Any, /, **keywords: Any) -> Fit:
        """Find the maximum likelihood estimate: short for ``likelihood(...).maximize()``.

        Parameters
        ----------
        data
            The responses y, or a pandas or polars table together with ``y="column"``.
        **keywords
            The other data. With a table, a keyword names a column or gives a value, and the data
            that the model requires are found by name. A model with a distribution function takes:

            - ``censored``: true where the response is known only to exceed y.
            - ``y_upper``: the response lies from y to ``y_upper``. An infinite end is open.
            - ``truncation_lower``, ``truncation_upper``: the row could be observed only if the
              response was above the first and at most the second.
            - ``weights``: frequencies. A row of weight 3 counts as three such rows.
            - ``series_id``: a function of your own is called once for each series of rows.
            - The name of a parameter, such as ``sigma``: its known value in each row.

        Raises
        ------
        DataError
            If a value is missing or impossible. No row is ever dropped.

        Examples
        --------
        >>> import mlebook as mle
        >>> mle.Binomial().fit(7, trials=10).params
        {'p': 0.7}
        >>> trial = mle.datasets.load("leukaemia_6mp")
        >>> round(mle.Exponential().fit(trial, y="weeks", censored="censored").params["rate"], 4)
        0.0251
        """
        return self.likelihood(data, **keywords).maximize()

    @computation()
    def fit_each(self, Y: Any, /, *, n_jobs: int | None = None, **data: Any) -> pd.DataFrame:
        """Fit each row of ``Y`` as a data set of its own, all at once.

        Parameters
        ----------
        Y
            An array or table with one row for each data set.
        n_jobs
            The number of processes. By default there is one, or as ``joblib.parallel_config`` says.
        **data
            Other data, which are shared or have one row for each data set.

        Returns
        -------
        DataFrame
            A column for each parameter, then ``<name>_se``, ``loglik``, ``status`` and ``message``.
            A data set that ``fit`` would refuse has the status ``invalid_data``.

        Examples
        --------
        >>> import mlebook as mle
        >>> mle.Bernoulli().fit_each([[0, 1, 1, 1], [1, 1, 1, 1]])[["p", "status"]]
              p    status
        0  0.75        ok
        1  1.00  boundary
        """
        return groups.fit_each(self.spec, Y, data, n_jobs)

    @computation()
    def fit_groups(
        self,
        table: Any,
        /,
        *,
        y: str | list[str],
        by: str | list[str],
        n_jobs: int | None = None,
        **data: Any,
    ) -> pd.DataFrame:
        """Fit each group of a table's rows, and return a table like that of ``fit_each``.

        Parameters
        ----------
        table, y, **data
            As in ``fit``.
        by
            The column or columns that define the groups. A formula's levels, centres and knots
            come from the whole table, so that the groups' coefficients can be compared.
        n_jobs
            As in ``fit_each``.

        Examples
        --------
        >>> import mlebook as mle
        >>> runs = mle.datasets.load("michelson")
        >>> mle.Normal().fit_groups(runs, y="speed", by="experiment")["mu"].round(1).tolist()
        [909.0, 856.0, 845.0, 820.5, 831.5]
        """
        return groups.fit_groups(self.spec, table, by, data | {"y": y}, n_jobs)

    def fix(self, /, **values: ArrayLike) -> "Model":
        """Return the nested model in which these parameters are known, and so not estimated.

        >>> import mlebook as mle
        >>> round(mle.Normal().fix(mu=0).fit([-3, 3, 3]).params["sigma"], 6)
        3.0
        """
        arrays = {name: np.array(value, dtype=float) for name, value in values.items()}
        for name in arrays.keys() & self.spec.fixed.keys():
            raise ValueError(f"{name} is already fixed in {self!r}.")
        texts = [f"{k}={v.tolist() if v.ndim else format(v, 'g')}" for k, v in arrays.items()]
        return self._extend(f"fix({', '.join(texts)})", fixed={**self.spec.fixed, **arrays})

    def set_start_values(self, /, **values: ArrayLike) -> "Model":
        """Return the model with these start values, on the parameters' natural scales.

        A built-in family needs none, but they tell the components of a ``Mixture`` apart.

        >>> import mlebook as mle
        >>> model = mle.Mixture(long=mle.Normal(), short=mle.Normal())
        >>> model = model.set_start_values(long_mu=80, short_mu=50)
        >>> fit = model.fit(mle.datasets.load("old_faithful"), y="waiting")
        >>> round(fit.params["long_mu"], 1)
        80.1
        """
        arrays = {name: np.array(value, dtype=float) for name, value in values.items()}
        self._require_extensible("set_start_values")
        return create_model(replace(self.spec, starts={**self.spec.starts, **arrays}))

    def with_prior(self, log_prior: Callable[..., Any], /) -> "Model":
        """Return the model that maximises ℓ(θ) + log π(θ), the MAP estimate (chapter 12).

        ``log_prior`` takes any of the parameters by name, or all of them as ``**params``, and
        returns one number. No Jacobian is added.

        >>> import numpy as np
        >>> import mlebook as mle
        >>> model = mle.Binomial().with_prior(lambda p: np.log(p) + np.log(1 - p))
        >>> round(model.fit(8, trials=8).params["p"], 6)
        0.9
        """
        if not callable(log_prior):
            raise TypeError(
                f"The log prior must be a function of the parameters; got {log_prior!r}."
            )
        self._require_extensible("with_prior")
        priors = (*self.spec.priors, log_prior)
        return self._extend(f"with_prior({get_function_name(log_prior)})", priors=priors)

    def add_formulas(self, /, *, link: Mapping[str, str] | None = None, **formulas: str) -> "Model":
        """Return the model in which link(parameter) = Xβ for each named parameter (chapter 17).

        The coefficients have names such as ``mean_intercept``, ``mean_age`` and
        ``mean_sex[women]``. A formula is evaluated as Python code, so use only formulas that you
        trust.

        Parameters
        ----------
        link
            By parameter: ``"identity"``, ``"log"``, ``"logit"``, ``"probit"`` or ``"cloglog"``. The
            default is the identity for a parameter with no bound, the log of the distance from one
            bound, and the logit between two.
        **formulas
            By parameter, terms such as ``"age + sex + age:sex + I(age**2) + offset(log(years))"``.
            A column of text or categories is a factor, whose first level is the baseline, and
            ``C(run)`` makes integers one. ``0 +`` removes the intercept, and backticks quote a
            name. ``a * b`` is ``a + b + a:b``. There are also ``center(x)``, ``scale(x)``,
            ``poly(x, 2)`` and the splines ``bs(x, df=4)`` and
            ``cr(x, df=3, constraints='center')``. To choose a baseline, make the column a
            categorical with that level first.

        Examples
        --------
        >>> import mlebook as mle
        >>> model = mle.Normal().add_formulas(mu="speed", sigma="speed")
        >>> fit = model.fit(mle.datasets.load("cars"), y="distance")
        >>> round(fit.params["mu_speed"], 2), round(fit.params["sigma_speed"], 3)
        (3.52, 0.062)
        """
        self._require_extensible("add_formulas")
        if isinstance(link, str):
            raise TypeError(f"link needs each parameter's name: {dict.fromkeys(formulas, link)}.")
        links, specs = dict(link or {}), dict(self.spec.formulas)
        for name in links.keys() - formulas.keys():
            raise ValueError(f"link= names {name!r}, which has no formula here.")
        for name, text in formulas.items():
            parameter = self.spec.get_scalar_parameter(name)
            choose_link(parameter.lower, parameter.upper, links.get(name))  # checks the link
            specs[name] = FormulaSpec(FormulaCoding.parse(text), links.get(name), f"{name}_")
        arguments = ", ".join(f"{name}={text!r}" for name, text in formulas.items())
        return self._extend(f"add_formulas({arguments})", formulas=specs)

    def add_function(
        self, name: str, function: Callable[..., Any], /, **parameters: ArrayLike | Parameter
    ) -> "Model":
        """Return the model in which a parameter is a function of your own (chapter 17).

        Parameters
        ----------
        name
            The parameter that the function gives, for each row.
        function
            Its arguments are new parameters, the model's other parameters such as ``mu``, or data.
        **parameters
            A start value or a ``Parameter`` for each new parameter.

        Examples
        --------
        >>> import mlebook as mle
        >>> cv = mle.Parameter(0.5, lower=0)
        >>> model = mle.Normal().add_function("sigma", lambda mu, cv: cv * mu, cv=cv)
        >>> round(model.set_start_values(mu=4).fit([2, 4, 4, 4, 5, 5, 7, 9]).params["cv"], 3)
        0.4
        """
        self._require_extensible("add_function")
        self.spec.get_scalar_parameter(name)  # checks the name
        added = UserFunction.create(function, parameters)
        functions = {**self.spec.functions, name: FunctionSpec(added)}
        return self._extend(f"add_function({name!r}, {added.name})", functions=functions)

    def add_random_effects(self, /, *names: str, by: str, correlated: bool = True) -> "Model":
        """Return the model in which these parameters vary between groups (chapter 19).

        Each gets a normal effect on its link scale, which is integrated out by adaptive quadrature.
        A plain parameter is then the median group's value. The new parameters are ``<name>_sd``, on
        the link scale, and ``corr[a,b]``. These are maximum likelihood estimates, so the standard
        deviations are too small on average when there are few groups.

        Parameters
        ----------
        *names
            Up to four coefficients or plain parameters.
        by
            The column that holds each row's group. It also marks the series of a dependent model.
        correlated
            Whether to estimate the correlations between the effects.

        Examples
        --------
        >>> import mlebook as mle
        >>> model = mle.Normal().add_random_effects("mu", by="experiment")
        >>> round(model.fit(mle.datasets.load("michelson"), y="speed").params["mu_sd"], 1)
        25.9
        """
        if self.spec.random_effects or not isinstance(by, str):
            raise ValueError(
                "Random effects can have only one grouping column; crossed and nested effects are "
                "not supported."
            )
        if len(names) not in NODE_COUNTS or len(set(names)) < len(names):
            raise ValueError(
                f"Name from 1 to {len(NODE_COUNTS)} different parameters to vary; got {names}."
            )
        is_smooth = {*names}.isdisjoint(self.spec.family.nonsmooth_names)
        if self.spec.has_firth_penalty or self.spec.family.has_moving_support or not is_smooth:
            raise ValueError(
                f"Random effects need a smooth, unpenalised likelihood, which {self!r} does not "
                "have."
            )
        self._require_extensible("add_random_effects")
        call = f"add_random_effects({', '.join(map(repr, names))}, by={by!r})"
        return self._extend(call, random_effects=RandomEffectsSpec(names, by, bool(correlated)))

    @computation()
    def sample(self, n: Any = None, /, *, rng: Seed = None, **values: Any) -> AnyArray:
        """Simulate one data set.

        Parameters
        ----------
        n
            The number of rows, or a table that holds the data. Leave it out if other data set it.
        rng
            A seed or a NumPy generator.
        **values
            A value for every parameter, and any data that the model needs.

        Examples
        --------
        >>> import mlebook as mle
        >>> mle.Binomial().sample(3, p=1.0, trials=10, rng=0)
        array([10, 10, 10])
        """
        parts = sources.split_keywords(self.spec, values)
        problem, theta = sources.read_design(self.spec, n, *parts)
        simulated = problem.simulate(theta, 1, np.random.default_rng(rng))
        return problem.term.present(simulated.term.data.y[0])


def create_model(spec: ModelSpec) -> Model:
    """Return the model that a specification defines."""
    model = object.__new__(Model)
    vars(model)["spec"] = spec
    _ = spec.declarations  # refuses two parameters of one name
    return model


def require_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise `TypeError` if a user's function is given no parameter to estimate."""
    if not parameters:
        example = "rate=mle.Parameter(1, lower=0)"
        raise TypeError(f"Name each parameter and give its start, as in {example}.")
