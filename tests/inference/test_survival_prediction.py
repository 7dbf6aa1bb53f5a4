"""`predict(survival=)`: the probability that y exceeds a value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlebook as mle


def test_exponential_survival_maps_the_interval_of_the_rate():
    trial = mle.datasets.load("leukaemia_6mp")
    fit = mle.Exponential().fit(trial, y="weeks", censored="censored")
    low, high = fit.interval("rate")
    expected = np.exp(-20 * np.array([fit.params["rate"], high, low]))
    assert_allclose(fit.predict(survival=20, method="profile").iloc[0], expected, rtol=1e-6)


def test_binomial_survival_needs_the_trials_of_the_new_rows():
    fit = mle.Binomial().add_formulas(p="x").fit([3, 4, 6], x=[1, 2, 3], trials=10)
    expected = stats.binom.sf(4, 20, fit.predict(x=2)["mean"])
    assert_allclose(fit.predict(x=2, trials=20, survival=4)["survival"], expected)
    for option in {"survival": 4}, {"quantile": 0.5}:
        with pytest.raises(ValueError, match="needs trials="):
            fit.predict(x=2, **option)


def test_conflicting_or_ignored_keywords_are_refused():
    fit = mle.Weibull().fit([1.0, 2.0, 4.0, 7.0])
    with pytest.raises(ValueError, match="only one of"):
        fit.predict(survival=2, quantile=0.5)
    with pytest.raises(ValueError, match="one finite value"):
        fit.predict(survival=[1, 2])
    with pytest.raises(TypeError, match="take no truncation_lower="):
        fit.predict(truncation_lower=1)
