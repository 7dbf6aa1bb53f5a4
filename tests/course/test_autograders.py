"""Each assignment's autograder zip, run through otter. test_grade.py covers assignment 1."""

import pytest

from tools.course import assignments


@pytest.mark.parametrize("source", assignments.SOURCES[1:], ids=lambda path: path.stem)
def test_model_solution_earns_full_marks(source, grade_submissions):
    solution = assignments.read_without(source, "answer", "rubric")
    row = grade_submissions(source, {"solution.ipynb": solution})["solution.ipynb"]
    assert (row["status"], row["feedback"]) == ("graded", "")
    assert float(row["total"]) == sum(assignments.read_marks(source).values())
