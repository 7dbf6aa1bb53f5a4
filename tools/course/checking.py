"""Compare a submission's answers with the expected values, and limit its execution time.

This module is copied into each autograder zip, so it imports nothing from the repository.
"""

import ast
import copy
import faulthandler
import os
import re
import runpy
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

import nbformat
import numpy as np

TIMEOUT_VARIABLE = "MLEBOOK_GRADING_TIMEOUT"
DEFAULT_TIMEOUT_SECONDS = 30.0
KILL_DELAY_SECONDS = 10
# Imports precede the timer, so that they do not count towards a cell's timeout.
FIRST_CELL = """import matplotlib.pyplot, mlebook, scipy.stats
import tools.course.checking as _checking
_checking.install_timeout(get_ipython())"""
# Otter's own last cell needs the built-in open and the original working directory.
LAST_CELL = """from builtins import open
__import__("os").chdir({directory!r})
__import__("pathlib").Path("student_id.txt").write_text({student_id!r}, encoding="utf-8")"""
# The handler imports the exception, since the student's code may clear the namespace.
RERAISE_TIMEOUT = """try: pass
except __import__("tools.course.checking").course.checking.ExecutionTimeout: raise"""


class ExecutionTimeout(BaseException):
    """Raised in student code. It is not an Exception, which a library might catch."""


class TimeoutReraiser(ast.NodeTransformer):
    """Rewrite student code so that no ``except`` clause, bare or not, catches ExecutionTimeout."""

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Insert a first handler that re-raises ExecutionTimeout, here and in nested statements."""
        (template,) = ast.parse(RERAISE_TIMEOUT).body
        node.handlers[:0] = cast(ast.Try, template).handlers
        return self.generic_visit(node)


@dataclass
class Check:
    """The hidden test of one question.

    ``name`` is the student's variable. If ``arguments`` is not empty, that variable, ``expected``
    and each value of ``mistakes`` are functions, and are called with each tuple of arguments.
    ``mistakes`` maps a feedback message to the incorrect answer that it describes.
    """

    name: str
    expected: Any
    mistakes: dict[str, Any] = field(default_factory=dict)
    arguments: Sequence[tuple[Any, ...]] = ()
    rtol: Any = 1e-3  # a number, or one for each element
    atol: float = 0.0
    ignore_constant: bool = False

    def evaluate(self, answer: Any) -> Any:
        """Convert an answer to an array, calling it with ``arguments`` if there are any."""
        if self.arguments:
            answer = [answer(*copy.deepcopy(arguments)) for arguments in self.arguments]
        values = np.squeeze(np.asarray(answer, dtype=float))
        return values - values[0] if self.ignore_constant else values

    def find_error(self, answer: Any) -> str:
        """Return feedback that omits the expected value, or "" if the answer is correct."""
        if answer is None:
            return f"{self.name} is not set. It was not answered, or its cell failed or timed out."
        expected = self.evaluate(self.expected)
        try:
            start_timer()
            values = self.evaluate(answer)
        except BaseException as error:
            return f"Evaluating {self.name} raised {type(error).__name__}: {str(error)[:200]}"
        finally:
            stop_timer()
        if values.shape != expected.shape:
            return f"{self.name} has the wrong shape."
        if np.allclose(values, expected, self.rtol, self.atol):
            return ""
        for message, mistake in self.mistakes.items():
            if np.allclose(values, self.evaluate(mistake), self.rtol, self.atol):
                return f"{self.name} is incorrect. {message}"
        return f"{self.name} is incorrect."


@cache
def load_checks(simulation_source: str, checks_path: Path, student_id: str) -> list[Check]:
    """Simulate the data of ``student_id`` in a new namespace, and return the checks for them."""
    namespace: dict[str, Any] = {}
    exec(simulation_source, namespace)
    data = namespace["simulate_data"](student_id)
    return list(runpy.run_path(str(checks_path))["create_checks"](data))


def run_check(index: int, namespace: dict[str, Any]) -> None:
    """Raise AssertionError unless the student's ``namespace`` passes check number ``index``."""
    stop_timer()
    source, student_id = (Path(n).read_text("utf-8") for n in ("simulation.py", "student_id.txt"))
    check = load_checks(source, Path("checks.py"), student_id)[index]
    if message := check.find_error(namespace.get(check.name)):
        raise AssertionError(message)


def read_student_id(notebook: Any) -> str:
    """Return the first literal assigned to ``student_id``, normalised, or "" if there is none."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    for literal in re.findall(r"""(?m)^student_id\s*=\s*(".*?"|'.*?'|[1-9]\d*)""", code):
        if student_id := str(ast.literal_eval(literal)).strip().casefold():
            return student_id
    return ""


def start_timer() -> None:
    """Raise ExecutionTimeout after the timeout, and exit the process if that has no effect."""
    seconds = float(os.environ.get(TIMEOUT_VARIABLE, DEFAULT_TIMEOUT_SECONDS))

    def raise_timeout(*_: object) -> None:
        raise ExecutionTimeout(f"execution exceeded the timeout of {seconds:g} s")

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + KILL_DELAY_SECONDS, exit=True, file=2)


def stop_timer() -> None:
    """Cancel both deadlines of ``start_timer``."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    faulthandler.cancel_dump_traceback_later()


def install_timeout(shell: Any) -> None:
    """Apply the timeout to each later cell that the IPython ``shell`` runs."""
    shell.events.register("pre_run_cell", lambda info: start_timer())
    shell.events.register("post_run_cell", lambda result: stop_timer())
    shell.ast_transformers.append(TimeoutReraiser())


class Plugin:
    """An otter plugin that limits the time of each cell and passes the id to the hidden tests."""

    def __init__(self, *_: object) -> None:
        """Accept otter's submission path, metadata and configuration, which are not needed."""

    def before_execution(self, notebook: Any) -> Any:
        """Add the first and last cells, and select the grader's own kernel."""
        last_cell = LAST_CELL.format(directory=os.getcwd(), student_id=read_student_id(notebook))
        notebook.cells.insert(0, nbformat.v4.new_code_cell(FIRST_CELL))
        notebook.cells.append(nbformat.v4.new_code_cell(last_cell))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        return notebook
