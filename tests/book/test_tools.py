"""The refresher, the recipe check, the site's cache and its markup, on small notebooks."""

import pytest
from nbformat import v4

from mlebook.selfcheck import make_key
from tools import folding, notebooks, recipe, refresh
from tools.course.archives import read_pages as kit_pages
from tools.course.archives import unlink_missing
from tools.site import cache, pages, reference

KEY = make_key(2, tolerance=0)


def text(source, *tags):
    return v4.new_markdown_cell(source, metadata={"tags": list(tags)})


def code(source, *tags, **options):
    return v4.new_code_cell(source, metadata={"tags": list(tags)}, **options)


def store(path, *cells):
    notebooks.write(v4.new_notebook(cells=list(cells)), path)
    return path


def test_refresh_formats_folds_strips_and_then_changes_nothing(tmp_path):
    path = store(
        tmp_path / "page.ipynb",
        code("import warnings\nwarnings.warn('careful')"),
        text("**Exercise. Add.** Set `total`.", "exercise"),
        code("total = None", "answer"),
        code(f"from mlebook import check\ncheck(total, {KEY!r})", "check"),
        text("It is two.\n\n```python\ntotal=1+1\nprint(total)\n```", "solution"),
        code("from IPython.display import HTML\nHTML('<b>2</b>')"),
    )
    assert refresh.refresh_page(path) == []
    first = path.read_bytes()
    warning, _, _, check, solution, rich = notebooks.read(path).cells
    assert '"careful"' in warning.source
    assert warning.outputs[0].text == "UserWarning: careful\n"
    assert check.metadata.jupyter.source_hidden
    assert check.outputs == []
    assert solution.cell_type == "markdown"
    assert solution.source.startswith("<details>")
    assert "total = 1 + 1\nprint(total)\n```\n\n```text\n2\n```" in solution.source
    assert list(rich.outputs[0].data) == ["text/plain"]
    for execute in (True, False):
        refresh.refresh_page(path, execute=execute)
        assert path.read_bytes() == first

    path.write_bytes(first.replace(b"1 + 1", b"1 + 2"))
    with pytest.raises(folding.SolutionError, match="fails its check: Not quite"):
        refresh.refresh_page(path)


def test_numbers_and_links_follow_their_targets(tmp_path):
    equation = '<a id="eq-{}"></a>\n\n$$x = 1$$'.format
    path = store(
        tmp_path / "07-page.ipynb",
        text("# Title\n\n[](#eq-b), [](#exercise-7-1), [](#theorem-t)\n\n## Old Name"),
        text(equation("b")),
        text('> <a id="theorem-t"></a>**Theorem (Wilks).** True.'),
        text("**Exercise. First.**", "exercise"),
    )
    refresh.refresh_page(path, execute=False)
    other = store(
        tmp_path / "other.ipynb",
        text("By [(7.1)](07-page.ipynb#eq-b) [in](07-page.ipynb#old-name)."),
    )
    notebook = notebooks.read(path)
    notebook.cells[0].source = notebook.cells[0].source.replace("Old Name", "New Name")
    notebook.cells[1:1] = [text(equation("a")), text("**Exercise. New.**", "exercise")]
    notebooks.write(notebook, path)
    for page in (path, other):
        refresh.refresh_page(page, execute=False)

    opening, _, _, second_equation, theorem, exercise = notebooks.read(path).cells
    assert opening.source.split("\n\n") == [
        "# Title",
        "*Reading time: about 5 minutes, without the exercises.*",
        "[equation (7.2)](#eq-b), [Exercise 7.2](#exercise-7-2), [Theorem 7.1](#theorem-t)",
        '<a id="old-name"></a>',
        '<a id="new-name"></a>',
        "## New Name",
    ]
    assert second_equation.source.endswith(r"$$x = 1 \tag{7.2}$$")
    assert "**Theorem 7.1 (Wilks).**" in theorem.source
    assert exercise.source == '<a id="exercise-7-2"></a>**Exercise 7.2. First.**'
    assert (
        notebooks.read(other).cells[0].source
        == "By [(7.2)](07-page.ipynb#eq-b) [in](07-page.ipynb#New-Name)."
    )


