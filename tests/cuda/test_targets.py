"""Engines for every kind of GPU build with none present. `make cross-test` supplies the compilers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

pytestmark = pytest.mark.skipif("HONE_TEST_PTXAS" not in os.environ, reason="make cross-test runs these")

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
net (float[1, 32, 20, 20] x) => (float[1, 32, 20, 20] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, w)
    y = Relu(c)
}
"""


def nvrtc_11():
    return str(Path(os.environ["HONE_TEST_PTXAS"]).parents[2] / "cuda_nvrtc/lib/libnvrtc.so.11.2")


def nvrtc_13():
    """No driver for CUDA 12 loads its machine code."""
    listed = os.environ.get("HONE_NVRTC", "").split(":")
    for path in [*listed, *map(str, Path("/usr/local").glob("cuda*/lib*/libnvrtc.so.13"))]:
        if path.endswith(".so.13"):
            return path
    pytest.skip("there is no NVRTC 13")


def build(folder, target, *more, precision="fp16", text=MODEL, **environment):
    model = parser.parse_model(text)
    channels = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    weights = np.random.default_rng(0).normal(size=(channels, channels, 3, 3)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, folder / "net.onnx")
    words = [
        "build",
        "net.onnx",
        "-o",
        "net.engine",
        f"--precision={precision}",
        "--tune=off",
        "--json",
        "--verbose",
    ]
    return subprocess.run(
        [os.environ["HONE"], *words, "--target", target, *more],
        cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "HONE_CACHE_DIR": str(folder / "cache")} | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("target", "tilings", "code"),
    [
        ("sm_53", ["plain"], b".version 6.5\n.target sm_53"),
        ("sm_72", ["wmma"], b".version 6.5\n.target sm_72"),
        ("sm_75", ["gather", "patch"], b"\x7fELF"),
        ("sm_86", ["gather", "patch"], b"\x7fELF"),
        ("sm_87", ["gather", "patch"], b".version 7.4\n.target sm_87"),
        ("sm_89", ["gather", "patch"], b"\x7fELF"),
        ("sm_90", ["im2col", "strip", "rows"], b"\x7fELF"),
        ("sm_120", ["gather", "patch"], b"\x7fELF"),
    ],
)
def test_an_engine_holds_code_that_the_targets_driver_loads(tmp_path, target, tilings, code):
    done = build(tmp_path, target)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["targets"] == [target]
    assert any(f"is tiled as {kind} " in done.stderr for kind in tilings)
    assert code in (tmp_path / "net.engine").read_bytes()


