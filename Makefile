PYTHON ?= python3
EXTRAS ?=
BIN := .venv/bin
ROOT ?= outputs/demo
PRECISION ?= int8
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo demo-live test quick lint

install: .venv/installed$(if $(EXTRAS),-$(EXTRAS))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

demo: .venv/installed
	$(BIN)/python demo/run.py --root $(ROOT)

demo-live: .venv/installed-local
	$(BIN)/python demo/record.py --parts 1 --to $(ROOT)-live/recordings --work $(ROOT)-live/asking \
	    model.precision=$(PRECISION)
	$(BIN)/python demo/run.py --root $(ROOT)-live --recordings $(ROOT)-live/recordings

test: .venv/installed-test
	$(BIN)/pytest -n 2 $(PYTEST_ARGS)

quick: .venv/installed-test
	$(BIN)/pytest -n 2 -m "not slow" $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
