"""Find, read and run the book's notebooks."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parent.parent
BOOK = ROOT / "book"

# nbformat's nodes are dictionaries whose keys are also attributes.
Notebook = Any
Cell = Any

KERNEL_ENVIRONMENT = {
    "PYTHONPATH": str(ROOT),  # for the extension tools.figure_digest
    # Progress bars, and sums split among threads, would make two runs of a notebook differ.
    "MLEBOOK_PROGRESS": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}

# Patterns and replacements for the parts of an output that differ between runs.
SANITIZERS = [
    # Python prints a warning between a temporary file's name and the line that raised it.
    (r"(?m)^\S.*:\d+: (\w*Warning: .*\n)(?:  \S.*\n)?", r"\1"),
    # A directory made by tempfile.TemporaryDirectory(prefix="mlebook-").
    (r"\S*[/\\]mlebook-\w{8}[/\\]", "/tmp/mlebook/"),
]


def list_notebooks() -> list[Path]:
    """Every notebook of the book."""
    return sorted(BOOK.glob("*.ipynb"))


def get_chapter_number(path: Path) -> int | None:
    """The number in a name such as ``07-intervals.ipynb``; None for the other pages."""
    match = re.match(r"(\d\d)-", path.name)
    return int(match[1]) if match else None


def read(path: Path) -> Notebook:
    """The notebook stored at ``path``."""
    return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)


def write(notebook: Notebook, path: Path) -> None:
    """Store a notebook, with the same bytes on every platform."""
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def get_tags(cell: Cell) -> list[str]:
    """A cell's tags."""
    return list(cell.metadata.get("tags", []))


def get_output_text(output: Any) -> str:
    """What an output shows as plain text."""
    return str(output.get("text") or output.get("data", {}).get("text/plain", ""))


def draws_figure(output: Any) -> bool:
    """Whether an output is a Matplotlib figure, or the placeholder stored for one."""
    return get_output_text(output).startswith("<Figure size")


def execute(notebook: Notebook, *, static: bool = False) -> None:
    """Run a notebook in a new kernel, replacing its outputs.

    It runs in an empty directory, as a downloaded chapter would. With ``static``, outputs are made
    for the website: explorers that need no kernel, and figures as SVG.
    Otherwise the metadata of each picture hold its digest.
    """
    environment = {**os.environ, **KERNEL_ENVIRONMENT, "MLEBOOK_STATIC": "1" if static else "0"}
    arguments = ["--log-level=ERROR", "--HistoryManager.enabled=False"]
    if static:
        arguments.append("--InlineBackend.figure_formats=svg")
        # dpi applies to the raster parts of an SVG, such as images and colour bars.
        arguments.append("--InlineBackend.print_figure_kwargs={'bbox_inches': 'tight', 'dpi': 220}")
    else:
        arguments.append("--ext=tools.figure_digest")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        NotebookClient(
            notebook,
            kernel_name="python3",
            timeout=900,
            startup_timeout=180,
            record_timing=False,
            store_widget_state=False,
            extra_arguments=arguments,
            resources={"metadata": {"path": directory}},
        ).execute(env=environment)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _join_streams(cell.outputs)


def _join_streams(outputs: list[Any]) -> list[Any]:
    """Merge neighbouring pieces of a stream, which the kernel splits wherever a timer fires."""
    joined: list[Any] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    for output in joined:
        if output.output_type == "stream":
            for pattern, replacement in SANITIZERS:
                output.text = re.sub(pattern, replacement, output.text)
    return joined