@pytest.mark.parametrize(("target", "driver"), [("sm_53", 10020), ("sm_72", 10020), ("sm_87", 11040)])
def test_an_emulated_jetson_runs_it_with_its_old_driver_and_no_nvrtc(tmp_path, target, driver):
    assert build(tmp_path, target).returncode == 0
    image = np.random.default_rng(1).normal(size=(1, 32, 20, 20)).astype(np.float32)
    np.save(tmp_path / "x.npy", image)
    hone = Path(os.environ["HONE"])
    words = ["run", "net.engine", "--device=cuda", "--input", "x.npy", "--output", "."]
    subprocess.run(
        [hone.parent / "emulate", target, "env", "HONE_NVRTC=/absent", hone, *words],
        cwd=tmp_path,
        env=os.environ | {"HONE_EMULATOR_DRIVER": str(driver)},
        check=True,
    )
    (wanted,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": image})
    assert np.abs(np.load(tmp_path / "output_0.npy") - wanted).max() < 0.01 * wanted.std()


def test_an_engine_keeps_its_family(tmp_path):
    assert build(tmp_path, "sm_87", "--family", "volta").returncode == 0
    hone = Path(os.environ["HONE"])
    words = ["bench", "net.engine", "--device=cuda", "--runs=1", "--verbose"]
    command = [hone.parent / "emulate", "sm_87", "env", "HONE_NVRTC=/absent", hone, *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert " ring=2 " in done.stderr

    again = [hone, "build", "net.engine", "--target=sm_87", "--tune=off", "--verbose"]
    done = subprocess.run(again, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " ring=2 " in done.stderr
    assert b"family sm_87" in (tmp_path / "net.engine").read_bytes()


def test_a_newer_jetpack_gets_machine_code(tmp_path):
    assert build(tmp_path, "sm_87", HONE_OLDEST_DRIVER="12.2").returncode == 0
    assert b"\n.target sm_87" not in (tmp_path / "net.engine").read_bytes()
    assert "not a version of CUDA" in build(tmp_path, "sm_86", HONE_OLDEST_DRIVER="twelve").stderr


def test_ptx_is_marked_for_the_oldest_driver(tmp_path):
    assert build(tmp_path, "sm_89", HONE_NVRTC=nvrtc_13(), HONE_OLDEST_DRIVER="12.2").returncode == 0
    assert b".version 8.2\n.target sm_89" in (tmp_path / "net.engine").read_bytes()


@pytest.mark.parametrize(
    ("target", "driver", "needed"), [("sm_86", "11.2", "11.4"), ("sm_90", "11.8", "12.0")]
)
def test_a_driver_that_is_too_old_is_refused(tmp_path, target, driver, needed):
    done = build(tmp_path, target, HONE_OLDEST_DRIVER=driver)
    assert done.returncode == 1
    assert f"needs a driver for CUDA {needed} or later" in done.stderr


def test_only_fp8_needs_a_later_compiler_on_ada(tmp_path):
    assert build(tmp_path, "sm_89", HONE_NVRTC=nvrtc_11()).returncode == 0
    refusal = build(tmp_path, "sm_89", "--invent-ranges=on", precision="fp8", HONE_NVRTC=nvrtc_11()).stderr
    assert "uses FP8: compiling for sm_89 needs NVRTC 12.4 or later" in refusal
    assert build(tmp_path, "sm_89", "--invent-ranges=on", precision="fp8").returncode == 0


@pytest.mark.parametrize(
    ("precision", "option", "refusal"),
    [
        ("int8", "--invent-ranges=on", "uses INT8: on sm_90 that needs CUDA 12.4"),
        ("fp16", "--sparsity=force", "uses 2:4 sparsity: on sm_90 that needs CUDA 12.2"),
    ],
)
def test_hoppers_later_instructions_need_a_later_driver(tmp_path, precision, option, refusal):
    text = MODEL.replace("y = Relu(c)", "r = Relu(c) y = Conv <pads = [1, 1, 1, 1]> (r, w)")
    text = text.replace("1, 32, 20, 20", "8, 256, 40, 40")  # large enough for sparse kernels to win
    settings = {"HONE_NVRTC": nvrtc_13(), "HONE_OLDEST_DRIVER": "12.0"}
    assert refusal in build(tmp_path, "sm_90", option, precision=precision, text=text, **settings).stderr


def test_a_missing_compiler_is_named(tmp_path):
    done = build(tmp_path, "sm_120", HONE_NVRTC=nvrtc_11())
    assert done.returncode == 1
    assert "sm_120 needs NVRTC 12.8 or later" in done.stderr


def test_a_precision_that_the_target_lacks_gets_a_warning(tmp_path):
    assert (
        "the kernels for sm_75 have no bf16 arithmetic" in build(tmp_path, "sm_75", precision="bf16").stderr
    )
    assert "have no tf32 arithmetic" in build(tmp_path, "sm_53", precision="tf32").stderr
    assert "warning" not in build(tmp_path, "sm_86", precision="bf16").stderr


def test_a_family_needs_its_instructions(tmp_path):
    assert "needs sm_80 or later" in build(tmp_path, "sm_75", "--family", "ampere").stderr
    assert "no GPU family 'pascal'" in build(tmp_path, "sm_75", "--family", "pascal").stderr
