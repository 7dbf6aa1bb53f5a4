"""Compare the fits in chapter 17's code cells with stored values from R.

The values are from R 4.2.2, with MASS, nlme, pscl and survival. Comments give the R calls.
"""

from typing import Any

import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats

from tools import notebooks

SKIPPED_TAGS = {"hide-input", "answer", "check", "solution"}

# Maps a library fit to the hand-written estimates, R's estimates and R's log-likelihood.
R_FITS = {
    # optimize on dbinom(y, 6, p) / (1 - (1 - p)^6)
    "binomial_fit": ("[p_hat]", [0.32036998], -100.92048315),
    # nlminb on the zero-truncated beta-binomial, written with lchoose and lbeta
    "beta_fit": ("[p, size]", [0.25394339, 5.94966201], -97.62700966),
    # gls(distance ~ speed, weights = varExp(form = ~speed), method = "ML")
    "cars_fit": ("cars_theta", [-11.9191595, 3.5220275, 1.6954354, 0.0615006], -203.07415779),
    # survreg(Surv(last_clear, first_seen, type = "interval2") ~ therapy); shape is 1 / scale
    "cosmesis_fit": ("cosmesis_theta", [1.67797444, 3.88723205, -0.56640192], -149.75697387),
    # nlminb on dweibull and pweibull, with ages in years
    "channing_fit": ("channing_theta", [8.89956961, 87.06785695], -644.65284723),
    # zeroinfl(articles ~ 1 | 1)
    "inflated_fit": ("inflated_theta", [2.13377199, 0.20661805], -1679.39108421),
    # polr(factor(grade) ~ temperature + contact): -zeta[1], the coefficients, diff(zeta)
    "wine_fit": ("wine_theta", [-1.18582904, 2.41790894, 1.51378811, 2.20692269], -62.55721978),
}

# Maps an expression in the notebook's namespace to R's value.
R_VALUES = {
    # The full likelihood at N = 68:260, with dbinom, then with nlminb on the beta-binomial
    "summarise_profile(populations, compute_binomial_profile(y, populations))": [75, 70, 83],
    "summarise_profile(populations, beta_profile)": [91, 74, 219],
    "beta_profile.max()": -100.0026807,
    # logLik(glm(cbind(upward, trials - upward) ~ shift + shift:condition, binomial))
    "slopes_fit.loglik": -46.07044958,
    # colMeans(predict(zeroinfl(articles ~ ... | 1), type = "prob"))[1:4]
    "expected['inflated Poisson'][:4]": [0.28893432, 0.23305156, 0.21458871, 0.13840370],
}


@pytest.fixture(scope="module")
def namespace() -> dict[str, Any]:
    """Run the chapter's calculations, and return their global variables."""
    variables: dict[str, Any] = {}
    with mpl.rc_context():
        for cell in notebooks.read(notebooks.BOOK / "17-models-from-parts.ipynb").cells:
            if cell.cell_type == "code" and not SKIPPED_TAGS & set(notebooks.get_tags(cell)):
                exec(cell.source, variables)
    return variables


@pytest.mark.parametrize("fit_name", R_FITS)
def test_hand_written_and_library_fits_match_r(namespace: dict[str, Any], fit_name: str) -> None:
    expression, expected_estimates, expected_loglik = R_FITS[fit_name]
    fit = namespace[fit_name]
    assert eval(expression, namespace) == pytest.approx(expected_estimates, rel=1e-5)
    assert list(fit.params.values()) == pytest.approx(expected_estimates, rel=1e-5)
    assert fit.loglik == pytest.approx(expected_loglik, abs=1e-6)


@pytest.mark.parametrize(("expression", "expected"), R_VALUES.items(), ids=list(R_VALUES))
def test_notebook_value_matches_r(
    namespace: dict[str, Any], expression: str, expected: float | list[float]
) -> None:
    assert eval(expression, namespace) == pytest.approx(expected, rel=1e-5)


def test_vernier_residuals_lie_within_binomial_cdf_steps(namespace: dict[str, Any]) -> None:
    table = namespace["vernier"]
    probabilities = namespace["slopes_fit"].predict(method="wald")["mean"]
    distribution = stats.binom(table["trials"], probabilities)
    uniform_draws = stats.norm.cdf(namespace["residuals"]["Vernier"])
    assert np.all(uniform_draws >= distribution.cdf(table["upward"] - 1) - 1e-9)
    assert np.all(uniform_draws <= distribution.cdf(table["upward"]) + 1e-9)
    assert np.isfinite(namespace["residuals"]["Vernier"]).all()
