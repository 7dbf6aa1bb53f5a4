"""Number a notebook's exercises, figures, theorems and equations, and update the links to them."""

import re
from collections import Counter
from pathlib import Path

from tools import markup, notebooks
from tools.markup import format_anchor
from tools.notebooks import Cell, Notebook

# Exercises and figures have anchors made of their numbers. Authors name the other anchors.
POSITIONAL_LABEL = re.compile(
    r'\A(?:<a id="(?P<id>[^"]+)"></a>)?\*\*(?P<kind>Exercise|Figure)(?: (?P<number>[\d.]*\d))?\.'
)
THEOREM = re.compile(
    r'(?P<start><a id="(?P<id>theorem-[\w-]+)"></a>\*\*Theorem)(?: (?P<number>[\d.]*\d))?'
)
EQUATION = re.compile(
    r'(?P<start><a id="(?P<id>eq-[\w-]+)"></a>[\s>]*\$\$(?s:.*?))'
    r"\s*(?:\\tag\{(?P<number>[^}]*)\}\s*)?\$\$"
)
LINK_TEXTS = {
    "eq": "equation ({})",
    "exercise": "Exercise {}",
    "figure": "Figure {}",
    "theorem": "Theorem {}",
}


def is_caption(cell: Cell) -> bool:
    """Return whether a cell is the caption of the picture in the preceding cell."""
    match = POSITIONAL_LABEL.match(cell.source)
    return match is not None and match["kind"] == "Figure"


def _get_numbers(notebook: Notebook) -> dict[str, str]:
    """Return the number of each numbered anchor."""
    return {
        match["id"]: match["number"]
        for cell in notebook.cells
        for pattern in (POSITIONAL_LABEL, THEOREM, EQUATION)
        for match in pattern.finditer(cell.source)
    }


def update_link_numbers(text: str, path: Path, local_numbers: dict[str, str]) -> str:
    """Write the target's number into the text of each link to a numbered anchor."""

    def update_link(link: re.Match[str]) -> str:
        name, _, identifier = link[2].partition("#")
        template = LINK_TEXTS.get(identifier.partition("-")[0])
        numbers = {} if name else local_numbers
        if template and name.endswith(".ipynb") and (path.parent / name).is_file():
            numbers = _get_numbers(notebooks.read(path.parent / name))
        if not template or not (number := numbers.get(identifier)):
            return link[0]
        words = re.sub(r"\d+\.\d+", number, link[1], count=1) or template.format(number)
        return f"[{words}]({link[2]})"

    return markup.replace_outside_code(markup.LINK, update_link, text)


def renumber(notebook: Notebook, path: Path) -> None:
    """Assign the numbers in order of appearance. Links within the notebook follow their targets."""
    chapter = notebooks.get_chapter_number(path)
    counts: Counter[str] = Counter()
    renamed: dict[str, str] = {}

    def next_number(kind: str) -> str:
        counts[kind] += 1
        return f"{chapter}.{counts[kind]}" if chapter else str(counts[kind])

    def format_label(match: re.Match[str]) -> str:
        number = next_number(match["kind"])
        identifier = f"{match['kind'].lower()}-{number.replace('.', '-')}"
        if match["id"]:
            renamed[f"#{match['id']}"] = f"#{identifier}"
        return f"{format_anchor(identifier)}**{match['kind']} {number}."

    cells = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    for cell in cells:
        text = POSITIONAL_LABEL.sub(format_label, cell.source)
        text = THEOREM.sub(lambda match: f"{match['start']} {next_number('theorem')}", text)
        cell.source = EQUATION.sub(
            lambda match: rf"{match['start']} \tag{{{next_number('equation')}}}$$", text
        )
    numbers = _get_numbers(notebook)
    for cell in cells:
        text = markup.replace_outside_code(
            markup.LINK, lambda link: f"[{link[1]}]({renamed.get(link[2], link[2])})", cell.source
        )
        cell.source = update_link_numbers(text, path, numbers)
