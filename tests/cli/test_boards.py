"""Building for a board and moving the engine to it, in little memory. The board is the emulator."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_support import HONE, assert_matches_onnx_runtime, noise

EMULATE = Path(HONE).parent / "emulate"
SANITIZED = "sanitize" in HONE
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def on_board(work, gpu, *words, status=0, nvrtc=True, **settings):
    environment = work.environment | {
        f"HONE_EMULATOR_{key.upper()}": value for key, value in settings.items()
    }
    without_nvrtc = [] if nvrtc else ["env", "HONE_NVRTC=/nowhere"]
    command = [EMULATE, gpu, *without_nvrtc, HONE, *words]
    done = subprocess.run(
        command, cwd=work.folder, env=environment, text=True, capture_output=True, timeout=300
    )
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert done.returncode == status, done.stderr
    return done


def small_model(work):
    text = "(float[1,16,6,6] x) => (float[1,16,6,6] y) { c = Conv(x, w) y = Relu(c) }"
    return work.save(text, w=noise(16, 16, 1, 1) / 4)


def large_model(work, layers, width=1024):
    """At the default width, each layer has 4 MiB of weights."""
    body = " ".join(f"x{i + 1} = Conv(x{i}, w{i})" for i in range(layers))
    text = f"(float[1,{width},2,2] x0) => (float[1,{width},2,2] x{layers}) {{ {body} }}"
    return work.save(text, **{f"w{i}": noise(width, width, 1, 1, seed=i) / 32 for i in range(layers)})


def test_one_engine_moves_between_boards(work):
    model = small_model(work)
    image = noise(1, 16, 6, 6)
    run = ["run", "e", "--device", "cuda", "--output", ".", *work.input_flags([image])]

    def expect_right(gpu, *words, **keywords):
        on_board(work, gpu, *run, *words, **keywords)
        assert_matches_onnx_runtime(work / model, [image], [np.load(work / "output_0.npy")], 2e-2)
        (work / "output_0.npy").unlink()

    on_board(
        work, "sm_87", "build", model, "-o", "e", "--precision=fp16", "--target=sm_87,sm_90,cpu", count="0"
    )
    expect_right("sm_87", nvrtc=False)
    expect_right("sm_90", nvrtc=False)

    lacking = on_board(work, "sm_86", *run, nvrtc=False, status=1).stderr
    assert "no plan for sm_86 (it has " in lacking and "--target sm_86" in lacking
    expect_right("sm_86", "--tune=off")

    retuned = json.loads(on_board(work, "sm_87", "build", "e", "--json").stdout)
    assert sorted(retuned["targets"]) == ["cpu", "sm_87", "sm_90"]
    assert "the fastest of" in on_board(work, "sm_87", *run, "-v", nvrtc=False).stdout


def test_a_gpu_with_no_room_to_tune_still_builds(work):
    text = "(float[N,16,8,8] x) => (float[N,16,8,8] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    model = work.save(text, w=noise(16, 16, 3, 3))
    words = ["build", model, "-o", "e", "--precision=fp16", "--batch=1..1..16384"]
    assert "estimated, not timed" in on_board(work, "sm_90", *words, mib="100").stderr


@pytest.mark.parametrize("gpu", ["sm_86", "sm_87"])
def test_an_output_larger_than_the_pinned_ring_arrives_whole(work, gpu):
    model = work.save("(float[4800001] x) => (float[4800001] y) { y = Neg(x) }")
    values = noise(4800001)
    on_board(work, gpu, "run", model, "--device=cuda", "--output=.", *work.input_flags([values]))
    assert np.array_equal(np.load(work / "output_0.npy"), -values)


def test_a_gpu_with_too_little_memory_hears_what_is_needed(work):
    words = ["bench", large_model(work, 1), "--device=cuda", "--tune=off"]
    assert "the engine needs 5 MiB of GPU memory" in on_board(work, "sm_86", *words, mib="2", status=1).stderr


def test_a_host_with_too_little_memory_hears_what_is_needed(work):
    """At the largest batch, 256 images of 4 GiB are live at once."""
    down = [f"x{i + 1} = Conv(x{i}, w)" for i in range(256)]
    up = [f"c{i} = Conv(x{256 + i}, w) x{257 + i} = Add(c{i}, x{255 - i})" for i in range(256)]
    text = f"(float[N,16,8,8] x0) => (float[N,16,8,8] x512) {{ {' '.join(down + up)} }}"
    model = work.save(text, w=noise(16, 16, 1, 1) / 4)
    refusal = work.refusal("bench", model, "--device=cpu", f"--batch=1..1..{2**20}")
    assert re.search(r"a context needs 10\d{5} MiB .* has \d+ MiB free", refusal)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory counts too")
@pytest.mark.parametrize(("layers", "width", "precision"), [(24, 1024, "fp32"), (128, 512, "fp16")])
def test_a_capped_build_stays_under_the_cap_and_gives_the_same_engine(work, layers, width, precision):
    """With weights smaller than a huge page, a glance at each can bring in the whole file."""

    def peak_mib(name, *words):
        command = [sys.executable, "-S", "-c", PEAK, HONE, "build", model, "-o", name, "--device=cpu", *words]
        command.append(f"--precision={precision}")
        printed = subprocess.check_output(command, cwd=work.folder, env=work.environment, text=True)
        return int(printed.split()[-1]) / 1024

    model = large_model(work, layers, width)
    assert peak_mib("capped", "--max-memory=80M") < 80 < peak_mib("free", "--max-memory=16G")
    assert (work / "capped").read_bytes() == (work / "free").read_bytes()
    assert os.listdir(work / "cache") == []


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' own memory counts too")
def test_samples_that_would_outrun_the_cap_are_refused(work):
    text = (
        "(float[1,1,512,512] x) => (float[1,1,512,512] y) { c = Conv(x, up) r = Relu(c) y = Conv(r, down) }"
    )
    model = work.save(text, up=noise(128, 1, 1, 1), down=noise(1, 128, 1, 1))
    (work / "samples").mkdir()
    np.save(work / "samples/a.npy", noise(1, 1, 512, 512))
    words = ["build", model, "-o", "e", "--device=cpu", "--precision=int8", "--calib=samples"]
    assert "running the samples takes about" in work.refusal(*words, "--max-memory=64M")


def test_weights_kept_in_files_give_the_same_results(work):
    model = large_model(work, 10)
    image = noise(1, 1024, 2, 2)
    outputs = work.run(model, [image], "--max-memory=256M")
    assert_matches_onnx_runtime(work / model, [image], outputs, 1e-3)


def test_a_capped_engine_runs_its_branches_in_turn(work):
    def context_bytes(*words):
        build = ["build", model, "-o", "e", "--precision=fp16", "--target=sm_87", "--json", *words]
        return json.loads(on_board(work, "sm_87", *build, "--tune=off").stdout)["device_bytes"]

    branches = " ".join(f"a{i} = Conv(p{i}, up{i}) b{i} = Conv(a{i}, down{i})" for i in range(3))
    ports = [", ".join(f"float[1,8,64,64] {name}{i}" for i in range(3)) for name in "pb"]
    weights = {f"up{i}": noise(256, 8, 1, 1, seed=i) for i in range(3)}
    weights |= {f"down{i}": noise(8, 256, 1, 1, seed=i) for i in range(3)}
    model = work.save(f"({ports[0]}) => ({ports[1]}) {{ {branches} }}", **weights)
    widest = 256 * 64 * 64 * 2
    assert context_bytes("--max-memory=2G") < 1.3 * widest < context_bytes() / 2


def test_too_little_memory_is_refused_by_name(work):
    model = small_model(work)
    assert "max-memory is 1 MiB" in work.refusal("build", model, "-o", "e", "--max-memory=1M")
    assert "such as 512M" in work.refusal("build", model, "-o", "e", "--max-memory=512", status=2)
    refusal = on_board(work, "sm_87", "build", model, "-o", "e", "--max-memory=150M", status=1).stderr
    assert "compiling kernels takes about" in refusal
    assert not (work / "e").exists()
