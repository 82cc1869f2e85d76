# Each target creates the virtual environment that it needs, from only Python and make.

PYTHON ?= python3
JOBS ?= 2
PYTEST = -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

.PHONY: help demo test test-newest test-install test-tensorflow litert bench-lists lint format clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "%-16s %s\n", $$1, $$2}'

demo: .venv/ready ## fit a Kalman filter to the Nile's flow
	.venv/bin/python examples/nile.py

test: .venv-test/ready ## run the tests; ARGS="-k kalman" goes to pytest
	.venv-test/bin/python $(PYTEST)

test-newest: .venv-newest/ready ## run the tests on the newest JAX, under Python 3.12 or later
	.venv-newest/bin/python -m pip install -q --upgrade jax
	.venv-newest/bin/python $(PYTEST)

test-install: .venv-dev/ready ## run the README's example from a wheel and from a git URL
	.venv-dev/bin/python scripts/check_install.py

test-tensorflow: .venv-tensorflow/ready ## compare the explicit lists with TensorFlow's
	.venv-tensorflow/bin/python -m pytest -q tests/tensorflow/test_*.py $(ARGS)

litert: .venv-tensorflow/ready ## turn a converted loop into a TensorFlow Lite model, and run it
	.venv-tensorflow/bin/python examples/lite_model.py

bench-lists: .venv/ready ## time the explicit lists
	.venv/bin/python benchmarks/lists.py

lint: .venv-dev/ready ## run ruff and mypy
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

format: .venv-dev/ready ## format the code and sort its imports
	.venv-dev/bin/ruff check --select I --fix .
	.venv-dev/bin/ruff format .

clean: ## remove the environments and build outputs
	rm -rf .venv .venv-* .*_cache .hypothesis build dist *.egg-info

# $(call environment,interpreter,what pip installs)
define environment
	$(1) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -e $(2)
	@touch $@
endef

.venv/ready: pyproject.toml
	$(call environment,$(PYTHON),.)

.venv-test/ready: pyproject.toml
	$(call environment,$(PYTHON),".[test]")

.venv-dev/ready: pyproject.toml
	$(call environment,$(PYTHON),".[dev]")

.venv-tensorflow/ready: pyproject.toml
	$(call environment,$(PYTHON),".[tensorflow]" pytest)

.venv-newest/ready: pyproject.toml
	$(call environment,"$$(sh scripts/newest_python.sh)",".[test]")
