"""hone prune: what it writes must run in ONNX Runtime, and be as good as it says."""

import numpy as np
import onnx
import onnxruntime
import pytest
from command_support import assert_matches_onnx_runtime, noise
from eight_bit_support import save_cache

# A residual, a Split, a Slice, a Concat that holds one tensor twice, depthwise and gated layers, and a head.
NETWORK = """(float[n,4,8,8] x) => (float[n,10] y) {
    a0 = Conv<pads=[1,1,1,1]>(x, wa, ba)  a = Relu(a0)
    b0 = Conv<pads=[1,1,1,1]>(a, wb, bb)  b = PRelu(b0, slope)
    c0 = Conv(b, wc, bc)  c1 = Add(c0, a)  c = Relu(c1)
    left, right = Split<axis=1>(c)
    pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(left)
    part = Slice(b, from, to, axis)
    d = Conv<group=32, pads=[1,1,1,1]>(right, wd, bd)
    mean = GlobalAveragePool(d)  g0 = Conv(mean, wg)  g = Sigmoid(g0)  gated = Mul(d, g)
    all = Concat<axis=1>(left, gated, pooled, part)
    e0 = Conv<strides=[2,2]>(all, we, be)  e1 = Relu(e0)
    e = BatchNormalization(e1, slope1, be, ba, spread)
    up = Resize<mode="nearest">(e, , scales)
    rows = Reshape(up, tokens)  turned = Transpose<perm=[0,2,1]>(rows)
    f0 = MatMul(turned, wf)  f1 = Add(f0, bb)  f = Relu(f1)
    flat = ReduceMean<axes=[1], keepdims=0>(f)
    y = Gemm<transB=1>(flat, wy, by)
}"""


def weights(*shape, seed):
    """Nearly of low rank, as trained weights are, so that channels can stand in for each other."""
    inputs = int(np.prod(shape[1:]))
    rank = min(6, inputs)
    matrix = noise(shape[0], rank, seed=seed) @ noise(rank, inputs, seed=seed + 50)
    return (matrix / np.float32(np.sqrt(inputs * rank / 2))).reshape(shape) + noise(*shape, seed=seed) / 500


