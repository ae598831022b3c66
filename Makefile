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

# The workers and the examples share what they compile, also with later runs. Each gets one BLAS
# thread, since a second one would spin while it waits for the other worker's core.
test-all: $(VENV)/installed
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
	JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.jax_cache JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.1 \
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
