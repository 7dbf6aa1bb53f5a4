"""Inputs on which formulaic alone would give a wrong design matrix without an error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mlebook as mle

RNG = np.random.default_rng(0)
X, Z = RNG.integers(12, 100, (2, 30)).astype(float)
GROUP = np.tile(["b", "c", "a"], 10)
Y = RNG.normal(X / 10 + (GROUP == "b"))
TABLE = pd.DataFrame({"y": Y, "x": X, "z": Z, "g": GROUP})


def fit_formula(formula, table=TABLE):
    return mle.Normal().add_formulas(mu=formula).fit(table, y="y")


def assert_least_squares(fit, *columns, y=Y):
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]
    np.testing.assert_allclose([*fit.params.values()][:-1], expected, rtol=1e-6, atol=1e-9)


def test_numbers_stored_as_text_are_refused():
    with pytest.raises(mle.DataError, match="'x'"):
        fit_formula("x", TABLE.astype({"x": str}))


def test_small_integers_do_not_overflow():
    table = TABLE.astype({"x": "int8", "z": "int8"})
    assert_least_squares(fit_formula("I(x**2) + x:z", table), X**2, X * Z)


@pytest.mark.parametrize("dtype", ["string", "object", "category"])
def test_text_of_any_dtype_is_a_factor(dtype):
    assert_least_squares(fit_formula("g", TABLE.astype({"g": dtype})), GROUP == "b", GROUP == "c")


def test_similar_quoted_names_keep_separate_state():
    table = TABLE.rename(columns={"x": "dose (mg)", "z": "dose [mg]"})
    fit = fit_formula("center(`dose (mg)`) + center(`dose [mg]`)", table)
    assert_least_squares(fit, X - X.mean(), Z - Z.mean())
    np.testing.assert_allclose(fit.predict(table[:3])["mean"], fit.predict()["mean"][:3])


@pytest.mark.parametrize("name", ["µg", "class", "C", "scale", "Intercept", "np", "1/0"])
def test_any_column_name_works_in_backticks(name):
    fit = fit_formula(f"`{name}` + scale(z) + C(g)", TABLE.rename(columns={"x": name}))
    assert_least_squares(fit, X, (Z - Z.mean()) / Z.std(ddof=1), GROUP == "b", GROUP == "c")
    assert f"mu_{name}" in fit.labels


def test_polars_levels_are_sorted_or_in_enum_order():
    table = pl.DataFrame({"y": Y, "g": GROUP})
    assert fit_formula("g", table).labels[1:3] == ("mu_g[b]", "mu_g[c]")
    fit = fit_formula("g", table.cast({"g": pl.Enum(["c", "b", "a"])}))
    assert fit.labels[1:3] == ("mu_g[b]", "mu_g[a]")
    assert_least_squares(fit, GROUP == "b", GROUP == "a")


@pytest.mark.parametrize("create_table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("formula", "value"), [("x", np.nan), ("I(x > 2)", np.nan), ("log(x)", 0)])
def test_missing_or_infinite_cell_names_its_row(create_table, formula, value):
    table = create_table({"y": Y, "x": np.where(np.arange(30) == 17, value, X)})
    with pytest.raises(mle.DataError, match=r"x.*row 17"):
        fit_formula(formula, table)


def test_unseen_level_is_refused_in_predict():
    with pytest.raises(mle.DataError, match="'g'.*row 1 is d"):
        fit_formula("g").predict(pd.DataFrame({"g": ["a", "d"]}))


def test_integer_categorical_is_predicted_from_plain_integers():
    codes = np.tile([2, 5, 9], 10)
    fit = fit_formula("g", TABLE.assign(g=pd.Categorical(codes)))
    means = fit.predict(pd.DataFrame({"g": [9, 5]}))["mean"]
    np.testing.assert_allclose(means, [Y[codes == 9].mean(), Y[codes == 5].mean()])


@pytest.mark.parametrize("formula", ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=4)"])
def test_stateful_transform_keeps_its_state_through_a_pickle(formula):
    fit = fit_formula(f"{formula} + sqrt(z)")
    means = pickle.loads(pickle.dumps(fit)).predict(TABLE[:3])["mean"]
    np.testing.assert_allclose(means, fit.predict()["mean"][:3])


@pytest.mark.parametrize("formula", ["I(x - x.mean())", "lag(x)"])
def test_term_that_depends_on_other_rows_is_refused(formula):
    with pytest.raises(ValueError, match="depends on other rows"):
        fit_formula(formula)


def test_offset_has_no_coefficient():
    assert_least_squares(fit_formula("x + offset(log(z))"), X, y=Y - np.log(Z))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x**2", r"I\("),
        ("x^2", r"I\("),
        ("y ~ x", "no ~"),
        ("x | g", "add_random_effects"),
        ("(1 | g)", "add_random_effects"),
        ("x:offset(z)", "a term alone"),
    ],
)
def test_misleading_operator_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        fit_formula(formula)


def test_unused_category_adds_no_coefficient():
    fit = fit_formula("g", TABLE.assign(g=pd.Categorical(GROUP, ["unused", "a", "b", "c"])))
    assert_least_squares(fit, GROUP == "b", GROUP == "c")


def test_empty_interaction_cell_is_not_identified():
    table = TABLE.assign(h=np.where((GROUP != "c") & (X > 50), "high", "base"))
    with pytest.warns(mle.FitWarning, match=r"g\[c\]:h\[high\]"):
        assert fit_formula("g * h", table).status == "not_identified"


def test_term_is_tested_by_dropping_its_columns():
    fit = fit_formula("g + g:x")  # without g, formulaic would keep the same slopes
    slopes = np.column_stack([X * (level == GROUP) for level in "abc"])
    expected = 2 * (fit.loglik - mle.LinearRegression().fit(Y, X=slopes).loglik)
    assert mle.lr_test(fit, mu_g=0, asymptotic=True).statistic == pytest.approx(expected)


def test_missing_column_is_not_taken_from_the_callers_scope():
    with pytest.raises(mle.DataError, match="'X'"):
        fit_formula("X")


def test_column_whose_name_ends_in_intercept_is_a_term():
    table = mle.datasets.load("cars").rename(columns={"speed": "x_intercept"})
    fit = mle.Normal().add_formulas(mu="x_intercept").fit(table, y="distance")
    assert fit.test_terms().index.tolist() == ["mu_x_intercept"]
