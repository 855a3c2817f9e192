PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := $(VENV)/floors
WORKERS ?= 2
QUICK := tests/tables tests/reputation tests/reranking tests/cli
NUMERIC := tests/audit tests/datasets tests/evaluation tests/recommender

# The idle threads of BLAS would spin on the other worker's core.
IN_WORKERS = OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS)
# Checked kernels get a cache of their own, since Numba's does not record this setting.
CHECK_BOUNDS = NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath $(VENV))/bounds-cache
# NumPy's names for AVX-512 change with its version, so it is asked which it uses on this CPU.
AVX512 = $(filter AVX512% X86_V4,$(shell $(BIN)/python -c \
	'import numpy; print(*numpy.show_config("dicts")["SIMD Extensions"].get("found", []))'))

.PHONY: demo test test-bounds test-quick test-connect test-floors lint docs bench clean

demo: $(VENV)/.core
	$(BIN)/evenrank demo

test: $(VENV)/.test
	$(IN_WORKERS) $(ARGS)

test-bounds: $(VENV)/.test
	$(CHECK_BOUNDS) $(IN_WORKERS) $(ARGS)

# The quick tests under other conditions: with bounds checked, and with NumPy's AVX-512 off.
test-quick: $(VENV)/.test
	EVENRANK_DATA= NPY_DISABLE_CPU_FEATURES="$(AVX512)" $(CHECK_BOUNDS) $(IN_WORKERS) -q \
		$(QUICK) $(NUMERIC) --ignore tests/audit/test_browser.py $(ARGS)

test-connect: $(VENV)/.test
	EVENRANK_SPARK=connect $(BIN)/pytest tests/spark $(ARGS)

# The demo and a part of the tests, with the oldest version of everything, Spark 3.5 among them.
test-floors: export NUMBA_CACHE_DIR := $(abspath $(FLOORS))/cache
test-floors: $(FLOORS)/.installed
	cd $(FLOORS) && bin/evenrank demo
	EVENRANK_DATA= $(FLOORS)/bin/pytest -q --numprocesses $(WORKERS) $(QUICK)
	$(FLOORS)/bin/pytest -q tests/spark $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	rm -rf build/pages && mkdir -p build/pages
	cp -R README.md CHANGELOG.md LICENSE docs examples benchmarks build/pages
	$(BIN)/zensical build --clean --strict

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) evenrank-demo
	find src -name __pycache__ -prune -exec rm -r {} +

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --editable ".[serve,spark]" --group $*
	touch $@

$(VENV)/.docs: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --group docs
	touch $@

$(FLOORS)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet "pip>=25.1"
	grep -Eo '"[a-z][][a-z0-9-]*>=[0-9.]+' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(FLOORS)/versions.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --editable ".[serve,spark]" --group quick \
		--constraint $(FLOORS)/versions.txt
	touch $@
