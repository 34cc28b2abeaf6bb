# Short names for the everyday commands; CMake does the building. docs/development.md describes them.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ ?= onnx engine npy
FUZZ_SECONDS ?= 120
CROSS ?= build-cross

export CMAKE_GENERATOR ?= Ninja
ARM_TESTS = engine_file $(patsubst tests/cpu/test_%.c,cpu_%,$(wildcard tests/cpu/test_*.c))
HAS_GPU = $(wildcard /dev/nvidiactl /dev/dxg)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = tools/with-nvrtc.sh env --chdir=$(BUILD) ctest --output-on-failure --no-tests=error
PYTEST = HONE_BUILD=$(abspath $(BUILD)) HONE=$(abspath $(BUILD))/hone HONE_EXAMPLE_DIR=$(abspath $(BUILD))/examples \
	tools/with-nvrtc.sh .venv/bin/python -m pytest
WHEEL = .venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheels .

.PHONY: all configure test gpu-test cross-test sanitize fuzz lint demo install portable wheel wheel-test arm arm-wheel arm-test \
	arm-engine-test clean
.NOTPARALLEL:

all: setup-video configure
	$(COMPILE) --target hone hone_shared hone_video hone_python

configure: setup-build
	cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

# Only `hone stream` needs FFmpeg, so the build goes on without it.
setup-video:
	@tools/setup.sh video || true

setup-%:
	@tools/setup.sh $*

test: setup-test configure
	$(COMPILE)
	$(CTEST) --parallel $(JOBS) $(CTEST_FLAGS)
	$(PYTEST) $(PYTEST_FLAGS)

gpu-test: setup-test configure
	$(COMPILE) --target hone hone_python cuda_gpu cuda_gpu_families
	$(CTEST) --verbose -R cuda_gpu
	$(PYTEST) tests/cli/test_check.py tests/cli/test_explain.py -k on_a_gpu
	$(PYTEST) tests/python tests/cli/test_trtexec.py
	$(PYTEST) tests/cli/test_stream.py tests/cli/test_stream_config.py -k gpu

cross-test: setup-test configure
	$(COMPILE) --target hone emulator cuda_compile_older
	tools/with-old-nvrtc.sh $(BUILD)/tests/cuda_compile_older
	HONE=$(abspath $(BUILD))/hone tools/with-old-nvrtc.sh .venv/bin/python -m pytest tests/cuda/test_targets.py

# Compiling every kernel takes minutes, nearly all inside NVRTC, where the sanitizers see nothing.
sanitize:
	$(MAKE) test BUILD=$(BUILD)-sanitize CMAKE_FLAGS="$(CMAKE_FLAGS) -DHONE_SANITIZE=address,undefined" \
		CTEST_FLAGS="-E cuda_compile" PYTEST_FLAGS=tests/cli

fuzz: setup-fuzz
	CC=clang cmake -S . -B $(BUILD)-fuzz --log-level=WARNING -DHONE_FUZZ=ON -DHONE_SANITIZE=address,undefined $(CMAKE_FLAGS)
	cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzz_seeds $(FUZZ:%=fuzz_%)
	fuzz/run.sh $(BUILD)-fuzz $(FUZZ_SECONDS) $(FUZZ)

lint: setup-test setup-demo setup-lint configure
	tools/lint.sh $(BUILD) $(JOBS)

demo: setup-demo all
	.venv/bin/python tools/fetch_demo.py $(BUILD)/demo
	$(if $(HAS_GPU),tools/with-nvrtc.sh )$(BUILD)/hone run $(BUILD)/demo/resnet-50.onnx \
		--input $(BUILD)/demo/chelsea.png --classify imagenet

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi

portable: configure
	$(COMPILE) --target hone_portable

wheel: setup-wheel
	$(WHEEL)

# Each of the two installs compiles the library again.
wheel-test: setup-test wheel
	HONE_TEST_WHEEL=1 $(PYTEST) tests/install/test_package.py -k installs

arm-wheel: setup-wheel
	tools/cross-setup.sh $(CROSS)
	[ -d $(CROSS)/python/include ] || micromamba create --quiet --yes --prefix $(abspath $(CROSS))/python \
		--platform linux-aarch64 --override-channels --channel conda-forge --no-pyc python=3.11
	_PYTHON_HOST_PLATFORM=linux_aarch64 $(WHEEL) -C cmake.define.CMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
		-C cmake.define.HONE_CROSS=$(abspath $(CROSS)) -C cmake.define.HONE_VIDEO=OFF \
		-C cmake.define.HONE_PYTHON_HEADERS=$(abspath $(CROSS))/python/include/python3.11

# Its compiler is newer than the usual one, and has warnings of its own.
arm: setup-build
	tools/cross-setup.sh $(CROSS)
	cmake -S . -B $(BUILD)-arm --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
		-DHONE_CROSS=$(abspath $(CROSS)) -DHONE_PYTHON=OFF -DHONE_VIDEO=OFF $(CMAKE_FLAGS) -DHONE_WERROR=OFF
	cmake --build $(BUILD)-arm --parallel $(JOBS) --target hone_portable hone_shared

arm-test: setup-qemu arm
	tools/check-gcc7.sh $(CROSS)
	cmake --build $(BUILD)-arm --parallel $(JOBS) --target $(ARM_TESTS)
	cd $(BUILD)-arm && ctest --output-on-failure --no-tests=error --parallel $(JOBS) -R '^(cpu_|engine_file|portable)'

arm-engine-test: setup-test setup-qemu configure arm
	$(COMPILE) --target hone
	tools/with-nvrtc.sh tools/check-arm-engine.sh $(BUILD)/hone $(BUILD)-arm/portable/hone $(CROSS)

clean:
	rm -rf $(BUILD) $(BUILD)-arm $(BUILD)-fuzz $(BUILD)-lint $(BUILD)-sanitize
