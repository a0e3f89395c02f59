# Each target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
MARKS ?= not torch
BIN := .venv/bin

.PHONY: demo test lint bench accuracy clean

demo: .venv/.base
	$(BIN)/rerail demo

test: .venv/.test
	$(BIN)/pytest -m "$(MARKS)"

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two take RUNS=a folder of recorded runs (docs/accuracy.md), and need Python 3.12 for OpenHands.
bench: .venv/.test .venv/.sentence-transformers .venv/.peers
	for name in worker_speed worker_latency worker_scale replay client server_speed archive console; do \
		$(BIN)/python -m benchmarks.$$name $(runs) || exit; done

accuracy: .venv/.base .venv/.peers
	$(BIN)/python -m benchmarks.accuracy $(runs)
	$(BIN)/python -m benchmarks.peers $(runs)

runs = "$(or $(RUNS),$(error set RUNS to a folder of recorded runs; see docs/accuracy.md))"

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rerail needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf .venv
