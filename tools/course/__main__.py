"""Build the course kit from the notebooks and the built site. Usage: make course"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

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
from tools.notebooks import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-pdf", action="store_true", help="need neither the site nor Chromium")
    arguments = parser.parse_args()
    shutil.rmtree(ASSIGNMENTS_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(2) as executor:
        build_command = [sys.executable, "-m", "build", "--no-isolation", "-qq"]
        subprocess.run([*build_command, "--outdir", directory], cwd=ROOT, check=True)
        (wheel,) = Path(directory).glob("*.whl")
        archives.write_zip(STUDENT_ZIP, wheel, solutions=False)
        archives.write_zip(SOLUTIONS_ZIP, wheel, solutions=True)
        write_assignment = partial(
            assignments.write_assignment, output_directory=ASSIGNMENTS_DIRECTORY, wheel=wheel
        )
        print(STUDENT_ZIP, SOLUTIONS_ZIP, sep="\n")
        for path in executor.map(write_assignment, assignments.SOURCES):
            print(path, flush=True)
    if not arguments.no_pdf:
        pdf.write_book(PDF)
        print(PDF, *handouts.write_handouts(OUTPUT_DIRECTORY), sep="\n")


if __name__ == "__main__":
    main()
