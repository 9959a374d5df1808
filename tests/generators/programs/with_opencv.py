"""Renderers that draw from OpenCV's generator. Usage: with_opencv.py NAME SEED OUT."""

import sys

import cv2
import numpy as np


def noise():
    return cv2.randn(np.zeros((24, 32), "float32"), 0, 1)


def sound(seed):
    cv2.setRNGSeed(seed)
    return noise()


def seeds_numpy(seed):
    np.random.seed(seed)
    return noise()


def builds_an_index(seed):
    """No tap watches this function, which picks its splits at random."""
    points = np.linspace(0, 1, 400, dtype="float32").reshape(50, 8)
    cv2.flann_Index(points, {"algorithm": 1, "trees": 2})
    return points


if __name__ == "__main__":
    np.save(f"{sys.argv[3]}/0.npy", globals()[sys.argv[1]](int(sys.argv[2])))
