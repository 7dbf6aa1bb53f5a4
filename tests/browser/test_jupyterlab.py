"""A chapter in real JupyterLab."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from tools import notebooks, recipe

pytestmark = pytest.mark.browser

CHAPTER = notebooks.BOOK / "01-probability-and-likelihood.ipynb"
TIMEOUT_MS = 180_000
NO_NETWORK = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture
def open_page(browser, tmp_path):
    """Serve a copy of the book, and yield a function that opens one of its notebooks."""
    shutil.copytree(notebooks.BOOK, tmp_path, dirs_exist_ok=True)
    directory_variables = ["JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
    settings = tmp_path / "lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    # By default JupyterLab draws only the cells in view.
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    options = ["--no-browser", "--allow-root", "--port=0", "--expose-app-in-browser"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *NO_NETWORK],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(directory_variables, str(tmp_path)),
    )
    try:
        # The server writes this file once it has written its address.
        while not list(tmp_path.glob("jpserver-*.html")):
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(0.2)
        details = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())
        with browser.new_page() as page:
            page.set_default_timeout(TIMEOUT_MS)

            def open_notebook(name):
                page.goto(f"{details['url']}lab/tree/{name}?token={details['token']}")
                page.locator(".jp-MarkdownCell h1").wait_for()
                return page

            yield open_notebook
    finally:
        server.terminate()
        server.wait()


def run_all_cells(page):
    # Until a kernel is attached, "Run all" only clears the outputs.
    kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
    page.evaluate(f"{kernel}.info")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")


def test_run_all_judges_only_the_answers_of_the_reader(open_page, tmp_path):
    path = tmp_path / "02-log-likelihood-and-score.ipynb"
    notebook = notebooks.read(path)
    answers = [cell for cell in notebook.cells if "answer" in notebooks.get_tags(cell)]
    answers[0].source = answers[0].source.replace("None", "5")
    notebooks.write(notebook, path)

    page = open_page(path.name)
    verdicts = page.locator(".jp-OutputArea-output", has_text=re.compile("^(Correct|Not )"))
    expect(verdicts).to_have_count(0)
    run_all_cells(page)
    expected = ["Not quite."] + ["Not answered yet."] * (len(answers) - 1)
    expect(verdicts).to_contain_text(expected, timeout=TIMEOUT_MS)
    expect(verdicts).to_have_count(len(answers))
    solution_blocks = page.locator(".jp-MarkdownCell details pre")
    assert solution_blocks.count() >= len(answers)
    assert not any(block.is_visible() for block in solution_blocks.all())


def test_a_slider_redraws_its_figure(open_page):
    page = open_page(CHAPTER.name)
    run_all_cells(page)
    pictures = page.locator("img.widget-image")
    explorer_count = sum(map(recipe.is_explorer, notebooks.read(CHAPTER).cells))
    expect(pictures).to_have_count(explorer_count, timeout=TIMEOUT_MS)
    before = pictures.first.get_attribute("src")
    page.locator(".noUi-handle").first.press("ArrowLeft")
    expect(pictures.first).not_to_have_attribute("src", before, timeout=TIMEOUT_MS)


def test_captions_and_equations_are_rendered_and_links_reach_their_targets(open_page):
    name = "07-intervals.ipynb"
    page = open_page(name)
    cells = notebooks.read(notebooks.BOOK / name).cells
    captions = page.locator(".jp-RenderedMarkdown strong", has_text=re.compile(r"^Figure 7\."))
    expect(captions).to_have_count(
        sum("alt" in cell.metadata for cell in cells), timeout=TIMEOUT_MS
    )
    expect(captions.first).to_be_visible()
    tag_count = sum(cell.source.count(r"\tag{") for cell in cells)
    expect(page.locator("mjx-labels")).to_have_count(tag_count, timeout=TIMEOUT_MS)
    expect(page.locator("mjx-merror")).to_have_count(0)

    targets = {
        "#exercise-7-3": "strong:text('Exercise 7.3.')",
        "#theorem-wilks": "blockquote strong:text('Wilks')",
        "#eq-return-level": "p:has(> [data-jupyter-id=eq-return-level]) + p mjx-container",
        "#Several-parameters": "h2:text('Several parameters')",
        "#Does-the-model-fit-at-all?": "h2:text('Does the model fit at all?')",
        "#coverage": "p > strong:text-is('Coverage.')",
        "#wilks1938": "p:has-text('Wilks, S. S.')",
    }
    for fragment, selector in targets.items():
        page.evaluate("path => { jupyterapp.commands.execute('docmanager:open', {path}) }", name)
        page.locator(".jp-MarkdownCell details").evaluate_all(
            "all => all.forEach(e => e.open = true)"
        )
        page.locator(f".jp-RenderedMarkdown a[href$='{fragment}']:visible").first.click()
        target = page.locator(".jp-MainAreaWidget:visible").locator(selector).first
        expect(target, fragment).to_be_in_viewport(timeout=30_000)
