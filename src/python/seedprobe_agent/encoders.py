"""Reports what PyAV's video encoders are given. x264 can make other frames of equal ones, and
only this tells that from a renderer which does not repeat."""

from __future__ import annotations

import hashlib
import os
from typing import Any

from .hooks import Function
from .session import Watcher


class _Video:
    """The frames that have gone into one file so far."""

    def __init__(self, codec: str, chain: str) -> None:
        self.codec, self.chain = codec, chain
        self.given = hashlib.blake2b(digest_size=8)
        # By stream, whether its settings are in that digest.
        self.streams: set[int] = set()
        self.is_known = True


class Encoders(Watcher):
    def start(self) -> None:
        # By the name of its file.
        self._videos: dict[str, _Video] = {}
        self.before_method("av.video.stream", "VideoStream", "encode", Encoders._encodes)
        self.session.after_import(
            "av.container.output",
            lambda module: self.intercept(module.OutputContainer, "close", Encoders._close),
        )

    def _encodes(self, stream: Any, /, frame: Any = None) -> None:
        if frame is None:
            return
        name, encoder = str(stream.container.name), stream.codec_context
        if name not in self._videos:
            self._videos[name] = _Video(encoder.name, self.chains.here())
        video = self._videos[name]
        if stream.index not in video.streams:
            video.streams.add(stream.index)
            size = (encoder.width, encoder.height, encoder.pix_fmt, encoder.bit_rate)
            video.given.update(repr((encoder.name, size, sorted(encoder.options.items()))).encode())
        video.given.update(repr((stream.index, frame.pts, frame.format.name)).encode())
        try:
            video.given.update(frame.to_ndarray().tobytes())
        except Exception:
            # PyAV has no array for some formats, and the planes themselves have padding.
            video.is_known = False

    def _close(self, real: Function, container: Any) -> Any:
        name, result = str(container.name), real(container)
        video = self._videos.pop(name, None)
        if video and video.is_known and os.path.isfile(name):
            facts = {"codec": video.codec, "chain": video.chain, "bytes": os.path.getsize(name)}
            self.events.emit("encoded", given=video.given.hexdigest(), **facts)
        return result
