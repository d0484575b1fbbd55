PYTHON ?= python3
CONFIG ?= dqn/cartpole
RUN_DIR := $(or $(RUN_DIR),runs/$(subst /,-,$(basename $(CONFIG)))-$(shell date +%Y%m%d-%H%M%S))
BIN := .venv/bin

.PHONY: train test bench learn reproduce

train: .venv/installed
	$(BIN)/lit-drl fit --config "$(CONFIG)" --run_dir "$(RUN_DIR)" $(ARGS)
	$(BIN)/lit-drl evaluate "$(RUN_DIR)" --episodes 20 --trust
	@echo "The run is in $(RUN_DIR). See its curves with: $(BIN)/mlflow ui"

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup $(ARGS)

bench: .venv/installed .venv-sb3/installed
	$(BIN)/python -m benchmarks.speed --peer-python .venv-sb3/bin/python $(ARGS)

learn: .venv/installed
	$(BIN)/python -m benchmarks.learn $(ARGS)

# Runs every script, and fails at the end if any did.
reproduce: .venv/installed
	@failed=; for script in examples/reproduce/[!_]*.py; do $(BIN)/python $$script || failed="$$failed $$script"; done; \
	test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

# torch comes first and alone, so that no other package picks a different build of it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

.venv-sb3/installed: benchmarks/sb3-requirements.txt constraints.txt
	$(PYTHON) -m venv .venv-sb3
	.venv-sb3/bin/pip install -q -c constraints.txt torch
	.venv-sb3/bin/pip install -q -c constraints.txt -r benchmarks/sb3-requirements.txt
	touch $@
