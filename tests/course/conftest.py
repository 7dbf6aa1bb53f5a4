import csv
import sys
from unittest import mock

import pytest

from tools import notebooks
from tools.course import assignments, grade

collect_ignore_glob = ["test_*"] if sys.platform == "win32" else []  # Grading needs SIGALRM.


@pytest.fixture(scope="session")
def grade_submissions(tmp_path_factory):
    """Return a function that runs the grading command and returns its rows by file name."""

    def run_command(source, submissions, *options):
        directory = tmp_path_factory.mktemp("grading")
        autograder, inputs, output = (directory / n for n in ("a.zip", "inputs", "grades.csv"))
        assignments.write_autograder(source, autograder)
        for name, content in submissions.items():
            (inputs / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                (inputs / name).write_bytes(content)
            else:
                notebooks.write(content, inputs / name)
        with mock.patch.dict("os.environ"):
            grade.main([str(autograder), str(inputs), str(output), *options])
        with output.open(encoding="utf-8-sig", newline="") as file:
            return {row["file"]: row for row in csv.DictReader(file)}

    return run_command
