"""What may draw out of sight is reported, and what cannot is not."""

import json
import socket
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

import pytest
from onnx import helper

FIXTURES = Path(__file__).parents[1] / "fixtures/python"
# It ends the first session, and calls `render` in a second, whose plan is its argument.
SECOND_SESSION = """
import sys, seedprobe_agent as agent
agent.end()
agent.begin(agent.Plan.read(sys.argv[1]))
render()
"""


@pytest.mark.parametrize(
    "look_up",
    [
        "ctypes.CDLL(None).rand",
        "ctypes.CDLL('libc.so.6')['rand']",
        "ctypes.PyDLL('libc.so.6').rand",
        "ctypes.pythonapi.rand",
        "ctypes.CDLL('libpthread.so.0').rand",
        "ctypes.CDLL('other', handle=ctypes.CDLL(None)._handle).rand",
        "Function(('rand', ctypes.pythonapi))",
        "Function(_ctypes.dlsym(_ctypes.dlopen(None), 'rand'))",
        "pkgutil.resolve_name('ctypes:pythonapi.rand')",
    ],
)
def test_the_c_librarys_generator_is_reported_however_and_whenever_it_is_found(
    new_trial, write, look_up
):
    start = "import _ctypes, ctypes, pkgutil\nFunction = ctypes.CFUNCTYPE(ctypes.c_int)"
    write("site-packages/grain.py", f"{start}\nrand = {look_up}")
    for code in (f"{start}\n{look_up}()", "import grain\ngrain.rand()"):
        assert "rand" in new_trial().run("-c", code, path=["site-packages"]).unseen(), code


def test_other_functions_of_the_c_library_count_only_outside_a_librarys_import(new_trial, write):
    write("site-packages/names.py", "import ctypes\nctypes.CDLL(None).pthread_setname_np")
    write("ctypes_clock.py", "import ctypes\nctypes.pythonapi.clock()")
    harmless = "import ctypes, names\nctypes.CDLL(None).getpid()\nctypes.pythonapi.Py_GetVersion()"
    assert new_trial().run("-c", harmless, path=["site-packages"]).unseen() == []
    assert new_trial().run("-c", "import ctypes_clock").unseen() == ["clock"]


def test_a_function_that_an_earlier_session_found_still_counts(new_trial):
    second = new_trial()
    code = f"import ctypes\nrender = ctypes.CDLL(None).drand48{SECOND_SESSION}"
    new_trial().run("-c", code, str(second.plan))
    assert second.unseen() == ["drand48"]


def test_a_native_module_counts_in_the_sessions_in_which_it_runs(new_trial, tmp_path):
    options = ["-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-o", tmp_path / "grain.so"]
    subprocess.run(["cc", *options, FIXTURES / "grain.c"], check=True)
    for code, unseen in [
        ("render = grain.next", [[], ["grain"]]),
        ("grain.next()\nrender = int", [["grain"], []]),
    ]:
        first, second = new_trial(), new_trial()
        first.run("-c", f"import grain\n{code}{SECOND_SESSION}", str(second.plan))
        assert [first.unseen(), second.unseen()] == unseen


def test_but_not_for_a_collection_that_is_under_way_as_the_session_ends(new_trial, tmp_path):
    options = ["-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-o", tmp_path / "grain.so"]
    subprocess.run(["cc", *options, FIXTURES / "grain.c"], check=True)
    # The finaliser stands for a type's own code, which a collection runs, and for another thread.
    code = """import gc, grain, seedprobe_agent
class Garbage:
    def __del__(self):
        grain.next()
        seedprobe_agent.end()
garbage = Garbage()
garbage.itself = garbage
del garbage
gc.collect()"""
    assert new_trial().run("-c", code).unseen() == []


def test_a_file_that_is_read_and_a_server_are_reported(record, tmp_path):
    def render():
        (tmp_path / "written").write_text("")
        (tmp_path / "latents").read_text()
        socket.create_connection(server.getsockname()).close()

    (tmp_path / "latents").write_text("")
    with socket.create_server(("127.0.0.1", 0)) as server:
        trial = record(render)
    assert trial.one("read")["path"] == str(tmp_path / "latents")
    assert trial.unseen() == ["network"]


def test_the_programs_that_python_starts_are_reported_where_seedprobe_cannot_trace(new_trial):
    code = "import os, subprocess\nsubprocess.run(['true'])\nos.system('true')"
    assert new_trial().run("-c", code).events("program") == []
    programs = new_trial().run("-c", code, SEEDPROBE_UNTRACED="1").events("program")
    assert {it["name"] for it in programs} == {"true", "sh"}


@pytest.mark.parametrize(
    ("provider", "device"), [("CPUExecutionProvider", "cpu"), ("CUDAExecutionProvider", "cuda:1")]
)
def test_the_device_is_the_one_that_onnx_runtime_ran_on(new_trial, provider, device):
    # Its CUDA provider needs a card, so the session only says that it has one.
    value = helper.make_tensor_value_info("x", 1, [1])
    graph = helper.make_graph([], "graph", [value], [value])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    code = f"""
import onnxruntime
class Session(onnxruntime.InferenceSession):
    get_providers = lambda self: [{provider!r}]
    get_provider_options = lambda self: {{{provider!r}: {{"device_id": "1"}}}}
Session({model.SerializeToString()!r}).run(None, {{"x": [1.0]}})
"""
    [environment] = new_trial().run("-c", code).events("environment")
    assert environment["device"] == device


def test_sentencepieces_sampling_has_no_name_that_could_be_trusted(record, monkeypatch):
    class SentencePieceProcessor:
        def encode(self, text, enable_sampling=False):
            return [text]

    library = types.ModuleType("sentencepiece")
    library.SentencePieceProcessor = SentencePieceProcessor
    monkeypatch.setitem(sys.modules, "sentencepiece", library)
    assert record(lambda: SentencePieceProcessor().encode("a")).unseen() == []
    sampled = record(lambda: SentencePieceProcessor().encode("a", enable_sampling=True))
    assert sampled.one("unseen")["name"] is None


def test_a_triton_kernel_is_reported_when_it_is_launched(record, monkeypatch):
    class JITFunction:
        fn = staticmethod(json.loads)

        def run(self):
            return "launched"

    jit = types.ModuleType("jit")
    jit.JITFunction = JITFunction
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", jit)
    trial = record(lambda: JITFunction().run())
    assert (trial.result, trial.one("unseen")["what"]) == ("launched", "the Triton kernel loads")
