PYTHON ?= python3
BIN := .venv/bin
INSTALL := PYTHONWARNINGS=ignore $(BIN)/python -m pip install --quiet
# Tests start many processes, and each would compile toolscope again if bytecode were not kept.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest
EXTRAS := alerts,clickhouse,dashboard,fast,mcp,offline,otlp,server

.PHONY: setup demo test test-outside lint bench soak fuzz collector

setup: .venv/.all

demo: .venv/.core
	$(BIN)/toolscope demo

test: .venv/.all
	$(PYTEST) --numprocesses auto --dist worksteal -m "not outside"

# The tests that run another program, such as a browser or ClickHouse. Each skips without its program.
test-outside: .venv/.all
	$(PYTEST) --numprocesses 2 --dist loadfile -m outside

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.all .venv-peers/.all
	$(BIN)/python benchmarks/run.py $(ONLY)

soak: .venv/.all
	$(BIN)/python benchmarks/soak.py

fuzz: .venv/.all
	$(BIN)/python benchmarks/fuzz.py

collector: build/collector/otelcol

build/collector/otelcol: examples/deploy/collector-builder.yaml
	mkdir -p build
	go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config $<

# Dependency groups need pip 25.1.
.venv/.pip:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	touch $@

.venv/.core: pyproject.toml .venv/.pip
	$(INSTALL) --editable ".[offline]"
	touch $@

.venv/.all: pyproject.toml .venv/.pip
	$(INSTALL) --editable ".[$(EXTRAS)]" --group dev
	touch $@ .venv/.core

# Phoenix 20 does not start on the newest OTel SDK, so it has an environment to itself.
.venv-peers/.all: .venv/.all
	$(INSTALL) unwedge==0.2.0
	npm install --silent --no-package-lock --prefix .venv-peers/ccusage ccusage@20.0.24
	$(PYTHON) -m venv .venv-peers/decorators
	.venv-peers/decorators/bin/python -m pip install --quiet logfire openinference-instrumentation
	$(PYTHON) -m venv .venv-peers/phoenix
	.venv-peers/phoenix/bin/python -m pip install --quiet arize-phoenix "opentelemetry-sdk<1.45"
	touch $@
