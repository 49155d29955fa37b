# Each target sets up what it needs, so any of them works in a fresh clone.

# The interpreter that .venv is made from: 3.11 or later.
export PYTHON ?= python3
# docker or bwrap, for `demo` and `check-wheel`. Empty: Docker if an engine answers.
SANDBOX ?=
# Further arguments for pytest, such as a file to test.
PYTEST_ARGS ?=
# Some of the subjects of `bench`, such as "attempt size". Empty: all.
SUBJECTS ?=

BIN := .venv/bin
INSTALLED := .venv/installed
SANDBOX_FLAG := $(if $(SANDBOX),--sandbox $(SANDBOX))

.PHONY: demo test test-thorough bench lint format check-wheel lock schemas reference venv sandbox-packages
.NOTPARALLEL:

demo: sandbox-packages venv
	$(BIN)/proofmill demo $(SANDBOX_FLAG)

# A worker may run a browser beside several sandboxes, so more than four only crowd each other.
test: sandbox-packages lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --max-worker-restart=0 $(PYTEST_ARGS)

test-thorough: sandbox-packages venv
	$(BIN)/pytest -m thorough $(PYTEST_ARGS)

bench: venv
	$(BIN)/python benchmarks/speed $(SUBJECTS)

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: venv
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

check-wheel: sandbox-packages venv
	scripts/check-wheel.sh $(SANDBOX_FLAG)

schemas: venv
	$(BIN)/proofmill schema plan > docs/plan.schema.json
	$(BIN)/proofmill schema settings > docs/settings.schema.json

reference: venv
	$(BIN)/python scripts/write_reference.py

# Pins the newest versions that pyproject.toml allows. uv.lock would name the index, so it goes.
lock: venv
	UV_SYSTEM_CERTS=1 $(BIN)/uv export --quiet --upgrade --no-hashes --no-emit-project --all-extras \
		--no-header --no-annotate --output-file requirements.lock
	rm uv.lock

venv: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	@scripts/system-packages.sh
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	scripts/pip.sh $(BIN)/python install --requirement requirements.lock --editable .
	touch $@

sandbox-packages:
	@scripts/system-packages.sh $(or $(SANDBOX),auto)
