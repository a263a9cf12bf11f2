# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILT_DOCS := docs/_build docs/reference/generated

RECENT := import sys; sys.exit(sys.version_info < (3, 11))
# The interpreter itself, even if it is called from inside an environment.
BASE := import os, sys; print(os.path.realpath(sys._base_executable))
ifeq ($(origin PYTHON),command line)
IF_ASKED := && test "$$($(BIN)/python -c '$(BASE)')" = "$$($(PYTHON) -c '$(BASE)' 2>/dev/null)"
endif

.PHONY: demo test test-long lint docs validate bench clean environment

demo: $(VENV)/has-package
	$(BIN)/meanfield-pde demo -o demo --show

# Many tests start a process, which would compile the package anew under PYTHONDONTWRITEBYTECODE.
test test-long: $(VENV)/has-dev
	$(BIN)/python -m compileall -q -x validation/output meanfield_pde validation
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile \
	  -m "$(if $(filter test,$@),not )long"

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# From scratch, since a page that is not rebuilt does not repeat its warnings.
docs: $(VENV)/has-docs
	rm -rf $(BUILT_DOCS)
	$(BIN)/python -m sphinx -M html docs docs/_build --quiet --fail-on-warning
	@echo "The manual is at docs/_build/html/index.html"

validate: $(VENV)/has-data
	$(BIN)/python -m validation.paper $(if $(filter-out 0,$(QUICK)),--quick)

bench: $(VENV)/has-bench
	$(BIN)/python -m validation.benchmarks

clean:
	rm -rf $(VENV) $(BUILT_DOCS) demo validation/output

# Reuses the environment only if it works, and is of the Python that was asked for, if one was.
environment:
	@if $(BIN)/python -c '$(RECENT)' 2>/dev/null $(IF_ASKED); then \
	  test -x $(BIN)/pip || "$$($(BIN)/python -c '$(BASE)')" -m venv $(VENV); exit; fi; \
	$(PYTHON) -c '$(RECENT)' 2>/dev/null || { \
	  found=$$($(PYTHON) -V 2>&1) || found=missing; \
	  echo "This needs Python 3.11 or later, and $(PYTHON) is $$found."; \
	  echo "Name another, as in: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.11"; exit 1; } >&2; \
	if test -n "$$(ls -A $(VENV) 2>/dev/null)"; then \
	  test $(VENV) = .venv -a -f .venv/pyvenv.cfg || { \
	    echo "$(VENV) is not an environment of $(PYTHON). Remove it, or give another VENV=." >&2; exit 1; }; \
	  echo "Making $(VENV) again, with $(PYTHON)."; fi; \
	"$$($(PYTHON) -c '$(BASE)')" -m venv --clear $(VENV)

# The empty recipe has make look at this file only after `environment`, which may write it anew.
$(VENV)/pyvenv.cfg: environment ;

$(VENV)/has-package: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
