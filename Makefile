# make demo [FILE=scan.laz] [VOXEL_SIZE=0.05] [ARGS='--columns 6']
# make test | test-large | test-sanitized | test-install | lint | format

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
VOXEL_SIZE ?= 0.05
LLVM_VERSION ?= 22

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# These builds are for this machine: its own GPU, or an H100 if it has none.
export CUDAARCHS ?= $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null \
  | grep -E '^[0-9]+\.[0-9]$$' | awk '$$1 >= 8 { sub(/\./, ""); sub(/^90$$/, "90a"); found = $$1 } \
  END { print (found ? found : "90a") "-real" }')
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CMAKE_CUDA_COMPILER_LAUNCHER := ccache
endif

# A file's name reaches the shell through the environment, so that it stays text.
export PLAIT_DEMO_FILE := $(or $(value FILE),$(BUILD)/street.bin)
unexport FILE

INSTALL = $(BIN)/pip install --quiet --no-build-isolation --editable '.[all]' -Cbuild-dir=$(BUILD)/cmake \
  -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
SOURCES = $(shell find include src python tests examples -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo install install-tests test test-large test-sanitized test-install lint format

demo: install
	$(BIN)/python examples/street_scene.py $(BUILD)/street.bin
	$(BIN)/plait map --voxel-size $(VOXEL_SIZE) -o $(BUILD)/map.npz --plot $(BUILD)/map.png $(ARGS) -- "$$PLAIT_DEMO_FILE"
	@echo "Wrote $(BUILD)/map.npz and $(BUILD)/map.png"

install: $(VENV)/.build
	$(INSTALL) -Ccmake.define.PLAIT_TESTS=OFF

install-tests: $(VENV)/.build $(VENV)/.test
	$(INSTALL) -Ccmake.define.PLAIT_TESTS=ON -Ccmake.define.PLAIT_WERROR=$(or $(WERROR),OFF)

test: install-tests
	$(BUILD)/cmake/tests/cpp/plait_tests --gtest_brief=1
	$(BUILD)/cmake/tests/cpp/frames
	$(BIN)/pytest

test-large: install-tests
	$(BIN)/pytest -m large

test-sanitized: $(VENV)/.build
	cmake -S . -B $(BUILD)/sanitized -G Ninja -DCMAKE_BUILD_TYPE=None -DPLAIT_CUDA=OFF -DPLAIT_TESTS=ON \
	  -DCMAKE_CXX_FLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'
	cmake --build $(BUILD)/sanitized -- --quiet
	$(BUILD)/sanitized/tests/cpp/plait_tests --gtest_brief=1 --gtest_filter='-*/cuda'

test-install: $(VENV)/.build
	tests/install/run $(or $(CUDA),OFF)

lint: $(VENV)/.lint
	@clang-format-$(LLVM_VERSION) --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python .ci/check_simd_symbols.py $(BUILD)/cmake
	$(BIN)/python .ci/tidy.py clang-tidy-$(LLVM_VERSION) $(BUILD)/cmake

format: $(VENV)/.lint
	@clang-format-$(LLVM_VERSION) -i $(SOURCES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A stamp for each of pyproject.toml's dependency groups.
$(VENV)/.build $(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
