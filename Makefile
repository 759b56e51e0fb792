PYTHON ?= python3
BIN := .venv/bin

.PHONY: shaders verify test lint clean

shaders: .venv/.installed
	$(BIN)/shadergen build

verify: .venv/.installed
	$(BIN)/shadergen verify

test: .venv/.installed-dev
	$(BIN)/shadergen toolchain install
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	$(BIN)/python -m compileall -q shadergen
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]'
	$(BIN)/python -m compileall -q shadergen
	touch $@ .venv/.installed
