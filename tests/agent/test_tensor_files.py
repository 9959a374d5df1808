import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file

from seedprobe_agent.tensor_files import save

VIDEO = np.random.default_rng(0).random((3, 3, 700, 1000), np.float32)


@pytest.mark.parametrize(
    "frames",
    [
        VIDEO,
        VIDEO.ravel(),
        VIDEO.transpose(0, 2, 3, 1),
        VIDEO.astype(">f4"),
        torch.from_numpy(VIDEO),
        torch.from_numpy(VIDEO).permute(0, 2, 3, 1)[None],
    ],
)
def test_a_large_result_is_saved_whole_and_never_copied_whole(frames, tmp_path):
    tracemalloc.start()
    save({"video": frames}, tmp_path / "out")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(load_file(tmp_path / "out")["0"], frames)
    assert peak < VIDEO.nbytes / 2


def test_frames_that_come_in_one_buffer_and_pictures_keep_their_own_values(tmp_path):
    def frames():
        buffer = np.zeros((2, 2))
        for _ in range(3):
            buffer += 1
            yield buffer

    pictures = [Image.new("F", (2, 2), 4), Image.new("L", (2, 2), 5)]
    save([frames(), pictures], tmp_path / "out")
    saved = load_file(tmp_path / "out")
    assert [saved[str(place)].flat[0] for place in range(5)] == [1, 2, 3, 4, 5]
