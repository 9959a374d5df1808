"""The random nodes of an ONNX graph are draws of the line that makes its session."""

import runpy
import types
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

programs = types.SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parent / "programs/with_onnx.py"))
)
node, model, tensor, SCENE = programs.node, programs.model, programs.tensor, programs.SCENE


def constant(name, value):
    return node("Constant", "", name, value=numpy_helper.from_array(np.asarray(value)))


def branch(only):
    return helper.make_graph([only], "branch", [], [tensor(only.output[0])])


def function_of(*nodes, inputs=("a",), attributes=()):
    versions = [helper.make_opsetid("", 18)]
    return helper.make_function("own", "Grain", inputs, ["b"], nodes, versions, attributes)


def seeded(source, feed=None, options=None):
    def render():
        onnxruntime.set_seed(7)
        session = onnxruntime.InferenceSession(data, options)
        return [values.tolist() for values in session.run(None, {"x": SCENE, **(feed or {})})]

    data = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return render


DROPOUT = [constant("rate", np.float32(0.5)), node("Dropout", "x rate on", "y")]
BRANCHES = {
    "then_branch": branch(node("RandomNormalLike", "x", "then")),
    "else_branch": branch(node("Neg", "x", "else")),
}
GRAIN = function_of(node("RandomNormalLike", "a", "b"))
MODELS = {
    "RandomNormal": model([node("RandomNormal", "", "y", shape=[300])]),
    "RandomUniform": model([node("RandomUniform", "", "y", shape=[300])]),
    "RandomNormalLike": model([node("RandomNormalLike", "x", "y", seed=7.0)]),
    "RandomUniformLike": model([node("RandomUniformLike", "x", "y")]),
    "Bernoulli": model([node("Bernoulli", "x", "y")]),
    "Multinomial": model([node("Multinomial", "x", "y", sample_size=9)]),
    "Dropout": model([constant("on", True), *DROPOUT]),
    "RandomNormalLike in a branch": model(
        [constant("on", True), node("If", "on", "y", **BRANCHES)]
    ),
    "RandomNormalLike in a function": model(
        [node("Grain", "x", "y", domain="own")], functions=[GRAIN]
    ),
}
TWO_NODES = model([node("RandomNormalLike", "x", "y"), node("RandomNormalLike", "x", "z")], "y z")


@pytest.mark.parametrize("name", MODELS)
def test_a_seeded_node_is_reported_unchanged_and_can_be_replaced(record, name):
    render = seeded(MODELS[name])
    plain = record(render)
    [draw] = plain.draws()
    assert (draw["op"], draw["stream"]["seed"], plain.result) == (name.split()[0], 7, render())
    assert not plain.events("gap", "unseen")
    one, again, other = (
        record(render, interventions=plain.interventions(salt=salt)) for salt in (1, 1, 2)
    )
    assert one.draws()[0]["altered"]
    assert plain.result != one.result == again.result != other.result


def test_a_draw_has_the_line_that_makes_the_session_and_names_its_node(record):
    [draw] = record(lambda: programs.seeded_too_late(7)).draws()
    assert "InferenceSession(" in draw["chain"]["sites"][0]["text"]
    assert draw["chain"]["api"] == "RandomNormalLike node grain"


def test_a_replaced_node_leaves_another_as_it_was_though_the_seed_has_changed(record):
    def render():
        onnxruntime.set_seed(7)
        session = onnxruntime.InferenceSession(TWO_NODES.SerializeToString())
        onnxruntime.set_seed(8)
        return np.array([session.run(None, {"x": SCENE}) for _ in range(2)])

    plain = record(render)
    altered = record(render, interventions=plain.interventions()[:1])
    assert (altered.result == plain.result).all(axis=(2, 3)).tolist() == [[False, True]] * 2


def test_dropout_takes_the_seed_as_it_runs_and_a_replaced_run_leaves_the_next(record):
    def render():
        session = onnxruntime.InferenceSession(MODELS["Dropout"].SerializeToString())
        warm_up = programs.run(session)
        onnxruntime.set_seed(7)
        return warm_up.tolist(), programs.run(session).tolist()

    onnxruntime.set_seed(1)
    plain = record(render)
    assert [draw["stream"]["seed"] for draw in plain.draws()] == [None, 7]
    one, again = (record(render, interventions=plain.interventions()[:1]) for _ in range(2))
    assert one.result == again.result != plain.result and one.result[1] == plain.result[1]


def test_dropout_draws_only_in_training_mode(record):
    switched = model(DROPOUT, inputs=[tensor("on", TensorProto.BOOL, [])])
    for render, draws in [
        (seeded(model([node("Dropout", "x", "y")])), 0),
        (seeded(model([constant("on", False), *DROPOUT])), 0),
        (seeded(switched, {"on": np.array(False)}), 0),
        (seeded(switched, {"on": np.array(True)}), 1),
    ]:
        trial = record(render)
        assert (len(trial.draws()), trial.unseen()) == (draws, [])


def test_two_calls_of_a_function_get_different_values(record):
    calls = [node("Grain", "x", name, domain="own") for name in "yz"]
    render = seeded(model(calls, "y z", functions=[GRAIN]))
    first, second = record(render, interventions=record(render).interventions()).result
    assert first != second and first not in render() and second not in render()


