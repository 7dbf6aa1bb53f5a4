"""Write copies of the notebooks that install the library, and point the Colab buttons at them.

Colab opens notebooks from GitHub only, so the Pages workflow pushes the copies to a branch.
"""

from pathlib import Path
from typing import Any

from nbformat import v4
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

from tools import notebooks
from tools.notebooks import Notebook

COLAB_BRANCH = "colab"


def add_install_cell(notebook: Notebook, repository_url: str, branch: str) -> Notebook:
    """Insert, after the opening cell, a cell that installs the library from ``branch``."""
    source = (
        "# Install the book's library. Colab needs this once in each new runtime.\n"
        f"%pip install --quiet git+{repository_url}@{branch}"
    )
    notebook.cells.insert(1, v4.new_code_cell(source, id="install-mlebook"))
    return notebook


def write_notebooks(app: Sphinx, error: Exception | None) -> None:
    """Write the copies to the directory ``colab``, beside the site's output directory."""
    options = app.config.html_theme_options
    if error is not None or not options["repository_url"]:
        return
    repository = options["repository_url"], options.get("repository_branch") or "main"
    for source in notebooks.list_notebooks():
        target = Path(app.outdir).parent / COLAB_BRANCH / source.relative_to(notebooks.ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        notebooks.write(add_install_cell(notebooks.read(source), *repository), target)


def redirect_button(
    app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Replace the branch in the URL of the theme's Colab button."""
    for group in context.get("header_buttons", []):
        for button in group.get("buttons", [group]):
            if button.get("text") == "Colab":
                prefix = button["url"].partition("/blob/")[0]
                button["url"] = f"{prefix}/blob/{COLAB_BRANCH}/{pagename}.ipynb"


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("html-page-context", redirect_button, priority=900)
    app.connect("build-finished", write_notebooks)
    return {"parallel_read_safe": True}
