"""Compare the fits in chapter 19's code cells with stored values from R.

The values are from R 4.2.2 and lme4 1.1-31. Comments give the R calls.
"""

import re
from typing import Any

import matplotlib as mpl
import pytest

from tools import notebooks

SKIPPED_TAGS = {"hide-input", "answer", "check"}
# Cells that contain these names run simulations, for which R has no reference value.
SIMULATION_NAMES = ("simulate_coverage", "simulate_choices", "learner")

# glmer with nAGQ > 1 reports its log-likelihood less that of the saturated model.
SATURATED_LOGLIK = -41.97835377
HERD_ESTIMATES = [-1.3992304, -0.9914037, -1.1278195, -1.5794708, 0.6475185]

# Each case is an expression in the notebook's namespace, R's value and an absolute tolerance.
R_CASES = [
    # lmer(speed ~ 1 + (1 | experiment), REML = FALSE), with logLik and confint
    ("[mu_hat, sigma_hat, tau_hat]", [852.4, 74.2336283, 25.8767937], 1e-5),
    ("list(light_fit.params.values())", [852.4, 74.2336283, 25.8767937], 1e-4),
    ("[max_loglik, light_fit.loglik]", [-575.6971564] * 2, 1e-5),
    ("light_fit.interval('mu')", [819.344734, 885.455253], 1e-3),
    # The same with REML = TRUE
    ("tau_reml", 30.0980638, 1e-5),
    # lmer(reaction ~ nights + (nights | subject), REML = FALSE), on days 2 to 9
    ("[slopes.mean(), slope_tau]", [11.4354287, 6.5093219], 1e-5),
    (
        "list(sleep_fit.params.values())",
        [267.967419, 11.4354287, 25.5264221, 29.8335164, 6.5093219, 0.1965003],
        1e-4,
    ),
    ("predicted_slopes.to_numpy()[:3]", [19.9401028, 3.2459693, 4.0125452], 1e-4),
    # range of coef(lmer(reaction ~ x + (x || subject), REML = FALSE)), where x = nights - 3.5
    ("[shrunk_slopes.min(), shrunk_slopes.max()]", [-0.0160371, 20.1136804], 1e-4),
    # glmer(cbind(cases, cattle - cases) ~ period + (1 | herd), binomial, nAGQ = 25)
    ("[result.x[0], *(result.x[1:4] - result.x[0]), result.x[4]]", HERD_ESTIMATES, 2e-4),
    ("list(herd_fit.params.values())", HERD_ESTIMATES, 2e-4),
    ("[-result.fun, herd_fit.loglik]", [-50.0050153 + SATURATED_LOGLIK] * 2, 3e-4),
    # The same with nAGQ = 1 and tolPwrss = 1e-12: the Laplace log-likelihood at R's estimates
    (
        "-compute_herd_loss(np.array([-1.398532, -2.390865, -2.527204, -2.978846, 0.642261]), 1)",
        -92.0262819,
        1e-5,
    ),
    # glm(y ~ value + habit, binomial), with both predictors computed in R for alpha = 0.15
    (
        "list(choice_model.fit(tables[0.15], y='y').params.values())",
        [0.7007795, 1.7959887, 3.7285411],
        1e-5,
    ),
    # glmer(y ~ value + habit + (0 + value + habit | subject), binomial). The tolerance allows
    # for the error of the Laplace approximation, which is glmer's only method for two effects.
    ("list(choice_fit.params.values())", [0.6489, 2.4838, 4.2015, 1.0679, 1.3354, 0.6253], 0.02),
    # predict on nights 4 to 7, from lm, lm with factor(subject) * nights, and lmer
    ("rmse", [59.7821699, 54.8325149, 48.5376826], 1e-3),
    # confint(lmer(grams ~ 1 + (1 | batch), REML = FALSE))
    ("tau_upper", 2.0840435, 1e-3),
    # glm(seizures ~ treatment + log(baseline), poisson), then glmer with nAGQ = 25
    ("standard_errors", [0.0453209, 0.1515981], 1e-4),
]


@pytest.fixture(scope="module")
def namespace() -> dict[str, Any]:
    """Run the chapter's fits and worked solutions, and return their global variables."""
    variables: dict[str, Any] = {}
    with mpl.rc_context():
        for cell in notebooks.read(notebooks.BOOK / "19-random-effects.ipynb").cells:
            tags = set(notebooks.get_tags(cell))
            is_simulation = any(name in cell.source for name in SIMULATION_NAMES)
            if "solution" in tags:
                for source in re.findall(r"(?ms)^```python\n(.*?)^```", cell.source):
                    exec(source, variables)
            elif cell.cell_type == "code" and not tags & SKIPPED_TAGS and not is_simulation:
                exec(cell.source, variables)
    return variables


@pytest.mark.parametrize(
    ("expression", "expected", "tolerance"), R_CASES, ids=[case[0] for case in R_CASES]
)
def test_notebook_value_matches_r(
    namespace: dict[str, Any], expression: str, expected: float | list[float], tolerance: float
) -> None:
    assert eval(expression, namespace) == pytest.approx(expected, abs=tolerance)
