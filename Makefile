# Each target sets up what it needs in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
PEERS_PYTHON ?= python3.12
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

# These two take RUNS=a folder of recorded runs; see docs/accuracy.md.
bench: .venv/.test .venv/.sentence-transformers .venv/peers/.ready
	.venv/peers/bin/python -m benchmarks.replay $(runs)
	for name in worker_speed worker_latency worker_scale client server_speed archive console; do \
		$(BIN)/python -m benchmarks.$$name $(runs) || exit; done

accuracy: .venv/.base .venv/peers/.ready
	.venv/peers/bin/python -m benchmarks.peers $(runs)
	$(BIN)/python -m benchmarks.accuracy $(runs)

# OpenHands needs Python 3.12, and cannot be installed beside the OpenAI Agents SDK.
.venv/peers/.ready: pyproject.toml | $(BIN)/python
	$(PEERS_PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install --quiet --editable ".[peers]"
	touch $@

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
