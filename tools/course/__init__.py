"""The course kit: notebooks with and without solutions, the PDF, assignments and handouts."""

from tools.notebooks import ROOT

OUTPUT_DIRECTORY = ROOT / "_build" / "course"
STUDENT_ZIP = OUTPUT_DIRECTORY / "mlebook-student.zip"
SOLUTIONS_ZIP = OUTPUT_DIRECTORY / "mlebook-solutions.zip"
PDF = OUTPUT_DIRECTORY / "maximum-likelihood.pdf"
ASSIGNMENTS_DIRECTORY = OUTPUT_DIRECTORY / "assignments"
