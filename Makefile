PYTHON ?= python3
EXTRAS ?= test
BIN := .venv/bin
ROOT ?= outputs/demo
PRECISION ?= int8
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo demo-live test quick lint

install: .venv/installed-$(EXTRAS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-$(EXTRAS): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@

.venv/demo-installed: demo/requirements.txt constraints.txt | $(BIN)/python
	$(INSTALL) --requirement demo/requirements.txt
	$(INSTALL) --no-deps --editable .
	touch $@

demo: .venv/demo-installed
	$(BIN)/python demo/run.py --root $(ROOT)

demo-live: install
	$(BIN)/python demo/record.py --parts 1 --to $(ROOT)-live/recordings --work $(ROOT)-live/asking \
	    model.precision=$(PRECISION)
	$(BIN)/python demo/run.py --root $(ROOT)-live --recordings $(ROOT)-live/recordings

test: install
	$(BIN)/pytest -n 2 $(PYTEST_ARGS)

quick: install
	$(BIN)/pytest -n 2 -m "not slow" $(PYTEST_ARGS)

lint:
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
