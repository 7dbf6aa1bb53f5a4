"""The assignments' sources and hidden tests, evaluated in this process."""

import re

import matplotlib.pyplot as plt
import pytest

from tools.course import assignments, checking
from tools.notebooks import get_tags

STUDENT_IDS = ["s1024", "ada.example", "7305"]

pytestmark = pytest.mark.parametrize("source", assignments.SOURCES, ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def disable_figures(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    with plt.rc_context({"backend": "agg"}):
        yield
    plt.close("all")


def run_cells(notebook, student_id):
    namespace = {"student_id": student_id}
    for cell in notebook.cells:
        if cell.cell_type == "code" and not cell.source.startswith("student_id ="):
            exec(cell.source, namespace)
    return namespace


def load_checks(source, student_id):
    simulation = assignments.join_cells(source, "simulation")
    return checking.load_checks(simulation, source.with_suffix(".py"), student_id)


def find_errors(source, student_id, namespace):
    return [check.find_error(namespace[check.name]) for check in load_checks(source, student_id)]


@pytest.mark.parametrize("student_id", STUDENT_IDS)
def test_model_solution_passes_every_check(source, student_id):
    namespace = run_cells(assignments.read_without(source, "answer"), student_id)
    assert find_errors(source, student_id, namespace) == [""] * len(assignments.read_marks(source))


@pytest.mark.parametrize("student_id", STUDENT_IDS)
def test_blank_notebook_fails_every_check(source, student_id):
    namespace = run_cells(assignments.read_without(source, "solution"), student_id)
    assert all(find_errors(source, student_id, namespace))


def test_values_of_another_student_are_rejected(source):
    for check, other in zip(*(load_checks(source, name) for name in STUDENT_IDS[:2])):
        if not check.arguments:
            assert check.find_error(other.expected).startswith(f"{check.name} is incorrect.")


@pytest.mark.parametrize("student_id", STUDENT_IDS)
def test_each_listed_mistake_is_rejected_with_its_feedback(source, student_id):
    for check in load_checks(source, student_id):
        for message, mistake in check.mistakes.items():
            assert check.find_error(mistake) == f"{check.name} is incorrect. {message}"


def test_data_depend_on_the_normalised_id(source):
    namespace = {}
    exec(assignments.join_cells(source, "simulation"), namespace)
    simulate_data = namespace["simulate_data"]
    assert simulate_data(" AB12 ").equals(simulate_data("ab12"))
    assert not simulate_data("ab13").equals(simulate_data("ab12"))
    with pytest.raises(ValueError, match="student_id is empty"):
        simulate_data(" ")


def test_marks_add_up_and_each_question_has_a_check_or_a_rubric(source):
    cells = assignments.read_without(source, "solution", "rubric").cells
    text = "\n".join(cell.source for cell in cells)
    written = re.findall(r"(?m)^(## Question .*\((\d+) marks, written\))$", text)
    total = sum(assignments.read_marks(source).values()) + sum(int(marks) for _, marks in written)
    assert f" {total} marks." in cells[0].source
    rubrics = re.split(r"\n\n(?=## )", assignments.join_cells(source, "rubric"))
    assert [(r.splitlines()[0], str(r.count("- 1 mark:"))) for r in rubrics] == written
    stubs = [
        cell.source for cell in cells if "answer" in get_tags(cell) and cell.cell_type == "code"
    ]
    names = [re.match(r"(?:def )?(\w+)", stub)[1] for stub in stubs]
    assert names == ["student_id", *(check.name for check in load_checks(source, STUDENT_IDS[0]))]
