# Each target first installs whatever it needs and the machine lacks (scripts/setup.sh).
#
#   make          Build build/bin/camshaft.
#   make demo     Compile, run and time the digit classifier.
#                 For your own model: make demo MODEL=my.onnx [INPUT=photo.jpg] [OPTIONS="--precision fp16"]
#   make install  Install the program, the shared library and its headers, under PREFIX=/usr/local.
#   make video    Install GStreamer, and build the element camshaftinfer and what camshaft detect reads videos with.
#   make wheel    Build a wheel that needs no system packages, in build-wheel/dist/.
#   make aarch64  Cross-compile for a Jetson Orin or another Arm machine, into build-aarch64/package/.
#   make test     Run the C++ and Python tests.
#   make lint     Check formatting, clang-tidy, ruff and mypy. PATHS="src/ir cli" narrows clang-tidy.
#   make format   Format the C++ and the Python.
#   make bench    Check and time the zoo, as in: make bench OPTIONS="--device cpu resnet50"
#   make serve-setup  Install Ray and build the Python package, for build/bin/camshaft serve.
#   make video-bench  Time trafficcam on the GPU, from NV12 frames to boxes.
#   make serve-bench  Measure what batching gains a server.
#   make manual   Rewrite the tables of docs/operators.md from the code.
#   make clean    Delete what the compiler made.
#
# The longer suites, which docs/testing.md describes:
#
#   make random-graphs  Compare with ONNX Runtime on random graphs: OPTIONS="--first 5000 --device standin"
#   make fuzz           Fuzz the ONNX reader and then the engine reader, for FUZZ_SECONDS=600 each.
#   make sanitize-test  Run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer.
#   make thread-test    Run eight threads on one engine under ThreadSanitizer.
#   make page-test      Open the page of inspect --html in Chromium.
#   make large-test     Build, save, load and run models of over 2 GB, and tensors of over 2^31 elements.
#   make test-models    Compare with ONNX Runtime on trained models, which it downloads from Hugging Face.
#   make wheel-test     Install the wheel, and the last commit by its git URL, into fresh environments and use them.
#   make aarch64-test   Run the demo, the saved cases and INT8 models on Arm, under qemu.
#   make serve-test     Serve on Ray, to Triton's client and on two nodes, with loopback as the only network.
#   make video-test     Run the zoo's trafficcam and YOLOv8 on real footage, under GStreamer and camshaft detect.
#   make growth         Time builds of 2,000 and of 20,000 nodes.
#   make ultralytics-test  Export and predict with Ultralytics, which it installs.
#
# PRESET=debug builds in build-debug/ instead.

PRESET := release
BUILD := $(if $(filter release,$(PRESET)),build,build-$(PRESET))
JOBS := $(shell nproc)
MODEL :=
INPUT :=
OPTIONS :=
PATHS :=
PREFIX := /usr/local
FUZZ_SECONDS := 600

SHELL := /bin/bash
.SHELLFLAGS := -eu -o pipefail -c
export MODEL INPUT
export BASH_ENV := scripts/environment.sh
export CAMSHAFT := $(abspath $(BUILD))/bin/camshaft

CONFIGURE := cmake --preset $(PRESET) -B $(BUILD) --log-level=WARNING
CONFIGURE_ALL := $(CONFIGURE) -DCAMSHAFT_TESTS=ON -DCAMSHAFT_PYTHON=ON -DPython_EXECUTABLE="$$(command -v python3)"
CPP_FILES := find bench cli examples include integrations python src tests -regextype egrep -regex '.*\.(c|cpp|cu|cuh|h)' -print0

.PHONY: all install demo test lint format manual bench video-bench bench-setup clean help
.PHONY: random-graphs fuzz fuzz-onnx fuzz-engine fuzz-seeds sanitize-test thread-test large-test test-models growth test-programs
.PHONY: wheel-setup wheel wheel-test aarch64 aarch64-test
.PHONY: serve-setup serve-test serve-bench
.PHONY: page-test video video-test
.PHONY: ultralytics-test
.NOTPARALLEL:

