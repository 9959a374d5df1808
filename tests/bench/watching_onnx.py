"""Measures what watching costs with ONNX Runtime, OpenCV and Pillow.

The watched and the unwatched renders take turns in one process, as in watching.py.
"""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper
from paired import alternate, ratio
from PIL import Image

AGENT = Path(__file__).parents[2] / "src/python"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PAIRS = 20
LOADING_PAIRS = 5
SMALL_DRAWS = 1_000


def seconds(action: Callable[[], object], steps: int, watch: bool) -> float:
    """The time of one step. Of several, a first that may have to read a graph is left out."""
    import seedprobe_agent

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as session:
        if watch:
            (plan := Path(folder, "plan.json")).write_text(json.dumps({"probe_pid": os.getpid()}))
            seedprobe_agent.begin(seedprobe_agent.Plan.read(str(plan)))
            session.callback(seedprobe_agent.end)
        if steps > 1:
            action()
        started = time.perf_counter()
        for _ in range(steps):
            action()
        return (time.perf_counter() - started) / steps


def show(name: str, action: Callable[[], object], steps: int, pairs: int = PAIRS) -> None:
    sides = alternate(
        lambda: seconds(action, steps, True), lambda: seconds(action, steps, False), pairs
    )
    times = "".join(f"{statistics.median(side) * 1e3:11.4f} ms" for side in sides)
    print(f"  {name:24}{times}   {ratio(*sides)}", flush=True)


def one_draw() -> Any:
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, [4])
    node = helper.make_node("RandomNormal", [], ["y"], shape=[4])
    graph, versions = (
        helper.make_graph([node], "graph", [], [result]),
        [helper.make_opsetid("", 18)],
    )
    model = helper.make_model(graph, opset_imports=versions, ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString())


def main() -> None:
    sys.path.insert(0, str(AGENT))
    sys.dont_write_bytecode = True
    print(f"{'':33}watched     unwatched   ratio  (95% interval)")
    path = hf_hub_download("rhasspy/piper-voices", VOICE)
    voice, small = onnxruntime.InferenceSession(path), one_draw()
    # No noise in the durations, so that each word is as long as the last.
    word = {"input": [list(range(1, 16))], "input_lengths": [15], "scales": [0.667, 1, 0]}
    show("loading a Piper voice", lambda: onnxruntime.InferenceSession(path), 1, LOADING_PAIRS)
    show("a word of that voice", lambda: voice.run(None, word), 2)
    show("an ONNX draw", lambda: small.run(None, {}), SMALL_DRAWS)
    frame, few = numpy.zeros((512, 512, 3), "float32"), numpy.zeros(4)
    mean, scale = numpy.zeros(1), numpy.ones(1)
    show("OpenCV's grain", lambda: cv2.GaussianBlur(cv2.randn(frame, mean, scale), (9, 9), 0), 4)
    show("an OpenCV draw", lambda: cv2.randn(few, mean, scale), SMALL_DRAWS)
    show("Pillow's grain", lambda: Image.effect_noise((512, 512), 40), 4)
    show("a Pillow draw", lambda: Image.effect_noise((2, 2), 40), SMALL_DRAWS)


if __name__ == "__main__":
    main()
