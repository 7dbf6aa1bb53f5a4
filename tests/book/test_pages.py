"""The committed pages keep to the book's conventions, and their prose to their results."""

import pytest

from tools import folding, notebooks, prose, recipe, refresh

each_notebook = pytest.mark.parametrize("path", notebooks.list_notebooks(), ids=lambda p: p.stem)
MARKDOWN = [
    *sorted(notebooks.BOOK.glob("*.md")),
    *sorted(notebooks.ROOT.glob("docs/*.md")),
    *sorted(notebooks.ROOT.glob("*.md")),
]


@each_notebook
def test_figures_in_prose_agree_with_results(path):
    assert prose.find_problems(folding.read_expanded(path)) == []


@each_notebook
def test_notebook_follows_the_recipe(path):
    assert recipe.find_problems(path) == []


@each_notebook
def test_notebook_markup_is_up_to_date(path):
    expected = folding.read_expanded(path)
    refresh.normalise_notebook(expected, path)
    for stored_cell, expected_cell in zip(notebooks.read(path).cells, expected.cells, strict=True):
        assert stored_cell == expected_cell, f"run: python -m tools.refresh --no-run {path}"


@pytest.mark.parametrize("path", sorted(notebooks.BOOK.glob("*.md")), ids=lambda p: p.stem)
def test_markdown_page_is_up_to_date(path):
    is_current = path.read_text(encoding="utf-8") == refresh.normalise_markdown(path)
    assert is_current, f"run: python -m tools.refresh {path}"


@pytest.mark.parametrize("path", MARKDOWN, ids=lambda p: p.stem)
def test_links_resolve(path):
    assert list(recipe.find_broken_links(path)) == []
