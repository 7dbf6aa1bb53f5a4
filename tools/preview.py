"""Build one page of the site, and save pictures of it at desktop and phone width.

Usage: python -m tools.preview book/07-intervals.ipynb OUTPUT_DIRECTORY
"""

import argparse
import io
import sys
from pathlib import Path
from typing import Any

from jupyter_book.sphinx import build_sphinx
from PIL import Image
from playwright.sync_api import Page

from tools import chromium
from tools.notebooks import BOOK, ROOT

SLICE = 1800  # pixels of the page's height in one picture
PHONE_COLUMNS = 4  # phone slices are narrow, so a picture holds several side by side


def build_preview(source: Path, directory: Path, **overrides: Any) -> Path:
    """Build a site whose only page is ``source``, and return that page's file."""
    name = source.resolve().relative_to(ROOT)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "_toc.yml").write_text(f"root: {name.with_suffix('').as_posix()}\n")
    settings = {
        "external_toc_path": str(directory / "_toc.yml"),
        "external_toc_exclude_missing": True,
        "suppress_warnings": ["myst.xref_missing"],  # links to the pages left out
        "viewcode_follow_imported_members": name.stem == "api",
        "latex_individualpages": False,
    }
    failure = build_sphinx(
        ROOT,
        directory / "html",
        doctreedir=directory / "doctrees",
        path_config=ROOT / "_config.yml",
        noconfig=True,
        confoverrides=settings | overrides,
        freshenv=True,
        quiet=True,
    )
    if failure:
        raise SystemExit(f"The page could not be built: {failure}")
    return directory / "html" / name.with_suffix(".html")


def take_screenshots(page: Page, columns: int, stem: Path) -> None:
    """Save the whole page, from top to bottom, as numbered pictures."""
    width, height = page.evaluate("[innerWidth, document.documentElement.scrollHeight]")
    for number, start in enumerate(range(0, height, SLICE * columns), start=1):
        sheet = Image.new("RGB", (columns * (width + 12) - 12, SLICE), "gray")
        for column, top in enumerate(range(start, height, SLICE)[:columns]):
            shot = page.screenshot(
                full_page=True, clip={"x": 0, "y": top, "width": width, "height": SLICE}
            )
            sheet.paste(Image.open(io.BytesIO(shot)), (column * (width + 12), 0))
        sheet.save(f"{stem}-{number:02}.png")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.preview", description=__doc__)
    parser.add_argument("page", type=Path, help="a notebook or Markdown file in book/")
    parser.add_argument("directory", type=Path, help="where to put the page and its pictures")
    parser.add_argument("--dark", action="store_true", help="use the dark theme")
    options = parser.parse_args()
    if not options.page.is_file() or options.page.resolve().parent != BOOK:
        parser.error(f"expected a page in {BOOK}, received {options.page}")
    directory = options.directory.resolve()
    built = build_preview(options.page, directory)

    with chromium.launch() as browser:
        page = browser.new_page(offline=True, color_scheme="dark" if options.dark else "light")
        chromium.load(page, built)
        chromium.open_solutions(page)
        for error in page.locator("[data-mjx-error]").all():
            print("bad formula:", error.get_attribute("data-mjx-error"), file=sys.stderr)
        for name, width, columns in [("desktop", 1280, 1), ("phone", 375, PHONE_COLUMNS)]:
            for old in directory.glob(f"{name}-[0-9][0-9].png"):
                old.unlink()
            page.set_viewport_size({"width": width, "height": 900})
            take_screenshots(page, columns, directory / name)
    print(f"{built} ({built.stat().st_size / 1e6:.2f} MB; the limit is 2)")
    print(*sorted(directory.glob("*.png")), sep="\n")


if __name__ == "__main__":
    main()
