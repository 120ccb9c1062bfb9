PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/lib/python$(PYTHON_VERSION)/.installed
COMPILE = $(BIN)/uv pip compile --quiet --no-header --no-annotate --upgrade

.PHONY: install demo lint browser test checks test-fast soak stack stack-down bundle deploy bench docs pins

install: $(INSTALLED)

# The empty rule makes a missing interpreter trigger a reinstall.
$(BIN)/python: ;

$(INSTALLED): pyproject.toml requirements/dev.txt $(BIN)/python
	PYTHON="$(PYTHON)" infra/create-venv.sh
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint requirements/dev.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--requirement requirements/dev.txt --editable .
	$(BIN)/python -m compileall -q functions
	touch $@

demo: install
	$(BIN)/rickhouse demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

browser: install
	$(BIN)/python -m infra.browser

# The tests that need no stack run while it starts.
test: install
	$(MAKE) --jobs stack checks

# Idle OpenBLAS and OpenMP threads spin. tests/support/scheduling.py defines the groups and their order.
checks: lint browser
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test-fast: install
	$(BIN)/pytest -m 'not (stack or slow or soak)' --ignore tests/web

soak: stack
	$(BIN)/pytest -m soak

stack: install
	$(BIN)/python -m localstack.launcher up

stack-down: install
	$(BIN)/python -m localstack.launcher down

bundle: install
	$(BIN)/python -m infra.bundle

# PARAMETERS is a list of Name=value. The command is not echoed, because it can contain OpenAiKey.
deploy: install
	$(if $(STACK),,$(error Give the stack's name: make deploy STACK=name))
	@$(BIN)/python -m infra.deploy $(STACK) $(PARAMETERS)

# DATA is the directory of data sets. PARTS selects a subset of the benchmarks.
DATA ?= data
bench: install
	$(BIN)/python -m benchmarks --data $(DATA) $(PARTS)

docs: install
	$(BIN)/python -m docs.generate

# Upgrades every pin. The functions get the versions that the tests use.
# LocalStack's Python version is LOCALSTACK_PYTHON_VERSION in infra/cache.py.
pins: install
	$(COMPILE) --universal --python-version $(PYTHON_VERSION) --all-extras --group dev pyproject.toml -o requirements/dev.txt
	$(COMPILE) --universal --python-version $(PYTHON_VERSION) requirements/peers.in -o requirements/peers.txt
	$(COMPILE) --python-version $(PYTHON_VERSION) --python-platform x86_64-manylinux_2_34 requirements/functions.in \
		--constraints requirements/dev.txt --excludes requirements/functions-excluded.txt -o requirements/functions.txt
	for name in lambda-runtime ministack; do \
		$(COMPILE) --python-version $(PYTHON_VERSION) requirements/$$name.in -o requirements/$$name.txt || exit 1; \
	done
	$(COMPILE) --python-version 3.13 requirements/localstack.in -o requirements/localstack.txt
