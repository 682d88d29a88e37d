PYTHON ?= python3
BIN := .venv/bin
HOSTS := @anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0

.PHONY: demo test test-quick lint bench docs hosts

demo: .venv/installed
	@$(BIN)/agent-kit demo

test: .venv/installed-dev hosts
	$(BIN)/pytest -n auto

test-quick: .venv/installed-dev
	$(BIN)/pytest -n auto -m 'not host and not slow'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev hosts
	@PYTHONPATH=benchmarks:tests $(BIN)/python -m speed $(ARGS)

docs: .venv/installed
	$(BIN)/python docs/commands.py > docs/commands.md

hosts:
	@if command -v npm >/dev/null; then $(MAKE) --no-print-directory -s .hosts/installed; \
	else echo "Node.js (npm) was not found: the tests on the real Claude Code and Codex CLIs will be skipped."; fi

.hosts/installed: Makefile
	npm install --prefix .hosts --no-package-lock --no-audit --no-fund --loglevel error $(HOSTS)
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
