PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

.PHONY: run test check generate constraints bench

run: .venv/.server
	$(BIN)/modelyard serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.dev
	$(BIN)/python -m tests.support.generated

constraints: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

bench: .venv/.dev .cache/mlflow/.installed
	$(BIN)/python -m benchmarks --mlflow .cache/mlflow/bin/mlflow $(ARGS)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Modelyard needs Python 3.11+")'
	$(PYTHON) -m venv .venv

.venv/.server: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.server

.cache/mlflow/.installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .cache/mlflow
	.cache/mlflow/bin/python -m pip install --quiet --requirement $<
	touch $@
