"""Check a page against the book's conventions, and a chapter against its recipe."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tools import markup, notebooks, numbering
from tools.markup import ANCHOR, CODE, LINK, MATHS
from tools.notebooks import Cell, Notebook, get_tags

DIRECTIVE = re.compile(r"^\s*(?:```|:::)+\s*\{|\{[a-z:-]+\}`", re.MULTILINE)
UNLINKED_REFERENCE = re.compile(
    r"(?<!\*\*)\b(?:exercise|figure|theorem|equation)s?\s+\(?\d[\d.]*", re.IGNORECASE
)
CLOSING_SECTIONS = ["Common mistakes", "Summary", "Exercises", "Further reading"]
EXERCISE_PARTS = {"exercise": "e", "answer": "a", "solution": "s", "check": "c"}


def is_explorer(cell: Cell) -> bool:
    """Whether a cell shows sliders."""
    return any(
        notebooks.get_output_text(o).startswith("<Explorer") for o in cell.get("outputs", [])
    )


def is_figure(cell: Cell) -> bool:
    """Whether a cell draws a still figure."""
    return any(map(notebooks.draws_figure, cell.get("outputs", [])))


def find_anchors(path: Path) -> list[str]:
    """Return the fragments that a link to a page may use: its anchors and heading slugs."""
    text = markup.read_markdown(path)
    headings = re.findall(r"^#+ +(.*)", re.sub(r"(?ms)^```.*?^```", "", text), re.MULTILINE)
    return [*ANCHOR.findall(CODE.sub("", text)), *map(markup.slugify_heading, headings)]


def find_broken_links(path: Path) -> Iterator[str]:
    """Links from a page to a file or a heading that does not exist."""
    for _, target in LINK.findall(MATHS.sub("", CODE.sub("", markup.read_markdown(path)))):
        if re.match(r"<?[a-z]+:", target):
            continue
        name, _, anchor = target.partition("#")
        page = path.parent / name if name else path
        if page.suffix == ".ipynb":
            anchor = markup.normalise_fragment(anchor)
        if not page.exists():
            yield f"link to {target}: there is no such file"
        elif anchor and page.name != "api.md" and anchor not in find_anchors(page):
            yield f"link to {target}: there is no such heading or reference"


def _find_markdown_problems(cell: Cell) -> Iterator[str]:
    if DIRECTIVE.search(cell.source):
        yield "has a MyST directive or role, which JupyterLab shows raw"
    text = CODE.sub("", cell.source)
    for heading in markup.HEADING.finditer(text):
        if not re.fullmatch(r"[\w ,:?'-]+", heading["title"], re.ASCII):
            yield f"has a heading that JupyterLab cannot link to: {heading['title']}"
    for reference in UNLINKED_REFERENCE.findall(LINK.sub("", MATHS.sub("", text))):
        yield f'refers to "{reference}" without a link'
    if text.count(r"\tag{") != len(numbering.EQUATION.findall(text)):
        yield r'has a \tag without <a id="eq-NAME"></a> before its equation'
    if text.count("**Theorem") != len(re.findall(f"(?m)^> {numbering.THEOREM.pattern}", text)):
        yield 'has a theorem that does not start with > <a id="theorem-NAME"></a>**Theorem'
    if any(line.count("$$") % 2 for line in re.findall(r"(?m)^>.*", text)):
        yield "has a displayed equation on several lines of a blockquote"
    if "exercise" in get_tags(cell) and not re.match(rf"{ANCHOR.pattern}\*\*Exercise", text):
        yield "is tagged exercise but does not start with **Exercise."
    if text.count("<details>") != len(re.findall(r"</summary>\n\n(?s:.*?)\n\n</details>", text)):
        yield "needs a blank line after each </summary> and before each </details>"
    for question in text.split("**Concept question.**")[1:]:
        verdicts = re.findall(r"</summary>\s*(\*\*(?:Correct|Not quite)\.\*\*)?", question)
        if len(verdicts) < 2 or "" in verdicts or verdicts.count("**Correct.**") != 1:
            yield (
                "has a concept question that needs one choice starting with **Correct.**"
                " and the others with **Not quite.**"
            )


def _find_picture_problems(notebook: Notebook) -> Iterator[str]:
    cells = notebook.cells
    for number, cell in enumerate(cells, start=1):
        has_caption = any(map(numbering.is_caption, cells[number : number + 1]))
        if is_figure(cell) or is_explorer(cell):
            if not cell.metadata.get("alt"):
                yield f'cell {number} draws a picture but has no "alt" in its metadata'
            if not has_caption:
                yield f"cell {number} needs a caption: a next cell that starts with **Figure.**"
        elif has_caption:
            yield f"cell {number} has a caption but draws nothing (end it with plt.show())"


def _find_cell_problems(cell: Cell) -> Iterator[str]:
    if cell.cell_type == "markdown":
        yield from _find_markdown_problems(cell)
    elif "check" in get_tags(cell):
        if cell.outputs:
            yield "stores a verdict on an answer that the reader has not given"
    elif cell.execution_count is None:
        yield "has not been run"
    for output in cell.get("outputs", []):
        if set(output.get("data", {})) - {"text/plain"} or output.output_type == "error":
            yield "stores an output other than text"
        if re.search(r" at 0x[0-9a-f]+", notebooks.get_output_text(output)):
            yield "prints a memory address, which changes at every run"


def list_exercises(notebook: Notebook) -> list[tuple[int, str]]:
    """Each exercise's first cell number, and its cells spelt by tag, such as ``"eacs"``."""
    letters = "".join(
        next((EXERCISE_PARTS[tag] for tag in get_tags(cell) if tag in EXERCISE_PARTS), " ")
        for cell in notebook.cells
    )
    return [(run.start() + 1, run[0]) for run in re.finditer(r"e+[asc]*|[asc]+", letters)]


