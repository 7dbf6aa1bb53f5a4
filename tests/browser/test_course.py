"""The course kit, as make course built it."""

import re
import zipfile

import nbformat
import pytest
from pypdf import PdfReader

from tools import chromium, notebooks, recipe
from tools.course import (
    ASSIGNMENTS_DIRECTORY,
    OUTPUT_DIRECTORY,
    PDF,
    SOLUTIONS_ZIP,
    STUDENT_ZIP,
    archives,
    assignments,
    handouts,
    pdf,
)
from tools.folding import unfold
from tools.notebooks import get_tags

pytestmark = pytest.mark.browser

CHAPTERS = [path for path in notebooks.list_notebooks() if notebooks.get_chapter_number(path)]


def everything_in(archive):
    """The text of every page in a zip, with each notebook's outputs."""
    for file in zipfile.Path(archive, f"{archive.stem}/").iterdir():
        if file.suffix == ".ipynb":
            for cell in nbformat.reads(file.read_text("utf-8"), 4).cells:
                yield cell.source
                yield from map(notebooks.get_output_text, cell.get("outputs", []))
        elif file.suffix != ".whl":
            yield file.read_text("utf-8")


def test_no_solution_text_is_in_the_student_zip():
    cells = [cell for path in notebooks.list_notebooks() for cell in notebooks.read(path).cells]
    for cell in cells:
        unfold(cell)
    # A solution may repeat a line of the open text, which gives nothing away.
    open_text = [cell.source for cell in cells if "solution" not in get_tags(cell)]
    open_text += [path.read_text("utf-8") for path in notebooks.BOOK.glob("*.md")]
    open_text = "\n".join(open_text)
    secrets = {
        line.strip()
        for cell in cells
        if "solution" in get_tags(cell)
        for line in cell.source.splitlines()
        if len(line.strip()) > 15 and line.strip() not in open_text and "](" not in line
    }
    solved = "\n".join(everything_in(SOLUTIONS_ZIP))
    assert secrets and all(line in solved for line in secrets)
    # api.md is made from docstrings, whose examples may resemble a solution.
    api = zipfile.Path(STUDENT_ZIP, f"{STUDENT_ZIP.stem}/api.md").read_text("utf-8")
    unsolved = "\n".join(text for text in everything_in(STUDENT_ZIP) if text != api)
    assert [line for line in secrets if line in unsolved] == []


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_an_unanswered_notebook_survives_run_all(chapter):
    notebook = nbformat.reads(archives.read_pages(solutions=False)[chapter.name], 4)
    assert not any("solution" in get_tags(cell) or cell.get("outputs") for cell in notebook.cells)
    notebooks.execute(notebook)
    checks = [cell for cell in notebook.cells if "check" in get_tags(cell)]
    assert len(checks) == sum("check" in get_tags(cell) for cell in notebooks.read(chapter).cells)
    for cell in checks:
        assert set(notebooks.get_output_text(cell.outputs[0]).splitlines()) == {"Not answered yet."}


@pytest.mark.parametrize("archive", [STUDENT_ZIP, SOLUTIONS_ZIP], ids=lambda path: path.stem)
def test_a_zip_holds_all_that_its_pages_refer_to(archive, tmp_path):
    with zipfile.ZipFile(archive) as file:
        file.extractall(tmp_path)
    directory = tmp_path / archive.stem
    for page in [*directory.glob("*.md"), *directory.glob("*.ipynb")]:
        assert list(recipe.find_broken_links(page)) == [], page.name
    assert (
        directory / re.search(r"mlebook-\S*\.whl", (directory / "README.md").read_text())[0]
    ).exists()


def test_the_contents_give_the_page_on_which_each_chapter_starts():
    pages = PdfReader(PDF).pages
    entries = re.findall(r"(?m)^(\d+)\s*\D.*?(\d+)$", pages[1].extract_text())
    assert [int(number) for number, _ in entries] == list(
        map(notebooks.get_chapter_number, CHAPTERS)
    )
    for chapter, number in entries:
        text = "".join(pages[int(number) - 1].extract_text().split())
        assert f"CHAPTER{chapter}" in text.upper()
        assert text.startswith(number) or text.endswith(number)


