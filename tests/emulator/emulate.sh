#!/bin/bash
# Runs a command with the emulator as its GPU. docs/emulator.md lists the settings.
# usage: build/emulate [sm_NN] COMMAND...
set -euo pipefail
folder=$(cd "$(dirname "$0")" && pwd)/tests/emulator
if [ "$(uname -m)" = x86_64 ] && ! grep -qw avx2 /proc/cpuinfo; then
    echo "skipped: the emulator needs AVX2" >&2
    exit 77
fi
if [[ ${1:-} == sm_* ]]; then
    export HONE_EMULATOR_GPU=$1
    shift
fi
if [ "${HONE_NVRTC:-}" != "$folder/libcuda.so.1" ]; then
    given=${HONE_NVRTC:-}
    export HONE_EMULATOR_NVRTC=${given%%:*}
    export HONE_NVRTC=$folder/libcuda.so.1
    export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

    # Its kernels are PTX, and must not be mixed with machine code in a cache.
    export HONE_CACHE_DIR=${HONE_CACHE_DIR:-$folder/cache}/emulated
    if [ -n "${HONE_TEST_CACHE:-}" ]; then
        export HONE_TEST_CACHE=$HONE_TEST_CACHE/emulated
        mkdir -p "$HONE_TEST_CACHE"
    fi
fi
exec "$@"
