"""hone.stream and hone.Stream."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest
from stream_support import (
    counted,
    counter_model,
    decode,
    needs_gpu,
    needs_video,
    numbered_clip,
    on_each_device,
    stamp,
)

import hone

COUNTER = {"detect": "corners", "classes": 1, "fit": "stretch", "score_threshold": 0, "tune": False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return counter_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 20)


def numbered(number, channels=3):
    picture = np.random.default_rng(number).integers(0, 256, (48, 80, channels), np.uint8)
    return stamp(picture, number)


@needs_video
@on_each_device
def test_frames_have_boxes_and_pixels_that_outlive_the_stream(model, clip, device):
    with hone.stream(model, [clip, clip], device=device, batch=3, **COUNTER) as running:
        frames = [frame for frame in running if frame.source == 1]
    assert running.report()["frames"] == 40
    assert [(frame.number, counted(frame.record())) for frame in frames] == [(n, n) for n in range(20)]
    assert (frames[5].boxes.tolist(), frames[5].labels, frames[5].time) == (
        [[64, 36, 192, 108]],
        ["class 0"],
        0.2,
    )
    pixels = frames[7].numpy()
    del frames, running
    gc.collect()
    assert np.abs(pixels.astype(int) - decode(clip, (256, 144))[7]).mean() < 2


@on_each_device
def test_pushed_pictures_in_each_format(model, device):
    rgb = numbered(5)
    grey = rgb[..., 0]
    yuv = np.concatenate([grey, np.full((24, 80), 128, np.uint8)])
    given = {
        "rgb": rgb,
        "bgr": rgb[..., ::-1],
        "rgba": rgb[..., [0, 1, 2, 0]],
        "bgra": rgb[..., [2, 1, 0, 0]],
    }
    given |= {"grey": grey, "nv12": yuv, "i420": yuv}
    with hone.Stream(model, device=device, **COUNTER) as running:
        source = running.add_pushed()
        for number, (name, pixels) in enumerate(given.items()):
            running.push(source, pixels, name, time=10 + number, full_range=True)
            frame = running.next()
            assert (frame.time, counted(frame.record())) == (number, 5)
            np.testing.assert_array_equal(frame.numpy(), rgb if pixels.ndim == 3 else np.dstack([grey] * 3))
            if device == "cpu":
                assert np.shares_memory(np.from_dlpack(frame), frame.numpy())
        assert running.next(timeout=0) is None and not running.done


@needs_gpu
def test_gpu_pixels_go_in_and_out_without_the_host(model):
    with hone.Stream(model, device="cuda", **COUNTER) as running:
        source = running.add_pushed()
        running.push(source, numbered(9))
        first = running.next()
        assert first.__dlpack_device__() == (2, 0)
        running.push(source, first)
        np.testing.assert_array_equal(running.next().numpy(), numbered(9))


@needs_gpu
def test_gpu_pixels_in_torch(model):
    torch = pytest.importorskip("torch")
    with hone.Stream(model, device="cuda", **COUNTER) as running:
        source = running.add_pushed()
        for number in range(20):
            given = torch.from_numpy(numbered(number)).cuda()
            running.push(source, given)
            assert torch.equal(torch.from_dlpack(running.next()), given)


def test_a_live_source_drops_its_oldest_and_any_other_waits(model):
    with hone.Stream(model, device="cpu", queue=2, **COUNTER) as running:
        live, patient = running.add_pushed(live=True), running.add_pushed()

        def push(source):
            for number in range(30):
                running.push(source, numbered(number))
            running.remove(source)

        push(live)
        pusher = threading.Thread(target=push, args=[patient])
        pusher.start()
        running.finish()
        frames = [(frame.source, frame.number, counted(frame.record())) for frame in running]
        pusher.join()
    kept = [number for source, number, _ in frames if source == live]
    assert all(number == seen for _, number, seen in frames)
    assert kept[-2:] == [28, 29] and len(kept) <= 7
    assert [source["dropped"] for source in running.report()["sources"]] == [30 - len(kept), 0]
    assert [number for source, number, _ in frames if source == patient] == list(range(30))


def test_a_reader_that_is_stuck_gets_the_blame_though_no_frame_moves(model):
    with hone.Stream(model, device="cpu", **COUNTER) as running:
        source = running.add_pushed()
        assert running.report(recent=True)["limit"] == "sources"
        running.push(source, numbered(0))
        running.next()
        running.report(recent=True)
        assert running.report(recent=True)["limit"] == "output"


def test_a_busy_source_gets_no_more_turns_than_a_quiet_one(model):
    with hone.Stream(model, device="cpu", queue=20, **COUNTER) as running:
        busy, quiet = running.add_pushed(live=True), running.add_pushed(live=True)
        for source in [busy] * 80 + [quiet] * 20:
            running.push(source, numbered(0))
        running.stop()
        sources = [frame.source for frame in running]
    # The first few were taken while the queues filled, in an order that the threads' timing decides.
    assert sources[10:30] in ([quiet, busy] * 10, [busy, quiet] * 10)
    assert running.report()["sources"][quiet]["dropped"] == 0


@needs_video
def test_sources_are_added_and_removed_while_running(model, clip):
    engine = hone.build(model, device="cpu", **COUNTER)
    with hone.Stream(engine, queue=1) as running:
        first = running.add(clip)
        assert running.next().source == first
        running.remove(first)
        second = running.add(clip)
        running.finish()
        sources = [frame.source for frame in running]
    assert sources.count(first) <= 6 and sources.count(second) == 20


@needs_video
def test_a_source_that_failed_is_raised_last(model, clip):
    heard, frames = [], []
    with pytest.raises(hone.FileError, match=r"source 0 .*counter\.onnx"):
        frames.extend(
            hone.stream(model, [model, clip], device="cpu", log=lambda *said: heard.append(said), **COUNTER)
        )
    assert len(frames) == 20
    assert any("source 0" in text for _, text in heard)


@needs_video
def test_a_program_that_just_exits_leaves_a_whole_video(model, clip, tmp_path):
    call = f"hone.stream({str(model)!r}, {str(clip)!r}, video='seen.mp4', device='cpu', **{COUNTER})"
    subprocess.run(
        [sys.executable, "-c", f"import hone; kept = {call}; next(kept)"],
        cwd=tmp_path,
        check=True,
        timeout=60,
    )
    assert len(decode(tmp_path / "seen.mp4", (256, 144))) >= 1


def test_mistakes(model):
    with pytest.raises(hone.InvalidArgumentError, match="fps is '0'"):
        hone.Stream(model, fps=0)
    with pytest.raises(hone.InvalidArgumentError, match="add --detect"):
        hone.Stream(model, device="cpu")
    running = hone.Stream(model, device="cpu", **COUNTER)
    source = running.add_pushed()
    for pixels in (numbered(1, 4), numbered(1).astype(np.float32), numbered(1)[:0]):
        with pytest.raises(hone.InvalidArgumentError, match=r"uint8 of height|each side"):
            running.push(source, pixels)
    with pytest.raises(hone.InvalidArgumentError, match="no source 1"):
        running.remove(1)
    running.stop()
    with pytest.raises(hone.UnavailableError, match="has ended"):
        running.push(source, numbered(1))
    with pytest.raises(hone.InvalidArgumentError, match="no more sources"):
        running.add_pushed()
    running.close()
    with pytest.raises(hone.InvalidArgumentError, match="closed"):
        running.add("a.mp4")
