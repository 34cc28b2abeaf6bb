"""Quantised models as other tools write them, and hone's export of them, against ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import hone

RETINAFACE = Path(__file__).parents[3] / "shared/data/models/retinaface_qdq_320.onnx"
SHAPE = (2, 3, 16, 16)
OPTIONS = {"device": "cpu", "cache": "off", "threads": 1}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


class Network:
    def __init__(self):
        self.nodes, self.constants = [], []

    def add(self, op, *inputs, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], f"{op}{len(self.nodes)}", **attributes))
        return output

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return noise(*shape, seed=len(self.nodes)) * np.float32(np.sqrt(3 / np.prod(shape[1:])))

    def conv(self, x, *shape, **attributes):
        return self.add(
            "Conv", x, self.weights(*shape), noise(shape[0]), pads=[shape[2] // 2] * 4, **attributes
        )

    def pair(self, x, scale, zero, **attributes):
        codes = self.add("QuantizeLinear", x, np.float32(scale), zero, **attributes)
        return self.add("DequantizeLinear", codes, np.float32(scale), zero, **attributes)

    def save(self, path, outputs, shape=SHAPE, kind=TensorProto.FLOAT):
        ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        x = helper.make_tensor_value_info("x", kind, shape)
        graph = helper.make_graph(self.nodes, "test", [x], ports, self.constants)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def float_model(path):
    """Five convolutions and two products."""
    net = Network()
    a = net.add("Relu", net.conv("x", 16, 3, 3, 3))
    a = net.add("MaxPool", a, kernel_shape=[2, 2], strides=[2, 2])
    b = net.conv(a, 16, 16, 3, 3)
    b = net.add("Add", net.add("Mul", b, net.add("Sigmoid", b)), a)
    c = net.add("LeakyRelu", net.conv(b, 24, 16, 3, 3, strides=[2, 2]), alpha=0.1)
    c = net.add("Resize", net.conv(c, 24, 1, 3, 3, group=24), "", np.float32([1, 1, 2, 2]))
    d = net.add("AveragePool", b, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    image = net.conv(net.add("Concat", c, d, axis=1), 20, 40, 1, 1)
    flat = net.add("Flatten", net.add("GlobalAveragePool", image))
    hidden = net.add("Gemm", flat, net.weights(12, 20), noise(12), transB=1)
    return net.save(path, [image, net.add("MatMul", hidden, net.weights(12, 10))])


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.items = iter({"x": noise(*SHAPE, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.items, None)


def by_runtime(path, x):
    """As the model is written: the runtime's fused kernels saturate on some processors."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})


def by_hone(path, x):
    """The outputs, and how many layers have codes for weights."""
    engine = hone.build(path, **OPTIONS)
    return list(engine.run(x).values()), engine.describe().count("its weights are 8-bit codes")


def expect_close(got, want):
    """One number that rounds the other way, early on, moves many later ones by a code or two."""
    for mine, theirs in zip(got, want, strict=True):
        assert mine.shape == theirs.shape
        errors = np.abs(mine.astype(np.float64) - theirs) / np.ptp(theirs)
        assert errors.max() < 5 / 255
        assert errors.mean() < 0.4 / 255


def check(path, coded_layers, x=None):
    """Also of the exported model, in both runtimes."""
    x = noise(*SHAPE, seed=9) if x is None else x
    want = by_runtime(path, x)
    exported = path.with_name("exported.onnx")
    hone.export(path, exported, **OPTIONS)
    onnx.checker.check_model(exported, full_check=True)
    expect_close(by_runtime(exported, x), want)
    for model in (path, exported):
        got, count = by_hone(model, x)
        expect_close(got, want)
        assert count == coded_layers
    return onnx.load(exported)


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, True),
        (QuantFormat.QDQ, QuantType.QInt8, False),
        (QuantFormat.QOperator, QuantType.QUInt8, True),
    ],
)
def test_static_quantisation_by_onnx_runtime(tmp_path, form, activations, per_channel):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        float_model(tmp_path / "float.onnx"),
        path,
        Samples(),
        form,
        per_channel=per_channel,
        reduce_range=form == QuantFormat.QOperator,
        activation_type=activations,
    )
    exported = check(path, 7)
    assert sum(t.data_type == TensorProto.INT8 and len(t.dims) == 4 for t in exported.graph.initializer) == 7


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners"])
def test_linear_resize_of_codes(tmp_path, coordinates):
    net = Network()
    modes = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    large = net.add("Resize", net.conv("x", 16, 3, 3, 3), "", np.float32([1, 1, 2, 2]), **modes)
    plain = net.save(tmp_path / "float.onnx", [net.conv(large, 16, 16, 1, 1)])
    x = noise(*SHAPE)
    outputs = []
    for form in QuantFormat.QOperator, QuantFormat.QDQ:
        path = tmp_path / f"{form}.onnx"
        quantization.quantize_static(plain, path, Samples(), form, activation_type=QuantType.QUInt8)
        got, count = by_hone(path, x)
        assert count == 2
        outputs.append(got)
    # The runtime truncates interpolated codes, so only its Q/DQ form is a fair reference.
    for got in outputs:
        expect_close(got, by_runtime(path, x))


