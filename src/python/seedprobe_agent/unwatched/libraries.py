"""Libraries that are reported only where they may draw: Triton, PyAV and SentencePiece."""

import sys
from typing import Any

from ..session import Watcher

# The module, the class and the method of each way to launch a Triton kernel.
_TRITON_LAUNCHES = (
    ("triton.runtime.jit", "JITFunction", "run"),
    ("triton.runtime.interpreter", "InterpretedFunction", "run"),
    ("triton.compiler.compiler", "CompiledKernel", "__getitem__"),
)
# The filters with which PyAV converts frames. Any other may make noise.
_CONVERSIONS = "abuffer abuffersink aformat aresample buffer buffersink crop format fps pad scale"
# The methods in which SentencePiece splits a text, and may sample among the ways to.
_TOKENISERS = ("Encode", "encode", "Tokenize", "tokenize", "ParallelEncode", "parallel_encode")
_SAMPLERS = ("SampleEncodeAndScore", "sample_encode_and_score")


class KnownLibraries(Watcher):
    def start(self) -> None:
        for place in _TRITON_LAUNCHES:
            self.before_method(*place, KnownLibraries._launches)
        self.session.at_finish.append(self._report_compiled_kernels)
        self.session.after_import("av", self._watch_pyav)
        self.before_method("av.filter.graph", "Graph", "add", KnownLibraries._adds_filter)
        self.session.after_import("sentencepiece", self._watch_sentencepiece)

    def _launches(self, kernel: Any, /, *_: object, **__: object) -> None:
        function = getattr(kernel, "fn", kernel)
        # torch's own kernels take their random numbers from draws that are seen.
        if not str(getattr(function, "__module__", "")).startswith("torch."):
            name = getattr(function, "__name__", None) or getattr(kernel, "name", "")
            self.events.unseen(f"the Triton kernel {name}", "triton")

    def _report_compiled_kernels(self) -> None:
        """Reports the program's kernels that inductor has launched, which it does by itself."""
        wrapper = sys.modules.get("torch._higher_order_ops.triton_kernel_wrap")
        kernels = getattr(getattr(wrapper, "kernel_side_table", None), "id_to_kernel", {})
        for kernel in list(kernels.values()):
            self._launches(kernel)

    def _watch_pyav(self, av: Any) -> None:
        self.before_call(av, "open", KnownLibraries._opens_media)

    def _opens_media(
        self,
        /,
        file: object = None,
        mode: object = None,
        format: object = None,
        *_: object,
        **__: object,
    ) -> None:
        if format == "lavfi":
            self.events.unseen("PyAV with the format lavfi", "av")

    def _adds_filter(self, graph: Any, /, filter: Any, *_: object, **__: object) -> None:
        if (name := getattr(filter, "name", filter)) not in _CONVERSIONS.split():
            self.events.unseen(f"PyAV with the filter {name}", "av")

    def _watch_sentencepiece(self, library: Any) -> None:
        for name in _TOKENISERS:
            self.before_call(library.SentencePieceProcessor, name, KnownLibraries._splits_text)
        for name in _SAMPLERS:
            self.before_call(library.SentencePieceProcessor, name, KnownLibraries._samples)

    def _samples(self, /, *_: object, **__: object) -> None:
        # Its generator is seen to run, so there is no name that `--trust` could clear.
        self.events.unseen("SentencePiece's sampling")

    def _splits_text(self, processor: Any, /, *args: object, **kwargs: object) -> None:
        # Its options may also be given by their places, which differ between releases.
        switches = (
            getattr(processor, "_enable_sampling", None),
            kwargs.get("enable_sampling"),
            *args[2:],
        )
        if any(switch is True for switch in switches):
            self._samples()
