"""Turn what a notebook's tags and metadata mean into markup: boxes, folds, captions, alt text."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from nbformat import v4

from tools import markup, notebooks, numbering, reading_time, recipe
from tools.notebooks import Cell, Notebook, get_tags

FRAME = re.compile(r'<\w+ [^>]*class="mle-explorer-frame"[^>]*>')
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)
COMMENT = re.compile(r"\s*<!--.*?-->", re.DOTALL)
STANDALONE_ANCHOR = re.compile(rf"^(> )?{markup.ANCHOR.pattern}$", re.MULTILINE)
NOTEBOOK_FRAGMENT = re.compile(r"(?<=\.ipynb#)[^)\s]+(?=\))")
SUMMARY = re.compile(r"<details>\s*<summary>(.*?)</summary>", re.DOTALL)


def convert_markdown(text: str) -> str:
    """Rewrite the markup that is written for JupyterLab into its equivalent for the site."""

    def remove_duplicate_anchor(match: re.Match[str]) -> str:
        # Sphinx gives the section this id itself.
        anchor = markup.format_anchor(markup.slugify_heading(match["title"]))
        return match[0].replace(f"{anchor}\n\n", "")

    text = markup.replace_outside_code(markup.HEADING, remove_duplicate_anchor, text)
    text = NOTEBOOK_FRAGMENT.sub(lambda match: markup.normalise_fragment(match[0]), text)
    text = STANDALONE_ANCHOR.sub(r'\1<div id="\2"></div>', text)  # avoids an empty paragraph
    text = reading_time.STATEMENT.sub(r'\n\n<div class="reading-time">\n\n\1\n\n</div>', text)
    # MyST parses the maths in a summary only if blank lines surround it.
    return SUMMARY.sub(r'<details class="solution folded"><summary>\n\n\1\n\n</summary>', text)


def convert_notebook(notebook: Notebook, path: Path, repository: str) -> Notebook:
    """Rewrite an executed notebook, in the expanded form, for MyST-NB to render."""
    chapter = notebooks.get_chapter_number(path)
    cells: list[Cell] = []
    for cell in notebook.cells:
        if numbering.is_caption(cell):
            # The anchor moves above the picture, so that a link shows both picture and caption.
            anchor, end, caption = cell.source.partition("</a>")
            _describe_picture(cells[-1], caption)
            cells.insert(-1, v4.new_markdown_cell(anchor + end))
        else:
            cells.append(cell)
    notebook.cells = cells
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = convert_markdown(cell.source)
    if chapter:
        label = f'# <span class="chapter-number">{chapter}</span> '
        notebook.cells[0].source = re.sub(r"^# ", label, notebook.cells[0].source)
    # Work backwards, so that adding cells does not move the exercises still to come.
    for number, spelling in reversed(recipe.list_exercises(notebook)):
        span = slice(number - 1, number - 1 + len(spelling))
        notebook.cells[span] = _format_exercise(notebook.cells[span])
    notebook.cells.append(v4.new_markdown_cell(_format_run_instructions(path, repository)))
    return notebook


def _describe_picture(cell: Cell, caption: str) -> None:
    """Put the alt text on a cell's picture, and the caption directly under it."""
    alt = COMMENT.sub("", cell.metadata.get("alt", ""))
    cell.metadata["mystnb"] = {"image": {"alt": alt}}

    def labelled(frame: re.Match[str]) -> str:
        opening = re.sub(r' aria-label="[^"]*"', "", frame[0]).removesuffix(">")
        return f'{opening} aria-label="{html.escape(alt)}">'

    position = len(cell.outputs)
    for index, output in enumerate(cell.outputs):
        data = output.get("data", {})
        if FRAME.search(data.get("text/html", "")):
            data["text/html"] = FRAME.sub(labelled, data["text/html"])
            position = index + 1
        elif notebooks.draws_figure(output):
            position = index + 1
    caption = f'<div class="figure-caption">\n\n{caption}\n\n</div>'
    cell.outputs.insert(position, v4.new_output("display_data", {"text/markdown": caption}))


def _format_exercise(cells: list[Cell]) -> Iterator[Cell]:
    """One exercise, with its solution folded. Its check is left out, as it needs a kernel."""
    yield v4.new_markdown_cell('<div class="exercise">')
    folded = False
    for cell in cells:
        if "solution" in get_tags(cell) and not folded:
            yield v4.new_markdown_cell('<details class="solution"><summary>Solution</summary>')
            folded = True
        if cell.cell_type == "markdown":
            # A heading would start a section that outlives the box.
            cell.source = HEADING.sub(r"**\1**\n", cell.source)
        if "check" not in get_tags(cell):
            yield cell
    yield v4.new_markdown_cell("</details></div>" if folded else "</div>")


def _format_run_instructions(path: Path, repository: str) -> str:
    if repository:
        install = f'`pip install "mlebook[lab] @ git+{repository}"`'
    else:
        install = '`pip install ".[lab]"` in a copy of the book\'s repository'
    return (
        '<div class="run-this-page">\n\n**Run this page yourself.** '
        f'<a href="../_sources/book/{path.name}" download>Download the notebook</a> and open it'
        f" with `jupyter lab`, after {install}.\n\n</div>"
    )
