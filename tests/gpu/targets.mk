# The targets for the CUDA code. They need the CUDA 13 toolkit on Linux, but no GPU.
# docs/guide/cuda.md describes them.

# The emulation has a Python of its own. It sees the packages of .venv, except that its onnxruntime
# is onnxruntime-gpu, and its ortboost has emulated kernels.
EMULATION := build/gpu/emulation
EMULATED_PYTHON := LD_LIBRARY_PATH=$(CURDIR)/$(EMULATION)/site/lib $(EMULATION)/bin/python
GPU_ORT := onnxruntime-gpu==1.32.0
CUDA_PROVIDER := $(EMULATION)/site/onnxruntime/capi/libonnxruntime_providers_cuda.so
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: gpu-emulation test-gpu-emulation gpu-instructions gpu-bundle gpu-rehearsal

test-gpu-emulation: gpu-emulation .venv/group-test
	$(EMULATED_PYTHON) -m pytest tests/gpu $(ARGS)

gpu-instructions: gpu-emulation .venv/group-gpu
	@$(EMULATED_PYTHON) -m benchmarks.gpu.machine_code \
		"$$(.venv/bin/python -c 'import ortboost; print(ortboost.library_path())')" $(ARGS)

WORKLOADS ?= build/workloads
BUNDLE := build/gpu/ortboost-gpu.tar.xz

gpu-bundle: gpu-emulation .venv/group-gpu .venv/group-test
	.venv/bin/cmake --build build/python --parallel $(JOBS) --target bundled_cuda_test
	.venv/bin/python benchmarks/workloads.py $(WORKLOADS) xgb lgb rf
	.venv/bin/python -m benchmarks.gpu.bundle build/python $(EMULATION)/site $(WORKLOADS) $(BUNDLE)

# Runs the bundle as the machine with the card will. It has no network, and its Python sees the
# packages of .venv, but not the editable ortboost there.
gpu-rehearsal: gpu-bundle
	rm -rf build/gpu/rehearsal && mkdir build/gpu/rehearsal
	tar -xf $(BUNDLE) -C build/gpu/rehearsal
	.venv/bin/python -m venv --without-pip build/gpu/rehearsal/python
	cd build/gpu/rehearsal && PYTHONPATH="$$($(CURDIR)/.venv/bin/python $(SITE_PACKAGES))" \
		unshare --net --map-root-user python/bin/python ortboost-gpu/run.py --emulate results $(ARGS)

gpu-emulation: install $(CUDA_PROVIDER)
	@.venv/bin/python -c 'from ortboost import _native; _native.is_built_with_cuda() or \
		exit("The emulation needs a build with CUDA: put nvcc on PATH, and delete build/python")'
	.venv/bin/cmake --build build/python --parallel $(JOBS) --target emulation
	.venv/bin/python tests/gpu/emulation.py build/python $(CUDA_PROVIDER) $(EMULATION)/site

$(CUDA_PROVIDER): | .venv/pyvenv.cfg
	.venv/bin/python -m venv --without-pip $(EMULATION)
	{ echo $(CURDIR)/$(EMULATION)/site; .venv/bin/python $(SITE_PACKAGES); } \
		> "$$($(EMULATION)/bin/python $(SITE_PACKAGES))/emulation.pth"
	$(PIP) install --no-deps --no-compile --target $(EMULATION)/site $(GPU_ORT)
