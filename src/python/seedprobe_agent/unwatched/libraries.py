"""Libraries that are reported only where they may draw: Triton, ONNX Runtime, OpenCV, Pillow, PyAV
and SentencePiece."""

import sys
from typing import Any

from ..session import Watcher
from . import onnx_graph

# The module, the class and the method of each way to launch a Triton kernel.
_TRITON_LAUNCHES = (
    ("triton.runtime.jit", "JITFunction", "run"),
    ("triton.runtime.interpreter", "InterpretedFunction", "run"),
    ("triton.compiler.compiler", "CompiledKernel", "__getitem__"),
)
# ONNX Runtime's providers that run on NVIDIA's GPUs.
_GPU_PROVIDERS = (
    "CUDAExecutionProvider",
    "TensorrtExecutionProvider",
    "NvTensorRTRTXExecutionProvider",
)
# The filters with which PyAV converts frames. Any other may make noise.
_CONVERSIONS = "abuffer abuffersink aformat aresample buffer buffersink crop format fps pad scale"
# The methods in which SentencePiece splits a text, and may sample among the ways to.
_TOKENISERS = ("Encode", "encode", "Tokenize", "tokenize", "ParallelEncode", "parallel_encode")
_SAMPLERS = ("SampleEncodeAndScore", "sample_encode_and_score")
_SAMPLING = ("SentencePiece's sampling", "sentencepiece")
_OPENCV = ("OpenCV's generator", "cv2")


class KnownLibraries(Watcher):
    # The last seed that OpenCV was given, which outlasts a session as its generator does.
    _opencv_seed = 0

    def start(self) -> None:
        for place in _TRITON_LAUNCHES:
            self.before_method(*place, KnownLibraries._launches)
        self.session.at_finish.append(self._report_compiled_kernels)
        self.session.after_import("onnxruntime", self._watch_onnx)
        self.session.after_import("cv2", self._watch_opencv)
        self.session.after_import("PIL.Image", self._watch_pillow)
        self.session.after_import("av", self._watch_pyav)
        self.before_method("av.filter.graph", "Graph", "add", KnownLibraries._adds_filter)
        self.session.after_import("sentencepiece", self._watch_sentencepiece)

    def _report(self, what: str, name: str, /, *_: object, **__: object) -> None:
        self.events.unseen(what, name)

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

    def _watch_onnx(self, onnxruntime: Any) -> None:
        self.before_call(onnxruntime.InferenceSession, "__init__", KnownLibraries._loads_graph)
        for name in (it for it in dir(onnxruntime.InferenceSession) if it.startswith("run")):
            self.before_call(onnxruntime.InferenceSession, name, KnownLibraries._runs_graph)

    def _loads_graph(self, graph: Any, /, path_or_bytes: Any, *_: object, **__: object) -> None:
        graph._seedprobe_doubt = onnx_graph.doubt(path_or_bytes)

    def _runs_graph(self, graph: Any, /, *_: object, **__: object) -> None:
        if doubt := getattr(graph, "_seedprobe_doubt", "an ONNX graph"):
            self.events.unseen(doubt, "onnxruntime")
        if provider := next((it for it in graph.get_providers() if it in _GPU_PROVIDERS), None):
            options = graph.get_provider_options().get(provider, {})
            self.process.other_gpu = int(options.get("device_id", 0))

    def _watch_opencv(self, cv2: Any) -> None:
        if hasattr(cv2, "setRNGSeed"):
            self._set_seed, self._fill = cv2.setRNGSeed, cv2.randu
            self.before_call(cv2, "setRNGSeed", KnownLibraries._check_opencv)
            # To look is to reseed, so a generator that the user keeps is left until they seed it.
            self._may_look = not self.session.is_attached
            self.session.at_finish.append(lambda: self._check_opencv(self._opencv_seed))
            for name in ("randn", "randu", "randShuffle"):
                self.before_call(cv2, name, KnownLibraries._report, *_OPENCV)

    def _check_opencv(self, seed: int) -> None:
        """Reports OpenCV's generator if it has moved since its last seed, whatever drew from it."""

        def draw_and_reset() -> bytes:
            values = self._fill(sys.modules["numpy"].zeros((2, 4), "uint8"), 0, 256)
            self._set_seed(self._opencv_seed)
            return bytes(values.tobytes())

        if self._may_look and draw_and_reset() != draw_and_reset():
            self.events.unseen(*_OPENCV)
        KnownLibraries._opencv_seed, self._may_look = seed, True

    def _watch_pillow(self, image: Any) -> None:
        # These are all of its functions that draw, and they use the C library's generator.
        for owner, name in ((image, "effect_noise"), (image.Image, "effect_spread")):
            self.before_call(owner, name, KnownLibraries._report, f"Pillow's {name}", "PIL")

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
            self.before_call(
                library.SentencePieceProcessor, name, KnownLibraries._report, *_SAMPLING
            )

    def _splits_text(self, processor: Any, /, *args: object, **kwargs: object) -> None:
        # Its options may also be given by their places, which differ between releases.
        switches = (
            getattr(processor, "_enable_sampling", None),
            kwargs.get("enable_sampling"),
            *args[2:],
        )
        if any(switch is True for switch in switches):
            self.events.unseen(*_SAMPLING)
