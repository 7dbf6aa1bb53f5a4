"""Check a deck's source, expand it to plain MyST, and build it with sphinx-revealjs."""

import functools
import html
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from nbformat import v4

from tools import notebooks, prose
from tools.notebooks import ROOT, Notebook
from tools.site import cache
from tools.slides.references import collect_items, format_raw_html

FRONT_MATTER = re.compile(r"\A---\nchapters: \[(\d+(?:, *\d+)*)\]\n---\n")
# The space after the braces distinguishes a reference from a nested TeX group.
REFERENCE = re.compile(r"\{\{ +([a-z]+ .*?) *\}\}")
ARGUMENTS = re.compile(r"(\w+) +(\d+) +(\S+)(?: +(\S+))?")


class DeckError(ValueError):
    """A deck's source is malformed, or disagrees with its chapters."""


def find_decks() -> list[Path]:
    """Return the source path of every deck."""
    return sorted((ROOT / "slides").glob("week-*.md"))


def parse_chapters(source: str) -> list[int]:
    """Return the chapter numbers that a deck declares."""
    if not (match := FRONT_MATTER.match(source)):
        raise DeckError("expected front matter of three lines: ---, chapters: [1, 2], ---")
    return [int(number) for number in match[1].split(",")]


def load_chapter(number: int) -> Notebook:
    """Return a chapter with its cached outputs, which ``cache.update`` must have stored."""
    for path in notebooks.BOOK.glob(f"{number:02}-*.ipynb"):
        return cache.read_executed(path)
    raise DeckError(f"chapter {number} does not exist")


def _resolve_reference(reference: str, load: Callable[[int], Notebook]) -> str:
    if not (match := ARGUMENTS.fullmatch(reference)):
        raise DeckError("expected KIND CHAPTER ID, and at most one further argument")
    kind, chapter, identifier, argument = match.groups(default="")
    item_kind = "output" if kind == "number" else kind
    item = collect_items(load(int(chapter))).get((item_kind, identifier))
    if item is None:
        raise DeckError(
            f"chapter {chapter} has no {item_kind} {identifier!r}; "
            f"run python -m tools.slides list {chapter}"
        )
    if kind == "number":
        values = {value for number in prose.find_numbers(item.content) for value in number.readings}
        quoted = list(prose.find_numbers(argument.replace(",", "")))
        if len(quoted) != 1 or not quoted[0].agrees_with(values):
            raise DeckError(f"no value rounds to {argument!r} in the output {item.content!r}")
        return argument
    if kind not in ("code", "output"):
        if argument:
            raise DeckError(f"unexpected argument {argument!r}")
        return f"\n{item.content}\n"
    lines = item.content.splitlines()
    bounds = re.fullmatch(r"(\d+)-(\d+)", argument or f"1-{len(lines)}")
    if not bounds or not 1 <= int(bounds[1]) <= int(bounds[2]) <= len(lines):
        raise DeckError(f"expected a line range within 1-{len(lines)}, got {argument!r}")
    text = "\n".join(lines[int(bounds[1]) - 1 : int(bounds[2])])
    if kind == "code":
        return f"\n```python\n{text}\n```\n"
    return "\n" + format_raw_html(f'<pre class="output">\n{html.escape(text)}</pre>') + "\n"


def _find_stale_numbers(source: str, chapters: list[Notebook]) -> list[str]:
    """Apply the chapters' own check of decimal numbers to the text of a deck."""
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell(REFERENCE.sub("", source))])
    for chapter in chapters:
        notebook.cells += [cell for cell in chapter.cells if cell.cell_type == "code"]
    prefix = "cell 1 text: "
    return [text.removeprefix(prefix) for text in prose.find_problems(notebook) if prefix in text]


def expand_deck(source: str, load: Callable[[int], Notebook] = load_chapter) -> str:
    """Return the deck as plain MyST. Raise DeckError, listing every error, if it is invalid."""
    errors = _find_stale_numbers(source, [load(number) for number in parse_chapters(source)])
    slides = ["---\norphan: true\n---"]

    def replace_reference(match: re.Match[str]) -> str:
        try:
            return _resolve_reference(match[1], load)
        except DeckError as error:
            errors.append(f"{match[0]}: {error}")
            return ""

    for slide in re.split(r"(?m)^(?=## )", FRONT_MATTER.sub("", source).lstrip()):
        title = slide.partition("\n")[0]
        body, _, notes = slide.partition("\nNotes:")
        if not notes.strip():
            errors.append(f"{title}: expected a paragraph that starts with 'Notes:'")
        first_step, *steps = re.split(r"(?m)^\. \. \.$", body)
        fragments = [f'<div class="fragment">\n\n{step}\n\n</div>' for step in steps]
        blocks = [first_step, *fragments, '<aside class="notes">', notes.strip(), "</aside>"]
        slides.append(REFERENCE.sub(replace_reference, "\n\n".join(blocks)))
    if errors:
        raise DeckError("\n".join(errors))
    return "\n\n".join(slides) + "\n"


def build_decks(paths: list[Path], output_directory: Path) -> None:
    """Write an HTML page for each deck. A subprocess isolates this build from the site's."""
    load = functools.cache(load_chapter)
    with tempfile.TemporaryDirectory() as directory:
        for path in paths:
            try:
                expanded = expand_deck(path.read_text(encoding="utf-8"), load)
            except DeckError as error:
                raise DeckError(f"{path.name}:\n{error}") from None
            Path(directory, path.name).write_text(expanded, encoding="utf-8")
        command = [sys.executable, "-m", "sphinx", "-b", "revealjs", "-q", "-n", "-W"]
        command += ["-c", str(Path(__file__).parent), "-d", f"{directory}/.doctrees"]
        command += ["-D", f"root_doc={paths[0].stem}", directory, str(output_directory)]
        subprocess.run(command, check=True)