CAPTION = '<a id="figure-7-1"></a>**Figure 7.1.** Sliders.'
CHOICE = "<details>\n<summary>A</summary>\n\n**Correct.** Yes.\n\n</details>\n\n"
FIGURE = v4.new_output("display_data", {"text/plain": "<Figure size 1x1>", "image/png": ""})


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ([text("```{note}\nRaw\n```")], "directive"),
        ([text("[gone](gone.ipynb)")], "no such file"),
        ([text("# Here\n\n[there](#there)")], "no such heading"),
        ([code("1", outputs=[FIGURE])], 'no "alt"'),
        ([code("1", outputs=[FIGURE])], "other than text"),
        ([text("Do it.", "exercise")], "tagged"),
        ([text("Do it.", "exercise"), code("x", "answer"), code("x", "solution")], "tagged"),
        ([text("Thin.")], "has 0 explorers"),
        ([text("Thin.")], "must end with the sections"),
        ([text("Thin.")], "links no term"),
        ([code("1", outputs=[FIGURE])], "needs a caption"),
        ([code("1"), text("**Figure.** Nothing.")], "draws nothing"),
        ([code("1", "check", outputs=[v4.new_output("stream", text="Correct.")])], "verdict"),
        ([code("1", outputs=[v4.new_output("stream", text="<Explorer: p>")])], "folded Answers"),
        ([text("## Cramér–Rao")], "cannot link to"),
        ([text("See exercise 3.")], "without a link"),
        ([text(r"$$x \tag{1}$$")], "eq-NAME"),
        ([text("**Theorem.** True.")], "theorem-NAME"),
        ([text("> $$x\n> = 1$$")], "several lines"),
        ([text("<details><summary>A</summary>B</details>")], "blank line"),
        ([text("**Concept question.** Why?\n\n" + 2 * CHOICE)], "one choice"),
        ([text('<a id="a"></a> <a id="a"></a>')], "2 anchors"),
    ],
)
def test_the_recipe_check_names_each_fault(tmp_path, cells, complaint):
    assert complaint in "\n".join(recipe.find_problems(store(tmp_path / "01-page.ipynb", *cells)))


def test_the_site_reruns_a_notebook_only_for_new_code_or_a_changed_library(tmp_path, monkeypatch):
    library = tmp_path / "library"
    library.mkdir()
    monkeypatch.setattr(cache, "LIBRARY", library)
    monkeypatch.setattr(cache, "CACHE_DIRECTORY", tmp_path / "cache")
    one, two = (store(tmp_path / f"{n}.ipynb", code(f"print({n})")) for n in (1, 2))
    assert cache.update([one, two]) == [one, two]

    store(one, text("New prose."), code("print(1)"))
    store(two, code("print(3)"))
    assert cache.update([one, two]) == [two]
    assert cache.read_executed(one).cells[0].source == "New prose."
    assert cache.read_executed(two).cells[0].outputs[0].text == "3\n"

    (library / "data.csv").write_text("y\n1\n")
    assert cache.update([one]) == [one]


def test_alt_text_stays_text(tmp_path):
    frame = '<div class="mle-explorer-frame" role="img" aria-label="default"></div>'
    cell = code("", outputs=[v4.new_output("display_data", {"text/html": frame})])
    cell.metadata.update(alt='"a" < b')
    notebook = v4.new_notebook(cells=[text("# Title"), cell, text(CAPTION)])
    picture, caption = (
        pages.convert_notebook(notebook, tmp_path / "07-x.ipynb", "").cells[2].outputs
    )
    assert picture.data["text/html"].endswith('role="img" aria-label="&quot;a&quot; &lt; b"></div>')
    assert "**Figure 7.1.** Sliders." in caption.data["text/markdown"]


def test_the_bibliography_is_in_plain_unicode():
    assert "(cramer1946)=\nCramér, H. (1946). *Mathematical" in reference.format_bibliography()


def test_the_kit_s_api_page_shows_how_to_call_things():
    api = kit_pages(solutions=False)["api.md"]
    assert "\ninterval(name, level=0.95, method=None)\n" in api
    assert "_solution" not in api


def test_the_kit_has_the_data_credits_and_the_bibliography():
    texts = kit_pages(solutions=False)
    assert "**Source.** Bliss (1935)" in texts["datasets.md"]
    assert '<a id="cramer1946"></a>Cramér' in texts["bibliography.md"]


def test_only_links_out_of_the_kit_are_removed():
    kept = "[a](a.md#x) [b](https://doi.org/1) `f[0](x)` $g[1](y)$ "
    assert unlink_missing(kept + "[c](../docs/c.md)", ["a.md"]) == kept + "c"
