# Each target but `gpu` creates the virtual environment that it needs, from only Python and make.

PYTHON ?= python3
JOBS ?= 2
CUDA ?= cuda
COMMA = ,
PYTEST = -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

.PHONY: help demo test test-quick test-newest test-install test-tensorflow test-gpt2 gpt2 fuzz litert bench bench-gradients bench-scaling bench-lists bench-containers bench-overheads gpu gpu-on-cpu test-gpu docs lint format clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "%-16s %s\n", $$1, $$2}'

demo: .venv/ready ## fit a Kalman filter to the Nile's flow
	.venv/bin/python examples/nile.py

test: .venv-test/ready ## run the tests; ARGS="-k kalman" goes to pytest
	.venv-test/bin/python $(PYTEST)

test-quick: .venv-test/ready ## run a fixed sample of the tests, in about 90 seconds
	.venv-test/bin/python $(PYTEST) --quick

test-newest: .venv-newest/ready ## run the tests on the newest JAX, under Python 3.14 if it can be had
	.venv-newest/bin/python -m pip install -q --upgrade jax
	.venv-newest/bin/python $(PYTEST)

test-install: .venv-dev/ready ## run the README's example from a wheel and from a git URL
	.venv-dev/bin/python scripts/check_install.py

test-tensorflow: .venv-tensorflow/ready ## compare the explicit lists with TensorFlow's
	.venv-tensorflow/bin/python -m pytest -q tests/tensorflow/test_*.py $(ARGS)

test-gpt2: .venv-transformers/ready ## compare the GPT-2 example's tokens with those of transformers
	.venv-transformers/bin/python -m pytest -q tests/gpt2/test_gpt2.py $(ARGS)

gpt2: .venv-gpt2/ready ## decode with distilgpt2 in one compiled loop, and time it
	.venv-gpt2/bin/python examples/gpt2.py

fuzz: .venv-test/ready ## compare generated programs with Python; PROGRAMS=5000 SEED=0 ARGS=--help
	.venv-test/bin/python -m tests.generator.fuzz --programs $(or $(PROGRAMS),200) --seed $(or $(SEED),0) $(ARGS)

litert: .venv-tensorflow/ready ## turn a converted loop into a TensorFlow Lite model, and run it
	.venv-tensorflow/bin/python examples/lite_model.py

bench: .venv-bench/ready ## time each workload beside Numba and hand-written lax, and draw the chart
	.venv-bench/bin/python benchmarks/versus_numba.py
	.venv-bench/bin/python benchmarks/run.py $(or $(ARGS),--no-rivals)
	AUTOLIST_BACKEND=lax .venv-bench/bin/python benchmarks/run.py $(or $(ARGS),--chart docs/benchmark.png)
	.venv-bench/bin/python benchmarks/unrolled.py
	.venv-bench/bin/python benchmarks/memory.py

bench-gradients: .venv-bench/ready ## time gradients at ten times the length, and beside Equinox
	.venv-bench/bin/python benchmarks/gradients.py

bench-scaling: .venv/ready ## show how costs grow with trip count, source length and nesting
	.venv/bin/python benchmarks/scaling.py

bench-overheads: .venv-test/ready ## time a progress bar, the import, and a call of autolist.jit
	.venv-test/bin/python benchmarks/overheads.py

bench-containers: .venv-bench/ready ## time a heap, a dict and a recursion beside Numba
	.venv-bench/bin/python benchmarks/containers.py --worst 2

bench-lists: .venv/ready ## time the explicit lists
	.venv/bin/python benchmarks/lists.py

gpu: ## check and time autolist on a GPU within 8 minutes, offline, with a PYTHON that has JAX
	$(PYTHON) scripts/gpu_check.py $(ARGS)

gpu-on-cpu: .venv/ready ## run a short form of `make gpu` on the CPU
	.venv/bin/python scripts/gpu_check.py --cpu --short $(ARGS)

# The tests compare with Python in full precision, and their processes share the device.
test-gpu: export XLA_PYTHON_CLIENT_PREALLOCATE = false
test-gpu: ## install JAX for CUDA, then run all the tests and the benchmark; CUDA=cuda13 for CUDA 13
	@nvidia-smi -L 2>/dev/null || { echo "make test-gpu needs an NVIDIA GPU, and nvidia-smi found none." >&2; exit 1; }
	$(MAKE) .venv-$(CUDA)/ready
	.venv-$(CUDA)/bin/python -c 'import jax; print(jax.devices("gpu"))'
	JAX_DEFAULT_MATMUL_PRECISION=highest .venv-$(CUDA)/bin/python $(PYTEST)
	.venv-$(CUDA)/bin/python benchmarks/run.py --worst 1.15
	.venv-$(CUDA)/bin/python benchmarks/memory.py

docs: .venv-dev/ready ## write docs/refusals.md from the catalogue of refusals
	PYTHONUTF8=1 .venv-dev/bin/python scripts/refusals_page.py > docs/refusals.md

lint: .venv-dev/ready ## run ruff and mypy
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

format: .venv-dev/ready ## format the code and sort its imports
	.venv-dev/bin/ruff check --select I --fix .
	.venv-dev/bin/ruff format .

clean: ## remove the environments and build outputs
	rm -rf .venv .venv-* .*_cache .hypothesis build dist *.egg-info gpu-check.json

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

.venv-bench/ready: pyproject.toml
	$(call environment,$(PYTHON),".[bench]")

.venv-$(CUDA)/ready: pyproject.toml
	$(call environment,$(PYTHON),".[$(CUDA)$(COMMA)test]")

.venv-tensorflow/ready: pyproject.toml
	$(call environment,$(PYTHON),".[tensorflow]" pytest)

.venv-gpt2/ready: pyproject.toml
	$(call environment,$(PYTHON),".[gpt2]")

.venv-transformers/ready: pyproject.toml
	$(call environment,$(PYTHON),".[gpt2]" torch==2.13.0 transformers pytest)

.venv-newest/ready: pyproject.toml scripts/newest_python.sh
	rm -rf $(@D) # It may be that of another Python.
	$(call environment,"$$(sh scripts/newest_python.sh)",".[test]")
