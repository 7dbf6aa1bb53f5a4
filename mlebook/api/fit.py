"""A likelihood, and the fit that maximises it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlebook.api.derived import Derived
from mlebook.api.display import FitDisplay
from mlebook.data.user_function import is_unchanged
from mlebook.errors import warn
from mlebook.estimation.joint import join_problems
from mlebook.estimation.problem import Problem
from mlebook.estimation.row_term import RowTerm
from mlebook.estimation.solve import refine_maxima, solve
from mlebook.inference import bands, hypothesis, intervals, new_rows, prediction, residuals
from mlebook.inference.delta_method import propagate
from mlebook.inference.derived import DerivedQuantity
from mlebook.inference.deviance import run_deviance_test
from mlebook.inference.hypothesis import HypothesisTest
from mlebook.inference.regularity import Method
from mlebook.inference.sandwich import make_robust
from mlebook.inference.wald_score import run_wald_test
from mlebook.optimize.solution import ANSWERED, Solution, Status
from mlebook.progress import computation
from mlebook.resampling.bootstrap import Bootstrap, run_bootstrap
from mlebook.typing import FloatArray, Seed

# The keywords of `Fit.predict` that are options, with their defaults.
PREDICTION_DEFAULTS = {"parameter": None, "quantile": None, "effects": None, "survival": None}
BAND_DEFAULTS = {"level": 0.95, "method": None, "asymptotic": False}


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood:
    """The log-likelihood ℓ(θ) = Σ log f(yᵢ; θ), made by ``model.likelihood`` (chapter 2).

    Call it with a value for every parameter. Arrays broadcast, so one call gives a curve or a
    surface. Impossible values give -inf, and a prior is never included. The sum of two likelihoods
    is the joint likelihood of independent data sets, which share the parameters of the same name.

    >>> import mlebook as mle
    >>> loglik = mle.Binomial().likelihood(7, trials=10)
    >>> loglik(p=[0.5, 0.7, 1.0]).round(3)
    array([-2.144, -1.321,   -inf])
    >>> joint = mle.Poisson().likelihood([3, 1]) + mle.Exponential().likelihood([0.5, 1.5])
    >>> round(joint.maximize().params["rate"], 3)
    1.5
    """

    model: Any
    problem: Problem
    sources: Mapping[str, Any] = field(default_factory=dict)  # the keywords that named columns
    column_names: Mapping[str, Any] = field(default_factory=dict)  # the user's name for each column
    variables: Mapping[str, Any] = field(default_factory=dict)  # the columns that formulas name

    def __repr__(self) -> str:
        names, count = ", ".join(self.problem.layout.shapes), self.problem.observation_count[0]
        return f"Likelihood of {names} in {self.problem.name}, n = {count:.15g}"

    def __add__(self, other: "Likelihood") -> "Likelihood":
        if not isinstance(other, Likelihood):  # sum() starts from 0
            return self if np.ndim(other) == 0 and other == 0 else NotImplemented
        return Likelihood(None, join_problems([self.problem, other.problem]))

    __radd__ = __add__

    @computation()
    def __call__(self, /, **values: ArrayLike) -> Any:
        layout = self.problem.layout
        theta = layout.pack(values)
        points = theta.reshape(math.prod(theta.shape[:-1]), theta.shape[-1])
        is_inside = np.all((points >= layout.lower) & (points <= layout.upper), axis=1)
        inside = points[is_inside][None]
        loglik = np.where(np.isnan(points).any(axis=1), np.nan, -np.inf)
        while is_inside.any():  # repeats if a fast way to call a user's function proves wrong
            objective = self.problem.build_objective(is_penalized=False)
            loglik[is_inside] = found = np.fmax(objective.evaluate(inside)[0], -np.inf)
            if self.problem.confirm(inside[:, np.unique([0, found.argmax(), len(found) - 1])]):
                break
        return loglik.reshape(theta.shape[:-1]) if theta.ndim > 1 else float(loglik[0])

    @computation()
    def maximize(self) -> "Fit":
        """Find the maximum, and verify it. A ``FitWarning`` says when there is no estimate.

        >>> import mlebook as mle
        >>> mle.Binomial().likelihood(7, trials=10).maximize().params
        {'p': 0.7}
        """
        solution = solve(self.problem)
        if solution.status[0] not in ANSWERED:
            warn(f"{solution.status[0]}: {solution.message[0]}")
        loglik = float(self.problem.compute_loglik(solution.point, solution.value)[0])
        return Fit(self, solution, loglik, self.problem.compute_fingerprint(solution.point[0]))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of ``model.fit``. Read its ``status`` first.

    ``loglik`` is the maximum or supremum of the log-likelihood, with every constant and no penalty.

    >>> import mlebook as mle
    >>> fit = mle.Binomial().fit(7, trials=10)
    >>> fit.status, fit.params, round(fit.se["p"], 3)
    ('ok', {'p': 0.7}, 0.145)
    """

    likelihood: Likelihood
    solution: Solution  # a batch of one
    loglik: float
    _fingerprint: FloatArray

    @property
    def problem(self) -> Problem:
        """The engine's form of the likelihood, after a check that no function has changed."""
        problem = self.likelihood.problem
        with np.errstate(all="ignore"):
            actual = problem.compute_fingerprint(self.solution.point[0])
        if len(actual) and not is_unchanged(actual, self._fingerprint):
            raise ValueError(
                f"A function in {problem.name} no longer gives the values that it gave in the fit. "
                "It was redefined, or a variable that it uses has changed. Pass such variables as "
                "data, and fit again."
            )
        return problem

    @property
    def model(self) -> Any:
        """The model that was fitted, or None for a joint likelihood."""
        return self.likelihood.model

    @property
    def status(self) -> Status:
        """One of ``ok``, ``boundary``, ``no_maximum``, ``not_identified`` and ``not_converged``."""
        return self.solution.status[0]

    @property
    def message(self) -> str:
        """What was found, and what to try. It is empty when there is nothing to add to ``ok``."""
        return str(self.solution.message[0])

    @property
    def params(self) -> dict[str, Any]:
        """The estimates by name. One that does not exist is NaN, or the limit that it tends to."""
        return self.likelihood.problem.layout.to_dict(self.solution.theta[0])

    @property
    def se(self) -> dict[str, Any]:
        """Standard errors by name, from the observed information or the sandwich; else NaN."""
        return self.likelihood.problem.layout.to_dict(self.solution.se[0])

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each row of ``cov`` and each column of ``path``."""
        return self.likelihood.problem.layout.labels

    @property
    def cov(self) -> FloatArray:
        """The (p, p) covariance matrix of the estimates."""
        return self.solution.cov[0]

    @property
    def path(self) -> FloatArray:
        """The (steps, p) iterates that led to the estimate. A closed form has just one."""
        return self.solution.path.copy()

    @cached_property
    @computation()
    def local_maxima(self) -> pd.DataFrame:
        """The distinct regular maxima that were found: the estimate, then the highest first."""
        theta, value = refine_maxima(self.problem, self.solution)
        cells = np.column_stack([theta, self.problem.compute_loglik(theta, value)])
        return pd.DataFrame(cells, columns=[*self.labels, "loglik"])

    @property
    def n(self) -> float:
        """The number of rows, counting weights as repeats."""
        count = float(self.likelihood.problem.observation_count[0])
        return int(count) if count.is_integer() else count

    @property
    def n_params(self) -> int:
        """The number of free parameters."""
        return self.likelihood.problem.layout.free_count

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2k − 2ℓ for k free parameters. Smaller is better."""
        return self._compute_criterion("AIC", 2)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, k log n − 2ℓ. Smaller is better."""
        return self._compute_criterion("BIC", math.log(self.n))

    def _compute_criterion(self, name: str, cost: float) -> float:
        if self.likelihood.problem.is_penalized:
            raise ValueError(
                f"{name} needs a maximum of the likelihood, but this fit is penalised."
            )
        return cost * self.n_params - 2 * self.loglik if self.status in ANSWERED else math.nan

    @computation()
    def interval(
        self,
        name: str,
        level: float = 0.95,
        method: Method | None = None,
        *,
        asymptotic: bool = False,
    ) -> tuple[float, float]:
        """Return a confidence interval for one parameter (chapter 7).

        Parameters
        ----------
        name, level
            The parameter, and the confidence level.
        method
            ``"profile"`` gives the values whose profile log-likelihood is within z²/2 of the
            maximum, with any penalty. It ends at a bound that it reaches, or at infinity if it
            never falls that far. ``"wald"`` gives θ̂ ± z se, which may leave the range. The default
            is the profile, except for a robust fit.
        asymptotic
            Where ``Normal`` or ``LogNormal`` noise has one estimated ``sigma``, the cutoff comes
            from F, t or χ² on the residual degrees of freedom, which is exact in a linear model. A
            binomial model with under 7 trials for each parameter uses F too. A mixture with under
            8 rows for each parameter is refused. For a robust fit, see ``robust``. True gives the
            textbook interval, from the normal quantile z, in every case.

        Raises
        ------
        ValueError
            If the method's conditions do not hold. The message says which.

        Examples
        --------
        >>> import mlebook as mle
        >>> fit = mle.Binomial().fit(9, trials=10)
        >>> [round(limit, 3) for limit in fit.interval("p")]
        [0.628, 0.994]
        >>> [round(limit, 3) for limit in fit.interval("p", method="wald")]
        [0.714, 1.086]
        """
        return intervals.compute_interval(
            self.problem, self.solution, name, level, method, asymptotic
        )

    @computation()
    def profile(
        self, name: str, values: ArrayLike | None = None, *, level: float = 0.995
    ) -> pd.DataFrame:
        """Fix one parameter at each of ``values``, and maximise over the others.

        The default values span the interval at ``level``. The table has a column for each
        parameter, then ``loglik`` (with any penalty) and its ``drop`` below the maximum.

        >>> import mlebook as mle
        >>> mle.Normal().fit([1, 2, 6]).profile("mu", [2, 3, 4]).round(3)
            mu  sigma  loglik   drop
        0  2.0   2.38  -6.859  0.291
        1  3.0   2.16  -6.567  0.000
        2  4.0   2.38  -6.859  0.291
        """
        return intervals.compute_profile(self.problem, self.solution, name, values, level)

    @computation()
    def summary(
        self, level: float = 0.95, method: Method | None = None, *, asymptotic: bool = False
    ) -> pd.DataFrame:
        """Return each estimate, standard error and ``interval``, with NaN where none exists.

        >>> import mlebook as mle
        >>> mle.Binomial().fit(9, trials=10).summary().round(3)
                   estimate     se    low   high     interval status
        parameter
        p               0.9  0.095  0.628  0.994  95% profile     ok
        """
        return intervals.summarize(self.problem, self.solution, level, method, asymptotic)

    @computation()
    def derive(self, function: Callable[..., Any], /) -> Derived:
        """Estimate a function of the parameters, with a delta-method standard error (chapter 7).

        Parameters
        ----------
        function
            It takes the parameters that it needs by name. It may also take ``params``, a dict of
            them all, and ``predict``, which takes the arguments of ``fit.predict`` and returns an
            array. It returns a number, or a dict, Series or array of numbers.

        Examples
        --------
        >>> import mlebook as mle
        >>> fit = mle.Normal().fit([2, 4, 4, 4, 5, 5, 7, 9])
        >>> fit.derive(lambda mu, sigma: sigma / mu)
        0.400 (std. error 0.115)
        """
        problem, solution = self.problem, self.solution
        quantity = DerivedQuantity(function, problem, solution.point[0], self.likelihood.sources)
        (value,), (se,) = propagate(quantity, solution, problem.layout, may_be_rough=True)
        if (labels := quantity.labels) is None:
            return Derived(float(value[0]), float(se[0]), self, quantity)
        return Derived(pd.Series(value, labels), pd.Series(se, labels), self, quantity)

    @computation()
    def predict(self, table: Any = None, /, **keywords: Any) -> pd.DataFrame:
        """Return the mean at new rows, or the fitted ones, in a band from ``low`` to ``high``.

        The band is a confidence interval for each value, not for a new observation. It is Wald's,
        on a link scale, where the likelihood is close enough to quadratic, and a profile band
        otherwise. If a level other than the baseline is separated, only its own rows are refused.

        Parameters
        ----------
        table, **keywords
            The new rows, as in ``fit``. Columns match by name. The following options are keywords
            too, unless the model has data of the same name.
        parameter, quantile, survival
            In place of the mean, predict this parameter on its natural scale, this quantile of y,
            or the probability that y exceeds this value. With trials, the mean is per trial. A
            truncated fit predicts for the whole population.
        effects
            With random effects: ``"group"`` for each row's own group, which is the default if the
            grouping column is given; ``"median"`` for the median group, which is the default
            otherwise; or ``"average"`` for the average over new groups.
        level, method, asymptotic
            As in ``interval``.

        Examples
        --------
        >>> import mlebook as mle
        >>> line = mle.Curve(lambda x, slope: slope * x, mle.Poisson(), slope=1.0)
        >>> line.fit([1, 5, 6], x=[1, 2, 3]).predict(x=[1, 10], method="wald").round(2)
           mean    low   high
        0   2.0   1.14   3.52
        1  20.0  11.36  35.22
        """
        problem = self.problem
        spec = problem.term.model.spec if isinstance(problem.term, RowTerm) else None
        data_names = [*spec.data_names, *(spec.variables if table is None else ())] if spec else []

        def pop_options(defaults: Mapping[str, Any]) -> list[Any]:
            return [v if k in data_names else keywords.pop(k, v) for k, v in defaults.items()]

        prediction_options = pop_options(PREDICTION_DEFAULTS)
        band_options = pop_options(BAND_DEFAULTS)
        for name in keywords.keys() & problem.term.layout.shapes.keys() - {*data_names}:
            raise TypeError(f"{name} is a parameter of the fit, so predict cannot set it.")
        rows = None
        if table is not None or keywords:
            rows = new_rows.read_new_rows(problem, self.likelihood.sources, table, keywords)
        requested = prediction.Prediction.create(problem, rows, *prediction_options)
        return bands.predict(requested, self.solution, *band_options)

    @computation()
    def predict_random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Return each group's most probable parameters, with ``<name>_low`` and ``<name>_high``.

        The values are shrunk towards the population's, so a second test that is run on them is not
        valid. The intervals allow for the uncertainty of the population's parameters (chapter 19).

        >>> import mlebook as mle
        >>> model = mle.Normal().add_random_effects("mu", by="experiment")
        >>> fit = model.fit(mle.datasets.load("michelson"), y="speed")
        >>> fit.predict_random_effects()["mu"].round().tolist()
        [892.0, 855.0, 847.0, 830.0, 838.0]
        """
        return bands.predict_random_effects(self.problem, self.solution, level)

    @computation()
    def compute_residuals(self, rng: Seed = None) -> pd.Series:
        """Return the quantile residuals Φ⁻¹(F(y)), which are standard normal if the model is right.

        They are randomised, by ``rng``, for counts and for censored rows (chapter 17).

        >>> import mlebook as mle
        >>> mle.Normal().fit([1, 3]).compute_residuals().round(6).tolist()
        [-1.0, 1.0]
        """
        problem, data = self.problem, self.likelihood.problem.term.data
        values = residuals.compute_residuals(problem, self.solution, np.random.default_rng(rng))
        return pd.Series(values, data.row_labels, name="residual")[data.get_weights()[0] > 0]

    @computation()
    def robust(self, clusters: Any = None) -> "Fit":
        """Return the fit with the sandwich covariance (HC0), which allows the model to be wrong.

        Its intervals and tests are Wald's (chapter 14). Unless they are given ``asymptotic=True``,
        they use t and F, and the log or log-odds of a bounded parameter. With under 30 rows or
        clusters (100 in a mixture), they also use the model's variance wherever that is the larger.

        Parameters
        ----------
        clusters
            A label for each row. Rows with the same label may be dependent. The default is each
            row alone, or else each series or each group of the random effects.

        Examples
        --------
        >>> import mlebook as mle
        >>> fit = mle.Poisson().fit([0, 0, 1, 9, 0, 2])
        >>> round(fit.se["rate"], 3), round(fit.robust().se["rate"], 3)
        (0.577, 1.312)
        """
        if isinstance(clusters, str):
            raise TypeError(f"clusters takes the column itself: pass table[{clusters!r}].")
        return replace(self, solution=make_robust(self.problem, self.solution, clusters))

    @computation()
    def deviance(self) -> HypothesisTest:
        """Test the fit of binomial or Poisson counts against a free mean in every row (chapter 8).

        Where the counts are too small for χ², the p-value uses the deviance's own mean and
        variance.

        >>> import mlebook as mle
        >>> mle.Binomial().fit([12, 18, 27], trials=40).deviance()
        Deviance test: statistic 11.688, df 2, p-value 0.0029
        """
        return run_deviance_test(self.problem, self.solution)

    @computation()
    def test_terms(self, *, asymptotic: bool = False) -> pd.DataFrame:
        """Return a likelihood-ratio test for dropping each term that no interaction contains.

        A robust fit gives Wald tests. An aliased coefficient, as of an empty cell, adds no ``df``,
        and a term that has no ``df`` left has no p-value. Fixed coefficients stay fixed.

        >>> import mlebook as mle
        >>> model = mle.Normal().add_formulas(mu="C(experiment)")
        >>> model.fit(mle.datasets.load("michelson"), y="speed").test_terms()["pvalue"].round(4)
        term
        mu_experiment    0.0031
        Name: pvalue, dtype: float64
        """
        run_test = run_wald_test if self.solution.sandwich else hypothesis.run_lr_test
        return hypothesis.run_term_tests(run_test, self.problem, self.solution, asymptotic)

    @computation()
    def bootstrap(
        self,
        replicates: int = 2000,
        *,
        method: Literal["parametric", "rows"] = "parametric",
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit to many data sets like this one (chapter 7).

        Parameters
        ----------
        replicates
            The number of data sets.
        method
            ``"parametric"`` simulates them from this fit. ``"rows"`` draws rows with replacement,
            or whole series or groups if the model has them.
        rng, n_jobs
            A seed, and the number of processes. The result does not depend on ``n_jobs``.

        Examples
        --------
        >>> import mlebook as mle
        >>> boot = mle.Binomial().fit(70, trials=100).bootstrap(rng=1)
        >>> round(boot.se["p"], 2)
        0.05
        """
        return run_bootstrap(self, self.problem, self.solution, replicates, method, rng, n_jobs)

    @computation()
    def _create_display(self) -> FitDisplay:
        problem = self.likelihood.problem
        criterion = "penalised fit" if problem.is_penalized else f"AIC {self.aic:.2f}"
        return FitDisplay(problem, self.solution, f"log-likelihood {self.loglik:z.3f}, {criterion}")

    def __repr__(self) -> str:
        return self._create_display().format_text()

    def _repr_html_(self) -> str:
        return self._create_display().format_html()
