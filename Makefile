PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: shaders verify test test-slow lint clean

shaders: .venv/.installed
	$(BIN)/shadergen build

verify: .venv/.installed
	$(BIN)/shadergen verify

test: .venv/.installed-dev
	$(BIN)/shadergen toolchain install
	$(PYTEST) -m "not slow"

test-slow: .venv/.installed-dev
	$(BIN)/shadergen toolchain install
	$(PYTEST) -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files -z '*.[ch]' | xargs -0 $(BIN)/clang-format --dry-run --Werror

# Tuning results take a GPU to make, so they stay.
clean:
	if [ -d build ]; then find build -mindepth 1 -maxdepth 1 ! -name tuning.json -exec rm -rf {} +; fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	$(BIN)/python -m compileall -q shadergen
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]'
	$(BIN)/pip install -q --disable-pip-version-check --no-deps ncnn==1.0.20261020  # the tests use none of its dependencies
	$(BIN)/python -m compileall -q shadergen
	touch $@ .venv/.installed
