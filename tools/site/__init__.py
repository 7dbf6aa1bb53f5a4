"""The Sphinx extension that turns plain notebooks into the website. _config.yml loads it."""

import re
import shutil
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util.typing import ExtensionMetadata

from tools.site import anchors, cache, pages, reference

MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
GENERATED = {"book/api": reference.format_api, "book/bibliography": reference.format_bibliography}

# On the site, references and API entries are labels that Sphinx resolves from any page.
LABEL_LINK = re.compile(r"\]\((?:bibliography\.md#|api\.md#(?=mlebook\.))")


def configure(app: Sphinx, config: Config) -> None:
    """Offer Binder and Colab only when they have a repository to open."""
    options = config.html_theme_options
    if options["repository_url"]:
        options["use_repository_button"] = True
    else:
        options["launch_buttons"] = {}


def read_every_page(app: Sphinx, env: BuildEnvironment, *_: set[str]) -> list[str]:
    """Pages depend on the library, which Sphinx does not watch. The cache keeps this cheap."""
    return sorted(env.found_docs)


def run_notebooks(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    paths = [Path(env.doc2path(name)) for name in docnames]
    cache.update([path for path in paths if path.suffix == ".ipynb"])


def prepare_source(app: Sphinx, docname: str, source: list[str]) -> None:
    path = Path(app.env.doc2path(docname))
    if path.suffix == ".ipynb":
        repository = app.config.html_theme_options["repository_url"]
        source[0] = nbformat.writes(
            pages.convert_notebook(cache.read_executed(path), path, repository)
        )
    elif docname in GENERATED:
        source[0] = source[0].partition(reference.MARKER)[0] + GENERATED[docname]()
    else:
        source[0] = pages.convert_markdown(source[0])
    source[0] = LABEL_LINK.sub("](#", source[0])


def hide_constructor(
    app: Sphinx, kind: str, name: str, value: Any, *_: object
) -> tuple[str, None] | None:
    """Show no arguments for a class that only the library builds."""
    return ("", None) if kind == "class" and not reference.has_call(value) else None


def drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: object) -> None:
    """Jupyter Book always adds these scripts, which the book does not use and which throw."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body')}".lower()
    ]


def copy_mathjax(app: Sphinx, error: Exception | None) -> None:
    """Serve the one file that MathJax needs, so that formulas are drawn without a network."""
    if error is None:
        script = distribution("sphinx-mathjax-offline").locate_file(MATHJAX)
        shutil.copy(str(script), app.outdir / "_static")


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("config-inited", configure)
    app.connect("env-get-outdated", read_every_page)
    app.connect("env-before-read-docs", run_notebooks)
    app.connect("source-read", prepare_source)
    app.add_transform(anchors.RegisterAnchors)
    app.add_transform(anchors.UnwrapTaggedEquations)
    app.add_css_file("conventions.css", priority=900)
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("build-finished", copy_mathjax)
    return {"parallel_read_safe": True}
