"""The public functions: tests, the comparison of fits, and simulation studies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlebook.api.fit import Fit
from mlebook.api.model import Model
from mlebook.estimation.problem import Problem
from mlebook.inference import hypothesis, regularity, wald_score
from mlebook.inference.comparison import require_same_data
from mlebook.inference.hypothesis import HypothesisTest
from mlebook.optimize.solution import Solution
from mlebook.progress import computation
from mlebook.resampling.bootstrap_test import BootstrapTest, run_bootstrap_test
from mlebook.resampling.simulation import Analysis, Simulation, run_simulation
from mlebook.typing import Seed


def _unpack_fit(fit: object) -> tuple[Problem, Solution]:
    if not isinstance(fit, Fit):
        raise TypeError(f"Expected the result of model.fit; got {type(fit).__name__}.")
    return fit.problem, fit.solution


@computation()
def lr_test(
    fit: Fit, reduced: Fit | None = None, /, *, asymptotic: bool = False, **null: Any
) -> HypothesisTest:
    """Test by W = 2(ℓ − ℓ₀), twice the log-likelihood that a restriction costs (chapter 8).

    If one tested value is on the boundary of its range, the p-value comes from a half-and-half
    mixture of two χ² distributions (Self and Liang, 1987).

    Parameters
    ----------
    fit
        The fit of the full model.
    reduced, **null
        Either the fit of a model that is nested in it, or the values under the null hypothesis.
        The name of a formula's term, such as ``mean_cell=0``, sets all its coefficients.
    asymptotic
        Where ``Normal`` or ``LogNormal`` noise has one estimated ``sigma``, the p-value is from the
        F distribution, which is exact in a linear model. So it is for a binomial model with under 7
        trials for each parameter. True uses χ² in every case.

    Raises
    ------
    ValueError
        If the statistic has no standard distribution. Use ``bootstrap_lr_test`` then.

    Examples
    --------
    >>> import mlebook as mle
    >>> y = [0, 1, 1, 2, 3, 5]
    >>> mle.lr_test(mle.Poisson().fit(y), rate=1)
    Likelihood-ratio test: statistic 4.636, df 1, p-value 0.0313
    >>> mle.lr_test(mle.Poisson().fit(y), mle.Poisson().fix(rate=1).fit(y))
    Likelihood-ratio test: statistic 4.636, df 1, p-value 0.0313
    """
    if reduced is not None and null:
        raise TypeError("Give either a reduced fit or the values under the null, not both.")
    problem, solution = _unpack_fit(fit)
    if reduced is not None:
        return hypothesis.run_nested_lr_test(problem, solution, *_unpack_fit(reduced), asymptotic)
    values = hypothesis.read_null(problem, null)
    return hypothesis.run_lr_test(problem, solution, values, asymptotic)


@computation()
def wald_test(fit: Fit, /, *, asymptotic: bool = False, **null: Any) -> HypothesisTest:
    """Test by (θ̂ − θ₀)ᵀ cov⁻¹ (θ̂ − θ₀), the squared distance in standard errors (chapter 8).

    The arguments are those of ``lr_test``. A robust fit gives a robust test. Otherwise, where the
    statistic overstates the evidence by over a tenth on the scale of z, the p-value is that of
    ``lr_test``, and the note says so. ``asymptotic=True`` always gives the p-value from χ².

    >>> import mlebook as mle
    >>> mle.wald_test(mle.Binomial().fit(70, trials=100), p=0.5)
    Wald test: statistic 19.048, df 1, p-value 1.27e-05
    """
    problem, solution = _unpack_fit(fit)
    values = hypothesis.read_null(problem, null)
    return wald_score.run_wald_test(problem, solution, values, asymptotic)


@computation()
def score_test(fit: Fit, /, *, asymptotic: bool = False, **null: Any) -> HypothesisTest:
    """Test by UᵀI⁻¹U, for the score U at the best fit under the null (chapter 8).

    I is the expected information if the rows are binomial, Poisson, categorical or uncensored
    normal, and otherwise the observed information. Except for those counts, the p-value is checked
    against ``lr_test`` as in ``wald_test``, unless ``asymptotic=True``.

    >>> import mlebook as mle
    >>> mle.score_test(mle.Binomial().fit(70, trials=100), p=0.5)
    Score test (expected information): statistic 16.000, df 1, p-value 6.33e-05
    """
    problem, solution = _unpack_fit(fit)
    values = hypothesis.read_null(problem, null)
    return wald_score.run_score_test(problem, solution, values, asymptotic)


@computation()
def bootstrap_lr_test(
    full: Fit,
    reduced: Fit,
    /,
    replicates: int = 999,
    *,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> BootstrapTest:
    """Test a nested model by simulating data from its fit, and fitting both models to each set.

    Use it for a null on a boundary, or for the number of components in a mixture. The p-value is
    the fraction of statistics, the observed one included, that are at least as large as that one.
    ``replicates``, ``rng`` and ``n_jobs`` are as in ``Fit.bootstrap``.

    >>> import mlebook as mle
    >>> y = [0, 0, 0, 1, 1, 2, 2, 3, 5, 7]
    >>> full, reduced = mle.NegativeBinomial().fit(y), mle.Poisson().fit(y)
    >>> test = mle.bootstrap_lr_test(full, reduced, rng=1)
    >>> round(test.statistic, 2), round(test.pvalue, 2)
    (4.93, 0.01)
    """
    return run_bootstrap_test(_unpack_fit(full), _unpack_fit(reduced), replicates, rng, n_jobs)


@computation()
def compare(fits: Iterable[Fit] | Mapping[str, Fit], /) -> pd.DataFrame:
    """Return a table of fits to the same data, best AIC first (chapter 8).

    Pass a list, or a dict that names them. A fit's weight is exp(−delta / 2), scaled so that the
    weights sum to 1. A fit with no maximum has no criteria and no weight, and its status says why.

    >>> import mlebook as mle
    >>> y = [0.8, 1.9, -0.4, 1.2, 2.3, 0.6]
    >>> fits = {"free": mle.Normal().fit(y), "centred": mle.Normal().fix(mu=0).fit(y)}
    >>> mle.compare(fits)[["n_params", "aic", "aic_weight"]].round(2)
             n_params    aic  aic_weight
    model
    free            2  19.53        0.85
    centred         1  22.93        0.15
    """
    fits = [fits] if isinstance(fits, Fit) else fits
    given = list(fits.values() if isinstance(fits, Mapping) else fits)
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise TypeError("compare takes a list or a dict of fits, each the result of model.fit.")
    pairs = [_unpack_fit(fit) for fit in given]
    for problem, solution in pairs:
        regularity.require_model_based(solution, "A comparison")
        regularity.require_unpenalized(problem, "A comparison")
    require_same_data(pairs, "A comparison")
    names = [problem.name for problem, _ in pairs]
    names = [f"{name} [{i}]" if names.count(name) > 1 else name for i, name in enumerate(names)]
    index = pd.Index(list(fits) if isinstance(fits, Mapping) else names, name="model")
    rows = [{"loglik": fit.loglik, "n_params": fit.n_params} for fit in given]
    table = pd.DataFrame(rows, index)
    for criterion in ("aic", "bic"):
        table[criterion] = [getattr(fit, criterion) for fit in given]
        table[f"delta_{criterion}"] = table[criterion] - table[criterion].min()
        support = np.exp(-table[f"delta_{criterion}"] / 2)
        table[f"{criterion}_weight"] = support / support.sum()
    return table.assign(status=[fit.status for fit in given]).sort_values("aic", kind="stable")


@computation()
def simulate(
    model: Model,
    truth: Mapping[str, Any],
    /,
    *,
    n: Any = None,
    replicates: int = 2000,
    source: Model | Callable[..., Any] | None = None,
    derived: Mapping[str, Callable[..., Any]] | None = None,
    intervals: str | Sequence[str] = "wald",
    level: float = 0.95,
    asymptotic: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    **data: Any,
) -> Simulation:
    """Fit ``model`` to many simulated data sets, and measure its bias, spread and coverage.

    Parameters
    ----------
    model, truth
        The data are drawn from the model at these values.
    n, **data
        The number of rows or a table, and keywords such as ``X=`` or ``trials=``: the design that
        every data set shares. Leave out ``n`` if the keywords set it.
    source
        Draw the data from elsewhere: a model with all its parameters fixed, or a function
        ``source(rng, n)`` that returns y, or a dict of y and other data such as a random X. Then
        ``truth`` holds the values that the estimates aim at, as far as you know them.
    derived
        Functions of the parameters to study too, by name.
    intervals, level, asymptotic
        Any of ``"wald"``, ``"profile"`` and ``"sandwich"``, with the options of ``Fit.interval``.
    replicates, rng, n_jobs
        As in ``Fit.bootstrap``.

    Examples
    --------
    >>> import mlebook as mle
    >>> study = mle.simulate(mle.Normal(), {"mu": 0, "sigma": 1}, n=5, asymptotic=True, rng=1)
    >>> study.summary().loc["sigma", ["bias", "bias_mce", "coverage_wald"]].round(2).tolist()
    [-0.16, 0.01, 0.76]
    >>> clumped = mle.NegativeBinomial().fix(mean=4, size=2)
    >>> study = mle.simulate(
    ...     mle.Poisson(), {"rate": 4}, n=100, source=clumped, intervals=["wald", "sandwich"], rng=1
    ... )
    >>> study.summary()[["coverage_wald", "coverage_sandwich"]].round(2)
          coverage_wald  coverage_sandwich
    rate           0.73               0.94
    """
    if not isinstance(model, Model) or not isinstance(truth, Mapping):
        raise TypeError(
            'Give a model and a dict, as in simulate(mle.Poisson(), {"rate": 4}, n=50).'
        )
    if not (source is None or isinstance(source, Model) or callable(source)):
        raise TypeError(f"source must be a model or a function; got {type(source).__name__}.")
    methods = tuple(dict.fromkeys([intervals] if isinstance(intervals, str) else intervals))
    analysis = Analysis(dict(derived or {}), methods, level, asymptotic)
    origin = getattr(source, "spec", source)
    return run_simulation(model.spec, truth, n, origin, data, analysis, replicates, rng, n_jobs)
