PYTHON ?= python3
BIN := .venv/bin
# uv finds or downloads the interpreter that .python-version names. If uv is not on the PATH, pip installs it into .uv.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test test-docs lint docs

demo: .venv/installed
	$(BIN)/scenelogic ask examples/coffee.jpg "What is to the right of the cup?"

# One thread for each worker: threads that share a core busy-wait, which makes the tests several times slower.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The whole manual, with the parts that train, download or serve, which `test` skips.
test-docs: .venv/installed-dev
	$(BIN)/pytest -q -m "" --durations 15 tests/test_docs.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, with the API reference generated from the docstrings.
docs: .venv/created
	$(UV) pip install --quiet --python .venv --editable '.[docs]'
	$(BIN)/mkdocs build --strict

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

.venv/created: .python-version | $(filter .uv/bin/uv,$(UV))
	$(UV) venv --quiet --clear --seed --no-project --python $$(cat .python-version) .venv
	touch $@

.venv/installed: pyproject.toml .venv/created
	$(UV) pip install --python .venv --compile-bytecode --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/created
	$(UV) pip install --python .venv --compile-bytecode --editable '.[dev]'
	touch $@ .venv/installed
