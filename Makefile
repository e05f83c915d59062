# Every target makes the virtual environment that it needs, and only calls fa-ci or a checker.
PYTHON ?= python3
VENV ?= .venv
ENGINE ?= auto
DEVICE ?= auto
PLATFORM ?= native
ARGS ?=

BIN := $(VENV)/bin
FA_CI := $(BIN)/fa-ci
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
OLD_TORCH := .cache/torch-2.1.2
NEWEST := .cache/newest
EMULATION_TESTS := $(addprefix tests/integration/test_,emulation.py sanitizer.py torch_compile.py exploring.py)
TOOLS := .cache/tools
FROM_CONDA_FORGE = $(or $(shell command -v micromamba || command -v conda),$(error This needs micromamba or conda)) \
	create --quiet --yes --override-channels --channel conda-forge --prefix

.DEFAULT_GOAL := help
.PHONY: help run test test-integration test-all test-rocm test-cuda test-old-torch test-newest bench bench-emulation lint lint-workflows

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: $(VENV)/.installed ## Check the bundled kernels for rocm6.0, with no Docker and no GPU needed
	@$(FA_CI) run --platform rocm6.0 --engine host --device $(DEVICE) $(ARGS)

test: $(VENV)/.installed-dev ## Run fa-ci's unit tests and a few whole runs
	$(PYTEST) tests/unit tests/end_to_end $(ARGS)

test-integration: $(VENV)/.installed-dev ## Run the other tests, with Docker if FA_CI_TEST_DOCKER_HOST names an engine
	$(PYTEST) tests/integration -m 'not slow' $(ARGS)

test-all: $(VENV)/.installed-dev ## Run both, and the slow tests on every Triton release and published packages
	$(PYTEST) $(ARGS)

test-rocm: $(VENV)/.installed ## Check the bundled kernels for rocm6.0; set ENGINE and DEVICE to choose
	@$(FA_CI) run --platform rocm6.0 --engine $(ENGINE) --device $(DEVICE) $(ARGS)

test-cuda: $(VENV)/.installed ## The same for cuda12.8
	@$(FA_CI) run --platform cuda12.8 --engine $(ENGINE) --device $(DEVICE) $(ARGS)

test-old-torch: $(VENV)/.installed $(OLD_TORCH)/.installed ## `make run` on Python 3.10 and torch 2.1.2; needs micromamba or conda
	@FA_CI_PYTHON=$(abspath $(OLD_TORCH))/bin/python $(FA_CI) run --platform rocm6.0 --engine host --device emulate $(ARGS)

test-newest: $(VENV)/.installed-dev ## Run the tests of emulation on the newest torch and Triton
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --upgrade torch $(if $(FA_CI_TORCH_INDEX),--index-url $(FA_CI_TORCH_INDEX))
	$(NEWEST)/bin/pip install --quiet --upgrade triton numpy pytest setuptools
	FA_CI_TEST_PYTHON=$(abspath $(NEWEST))/bin/python $(PYTEST) $(EMULATION_TESTS) -m 'not slow' $(ARGS)

bench: $(VENV)/.installed ## Time the bundled kernels beside PyTorch's, on this machine's GPU
	@$(FA_CI) run --platform $(PLATFORM) --engine $(ENGINE) --device gpu --stage bench $(ARGS)

bench-emulation: $(VENV)/.installed ## Time emulated kernels beside the last release with the interpreter, and torch
	@$(BIN)/python scripts/bench_emulation.py $(ARGS)

lint: $(VENV)/.installed-dev ## Check style, types, the direction of imports and the generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(wildcard fa_ci/worker/executors/native/*.h fa_ci/worker/executors/*/native/*.[ch])
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check

lint-workflows: $(VENV)/.installed-dev $(TOOLS)/.installed ## actionlint and zizmor; also installs act for the tests
	PATH="$(abspath $(TOOLS))/bin:$$PATH" actionlint
	$(BIN)/zizmor --offline --quiet .github

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv --upgrade-deps $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

.cache/torch-%/.installed:
	$(FROM_CONDA_FORGE) $(abspath $(@D)) python=3.10 'pytorch=$*=cpu_generic*' 'numpy<2' pip
	@touch $@

$(TOOLS)/.installed:
	$(FROM_CONDA_FORGE) $(abspath $(TOOLS)) act actionlint shellcheck
	@touch $@

.cache/engines/.installed:
	$(FROM_CONDA_FORGE) $(abspath $(@D)) podman apptainer
	@touch $@
