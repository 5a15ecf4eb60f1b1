PYTHON ?= python3
VENV ?= .venv
ENGINE ?= docker
# `make test EXTRAS=demo,dev,marian,shortlist` adds the tests that need Marian (1 GB) and eflomal.
EXTRAS ?= demo,dev
# `make run CONFIG=my.yml ARGS=--dry-run`
CONFIG ?=
ARGS ?=

BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed-$(EXTRAS)

.PHONY: run check test lint install images deployment docs benchmark

run: install
	$(BIN)/mtgraph run $(CONFIG) $(ARGS)

check: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m 'not slow' $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Beside Marian and CTranslate2: `make benchmark MULTI30K=folder`. It takes an hour or two.
benchmark: export MULTI30K := $(abspath $(MULTI30K))
benchmark: export MTGRAPH_STORE := work/multi30k/store
benchmark:
	@test -d '$(MULTI30K)' || { echo 'Set MULTI30K to the folder with its files.' >&2; exit 2; }
	$(MAKE) install EXTRAS=demo,dev,marian,shortlist
	$(BIN)/mtgraph run configs/multi30k.yml --workdir work/multi30k
	$(BIN)/python benchmarks/against_marian.py '$(MULTI30K)' --model work/multi30k/model
	$(BIN)/python benchmarks/decoding.py work/multi30k/model '$(MULTI30K)'
	rm -rf work/multi30k/store
	$(BIN)/mtgraph models add work/multi30k/model --id checkpoint
	$(BIN)/mtgraph models release checkpoint --id release
	for model in checkpoint release checkpoint release checkpoint release; do \
	  $(BIN)/python benchmarks/serving.py $$model '$(MULTI30K)/val.en.gz' --seconds 18 || exit; \
	done
	$(BIN)/python benchmarks/time_to_quality.py '$(MULTI30K)'
	$(BIN)/python benchmarks/shared_cores.py --updates 40
	$(BIN)/python benchmarks/first_update.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch '$@'

# For `mtgraph run --containers`. On Taskcluster the graph builds its own.
images:
	$(ENGINE) build --file docker/cpu/Dockerfile --tag localhost/mtgraph-cpu:latest $(ARGS) .
	$(ENGINE) build --file docker/trainer/Dockerfile --tag localhost/mtgraph-trainer:latest $(ARGS) .

# Carries the settings of taskcluster/config.yml over to .taskcluster.yml.
deployment: install
	$(BIN)/python -m mtgraph.graph.deployment

# Writes the config's reference from its schema.
docs: install
	$(BIN)/python -m mtgraph.config.reference docs/config.md
