"""The seedings of the GPUs' default generators that torch puts off until CUDA starts."""

from __future__ import annotations

from ..recorder import Seeding


class DeferredSeedings:
    """torch keeps the latest seeding of all GPUs and the latest of the current one, and applies
    those two in their order. The earlier ones are kept here too, as what those overwrite."""

    def __init__(self) -> None:
        self._queue: list[tuple[Seeding, bool]] = []
        # By generator, how many of its seedings have been recorded.
        self._done: dict[object, int] = {}

    def add(self, seeding: Seeding, is_for_all: bool) -> None:
        self._queue.append((seeding, is_for_all))

    def due(self, key: object, seed: int, is_current: bool) -> list[Seeding] | None:
        """The seedings to record as torch gives a generator `seed`. None if none has that seed."""
        own = [seeding for seeding, is_for_all in self._queue if is_for_all or is_current]
        ends = [end for end, seeding in enumerate(own, 1) if seeding.seed == seed]
        if not ends:
            return None
        start = self._done.get(key, 0)
        self._done[key] = max(start, ends[-1])
        return own[start : ends[-1]]
