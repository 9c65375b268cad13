PYTHON ?= python3
EXTRAS ?= test
BIN := .venv/bin
ROOT ?= .
SMALL_MODEL ?= google/flan-t5-base
PRECISION ?= int8
POLYROUTE = $(BIN)/polyroute
GRANITE = model=granite model.precision=$(PRECISION) model.max_tokens=320 dataset=demo paths.root=$(ROOT)
BRIEF := "strategy.system='Keep your reasoning to at most three short sentences.'"

.PHONY: install demo demo-live demo-report test quick lint

install: .venv/installed-$(EXTRAS)

.venv/installed-$(EXTRAS): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	@echo "== Live: a tiny model answers a few easy questions, to show how responses are generated."
	$(POLYROUTE) generate -m model=local model.id=$(SMALL_MODEL) dataset=sample dataset.limit=10 \
	    strategy=native,translate paths.root=$(ROOT)
	@echo "== Recorded: the responses that granite-3.3-2b gave to 150 harder, model-written questions."
	$(POLYROUTE) import path=demo/granite.jsonl.gz values.model=granite_recorded paths.root=$(ROOT)
	@$(MAKE) --no-print-directory demo-report NAME=granite_recorded
	@echo "== The report shows the recorded responses, at assumed prices. make demo-live asks granite itself."

demo-live: install
	$(POLYROUTE) generate -m $(GRANITE) $(BRIEF) strategy=native,translate
	$(POLYROUTE) generate $(GRANITE) strategy=direct
	@$(MAKE) --no-print-directory demo-report NAME=granite

demo-report: STORED = model=recorded model.name=$(NAME) dataset=demo paths.root=$(ROOT)
demo-report: ROUTER = $(STORED) 'routes=[direct,native,translate]' 'prices={$(NAME):{input:0.1,output:0.4}}'
demo-report:
	$(POLYROUTE) train -m $(ROUTER) policy=verify 'features.drop=[],[evidence]'
	$(POLYROUTE) train $(ROUTER) policy=economy
	$(POLYROUTE) analyze $(STORED) quality.meteor=null quality.bleurt=null open=true

test: install
	$(BIN)/pytest -n 2 $(PYTEST_ARGS)

quick: install
	$(BIN)/pytest -n 2 -m "not slow" $(PYTEST_ARGS)

lint:
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
