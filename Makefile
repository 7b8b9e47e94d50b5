PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test test-cluster lint bench bench-gpu headlines chaos

quickstart: $(VENV)/.installed
	$(BIN)/relvae sweep quickstart
	@echo "Run '. $(BIN)/activate' first, to have the relvae command."

test: $(VENV)/.installed
	$(BIN)/pytest -n 2 --dist loadgroup

# Also needs PostgreSQL, SeaweedFS and Chromium. A test whose program is missing skips, and says so.
test-cluster: $(VENV)/.installed-cluster
	$(BIN)/pytest -n 2 --dist loadgroup -m 'cluster and not chaos'

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed
	$(BIN)/python -m benchmarks

bench-gpu: $(VENV)/.installed
	$(BIN)/python -m benchmarks.gpu

# Retrains the presets behind the published MNIST figures. It takes too long for CI.
headlines: $(VENV)/.installed
	$(BIN)/python -m benchmarks.headlines

# Also needs SeaweedFS, and Slurm with munge.
chaos: $(VENV)/.installed-cluster
	$(BIN)/pytest -m chaos
	$(BIN)/python -m tests.chaos --kills 20
	$(BIN)/python -m tests.cluster.chaos --faults 100

$(VENV)/.installed: EXTRAS := dev
$(VENV)/.installed-cluster: EXTRAS := dev,cluster,services
$(VENV)/.installed $(VENV)/.installed-cluster: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "relvae needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	@touch $(VENV)/.installed $@
