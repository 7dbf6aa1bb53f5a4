"""Snapshots of what a reader sees."""

import warnings
from textwrap import dedent

import pandas as pd
import pytest

import mlebook as mle
from mlebook.formatting import format_estimate

Y = [0.8, 1.9, -0.4, 1.2, 2.3, 0.6]


def format_result(result):
    return repr(result) + "\n"


def test_regular_fit():
    assert format_result(mle.Normal().fit(Y)) == dedent("""\
        status: ok
               estimate  std. error
        mu        1.067       0.360
        sigma     0.883       0.255
        Normal(), n = 6, log-likelihood -7.764, AIC 19.53
        """)


def test_robust_fit_labels_standard_errors():
    fit = mle.Poisson().fit([0, 2, 1, 9, 0, 0]).robust(list("aabbcc"))
    assert format_result(fit) == dedent("""\
        status: ok
              estimate  robust s.e.
        rate      2.00         1.25
        Poisson(), n = 6 in 3 clusters, log-likelihood -17.177, AIC 36.35
        """)


def test_penalised_fit_shows_no_aic():
    fit = mle.Binomial().with_prior(lambda p: -p).fit(7, trials=10)
    assert repr(fit).endswith("penalised fit")


def test_failed_fit_shows_status_first_and_nonfinite_estimates():
    with warnings.catch_warnings(action="ignore", category=mle.FitWarning):
        fit = mle.LogisticRegression().fit([0, 0, 1, 1], X=[1, 2, 3, 4])
    status, *message, _, intercept, slope, footer = repr(fit).splitlines()
    assert (status, " ".join(message)) == ("status: no_maximum", fit.message)
    assert (intercept.split(), slope.split()) == (
        ["intercept", "-inf", "nan"],
        ["x1", "inf", "nan"],
    )
    assert footer == "LogisticRegression(), n = 4, log-likelihood 0.000, AIC nan"


def test_html():
    assert mle.Binomial().fit(7, trials=10)._repr_html_() == (
        '<div class="mle-fit mle-ok tex2jax_ignore mathjax_ignore">'
        "<p><strong>status: ok</strong> </p><table><thead><tr>"
        '<th scope="col">parameter</th><th scope="col">estimate</th><th scope="col">std. error</th>'
        '</tr></thead><tbody><tr><th scope="row">p</th><td>0.700</td><td>0.145</td></tr></tbody>'
        "</table><p>Binomial(), n = 1, log-likelihood -1.321, AIC 4.64</p></div>"
    )


def test_column_name_is_html_escaped():
    html = mle.LinearRegression().fit(Y, X=pd.DataFrame({"<b>dose</b>": range(6)}))._repr_html_()
    assert "&lt;b&gt;dose&lt;/b&gt;" in html and "<b>" not in html


def test_test_shows_its_note():
    fit = mle.Binomial().fit(0, trials=9)
    assert format_result(mle.lr_test(fit, p=0)) == dedent("""\
        Likelihood-ratio test: statistic 0.000, df 1, p-value 1
        The null puts p on the boundary of its range, so the p-value is from a half-
        and-half mixture of χ² distributions with 0 and 1 degrees of freedom.
        """)


@pytest.mark.parametrize(
    ("estimate", "se", "expected"),
    [
        (852.4, 7.8614, ("852.40", "7.86")),
        (-0.00001, 0.09996, ("0.000", "0.100")),
        (1e9 + 0.25, 0.0123, ("1000000000.2500", "0.0123")),
        (3.12466e-9, 2.2e-10, ("3.125e-09", "2.20e-10")),
        (0.0, float("nan"), ("0", "nan")),
    ],
)
def test_numbers_are_rounded_by_their_standard_error(estimate, se, expected):
    assert format_estimate(estimate, se) == expected


@pytest.mark.filterwarnings("ignore::mlebook.FitWarning")
@pytest.mark.parametrize(("labels", "expected"), [("aaaaaa", "1 group;"), ("aabbcc", "3 groups;")])
def test_group_count_agrees_with_its_noun(labels, expected):
    model = mle.Normal().add_random_effects("mu", by="batch")
    fit = model.fit(pd.DataFrame({"y": Y, "batch": list(labels)}), y="y")
    assert repr(fit).splitlines()[-1].startswith(expected)
    assert f"<p>{expected}" in fit._repr_html_()
