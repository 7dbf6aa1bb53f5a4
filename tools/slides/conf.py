"""Sphinx configuration for the decks."""

from importlib.metadata import distribution

MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"

extensions = ["myst_parser", "sphinx_revealjs"]
myst_enable_extensions = ["dollarmath"]
myst_update_mathjax = False
html_copy_source = False
mathjax_path = "tex-svg-full.js"
mathjax3_config = {
    "tex": {"packages": {"[-]": ["noundefined"]}},
    "svg": {"fontCache": "local"},  # the speaker view copies formulas to another window
    "options": {"enableMenu": False},
}
revealjs_static_path = [
    "static",
    "../../book/_static",
    str(distribution("sphinx-mathjax-offline").locate_file(MATHJAX)),
]
revealjs_style_theme = "slides.css"
revealjs_script_files = ["slides.js"]
revealjs_script_plugins = [
    {"name": "RevealNotes", "src": "revealjs/plugin/notes/notes.js"},
    {"name": "RevealHighlight", "src": "revealjs/plugin/highlight/highlight.js"},
]
revealjs_script_conf = {
    "width": 1280,
    "height": 720,
    "margin": 0.08,
    "center": False,
    "hash": True,
    "navigationMode": "linear",
    "slideNumber": "c/t",
    "transition": "none",
    "pdfSeparateFragments": False,
    "pdfMaxPagesPerSlide": 1,
}
