"""Index the built pages by section and glossary term, for book/_static/search.js.

The index is a script rather than JSON, because a page opened from file:// cannot fetch.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from bs4 import BeautifulSoup, Tag
from bs4.filter import SoupStrainer
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

GLOSSARY = "book/glossary"
# Folded solutions must not appear in excerpts, and display equations do not fit in one.
EXCLUDED = "script, style, details, div.math, .headerlink, .viewcode-link, .run-this-page, nav"
PASSAGES = "p:not(tr p, .rubric), tr:not(.cell_output tr), pre:not(.cell_output pre)"


class Passage(TypedDict):
    text: str
    anchor: str
    isCode: bool


class Section(TypedDict):
    url: str
    page: str
    title: str
    passages: list[Passage]


class Term(TypedDict):
    name: str
    definition: str
    url: str


def get_text(element: Tag) -> str:
    """Return the element's text on one line, with inline formulas still in TeX delimiters."""
    return " ".join(element.get_text().split())


def parse_article(html: str) -> Tag:
    """Return a page's article, without the elements that are not indexed."""
    page = BeautifulSoup(html, "html.parser", parse_only=SoupStrainer("article"))
    article = page.select("article.bd-article")[0]
    for element in article.select(EXCLUDED):
        element.extract()
    for number in article.select("h1 .chapter-number"):
        number.string = f"Chapter {number.get_text()}:"
    for cell in article.select("td + td, th + th"):
        cell.insert(0, " · ")
    return article


def extract_sections(article: Tag, page_url: str) -> Iterator[Section]:
    """Yield each section and API entry with its own passages, removing them from ``article``."""
    page_title = get_text(article.select("h1")[0])
    # In reverse document order, each container is removed before its parent is read.
    for container in reversed(article.select("section[id], dl.py:has(> dt[id])")):
        heading = container.select("h1, h2, h3, h4, h5, h6, dt")[0]
        is_api_entry = container.name == "dl"
        identifier = str((heading if is_api_entry else container)["id"])
        passages = [
            Passage(text=text, anchor=get_anchor(element), isCode=element.name == "pre")
            for element in container.select(PASSAGES)
            if (text := get_text(element))
        ]
        title = identifier if is_api_entry else get_text(heading)
        yield Section(
            url=f"{page_url}#{identifier}", page=page_title, title=title, passages=passages
        )
        container.extract()


def get_anchor(passage: Tag) -> str:
    """Return the id of a paragraph that has its own (an exercise, a reference), or else ""."""
    anchor = passage if passage.has_attr("id") else passage.select_one("a[id]")
    return str(anchor["id"]) if anchor and passage.name == "p" else ""


def extract_terms(glossary: Tag, page_url: str) -> Iterator[Term]:
    """Yield each glossary entry with the URL of its section, removing it from ``glossary``."""
    for entry in glossary.select("section section > p:has(> strong)"):
        name = get_text(entry.select("strong")[0].extract())
        links = entry.select("a.internal[href*='.html']:not([href^='bibliography'])")
        link = next((a for a in links if get_text(a).startswith("Chapter")), None)
        link = link or next(iter(links), None)
        url = f"{page_url}#{get_anchor(entry) or 'glossary'}"
        if link:
            url = posixpath.join(posixpath.dirname(page_url), str(link["href"]))
        definition = re.sub(r"(?<=\.) Chapter \d+\.$", "", get_text(entry.extract()))
        # The final full stop is punctuation, except in an abbreviation such as i.i.d.
        yield Term(name=re.sub(r"(?<!\.\w)\.$", "", name), definition=definition, url=url)


def write_index(app: Sphinx, error: Exception | None) -> None:
    """Write the index of every page that was built."""
    if error is not None:
        return
    terms: list[Term] = []
    sections: list[Section] = []
    for docname in sorted(app.env.found_docs):
        page_url = f"{docname}.html"
        article = parse_article(Path(app.outdir, page_url).read_text(encoding="utf-8"))
        if docname == GLOSSARY:
            terms += extract_terms(article, page_url)
        sections += reversed(list(extract_sections(article, page_url)))
    index = json.dumps({"terms": terms, "sections": sections}, separators=(",", ":"))
    Path(app.outdir, "_static/search-index.js").write_text(
        f"const SEARCH_INDEX = {index};", "utf-8"
    )


def add_mathjax_settings(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Let the search page's template load MathJax as the chapters do."""
    context.update(mathjax_config=app.config.mathjax3_config, mathjax_path=app.config.mathjax_path)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("html-page-context", add_mathjax_settings)
    app.connect("build-finished", write_index)
    return {"parallel_read_safe": True}
