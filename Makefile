# make demo [FILE=scan.laz] [VOXEL_SIZE=0.05] [ARGS='--columns 6']
# make test | test-large | test-sanitized | test-install | test-cards | lint | format | docs
# make test-platforms [PLATFORMS='gcc11 clang aarch64 lowest']
# make wheel [CUDAARCHS=90a-real] [CUDA=OFF] [WHEEL_PYTHON=3.10]

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
VOXEL_SIZE ?= 0.05
LLVM_VERSION ?= 22

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CMAKE_CUDA_COMPILER_LAUNCHER := ccache
endif

# A file's name reaches the shell through the environment, so that it stays text.
export PLAIT_DEMO_FILE := $(or $(value FILE),$(BUILD)/street.bin)
unexport FILE

# The GPUs to build for: those that CUDAARCHS names, or else this machine's. It may be empty.
GPUS = $(or $(CUDAARCHS),$(shell cmake/local_gpus.sh))
CUDA_FOR = $(if $(1),-Ccmake.define.PLAIT_CUDA=AUTO '-Ccmake.define.CMAKE_CUDA_ARCHITECTURES=$(1)',\
  -Ccmake.define.PLAIT_CUDA=OFF)
INSTALL = $(BIN)/pip install --no-build-isolation --no-compile --editable '.[all]'
DEVELOP = -Cbuild-dir=$(BUILD)/cmake -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
DENO = DENO_NO_UPDATE_CHECK=1 $(BIN)/deno --quiet
SOURCES = $(shell find include src python tests examples -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo install install-tests build-sanitized wheel lint format docs
.PHONY: test test-large test-sanitized test-install test-cards test-platforms

# The quickest first build of full-speed code. On a first build ccache would only add time.
demo: $(VENV)/.build
	CMAKE_CXX_COMPILER_LAUNCHER= $(INSTALL) --verbose -Cbuild-dir=$(BUILD)/demo $(call CUDA_FOR,$(GPUS)) \
	  -Ccmake.define.PLAIT_NATIVE=ON -Ccmake.define.PLAIT_PCH=ON
	$(BIN)/python examples/street_scene.py $(BUILD)/street.bin
	$(BIN)/plait map --voxel-size $(VOXEL_SIZE) -o $(BUILD)/map.npz --plot $(BUILD)/map.png $(ARGS) -- "$$PLAIT_DEMO_FILE"
	@echo "Wrote $(BUILD)/map.npz and $(BUILD)/map.png"
# The network knows only generated streets, so a scan of yours is not labelled.
ifeq ($(value FILE),)
	$(BIN)/python examples/street_labels.py $(BUILD)/labels.png
	@echo "Wrote $(BUILD)/labels.png"
endif

install: $(VENV)/.build
	$(INSTALL) --verbose $(DEVELOP) $(call CUDA_FOR,$(GPUS)) -Ccmake.define.PLAIT_TESTS=OFF

# With nvcc but no GPU, the CUDA code is still compiled, for an H100.
install-tests: $(VENV)/.build $(VENV)/.test
	$(INSTALL) --quiet $(DEVELOP) $(call CUDA_FOR,$(or $(GPUS),90a-real)) \
	  -Ccmake.define.PLAIT_TESTS=ON -Ccmake.define.PLAIT_WERROR=$(or $(WERROR),OFF)

test: install-tests
	$(BUILD)/cmake/tests/cpp/plait_tests --gtest_brief=1
	$(BUILD)/cmake/tests/cpp/frames
	PLAIT_CPP_PROGRAMS=$(abspath $(BUILD))/cmake/tests/cpp $(BIN)/pytest

test-large: install-tests
	$(BIN)/pytest -m large

# ccache takes precompiled headers only with this setting.
build-sanitized: export CCACHE_SLOPPINESS := pch_defines,time_macros
build-sanitized: $(VENV)/.build
	cmake -S . -B $(BUILD)/sanitized -G Ninja -DCMAKE_BUILD_TYPE=None -DPLAIT_CUDA=OFF -DPLAIT_TESTS=ON \
	  -DPLAIT_C=OFF -DPLAIT_PCH=ON -DPLAIT_SIMD_LEVEL=-O1 \
	  -DCMAKE_CXX_FLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
	cmake --build $(BUILD)/sanitized -- --quiet

test-sanitized: build-sanitized
	$(BUILD)/sanitized/tests/cpp/plait_tests --gtest_brief=1 --gtest_filter='-*/cuda'

test-install: $(VENV)/.build
	tests/install/run $(or $(CUDA),OFF)

test-cards: $(VENV)/.build $(VENV)/.test
	tests/cards/run

test-platforms: $(VENV)/.build
	BUILD=$(BUILD) tests/platforms/run $(PLATFORMS)

wheel:
	BUILD=$(BUILD) cmake/wheel.sh $(or $(CUDA),ON) $(or $(WHEEL_PYTHON),3.12)

lint: $(VENV)/.lint
	@clang-format-$(LLVM_VERSION) --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(DENO) lint
	$(DENO) fmt --check
	$(BIN)/python .ci/check_simd_symbols.py $(BUILD)/cmake
	$(BIN)/python .ci/tidy.py clang-tidy-$(LLVM_VERSION) $(BUILD)/cmake
	clang-tidy-$(LLVM_VERSION) --quiet examples/*.c -- -std=c99 -Iinclude

format: $(VENV)/.lint
	@clang-format-$(LLVM_VERSION) -i $(SOURCES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	$(DENO) fmt

# The Python reference imports Plait and PyTorch. Any warning, as for a broken link, is a failure.
docs: install-tests $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs/site \
	  --doctree-dir $(BUILD)/docs-cache . $(BUILD)/docs
	@echo "Open $(BUILD)/docs/index.html"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A stamp for each of pyproject.toml's dependency groups.
$(VENV)/.build $(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
