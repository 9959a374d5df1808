"""Measures `seedprobe hash` and `diff` beside ffmpeg and b3sum, and their memory as frames grow."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from paired import alternate, ratio
from safetensors.numpy import save_file

FRAMES = 120
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error"]

Command = Sequence[str | Path]


def seconds(command: Command) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL)
    if done.returncode > ("diff" in command):
        raise RuntimeError(f"{command} exited with {done.returncode}")
    return time.perf_counter() - started


def peak_megabytes(command: Command) -> float:
    """Of the process alone. `wait4` would add its ffmpeg, and this Python before the exec."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                peak = int(line.split()[1]) if line.startswith("VmHWM") else peak
            time.sleep(0.002)
    return peak / 1024


def write_frames(name: str, seed: int) -> None:
    """A moving test pattern under grain, as PNG files and as an mp4, and each ten times over."""
    grain = f"testsrc2=s=1280x720,noise=alls=12:allf=t:all_seed={seed}"
    source = [*FFMPEG, "-f", "lavfi", "-i", grain, "-frames:v", str(FRAMES)]
    for folder in (name, f"{name}-long"):
        Path(folder).mkdir()
    subprocess.run([*source, "-pix_fmt", "rgb24", f"{name}/%d.png"], check=True)
    subprocess.run([*source, "-c:v", "libx264", "-preset", "fast", f"{name}.mp4"], check=True)
    for index in range(10 * FRAMES):
        Path(f"{name}-long/{index}.png").hardlink_to(f"{name}/{index % FRAMES + 1}.png")
    loop = ["-stream_loop", "9", "-i", f"{name}.mp4", "-c", "copy", f"{name}-long.mp4"]
    subprocess.run([*FFMPEG, *loop], check=True)


def write_tensors() -> None:
    values = np.random.default_rng(0).random(1 << 28, np.float32)
    layers = values.reshape(64, 2048, 2048)
    save_file({f"{i}.weight": layer for i, layer in enumerate(layers)}, "layers.safetensors")
    save_file({"weight": values}, "one.safetensors")
    video = values[: 97 * 3 * 720 * 1280].reshape(97, 3, 720, 1280)
    save_file({"video": video}, "video.safetensors")
    os.sync()


def speed(name: str, ours: Command, peer: Command, pairs: int, goal: str) -> None:
    seconds(ours)
    own, peers = alternate(lambda: seconds(ours), lambda: seconds(peer), pairs)
    times = f"{statistics.median(own):7.3f} s {statistics.median(peers):7.3f} s"
    print(f"{name:34} {times}   {ratio(peers, own)}  {goal}", flush=True)


def memory(name: str, short: Command, long: Command) -> None:
    few, many = alternate(lambda: peak_megabytes(short), lambda: peak_megabytes(long), 3)
    sizes = f"{statistics.median(few):6.1f} MB {statistics.median(many):6.1f} MB"
    print(f"{name:34} {sizes}   {ratio(many, few)}  at most 1.1", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seedprobe", type=Path)
    parser.add_argument("--pairs", type=int, default=9)
    options = parser.parse_args()
    hashing, diffing = ([options.seedprobe.resolve(), command] for command in ("hash", "diff"))
    pairs = options.pairs

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_frames("a", seed=1)
        write_frames("b", seed=2)
        write_tensors()
        print(f"{'median':34} seedprobe      peer   times as fast (95% interval), goal")
        framehash = ["-f", "framehash", "-"]
        peer = [*FFMPEG, "-i", "a/%d.png", *framehash]
        speed("hash PNG; ffmpeg framehash", [*hashing, "a"], peer, pairs, "2")
        peer = [*FFMPEG, "-i", "a.mp4", "-pix_fmt", "rgb24", *framehash]
        speed("hash mp4; ffmpeg framehash", [*hashing, "a.mp4"], peer, pairs, "1")
        for name, goal in [("layers", "0.8"), ("one", "0.8"), ("video", "0.9")]:
            file = f"{name}.safetensors"
            speed(f"hash {file}; b3sum", [*hashing, file], ["b3sum", file], 3 * pairs, goal)
        peer = [*FFMPEG, "-i", "a/%d.png", "-i", "b/%d.png", "-lavfi", "psnr", "-f", "null", "-"]
        speed("diff PNG; ffmpeg psnr", [*diffing, "a", "b"], peer, pairs, "1")

        print(f"\n{'peak memory with frames':34} {FRAMES:9} {10 * FRAMES:9}   ratio")
        memory("hash PNG", [*hashing, "a"], [*hashing, "a-long"])
        memory("hash mp4", [*hashing, "a.mp4"], [*hashing, "a-long.mp4"])
        memory("diff PNG", [*diffing, "a", "b"], [*diffing, "a-long", "b-long"])


if __name__ == "__main__":
    main()
