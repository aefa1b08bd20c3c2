PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo kernels test lint

demo: $(VENV)/.installed
	$(BIN)/neuroevo identify stirred-tank

# One tiny run fills Numba's cache first, or each of pytest's workers would compile the same kernels.
kernels: $(VENV)/.installed-dev
	$(BIN)/python -c "import neuroevo as ne; ne.identify(ne.load_dataset('duffing'), time_limit=0.1).model"

# The workers fill the cores, so BLAS threads would only wait on each other.
test: kernels
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "neuroevo needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.installed
