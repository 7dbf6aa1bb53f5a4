"""Check that each decimal figure in a notebook's prose is a value that it prints or sets.

Usage: python -m tools.prose [NOTEBOOK ...]

A figure agrees with a value if the value rounds to it. Figures quoted from elsewhere are listed in
their paragraph, like this: <!-- quoted: 1.92, 0.953 -->
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from tools import notebooks
from tools.folding import read_expanded
from tools.notebooks import Notebook

QUOTED = re.compile(r"<!--\s*quoted:(.*?)-->", re.DOTALL)
FENCED_CODE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
NOT_FIGURES = re.compile(
    r"""
      <!--.*?--> | `[^`]*` | \[[^\[\]]*\]\([^)]*\#(?:eq|exercise|figure|theorem)-[^)]*\)
    | \]\([^)]*\) | https?://\S+ | \bdoi:\s*\S+
    | \b\d+(?:\.\d+){2,}                                        # 1.17.1
    | ^\#+\s+\d+\.\d+ | ^\*\*\d+\.\d+\.?(?:\*\*|\s+(?-i:[A-Z]))    # a numbered heading
    | \\tag\{[^}]*\} | \d*\.\d+(?:em|ex|pt)\b                   # LaTeX's labels and spacing
    | (?:\b(?:exercise|figure|section|table|equation|theorem)s?|§)
      \s*\(?\d+\.\d+\)?(?:(?:,\s*|\s+and\s+|\s+to\s+|–)\(?\d+\.\d+\)?)*
    | \b(?:python|numpy|scipy|statsmodels|version|CC\sBY)\s+\d+\.\d+
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(
    r"""
    (?P<minus>[-−±]\s*|\\pm\s*)?
    (?P<digits>\d+\.\d+ | (?<![\w.])\.\d+ | \d+)
    (?: \.?[eE](?P<e>[-−+]?\d+)
      | \s*(?:\\times|\\cdot|×)\s*10(?:\^\{?(?P<power>[-−+]?\d+)\}?|(?P<raised>[⁻⁰¹²³⁴-⁹]+)) )?
    (?P<percent>\$?(?:\\,|\s)?(?:\\?%|per\s?cent\b))?
    """,
    re.VERBOSE,
)
ASCII = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789")
THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?:(?:,|\{,\}|\\,)\d{3})+(?=\.\d)")
STRING_OR_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#.*""")


@dataclass(frozen=True)
class Figure:
    """A number as written, and the values that it may stand for."""

    text: str
    readings: tuple[Decimal, ...]
    is_decimal: bool

    def agrees_with(self, values: set[Decimal]) -> bool:
        """Whether one of the values rounds to this figure."""
        for reading in self.readings:
            half_unit = Decimal("0.5").scaleb(int(reading.as_tuple().exponent))
            if any(abs(value - reading) <= half_unit for value in values):
                return True
        return False


def find_numbers(text: str) -> Iterator[Figure]:
    """Every number in a text."""
    text = THOUSANDS.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    for match in NUMBER.finditer(text):
        exponent = (match["e"] or match["power"] or match["raised"] or "").translate(ASCII)
        if len(exponent) > 5:  # part of a hash, not a number
            continue
        readings = [Decimal(f"{match['digits']}e{exponent or 0}")]
        if match["percent"]:
            readings.append(readings[0].scaleb(-2))
        if match["minus"]:
            # In "1 - 0.3", "x-0.3" or "±0.3" the sign need not belong to the number.
            follows_operand = re.match(r"[\w)}\]]", text[match.start() - 1 : match.start()])
            is_negative = match["minus"] in "-−" and not follows_operand
            negatives = [reading.copy_negate() for reading in readings]
            readings = negatives if is_negative else readings + negatives
        yield Figure(match[0].strip(), tuple(readings), "." in match["digits"] or bool(exponent))


def collect_values(notebook: Notebook) -> set[Decimal]:
    """Every number that the notebook prints, or writes in code outside a comment."""
    texts = []
    for cell in notebook.cells:
        if cell.cell_type == "code":
            texts.append(STRING_OR_COMMENT.sub(lambda match: match[1] or "", cell.source))
            printed = (output for output in cell.outputs if not notebooks.draws_figure(output))
            texts.extend(map(notebooks.get_output_text, printed))
    return {value for text in texts for figure in find_numbers(text) for value in figure.readings}


def find_problems(notebook: Notebook) -> list[str]:
    """One message for each figure that the notebook does not bear out."""
    values = collect_values(notebook)
    found = []
    for number, cell in enumerate(notebook.cells, start=1):
        places = {"alt": cell.metadata.get("alt", "")}
        if cell.cell_type == "markdown":
            places["text"] = FENCED_CODE.sub("", cell.source)
        for place, text in places.items():
            for paragraph in re.split(r"\n\s*\n(?!<!--)", text):
                quoted = find_numbers(" ".join(QUOTED.findall(paragraph)))
                exempt = {abs(value) for figure in quoted for value in figure.readings}
                opening = " ".join(paragraph.split())[:50]
                found += [
                    f"cell {number} {place}: {figure.text} is not a value that the notebook prints"
                    f' or sets (in "{opening}...")'
                    for figure in find_numbers(NOT_FIGURES.sub(" ", paragraph))
                    if figure.is_decimal
                    and exempt.isdisjoint(map(abs, figure.readings))
                    and not figure.agrees_with(values)
                ]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.prose", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: every notebook in book/")
    paths = parser.parse_args().paths or notebooks.list_notebooks()
    found = [
        f"{path}: {problem}" for path in paths for problem in find_problems(read_expanded(path))
    ]
    print("\n".join(found) or "Every figure agrees.")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
