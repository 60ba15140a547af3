BIN := .venv/bin
FLOORS := .venv/floors
NEWEST := .venv/newest
EXAMPLE := data/scam_checker

# Tests run side by side, where NumPy's threads would spin while they wait for a core.
test test-slow test-floors test-newest: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo ui review install install-dev test test-slow test-floors test-newest lint bench constraints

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

# The oldest release that pyproject.toml allows of each library that it names.
test-floors: install-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --compile-bytecode --resolution lowest-direct \
		-e ".[test,openai,postgres,celery]"
	$(FLOORS)/bin/python -m pytest -n auto

# Without the extras for a cluster, which hold Dagster back, and without constraints.txt.
test-newest: install-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(NEWEST)
	$(BIN)/uv pip install --quiet --python $(NEWEST) --compile-bytecode -e ".[test,openai]" psycopg2-binary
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
	$(INSTALL) -c constraints.txt -e ".[dev,postgres,celery]"
	$(BIN)/python -m compileall -q eval_pipeline
	touch $@ .venv/installed

constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate --no-header \
		--no-emit-package eval-pipeline pyproject.toml --output-file constraints.txt
