"""Print the model project and the exam to PDF, with Chromium and the site's MathJax."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter

from tools import chromium, notebooks
from tools.notebooks import ROOT, Notebook

SOURCES = sorted(
    path
    for name in ("project", "exam")
    for path in (ROOT / "course" / name).glob("*")
    if path.suffix in (".md", ".ipynb")
)
MATHJAX = chromium.SITE / "_static" / "tex-svg-full.js"
STYLESHEET = Path(__file__).with_name("handout.css")
HTML_TEMPLATE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>{style}</style>
<script>
MathJax = {{tex: {{inlineMath: [["$", "$"]], packages: {{"[-]": ["noundefined"]}}}}}}
</script>
<script src="{mathjax}"></script></head><body>{body}</body></html>"""


def load_notebook(source: Path) -> Notebook:
    """Return a notebook with newly computed outputs, or a Markdown file as a one-cell notebook."""
    if source.suffix == ".md":
        cell = nbformat.v4.new_markdown_cell(source.read_text("utf-8"))
        return nbformat.v4.new_notebook(cells=[cell])
    notebook = notebooks.read(source)
    notebooks.execute(notebook)
    return notebook


def render_html(notebook: Notebook, title: str) -> str:
    """Return ``notebook`` as an HTML document."""
    exporter = HTMLExporter(template_name="basic", exclude_anchor_links=True)
    body, _ = exporter.from_notebook_node(notebook)
    style = STYLESHEET.read_text("utf-8")
    return HTML_TEMPLATE.format(title=title, style=style, mathjax=MATHJAX.as_uri(), body=body)


def write_handouts(output_directory: Path) -> Iterator[Path]:
    """Write and yield a PDF for each source. A notebook is also written beside its PDF."""
    with chromium.launch() as browser, tempfile.TemporaryDirectory() as directory:
        page = browser.new_page(offline=True)
        for source in SOURCES:
            path = output_directory / source.parent.name / f"{source.stem}.pdf"
            path.parent.mkdir(parents=True, exist_ok=True)
            html_path = Path(directory, f"{source.stem}.html")
            notebook = load_notebook(source)
            html_path.write_text(render_html(notebook, source.stem), encoding="utf-8")
            chromium.load(page, html_path)
            if errors := page.locator("[data-mjx-error]").all_text_contents():
                raise ValueError(f"{source} has invalid formulas: {errors}")
            page.pdf(path=path, prefer_css_page_size=True, print_background=True)
            if source.suffix == ".ipynb":
                notebooks.write(notebook, path.with_suffix(".ipynb"))
            yield path