def test_a_function_may_take_its_seed_from_its_caller(record):
    inner = node("RandomNormalLike", "a", "b")
    inner.attribute.append(helper.make_attribute_ref("seed", onnx.AttributeProto.FLOAT))
    inner.attribute[0].ref_attr_name = "key"
    function = function_of(inner, attributes=["key"])
    render = seeded(model([node("Grain", "x", "y", domain="own", key=5.0)], functions=[function]))
    plain = record(render)
    assert plain.draws()[0]["stream"]["seed"] == 5
    assert record(render, interventions=plain.interventions()).result != plain.result


def test_a_run_through_a_binding_is_replaced_too(record):
    def render():
        session = onnxruntime.InferenceSession(programs.grainy(seed=1.0))
        binding = session.io_binding()
        binding.bind_cpu_input("x", SCENE)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0].tolist()

    plain = record(render)
    assert render() == plain.result != record(render, interventions=plain.interventions()).result


def test_a_session_that_is_older_than_the_trial_is_replaced_only_within_it(record):
    data = programs.grainy(seed=1.0)
    session, untouched = (onnxruntime.InferenceSession(data) for _ in range(2))

    def render():
        return programs.run(session).tolist()

    plain = record(render)
    one, again = (record(render, interventions=plain.interventions()) for _ in range(2))
    assert one.result == again.result != plain.result == programs.run(untouched).tolist()
    assert render() == programs.run(untouched).tolist()


def test_a_model_with_external_data_is_replaced_and_no_file_differs(record, tmp_path):
    def files():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    (folder := tmp_path / "model").mkdir()
    nodes = [node("RandomNormalLike", "x", "noise"), node("Add", "weights noise", "y")]
    weighted = model(nodes, initializers=[numpy_helper.from_array(SCENE + 100, "weights")])
    onnx.save(weighted, folder / "model.onnx", save_as_external_data=True, location="weights")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    render = seeded(folder / "model.onnx", options=options)
    plain, before = record(render), files()
    altered = record(render, interventions=plain.interventions())
    assert altered.result != plain.result and np.min(altered.result) > 90
    assert files() == before and options.optimized_model_filepath.endswith("optimised.onnx")


def test_a_node_that_cannot_be_varied_has_no_name_to_trust(record, tmp_path):
    def render():
        (path := tmp_path / "model.onnx").write_bytes(programs.grainy(seed=1.0))
        session = onnxruntime.InferenceSession(path)
        path.unlink()
        programs.run(session)

    trial = record(render, interventions=record(render).interventions())
    assert trial.one("unseen")["name"] is None


def test_the_rare_values_of_an_unseeded_choice_are_reported_as_untried(record):
    def render():
        programs.run(session)

    session = onnxruntime.InferenceSession(MODELS["Bernoulli"].SerializeToString())
    trial = record(render, interventions=record(render).interventions())
    assert "Bernoulli" in trial.one("untried")["what"]


def test_a_graph_is_doubted_for_an_unknown_operator_however_deep_it_lies(record):
    def doubts(operator):
        branches = BRANCHES | {"then_branch": branch(node(operator, "x", "then"))}
        graph = model([constant("on", True), node("If", "on", "y", **branches)])
        return [(event["what"], event["name"]) for event in record(seeded(graph)).events("unseen")]

    assert doubts("Relu") == []
    assert doubts("Hardmax") == [("an ONNX graph with Hardmax", "onnxruntime")]


def test_a_graph_in_onnx_runtimes_own_format_cannot_be_read(record, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    onnxruntime.InferenceSession(programs.grainy(), options)
    trial = record(seeded(tmp_path / "model.ort"))
    assert trial.one("unseen")["what"] == "an ONNX graph that cannot be read"


def test_a_session_that_each_call_makes_passes_in_three_renders(check):
    checked = check("with_onnx.py", "sound", call=True)
    assert (checked["verdict"], len(checked["trials"]), checked.code) == ("seed-sensitive", 3, 0)


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("overwritten", "overwritten", "set_seed(42)"),
        ("rarely_flipped", "never-applied", "InferenceSession("),
        ("loaded_once", "wrong-generator", "LOADED = "),
    ],
)
def test_a_lost_seed_is_found_at_its_line(check, name, code, line):
    checked = check("with_onnx.py", name, call=True)
    assert (checked["verdict"], checked.code) == ("seed-ignored", 1)
    assert line in checked.lines(code)[0]


@pytest.fixture
def voice(monkeypatch):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    monkeypatch.setenv("VOICE", hf_hub_download("rhasspy/piper-voices", name))


def test_a_piper_voice_that_is_seeded_before_it_is_loaded_passes(check, voice):
    checked = check("with_onnx_piper.py", "seeded_first")
    assert (checked["verdict"], len(checked["trials"]), checked.code) == ("seed-sensitive", 3, 0)


def test_a_piper_voice_that_is_seeded_afterwards_fails_where_it_is_loaded(check, voice):
    checked = check("with_onnx_piper.py", "seeded_too_late")
    assert (checked["verdict"], checked.code) == ("seed-ignored", 1)
    assert "PiperVoice.load" in checked["findings"][0]["user_site"]["text"]
    assert "RandomNormalLike" in str(checked["findings"][0])
