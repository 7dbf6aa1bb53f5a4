# Every target creates .venv if it must. Choose the interpreter with: make PYTHON=python3.13 test
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LIBRARY_TESTS := $(filter-out tests/book/ tests/browser/ tests/course/,$(wildcard tests/*/))

.PHONY: book test lab refresh course assignments bench lint test-site test-install test-lower-bounds pins clean

book: $(READY)  ## Build the website
	rm -rf _build/html _build/colab _build/.doctrees _build/jupyter_execute
	$(BIN)/jupyter-book build . --warningiserror --nitpick --keep-going --quiet
	@echo "Open $(CURDIR)/_build/html/index.html in a browser."

test: $(READY)  ## Run the unit tests and doctests, and compare every notebook with its stored outputs
	$(BIN)/python -m pytest -q -n 2 --dist loadscope --nbval --nbval-current-env book course/project tests mlebook

lab: $(READY)  ## Open the chapters in JupyterLab
	$(BIN)/jupyter lab book/index.ipynb

refresh: $(READY)  ## Rerun the notebooks (all, or those in NOTEBOOKS=...) and store their outputs
	$(BIN)/python -m tools.refresh $(NOTEBOOKS)

course: book  ## Build the zips, the assignments, and PDFs of the book, project and exam (needs Chromium)
	$(BIN)/python -m tools.course

assignments: $(READY)  ## Build only the zips and the assignments, without the site or Chromium
	$(BIN)/python -m tools.course --no-pdf

bench: $(READY)  ## Install the peers and time the library against them
	$(BIN)/python -m pip install -q -c requirements.txt -e ".[bench]"
	$(BIN)/python -m benchmarks

lint: $(READY)  ## Check style, types and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-site: course  ## Test the website in Chromium, and the course kit
	$(BIN)/python -m pytest -q -n 2 -m browser tests/browser

test-install: $(READY)  ## Install a wheel and a git URL into clean environments, and try them
	$(BIN)/python -m pytest -q -n 2 -m install tests/book/test_install.py

test-lower-bounds: $(READY)  ## Run the library's tests on the oldest versions that it allows
	$(BIN)/uv venv -q --clear --python $(BIN)/python _build/lower-bounds
	$(BIN)/uv pip install -q --python _build/lower-bounds --resolution lowest-direct -r pyproject.toml
	$(BIN)/uv pip install -q --python _build/lower-bounds pytest pytest-xdist nbval mpmath polars pyarrow
	_build/lower-bounds/bin/python -m pytest -q -n 2 $(LIBRARY_TESTS)

pins: $(READY)  ## Rewrite requirements.txt from pyproject.toml; UPGRADE="numpy scipy" raises those pins
	$(BIN)/uv pip compile pyproject.toml --extra lab --extra book --extra dev --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make pins" -q \
		$(UPGRADE:%=--upgrade-package %) -o requirements.txt

clean:  ## Remove all that was built, cached results included
	rm -rf _build build dist

# Importing font_manager builds Matplotlib's font cache, whose notice would be a notebook's output.
$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or later is needed: make PYTHON=...')"
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r requirements.txt -e .
	$(BIN)/python -c "import matplotlib.font_manager"
	touch $@
