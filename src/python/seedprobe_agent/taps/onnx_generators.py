"""ONNX Runtime's generators. None can be read, so a state is a seed and a count of the runs since.

On the CPU a random node has a generator of its own, which is seeded as its session is made: by
its `seed` attribute, or else by the global seed plus the node's index. Without that attribute,
`Dropout` and CUDA's random nodes draw from a global generator as they run.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..hooks import Function
from ..protocol import digest
from ..recorder import UNSEEDED, Generator, Seeding
from .onnx_graph import RandomNode

# It is taken before any session replaces it.
_set_seed = sys.modules["onnxruntime"].set_seed


def _entropy() -> int:
    return int.from_bytes(os.urandom(7), "little")


class GlobalGenerator:
    """What `set_seed` sets. Until then its seed is the time at which the library was loaded."""

    def __init__(self) -> None:
        self.forget()
        self.generator = Generator(
            self,
            "ONNX Runtime's global generator",
            lambda: digest(self.seed, self.runs),
            save=self._save,
            renew=self.renew,
        )

    def note(self, seed: int, is_entropy: bool = False) -> None:
        self.seed, self.is_entropy, self.runs = seed, is_entropy, 0

    def forget(self) -> None:
        """Takes the seed for unknown, and has another number stand for it."""
        self.note(_entropy(), is_entropy=True)

    def set(self, seed: int) -> None:
        _set_seed(seed)
        self.note(seed)

    def renew(self) -> None:
        self.forget()
        _set_seed(self.seed)

    @contextlib.contextmanager
    def lent(self, seed: int) -> Iterator[None]:
        """Has the sessions that are made meanwhile take `seed`. The generator then starts again."""
        _set_seed(seed)
        try:
            yield
        finally:
            _set_seed(self.seed)

    def _save(self) -> Function:
        return self.renew if self.is_entropy else functools.partial(self.set, self.seed)


GLOBAL = GlobalGenerator()


class NodeGenerator:
    """What one node of one session draws from."""

    def __init__(self, node: RandomNode, is_on_cuda: bool, chain: dict[str, Any]) -> None:
        """`chain` has the fields of the event of the lines that made the session."""
        self.node, self.chain = node, chain
        self.is_global = node.seed is None and (
            node.operator == "Dropout" or (is_on_cuda and node.operator != "Multinomial")
        )
        self.seeding: Seeding = UNSEEDED
        # The fields of the event of the seeding's chain.
        self.seeding_chain: dict[str, Any] | None = None
        self.is_entropy, self.runs = True, 0
        self._seed: object = _entropy()

    def take_seed(self, seeding: Seeding, chain: dict[str, Any] | None) -> None:
        """Notes the seed that the node has just been given, by its attribute or the global one."""
        node = self.node
        self.seeding, self.seeding_chain = seeding, chain
        self.is_entropy = node.seed is None and GLOBAL.is_entropy
        # The generator takes 32 bits.
        self._seed = (GLOBAL.seed + node.path[-1]) % (1 << 32) if node.seed is None else node.seed

    def state(self) -> str:
        # Nodes in two branches may have one seed, and yet never both draw.
        return digest(self._seed, self.node.path[:-1], self.runs)

    def generator(self) -> Generator:
        return Generator(self, f"the ONNX node {self.node.name} ({self.node.operator})", self.state)
