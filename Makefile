# Each target sets up .venv first, if it has to.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DATA ?= demo

.PHONY: benchmark test lint docs

benchmark: .venv/.runtime
	$(BIN)/rszoo benchmark rszoo_fast mobilenetv3_large_100 densenet121.tv_in1k resnet50 --data "$(DATA)" --train-ratio 0.8 --recipe probe --repeats 10

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[openvino]'
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.runtime
