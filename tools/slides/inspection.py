"""Open a built deck in Chromium, and detect layout and formula errors."""

from pathlib import Path

from playwright.sync_api import Page

SLIDE_SELECTOR = ".slides section:not(:has(section))"
FIND_ERRORS = r"""(selector) => [...document.querySelectorAll(selector)].flatMap((slide, index) => {
    const errors = [];
    // Hidden slides have no layout. Fragments occupy their space even before they are shown.
    const ancestors = [slide, slide.parentElement];
    ancestors.forEach((element) => element.classList.add("measured"));
    const excess = {
        height: slide.scrollHeight - Reveal.getConfig().height,
        width: Math.max(...[slide, ...slide.querySelectorAll("pre, div.math")]
            .map((element) => element.scrollWidth - element.clientWidth)),
    };
    ancestors.forEach((element) => element.classList.remove("measured"));
    for (const [dimension, pixels] of Object.entries(excess))
        if (pixels > 1) errors.push(`overflows in ${dimension} by ${pixels} px`);
    for (const error of slide.querySelectorAll("[data-mjx-error]"))
        errors.push(`formula error: ${error.dataset.mjxError}`);
    const copy = slide.cloneNode(true);
    copy.querySelectorAll("mjx-container, pre, code, script").forEach((node) => node.remove());
    const unrendered = copy.textContent.match(/(\$|\\[(\[a-zA-Z]|\{\{).{0,40}/);
    if (unrendered) errors.push(`unrendered formula or reference: ${unrendered[0]}`);
    const title = slide.querySelector("h1, h2, h3").textContent;
    return errors.map((error) => `slide ${index + 1} (${title}): ${error}`);
})"""


def open_deck(page: Page, path: Path, query: str = "") -> None:
    """Open a deck, and wait for reveal.js, MathJax and the fonts."""
    page.goto(path.resolve().as_uri() + query)
    page.wait_for_function("Reveal.isReady()")
    page.evaluate(
        """async () => {
            await window.MathJax?.startup?.promise;
            await Promise.all([...document.fonts].map((font) => font.load()));
        }"""
    )


def find_slide_errors(page: Page) -> list[str]:
    """Return a message for each overflowing slide and each unrendered or invalid formula."""
    return list(page.evaluate(FIND_ERRORS, SLIDE_SELECTOR))
