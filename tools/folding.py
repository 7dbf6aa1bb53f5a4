"""Convert a notebook between its stored form and the expanded form that the tools execute.

In the stored form an exercise is: task, answer, check, and one Markdown cell that holds the whole
solution. Run All therefore cannot overwrite the reader's answer or reveal the solution.
In the expanded form the solution's code blocks are code cells and the check follows them, so that
the check verifies the solution.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from nbformat import v4

from tools import notebooks
from tools.notebooks import Cell, Notebook, get_tags

# JupyterLab shows the first line of a folded cell, so that line must not contain the key.
CHECK_HEADER = "# Check your answer\n"
DETAILS = re.compile(r"\A<details>\s*<summary>.*?</summary>\s*(.*?)\s*</details>\s*\Z", re.DOTALL)
CODE_WITH_OUTPUT = re.compile(
    r"^```python\n(.*?)\n```$(?:\s*^```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE
)


class SolutionError(ValueError):
    """A worked solution fails its check, or has an output that Markdown cannot store."""


def unfold(cell: Cell) -> None:
    """Remove the markup and metadata that fold a cell."""
    cell.metadata.pop("jupyter", None)
    if "check" in get_tags(cell):
        cell.source = cell.source.removeprefix(CHECK_HEADER)
    if cell.cell_type == "markdown" and "solution" in get_tags(cell):
        cell.source = DETAILS.sub(r"\1", cell.source)


def _split_solution(source: str) -> Iterator[Cell]:
    """Yield a solution's Markdown passages and code blocks as separate cells."""
    parts = CODE_WITH_OUTPUT.split(source)
    for index in range(0, len(parts), 3):
        if text := parts[index].strip():
            yield v4.new_markdown_cell(text, metadata={"tags": ["solution"]})
        if index + 1 < len(parts):
            code, stdout = parts[index + 1 : index + 3]
            outputs = [v4.new_output("stream", text=stdout)] if stdout else []
            yield v4.new_code_cell(
                code, outputs=outputs, execution_count=0, metadata={"tags": ["solution"]}
            )


def _join_solution(cells: list[Cell]) -> Cell:
    """Return one folded Markdown cell with the text, code and stdout of ``cells``."""
    parts = []
    for cell in cells:
        parts.append(f"```python\n{cell.source}\n```" if cell.cell_type == "code" else cell.source)
        for output in cell.get("outputs", []):
            if output.get("name") != "stdout":
                received = notebooks.get_output_text(output)
                raise SolutionError(f"a solution may only print to stdout; received {received!r}")
            parts.append(f"```text\n{output.text}```")
    source = "\n\n".join(["<details>\n<summary>Solution</summary>", *parts, "</details>"])
    return v4.new_markdown_cell(source, metadata={"tags": ["solution"]})


def _group_solutions(notebook: Notebook) -> Iterator[tuple[list[Cell], list[Cell], list[Cell]]]:
    """Yield each run of cells as three lists: ordinary cells, solution cells and check cells."""
    for _, run in groupby(
        notebook.cells, lambda cell: {"solution", "check"}.isdisjoint(get_tags(cell))
    ):
        cells = list(run)
        solutions = [cell for cell in cells if "solution" in get_tags(cell)]
        checks = [cell for cell in cells if "check" in get_tags(cell)]
        yield [] if solutions or checks else cells, solutions, checks


def expand_notebook(notebook: Notebook) -> None:
    """Convert to the expanded form. Each check gets the output that a valid solution produces."""
    for cell in notebook.cells:
        unfold(cell)
    cells = []
    for ordinary, solutions, checks in _group_solutions(notebook):
        for cell in solutions:
            ordinary += _split_solution(cell.source) if cell.cell_type == "markdown" else [cell]
        for cell in checks:
            cell.outputs, cell.execution_count = [v4.new_output("stream", text="Correct.\n")], 0
        cells += ordinary + checks
    notebook.cells = cells


def fold_notebook(notebook: Notebook) -> None:
    """Convert from the expanded form to the stored form, in which no check has an output."""
    cells = []
    for ordinary, solutions, checks in _group_solutions(notebook):
        for cell in checks:
            verdict = "".join(map(notebooks.get_output_text, cell.outputs))
            if verdict != "Correct.\n":
                raise SolutionError(f"the solution fails its check: {verdict}{cell.source}")
            cell.source, cell.outputs, cell.execution_count = CHECK_HEADER + cell.source, [], None
        cells += ordinary + checks + ([_join_solution(solutions)] if solutions else [])
    for cell in cells:
        if cell.cell_type == "code" and {"hide-input", "check"} & set(get_tags(cell)):
            cell.metadata["jupyter"] = {"source_hidden": True}
    notebook.cells = cells


def read_expanded(path: Path) -> Notebook:
    """Return the notebook stored at ``path``, in the expanded form."""
    notebook = notebooks.read(path)
    expand_notebook(notebook)
    return notebook
