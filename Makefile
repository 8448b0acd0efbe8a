# The only prerequisites are make and a conda client; everything else lands in .env/.

ARGS ?=
DECISION_ARGS ?=
FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?=
PRESET ?= release
GPU ?= vulkan
PREFIX ?= /usr/local
TEST_JOBS ?= 2
CONDA ?= $(firstword $(foreach client,micromamba mamba conda,$(shell command -v $(client))))

BUILD_ENV := $(CURDIR)/.env/build
CHECK_ENV := $(CURDIR)/.env/check
# Both builds of llama.cpp install into one folder, so choosing the other replaces it.
BUILD_STAMP := .env/build/.installed$(if $(filter cuda,$(GPU)),-cuda)
$(if $(filter vulkan cuda,$(GPU)),,$(error GPU is vulkan or cuda, not '$(GPU)'))
export PATH := $(BUILD_ENV)/bin:$(PATH)
export ASAN_SYMBOLIZER_PATH := $(CHECK_ENV)/bin/llvm-symbolizer-22
export TSAN_SYMBOLIZER_PATH := $(ASAN_SYMBOLIZER_PATH)

sources = $(shell find src tests bench packaging -type f \( $(1) \))
CXX_FILES = $(call sources,-name '*.cc' -o -name '*.h')
PYTEST = "$(CHECK_ENV)/bin/python" -m pytest --numprocesses $(TEST_JOBS) --dist loadfile
asan_TESTS := tests/server tests/soak
tsan_TESTS := tests/soak $(patsubst %,tests/server/test_%.py,disk_tier drain memory_budget prefix_cache \
	router server_lifecycle slot_routes streamed_experts systemone)

.PHONY: run build test lint format bench gpu-check clean configure build-all

run: build
	build/bin/cairn serve $(ARGS)

build: configure
	cmake --build --preset $(PRESET) --target cairn

build-all: configure
	cmake --build --preset $(PRESET)

configure: .env/build/kept-licences
	cmake --preset $(PRESET) --log-level=WARNING

test: build-all .env/check/.installed
	ctest --preset $(PRESET) --parallel $(TEST_JOBS)
	$(PYTEST)

.PHONY: sanitize asan tsan configure-asan configure-tsan
sanitize: asan tsan

configure-asan configure-tsan: configure-%: $(BUILD_STAMP) .env/check/.installed
	cmake --preset $* --log-level=WARNING

# The programs that make the tests' files come from the release build.
asan tsan: %: configure-% build-all
	cmake --build --preset $@
	ctest --preset $@ --parallel $(TEST_JOBS)
	CAIRN_SANITIZER=$@ $(PYTEST) $($@_TESTS)

# clang-tidy reads the batches of the asan build.
lint: configure-asan
	"$(CHECK_ENV)/bin/clang-format" --dry-run --Werror $(CXX_FILES)
	"$(CHECK_ENV)/bin/ruff" format --check .
	"$(CHECK_ENV)/bin/ruff" check .
	"$(CHECK_ENV)/bin/mypy"
	"$(CHECK_ENV)/bin/python" "$(CHECK_ENV)/bin/run-clang-tidy" -quiet -hide-progress -p build/asan \
		-clang-tidy-binary "$(CHECK_ENV)/bin/clang-tidy"

format: .env/check/.installed
	"$(CHECK_ENV)/bin/clang-format" -i $(CXX_FILES)
	"$(CHECK_ENV)/bin/ruff" format .

# Both are scripts that find node through the environment.
WEB_TOOL = PATH="$(CHECK_ENV)/bin:$$PATH" CONDA_PREFIX="$(CHECK_ENV)" "$(CHECK_ENV)/bin"

.PHONY: lint-web format-web
lint: lint-web
lint-web: .env/check/.installed
	$(WEB_TOOL)/prettier --check --log-level warn src/server/web
	$(WEB_TOOL)/tsc --project src/server/web/jsconfig.json

format: format-web
format-web: .env/check/.installed
	$(WEB_TOOL)/prettier --write --log-level warn src/server/web

bench: build-all .env/check/.installed
	"$(CHECK_ENV)/bin/python" bench/compare.py $(if $(LLAMA_BENCH),--llama "$(LLAMA_BENCH)") \
		$(if $(IK_BENCH),--ik "$(IK_BENCH)") $(ARGS)
	"$(CHECK_ENV)/bin/python" bench/decisions.py $(DECISION_ARGS)

.PHONY: fuzz
fuzz: configure-asan
	cmake --build --preset asan --target fuzzer
	"$(CHECK_ENV)/bin/python" tests/fuzz/run_fuzzers.py --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

.PHONY: package install

package: configure
	cmake --build --preset $(PRESET) --target cairn no_blas
	cpack --config build/CPackConfig.cmake -B build
	rm -rf build/_CPack_Packages

# Not every shell expands the ~ in PREFIX=~/.local.
install: configure
	cmake --build --preset $(PRESET) --target cairn no_blas
	cmake --install build --prefix "$$(echo "$(PREFIX)" | sed "s|^~/|$$HOME/|")"

.PHONY: soak
soak: configure .env/check/.installed
	cmake --build --preset $(PRESET) --target cairn generate_model
	PYTHONPATH=tests "$(CHECK_ENV)/bin/python" -m soak $(ARGS)

.PHONY: pins reference
pins: build .env/check/.installed
	CAIRN_RECORD=1 "$(CHECK_ENV)/bin/python" -m pytest -q tests/compat

reference: build .env/check/.installed
	CAIRN_RECORD=1 "$(CHECK_ENV)/bin/python" -m pytest -q tests/compat/test_reference.py

gpu-check: configure
	cmake --build --preset $(PRESET) --target gpu_check_archive
	@echo "Unpack build/cairn-gpu-check.tar.gz on the machine with the GPU, and run cairn-gpu-check/gpu-check"

clean:
	rm -rf build

# The builds for CUDA 12 do not install beside our compiler.
.env/cuda.yml: environment.yml
	mkdir -p $(@D)
	sed '/- llama.cpp=/s/=cpu\*/=cuda13*/' $< > $@

.env/build/kept-licences: $(BUILD_STAMP)
	cmake -DPREFIX="$(BUILD_ENV)" -P packaging/keep_licences.cmake
	touch $@

.env/build/.installed: environment.yml
.env/build/.installed-cuda: .env/cuda.yml
.env/check/.installed: tests/environment.yml
.env/build/.installed .env/build/.installed-cuda .env/check/.installed:
	$(if $(CONDA),,$(error No conda client found: install micromamba (https://mamba.readthedocs.io) and run make again))
	rm -rf $(@D)
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/$(@D)" --file $<
	touch $@
