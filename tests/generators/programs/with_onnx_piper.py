"""A Piper voice says one word. Usage: with_onnx_piper.py NAME SEED OUT, with $VOICE set."""

import os
import sys
import wave

import onnxruntime
from piper import PiperVoice

name, seed, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
if name == "seeded_first":
    onnxruntime.set_seed(seed)
voice = PiperVoice.load(os.environ["VOICE"])
if name == "seeded_too_late":
    onnxruntime.set_seed(seed)
with wave.open(f"{out}/word.wav", "wb") as sound:
    voice.synthesize_wav("Hi.", sound)
