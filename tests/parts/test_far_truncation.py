"""Truncation far in a tail, where a density and its tail probability nearly cancel."""

import numpy as np
import pytest

import mlebook as mle

pytestmark = pytest.mark.filterwarnings("ignore::mlebook.FitWarning")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("model", [mle.Normal(), mle.LogNormal(), mle.Weibull()], ids=str)
def test_maximum_is_reported_only_where_it_exists(model, seed):
    # Each model tends to an exponential distribution of the excess. The slope away from that limit
    # is positive only if the excess has a coefficient of variation below 1.
    excess = np.random.default_rng(seed).exponential(size=60)
    is_logged = str(model) != "Normal()"
    y, lower = (np.exp(excess), 1) if is_logged else (100 + excess, 100)
    limit_loglik = -60 * (np.log(excess.mean()) + 1) - is_logged * excess.sum()
    fit = model.fit(y, truncation_lower=lower)
    if excess.std() < excess.mean():
        assert fit.status == "ok"
        assert fit.loglik > limit_loglik
    else:
        assert fit.status in ("no_maximum", "not_converged")
        assert fit.loglik < limit_loglik + 1e-3


def test_large_truncation_limit_leaves_an_exponential_fit_unchanged():
    excess = np.random.default_rng(0).exponential(size=60)
    fit = mle.Exponential().fit(1e6 + excess, truncation_lower=1e6)
    assert fit.status == "ok"
    assert fit.params["rate"] == pytest.approx(1 / excess.mean(), rel=1e-5)
    assert fit.se["rate"] == pytest.approx(1 / excess.mean() / np.sqrt(60), rel=1e-3)
