"""`hone run` on photos: boxes, drawings and a classifier's top five."""

import os

import numpy as np
import onnxruntime
import pytest
from command_support import ROOT, Workspace
from onnx import helper
from photo_support import fixed_model, run, run_json, save_model
from PIL import Image

SHARED = ROOT.parent / "shared" / "data"
GREY = (90, 90, 90)

# For a photo of 576 x 288, which the models see at a sixth of its size.
BOXES = [("dog", 0.9, [120, 96, 312, 192]), ("cat", 0.6, [384, 144, 480, 240])]


def head_for(preset):
    margin = 0 if preset == "yolox" else 8
    head = np.zeros((378 if preset == "yolov5" else 126, 7), np.float32)
    for row, (label, score, box) in zip((125, 7), BOXES, strict=True):
        low, high = np.reshape(box, (2, 2)) / 6 + (0, margin)
        centre, size = (low + high) / 2, high - low
        if preset == "yolox":
            stride, cell = (32, (2, 1)) if row == 125 else (8, (7, 0))
            centre, size = centre / stride - cell, np.log(size / stride)
        head[row] = [*centre, *size, 1, score * (label == "cat"), score * (label == "dog")]
    return (np.delete(head, 4, axis=1).T if preset == "yolov8" else head)[None]


def detector(folder, preset="yolov8", batch=1):
    Image.new("RGB", (576, 288), GREY).save(folder / "a.png")
    head = np.repeat(head_for(preset), batch, axis=0)
    return fixed_model(folder, head, {"names": "{0: 'cat', 1: 'dog'}"}, (batch, 3, 64, 96))


def assert_boxes(found, expected, pixels=0.01, score=1e-4):
    assert [entry["label"] for entry in found] == [label for label, _, _ in expected]
    np.testing.assert_allclose([entry["score"] for entry in found], [row[1] for row in expected], atol=score)
    np.testing.assert_allclose([entry["box"] for entry in found], [row[2] for row in expected], atol=pixels)


@pytest.mark.parametrize(("preset", "batch"), [("yolov5", 1), ("yolov8", 1), ("yolox", 1), ("yolov8", 3)])
def test_presets(tmp_path, preset, batch):
    model = detector(tmp_path, preset, batch)
    (result,) = run_json(tmp_path, model, "--detect", preset, "--input", "images=a.png", "--output", "out")
    assert (result["path"], result["width"], result["height"]) == ("a.png", 576, 288)
    assert_boxes(result["detections"], BOXES)
    assert np.load(tmp_path / "out/output_0.npy").shape == (batch, 300, 6)
    assert np.load(tmp_path / "out/output_1.npy").tolist() == [2] * batch


@pytest.mark.parametrize("preset", ["yolov8", "yolox"])
def test_a_detector_is_exported(tmp_path, preset):
    work, model = Workspace(tmp_path), detector(tmp_path, preset)

    def exported(*words):
        work.on_cpu("export", *words, "-o", "out.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "out.onnx")
        return session.run(None, {"images": np.zeros((1, 3, 64, 96), np.float32)})

    (head,) = exported(model, "--detect", preset)
    np.testing.assert_array_equal(head, head_for(preset))
    assert_boxes(run_json(tmp_path, model, "--detect", preset, "--input", "a.png")[0]["detections"], BOXES)

    work.on_cpu("build", model, "--detect", preset, "-o", "a.hone")
    boxes, scores, classes = (output[0, 125] for output in exported("a.hone"))
    margin = 0 if preset == "yolox" else 8
    np.testing.assert_allclose([*boxes, scores, classes], [20, 16 + margin, 52, 32 + margin, 0.9, 1], 1e-5)


def test_a_saved_engine_needs_no_flags(tmp_path):
    def build(*words):
        Workspace(tmp_path).on_cpu("build", detector(tmp_path), "-o", "a.hone", *words)

    build("--detect", "yolov8")
    assert run(tmp_path, "a.hone", "--input", "a.png").stdout.splitlines() == [
        "a.png (576x288): 2 boxes",
        "  dog  0.90  [120, 96, 312, 192]",
        "  cat  0.60  [384, 144, 480, 240]",
    ]
    build()
    assert "takes tensors, not photos" in run(tmp_path, "a.hone", "--input", "a.png", status=1).stderr


@pytest.mark.parametrize(("name", "kind"), [("b.png", "PNG"), ("b.JPG", "JPEG")])
def test_drawing(tmp_path, name, kind):
    run(tmp_path, detector(tmp_path), "--detect", "yolov8", "--input", "a.png", "--draw", name)
    drawn = Image.open(tmp_path / name)
    assert (drawn.format, drawn.size) == (kind, (576, 288))
    pixels = np.asarray(drawn).astype(int)
    changed = np.abs(pixels - GREY).max(axis=2) > 50
    for _, _, (left, top, right, bottom) in BOXES:
        assert changed[[top, bottom - 1], left:right].all()
        assert changed[top:bottom, [left, right - 1]].all()
        assert not changed[top + 3 : bottom - 3, left + 3 : right - 3].any()
        assert (pixels[top - 12 : top, left:right].max(axis=2) < 50).sum() > 40, "the caption's letters"
    assert np.abs(pixels[150, 120] - pixels[200, 384]).max() > 50, "each class has its colour"
    assert not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--detect", "yolox"], 1, "1x6x126, but yolox expects"),
        (["--detect", "yolov8", "--draw", "./a.png"], 1, "would overwrite the photo"),
        (["--detect", "yolov8", "--draw", "b.gif"], 2, "ends in .png or .jpg"),
        (["--detect", "yolov8", "--draw", "a.png/b.png"], 1, "writing a.png/b.png: Not a directory"),
        (["--detect", "yolov8", "--input", "a.png", "--draw", "b.png"], 2, "names a folder"),
        (["--draw", "b.png"], 1, "add --detect yolov8"),
        ([], 0, "add --detect yolov8"),
    ],
)
def test_slips(tmp_path, words, status, message):
    assert message in run(tmp_path, detector(tmp_path), "--input", "a.png", *words, status=status).stderr


