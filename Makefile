PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest

.PHONY: quickstart test test-cluster lint bench bench-gpu headlines chaos lowest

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

# Retrains what the published figures rest on: MNIST and, with RELVAE_PHOTOS, the photographs. It takes too long for CI.
headlines: $(VENV)/.installed
	$(BIN)/python -m benchmarks.headlines

# Also needs SeaweedFS, and Slurm with munge.
chaos: $(VENV)/.installed-cluster
	$(BIN)/pytest -m chaos
	$(BIN)/python -m tests.chaos --kills 20
	$(BIN)/python -m tests.cluster.chaos --faults 100

# With each dependency at its lower bound: trains on a folder, predicts, exports and sweeps. It downloads several GB.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct -r pyproject.toml --extra onnx --extra heic
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --editable . hypothesis onnxruntime pytest pytest-xdist
	$(LOWEST)/bin/pytest tests/backbones tests/images tests/ingest/test_tiff.py tests/runs/test_portable.py \
		tests/launch/test_photographs.py

$(VENV)/.installed: EXTRAS := dev
$(VENV)/.installed-cluster: EXTRAS := dev,cluster,services
$(VENV)/.installed $(VENV)/.installed-cluster: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "relvae needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	@touch $(VENV)/.installed $@