def test_the_one_page_summary_is_one_page():
    reader = PdfReader(PDF)
    summary, glossary = (
        reader.get_destination_page_number(reader.named_destinations[name])
        for name in ("/summary", "/glossary")
    )
    assert glossary == summary + 1


def test_chapter_bookmarks_have_a_space_after_the_number():
    titles = [item.title for item in PdfReader(PDF).outline if not isinstance(item, list)]
    for chapter in CHAPTERS:
        heading = notebooks.read(chapter).cells[0].source.splitlines()[0].removeprefix("# ")
        assert f"{notebooks.get_chapter_number(chapter)} {heading}" in titles


def test_print_omits_only_folded_plotting_code_and_clips_nothing(browser):
    cells = [cell for chapter in CHAPTERS for cell in notebooks.read(chapter).cells]
    folded = [
        cell for cell in cells if "hide-input" in get_tags(cell) and "alt" not in cell.metadata
    ]
    with pdf.open_book(browser) as page:
        printed = "".join("".join(page.locator("pre:visible").all_text_contents()).split())
        assert folded and all("".join(cell.source.split()) in printed for cell in folded)
        assert page.locator("details:not([open])").count() == 0
        clipped = page.locator("article :is(pre, div.math, table)").evaluate_all(
            """all => all
                .filter((e) => e.scrollWidth > e.clientWidth + 1
                    || e.getBoundingClientRect().right > innerWidth + 1)
                .map((e) => `${e.closest("article").id}: ${e.textContent.slice(0, 80)}`)"""
        )
        assert clipped == []
        assert page.locator(".math:not(:has(svg))").count() == 0


@pytest.mark.parametrize("source", assignments.SOURCES, ids=lambda path: path.stem)
def test_assignment_has_four_files_and_the_student_notebook_has_no_solution(source):
    directory = ASSIGNMENTS_DIRECTORY / source.stem
    student_cells = notebooks.read(directory / source.name).cells
    assert {tag for cell in student_cells for tag in get_tags(cell)} == {"answer", "simulation"}
    assert not any(cell.get("outputs") for cell in student_cells)
    solution_cells = notebooks.read(directory / "solution.ipynb").cells
    assert any(cell.get("outputs") for cell in solution_cells if "solution" in get_tags(cell))
    assert "- 1 mark:" in (directory / "rubric.md").read_text("utf-8")
    autograder = zipfile.Path(directory / "autograder.zip")
    wheel_name = re.search(r"mlebook-\S*\.whl", (autograder / "environment.yml").read_text())[0]
    assert (autograder / wheel_name).exists()


@pytest.mark.parametrize("source", handouts.SOURCES, ids=lambda path: path.stem)
def test_handout_is_printed_without_raw_tex(source):
    pages = PdfReader(OUTPUT_DIRECTORY / source.parent.name / f"{source.stem}.pdf").pages
    text = "".join(page.extract_text() for page in pages)
    assert len(text) > 1000
    assert re.findall(r"\\(?:hat|frac|theta|ell)\b", text) == []


def test_assessments_are_in_neither_the_site_nor_the_student_zip():
    private_names = {path.stem for path in [*assignments.SOURCES, *handouts.SOURCES]}
    private_names |= {"autograder", "rubric", "solution"}
    student_files = zipfile.Path(STUDENT_ZIP, f"{STUDENT_ZIP.stem}/").iterdir()
    published = [*chromium.SITE.rglob("*"), *student_files]
    assert private_names.isdisjoint(path.name.partition(".")[0] for path in published)


def test_student_welcome_page_does_not_mention_solutions():
    notebook = nbformat.reads(archives.read_pages(solutions=False)["index.ipynb"], 4)
    assert [cell.source for cell in notebook.cells if "solution" in cell.source] == []