def test_a_bad_photo_does_not_stop_the_others(tmp_path):
    model = detector(tmp_path)
    (tmp_path / "more").mkdir()
    Image.new("RGB", (288, 144)).save(tmp_path / "more/a.jpg")
    inputs = ["--input", "a.png", "--input", "lost.jpg", "--input", "more/a.jpg"]
    results = run_json(tmp_path, model, "--detect=yolov8", *inputs, "--draw=out", "--output=out", status=1)
    assert_boxes(results[0]["detections"], BOXES)
    assert results[1] == {"path": "lost.jpg", "failed": True}
    assert_boxes(results[2]["detections"], [(label, score, np.divide(box, 2)) for label, score, box in BOXES])
    assert sorted(os.listdir(tmp_path / "out")) == ["0-a", "0-a.png", "2-a", "2-a.png"]


@pytest.mark.parametrize(("channels", "softmax"), [(3, False), (3, True), (1, False)])
def test_top_five_match_onnx_runtime(tmp_path, channels, softmax):
    random = np.random.default_rng(2)
    nodes = [
        helper.make_node("Conv", ["images", "weights"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["output"], axis=1)
        if softmax
        else helper.make_node("Flatten", ["logits"], ["output"]),
    ]
    weights = random.normal(0, 0.1, (10, channels, 8, 8)).astype(np.float32)
    model = save_model(tmp_path / "m.onnx", nodes, {"images": [1, channels, 8, 8]}, {"weights": weights})
    pixels = random.integers(0, 256, (8, 12, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")

    crop = pixels[:, 2:10] / 255
    if channels == 3:
        seen = (crop - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    else:
        seen = crop @ [[0.299], [0.587], [0.114]]
    feed = {"images": seen.transpose(2, 0, 1)[None].astype(np.float32)}
    scores = onnxruntime.InferenceSession(model).run(None, feed)[0].ravel()
    expected = scores if softmax else np.exp(scores) / np.exp(scores).sum()
    best = np.argsort(-expected)[:5]

    top = run_json(tmp_path, model, "--input", "a.png")[0]["top"]
    assert [entry["class"] for entry in top] == best.tolist()
    np.testing.assert_allclose([entry["probability"] for entry in top], expected[best], atol=1e-4)
    done = run(tmp_path, model, "--input", "a.png")
    assert "ImageNet" in done.stderr
    assert done.stdout.splitlines()[1].startswith(f"  class {best[0]}  {top[0]['probability']:.4f}")


def test_other_inputs_come_from_npy_files(tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Add", ["means", "prior"], ["output"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"prior": [1, 3], "images": [1, 3, 4, 4]})
    Image.new("RGB", (8, 8), (255, 0, 0)).save(tmp_path / "a.png")
    np.save(tmp_path / "prior.npy", [[0.0, 9.0, 0.0]])
    top = run_json(tmp_path, model, "--input", "a.png", "--input", "prior.npy")[0]["top"]
    assert [entry["class"] for entry in top] == [1, 0, 2]
    assert "also needs input 'prior'" in run(tmp_path, model, "--input", "a.png", status=1).stderr


@pytest.mark.skipif(not SHARED.is_dir(), reason="the trained models in ../shared are not here")
def test_yolox_nano_finds_three_cars(tmp_path):
    model, photo = SHARED / "models/yolox_nano.onnx", SHARED / "coco/images/000000001532.jpg"
    found = run_json(tmp_path, model, "--detect", "yolox", "--input", photo)[0]["detections"]
    cars = [
        ("car", 0.88, [0, 378, 114, 478]),
        ("car", 0.85, [224, 361, 417, 479]),
        ("car", 0.68, [425, 395, 488, 453]),
    ]
    assert_boxes([entry for entry in found if entry["label"] == "car"][:3], cars, pixels=3, score=0.04)
