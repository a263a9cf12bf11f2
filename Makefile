# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint validate bench clean

demo: $(VENV)/has-package
	$(BIN)/meanfield-pde demo -o demo --show

test: $(VENV)/has-dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

validate: $(VENV)/has-data
	$(BIN)/python -m validation.paper $(if $(filter-out 0,$(QUICK)),--quick)

bench: $(VENV)/has-bench
	$(BIN)/python -m validation.benchmarks

clean:
	rm -rf $(VENV) demo validation/output

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
