"""The built decks work offline, by keyboard and on paper."""

import io

import pytest
from pypdf import PdfReader

from tools import chromium, notebooks
from tools.slides import decks
from tools.slides.inspection import SLIDE_SELECTOR, find_slide_errors, open_deck

pytestmark = pytest.mark.browser

FIRST_DECK = chromium.SITE / "slides" / "week-01.html"
GO_TO_SLIDE = "(element) => Reveal.slide(Reveal.getIndices(element.closest('section')).h)"


def assert_slider_works(page, explorer):
    explorer.evaluate(GO_TO_SLIDE)
    page.evaluate("while (Reveal.nextFragment());")
    slider, image = explorer.locator("input").first, explorer.locator("img")
    initial_source = image.get_attribute("src")
    box = slider.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] / 2, middle)
    page.mouse.down()
    sources = {initial_source}
    for offset in (1, box["width"] - 1):
        page.mouse.move(box["x"] + offset, middle)
        sources.add(image.get_attribute("src"))
    page.mouse.up()
    assert len(sources) > 1
    slide_index = page.evaluate("Reveal.getIndices().h")
    page.keyboard.press("ArrowRight")
    assert page.evaluate("Reveal.getIndices().h") == slide_index + 1


@pytest.mark.parametrize("source", decks.find_decks(), ids=lambda path: path.stem)
def test_deck(page, source):
    open_deck(page, FIRST_DECK.with_stem(source.stem))
    assert find_slide_errors(page) == []
    assert page.locator("mjx-container svg").count() > 0
    slide_count = page.locator(SLIDE_SELECTOR).count()
    assert page.locator("section > aside.notes:last-child:has(p)").count() == slide_count
    assert page.locator(".book-figure > img[alt=''], [role=img][aria-label='']").count() == 0
    for explorer in page.locator(".mle-explorer").all()[:1]:
        assert_slider_works(page, explorer)
    for chapter in decks.parse_chapters(source.read_text("utf-8")):
        (path,) = notebooks.BOOK.glob(f"{chapter:02}-*.ipynb")
        html = (chromium.SITE / "book" / f"{path.stem}.html").read_text("utf-8")
        assert f'href="../slides/{source.stem}.html"' in html


def test_remote_key_advances_while_a_slider_has_focus(page):
    open_deck(page, FIRST_DECK)
    slider = page.locator(".mle-explorer input").first
    slider.evaluate(GO_TO_SLIDE)
    initial_value = slider.input_value()
    slider.press("PageDown")
    assert page.locator("section.present > .fragment.visible").count() == 1
    assert slider.input_value() == initial_value


def test_overflow_and_invalid_formulas_are_detected(page):
    open_deck(page, FIRST_DECK)
    page.locator(SLIDE_SELECTOR).last.evaluate(
        r"""(slide) => {
            slide.innerHTML += `<p style="height: 720px">$x \\(\\mistyped\\)</p>`;
            slide.innerHTML += `<pre>${"x".repeat(200)}</pre>`;
            return MathJax.typesetPromise([slide]);
        }"""
    )
    errors = "\n".join(find_slide_errors(page))
    for expected in ("in height", "in width", "formula error", "unrendered formula"):
        assert expected in errors


def test_printing_gives_one_page_per_slide(page):
    open_deck(page, FIRST_DECK, "?print-pdf")
    page.wait_for_selector(".pdf-page")
    pdf = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True)))
    assert len(pdf.pages) == page.locator(".slides :is(h1, h2)").count()
