PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel oldest-torch benchmarks

demo: .venv/installed
	$(BIN)/occamlab audit digits --out occamlab-audit

# Each worker has a core, so more threads in torch and BLAS would only wait for one another.
test: .venv/installed
	MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[docs]'
	$(BIN)/mkdocs build --strict
	$(BIN)/pytest manual

# Builds dist/*.whl, and audits with it in a clean environment.
wheel:
	PYTHON=$(PYTHON) .ci/wheel

# The tests on the oldest torch that pyproject.toml admits. On Linux that is a download of 3 GB.
oldest-torch: .venv/installed
	$(BIN)/pip install --quiet --upgrade --target build/oldest-torch torch==2.7.1
	PYTHONPATH=$(CURDIR)/build/oldest-torch $(MAKE) test

# make benchmarks DATA=FOLDER [OPTIONS='--only timed']
benchmarks: .venv/installed
	$(BIN)/python -m benchmarks "$(or $(DATA),$(error Set DATA to the folder of data sets))" $(OPTIONS)

# torch goes first, so that no other package's range chooses its build.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
