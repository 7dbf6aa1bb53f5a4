"""The built site, opened from the disk as a reader would."""

import importlib
import re

import pytest
from axe_playwright_python.sync_playwright import Axe

from tools import chromium, notebooks, preview, recipe
from tools.site.reference import collect_public_names

pytestmark = pytest.mark.browser

PAGES = chromium.SITE / "book"
SOURCES = sorted(path for path in notebooks.BOOK.iterdir() if path.suffix in (".md", ".ipynb"))
CHAPTER = notebooks.BOOK / "01-probability-and-likelihood.ipynb"

UNDRAWN_FORMULAS = r"""() => {
    const article = document.querySelector("article").cloneNode(true);
    const undrawn = [...article.querySelectorAll(".math")].filter((m) => !m.querySelector("svg"));
    const errors = [...article.querySelectorAll("[data-mjx-error]")].map((e) => e.dataset.mjxError);
    article.querySelectorAll("pre, code, script, style, .math").forEach((e) => e.remove());
    const raw = article.textContent.match(/\$\$.{0,30}|\$[^\s$][^$\n]*[^\s$]\$|\\[a-z]+\{.{0,30}/g);
    return [...undrawn.map((m) => m.textContent), ...errors, ...(raw ?? [])];
}"""

# Anything past the right edge must be inside a box, within the article, that scrolls.
CUT_OFF = """() => {
    const scrolls = (e) => !e.matches("article")
        && (/auto|scroll/.test(getComputedStyle(e).overflowX) || scrolls(e.parentElement));
    return [...document.querySelectorAll("article, article :not(mjx-container *)")]
        .filter((e) => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth + 1)
        .filter((e) => e.matches("article") || !scrolls(e.parentElement))
        .map((e) => e.outerHTML.slice(0, 120));
}"""


def serious_violations(page, rules=None):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    options = {"resultTypes": ["violations"], "preload": False}
    if rules:
        options["runOnly"] = rules
    results = Axe().run(page, context={"exclude": ["mjx-container"]}, options=options).response
    return [
        f"{violation['id']}: {node['html'][:120]} {node['failureSummary'][:250]}"
        for violation in results["violations"]
        for node in violation["nodes"][:3]
        if violation["impact"] in ("serious", "critical")
    ]


def assert_accessible(page):
    """Check every rule in the light theme, then those that the theme and the width affect."""
    assert serious_violations(page) == []
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("document.documentElement.dataset.theme === 'dark'")
    assert serious_violations(page, ["color-contrast", "link-in-text-block"]) == []
    page.set_viewport_size({"width": 375, "height": 700})
    assert serious_violations(page, ["scrollable-region-focusable", "button-name"]) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate(CUT_OFF) == []


def assert_sliders_move(explorer):
    picture = explorer.locator(".mle-explorer-frame")
    assert explorer.get_by_role("slider").count() > 0
    for slider in explorer.get_by_role("slider").all():
        start, seen = slider.input_value(), {picture.inner_html()}
        for key in ("Home", "End"):
            slider.press(key)
            seen.add(picture.inner_html())
            assert picture.locator("img").evaluate("i => i.decode().then(() => i.naturalWidth)")
        assert len(seen) > 1, f"{slider.get_attribute('aria-label')} does not change the picture"
        slider.fill(start)


def assert_shows_notebook(page, source):
    notebook = notebooks.read(source)
    described = [cell for cell in notebook.cells if "alt" in cell.metadata]
    alts = page.locator("article .cell_output :is(img:not([alt='']), [role=img]:not(svg))")
    shown = alts.evaluate_all("all => all.map((e) => e.alt ?? e.ariaLabel)")
    assert len(shown) == page.locator(".figure-caption").count() == len(described)
    assert all(text[:20] == cell.metadata.alt[:20] for text, cell in zip(shown, described))

    folded = page.locator(".exercise > details.solution:not([open])")
    assert folded.count() == len(recipe.list_exercises(notebook))

    explorers = page.locator(".mle-explorer").all()
    assert len(explorers) == sum(map(recipe.is_explorer, notebook.cells))
    chromium.open_solutions(page)
    for explorer in explorers:
        assert_sliders_move(explorer)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_page(page, source):
    """Loading is most of the cost, so one visit checks everything about a page."""
    built = PAGES / f"{source.stem}.html"
    assert built.stat().st_size < 2_000_000
    chromium.load(page, built)
    assert page.evaluate(UNDRAWN_FORMULAS) == []
    if source.suffix == ".ipynb":
        assert_shows_notebook(page, source)
    assert_accessible(page)