all:
	@scripts/setup.sh build
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -DCAMSHAFT_TESTS=OFF
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_programs

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

# With ccache, the wheel and pip's own clone of the repository share one compilation.
wheel wheel-test: export CCACHE_DIR := $(CURDIR)/build-wheel/ccache
wheel wheel-test: export CCACHE_BASEDIR := $(CURDIR)
wheel wheel-test: export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
wheel wheel-test: export CMAKE_CXX_COMPILER_LAUNCHER = $(shell source $(BASH_ENV); command -v ccache)
wheel wheel-test: export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# Apart, since make looks for ccache before a recipe's first line.
wheel-setup:
	@scripts/setup.sh wheel

wheel: wheel-setup
	rm -rf build-wheel/dist
	PATH="$$PWD/.venv/wheel/bin:$$PATH" python3 scripts/package_wheel.py build-wheel/cmake build-wheel/dist

wheel-test: wheel
	@scripts/setup.sh test
	PYTHONPATH=tests/python python3 -m pytest tests/packages/test_wheel.py $(OPTIONS)

aarch64:
	@scripts/setup.sh aarch64
	cmake --preset aarch64 --log-level=WARNING
	cmake --build --preset aarch64 -j $(JOBS)
	scripts/package_aarch64.sh build-aarch64

aarch64-test: aarch64
	@scripts/setup.sh test
	scripts/demo.sh build-aarch64/emulated
	CAMSHAFT=build-aarch64/emulated/bin/camshaft PYTHONPATH=tests/python \
	  python3 -m pytest tests/packages/test_aarch64.py $(OPTIONS)

demo:
	@test -z "$$MODEL" || test -e "$${MODEL/#\~\//$$HOME/}" || { echo "error: there is no file $$MODEL" >&2; exit 1; }
	@$(MAKE) --no-print-directory all
	@scripts/demo.sh $(BUILD) $(OPTIONS)

test:
	@scripts/setup.sh test
	$(CONFIGURE_ALL)
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	python3 -m pytest

lint:
	@scripts/setup.sh lint
	$(CPP_FILES) | xargs -0 clang-format-19 --dry-run --Werror
	python3 -m ruff format --check
	python3 -m ruff check
	python3 -m mypy
	$(CONFIGURE_ALL)
	python3 scripts/tidy.py --build $(BUILD) -j $(JOBS) $(PATHS)

format:
	@scripts/setup.sh format
	$(CPP_FILES) | xargs -0 clang-format-19 -i
	python3 -m ruff check --select I --fix --quiet
	python3 -m ruff format

manual:
	@scripts/setup.sh test
	$(CONFIGURE_ALL)
	cmake --build $(BUILD) -j $(JOBS) --target onnx_test
	CAMSHAFT_REWRITE_MANUAL=1 $(BUILD)/bin/onnx_test --gtest_filter='Manual.*'

bench: all bench-setup
	PATH="$$PWD/.venv/bench/bin:$$PATH" python3 bench/run.py --camshaft "$$CAMSHAFT" $(OPTIONS)

video:
	@scripts/setup.sh video
	$(CONFIGURE) $(if $(wildcard $(BUILD)/build.ninja),,-DCAMSHAFT_TESTS=OFF)
	@$(MAKE) --no-print-directory all

video-test: video bench-setup
	@scripts/setup.sh test && scripts/setup.sh footage
	.venv/bench/bin/python3 bench/export.py $(BUILD)/zoo trafficcam yolov8n mobilenetv2
	python3 -m pytest tests/python/real_footage.py $(OPTIONS)

video-bench: bench-setup
	@scripts/setup.sh test
	$(CONFIGURE_ALL)
	cmake --build $(BUILD) -j $(JOBS) --target video_bench
	test -f $(BUILD)/zoo/trafficcam/model.onnx || .venv/bench/bin/python3 bench/export.py $(BUILD)/zoo trafficcam
	$(BUILD)/bin/video_bench tests/data/cases/nvinfer/config.txt $(BUILD)/zoo/trafficcam/model.onnx

