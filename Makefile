# Every target creates the environment it needs. PYTHON must be 3.11, 3.12 or 3.13.
PYTHON ?= python3
BIN := .venv/bin

# LAUNCHER is basic, joblib or submitit_slurm. OPTIMIZER is lm, bfgs or adam.
LAUNCHER ?= joblib
OPTIMIZER ?= lm
REPRODUCE = $(BIN)/nanova reproduce hydra/launcher=$(LAUNCHER) optimizer=$(OPTIMIZER) $(ARGS)

.PHONY: run test test-all lint reproduce ablations reproduce-quick benchmark benchmark-public benchmark-links benchmark-curves benchmark-designs benchmark-verdicts benchmark-checks benchmark-latency benchmark-gradient benchmark-reading

run: .venv/.installed  ## Train on Ishigami. ARGS="dataset=piston" adds overrides.
	$(BIN)/nanova train $(ARGS)

test: .venv/.installed
	$(BIN)/pytest -m "not slow" $(ARGS)

test-all: .venv/.installed  ## Also the launchers, an MLflow server, the wheel and the reproduction.
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce: .venv/.installed
	$(REPRODUCE)

ablations: .venv/.installed
	$(REPRODUCE) --ablations

reproduce-quick: .venv/.installed
	$(REPRODUCE) --quick

benchmark: .venv/.peers  ## Beside the peers. ARGS="--help" shows how to run a part.
	$(BIN)/python -m scripts.benchmark $(ARGS)

benchmark-public: .venv/.peers .venv-release/.installed  ## Beside the first release, on public tables.
	$(BIN)/python -m scripts.public $(ARGS)

benchmark-links: .venv/.peers  ## Two classes and counts, beside CatBoost, EBM and linear models.
	$(BIN)/python -m scripts.links $(ARGS)

benchmark-curves: .venv/.installed  ## Curves whose indices are known.
	$(BIN)/python scripts/benchmark_curves.py $(ARGS)

benchmark-designs: .venv/.peers  ## Small designs, beside a Gaussian process, sparse chaos and least squares.
	$(BIN)/python -m scripts.designs $(ARGS)

benchmark-verdicts: .venv/.installed  ## The warnings and the verdict, on known traps, pure noise and clean tables.
	$(BIN)/python -m scripts.verdicts $(ARGS)

benchmark-checks: .venv/.installed  ## Planted violations, and false alarms in service.
	$(BIN)/python -m scripts.checks $(ARGS)

benchmark-latency: .venv/.peers
	$(BIN)/python scripts/benchmark_latency.py

benchmark-gradient: .venv/.installed
	$(BIN)/python scripts/benchmark_gradient.py $(ARGS)

benchmark-reading: .venv/.installed
	$(BIN)/python scripts/benchmark_reading.py

.venv/.peers: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[benchmark]'
	$(BIN)/pip install --quiet --no-deps ISLP  # For one table. It would bring PyTorch.
	@touch $@

.venv-release/.installed:
	$(PYTHON) -m venv .venv-release
	.venv-release/bin/pip install --quiet "git+file://$(CURDIR)@170b745"
	@touch $@

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "nanova needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.13 run")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
