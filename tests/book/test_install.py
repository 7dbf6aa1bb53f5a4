"""The library installs outside the checkout, without the book's tools, and works there."""

import re
import subprocess
import sys
import venv

import pytest

from tools.notebooks import BOOK, ROOT, get_output_text, read, write
from tools.site.colab import add_install_cell

pytestmark = pytest.mark.install

INSPECTION = """
import importlib.util, pathlib, sys
import mlebook

package = pathlib.Path(mlebook.__file__).parent
assert package.is_relative_to(sys.prefix), package
missing = [name for name in sys.argv[1:] if not (package / name).is_file()]
assert not missing, missing
assert len(mlebook.datasets.load("murdock")) == 6
assert not any(map(importlib.util.find_spec, ["jupyter_book", "sphinx", "tools"]))
"""


def run(*command, directory):
    result = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(directory):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, directory=ROOT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_clean_install_runs_the_readme_and_a_chapter(source, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    run(*pip, "-c", ROOT / "requirements.txt", source(tmp_path), directory=tmp_path)

    committed = run("git", "ls-files", directory=ROOT / "mlebook").split()
    run(python, "-c", INSPECTION, "py.typed", *committed, directory=tmp_path)

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    run(python, "-c", example[1], directory=tmp_path)

    cells = read(BOOK / "01-probability-and-likelihood.ipynb").cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert "Not answered yet." in run(python, "-c", code, directory=tmp_path)


@pytest.mark.parametrize("platform", ["linux", "macos", "windows"])
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14", "3.15"])
def test_every_pin_has_a_wheel(version, platform):
    compile_command = [sys.executable, "-m", "uv", "pip", "compile", "--only-binary", ":all:"]
    target = ["--python-version", version, "--python-platform", platform]
    assert "numpy==" in run(*compile_command, *target, "requirements.txt", directory=ROOT)


def test_a_colab_copy_installs_the_library_and_shows_explorers_on_ipywidgets_7(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    packages = ["ipywidgets==7.7.1", "nbclient"]
    run(sys.executable, "-m", "uv", "pip", "install", "-p", python, *packages, directory=tmp_path)

    chapter = read(BOOK / "01-probability-and-likelihood.ipynb")
    commit = run("git", "rev-parse", "HEAD", directory=ROOT).strip()
    path = tmp_path / "chapter.ipynb"
    write(add_install_cell(chapter, ROOT.as_uri(), commit), path)
    run(
        python, "-c", "from nbclient.cli import main; main()", "--inplace", path, directory=tmp_path
    )

    outputs = [output for cell in read(path).cells for output in cell.get("outputs", [])]
    explorers = [output for output in outputs if get_output_text(output).startswith("<Explorer")]
    widget_models = read(path).metadata.widgets["application/vnd.jupyter.widget-state+json"].state
    assert explorers
    for output in explorers:
        model = widget_models[output.data["application/vnd.jupyter.widget-view+json"].model_id]
        assert (model.model_name, model.model_module_version) == ("VBoxModel", "1.5.0")  # 7.x
