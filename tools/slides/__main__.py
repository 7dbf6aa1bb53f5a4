"""Preview one deck, or list the references that a chapter offers."""

import argparse
import sys
import textwrap
from pathlib import Path

from tools import chromium, notebooks
from tools.site import cache
from tools.slides import decks, inspection, references

SLIDES_PER_SHEET = 9
CONTACT_SHEET_STYLE = """
    body { width: 1920px !important; height: 1080px !important; }
    .reveal .slides { display: grid !important; grid-template-columns: repeat(3, 1fr); }
    .pdf-page { zoom: 0.46; outline: 4px solid #888; outline-offset: -4px; }
"""
# In print view reveal.js leaves these behind, and each would take a cell of the grid.
REMOVE_EMPTY_STACKS = "document.querySelectorAll('.slides > .stack').forEach((e) => e.remove())"
SHOW_SHEET = """([first, count]) => document.querySelectorAll(".pdf-page").forEach(
    (page, index) => page.style.display = index >= first && index < first + count ? "" : "none")"""


def update_cache(chapters: list[int]) -> None:
    """Execute those of ``chapters`` whose cached outputs are missing or stale."""
    paths = notebooks.list_notebooks()
    cache.update([path for path in paths if notebooks.get_chapter_number(path) in chapters])


def list_references(chapter: int) -> None:
    """Print each reference in the form that a deck uses, with a summary."""
    update_cache([chapter])
    for (kind, identifier), item in references.collect_items(decks.load_chapter(chapter)).items():
        print(f"{{{{ {kind} {chapter} {identifier} }}}}\n{textwrap.indent(item.summary, '    ')}")


def preview_deck(path: Path) -> list[str]:
    """Build one deck, write its contact sheets, and return its layout and formula errors."""
    output_directory = notebooks.ROOT / "_build" / "slides" / path.stem
    source = path.read_text(encoding="utf-8")
    matches = map(decks.ARGUMENTS.match, decks.REFERENCE.findall(source))
    update_cache(decks.parse_chapters(source) + [int(match[2]) for match in matches if match])
    decks.build_decks([path], output_directory)
    for sheet in output_directory.glob("sheet-*.png"):
        sheet.unlink()
    with chromium.launch() as browser:
        page = browser.new_page(offline=True, viewport={"width": 1920, "height": 1080})
        inspection.open_deck(page, output_directory / f"{path.stem}.html")
        errors = inspection.find_slide_errors(page)
        inspection.open_deck(page, output_directory / f"{path.stem}.html", "?print-pdf")
        page.wait_for_selector(".pdf-page")
        page.add_style_tag(content=CONTACT_SHEET_STYLE)
        page.evaluate(REMOVE_EMPTY_STACKS)
        slide_count = page.locator(".pdf-page").count()
        for number, first in enumerate(range(0, slide_count, SLIDES_PER_SHEET), start=1):
            page.evaluate(SHOW_SHEET, [first, SLIDES_PER_SHEET])
            page.screenshot(path=output_directory / f"sheet-{number}.png")
    print(f"Wrote {slide_count} slides and sheet-*.png to {output_directory}")
    return errors


def main() -> str | None:
    """Run the command, and return its error message, if any."""
    parser = argparse.ArgumentParser(prog="python -m tools.slides", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list").add_argument("chapter", type=int)
    commands.add_parser("preview").add_argument("path", type=Path)
    arguments = parser.parse_args()
    try:
        if arguments.command == "preview":
            return "\n".join(preview_deck(arguments.path)) or None
        list_references(arguments.chapter)
    except (decks.DeckError, FileNotFoundError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(main())
