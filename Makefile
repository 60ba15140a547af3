BIN := .venv/bin
FLOORS := .venv/floors
NEWEST := .venv/newest
OTHER := .venv/other
EXAMPLE := data/scam_checker
# The interpreter of `make test-python`: a path, a command or a version.
PYTHON ?= 3.14

# Tests run side by side, where NumPy's threads would spin while they wait for a core.
test test-slow test-python test-floors test-newest: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo ui review install install-dev lint bench constraints
.PHONY: test test-slow test-python test-floors test-newest install-python install-floors

demo: install
	$(BIN)/eval-pipeline run $(EXAMPLE)
	$(BIN)/eval-pipeline verify $(EXAMPLE) --variant guarded
	$(BIN)/eval-pipeline report $(EXAMPLE) guarded --against rules --html .eval-pipeline/report.html > /dev/null

ui: install
	$(BIN)/eval-pipeline ui data

review: install
	$(BIN)/eval-pipeline review $(EXAMPLE)

test: install-dev
	$(BIN)/pytest -n auto

# One process more than CI has cores, since these tests often wait for a server.
test-slow: install-dev
	$(BIN)/pytest -m slow -n 3 --dist worksteal

test-python: install-python
	$(OTHER)/bin/python -m pytest -n auto

install-python: install-dev
	$(BIN)/uv venv --quiet --clear --python "$(PYTHON)" $(OTHER)
	$(UV_INSTALL) --python $(OTHER) -c constraints.txt -e ".[dev,postgres,celery]"
	$(OTHER)/bin/python -m compileall -q eval_pipeline

test-floors: install-floors
	$(FLOORS)/bin/python -m pytest -n auto

# The oldest release that pyproject.toml allows of each library that it names.
install-floors: install-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(UV_INSTALL) --python $(FLOORS) --resolution lowest-direct -e ".[test,openai,postgres,celery]"

# Without the extras for a cluster, which hold Dagster back, and without constraints.txt.
test-newest: install-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(NEWEST)
	$(UV_INSTALL) --python $(NEWEST) -e ".[test,openai]" psycopg2-binary
	$(NEWEST)/bin/python -m pytest -n auto

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install-dev
	$(BIN)/python -m eval_pipeline_tests.benchmarks.peers

install: .venv/installed
install-dev: .venv/installed-dev

# uv compiles no bytecode unless asked to, and without it every start takes twice as long.
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
ifneq ($(shell uv --version 2> /dev/null),)
CREATE := uv venv --python ">=3.11" .venv
INSTALL := uv pip install --quiet --python $(BIN)/python --compile-bytecode
else
CREATE := python3 -m venv .venv
INSTALL := $(BIN)/python -m ensurepip > /dev/null && $(BIN)/python -m pip install --quiet
endif

$(BIN)/python:
	$(CREATE)

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e .
	$(BIN)/python -m compileall -q eval_pipeline
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt uv
	$(UV_INSTALL) --python $(BIN)/python -c constraints.txt -e ".[dev,postgres,celery]"
	$(BIN)/python -m compileall -q eval_pipeline
	touch $@ .venv/installed

constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate --no-header \
		--no-emit-package eval-pipeline pyproject.toml --output-file constraints.txt
