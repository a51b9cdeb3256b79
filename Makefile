PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install quick test lint demo screenshots bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m pip install --quiet --no-deps tritonclient  # for its schema alone; it pins an old ml_dtypes
	$(BIN)/python -m compileall -q registry registry/cli/ registry/migrations/
	touch $@

# No PostgreSQL, S3, browser or download. tests/support/quick.py says what is left out.
quick: install
	$(BIN)/python -m pytest -n auto -m "not slow" $(ARGS)

test: install
	$(BIN)/python -m pytest -n auto $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict fuzz/run.py
	$(BIN)/lint-imports

demo: install
	$(BIN)/python examples/demo.py .demo

screenshots: install
	$(BIN)/python scripts/screenshots.py

# An environment of its own: the peers and the product share one set of libraries, installed as users install them.
bench:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet ".[bench]"
	.venv-bench/bin/python -m benchmarks $(ARGS)
