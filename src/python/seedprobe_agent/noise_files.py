"""Keeps the values of draws, and gives a draw those that another trial lends it."""

from __future__ import annotations

import os
from collections.abc import Callable

from .protocol import Plan
from .tensor_files import TYPES, Stored, decode, encode

# What one process keeps at most. A draw beyond that is known only by its hash.
_MOST_BYTES = {"noise": 1 << 30, "weights": 64 << 20}
_MOST_FILES = 50_000


class NoiseFiles:
    """The files of one trial. Each has one draw, and is named for it."""

    def __init__(self, plan: Plan) -> None:
        self._folder = plan.file("noise") if plan.keeps_noise else None
        self._loans = plan.loans
        self._bytes_left, self._files_left = dict(_MOST_BYTES), _MOST_FILES

    def keep(self, name: str, role: str, values: Callable[[], Stored | None]) -> None:
        if not self._folder or not self._files_left or self._bytes_left.get(role, 0) <= 0:
            return
        if (stored := values()) and stored.dtype in TYPES:
            self._files_left -= 1
            self._bytes_left[role] -= len(stored.data)
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self._folder, name), "wb") as file:
                file.writelines(encode([stored]))

    def loan(self, name: str) -> Stored | None:
        if not self._loans or not os.path.exists(path := os.path.join(self._loans, name)):
            return None
        with open(path, "rb") as file:
            return decode(file.read())
