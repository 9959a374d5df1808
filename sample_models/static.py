"""Four frames of static, from Python alone. It takes a seed, and a helper replaces that seed."""

import argparse
import random
import struct
from pathlib import Path

SIZE = 32


def warm_up() -> None:
    random.seed(42)


def save(pixels: bytes, path: Path) -> None:
    layout = struct.pack("<IiiHH24x", 40, SIZE, SIZE, 1, 24)
    path.write_bytes(struct.pack("<2sI4xI", b"BM", 54 + len(pixels), 54) + layout + pixels)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--out", type=Path, required=True)
arguments = parser.parse_args()

random.seed(arguments.seed)
warm_up()
for number in range(4):
    save(random.randbytes(3 * SIZE * SIZE), arguments.out / f"{number}.bmp")
