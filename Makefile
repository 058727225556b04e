# Python 3.11 or later and make are all that it takes to start. `make help` lists the targets.
PYTHON ?= python3
CAPTURES ?= $(patsubst %/tractor,%,$(firstword $(wildcard captures/tractor ../shared/data/tractor) captures))
JOBS ?= 3
BIN := .venv/bin

.PHONY: help install demo test lint kafka bench bench-console chaos month reproduce demo-bundle generate constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

install: .venv/.all ## Install everything, training and tests included, as .venv/bin/ranwatch

demo: .venv/.runtime ## Watch a simulated network live; needs no torch, Java or Docker
	@$(BIN)/ranwatch demo $(ARGS)

test: .venv/.all ## Run the tests in 3 processes; JOBS=0 uses one, and ARGS="-k name" picks some
	$(BIN)/pytest -ra --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.all ## Check style, types and layering
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: ## Run Apache Kafka on 127.0.0.1:9092; needs Java 17 and Maven
	@$(PYTHON) -m tests.servers.kafka

bench: .venv/.all .venv-bench/.peers ## Measure the worker beside its peers
	$(BIN)/python -m benchmarks.compare $(ARGS)

bench-console: .venv/.all ## Measure the console at 1,000 cells and 100,000 incidents
	$(BIN)/python -m benchmarks.console $(ARGS)

chaos: .venv/.all ## Break workers, a broker and a cluster of three, and compare the output
	$(BIN)/python -m tests.chaos $(ARGS)

month: .venv/.all ## Run a simulated month through Kafka, a worker and retrain; ARGS="--seed 1"
	$(BIN)/python -m benchmarks.month $(ARGS)

reproduce: .venv/.all ## Measure detection, fetching the public captures if need be; ARGS="--only tasks" runs a part
	test -d "$(CAPTURES)/tractor" || $(BIN)/ranwatch fetch all --out "$(CAPTURES)"
	$(BIN)/python -m benchmarks.quality "$(CAPTURES)" $(ARGS)

demo-bundle: .venv/.all ## Train onnx_models/demo again
	$(BIN)/python -m benchmarks.quality.demo_bundle

generate: .venv/.all ## Write the dashboards, alert rules and reference pages again
	$(BIN)/python -m grafana.generate
	$(BIN)/python -m docs.generate

constraints: | $(BIN)/uv ## Pin what pyproject.toml needs; ARGS=--upgrade moves to the newest
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--quiet --no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit(\
	"ranwatch needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# Each stamp says that .venv holds these extras.
.venv/.all: EXTRAS := [train,dev]
.venv/.runtime .venv/.all: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable '.$(EXTRAS)'
	@touch .venv/.runtime $@

# The peers' pins are at odds with ours, so they get an environment of their own.
.venv-bench/.peers: benchmarks/peers/requirements.txt pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install --python .venv-bench/bin/python --override constraints.txt --override $< \
		--requirement $< --editable .
	@touch $@