def test_search_finds_a_chapter(page):
    chromium.load(page, PAGES / "index.html")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("searchbox").fill("binomial")
    page.keyboard.press("Enter")
    page.wait_for_url("**/search.html?q=binomial")
    assert_accessible(page)
    page.locator(f"#search-results a[href*='{CHAPTER.stem}']").first.click()
    page.wait_for_url(f"**/{CHAPTER.stem}.html*")


def test_the_front_door_leads_to_a_list_of_every_page(page):
    page.goto((chromium.SITE / "index.html").as_uri())
    page.wait_for_url("**/book/index.html")
    listed = page.locator("nav.bd-links a").evaluate_all("all => all.map((a) => a.pathname)")
    assert {path.rpartition("/")[2] for path in listed} == {f"{s.stem}.html" for s in SOURCES}


def test_the_menu_opens_on_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    chromium.load(page, PAGES / "index.html")
    page.locator("button.primary-toggle:visible").click()
    page.locator(f"nav.bd-links a[href*='{CHAPTER.stem}']").click()
    page.wait_for_url(f"**/{CHAPTER.stem}.html")


def test_numbers_line_up_under_their_headings(page):
    chromium.load(page, PAGES / "getting-started.html")
    cells = page.locator(".cell_output :is(td, thead th:not(:first-child))")
    sides = cells.evaluate_all("all => all.map((e) => getComputedStyle(e).textAlign)")
    assert set(sides) == {"right"}


def test_a_full_line_of_code_fits_on_a_laptop(page):
    chromium.load(page, PAGES / f"{CHAPTER.stem}.html")
    code = page.locator(".cell_input pre").first
    code.evaluate("(e) => e.textContent = 'x'.repeat(100)")
    assert code.evaluate("(e) => e.scrollWidth <= e.clientWidth")


def test_the_download_is_the_committed_notebook(page):
    chromium.load(page, PAGES / f"{CHAPTER.stem}.html")
    links = page.locator(".run-this-page a, a.btn-download-source-button").all()
    assert len(links) == 2
    for link in links:
        assert (PAGES / link.get_attribute("href")).read_bytes() == CHAPTER.read_bytes()


def test_the_api_reference_lists_every_public_name_with_its_source(page):
    chromium.load(page, PAGES / "api.html")
    linked = page.locator("dt:has(.viewcode-link)").evaluate_all("all => all.map((dt) => dt.id)")
    for module in ("mlebook", "mlebook.plot", "mlebook.datasets"):
        names = collect_public_names(importlib.import_module(module))
        assert {f"{module}.{name}" for name in names if callable(names[name])} <= set(linked)
    text = page.locator("article").inner_text()
    assert "#0072B2" in text and "Create a new string" not in text and "_solution" not in text
    page.locator(".viewcode-link").first.click()
    # Loading the page again would cancel any request that is still under way.
    page.wait_for_url("**/_modules/**", wait_until="networkidle")
    chromium.load(page, chromium.SITE / re.search(r"_modules/[^#]*", page.url)[0])
    assert_accessible(page)


@pytest.mark.parametrize("repository", ["", "https://github.com/owner/name"])
def test_launch_buttons_appear_only_with_a_repository(tmp_path, repository):
    options = {"html_theme_options": {"repository_url": repository}}
    text = preview.build_preview(notebooks.BOOK / "index.ipynb", tmp_path, **options).read_text(
        "utf-8"
    )
    for address in ("mybinder.org/v2/gh/", "colab.research.google.com/github/"):
        assert (address in text) == (f"{address}owner/name/" in text) == bool(repository)
    colab_copy = tmp_path / "colab/book/index.ipynb"
    assert colab_copy.exists() == ("/blob/colab/book/index.ipynb" in text) == bool(repository)
    if repository:
        assert f"git+{repository}@main" in notebooks.read(colab_copy).cells[1].source
