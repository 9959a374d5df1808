"""Renderers that use Pillow's noise. Usage: with_pillow.py NAME SEED OUT."""

import ctypes
import random
import sys

from PIL import Image


def seeds_python(seed):
    random.seed(seed)
    return Image.effect_noise((32, 24), 40)


def seeds_the_c_library(seed):
    ctypes.CDLL(None).srand(seed)
    return Image.linear_gradient("L").effect_spread(9)


def discards_its_noise(seed):
    picture = Image.linear_gradient("L")
    return Image.blend(picture, Image.effect_noise(picture.size, 40), 0)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2])).save(f"{sys.argv[3]}/0.png")