bench-setup:
	@scripts/setup.sh bench

test-programs:
	@scripts/setup.sh test
	$(CONFIGURE_ALL)
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_programs camshaft_standin

random-graphs: test-programs
	PYTHONPATH=tests/python python3 -m random_graphs --camshaft "$$CAMSHAFT" $(OPTIONS)

page-test: test-programs
	@scripts/setup.sh browser
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_python
	python3 -m pytest tests/python/page_in_browser.py

large-test: test-programs
	python3 -m pytest tests/python/large_models.py tests/python/large_tensors.py

test-models: test-programs
	@scripts/setup.sh models
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_python
	PATH="$$PWD/.venv/bench/bin:$$PATH" PYTHONPATH=$(BUILD)/python python3 -m pytest tests/models
	PATH="$$PWD/.venv/bench/bin:$$PATH" python3 -m pytest tests/python/zoo_camexec.py

serve-setup:
	@scripts/setup.sh test && scripts/setup.sh serve
	$(CONFIGURE_ALL)
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_cli camshaft_python

serve-test: serve-setup test-programs
	PATH="$$PWD/.venv/serve/bin:$$PATH" scripts/isolated.sh python3 -m pytest tests/serve $(OPTIONS)

serve-bench: serve-setup
	PATH="$$PWD/.venv/serve/bin:$$PATH" scripts/isolated.sh python3 bench/serving.py --camshaft "$$CAMSHAFT" $(OPTIONS)

ultralytics-test: test-programs
	@scripts/setup.sh ultralytics
	cmake --build $(BUILD) -j $(JOBS) --target camshaft_python
	PATH="$$PWD/.venv/bench/bin:$$PATH" PYTHONPATH="$(abspath $(BUILD))/python" \
	  python3 -m pytest tests/yolo tests/python/test_tensorrt_scripts.py $(OPTIONS)

growth: test-programs
	python3 bench/growth.py --camshaft "$$CAMSHAFT" $(OPTIONS)

# $(call build_with,PRESET,TARGET)
build_with = cmake --preset $(1) --log-level=WARNING && cmake --build --preset $(1) -j $(JOBS) --target $(2)

fuzz: fuzz-onnx fuzz-engine

fuzz-seeds: test-programs
	CAMSHAFT_NVRTC="$$(echo .venv/nvrtc13/nvidia/*/lib/libnvrtc.so.13)" PYTHONPATH=tests/python \
	  python3 tests/fuzz/seeds.py build-sanitize/corpus --camshaft "$$CAMSHAFT"

fuzz-onnx fuzz-engine: fuzz-%: fuzz-seeds
	@scripts/setup.sh sanitize
	$(call build_with,sanitize,$*_fuzzer)
	build-sanitize/bin/$*_fuzzer build-sanitize/corpus/$* -dict=build-sanitize/corpus/words -timeout=60 \
	  -rss_limit_mb=4096 -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=tests/fuzz/findings/$*/ $(OPTIONS)

# The stand-in's fibres switch stacks, and a sanitizer's own memory grows.
sanitize-test:
	@scripts/setup.sh test && scripts/setup.sh sanitize
	$(call build_with,sanitize,all)
	ctest --test-dir build-sanitize -j $(JOBS) --output-on-failure --exclude-regex 'cuda|on_host|stress'
	build-sanitize/bin/stress_test --gtest_filter='*/cpu*:-Growth.*'

# Older ThreadSanitizers cannot start under the address randomisation of newer kernels.
thread-test:
	@scripts/setup.sh test
	$(call build_with,threads,stress_test)
	setarch --addr-no-randomize build-threads/bin/stress_test --gtest_filter='Threads.*/cpu*'

clean:
	test ! -f $(BUILD)/build.ninja || cmake --build $(BUILD) --target clean

help:
	@sed -n '/^$$/q; s/^# \?//p' Makefile
