"""The wall time of a command, and the peak memory of its own process."""

import os
import subprocess
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def run(command: list[str]) -> Cost:
    started, peak = time.perf_counter(), 0.0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # `wait4` would count its children, and the Python that it was forked from.
    while process.poll() is None:
        peak = max(peak, _high_water(process.pid))
        time.sleep(0.002)
    if process.returncode:
        raise RuntimeError(f"{command[0]} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, peak)


def _high_water(pid: int) -> float:
    status = os.open(f"/proc/{pid}/status", os.O_RDONLY)
    text = os.read(status, 1 << 12).decode()
    os.close(status)
    return float(text.partition("VmHWM:")[2].partition("kB")[0] or 0) / 1000
