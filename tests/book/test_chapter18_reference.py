"""Compare the fits in chapter 18's code cells with stored values from R.

The values are from R 4.2.2, survival 3.5-3 and nlme 3.1-162. Comments give the R calls.
"""

import re
from typing import Any

import matplotlib as mpl
import pytest

from tools import notebooks

SKIPPED_TAGS = {"hide-input", "answer", "check"}

# Maps an expression in the notebook's namespace to R's value.
R_VALUES = {
    # t.test(y), where y holds the paired differences of datasets::sleep
    "t": 4.062127683,
    "p_value": 0.002832890197,
    "mle.lr_test(fit, mu=0).pvalue": 0.002832890197,
    "t_interval": [0.7001142367, 2.4598857633],
    "fit.interval('mu')": [0.7001142367, 2.4598857633],
    # predict(lm(y ~ 1), data.frame(row = 1), interval = "prediction")
    "prediction_interval": [-1.338250935, 4.498250935],
    # anova(lm(Speed ~ factor(Expt), morley))
    "F": 4.287802525,
    "mle.lr_test(five_means, mle.Normal().fit(speed)).pvalue": 0.003114446047,
    # gls(extra ~ ID + group, sleep, method = "ML")$sigma, then method = "REML"
    "[sigma_ml, full.params['sigma']]": [0.5834380858] * 2,
    "[sigma_reml, restricted.params['sigma']]": [0.8697381471] * 2,
    # clogit(early ~ treated + strata(pair)), on MASS::gehan
    "[beta_conditional, conditional.value]": [-1.386294361] * 2,
    "conditional.se": 0.790569415,
    # glm(early ~ treated + factor(pair), binomial)
    "pair_fit.params['p_treated']": -2.772588722,
    # coxph(Surv(time, cens) ~ treated, ties = "breslow"), then ties = "efron"
    "beta_breslow": -1.5091914126,
    "[beta_efron, cox.params['intercept']]": [-1.5721251488] * 2,
    "cox.se['intercept']": 0.4123967177,
    # uniroot on the log-likelihood of coxph(Surv(time, cens) ~ offset(beta * treated))
    "cox.interval('intercept')": [-2.430833108, -0.7950593703],
    # survreg(Surv(time, cens) ~ treated): -coef / scale, and its delta-method standard error
    "[beta_weibull.value, beta_weibull.se]": [-1.730871719, 0.4130818688],
    # optimize on the multinomial log-likelihood of c(109, 65, 22, 4)
    "fit_statistics": [0.3271063206, 0.3242130836],
    # t.test(extra ~ group, sleep, var.equal = TRUE)
    "unpaired_p_value": 0.07918671422,
    # coxph(Surv(time, cens) ~ treated + strata(pair))
    "[beta_stratified, se]": [-1.7917594692, 0.6236095645],
}


@pytest.fixture(scope="module")
def namespace() -> dict[str, Any]:
    """Run the chapter's calculations and worked solutions, and return their global variables."""
    variables: dict[str, Any] = {}
    with mpl.rc_context():
        for cell in notebooks.read(notebooks.BOOK / "18-nuisance-parameters.ipynb").cells:
            tags = set(notebooks.get_tags(cell))
            if "solution" in tags:
                for source in re.findall(r"(?ms)^```python\n(.*?)^```", cell.source):
                    exec(source, variables)
            elif cell.cell_type == "code" and not tags & SKIPPED_TAGS:
                exec(cell.source, variables)
    return variables


@pytest.mark.parametrize(("expression", "expected"), R_VALUES.items(), ids=list(R_VALUES))
def test_notebook_value_matches_r(
    namespace: dict[str, Any], expression: str, expected: float | list[float]
) -> None:
    assert eval(expression, namespace) == pytest.approx(expected, rel=1e-5)
