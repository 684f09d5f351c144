# Every target sets up what it needs, inside this folder. Only Python 3.11 or later must be there.
# On Linux, torch brings 4.5 GB of GPU libraries. UV_TORCH_BACKEND=cpu leaves them out. It is not the default
# because it fetches torch from PyTorch's own index, past any mirror that a site has set.

PYTHON ?= python3
PYTEST_FLAGS ?=
BIN := .venv/bin
UV := .tools/uv/bin/uv
INSTALLED := .venv/.installed

.PHONY: help install demo test lint kafka

help:
	@echo "make demo     find, name and report disturbances on a simulated fleet"
	@echo "make install  put gridcls and the development tools in .venv"
	@echo "make test     run the tests"
	@echo "make lint     check style, types and imports"
	@echo "make kafka    run Apache Kafka on localhost:9092 (needs Java 17 and Maven)"

install: $(INSTALLED)
	@echo "Installed. Run $(BIN)/gridcls, or put it on your path with: . $(BIN)/activate"

demo: $(INSTALLED)
	$(BIN)/gridcls demo

# One worker more than two cores, since the tests of servers spend much of their time waiting.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(PYTEST_FLAGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(INSTALLED)
	$(BIN)/python -m tools.broker

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gridcls needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml | $(UV)
	test -x $(BIN)/python || $(UV) venv --python .tools/uv/bin/python .venv
	$(UV) pip install --python $(BIN)/python --editable '.[dev]'
	touch $@
