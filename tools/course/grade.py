"""Grade a directory of submitted notebooks into a CSV file. This runs the students' code."""

import argparse
import csv
import os
import re
import sys
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

from nbclient.exceptions import DeadKernelError
from otter.api import grade_submission

from tools import notebooks
from tools.course.checking import DEFAULT_TIMEOUT_SECONDS, TIMEOUT_VARIABLE, read_student_id

# Text that a spreadsheet could parse as a formula, a number, a Boolean or a date.
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
NEEDS_ESCAPE = re.compile(rf"[\W\d]|(true|false)$|({MONTHS})[a-z]*\W*\d+$", re.IGNORECASE)
DEAD_KERNEL_FEEDBACK = (
    "The kernel exited, ran out of memory, or was killed after ignoring a timeout. "
    "Run the notebook to find the cell responsible, delete it in a copy, and grade the copy."
)


def escape_cell(value: object) -> object:
    """Put text on one line, after an apostrophe if a spreadsheet would otherwise convert it."""
    if not isinstance(value, str):
        return value
    text = "".join(character if character.isprintable() else " " for character in value)
    return f"'{text}" if NEEDS_ESCAPE.match(text) else text


def grade_file(path: Path, autograder: Path) -> dict[str, Any]:
    """Return one submission's row. Marks are omitted if it could not be graded."""
    try:
        student_id = read_student_id(notebooks.read(path))
    except Exception as error:
        return {"status": "unreadable file", "feedback": f"{type(error).__name__}: {error}"[:200]}
    if not student_id:
        return {"status": "missing id", "feedback": "No cell assigns a literal id to student_id."}
    row: dict[str, Any] = {"student_id": student_id}
    try:
        tests = grade_submission(str(path), str(autograder), quiet=True).results
        if not tests:
            raise RuntimeError("The hidden tests produced no results.")
    except DeadKernelError:
        return row | {"status": "dead kernel", "feedback": DEAD_KERNEL_FEEDBACK}
    except Exception as error:
        return row | {"status": "grading error", "feedback": f"{type(error).__name__}: {error}"}
    marks = {name: test.score for name, test in tests.items()}
    feedback = " ".join(
        f"{name}: {test.test_case_results[0].message.partition('AssertionError: ')[2]}"
        for name, test in tests.items()
        if not test.passed_all
    )
    return row | marks | {"status": "graded", "total": sum(marks.values()), "feedback": feedback}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.course.grade", description=__doc__)
    parser.add_argument("autograder", type=Path, help="the assignment's autograder.zip")
    parser.add_argument("submissions", type=Path, help="a directory, searched recursively")
    parser.add_argument("output", type=Path, help="the CSV file to write")
    timeout_help = "seconds allowed for each cell and each hidden test (default: %(default)g)"
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT_SECONDS, help=timeout_help)
    arguments = parser.parse_args(argv)
    directory, output = arguments.submissions, arguments.output
    paths = sorted(
        path.relative_to(directory)
        for path in directory.rglob("[!.]*")
        if path.is_file() and ".ipynb_checkpoints" not in path.parts
        if path.resolve() != output.resolve()
    )
    if sys.platform == "win32":
        parser.error("timeouts need SIGALRM, which Windows lacks; grade under WSL")
    if not zipfile.is_zipfile(arguments.autograder):
        parser.error(f"{arguments.autograder} is not a zip file; run make assignments")
    if not paths:
        parser.error(f"{directory} is not a directory that contains files")
    if output.suffix != ".csv" or not output.parent.is_dir():
        parser.error(f"{output} must be a .csv file in an existing directory")
    if not arguments.timeout > 0:
        parser.error(f"--timeout must be positive, not {arguments.timeout:g}")
    os.environ.update({TIMEOUT_VARIABLE: str(arguments.timeout), "MLEBOOK_PROGRESS": "0"})

    rows = []
    for number, path in enumerate(paths, start=1):
        rows.append({"file": str(path)} | grade_file(directory / path, arguments.autograder))
        print(f"[{number}/{len(paths)}] {str(path)!r}: {rows[-1]['status']}", flush=True)
    id_counts = Counter(row["student_id"] for row in rows if "student_id" in row)
    for row in rows:
        if id_counts[row.get("student_id", "")] > 1:
            row["status"] += ", duplicate id"
    questions = sorted({key for row in rows for key in row if re.fullmatch(r"q\d+", key)})
    columns = ["file", "student_id", "status", *questions, "total", "feedback"]
    with output.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows({key: escape_cell(value) for key, value in row.items()} for row in rows)
    flagged_count = sum(row["status"] != "graded" for row in rows)
    print(f"Wrote {output}: {len(rows)} rows, {flagged_count} flagged in the status column.")


if __name__ == "__main__":
    main()
