# Every target sets up what it needs. The machine supplies Python, make and a C++20 compiler.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SUDO ?= $(shell [ $$(id -u) = 0 ] || echo sudo)
OLDEST_ORT := 1.18.1

export PATH := $(CURDIR)/.venv/bin:$(PATH)
PIP := .venv/bin/python -m pip --quiet
REUSE_BUILD := --no-build-isolation --config-settings=build-dir=build/python \
	--config-settings=cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
CPP_FILES = $(shell git ls-files '*.h' '*.cc' '*.cu')
# clang-tidy reads the files in the groups in which they are compiled: see cmake/Groups.cmake.
COMPILED_IN = sed -n 's/^ *"file": "\(.*\)".*/\1/p' $(1)/compile_commands.json | sort -u
TIDY := xargs -P $(JOBS) -n 1 .venv/bin/clang-tidy --quiet

.PHONY: demo test test-cpp test-python test-oldest-ort format install
.PHONY: lint lint-python lint-cpp lint-bindings

demo: install .venv/group-demo
	.venv/bin/python examples/train_example_model.py build/demo
	.venv/bin/ortboost optimize build/demo/model.txt -o build/demo/model.fast.onnx

# ARGS=--help lists the options.
.PHONY: benchmark
benchmark: EXTRAS := [plot]
benchmark: install .venv/group-benchmark
	.venv/bin/python -m benchmarks.peers $(ARGS)

.PHONY: benchmark-shap
benchmark-shap: install .venv/group-benchmark
	.venv/bin/python -m benchmarks.peers.explaining $(ARGS)

.PHONY: benchmark-pipelines
benchmark-pipelines: install .venv/group-benchmark
	.venv/bin/python -m benchmarks.pipelines $(ARGS)

test: test-cpp test-python

test-cpp: build/sanitized/build.ninja
	.venv/bin/cmake --build build/sanitized --parallel $(JOBS)
	.venv/bin/ctest --test-dir build/sanitized --output-on-failure --parallel $(JOBS)

test-python: EXTRAS := [all]
test-python: install .venv/group-test .venv/bin/dot
	.venv/bin/python -m pytest --numprocesses $(JOBS)

