# Every target creates .venv by itself, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-compile --constraint constraints.txt

.DEFAULT_GOAL := help
.PHONY: help demo test test-long test-install lint format tools constraints

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-14s%s\n", $$1, $$2}'

demo: .venv/demo.stamp ## Train a model across eight sites; ARGS go to `fedmill demo`
	$(BIN)/fedmill demo $(ARGS)

test: .venv/dev.stamp ## Run the tests; ARGS go to pytest
	@$(BIN)/python -m compileall -q services client_sdk  # The tests start hundreds of processes.
	@# Three workers suit two cores: the tests often wait for a server.
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not long" $(ARGS)

test-long: .venv/dev.stamp ## Run the long tests: the demo, the examples, backups, generated requests, S3
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m long $(ARGS)

test-install: .venv/dev.stamp ## Install from a wheel, from git and at the lowest versions, and use each
	$(BIN)/pytest tests/deploy/full_installs.py $(ARGS)

lint: .venv/dev.stamp ## Check style, types and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.stamp ## Mend what ruff can mend
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

tools: ## Put SeaweedFS, Compose, Helm and geckodriver for the tests into .tools; needs micromamba
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge \
		seaweedfs docker-compose kubernetes-helm geckodriver

constraints: | $(BIN)/python ## Pin new dependencies; ARGS=--upgrade moves the old ones too
	$(BIN)/python .ci/pin.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fedmill needs Python 3.11 or later: name one, as in `make demo PYTHON=python3.12`")'
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

# uv is several times as fast as pip, but reads none of its settings. So pip installs where it has been given an index
# of its own, and wherever uv fails.
.venv/demo.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@! $(BIN)/python -m pip config list | grep -Eq '\.(index-url|no-index)=' \
		&& $(INSTALL) --quiet --only-binary uv uv \
		&& $(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable '.[server-cpu]' \
		|| $(INSTALL) --editable '.[server-cpu]'
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[server,dev]'
	@# On every core, and what the demo installed too. Some packages hold files for a later Python, which fail.
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib 2>/dev/null || true
	@touch .venv/demo.stamp $@
