"""Tell a student whether an answer is right, without showing the right one.

An author makes a key with ``python -m mlebook.selfcheck 0.7 --tolerance 0.005``.
A key keeps the answer out of sight. It is an encoding, not a secret, so do not use
it for an examination.
"""

import argparse
import base64
from collections.abc import Iterator, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def make_key(answer: ArrayLike, *, tolerance: ArrayLike) -> str:
    """Encode the right answer to an exercise, for `check`.

    Parameters
    ----------
    answer : number or array of shape (k,)
    tolerance : number or array of shape (k,)
        The largest absolute error that still counts as right.

    Examples
    --------
    >>> make_key(0.7, tolerance=0.005)
    'ZmZmZmZm5j97FK5H4Xp0Pw=='
    """
    values = np.asarray(answer, dtype=float).ravel()
    margins = np.broadcast_to(np.asarray(tolerance, dtype=float), values.shape)
    table = np.stack([values, margins]).astype("<f8")
    if values.size == 0 or not np.isfinite(table).all() or (margins < 0).any():
        raise ValueError(
            "expected a finite answer and a finite tolerance of at least 0, "
            f"received {answer!r} and {tolerance!r}"
        )
    return base64.b64encode(table.tobytes()).decode()


def check(answer: object, key: str, *, hint: str = "") -> None:
    """Print whether `answer` is right, and the hint if it is not.

    A wrong or missing answer never raises, so "Run all" goes on past it.

    Parameters
    ----------
    answer : number, or list or array of numbers
        ``None`` or ``...`` means that the exercise has not been tried.
    key : str
        The right answer and its tolerance, as encoded by `make_key`.
    hint : str
        Shown after a wrong answer.

    Examples
    --------
    >>> key = make_key(0.7, tolerance=0.005)
    >>> check(7 / 10, key)
    Correct.
    >>> check(0.3, key, hint="Count the successes.")
    Not quite.
    Hint: Count the successes.
    >>> check(None, key)
    Not answered yet.
    """
    try:
        table = np.frombuffer(base64.b64decode(key, validate=True), dtype="<f8")
        values, margins = table.reshape(2, max(table.size // 2, 1))
    except ValueError:
        raise ValueError(f"expected a key from make_key, received {key!r}") from None

    if any(item is None or item is Ellipsis for item in _flatten_answer(answer)):
        print("Not answered yet.")
    elif (error_text := _describe_error(answer, values, margins)) is None:
        print("Correct.")
    else:
        print(f"Not quite. {error_text}".strip())
        if hint:
            print(f"Hint: {hint}")


def _flatten_answer(answer: object) -> Iterator[Any]:
    """Yield the single values in an answer, however it nests lists, arrays and tables."""
    if isinstance(answer, list | tuple | ValuesView):
        for part in answer:
            yield from _flatten_answer(part)
    elif hasattr(answer, "__array__"):
        yield from np.asarray(answer).ravel().tolist()
    else:
        yield answer


def _describe_error(answer: object, values: np.ndarray, margins: np.ndarray) -> str | None:
    """Say what is wrong with an answer, or return None if nothing is."""
    expected = "one number" if values.size == 1 else f"{values.size} numbers"
    numbers = []
    for item in _flatten_answer(answer):
        try:
            if isinstance(item, str | bytes):  # which float would read
                raise TypeError
            numbers.append(float(item))
        except (TypeError, ValueError, OverflowError):
            return f"Expected {expected}, received {type(item).__name__}."
    given = np.array(numbers)
    if given.size != values.size:
        return f"Expected {expected}, received {given.size}."
    is_correct = np.abs(given - values) <= margins
    if is_correct.all():
        return None
    if (np.abs(given[::-1] - values) <= margins).all():
        return "Check the order of your numbers."
    if not is_correct.any():
        return ""
    positions = " and ".join(str(index + 1) for index in np.flatnonzero(~is_correct))
    return f"Look again at number {positions} of your {values.size}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the key for mle.check.")
    parser.add_argument("answer", type=float, nargs="+")
    parser.add_argument("--tolerance", type=float, nargs="+", required=True)
    arguments = parser.parse_args()
    print(make_key(arguments.answer, tolerance=arguments.tolerance))