# The wheel reuses build/python, so both versions of ONNX Runtime load the same library.
test-oldest-ort: install
	rm -rf build/wheel
	$(PIP) wheel --no-deps $(REUSE_BUILD) --wheel-dir build/wheel .
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip --quiet install "$$(ls build/wheel/*.whl)[plot]" \
		onnxruntime==$(OLDEST_ORT) pytest hypothesis
	.venv-oldest/bin/pip --quiet install --no-deps --force-reinstall build/wheel/*.whl
	.venv-oldest/bin/python -m pytest -m oldest_ort $$(grep -rl oldest_ort --include='test_*.py' tests)

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
.PHONY: test-arm
test-arm: .venv/group-build
	.venv/bin/cmake -S . -B build/aarch64 -G Ninja --toolchain cmake/toolchains/debian-aarch64.cmake \
		-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
	.venv/bin/cmake --build build/aarch64 --parallel $(JOBS)
	.venv/bin/ctest --test-dir build/aarch64 --output-on-failure --parallel $(JOBS)

# PLATFORMS="win-64 linux-64" builds only those.
.PHONY: packages test-platforms test-packages test-windows-build
packages: .venv/group-package
	rm -rf dist
	.venv/bin/python -m build --sdist
	.venv/bin/python cmake/build_packages.py $(PLATFORMS)

test-platforms: packages .venv/group-test /usr/bin/wine /usr/bin/qemu-aarch64
	.venv/bin/python -m pytest --noconftest -o pythonpath=cmake tests/platforms/proofs.py

/usr/bin/wine /usr/bin/qemu-aarch64 &:
	$(SUDO) apt-get update
	$(SUDO) apt-get install --yes --no-install-recommends wine wine64 qemu-user

CHECK_INSTALL := tests/check_install.sh $(CURDIR)/.venv/bin/python $(CURDIR)/build/demo/model.onnx
test-packages: .venv/group-package .venv/group-demo
	.venv/bin/python -m build --sdist --outdir build/sdist
	.venv/bin/python examples/train_example_model.py build/demo
	$(CHECK_INSTALL) --no-cache-dir $(CURDIR)/build/sdist/*.tar.gz
	$(CHECK_INSTALL) --no-cache-dir git+file://$(CURDIR)

# This only keeps the library portable, and nothing runs it. So it uses MinGW's GCC: Zig would first
# spend minutes compiling its own runtime. ONNX Runtime's header has two words that MinGW lacks.
MICROSOFT_WORDS := -D_stdcall=__stdcall -D_Frees_ptr_opt_=
test-windows-build: .venv/group-build
	.venv/bin/python cmake/fetch_packages.py build/mingw gxx_impl_win-64=15
	.venv/bin/cmake -S . -B build/windows -G Ninja -DCMAKE_SYSTEM_NAME=Windows \
		-DCMAKE_CXX_COMPILER=$(CURDIR)/build/mingw/bin/x86_64-w64-mingw32-g++ \
		-DCMAKE_BUILD_TYPE=None \
		-DCMAKE_CXX_FLAGS="-Wa,-mbig-obj -DHWY_COMPILE_ONLY_STATIC $(MICROSOFT_WORDS)" \
		-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
	.venv/bin/cmake --build build/windows --parallel $(JOBS) --target ortboost

# Not part of CI. It needs clang 16 or later with libFuzzer: in Debian, clang-19 and
# libclang-rt-19-dev. An input that fails is saved beside the seeds, where test-cpp replays it.
FUZZ_CXX ?= clang++-19
FUZZ_SECONDS ?= 600
.PHONY: fuzz
fuzz: $(addprefix fuzz-,$(notdir $(wildcard cpp/fuzz/inputs/*)))

fuzz-%: | .venv/group-build
	.venv/bin/cmake -S . -B build/fuzz -G Ninja -DCMAKE_BUILD_TYPE=Fuzzing \
		-DCMAKE_CXX_COMPILER=$(FUZZ_CXX) -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
	.venv/bin/cmake --build build/fuzz --parallel $(JOBS) --target fuzz_$*
	mkdir -p build/fuzz/corpus/$*
	build/fuzz/cpp/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) \
		-artifact_prefix=cpp/fuzz/inputs/$*/ build/fuzz/corpus/$* cpp/fuzz/inputs/$*

include tests/gpu/targets.mk

lint: lint-python lint-cpp lint-bindings

lint-python: EXTRAS := [all]
lint-python: install .venv/group-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

lint-cpp: .venv/group-lint build/sanitized/build.ninja
	.venv/bin/clang-format --dry-run --Werror $(CPP_FILES)
	{ $(call COMPILED_IN,build/sanitized); echo cpp/without_cuda.cc; } | $(TIDY) -p build/sanitized

# Only the package's build has the headers of Python and of the CUDA toolkit.
lint-bindings: install .venv/group-lint
	$(call COMPILED_IN,build/python) | \
		grep -e unity_python_ -e 'runtime\.cc' -e cuda/support.cc | $(TIDY) -p build/python

format: .venv/group-lint
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format
	.venv/bin/clang-format -i $(CPP_FILES)

# pip shows the compiler's progress only when it is verbose, which suits no other step.
install: .venv/group-build
	@echo "Compiling ortboost. The first time takes some minutes."
	$(PIP) install --no-build-isolation --only-deps ".$(EXTRAS)"
	.venv/bin/python -m pip install --verbose --no-deps $(REUSE_BUILD) --editable .

# The drawing tests render with the real Graphviz, which PyPI does not have.
.venv/bin/dot: | .venv/group-build
	.venv/bin/python cmake/fetch_packages.py build/graphviz graphviz
	ln -sf $(CURDIR)/build/graphviz/bin/dot $@

build/sanitized/build.ninja: | .venv/group-build
	.venv/bin/cmake -S . -B build/sanitized -G Ninja -DCMAKE_BUILD_TYPE=Sanitized \
		-DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python

.venv/group-%: pyproject.toml | .venv/pyvenv.cfg
	$(PIP) install --group $*
	touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(PIP) install --upgrade "pip>=26.3"
