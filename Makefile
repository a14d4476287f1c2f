PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --prefer-binary
TORCH := 2.13.0
SHAPE := build/installed-shape
PARTS := broker coordinator device_sim models
# pip compiles what it copies, but not an editable install.
COMPILE := $(BIN)/python -m compileall -q fedkeys $(PARTS)
# The peers' environment. Name one that exists, and it is used as it is.
PEERS ?= build/peers
PEERS_PIP := build/peers/bin/python -m pip install --quiet --prefer-binary
BENCH := PYTHONPATH=benchmarks $(BIN)/python -P -m peers --peers "$(PEERS)"
BENCH_NEEDS := .venv/installed-dev $(if $(filter build/peers,$(PEERS)),build/peers/installed)

.PHONY: run test lint wheel check-wheel bench bench-search

run: .venv/installed
	@$(COMPILE)
	@$(BIN)/fedkeys run $(ARGS)

test: .venv/installed-dev
	@$(COMPILE)
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

# mypy and import-linter need the packages where they are once installed, so they get a folder of links.
lint: .venv/installed-dev .ci/node_modules
	.ci/node_modules/.bin/biome check --config-path .ci fedkeys/web/page
	.ci/node_modules/.bin/tsc --project .ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(SHAPE) && mkdir -p $(SHAPE)/fedkeys
	@ln -s "$(CURDIR)"/fedkeys/* $(foreach part,$(PARTS),"$(CURDIR)/$(part)") $(SHAPE)/fedkeys
	cd $(SHAPE) && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p fedkeys
	cd $(SHAPE) && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml

# By way of the source archive, so that no file left in build/ by an earlier build gets in.
wheel: .venv/installed-dev
	@rm -rf dist
	$(BIN)/python -P -m build --no-isolation --quiet

check-wheel: wheel
	.ci/check-wheel $(BIN)/python dist/*.whl

bench: $(BENCH_NEEDS)
	@$(COMPILE)
	@$(BENCH) $(ARGS)

bench-search: $(BENCH_NEEDS)
	@$(BENCH) --search $(ARGS)

.ci/node_modules: .ci/package-lock.json
	@npm ci --silent --prefix .ci
	@touch $@

build/peers/installed: benchmarks/peers/requirements.txt
	@echo "Installing the peers into build/peers. This happens once, and takes a few minutes."
	@$(PYTHON) -m venv build/peers
	@$(PEERS_PIP) --no-deps 'torch==$(TORCH)+cpu' 2>/dev/null || echo "pip knows no CPU build of torch, so it takes the usual one."
	@$(PEERS_PIP) 'torch==$(TORCH)' --requirement $<
	@touch $@

# A CPU build of torch is far smaller than the usual one, so it goes first wherever pip can find it.
.venv/torch:
	@$(PYTHON) -c 'import sys; sys.exit("fedkeys needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	@echo "Installing into .venv. This happens once, and takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(PIP) --no-deps 'torch==$(TORCH)+cpu' 2>/dev/null || echo "pip knows no CPU build of torch, so it takes the usual one."
	@touch $@

.venv/installed: .venv/torch pyproject.toml
	@$(PIP) --editable .
	@touch $@

.venv/installed-dev: .venv/torch pyproject.toml
	@$(PIP) --editable '.[dev,shakespeare]'
	@$(BIN)/fedkeys corpus shakespeare >/dev/null
	@touch $@ .venv/installed
