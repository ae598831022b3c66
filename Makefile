PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint docs bench bench-quick wheel

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(VENV)/installed
	$(BIN)/stratagp demo

test: $(VENV)/installed
	$(BIN)/pytest -q

test-all: $(VENV)/installed
	$(BIN)/pytest -q -m '' --numprocesses 2 --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/mkdocs build --strict

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks.run $(SUITES)

bench-quick: $(VENV)/installed
	$(BIN)/python -m benchmarks.run --quick $(SUITES)

wheel: $(VENV)/installed
	$(BIN)/python -m build --wheel