def test_weights_with_a_zero_point_stay_floats(tmp_path):
    net = Network()
    codes = np.random.default_rng(0).integers(0, 256, (8, 3, 3, 3), np.uint8)
    weights = net.add("DequantizeLinear", codes, np.float32(0.01), np.uint8(40))
    y = net.add("Conv", net.pair("x", 0.008, np.uint8(120)), weights)
    check(net.save(tmp_path / "model.onnx", [y]), 0)


def test_dynamic_quantisation(tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(float_model(tmp_path / "float.onnx"), path, weight_type=QuantType.QUInt8)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in onnx.load(path).graph.node}
    x = noise(*SHAPE)
    expect_close(by_hone(path, x)[0], by_runtime(path, x))


@pytest.mark.parametrize(("kind", "largest"), [(TensorProto.INT8, 127), (TensorProto.FLOAT8E4M3FN, 448)])
def test_nvidia_style_with_batch_norm_and_a_transformer_block(tmp_path, kind, largest):
    net = Network()
    dtype = helper.tensor_dtype_to_np_dtype(kind)

    def rounded(x):
        return net.pair(x, 3.1 / largest, np.zeros((), dtype))

    def weights(*shape, axis=0):
        array = net.weights(*shape)
        ranges = np.abs(np.moveaxis(array, axis, 0)).reshape(shape[axis], -1).max(1)
        return net.pair(array, ranges / largest, np.zeros(shape[axis], dtype), axis=axis)

    def heads(x, order):
        x = net.add("MatMul", rounded(x), weights(32, 32, axis=1))
        return net.add("Transpose", net.add("Reshape", x, [2, -1, 2, 16]), perm=order)

    a = net.add("Conv", rounded("x"), weights(32, 3, 3, 3))
    a = net.add("BatchNormalization", a, noise(32) + 1.5, noise(32), noise(32, seed=1), noise(32, seed=2) + 2)
    a = net.add("MaxPool", net.add("Relu", a), kernel_shape=[3, 3], strides=[3, 3])
    image = net.add("ConvTranspose", rounded(a), weights(32, 32, 2, 2, axis=1), strides=[2, 2])
    tokens = net.add("Transpose", net.add("Reshape", image, [2, 32, -1]), perm=[0, 2, 1])
    tokens = net.add("LayerNormalization", tokens, noise(32), noise(32, seed=3))
    scores = net.add("MatMul", heads(tokens, [0, 2, 1, 3]), heads(tokens, [0, 2, 3, 1]))
    mixed = net.add("MatMul", net.add("Softmax", scores), heads(tokens, [0, 2, 1, 3]))
    check(net.save(tmp_path / "model.onnx", [image, mixed]), 5)


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("relu", [False, True])
def test_attention_is_one_kernel_unless_fp32_asks_for_its_roundings(tmp_path, activations, relu):
    """The quantiser removes the Relu, and leaves its work to the rounding after it."""
    net = Network()
    tokens = net.add("Reshape", "x", [2, 24, 32])

    def heads(order):
        x = net.add("Add", net.add("MatMul", tokens, net.weights(32, 32)), noise(32) / 4)
        return net.add("Transpose", net.add("Reshape", x, [2, 24, 2, 16]), perm=order)

    scores = net.add("Mul", net.add("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(0.5))
    values = net.add("Relu", heads([0, 2, 1, 3])) if relu else heads([0, 2, 1, 3])
    mixed = net.add("Transpose", net.add("MatMul", net.add("Softmax", scores), values), perm=[0, 2, 1, 3])
    y = net.add("MatMul", net.add("Reshape", mixed, [2, 24, 32]), net.weights(32, 32))
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        net.save(tmp_path / "float.onnx", [y]), path, Samples(), activation_type=activations
    )
    x = noise(*SHAPE)
    (want,) = by_runtime(path, x)

    fused = hone.build(path, **OPTIONS)
    kinds = re.findall(r"^\s*\d+ (\w+) '", fused.describe(), re.MULTILINE)
    assert "attention" in kinds
    assert relu or kinds[kinds.index("attention") - 1 :][:3] == ["conv", "attention", "conv"]
    assert "roundings inside this attention are left out" in fused.describe()
    assert np.abs(fused(x) - want).mean() < 0.03 * want.std()

    exact = hone.build(path, precision="fp32", **OPTIONS)
    assert "precision fp32 keeps that" in exact.describe()
    assert np.abs(exact(x) - want).mean() < 0.002 * want.std()


def test_codes_as_input_and_scales_for_each_channel(tmp_path):
    net = Network()
    scales = np.float32([0.01, 0.02, 0.005])
    x = net.add("DequantizeLinear", "x", scales, np.uint8([3, 128, 200]), axis=1)
    codes = np.random.default_rng(0).integers(-127, 128, (8, 3, 3, 3), np.int8)
    weights = net.add("DequantizeLinear", codes, np.float32(1e-4), np.int8(0))
    y = net.add("Conv", x, net.add("Div", weights, scales.reshape(3, 1, 1)), pads=[1, 1, 1, 1])
    path = net.save(tmp_path / "model.onnx", [y], kind=TensorProto.UINT8)
    check(path, 1, np.random.default_rng(1).integers(0, 256, SHAPE, np.uint8))


def test_fp8_export_keeps_its_activations_in_an_optimising_runtime(tmp_path):
    net = Network()
    a = net.add("Relu", net.conv("x", 16, 3, 3, 3))
    b = net.add("Clip", net.conv(a, 16, 16, 3, 3), np.float32(0), np.float32(1))
    c = net.add("MaxPool", net.add("Relu", net.conv(b, 16, 16, 3, 3)), kernel_shape=[2, 2], strides=[2, 2])
    path = net.save(tmp_path / "model.onnx", [net.conv(c, 16, 16, 1, 1)])
    exported = tmp_path / "exported.onnx"
    x = noise(*SHAPE)
    hone.export(path, exported, precision="fp8", calib=[x], max_error=1, **OPTIONS)
    (want,) = by_runtime(path, x)
    (got,) = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    assert (got - want).std() < 0.1 * want.std()
    engine = hone.build(exported, **OPTIONS)
    assert (engine(x) - want).std() < 0.1 * want.std()
    assert re.findall(r"\+(Relu|Clip|Max|Min)", engine.describe()) == ["Relu", "Clip", "Relu"]


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, {"direction": "bidirectional", "clip": 0.5}),
        ("GRU", 3, {"direction": "reverse", "linear_before_reset": 1}),
        ("RNN", 1, {"activations": ["HardSigmoid"], "activation_alpha": [0.4], "activation_beta": [0.3]}),
    ],
)
def test_export_of_a_recurrence(tmp_path, op, gates, attributes):
    net = Network()
    sizes = (2 if op == "LSTM" else 1, gates * 16)
    operands = noise(*sizes, 32) / 4, noise(*sizes, 16) / 4, noise(sizes[0], 2 * sizes[1])
    y = net.add(op, "x", *operands, hidden_size=16, **attributes)
    path = net.save(tmp_path / "model.onnx", [y], shape=(20, 2, 32))
    exported = tmp_path / "exported.onnx"
    x = noise(20, 2, 32)
    hone.export(path, exported, precision="int8", calib=[x], **OPTIONS)
    onnx.checker.check_model(exported, full_check=True)
    got, count = by_hone(exported, x)
    assert count == 1
    expect_close(got, by_runtime(path, x))
    expect_close(by_runtime(exported, x), by_runtime(path, x))


def test_export_refuses_what_it_cannot_write_before_calibrating(tmp_path):
    net = Network()
    y = net.add("Cast", net.add("NonZero", net.conv("x", 16, 3, 3, 3)), to=TensorProto.FLOAT)
    path = net.save(tmp_path / "model.onnx", [y])
    refused_by_calibration = [noise(*SHAPE) * np.nan]
    with pytest.raises(hone.UnsupportedError, match=r"export cannot write .* depends on the data"):
        hone.export(path, tmp_path / "out.onnx", precision="int8", calib=refused_by_calibration, **OPTIONS)


def test_export_spares_its_model(tmp_path):
    path = float_model(tmp_path / "float.onnx")
    before = path.read_bytes()
    with pytest.raises(hone.InvalidArgumentError, match="part of the original model"):
        hone.export(path, path, **OPTIONS)
    assert path.read_bytes() == before


@pytest.mark.skipif(not RETINAFACE.exists(), reason="../shared is not here")
def test_retinaface():
    x = np.round(noise(1, 3, 320, 320) * 120)
    got, count = by_hone(RETINAFACE, x)
    # Its scales are powers of two, so no sum is rounded.
    for mine, theirs in zip(got, by_runtime(RETINAFACE, x), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-6)
    assert count == 56
