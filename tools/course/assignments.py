"""Build each assignment's student notebook, worked solution, rubric and autograder zip."""

import json
import re
import tempfile
import zipfile
from pathlib import Path

import nbformat
from otter.generate import main as generate_autograder

from tools import notebooks
from tools.course import checking
from tools.course.archives import strip_notebook
from tools.notebooks import ROOT, Notebook, get_tags

SOURCE_DIRECTORY = ROOT / "course" / "assignments"
SOURCES = sorted(SOURCE_DIRECTORY.glob("*.ipynb"))
AUTOGRADED_HEADING = re.compile(r"(?m)^## Question (\d+)\. .* \((\d+) marks?\)$")
TEST_FILE = """from otter.test_files import test_case
from tools.course.checking import run_check

OK_FORMAT = False
name = "q{number}"

@test_case(points={marks}, hidden=True)
def test_answer(env):
    run_check({index}, env)
"""


def read_without(source: Path, *excluded_tags: str) -> Notebook:
    """Read a source notebook, less the cells with ``excluded_tags``, and add the instructions."""
    notebook = notebooks.read(source)
    strip_notebook(notebook, *excluded_tags)
    instructions = (SOURCE_DIRECTORY / "instructions.md").read_text("utf-8")
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(instructions, id="instructions"))
    return notebook


def join_cells(source: Path, tag: str) -> str:
    """Return the text of the cells that have ``tag``."""
    return "\n\n".join(
        cell.source for cell in notebooks.read(source).cells if tag in get_tags(cell)
    )


def read_marks(source: Path) -> dict[int, int]:
    """Return the marks of each autograded question, by question number."""
    text = "\n".join(cell.source for cell in notebooks.read(source).cells)
    return {int(number): int(marks) for number, marks in AUTOGRADED_HEADING.findall(text)}


def write_autograder(source: Path, path: Path, *wheels: Path) -> None:
    """Write an otter autograder zip. Gradescope's image installs the ``wheels``."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for index, (number, marks) in enumerate(read_marks(source).items()):
            test = TEST_FILE.format(number=number, marks=marks, index=index)
            (directory / f"q{number}.py").write_text(test)
        config, requirements = directory / "config.json", directory / "requirements.txt"
        config.write_text(json.dumps({"plugins": ["tools.course.checking.Plugin"]}))
        requirements.write_text("\n".join(f"/autograder/source/{wheel.name}" for wheel in wheels))
        generate_autograder(
            tests_dir=name,
            output_path=str(path),
            config=str(config),
            requirements=str(requirements),
            no_environment=True,
        )
    # Otter's process imports from the zip's root, and the student's kernel from files/.
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(checking.__file__, "tools/course/checking.py")
        archive.write(checking.__file__, "files/tools/course/checking.py")
        archive.write(SOURCE_DIRECTORY / "numerics.py", "files/course/assignments/numerics.py")
        archive.write(source.with_suffix(".py"), "files/checks.py")
        archive.writestr("files/simulation.py", join_cells(source, "simulation"))
        for wheel in wheels:
            archive.write(wheel, wheel.name)


def write_assignment(source: Path, output_directory: Path, wheel: Path) -> Path:
    """Write one assignment's four files to a subdirectory of ``output_directory``; return it."""
    directory = output_directory / source.stem
    directory.mkdir(parents=True, exist_ok=True)
    notebooks.write(read_without(source, "solution", "rubric"), directory / source.name)
    solution = read_without(source, "answer", "rubric")
    notebooks.execute(solution)
    notebooks.write(solution, directory / "solution.ipynb")
    rubric = f"# Rubric for {source.stem}\n\n{join_cells(source, 'rubric')}\n"
    (directory / "rubric.md").write_text(rubric, encoding="utf-8")
    write_autograder(source, directory / "autograder.zip", wheel)
    return directory
