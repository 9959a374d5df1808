PYTHON ?= python3
VENV := .venv
OLDEST := target/oldest-python
MIDDLE := target/middle-python
# The agent reads Python's insides, so its tests and the package's also run in these releases.
NEWER := target/python-3.13 target/python-3.14
EXPORTED := sample_models/exported
STAND_IN := target/stand-in
GENERATORS := target/generators-python
FOR_STAND_IN := stand-in models target/extras/.ready
# TESTS may name some of them, as parts of their names.
GPU_TESTS = $(VENV)/bin/python -B tests/gpu target/debug $(TESTS)
SAMPLE_SOURCES := $(wildcard sample_models/*.py sample_models/renderers/*.py) \
	sample_models/weights.safetensors

# Programs that tests/provide.sh has installed.
export PATH := $(PATH):$(CURDIR)/.tools/bin

# Tests often sleep until the clock ticks, so two more run than there are cores.
THREADS := --test-threads=$$(($$(nproc) + 2))

.PHONY: demo cli dist test test-agent test-api test-generators test-stand-in test-unit test-verdicts test-newer-pythons test-dist test-corpus test-comfyui test-install test-oldest-tch gpu-test lint build venv models fixtures \
	crates test-binaries bench bench-warm bench-check bench-scale bench-frames bench-video bench-watching \
	bench-generators bench-sweep audit stand-in ffmpeg chromium slurmctld curl b3sum

# torch downloads while the compiler works. The sample has a fault, so its check exits with 1.
demo:
	@$(MAKE) --jobs --no-print-directory cli $(VENV)/.ready
	PATH=target/release:$(VENV)/bin:$$PATH; \
	seedprobe check -- python sample_models/infer.py --seed {seed} --out {out}; test $$? = 1

cli:
	cargo build --locked --release --package seedprobe

# The wheel is built from the source archive, and linked by zig against an old glibc.
dist: target/dist-python/.ready
	rm -rf dist
	PATH=$(CURDIR)/target/dist-python/bin:$$PATH \
	maturin build --release --sdist --zig --compatibility manylinux2014 --out dist

test-dist: dist
	PYTHON=$(PYTHON) tests/wheel.sh dist/*.whl

# Downloads wait on the network, so they run beside the compiler.
test:
	$(MAKE) --jobs --no-print-directory test-binaries fixtures chromium slurmctld curl $(FOR_STAND_IN) $(GENERATORS)/.ready

	cargo test --locked -- $(THREADS)
	$(MAKE) --jobs=2 --no-print-directory --output-sync test-api test-generators test-agent
	$(MAKE) --no-print-directory test-stand-in

test-agent test-api: test-%: test-binaries
	$(VENV)/bin/pytest --quiet -p no:cacheprovider tests/$*

test-generators: test-binaries ffmpeg $(GENERATORS)/.ready
	$(GENERATORS)/bin/python -m pytest --quiet tests/generators

test-stand-in: test-binaries $(FOR_STAND_IN)
	LD_PRELOAD=$(CURDIR)/$(STAND_IN)/libcuda.so.1 TRITON_LIBCUDA_PATH=$(CURDIR)/$(STAND_IN) $(GPU_TESTS)

test-unit: $(VENV)/.ready
	cargo test --locked --workspace --bin seedprobe

test-newer-pythons:
	$(MAKE) --jobs --no-print-directory test-binaries fixtures chromium $(NEWER:=/.ready)
	$(MAKE) --jobs --no-print-directory --output-sync $(NEWER:=/tested)

target/python-%/tested:
	PATH=$(CURDIR)/$(@D)/bin:$$PATH $(@D)/bin/pytest --quiet -p no:cacheprovider tests/agent
	PATH=$(CURDIR)/$(@D)/bin:$$PATH $(@D)/bin/pytest --quiet -p no:cacheprovider tests/api

# The corpus's tables of renderers, each with its verdict and its lines.
test-verdicts: test-binaries fixtures
	cargo test --locked --test corpus -- $(THREADS) odd_renderers:: torch::newest:: weights::eager:: samples::

test-corpus:
	$(MAKE) --jobs --no-print-directory test-binaries fixtures $(MIDDLE)/.ready target/conda/bin/conda
	cargo test --locked --test corpus -- $(THREADS)

# COMFYUI names a checkout of ComfyUI, which gets a Python and a checkpoint under `target/`.
test-comfyui: test-binaries fixtures target/comfyui/.ready
	COMFYUI=$(abspath $(COMFYUI)) cargo test --locked --test comfyui -- --test-threads=2 --show-output

# DIFFUSERS names a checkout of diffusers, and PROGRAM a seedprobe that is already built.
audit: target/audit-python/.ready
	@test -n "$(DIFFUSERS)" || { echo "name a checkout of diffusers: DIFFUSERS=DIR"; exit 2; }
	$(if $(PROGRAM),,cargo build --locked --package seedprobe)
	SEEDPROBE_PROGRAM=$(abspath $(or $(PROGRAM),target/debug/seedprobe)) PYTHONPATH=$(CURDIR)/src/python \
		target/audit-python/bin/python -B tests/audit "$(DIFFUSERS)" target/audit $(OPTIONS)

# The harness compiles against the torch in the venv.
test-binaries: crates $(VENV)/.ready
	cargo test --locked --no-run

crates:
	cargo fetch --locked --target host-tuple

test-install: $(EXPORTED)/.samples
	tests/install.sh

# With BINARIES naming a folder of built ones, it needs only a PYTHON that has torch.
ifdef BINARIES
gpu-test:
	$(PYTHON) tests/gpu $(BINARIES)
else
gpu-test: test-binaries models target/extras/.ready
	$(GPU_TESTS)
endif

# `cargo fmt` does not find a module that a macro declares, nor `--all-targets` the corpus.
lint: $(VENV)/.ready
	git ls-files -z '*.rs' | xargs -0 rustfmt --edition 2024 --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --test corpus --test comfyui -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

bench: bench-warm bench-check bench-scale bench-frames bench-video bench-watching bench-generators bench-sweep

bench-warm: build $(EXPORTED)/.ddpm
	$(VENV)/bin/python tests/bench/warming.py target/release/seedprobe

bench-check: build $(EXPORTED)/.ddpm
	$(VENV)/bin/python tests/bench/checking.py target/release/seedprobe

bench-scale: build
	$(VENV)/bin/python tests/bench/scaling.py target/release/seedprobe

bench-sweep: build
	$(VENV)/bin/python tests/bench/sweeping.py target/release/seedprobe

bench-frames: build ffmpeg b3sum
	$(VENV)/bin/python tests/bench/hashing.py target/release/seedprobe

bench-video: build ffmpeg
	$(VENV)/bin/python tests/bench/video.py target/release/seedprobe

bench-watching: build $(EXPORTED)/.ddpm
	$(VENV)/bin/python tests/bench/watching.py target/release/seedprobe-tch $(EXPORTED)/ddpm.pt

bench-generators: cli $(GENERATORS)/.ready
	for library in jax mlx onnx; do $(GENERATORS)/bin/python tests/bench/watching_$$library.py || exit; done
	$(GENERATORS)/bin/python tests/bench/watching_native.py target/release/seedprobe

build: $(VENV)/.ready
	cargo build --locked --release

venv: $(VENV)/.ready

models: $(EXPORTED)/.samples $(EXPORTED)/.ddpm

fixtures: models target/extras/.ready target/fixtures/.ready target/fixtures/frames/.ready $(OLDEST)/.ready

ffmpeg chromium slurmctld curl b3sum:
	@tests/provide.sh $@

test-oldest-tch: $(VENV)/.ready
	tests/oldest-tch.sh

# Bytecode is compiled here because, where Python may not write it, imports take three times as long.
$(VENV)/.ready: sample_models/requirements.txt tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --compile-bytecode $(addprefix -r ,$^)
	cd $(VENV) && ln -sfn lib/python3*/site-packages/torch libtorch
	touch $@

$(EXPORTED)/.samples: $(VENV)/.ready $(SAMPLE_SOURCES)
	$(VENV)/bin/python sample_models/export.py $(@D)
	touch $@

$(EXPORTED)/.ddpm: $(VENV)/.ready sample_models/export.py sample_models/export_ddpm.py
	$(VENV)/bin/python sample_models/export_ddpm.py $(@D)
	touch $@

target/fixtures/.ready: $(VENV)/.ready sample_models/export.py tests/fixtures/models.py
	PYTHONPATH=sample_models $(VENV)/bin/python tests/fixtures/models.py $(@D)
	touch $@

target/fixtures/frames/.ready: $(VENV)/.ready $(wildcard tests/fixtures/frames/*.py) | ffmpeg
	rm -rf $(@D)
	$(VENV)/bin/python tests/fixtures/frames $(@D)
	touch $@

stand-in: $(STAND_IN)/libcuda.so.1 $(STAND_IN)/libkernels.so

# NVIDIA's wheels lack the compiler's headers, which Triton has.
STAND_IN_FLAGS := -std=c++20 -O1 -fPIC -DNDEBUG -Wall -Werror $(addprefix -isystem $(VENV)/libtorch/, \
	include ../nvidia/cu13/include ../triton/backends/nvidia/include)

$(STAND_IN)/%.o: tests/gpu/stand_in/%.cpp $(wildcard tests/gpu/stand_in/*.h) $(VENV)/.ready
	@mkdir -p $(@D)
	$(CXX) $(STAND_IN_FLAGS) -c $< -o $@

$(STAND_IN)/libcuda.so.1: $(addprefix $(STAND_IN)/,memory.o runtime.o driver.o)
	$(CXX) -shared -Wl,-soname,$(@F) $^ -o $@

$(STAND_IN)/libkernels.so: $(addprefix $(STAND_IN)/,kernels.o random.o)
	$(CXX) -shared $^ -L $(VENV)/libtorch/lib -ltorch_cuda -ltorch_cpu -lc10_cuda -lc10 -o $@

# The oldest torch that the agent supports, in the oldest Python at hand that it has a wheel for.
$(OLDEST)/.ready: tests/fixtures/python/oldest.txt | $(VENV)/.ready
	PATH="$$PATH:$$(ls -d ~/.pyenv/versions/3.9*/bin 2>/dev/null | head -1)"; \
	for version in 3.9 3.10 3.11; do \
		$(VENV)/bin/uv venv --quiet --clear --python $$version $(OLDEST) 2>/dev/null && break; \
	done
	$(VENV)/bin/uv pip install --quiet --python $(OLDEST) --compile-bytecode -r $<
	touch $@

# A release of torch whose compiler treats Python's `random` as neither the oldest nor the newest does.
$(MIDDLE)/.ready: tests/fixtures/python/middle.txt | $(VENV)/.ready
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(MIDDLE)
	$(VENV)/bin/uv pip install --quiet --python $(MIDDLE) --compile-bytecode -r $<
	touch $@

target/python-%/.ready: sample_models/requirements.txt tests/newer-pythons.txt | $(VENV)/.ready
	tests/provide.sh python$*
	PATH=$(CURDIR)/.tools/bin:$$PATH python$* -m venv --clear --without-pip $(@D)
	$(VENV)/bin/uv pip install --quiet --python $(@D) --compile-bytecode $(addprefix -r ,$^)
	touch $@

target/dist-python/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'maturin[zig]>=1.9,<2'
	touch $@

target/conda/bin/conda:
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(CURDIR)/target/conda conda

# diffusers and transformers load in another way where they find these, so only some tests have them on their path.
target/extras/.ready: tests/fixtures/python/extras.txt | $(VENV)/.ready
	$(VENV)/bin/uv pip install --quiet --python $(VENV) --target $(@D) --no-deps -r $<
	touch $@

target/comfyui/.ready: $(wildcard tests/fixtures/comfyui/*.txt) tests/fixtures/comfyui/checkpoint.py | $(VENV)/.ready
	@test -f "$(COMFYUI)/main.py" || { echo "name a checkout of ComfyUI: COMFYUI=DIR"; exit 2; }
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(@D)/python
	realpath $(VENV)/lib/python3*/site-packages > $$(echo $(@D)/python/lib/python3*/site-packages)/tests.pth
	$(VENV)/bin/uv pip install --quiet --python $(@D)/python --compile-bytecode --no-deps -r tests/fixtures/comfyui/alone.txt
	$(VENV)/bin/uv pip install --quiet --python $(@D)/python --compile-bytecode -r tests/fixtures/comfyui/requirements.txt
	$(@D)/python/bin/python -B tests/fixtures/comfyui/checkpoint.py "$(COMFYUI)" $(@D)/small.safetensors
	touch $@

$(GENERATORS)/.ready: tests/generators/requirements.txt | $(VENV)/.ready
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(@D)
	realpath $(VENV)/lib/python3*/site-packages > $$(echo $(@D)/lib/python3*/site-packages)/tests.pth
	$(VENV)/bin/uv pip install --quiet --python $(@D) --compile-bytecode -r $<
	touch $@

target/audit-python/.ready: tests/audit/requirements.txt | $(VENV)/.ready
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python $(@D)
	realpath $(VENV)/lib/python3*/site-packages > $$(echo $(@D)/lib/python3*/site-packages)/tests.pth
	$(VENV)/bin/uv pip install --quiet --python $(@D) --compile-bytecode --no-deps accelerate peft torchvision
	$(VENV)/bin/uv pip install --quiet --python $(@D) --compile-bytecode -r $<
	touch $@
