PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/.plot
	$(BIN)/sklearn-gwas demo

test: .venv/.test
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build/html

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that each target installs only what it needs.
.venv/.%: pyproject.toml setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
