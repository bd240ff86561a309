PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin

export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: help install demo ui test test-quick test-old-spark test-gpu lint style docs compose-check peers constraints clean
.DELETE_ON_ERROR:
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z.-]+:.*## / {printf "  make %-15s%s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Install pinned versions into .venv, and Java if it is missing
	@scripts/ensure_java.sh

demo: install ## Run the example's DAG on a synthetic shop, and show the result
	@$(BIN)/python scripts/demo.py

ui: install ## Start Airflow for the example, on 127.0.0.1 (PORT=8080)
	@exec $(BIN)/python scripts/ui.py --port $(PORT)

# Without bytecode, each of the tests' processes would compile graphmill again.
test test-quick test-old-spark: export PYTHONDONTWRITEBYTECODE :=

# Three workers for two cores, since many tests wait for a server or a timeout.
# xdist would put the files with the fewest tests last, and those are the longest.
# mypy and the import rules are among the tests.
test: install style compose-check .tools/hdfs/.installed ## Run every check and every test
	@scripts/ensure_chromium.sh
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-quick: style ## Run ruff, and the tests that start no Spark, torchrun or Airflow
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-old-spark: install .tools/.installed ## Run the Spark tests on Spark 3.5 and 4.0
	scripts/test_on_spark.sh 3.5
	scripts/test_on_spark.sh 4.0

test-gpu: ## On a GPU host, with its own Python: run the GPU tests and the GPU benchmark
	$(PYTHON) -m pip install --quiet --editable ".[train]" pytest pytest-timeout torch-geometric
	$(PYTHON) -m pytest -m gpu
	$(PYTHON) -m benchmarks.gpu

lint: style ## Run ruff, mypy and the import rules
	$(BIN)/mypy
	$(BIN)/lint-imports

style: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

docs: .venv/.installed ## Write docs/reference/ from the code
	$(BIN)/python scripts/write_reference.py

compose-check: .tools/.installed ## Validate docker-compose.yaml, which needs no Docker engine
	@$(PYTHON) scripts/fill_env.py .env.example > .tools/throwaway.env
	env docker-compose --env-file .tools/throwaway.env --profile '*' config -q

peers: install ## Install what the benchmarks compare with, into .peers
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[bench]"
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --disable-pip-version-check --requirement benchmarks/peers/requirements.txt

.env: ## Generate the secrets for docker-compose.yaml
	umask 077 && $(PYTHON) scripts/fill_env.py .env.example > $@

constraints: ## Pin the versions that .venv holds now
	@frozen="$$($(BIN)/pip freeze --exclude-editable)" && \
		printf '%s\n' "$$(head -n 1 constraints.txt)" "$$frozen" | sed 's/+cpu$$//' > .venv/constraints.txt
	mv .venv/constraints.txt constraints.txt

clean: ## Remove the example's data and results, Airflow's state and caches. Keeps .venv, .tools, .peers and .env
	rm -rf .airflow examples/shop/data examples/shop/work build dist .hypothesis .*_cache
	find benchmarks dags examples pipeline scripts tests -name __pycache__ -prune -exec rm -rf {} +

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("graphmill needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv. The first time takes a few minutes."
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	@touch $@

.tools/.installed: scripts/install_tools.sh
	@scripts/install_tools.sh .tools
	@touch $@

# After the other tools, whose installer empties .tools.
.tools/hdfs/.installed: scripts/install_hdfs.sh .tools/.installed | .venv/.installed
	@scripts/install_hdfs.sh .tools/hdfs $(BIN)/python
	@touch $@
