"""The book's data sets, each with its description and source.

`catalogue.md` in this directory describes them, both for `describe` and for the book.
"""

import difflib
import re
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

__all__ = ["Description", "describe", "load", "names"]


@dataclass(frozen=True, repr=False)
class Description:
    """What a data set holds and where it comes from, as `describe` returns it.

    Examples
    --------
    >>> describe("cars").columns["speed"]
    'Speed, in miles per hour'
    """

    name: str
    summary: str
    columns: dict[str, str]
    source: str

    def __repr__(self) -> str:
        columns = "\n".join(f"- {name}: {text}" for name, text in self.columns.items())
        return f"{self.summary}\n\n{columns}\n\nSource: {self.source}"

    def _repr_markdown_(self) -> str:
        return _catalogue()[self.name]


def names() -> list[str]:
    """List the data sets that `load` knows.

    Examples
    --------
    >>> names()[:3]
    ['air_conditioning', 'articles', 'articles_positive']
    """
    return list(_catalogue())


def load(name: str) -> pd.DataFrame:
    """Read one of the book's data sets into a new table. No network is needed.

    Examples
    --------
    >>> load("murdock").head(2)
       t  correct  trials
    0  1       94     100
    1  3       77     100
    """
    _require(name)
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def describe(name: str) -> Description:
    """Give a data set's summary, the meaning of each column, and its source.

    Examples
    --------
    >>> list(describe("murdock").columns)
    ['t', 'correct', 'trials']
    """
    _require(name)
    entry = _catalogue()[name]
    return Description(
        name=name,
        summary=" ".join(entry.split("\n\n")[0].split()),
        columns=dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", entry, re.MULTILINE)),
        source=" ".join(entry.partition("**Source.**")[2].split()),
    )


def _catalogue() -> dict[str, str]:
    """Map each data set's name to its section of the catalogue."""
    text = files(__name__).joinpath("catalogue.md").read_text(encoding="utf-8")
    sections = (section.partition("\n") for section in f"\n{text}".split("\n## ")[1:])
    return {name: entry.strip() for name, _, entry in sections}


def _require(name: str) -> None:
    known = names()
    if name not in known:
        close = difflib.get_close_matches(str(name).lower(), known, n=1)
        advice = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"There is no data set called {name!r}.{advice} The data sets are {', '.join(known)}."
        )
