"""--precision int8 and fp8. Errors are against ONNX Runtime, on inputs that were not calibrated on."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_support import ROOT, noise
from eight_bit_support import error_of, exact, plain_input, save_cache, save_network, save_samples, weights
from PIL import Image

INT8 = "--precision=int8"
PAIR = "(float[1,16,8,8] x) => (float[1,16,8,8] y) { a = Conv(x, first) r = Relu(a) y = Conv(r, second) }"
SINGLE = "(float[1,16,8,8] x) => (float[1,16,8,8] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"
RANGES = {"x": 5, "ra": 5, "rb": 8, "c": 10}


def unseen_error(work, model, *words, make=plain_input):
    x = make(0)
    return error_of(work.run(model, [x], *words)[0], exact(work, model, x))


def build(work, model, *words):
    return work.json("build", model, "-o", "model.engine", "--verbose", *words)


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.03), ("fp8", 0.08)])
def test_every_layer_is_rounded_and_the_report_is_true(work, precision, most):
    model = save_network(work)
    words = [f"--precision={precision}", save_samples(work), f"--max-error={most}"]
    report = build(work, model, *words)["quantization"]
    measured = unseen_error(work, model, *words)
    assert most / 10 < measured < most
    assert report.pop("error") == pytest.approx(measured, rel=0.3)
    assert report == {
        "ranges": "samples",
        "layers": 4,
        "float_layers": 0,
        "multiply_add_share": 1,
        "samples": 8,
    }


def test_a_gpu_keeps_codes_from_the_first_layer_to_the_last(work):
    words = [
        "build",
        save_network(work),
        "-o",
        "gpu.engine",
        INT8,
        save_samples(work),
        "--target=sm_87",
        "-v",
    ]
    process = work.start(*words)
    plan, log = process.communicate(timeout=120)
    if process.returncode and "NVRTC" in log:
        pytest.skip("there is no NVRTC")
    steps = re.findall(r"^\s*\d+ (\w+) '.*-> (.*) f16", plan, re.MULTILINE)
    assert [kind for kind, _ in steps[1:]] == ["conv", "conv", "max", "depthwise", "conv"]
    for _, stores in steps[:-1]:
        assert all(re.search(r"\][iu]8", store) for store in stores.split())


def save_yolov5(work):
    """A Focus stem, a C3, an SPP, a neck that enlarges and joins, and a head."""
    tensors = {"twice": np.float32([1, 1, 2, 2]), "ends": np.array([32, 32])}
    tensors |= {"axes": np.array([2, 3]), "steps": np.array([2, 2])}
    tensors |= {"flat": np.array([1, 32, 256]), "strides": noise(256, 1)}

    def block(name, x, filters, channels, size=1, stride=1):
        tensors[f"{name}_w"] = weights(filters, channels, size, size, seed=len(tensors))
        window = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}"
        return f"""{name}_sum = Conv<{window}>({x}, {name}_w)
            {name}_gate = Sigmoid({name}_sum)  {name} = Mul({name}_sum, {name}_gate)"""

    lines = []
    for i in range(4):
        tensors[f"starts{i}"] = np.array([i % 2, i // 2])
        lines.append(f"phase{i} = Slice(x, starts{i}, ends, axes, steps)")
    lines += [
        "focus = Concat<axis = 1>(phase0, phase1, phase2, phase3)",
        block("stem", "focus", 64, 12, 3),
        block("left", "stem", 32, 64),
        block("inner", "left", 32, 32, 3),
        "residual = Add(left, inner)",
        block("right", "stem", 32, 64),
        "halves = Concat<axis = 1>(residual, right)",
        block("c3", "halves", 64, 64),
        block("down", "c3", 32, 64, 3, 2),
        *(f"pool{k} = MaxPool<kernel_shape = {[k] * 2}, pads = {[k // 2] * 4}>(down)" for k in (3, 5, 7)),
        "pools = Concat<axis = 1>(down, pool3, pool5, pool7)",
        block("spp", "pools", 32, 128),
        'large = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(spp, , twice)',
        "joined = Concat<axis = 1>(large, c3)",
        block("head", "joined", 32, 96),
        "rows = Reshape(head, flat)  boxes = Transpose<perm = [0, 2, 1]>(rows)  y = Mul(boxes, strides)",
    ]
    return work.save(f"(float[1,3,32,32] x) => (float[1,256,32] y) {{ {' '.join(lines)} }}", **tensors)


def test_a_yolov5_has_no_kernel_that_only_copies_or_requantises(work):
    samples = save_samples(work, lambda seed: noise(1, 3, 32, 32, seed=seed), count=2)
    words = ["explain", save_yolov5(work), INT8, samples, "--max-error=1", "--target=sm_90", "--json"]
    first, *kernels, last = json.loads(work.call(*words).stdout)["kernels"]
    assert (first["name"], last["kind"]) == ("x", "map")
    assert [kernel["kind"] for kernel in kernels] == ["conv"] * 4 + ["max"] * 2 + ["conv"] * 2
    assert {kernel["precision"] for kernel in kernels if kernel["kind"] == "conv"} == {"i8"}
    assert {"left", "right"} <= set(kernels[0]["nodes"])


def test_channels_of_very_different_sizes_each_get_a_range(work):
    sizes = np.logspace(-2, 1, 16, dtype=np.float32)
    first = weights(16, 16, 1, 1) * sizes.reshape(-1, 1, 1, 1)
    model = work.save(PAIR, first=first, second=weights(16, 16, 1, 1, seed=1) / sizes.reshape(1, -1, 1, 1))
    assert unseen_error(work, model, INT8, save_samples(work), "--max-error=1") < 0.025
    assert unseen_error(work, model, INT8, save_cache(work, {"x": 5, "r": 40})) > 0.2


def test_samples_let_weights_and_bias_make_up_for_rounding(work):
    # One large weight on a channel of zeros makes each filter's steps coarse.
    w = weights(16, 16, 3, 3)
    w[:, 0, 1, 1] = 5
    model = work.save(SINGLE, w=w)
    cache = save_cache(work, {"x": 6}).replace("--calib", "--calib-cache")
    alive = (np.arange(16) > 0).astype(np.float32).reshape(1, -1, 1, 1)

    def alike(seed):
        return (noise(1, 1, 8, 8, seed=seed) + plain_input(seed + 50) / 10) * alive

    def offset(seed):
        return (4 + plain_input(seed) / 4) * alive

    for make in alike, offset:
        nearest = unseen_error(work, model, INT8, cache, make=make)
        samples = save_samples(work, make, count=24)
        assert unseen_error(work, model, INT8, cache, samples, "--max-error=1", make=make) < nearest / 3


def test_zeros_stay_zero_so_that_sparse_weights_stay_sparse(work):
    w = weights(16, 16, 3, 3)
    w[:, ::2] = 0
    samples = save_samples(work, lambda seed: noise(1, 1, 8, 8, seed=seed) + plain_input(seed) / 10)
    work.on_cpu("export", work.save(SINGLE, w=w), "-o", "out.onnx", INT8, samples, "--max-error=1")
    tensors = map(onnx.numpy_helper.to_array, onnx.load(work / "out.onnx").graph.initializer)
    (codes,) = (tensor for tensor in tensors if tensor.shape == w.shape)
    assert not codes[:, ::2].any()
    assert np.count_nonzero(codes) > 0.45 * codes.size


def save_touchy(work):
    """The last layer takes the difference of two channels that are nearly equal."""
    wa = weights(32, 16, 3, 3)
    wa[1] = wa[0] + weights(1, 16, 3, 3, seed=5)[0] / 100
    wy = weights(16, 64, 1, 1, seed=3)
    wy[:, 32], wy[:, 33] = 100, -100
    return save_network(work, wa=wa, wy=wy)


def test_the_layers_that_hurt_most_stay_floats_with_a_reason(work):
    model = save_touchy(work)
    samples = save_samples(work)
    assert unseen_error(work, model, INT8, samples, "--max-error=10") > 0.3
    built = build(work, model, INT8, samples, "--max-error=0.04")
    assert built["quantization"]["error"] <= 0.04
    assert built["quantization"]["layers"] >= 2
    assert re.search(r"last \[quantization\]: not int8: in 8 bits it alone gives", built["plan"])
    assert unseen_error(work, model, INT8, samples, "--max-error=0.04") < 0.06
    assert build(work, model, INT8, samples, "--max-error=1e-6")["quantization"]["layers"] == 0


def test_by_default_a_ruinous_layer_is_given_up_and_an_even_error_is_only_reported(work):
    samples = save_samples(work)
    assert "last [quantization]: not int8" in build(work, save_touchy(work), INT8, samples)["plan"]
    layers = " ".join(f"x{i + 1} = Conv(x{i}, w{i})" for i in range(8))
    text = f"(float[1,16,8,8] x0) => (float[1,16,8,8] x8) {{ {layers} }}"
    deep = work.save(text, **{f"w{i}": weights(16, 16, 1, 1, seed=i) for i in range(8)})
    done = work.on_cpu("build", deep, "-o", "m.engine", "--precision=fp8", samples, "--json")
    assert json.loads(done.stdout)["quantization"]["float_layers"] == 0
    assert "--max-error trades speed" in done.stderr


def test_a_layer_that_is_given_a_type_keeps_it(work):
    built = build(work, save_network(work), INT8, save_samples(work), "--layer-precision=second=fp16")
    assert built["quantization"]["float_layers"] == 1
    assert "second [quantization]: not int8: layer-precision second=fp16 asks for it" in built["plan"]


def test_scores_are_not_lost_beside_boxes(work):
    text = """(float[1,16,8,8] x) => (float[1,16,64] y) {
        boxes = Conv(x, large)
        logits = Conv(x, plain)
        scores = Sigmoid(logits)
        both = Concat<axis = 1>(boxes, scores)
        y = Reshape(both, flat)
    }"""
    large = weights(8, 16, 1, 1) * 600
    model = work.save(text, large=large, plain=weights(8, 16, 1, 1, seed=1), flat=np.array([1, 16, 64]))
    x = plain_input(0)
    (got,) = work.run(model, [x], INT8, save_samples(work))
    assert error_of(got[:, 8:], exact(work, model, x)[:, 8:]) < 0.02


def test_any_batch_gets_the_same_numbers(work):
    model = save_network(work)
    samples = save_samples(work)
    x = noise(4, 16, 8, 8)
    (alone,) = work.run(model, [x[:1]], INT8, samples)
    for batch in "4", "1..2..4":
        assert error_of(work.run(model, [x], INT8, samples, "--batch", batch)[0][:1], alone) < 1e-3


def test_matrix_products_and_fp16_models_are_quantised(work):
    text = "(float16[1,64,16] x) => (float16[1,64,16] y) { a = MatMul(x, u) r = Relu(a) y = MatMul(r, v) }"
    model = work.save(
        text, u=weights(16, 32).astype(np.float16), v=weights(32, 16, seed=1).astype(np.float16)
    )

    def tokens(seed):
        return noise(1, 64, 16, seed=seed).astype(np.float16)

    samples = save_samples(work, tokens)
    assert build(work, model, INT8, samples)["quantization"]["layers"] == 2
    assert 0.003 < unseen_error(work, model, INT8, samples, make=tokens) < 0.03
    assert build(work, model, INT8, save_cache(work, {"x": 4, "r": 4}))["quantization"]["layers"] == 2


def test_photos_go_through_the_engines_own_preprocessing(work):
    text = "(float[1,3,16,16] x) => (float[1,16,14,14] y) { y = Conv(x, w) }"
    model = work.save(text, w=weights(16, 3, 3, 3))
    (work / "photos").mkdir()
    for number in range(5):
        pixels = np.random.default_rng(number).integers(0, 256, (16, 16 + number, 3), np.uint8)
        Image.fromarray(pixels).save(work / ("photos/" * (number > 0) + f"{number}.png"))
    words = ["--input=0.png", "--classify=imagenet", "--std=0.001"]
    work.on_cpu("run", model, *words, "--output=exact")
    work.on_cpu("run", model, *words, "--output=rounded", INT8, "--calib=photos")
    assert 0.001 < error_of(*(np.load(work / f"{name}/output_0.npy") for name in ("rounded", "exact"))) < 0.02
    assert "photos need the option detect or classify" in work.refusal("bench", model, INT8, "--calib=photos")


def test_of_a_whole_data_set_a_part_is_taken(work):
    model = work.save(
        "(float[1,16,1,1] x) => (float[1,16,1,1] y) { y = Conv(x, w) }", w=weights(16, 16, 1, 1)
    )
    samples = save_samples(work, lambda seed: noise(1, 16, 1, 1, seed=seed), count=1100)
    done = work.on_cpu("build", model, "-o", "model.engine", INT8, samples, "--json", "--threads=1")
    assert "taking 1024 of the 1100 samples" in done.stderr
    assert json.loads(done.stdout)["quantization"]["samples"] == 1024


def test_without_data_it_is_refused_and_invented_ranges_warn_for_good(work):
    model = save_network(work)
    refusal = work.refusal("bench", model, INT8)
    assert "--calib a folder" in refusal
    assert "--invent-ranges on" in refusal
    assert build(work, model, INT8, "--invent-ranges=on")["quantization"]["ranges"] == "invented"
    assert "THE RESULTS ARE WRONG" in work.on_cpu("bench", "model.engine", "--runs=1").stderr
    assert (
        build(work, model, INT8, "--invent-ranges=on", save_samples(work))["quantization"]["ranges"]
        == "samples"
    )


def test_options_that_would_do_nothing_and_samples_with_nan_are_refused(work):
    model = save_network(work)
    cache = save_cache(work, RANGES)
    assert "only with precision int8 or fp8" in work.refusal("bench", model, cache)
    assert "max-error needs samples" in work.refusal("bench", model, INT8, cache, "--max-error=0.1")
    assert "write-calib-cache needs samples" in work.refusal("bench", model, INT8, "--write-calib-cache=out")
    samples = save_samples(work)
    np.save(work / "samples/3.npy", plain_input(0) * np.nan)
    assert "sample samples/3.npy gives tensor 'x' a NaN" in work.refusal("bench", model, INT8, samples)


def test_a_cache_is_matched_by_name_and_what_it_lacks_stays_floats(work):
    model = save_network(work)
    cache = save_cache(work, RANGES | {"(Unnamed Layer* 5) [Convolution]_output": 1, "scope:0": 1})
    done = work.on_cpu("build", model, "-o", "model.engine", INT8, cache)
    assert "4 of the 6 names in ranges.cache match" in done.stderr
    assert "4 of 4 layers are int8" in done.stderr
    assert unseen_error(work, model, INT8, cache) < 0.05
    built = build(work, model, INT8, save_cache(work, {"x": 5, "ra": 5}))
    assert "depthwise [quantization]: not int8: the calibration cache has no range for 'rb'" in built["plan"]
    assert "build it again" in work.refusal("bench", "model.engine", save_cache(work, RANGES))
    refusal = work.refusal("bench", model, INT8, save_cache(work, {"other": 1}))
    assert "0 of its 1 names" in refusal
    assert "give --calib a folder" in refusal


def test_a_cache_is_written_for_every_tensor_and_read_back(work):
    model = save_network(work)
    for _ in "cold", "cached":
        (work / "out.cache").unlink(missing_ok=True)
        work.on_cpu("bench", model, INT8, save_samples(work), "--write-calib-cache=out.cache", "--runs=1")
    header, *lines = (work / "out.cache").read_text().splitlines()
    scales = {
        name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in (x.split(": ") for x in lines)
    }
    assert header == "TRT-8601-EntropyCalibration2"
    assert list(scales) == ["x", "a", "ra", "b", "sum", "rb", "small", "c", "large", "both", "y"]
    assert 3 < scales["x"] * 127 < 6
    assert unseen_error(work, model, INT8, "--calib=out.cache") < 0.05


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "does not start with 'TRT-'"),
        (b"\x93NUMPY", "samples go in a folder"),
        (b"TRT-8601-MinMaxCalibration\n", "holds no scales"),
        (b"TRT-8601-MinMaxCalibration\nx: 0\n", "holds no scales"),
        (b"TRT-1\nx: 3c010a14\nra: 0.5\n", "line 3: it is not"),
        (b"\n\nTRT-1\nx: bc010a14\n", "line 4: it is not"),
        (b"TRT-1\nx: 3c010a140\n", "line 2: it is not"),
        (b"\xef\xbb\xbfTRT-1\r\n\r\nx:\t3D210A14 \r\nra: 7f800000", None),
    ],
)
def test_a_damaged_cache_is_refused_by_its_line(work, content, complaint):
    (work / "given").write_bytes(content)
    if complaint:
        assert complaint in work.refusal("bench", save_network(work), INT8, "--calib=given")
    else:
        assert build(work, save_network(work), INT8, "--calib=given")["quantization"]["cache_matches"] == 1


def test_tensorrts_own_caches_are_read(work):
    caches = sorted(Path(ROOT.parent / "shared/data/formats/calibration").glob("*"))
    if not caches:
        pytest.skip("../shared is not there")
    for cache in caches:
        assert re.search(
            r"0 of its \d\d+ names", work.refusal("bench", save_network(work), INT8, f"--calib={cache}")
        )
