"""Build the lecture decks into the site, and link each chapter to its deck."""

from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

from tools import notebooks
from tools.slides import decks


def add_deck_link(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Insert, under a chapter's title, a link to each deck that declares the chapter."""
    chapter = notebooks.get_chapter_number(Path(pagename))
    links = " ".join(
        f'<a href="../slides/{path.stem}.html">Lecture slides, week {int(path.stem[-2:])}</a>'
        for path in decks.find_decks()
        if chapter in decks.parse_chapters(path.read_text(encoding="utf-8"))
    )
    if links:
        navigation = f'<nav class="lecture-slides" aria-label="Lecture slides">{links}</nav>'
        context["body"] = context["body"].replace("</h1>", f"</h1>{navigation}", 1)


def write_decks(app: Sphinx, error: Exception | None) -> None:
    """Build every deck into the site's directory ``slides``."""
    if error is None:
        decks.build_decks(decks.find_decks(), Path(app.outdir, "slides"))


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("html-page-context", add_deck_link)
    app.connect("build-finished", write_decks)
    return {"parallel_read_safe": True}
