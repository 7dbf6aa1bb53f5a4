"""The grading command, on one directory of submissions for assignment 1."""

import re

import nbformat
import pytest

from tools.course import assignments, checking, grade

SOURCE = assignments.SOURCES[0]
FULL_MARKS = [2, 3, 3, 3, 4]
# The timeout interrupts the sleep, inside every handler's try block.
ENDLESS_FUNCTION = """import time
def compute_score(p, data):
    while True:
        try:
            while True:
                try:
                    time.sleep(60)
                except BaseException:
                    pass
        except:
            pass"""
ENDLESS_LOOP = """import time
while True:
    try:
        time.sleep(60)
    except:
        continue"""
HANDLED_ERROR = """try:
    estimator_means, saved_means = None, estimator_means
    1 / 0
except:
    estimator_means = saved_means"""


def create_submission(student_id, *extra_cells, replacements=()):
    """Return the model solution with an id, text ``replacements`` and code cells at the end."""
    notebook = assignments.read_without(SOURCE, "answer", "rubric")
    for cell in notebook.cells:
        for old, new in [('"example"', repr(student_id)), *replacements]:
            cell.source = cell.source.replace(old, new)
    notebook.cells += map(nbformat.v4.new_code_cell, extra_cells)
    return notebook


@pytest.fixture(scope="module")
def rows(grade_submissions):
    right = create_submission("s1", HANDLED_ERROR, "import os; os.chdir('..'); open = 1")
    right.metadata.kernelspec.name = "not-installed"
    submissions = {
        "right.ipynb": right,
        "wrong.ipynb": create_submission("s2", "single_size_estimate = proportion / 20"),
        # The numbers and the data are those of s1.
        "copied.ipynb": create_submission(
            "s3",
            replacements=[
                (
                    "data = simulate_data(student_id)",
                    "student_id = 's1'\ndata = simulate_data('s1')",
                )
            ],
        ),
        "crashing.ipynb": create_submission(
            "=1+1",
            "def compute_loglik(p, data):\n    data.pop('positive')\n"
            "    raise SystemExit('a\",\\n=b')",
            "not valid Python",
            replacements=[("proportion = data", "proportion = 1 / 0 * data")],
        ),
        "endless.ipynb": create_submission(
            "s5", ENDLESS_FUNCTION, replacements=[("counts = np.arange(11)", ENDLESS_LOOP)]
        ),
        "dead/kernel.ipynb": create_submission(
            " S2 ", replacements=[("import hashlib", "import os; os._exit(1)")]
        ),
        "@broken.ipynb": b'{"cells": [',
        "essay.pdf": b"%PDF\xff",
        "anonymous.ipynb": assignments.read_without(SOURCE, "solution", "rubric"),
        ".ipynb_checkpoints/right-checkpoint.ipynb": right,
    }
    return grade_submissions(SOURCE, submissions, "--timeout", "3")


def get_marks(row):
    marks = [float(row[f"q{number}"]) for number in range(1, 6)]
    assert float(row["total"]) == sum(marks)
    return marks


def test_right_submission_earns_full_marks(rows):
    row = rows["right.ipynb"]
    assert (row["student_id"], row["status"], row["feedback"]) == ("s1", "graded", "")
    assert get_marks(row) == FULL_MARKS


def test_wrong_answer_loses_its_own_marks_and_feedback_has_no_values(rows):
    assert get_marks(rows["wrong.ipynb"]) == [0, 3, 3, 3, 4]
    assert re.fullmatch(
        r"q1: \D+ more than one infected mosquito\.", rows["wrong.ipynb"]["feedback"]
    )


def test_copied_data_earn_only_the_marks_for_functions(rows):
    assert rows["copied.ipynb"]["student_id"] == "s3"
    assert get_marks(rows["copied.ipynb"]) == [0, 3, 3, 0, 0]


def test_crashing_cell_and_function_lose_their_own_marks(rows):
    row = rows["crashing.ipynb"]
    assert get_marks(row) == [0, 0, 3, 3, 4]
    assert row["student_id"] == "'=1+1"
    assert row["feedback"].endswith('raised SystemExit: a", =b')


def test_endless_cell_and_function_with_bare_except_lose_their_own_marks(rows):
    assert get_marks(rows["endless.ipynb"]) == [2, 3, 0, 3, 0]
    assert "exceeded the timeout of 3 s" in rows["endless.ipynb"]["feedback"]


def test_ungraded_files_have_a_status_and_no_marks(rows):
    assert {name: row["status"] for name, row in rows.items() if not row["total"]} == {
        "dead/kernel.ipynb": "dead kernel, duplicate id",
        "'@broken.ipynb": "unreadable file",
        "essay.pdf": "unreadable file",
        "anonymous.ipynb": "missing id",
    }
    assert len(rows) == 9


def test_dead_kernel_feedback_says_how_to_recover_the_marks(rows):
    assert "delete it in a copy, and grade the copy" in rows["dead/kernel.ipynb"]["feedback"]


def test_duplicate_id_is_flagged_and_still_graded(rows):
    assert rows["wrong.ipynb"]["status"] == "graded, duplicate id"


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@x", " =1", "007", "1e5", "true", "mar12"])
def test_text_that_a_spreadsheet_would_convert_is_escaped(text):
    assert grade.escape_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["s1024", "maria.k2", "émile", 3.0])
def test_other_values_are_not_escaped(value):
    assert grade.escape_cell(value) == value


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('student_id = " AB1 "  # a "comment"', "ab1"),
        ("student_id=2024", "2024"),
        ("student_id = ''\nstudent_id = 'b'", "b"),
        ("student_id = input()", ""),
    ],
)
def test_student_id_is_read_without_running_code(code, expected):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    assert checking.read_student_id(notebook) == expected


def test_empty_directory_is_a_usage_error(tmp_path, capsys):
    assignments.write_autograder(SOURCE, tmp_path / "a.zip")
    with pytest.raises(SystemExit):
        grade.main([str(tmp_path / name) for name in ("a.zip", "missing", "grades.csv")])
    assert "missing is not a directory that contains files" in capsys.readouterr().err
