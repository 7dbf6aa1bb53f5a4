"""Join the built site's pages into one document, and print it with Chromium."""

import html
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import BeautifulSoup
from playwright.sync_api import Browser, Page
from pypdf import PdfReader

from tools import chromium

PAGE_DIRECTORY = chromium.SITE / "book"
STYLESHEET = Path(__file__).with_name("print.css")
TEXT_WIDTH_PIXELS = 642  # A4 less print.css's margins
SCREEN_ONLY_SELECTOR = "script, .headerlink, .run-this-page, .toctree-wrapper, .viewcode-link"
PLOTTING_CODE_SELECTOR = ".cell:has(.figure-caption) details.hide"
HTML_TEMPLATE = """<!DOCTYPE html>
<html lang="en" data-theme="light">
<head><meta charset="utf-8"><title>{title}</title>{head}<style>{style}</style></head>
<body class="bd-content bd-article-container">
<div class="cover"><img src="../_static/logo.svg" alt=""><p class="title">{title}</p>{licence}</div>
<article class="bd-article contents"><h1>Contents</h1>{contents}</article>
{articles}
</body></html>"""

# A formula cannot scroll on paper, so one that is too wide is scaled to fit.
SCALE_FORMULAS_SCRIPT = """() => {
    const overflowing = [...document.querySelectorAll("div.math")]
        .map((box) => [box, box.clientWidth / box.scrollWidth])
        .filter(([box, ratio]) => ratio < 1);
    for (const [box, ratio] of overflowing) box.style.fontSize = `${98 * ratio}%`;
}"""
FILL_CONTENTS_SCRIPT = """(pageNumbers) => {
    for (const link of document.querySelectorAll(".contents a"))
        link.lastChild.textContent = pageNumbers[link.hash.slice(1)];
}"""


def _parse_page(name: str) -> BeautifulSoup:
    """Parse the built page ``name``, given without its extension."""
    return BeautifulSoup(
        (PAGE_DIRECTORY / f"{name}.html").read_text(encoding="utf-8"), "html.parser"
    )


def _render_article(name: str) -> str:
    """Return a page's body as HTML, with its ids and links rewritten for the joined document."""
    (article,) = _parse_page(name).select("article.bd-article")
    omitted_selector = f"{SCREEN_ONLY_SELECTOR}, {PLOTTING_CODE_SELECTOR}, details.hide > summary"
    for element in article.select(omitted_selector):
        element.extract()
    for folded_code in article.select("details.hide"):
        folded_code.unwrap()
    for details in article.select("details"):
        details["open"] = ""
    for number in article.select("h1 .chapter-number"):
        number.append(" ")  # print.css preserves this space, which the bookmark needs
    for element in article.select("[id]"):
        element["id"] = f"{name}--{element['id']}"
    for link in article.select("a[href]:not([href*=':'])"):
        file, _, anchor = str(link["href"]).partition("#")
        if file.startswith(".."):  # pictures, downloads and source code
            link.unwrap()
        else:
            link["href"] = "#" + "--".join(filter(None, [Path(file).stem or name, anchor]))
    article["id"] = name
    return str(article)


def _render_footer_css(name: str, title: str) -> str:
    """Return CSS that puts ``title`` in the footer of each printed page of article ``name``."""
    css_string = json.dumps(title, ensure_ascii=False)
    return (
        f'article[id="{name}"] {{ page: of-{name}; }}'
        f"@page of-{name} {{ @bottom-left {{ content: {css_string}; }} }}"
    )


def _render_book() -> str:
    """Return the whole book as HTML, in the order of the site's navigation."""
    home = _parse_page("index")
    names, contents, footers = [], [], []
    for item in home.select("nav.bd-links p.caption, nav.bd-links li.toctree-l1 > a"):
        if item.name == "p":
            contents.append(f'<p class="part">{html.escape(item.get_text())}</p>')
        else:
            name = "index" if item["href"] == "#" else Path(str(item["href"])).stem
            names.append(name)
            title = item.decode_contents()
            contents.append(f'<a href="#{name}"><span>{title}</span><span>0</span></a>')
            footers.append(_render_footer_css(name, item.get_text()))
    # A page loads MathJax only if it has formulas, as every chapter has.
    chapter = _parse_page(next(name for name in names if name[0].isdigit()))
    scripts = [tag for tag in chapter.select("head script") if "MathJax" in tag.get_text()]
    head = [*chapter.select("link[rel=stylesheet]"), *scripts, *chapter.select("[src*=tex-svg]")]
    return HTML_TEMPLATE.format(
        title=home.select(".logo__title")[0].get_text(),
        licence=home.select(".extra_footer")[0],
        head="".join(map(str, head)),
        style=STYLESHEET.read_text(encoding="utf-8") + "".join(footers),
        contents="".join(contents),
        articles="\n".join(map(_render_article, names)),
    )


@contextmanager
def open_book(browser: Browser) -> Iterator[Page]:
    """Yield a browser page that holds the whole book, at the width of the printed text."""
    html_path = PAGE_DIRECTORY / "_print.html"  # so that relative URLs resolve
    html_path.write_text(_render_book(), encoding="utf-8")
    page = browser.new_page(offline=True, viewport={"width": TEXT_WIDTH_PIXELS, "height": 900})
    try:
        page.emulate_media(media="print")
        chromium.load(page, html_path)
        page.evaluate(SCALE_FORMULAS_SCRIPT)
        yield page
    finally:
        page.close()
        html_path.unlink()


def write_book(path: Path) -> None:
    """Print the book to ``path``. A draft is printed first, for the contents' page numbers."""
    with chromium.launch() as browser, open_book(browser) as page:
        draft = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True)))
        page_numbers = {
            name.lstrip("/"): (draft.get_destination_page_number(destination) or 0) + 1
            for name, destination in draft.named_destinations.items()
        }
        page.evaluate(FILL_CONTENTS_SCRIPT, page_numbers)
        page.pdf(
            path=path, prefer_css_page_size=True, print_background=True, outline=True, tagged=True
        )
