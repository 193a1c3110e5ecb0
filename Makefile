# `make run` serves and `make test` tests; each first sets up what it needs in $(VENV).
# ARGS is passed on, as in `make run ARGS="--port 9000"` or `make test ARGS=tests/page`.

PYTHON ?= $(shell for python in python3 python3.15 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
FOUND_PYTHON = $(or $(PYTHON),$(error Keepsight needs Python 3.11 or later; name one with PYTHON=))
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: run demo quick test lint constraints

run: $(VENV)/.installed
	$(BIN)/keepsight serve $(ARGS)

demo: $(VENV)/.installed
	$(BIN)/keepsight demo $(ARGS)

quick: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --quiet @tests/quick.txt $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.installed-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	npm run --silent lint

constraints: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	{ head -n 1 constraints.txt && $(BIN)/uv pip compile --quiet --no-header --no-annotate \
		--universal --python-version 3.11 --extra dev pyproject.toml; } > $(VENV)/constraints.txt
	mv $(VENV)/constraints.txt constraints.txt

node_modules: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/pip:
	$(FOUND_PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.installed