@pytest.fixture
def network(work):
    shapes = {"wa": (64, 4, 3, 3), "wb": (64, 64, 3, 3), "wc": (64, 64, 1, 1), "wd": (32, 1, 3, 3)}
    shapes |= {"wg": (32, 32, 1, 1), "we": (64, 128, 1, 1), "wf": (64, 64), "wy": (10, 64)}
    tensors = {name: weights(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    biases = {"ba": 64, "bb": 64, "bc": 64, "bd": 32, "be": 64, "by": 10}
    tensors |= {name: noise(count, seed=seed) / 8 for seed, (name, count) in enumerate(biases.items())}
    tensors |= {"slope": noise(64, 1, 1) / 4, "slope1": noise(64, seed=9), "spread": 1 + noise(64) ** 2}
    tensors |= {"from": np.array([16]), "to": np.array([48]), "axis": np.array([1])}
    tensors |= {"scales": np.float32([1, 1, 2, 2]), "tokens": np.array([0, 64, 64])}
    (work / "calib").mkdir()
    for seed in range(12):
        np.save(work / f"calib/{seed:02}.npy", photos(8, seed))
    return work.save(NETWORK, **tensors)


def photos(count, seed):
    return noise(count, 4, 8, 8, seed=seed) + noise(count, 4, 1, 1, seed=seed + 100)


def error(work, path):
    onnx.checker.check_model(work / path, full_check=True)
    got, wanted = (
        onnxruntime.InferenceSession(work / name).run(None, {"x": photos(64, 77)})[0]
        for name in (path, "model.onnx")
    )
    return np.sqrt(np.mean((got - wanted) ** 2)) / wanted.std()


def layer_weights(path):
    """By layer, with the input channels last."""
    graph = onnx.load(path).graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {
        node.name: np.moveaxis(tensors[node.input[1]], int(node.op_type != "MatMul"), -1)
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul")
    }


def test_two_of_four_with_samples_beats_magnitude(work, network):
    words = ["prune", network, "--pattern", "2:4", "--every-layer", "--threads", 2]
    assert "by magnitude" in work.on_cpu(*words, "-o", "blind.onnx").stderr
    report = work.json(*words, "-o", "fitted.onnx", "--calib", "calib")
    dense = {layer["name"]: layer["why_dense"] for layer in report["layers"] if not layer["sparse"]}
    assert dense == {"a0": "it has fewer than 16 input channels", "d": "it is depthwise"}
    for path in ("blind.onnx", "fitted.onnx"):
        for name, tensor in layer_weights(work / path).items():
            assert name in dense or (np.count_nonzero(tensor.reshape(-1, 4), axis=1) <= 2).all(), name
    measured = error(work, "fitted.onnx")
    assert measured < min(0.1, error(work, "blind.onnx") / 4)
    assert report["held_out_samples"] == 1
    assert measured / 2 < report["output_error"] < measured * 2


def test_ordering_the_channels_finds_a_pattern_that_loses_nothing(work):
    """Each output uses half of the hidden channels, but in runs of four."""
    second = noise(32, 16) * (np.arange(32) // 4 % 2)[:, None].astype(np.float32)
    text = "(float[1,8] x) => (float[1,16] y) { h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b) }"
    model = work.save(text, a=noise(8, 32, seed=1), b=second)
    work.on_cpu("prune", model, "-o", "p.onnx", "--pattern=2:4", "--every-layer")
    assert (np.count_nonzero(layer_weights(work / "p.onnx")["y"].reshape(-1, 4), axis=1) == 2).all()
    x = [noise(1, 8, seed=2)]
    np.testing.assert_allclose(work.run("p.onnx", x)[0], work.run(model, x)[0], rtol=1e-4, atol=1e-5)


def like_photos(count, colours, side):
    """Noise whose amplitude falls as 1/f, as a photo's does. Only then is a crop like the whole."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side)))
    spectrum = np.fft.fft2(noise(count, colours, side, side)) / np.maximum(frequency, 1 / side)
    images = np.fft.ifft2(spectrum).real
    return (images / images.std()).astype(np.float32)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 3, 1]])
def test_views_make_up_for_few_images(work, order):
    """A fourth channel, which the model ignores, makes the same samples no colour images."""
    images = like_photos(68, 4, 32)
    first = noise(64, 4, 8, 8, seed=1) / 14
    first[:, 3] = 0
    errors = {}
    for colours in (3, 4):
        x = np.ascontiguousarray(images[:, :colours].transpose(order))
        text = f"""(float[n,{",".join(map(str, x.shape[1:]))}] x) => (float[n,16,4,4] y) {{
            t = Transpose<perm={np.argsort(order).tolist()}>(x)
            h = Conv<strides=[8,8]>(t, a)  r = Relu(h)  y = Conv(r, b)
        }}"""
        model = work.save(text, a=first[:, :colours], b=noise(16, 64, 1, 1, seed=2))
        (work / f"calib{colours}").mkdir()
        np.save(work / f"calib{colours}/0.npy", x[:4])
        work.json("prune", model, "-o", "p.onnx", "--pattern=2:4", "--every-layer", f"--calib=calib{colours}")
        got, wanted = (
            onnxruntime.InferenceSession(work / name).run(None, {"x": x[4:]})[0] for name in ("p.onnx", model)
        )
        errors[colours] = (got - wanted).std()
    assert errors[3] < 0.9 * errors[4]


def test_an_activation_that_passes_only_peaks_passes_as_much_as_before(work):
    text = """(float[n,64] x) => (float[n,1] y) {
        h = Gemm(x, a, bias)  r = Relu(h)  y = MatMul(r, b)
    }"""
    first = noise(64, 32, seed=1)
    first /= np.linalg.norm(first, axis=0)
    model = work.save(text, a=first, bias=np.full(32, -2, np.float32), b=np.ones((32, 1), np.float32))
    (work / "calib").mkdir()
    np.save(work / "calib/0.npy", noise(4096, 64, seed=2))
    work.json("prune", model, "-o", "p.onnx", "--pattern=2:4", "--every-layer", "--calib=calib", "--spare=y")
    x = {"x": noise(4096, 64, seed=3)}
    got, wanted = (onnxruntime.InferenceSession(work / name).run(None, x)[0] for name in ("p.onnx", model))
    assert got.mean() == pytest.approx(wanted.mean(), rel=0.08)


def test_channels_that_the_samples_barely_stir_keep_weights(work):
    """Dropping them all would suit the samples best, and lose half of what other inputs give."""
    text = "(float[n,64] x) => (float[n,1] y) { h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b) }"
    model = work.save(text, a=noise(64, 32, seed=1), b=noise(32, 1, seed=2))
    quiet = np.arange(64) % 2 == 0
    (work / "calib").mkdir()
    np.save(work / "calib/0.npy", noise(128, 64, seed=3) * np.where(quiet, 0.25, 1).astype(np.float32))
    work.json("prune", model, "-o", "p.onnx", "--pattern=2:4", "--every-layer", "--calib=calib", "--spare=y")
    kept = layer_weights(work / "p.onnx")["h"] != 0
    assert kept[:, quiet].sum() > 0.3 * kept.sum()


def test_layers_stay_dense_with_a_reason(work):
    text = "(float[16,256,40,40] x) => (float[16,256,40,40] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    model = work.save(text, w=noise(256, 256, 3, 3))
    for words, why in [
        (["--target", "sm_75"], "the GPU has no sparse tensor cores"),
        (["--every-layer", "--spare", "y*"], "it was to be spared"),
    ]:
        report = work.json("prune", model, "-o", "p.onnx", "--pattern", "2:4", *words)
        assert (report["layers"][0]["why_dense"], report["speed_up"]) == (why, 1)
        assert layer_weights(work / "p.onnx")["y"].all()


def test_pruning_nothing_gives_the_way_forward(work, network):
    warning = work.on_cpu("prune", network, "-o", "p.onnx", "--pattern=2:4", "--target=sm_75").stderr
    assert all(flag in warning for flag in ("--every-layer", "--batch", "--target"))
    assert "retraining" not in warning


def test_only_layers_that_gain_and_lose_little_are_pruned_by_default(work):
    text = """(float[n,256,24,24] x) => (float[n,16,1,1] y) {
        a = Conv(x, wa)  b = Conv<pads=[1,1,1,1]>(a, wb)  c = GlobalAveragePool(b)  y = Conv(c, wy)
    }"""
    model = work.save(
        text, wa=weights(64, 256, 1, 1, seed=1), wb=noise(128, 64, 3, 3), wy=noise(16, 128, 1, 1)
    )
    (work / "calib").mkdir()
    np.save(work / "calib/0.npy", noise(4, 256, 24, 24))
    words = ["prune", model, "-o", "p.onnx", "--pattern", "2:4", "--calib", "calib", "--target", "sm_87"]
    report = work.json(*words, "--max-layer-error", 0.9)
    assert [layer["why_dense"] for layer in report["layers"][1:]] == [None, "it would be no faster"]
    assert report["speed_up"] > 1.05
    assert work.json(*words, "--max-layer-error", 1e-6)["layers"][1]["why_dense"] == "it would lose too much"


def test_a_model_that_ends_in_nms_keeps_it(work):
    body = """h0 = MatMul(x, a)  h = Relu(h0)  boxes = MatMul(h, b)
        s = MatMul(h, c)  scores = Transpose<perm=[0,2,1]>(s)"""
    tensors = {"a": weights(16, 64, seed=1), "b": noise(64, 4), "c": noise(64, 2), "most": np.array([5])}
    start = "(float[1,40,16] x) => (float[1,40,4] boxes, float[1,2,40] scores"
    work.save(f"{start}) {{ {body} }}", "plain.onnx", **tensors)
    work.save(f"{start}, int64[k,3] y) {{ {body} y = NonMaxSuppression(boxes, scores, most) }}", **tensors)
    (work / "calib").mkdir()
    np.save(work / "calib/0.npy", noise(4, 40, 16))
    for words in (["--keep", 0.75], ["--pattern", "2:4", "--every-layer"]):
        results = []
        for model in ("plain.onnx", "model.onnx"):
            work.json("prune", model, "-o", "p.onnx", "--calib", "calib", *words)
            results.append(onnxruntime.InferenceSession(work / "p.onnx").run(None, {"x": noise(1, 40, 16)}))
        assert onnx.load(work / "p.onnx").graph.node[-1].op_type == "NonMaxSuppression"
        assert (results[0][0] - results[1][0]).std() < 0.1 * results[0][0].std()


def test_keep_removes_channels_and_beats_magnitude(work, network):
    report = work.json("prune", network, "-o", "fitted.onnx", "--keep", 0.45, "--calib", "calib")
    blind = work.json("prune", network, "-o", "blind.onnx", "--keep", 0.6)
    assert report["multiply_adds_after"] <= blind["multiply_adds_after"]
    assert error(work, "fitted.onnx") < min(0.2, error(work, "blind.onnx") / 3)
    sizes = sum(tensor.size for tensor in layer_weights(work / "fitted.onnx").values())
    assert (
        0.3 < sizes / report["weights_before"] == report["weights_after"] / report["weights_before"] <= 0.45
    )
    assert all(layer["outputs_after"] % 8 == 0 for layer in report["layers"][:-1])


def test_a_padded_3d_convolution_runs_in_onnx_runtime_but_keeps_its_outputs(work):
    text = """(float[1,16,4,4,4] x) => (float[1,16,4,4,4] y) {
        h = Conv<pads=[1,1,1,1,1,1]>(x, a)  r = Relu(h)  y = Conv<pads=[1,1,1,1,1,1]>(r, b)
    }"""
    model = work.save(text, a=noise(32, 16, 3, 3, 3), b=noise(16, 32, 3, 3, 3))
    work.on_cpu("prune", model, "-o", "p.onnx", "--pattern=2:4", "--every-layer")
    x = [noise(1, 16, 4, 4, 4) / 100]
    assert_matches_onnx_runtime(work / "p.onnx", x, work.run("p.onnx", x))
    assert "a 3-D Conv" in work.refusal("prune", model, "-o", "p.onnx", "--keep=0.6")


def test_keep_lands_near_its_target_though_the_usual_steps_are_coarse(work):
    text = "(float[n,32] x) => (float[n,32] y) { h = MatMul(x, a)  r = Relu(h)  y = MatMul(r, b) }"
    model = work.save(text, a=noise(32, 128), b=noise(128, 32))
    for share, width in (0.75, 96), (0.7, 88), (0.63, 80):
        report = work.json("prune", model, "-o", "p.onnx", "--keep", share)
        assert report["layers"][0]["outputs_after"] == width


def test_keep_gives_channels_back_when_the_last_step_is_large(work):
    text = """(float[n,512] x) => (float[n,8] y) {
        h = MatMul(x, a)  r = Relu(h)  g = MatMul(r, b)  s = Relu(g)  y = MatMul(s, c)
    }"""
    model = work.save(text, a=noise(512, 32), b=noise(32, 128), c=noise(128, 8))
    report = work.json("prune", model, "-o", "p.onnx", "--keep", 0.81)
    assert [layer["outputs_after"] for layer in report["layers"]] == [24, 128, 8]


def test_the_narrowest_network_still_runs(work, network):
    message = work.refusal("prune", network, "-o", "p.onnx", "--keep", 0.01)
    least = float(message.split("can be kept is ")[1].split()[0])
    report = work.json("prune", network, "-o", "p.onnx", "--keep", least, "--calib", "calib")
    assert all(layer["outputs_after"] < layer["outputs_before"] for layer in report["layers"][:-1])
    assert error(work, "p.onnx") < 0.5
    spared = work.json("prune", network, "-o", "p.onnx", "--keep", 0.7, "--spare", "b0")
    assert spared["layers"][1]["outputs_after"] == 64


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-o", "p.onnx"], 2, "either --pattern 2:4 or --keep"),
        (["-o", "p.onnx", "--pattern", "1:4"], 2, "only 2:4"),
        (["-o", "p.onnx", "--keep", "57"], 2, "above 0 and below 1"),
        (["-o", "p.onnx", "--keep", "0.5", "--spare", "head*"], 1, "no layer like 'head*'"),
        (["-o", "model.onnx", "--keep", "0.5"], 1, "part of the original"),
        (["-o", "no/p.onnx", "--keep", "0.5"], 1, "cannot write no/p.onnx"),
        (["-o", "p.onnx", "--keep", "0.5", "--calib", "bad"], 1, "not finite"),
        (["-o", "p.onnx", "--keep", "0.5", "--calib", "ranges.cache"], 1, "cache has only ranges"),
    ],
)
def test_refusals_write_nothing(work, network, words, status, message):
    save_cache(work, {"x": 5})
    (work / "bad").mkdir()
    np.save(work / "bad/0.npy", photos(2, 0) * np.nan)
    assert message in work.refusal("prune", network, "-q", *words, status=status)
    assert not (work / "p.onnx").exists()


def test_forced_sparsity_warns_at_every_load(work, network):
    assert "WRONG" in work.on_cpu("build", network, "-o", "e", "--sparsity", "force").stderr
    assert "WRONG" in work.on_cpu("bench", "e", "--runs", 1).stderr
    x = [photos(1, 0)]
    assert not np.allclose(work.run(network, x, "--sparsity=force")[0], work.run(network, x)[0])
