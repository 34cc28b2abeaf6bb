#!/bin/bash
# Checks that the Arm command finds every kernel in a photo engine that this machine's command built, and so needs
# no NVRTC on the board.
# usage: tools/check-arm-engine.sh HONE ARM_HONE CROSS_FOLDER
set -euo pipefail
hone=$(realpath "$1")
arm=(qemu-aarch64 -L "$(realpath "$3")/compiler/aarch64-conda-linux-gnu/sysroot" "$(realpath "$2")")
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export HONE_CACHE_DIR=$work/cache

"$root/.venv/bin/python" - <<'END'
import numpy as np
import onnx
from onnx import numpy_helper, parser

model = parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
net (float[1, 3, 32, 32] x) => (float[1, 16] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, w)
    h = HardSwish(c)
    p = GlobalAveragePool(h)
    y = Flatten(p)
}
""")
weights = np.random.default_rng(0).normal(size=(16, 3, 3, 3)).astype(np.float32)
model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
onnx.save(model, "net.onnx")
END
"$hone" build net.onnx -o net.engine --target sm_87 --precision fp16 --fit stretch >/dev/null

# Loading is all that can succeed here: with the kernels found, only the GPU is missing.
said=$(HONE_NVRTC=/absent HONE_CACHE_DIR=$work/board "${arm[@]}" bench net.engine --target sm_87 2>&1 || true)
if [[ $said != *"which this machine lacks"* ]]; then
    echo "The Arm command did not find the engine complete: $said" >&2
    exit 1
fi
