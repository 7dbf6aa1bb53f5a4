import pytest
from nbformat import v4

from tools import prose


def problems(text, printed="", code="pass", alt=""):
    outputs = [v4.new_output("stream", name="stdout", text=printed)]
    cell = v4.new_code_cell(code, outputs=outputs, metadata={"alt": alt})
    return prose.find_problems(v4.new_notebook(cells=[cell, v4.new_markdown_cell(text)]))


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("It is 0.953.", "0.95312", "0.9536"),
        ("It is 0.70", "0.7", "0.71"),
        ("It is −313.37", "-313.365", "313.37"),
        (r"$\ell = -313.37$", "-313.37", "-313.38"),
        ("It is 313.37", "313.37", "-313.37"),
        ("$1 - 0.3$", "0.3", "0.4"),
        ("from 4-5.26", "5.26", "5.2"),
        ("94.3% of them", "0.9431", "0.934"),
        (r"$94.3\%$ of them", "94.3%", "94.4%"),
        (r"$3.1\times10^{-90}$", "3.14e-90", "3.14e-89"),
        (r"$3 \times 10^{-90}$", "3.14e-90", "4e-90"),
        ("3.1 × 10⁻⁹⁰", "3.14e-90", "3.1"),
        ("1,234.5 hours", "1234.52", "234.5"),
        (r"$\frac{0.25}{2}$", "0.25", "0.52"),
        (r"$\approx0.25$", "0.25", "0.52"),
    ],
)
def test_a_figure_agrees_only_with_a_value_that_rounds_to_it(text, right, wrong):
    assert problems(text, right) == []
    assert len(problems(text, wrong)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "**Exercise 7.2.** See Figures 7.1 and 7.3, and section 2.4.",
        "## 3.1 A heading",
        "By [(7.3)](#eq-wald).",
        "Python 3.11 with `scipy>=1.15`",
        "[A paper](https://doi.org/10.1098/rsta.1922.0009)",
        "```python\nx = 2.5\n\ny = 3.5\n```",
        "Seven of 10 trials in 1922.",
        "The cutoff is 1.92 or −0.5. <!-- quoted: 1.92, -0.5 -->",
    ],
)
def test_labels_code_and_quotations_are_not_results(text):
    assert problems(text) == []


def test_a_quotation_exempts_only_its_own_figures_and_paragraph():
    assert len(problems("1.92 and 3.84 <!-- quoted: 1.92 -->\n\nAgain 1.92.")) == 2


def test_code_sets_a_value_but_a_comment_does_not():
    assert problems("0.35", code="w = 0.35") == []
    assert problems("0.35", code="w = f()  # 0.35") != []


def test_the_message_names_the_cell_and_the_figure():
    (message,) = problems("Nothing here.", alt="The peak is at 0.8.")
    assert message.startswith("cell 1 alt: 0.8 ")