def _find_chapter_problems(notebook: Notebook) -> Iterator[str]:
    counts = {
        "figures": (sum(map(is_figure, notebook.cells)), 3),
        "explorers": (sum(map(is_explorer, notebook.cells)), 1),
        "exercises": (len(list_exercises(notebook)), 4),
    }
    for what, (count, least) in counts.items():
        if count < least:
            yield f"has {count} {what}; a chapter needs at least {least}"

    cells = notebook.cells
    for number, cell in enumerate(cells, start=1):
        # The caption follows the explorer, and the questions follow the caption.
        questions = "".join(other.source for other in cells[number + 1 : number + 2])
        if is_explorer(cell) and "<summary>Answers</summary>" not in questions:
            yield f"cell {number + 2} needs the explorer's questions and their folded Answers"
    text = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    if re.findall(r"(?m)^## (.*)", text)[-len(CLOSING_SECTIONS) :] != CLOSING_SECTIONS:
        yield f"must end with the sections {', '.join(CLOSING_SECTIONS)}"
    elif "](bibliography.md#" not in text.rpartition("## Further reading")[2]:
        yield "cites nothing under Further reading"
    if "](glossary.md#" not in text:
        yield "links no term to its glossary entry"


def find_problems(path: Path) -> list[str]:
    """One message for each way in which a stored notebook departs from the conventions."""
    notebook = notebooks.read(path)
    found = [
        f"cell {number} {problem}"
        for number, cell in enumerate(notebook.cells, start=1)
        for problem in _find_cell_problems(cell)
    ]
    found += [
        f"cell {number}: an exercise's cells are tagged exercise, solution; or, for coding,"
        " exercise, answer, check, solution"
        for number, spelling in list_exercises(notebook)
        if not re.fullmatch(r"e(s|a+c+s)", spelling)
    ]
    found += _find_picture_problems(notebook)
    anchor_counts = Counter(ANCHOR.findall(markup.read_markdown(path)))
    found += [f"has {n} anchors with the id {key}" for key, n in anchor_counts.items() if n > 1]
    if notebooks.get_chapter_number(path):
        found += _find_chapter_problems(notebook)
    return found + list(find_broken_links(path))
