"""Store pages in their committed form: formatted, numbered, folded, with text outputs only.

Usage: python -m tools.refresh [--no-run] [PAGE ...]
"""

import argparse
import hashlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import nbformat
from nbclient.exceptions import CellExecutionError

from tools import (
    figure_digest,
    folding,
    generated_pages,
    markup,
    notebooks,
    numbering,
    prose,
    reading_time,
    recipe,
)
from tools.notebooks import BOOK, Notebook

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}
CELL_METADATA = ("tags", "alt")


def normalise_notebook(notebook: Notebook, path: Path) -> None:
    """Convert from the expanded form to the stored form, updating all the generated markup."""
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.nbformat_minor = 5
    notebook.cells = [cell for cell in notebook.cells if cell.source.strip()]
    for cell in notebook.cells:
        kept = {key: cell.metadata[key] for key in CELL_METADATA if cell.metadata.get(key)}
        cell.metadata = nbformat.from_dict(kept)
        cell.source = cell.source.strip()
        if cell.cell_type == "markdown":
            cell.source = markup.convert_section_links(
                markup.add_heading_anchors(cell.source), path
            )
    numbering.renumber(notebook, path)
    if notebooks.get_chapter_number(path):
        reading_time.update_statement(notebook)
    folding.fold_notebook(notebook)
    # Ids derived from the content keep the diffs small.
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        seen[cell.source] += 1
        cell.id = hashlib.sha256(f"{seen[cell.source]}{cell.source}".encode()).hexdigest()[:8]


def normalise_markdown(path: Path) -> str:
    """Return the text of a Markdown page with all its generated markup updated."""
    text = path.read_text(encoding="utf-8")
    if path.name in generated_pages.GENERATORS:
        return generated_pages.regenerate_page(path.name, text)
    if path.name == "glossary.md":
        text = markup.add_glossary_anchors(text)
    text = markup.convert_section_links(markup.add_heading_anchors(text), path)
    return numbering.update_link_numbers(text, path, {})


def format_code_cells(notebook: Notebook) -> Notebook:
    """A copy with its code formatted by ruff."""
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "book/chapter.ipynb"]
    result = subprocess.run(
        command,
        input=nbformat.writes(notebook),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        cwd=notebooks.ROOT,
        check=True,
    )
    return nbformat.reads(result.stdout, as_version=4)


def keep_text_only(notebook: Notebook) -> None:
    """Reduce every rich output to its plain text and digest. The site build redraws the rest."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "data" in output:
                output.data = {"text/plain": notebooks.get_output_text(output)}
                digest = output.metadata.get(figure_digest.METADATA_KEY)
                output.metadata = {figure_digest.METADATA_KEY: digest} if digest else {}


def refresh_page(path: Path, *, execute: bool = True) -> list[str]:
    """Rewrite one page, and return its departures from the conventions."""
    if path.suffix == ".md":
        path.write_text(normalise_markdown(path), encoding="utf-8", newline="\n")
        return list(recipe.find_broken_links(path))
    notebook = format_code_cells(folding.read_expanded(path))
    if execute:
        notebooks.execute(notebook)
    keep_text_only(notebook)
    normalise_notebook(notebook, path)
    notebooks.write(notebook, path)
    for number, cell in enumerate(notebook.cells, start=1):
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                print(f"{path}: cell {number} wrote to stderr: {output.text.strip()}")
    return prose.find_problems(folding.read_expanded(path)) + recipe.find_problems(path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.refresh", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: every page in book/")
    parser.add_argument("--no-run", action="store_true", help="keep the stored outputs")
    options = parser.parse_args()
    failed = False
    for path in options.paths or [*notebooks.list_notebooks(), *sorted(BOOK.glob("*.md"))]:
        try:
            problems = refresh_page(path, execute=not options.no_run)
        except (
            CellExecutionError,
            folding.SolutionError,
            subprocess.CalledProcessError,
            OSError,
        ) as error:
            print(f"{path}: left unchanged.\n{error}", file=sys.stderr)
            failed = True
        else:
            print(f"{path}: refreshed", *problems, sep="\n  ", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
