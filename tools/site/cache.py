"""Run each notebook for the site once, and again only when its results could have changed."""

import hashlib
import json
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path

import joblib
import nbformat

from tools import notebooks
from tools.folding import read_expanded
from tools.notebooks import ROOT, Cell, Notebook

CACHE_DIRECTORY = ROOT / "_build" / "executed"
LIBRARY = ROOT / "mlebook"


def compute_fingerprint() -> str:
    """A digest of all that a result depends on, other than the notebook's own code."""
    installed = sorted({f"{package.name} {package.version}" for package in distributions()})
    digest = hashlib.sha256(repr([sys.version, installed]).encode())
    for path in [Path(notebooks.__file__), *sorted(LIBRARY.rglob("*"))]:
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def _list_code_cells(notebook: Notebook) -> list[Cell]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _get_cache_path(path: Path) -> Path:
    return CACHE_DIRECTORY / f"{path.stem}.json"


def _compute_key(path: Path, environment: str) -> list[str]:
    return [environment, *(cell.source for cell in _list_code_cells(read_expanded(path)))]


def _run_notebook(path: Path, key: list[str], stored: Path) -> str:
    start = time.perf_counter()
    notebook = read_expanded(path)
    try:
        notebooks.execute(notebook, static=True)
    except Exception as error:
        raise RuntimeError(f"{path.name} failed to run: {error}") from None
    outputs = [cell.outputs for cell in _list_code_cells(notebook)]
    # Write, then rename: an interrupted build must not leave half a file.
    with tempfile.NamedTemporaryFile("w", dir=stored.parent, delete=False) as file:
        json.dump({"key": key, "outputs": outputs}, file)
    Path(file.name).replace(stored)
    return f"ran {path.name} in {time.perf_counter() - start:.0f} s"


def update(paths: list[Path]) -> list[Path]:
    """Run, one per core, the notebooks whose stored results are out of date, and return them."""
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    environment = compute_fingerprint()
    keys = {path: _compute_key(path, environment) for path in paths}
    stale = [
        path
        for path, key in keys.items()
        if not _get_cache_path(path).exists()
        or json.loads(_get_cache_path(path).read_bytes())["key"] != key
    ]
    # The longest notebooks start first, so that no core is idle for long at the end.
    ordered = sorted(stale, key=lambda path: path.stat().st_size, reverse=True)
    parallel = joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator_unordered")
    jobs = (
        joblib.delayed(_run_notebook)(path, keys[path], _get_cache_path(path)) for path in ordered
    )
    for message in parallel(jobs):
        print(message, flush=True)
    return stale


def read_executed(path: Path) -> Notebook:
    """A notebook's present text, with the results that ``update`` stored for it."""
    notebook = read_expanded(path)
    results = json.loads(_get_cache_path(path).read_bytes())["outputs"]
    for cell, outputs in zip(_list_code_cells(notebook), results, strict=True):
        cell.outputs = nbformat.from_dict(outputs)
    return notebook
