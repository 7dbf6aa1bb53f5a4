"""Tests and predictions where a cell is empty or a level is separated. References are R's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlebook as mle

pytestmark = pytest.mark.filterwarnings("ignore::mlebook.FitWarning")

# The cell a = z, b = v is empty.
TABLE = pd.DataFrame({"a": list("xxxxxxyyyyyyzzz"), "b": list("uuuvvvuuuvvvuuu")})
COUNTS = [3, 4, 2, 1, 0, 0, 2, 3, 1, 1, 2, 0, 4, 2, 3]
SEPARATED_COUNTS = [3, 4, 2, 0, 0, 0, 2, 3, 1, 1, 2, 0, 4, 2, 3]


def fit_counts(formula, y=COUNTS):
    return mle.Poisson().add_formulas(rate=formula).fit(TABLE.assign(y=y), y="y")


@pytest.mark.parametrize(("y", "statistic"), [(COUNTS, 1.5979), (SEPARATED_COUNTS, 4.763)])
def test_empty_cell_adds_no_degree_of_freedom(y, statistic):
    fit = fit_counts("a * b", y)
    for test in fit.test_terms().iloc[0], mle.lr_test(fit, fit_counts("a + b", y)):
        assert (test.statistic, test.df) == (pytest.approx(statistic, abs=1e-3), 1)
    assert fit.deviance().df == 10


def test_empty_cell_adds_no_degree_of_freedom_under_normal_theory():
    fit = mle.Normal().add_formulas(mu="a * b").fit(TABLE.assign(y=COUNTS), y="y")
    assert fit.test_terms().pvalue.item() == pytest.approx(0.1521, abs=1e-4)
    assert fit.interval("mu_intercept") == pytest.approx((1.8024114, 4.1975886))


def test_coefficient_of_an_empty_cell_cannot_be_tested():
    with pytest.raises(ValueError, match=r"cannot test rate_a\[z\]:b\[v\]"):
        mle.lr_test(fit_counts("a * b"), **{"rate_a[z]:b[v]": 0})


def test_only_the_empty_cell_has_no_prediction():
    fit, table = fit_counts("a * b"), TABLE.assign(y=COUNTS)
    assert_allclose(fit.predict()["mean"], table.groupby(["a", "b"]).y.transform("mean"))
    with pytest.raises(ValueError, match="prediction in row 1 needs an estimate"):
        fit.predict(a=["x", "z"], b="v")


def test_separated_level_leaves_the_other_predictions_unchanged():
    table = TABLE.assign(y=np.where(TABLE.a == "z", 0, COUNTS))
    model = mle.Poisson().add_formulas(rate="a + b")
    whole, rest = model.fit(table, y="y"), model.fit(table[table.a != "z"], y="y")
    assert whole.status == "no_maximum"
    assert_allclose(whole.predict(table[:12]), rest.predict(), rtol=1e-5)
    with pytest.raises(ValueError, match="rows 12, 13 and 14"):
        whole.predict()


def test_separated_baseline_is_refused():
    with pytest.raises(ValueError, match="needs an estimate"):
        fit_counts("a", np.where(TABLE.a == "x", 0, COUNTS)).predict(a="y")


def test_profile_of_a_separated_probability_has_no_artificial_limit():
    table = pd.DataFrame({"a": list("xxxxyyyy"), "y": [9, 12, 10, 11, 8, 13, 9, 10]})
    fit = mle.ZeroInflated(mle.Poisson()).add_formulas(zero="a").fit(table, y="y")
    assert fit.profile("zero_a[y]", [100])["drop"].item() == pytest.approx(0, abs=1e-5)


def test_term_with_a_fixed_coefficient_is_tested_by_its_free_coefficients():
    model = mle.Poisson().add_formulas(rate="a * b").fix(**{"rate_a[z]:b[v]": 0})
    fit = model.fit(TABLE.assign(y=COUNTS), y="y")
    assert fit.test_terms().statistic.to_dict() == {"rate_a:b": pytest.approx(1.5979, abs=1e-3)}
    assert mle.lr_test(fit, **{"rate_a:b": 0}).df == 1


def test_aliased_term_does_not_prevent_tests_of_the_others():
    table = TABLE.assign(y=COUNTS, is_z=1.0 * (TABLE.a == "z"))
    tests = mle.Poisson().add_formulas(rate="a + b + is_z").fit(table, y="y").test_terms()
    assert tests.df.to_dict() == {"rate_a": 1, "rate_b": 1, "rate_is_z": 0}
    assert np.isnan(tests.pvalue["rate_is_z"])
    assert tests.pvalue["rate_b"] == pytest.approx(
        fit_counts("a + b").test_terms().pvalue["rate_b"]
    )


def test_rows_of_no_trials_are_not_observations():
    table = pd.DataFrame({"g": [*"AABBCC"], "y": [10, 12, 20, 18, 0, 0], "n": [40] * 4 + [0] * 2})
    model = mle.Binomial().add_formulas(p="g")
    fit, expected = (model.fit(rows, y="y", trials="n") for rows in (table, table[:4]))
    assert (fit.status, fit.n, fit.deviance().df) == ("not_identified", 4, 2)
    pd.testing.assert_frame_equal(fit.test_terms(), expected.test_terms())
