"""Extract from an executed chapter the items that a deck can include by reference."""

import base64
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tools import markup, notebooks, numbering
from tools.notebooks import Cell, Notebook
from tools.site import pages

THEOREM = re.compile(r'^> <a id="(theorem-[\w-]+)"></a>.*(?:\n>.*)*', re.MULTILINE)
CHOICE = re.compile(r"<details>\s*<summary>(.*?)</summary>\s*(.*?)\s*</details>\s*", re.DOTALL)
QUESTION = re.compile(rf"\*\*Concept question\.\*\* (.*?)((?:{CHOICE.pattern})+)", re.DOTALL)


@dataclass(frozen=True)
class Item:
    """Content for a slide: source text for code and output, and Markdown for other kinds."""

    summary: str
    content: str


def convert_markdown(text: str) -> str:
    """Remove a chapter's anchors and links, and write each equation number as plain text."""
    text = markup.replace_outside_code(markup.LINK, lambda link: link[1], text)
    return re.sub(r"\\tag\{([^}]*)\}", r"\\qquad\\text{(\1)}", markup.ANCHOR.sub("", text))


def format_raw_html(content: str) -> str:
    """Return a MyST block that passes ``content`` through unparsed."""
    return f"``````{{raw}} html\n{content}\n``````"


def _extract_figure(cell: Cell) -> str | None:
    """Return the HTML of the cell's explorer or SVG figure, with its alt text."""
    alt = html.escape(pages.COMMENT.sub("", cell.metadata.get("alt", "")))
    for output in cell.outputs:
        data = output.get("data", {})
        if frame := pages.FRAME.search(data.get("text/html", "")):
            opening_tag = f'<div class="mle-explorer-frame" role="img" aria-label="{alt}">'
            return str(data["text/html"].replace(frame[0], opening_tag))
        if "image/svg+xml" in data:
            encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
            return f'<img alt="{alt}" src="data:image/svg+xml;base64,{encoded}">'
    return None


def _format_question(stem: str, choices: list[tuple[str, str]]) -> str:
    """Return the choices, the answer as a fragment, and the other choices' reasons as notes."""
    options, answers, notes = [], [], []
    for letter, (choice, reason) in zip("ABCDEFGH", choices):
        options.append(f"1. {' '.join(choice.split())}")
        if reason.startswith("**Correct.**"):
            answers.append(reason.replace("Correct.", f"{letter}.", 1))
        else:
            notes.append(f"{letter}: {reason}")
    blocks = [stem, '<div class="choices">', "\n".join(options), "</div>"]
    blocks += ['<div class="fragment answer">', *answers, "</div>"]
    return "\n\n".join([*blocks, '<aside class="notes">', *notes, "</aside>"])


def _extract_code_items(cell: Cell, caption: str) -> Iterator[tuple[str, str, Item]]:
    yield "code", cell.id, Item(cell.source.partition("\n")[0], cell.source)
    if figure := _extract_figure(cell):
        prefix = "(explorer) " if "mle-explorer" in figure else ""
        content = format_raw_html(f'<div class="book-figure">{figure}</div>')
        yield "figure", cell.id, Item(prefix + convert_markdown(caption), content)
    texts = [
        notebooks.get_output_text(output).rstrip("\n")
        for output in cell.outputs
        if not notebooks.get_output_text(output).startswith(("<Figure size", "<Explorer"))
    ]
    if text := "\n".join(texts):
        yield "output", cell.id, Item(text, text)


def _extract_markdown_items(cell: Cell) -> Iterator[tuple[str, str, Item]]:
    for match in numbering.EQUATION.finditer(cell.source):
        formula = re.sub(r"(?m)^> ?", "", match[0][match[0].index("$$") :])
        yield "equation", match["id"], Item(formula, convert_markdown(formula))
    for match in THEOREM.finditer(cell.source):
        theorem = convert_markdown(match[0])
        yield "theorem", match[1], Item(theorem, theorem)
    for index, match in enumerate(QUESTION.finditer(cell.source)):
        content = convert_markdown(_format_question(match[1], CHOICE.findall(match[2])))
        identifier = f"{cell.id}-{index + 1}" if index else cell.id
        yield "question", identifier, Item(match[1].strip(), content)


def collect_items(notebook: Notebook) -> dict[tuple[str, str], Item]:
    """Return a chapter's items by kind and identifier, excluding solutions and their checks."""
    items: list[tuple[str, str, Item]] = []
    for cell, next_cell in zip(notebook.cells, [*notebook.cells[1:], None]):
        if {"solution", "check", "answer"} & set(notebooks.get_tags(cell)):
            continue
        if cell.cell_type == "code":
            caption = next_cell.source if next_cell and numbering.is_caption(next_cell) else ""
            items += _extract_code_items(cell, caption)
        else:
            items += _extract_markdown_items(cell)
    return {(kind, identifier): item for kind, identifier, item in items}
