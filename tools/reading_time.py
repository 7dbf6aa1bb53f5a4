"""Estimate how long a chapter takes to read, and state the estimate under its title."""

import re

from tools.markup import ANCHOR, MATHS
from tools.notebooks import Notebook, get_tags

SECONDS_PER_WORD = 0.5
SECONDS_PER_DISPLAYED_EQUATION = 30
SECONDS_PER_CODE_LINE = 6
SECONDS_PER_PICTURE = 60
STATEMENT = re.compile(r"\n\n\*(Reading time: [^*]*)\*")


def estimate_minutes(notebook: Notebook) -> int:
    """Return the reading time without exercises or folded code, to the nearest 5 minutes."""
    seconds = 0.0
    for cell in notebook.cells:
        if {"exercise", "answer", "check", "solution"} & set(get_tags(cell)):
            continue
        if cell.cell_type == "markdown":
            text = ANCHOR.sub("", STATEMENT.sub("", cell.source))
            seconds += SECONDS_PER_WORD * len(MATHS.sub("x", text).split())
            seconds += SECONDS_PER_DISPLAYED_EQUATION * text.count("$$") / 2
        elif "hide-input" not in get_tags(cell):
            seconds += SECONDS_PER_CODE_LINE * len(cell.source.splitlines())
        seconds += SECONDS_PER_PICTURE * ("alt" in cell.metadata)
    return 5 * max(1, round(seconds / 300))


def update_statement(notebook: Notebook) -> None:
    """Insert or replace the sentence that follows the title."""
    title, newline, body = STATEMENT.sub("", notebook.cells[0].source).partition("\n")
    statement = (
        f"*Reading time: about {estimate_minutes(notebook)} minutes, without the exercises.*"
    )
    notebook.cells[0].source = f"{title}\n\n{statement}{newline}{body}"
