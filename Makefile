PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install run ui test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# Without --no-deps, this would hold Dagster back whenever its own release lags.
	$(BIN)/pip install --quiet --no-deps dagster-postgres
	touch $@

run: install
	$(BIN)/prism run

ui: install
	$(BIN)/prism ui

test: install
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 \
		$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
