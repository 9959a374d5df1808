"""Measures what a check of 121 frames of 1280x720 costs in memory, disk and CPU time."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from paired import alternate, ratio

PAIRS = 3
GRAIN = "testsrc2=s=1280x720,noise=alls=12:allf=t:all_seed={}"

# It logs its own peak as it exits, which is after its frames have been saved.
FUNCTION = """
import atexit, torch

@atexit.register
def log_peak():
    status = open("/proc/self/status").read()
    open("peaks.txt", "a").write(status.partition("VmHWM:")[2].split()[0] + " ")

def render(seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(121, 3, 720, 1280, generator=generator)
"""

Command = Sequence[str | Path]


def check(*words: str) -> tuple[int, int]:
    """The number of renders of a check that passes, and the bytes of its run directory."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        command: Command = [PROGRAM, "check", "--json", "--run-dir", folder, *words]
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        files = {it.stat().st_ino: it.stat().st_size for it in Path(folder).rglob("*")}
        return len(report["trials"]), sum(files.values())


def cpu_seconds(command: Command) -> float:
    """Of the command and its children, such as ffmpeg."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peak_megabytes(command: Command) -> float:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    peaks = Path("peaks.txt")
    highest = max(map(int, peaks.read_text().split()))
    peaks.unlink()
    return highest / 1000


def write_renders() -> None:
    """Each seed's output, made beforehand, so that a renderer only has to copy it."""
    for seed in (0, 5681):
        Path(f"png-{seed}").mkdir()
        source = ["ffmpeg", "-nostdin", "-v", "error", "-f", "lavfi", "-i", GRAIN.format(seed)]
        source += ["-frames:v", "121"]
        subprocess.run([*source, "-pix_fmt", "rgb24", f"png-{seed}/%d.png"], check=True)
        subprocess.run([*source, "-c:v", "libx264", "-preset", "fast", f"{seed}.mp4"], check=True)


def show(name: str, ours: list[float], peers: list[float], unit: str, goal: str) -> None:
    sizes = f"{statistics.median(ours):8.1f} {statistics.median(peers):8.1f} {unit:2}"
    print(f"{name:52} {sizes}  {ratio(ours, peers)}  {goal}", flush=True)


def measure_memory() -> None:
    Path("video.py").write_text(FUNCTION)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        options = ["--call=video.py:render", f"--python={sys.executable}"]
        folders = iter(range(PAIRS))

        def watched() -> float:
            return peak_megabytes(
                [PROGRAM, "check", f"--run-dir={folder}/{next(folders)}", *options]
            )

        alone = [sys.executable, "-c", "import video; frames = video.render(0)"]
        peaks = alternate(watched, lambda: peak_megabytes(alone), PAIRS)
    show("the renderer's peak memory; its own", *peaks, "MB", "1.15")
    one_render = 121 * 3 * 720 * 1280 * 4
    show(
        "run directory, floats; one render",
        [check(*options)[1] / 1e6],
        [one_render / 1e6],
        "MB",
        "2",
    )


def measure_pictures() -> None:
    one_render = statistics.mean(
        sum(it.stat().st_size for it in Path(f"png-{seed}").iterdir()) for seed in (0, 5681)
    )
    _, size = check("--", "sh", "-c", 'cp png-$0/* "$1"', "{seed}", "{out}")
    show("run directory, PNG; one render", [size / 1e6], [one_render / 1e6], "MB", "2")


def measure_cpu() -> None:
    words = ["--", "cp", "{seed}.mp4", "{out}"]
    renders, _ = check(*words)
    ours, peers = alternate(
        lambda: cpu_seconds([PROGRAM, "check", *words]),
        lambda: renders * cpu_seconds([PROGRAM, "hash", "0.mp4"]),
        PAIRS,
    )
    show(f"CPU time, mp4; `hash` of each of the {renders} renders", ours, peers, "s", "2")


PROGRAM = Path(sys.argv[1]).resolve()

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_renders()
        print(f"{'median':52} seedprobe    peer     ratio (95% interval), goal")
        measure_pictures()
        measure_cpu()
        measure_memory()
