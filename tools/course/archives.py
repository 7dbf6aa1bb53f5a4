"""Zip the book's pages for JupyterLab, with the library's wheel, with or without solutions."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import nbformat

from tools import notebooks
from tools.markup import LINK, replace_outside_code
from tools.notebooks import BOOK, ROOT, Notebook, get_tags

README = """# Maximum Likelihood

With Python 3.11 or later, in this directory:

    python3 -m venv .venv
    source .venv/bin/activate
    pip install "./{wheel}[lab]"
    jupyter lab index.ipynb

On Windows, the first two lines are `py -m venv .venv` and `.venv\\Scripts\\activate`. On later
days you need only the second line and the last.

Run each notebook from the top: its figures and sliders appear as you go. In a coding exercise, put
your working in the cell marked `# your answer`, in place of `None`. Run that cell, and then the
folded one below it, "Check your answer". Give a number, or a list if several are asked for, and do
not round. To read a `.md` page in JupyterLab, right-click it and choose Open With, then Markdown
Preview.
"""

# Patterns and replacements for the welcome page's references to solutions.
SOLUTION_REFERENCES = {
    r"exercises\s+with\s+worked\s+solutions": "exercises with self-checks",
    r"before\s+you\s+unfold\s+their\s+solutions": "as you go",
    r"\s+It also explains how to make student notebooks without the solutions\.": "",
}


def strip_notebook(notebook: Notebook, *excluded_tags: str) -> None:
    """Remove every output, and the cells that have any of ``excluded_tags``, in place."""
    notebook.cells = [
        cell for cell in notebook.cells if set(get_tags(cell)).isdisjoint(excluded_tags)
    ]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None


def remove_solutions(notebook: Notebook) -> None:
    """Remove the solutions, the references to them, and every output, in place."""
    strip_notebook(notebook, "solution")
    for cell in notebook.cells:
        if cell.cell_type != "code":
            for pattern, replacement in SOLUTION_REFERENCES.items():
                cell.source = re.sub(pattern, replacement, cell.source)


def unlink_missing(text: str, file_names: Collection[str]) -> str:
    """Replace each link to a local file that is not in ``file_names`` with its link text."""

    def replace_link(match: re.Match[str]) -> str:
        name = match[2].partition("#")[0]
        return match[0] if not name or ":" in name or name in file_names else match[1]

    return replace_outside_code(LINK, replace_link, text)


def read_pages(*, solutions: bool) -> dict[str, str]:
    """Return the text of each page of the kit, by file name."""
    paths = sorted(path for path in BOOK.iterdir() if path.suffix in (".ipynb", ".md", ".bib"))
    file_names = [path.name for path in paths if solutions or path.name != "instructors.md"]
    texts = {}
    for name in file_names:
        if name.endswith(".ipynb"):
            notebook = notebooks.read(BOOK / name)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = unlink_missing(cell.source, file_names)
            if not solutions:
                remove_solutions(notebook)
            texts[name] = nbformat.writes(notebook)
        else:
            texts[name] = unlink_missing((BOOK / name).read_text(encoding="utf-8"), file_names)
    return texts


def write_zip(path: Path, wheel: Path, *, solutions: bool) -> None:
    """Write one zip, which unpacks to a directory of the same name."""
    texts = read_pages(solutions=solutions) | {"README.md": README.format(wheel=wheel.name)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in texts.items():
            archive.writestr(f"{path.stem}/{name}", text)
        for file in (wheel, ROOT / "LICENSE", ROOT / "LICENSE-TEXT"):
            archive.write(file, f"{path.stem}/{file.name}")
