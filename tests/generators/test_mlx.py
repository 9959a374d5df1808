"""MLX's global state and its keys are watched, also under `compile`, `vmap` and `grad`."""

import gc
import threading
import weakref

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers
import pytest

from seedprobe_agent import global_generators

STATE = {"inputs": mx.random.state, "outputs": mx.random.state}
PIN = {"values": {"from": "key", "salt": 1, "pick": "any"}}
SAMPLERS = {
    "bernoulli": lambda **key: mx.random.bernoulli(0.5, (40,), **key),
    "categorical": lambda **key: mx.random.categorical(mx.zeros((9, 2)), 0, None, 8, **key),
    "gumbel": lambda **key: mx.random.gumbel((3,), **key),
    "laplace": lambda **key: mx.random.laplace((3,), **key),
    "multivariate_normal": lambda **key: mx.random.multivariate_normal(
        mx.zeros(2), mx.eye(2), stream=mx.cpu, **key
    ),
    "normal": lambda **key: mx.random.normal((3,), mx.bfloat16, **key),
    "permutation": lambda **key: mx.random.permutation(20, **key),
    "randint": lambda **key: mx.random.randint(0, 1000, (3,), **key),
    "truncated_normal": lambda **key: mx.random.truncated_normal(-1, 1, (3,), **key),
    "uniform": lambda **key: mx.random.uniform(shape=(3,), **key),
}


def noise(key=None):
    return mx.random.normal((3,), key=key)


def from_state(draw):
    return lambda: (mx.random.seed(7), draw())[1]


def rows(count=2):
    return mx.random.split(mx.random.key(7), count)


FROM_STATE = {
    "eager": noise,
    "compiled with the state": lambda: mx.compile(lambda: noise(), **STATE)(),
    "compiled without it": lambda: mx.compile(lambda: noise())(),
    "vmap": lambda: mx.vmap(lambda row: row + noise())(mx.zeros((2, 3))),
    "grad": lambda: mx.grad(lambda row: (row * noise()).sum())(mx.zeros(3)),
}
FROM_KEY = {
    "eager": lambda: noise(mx.random.key(7)),
    "given by its place": lambda: mx.random.gumbel((3,), mx.float32, mx.random.key(7)),
    "indexed": lambda: noise(rows()[1]),
    "unpacked": lambda: noise([*rows()][1]),
    "compiled": lambda: mx.compile(noise)(mx.random.key(7)),
    "made while compiling": lambda: mx.compile(lambda: noise(mx.random.key(7)))(),
    "vmap": lambda: mx.vmap(noise)(rows()),
    "vmap within compile": lambda: mx.compile(mx.vmap(noise))(rows()),
    "compile within vmap": lambda: mx.vmap(mx.compile(noise))(rows()),
    "not batched, within both": lambda: mx.compile(
        lambda key: mx.vmap(lambda row: row + noise(key))(mx.zeros((2, 3)))
    )(mx.random.key(7)),
    "grad within vmap": lambda: mx.vmap(mx.grad(lambda row, key: (row * noise(key)).sum()))(
        mx.zeros((2, 3)), rows()
    ),
}
SEEDED = {("mlx global", name): from_state(draw) for name, draw in FROM_STATE.items()}
SEEDED |= {("mlx key", name): draw for name, draw in FROM_KEY.items()}
SEEDED |= {("mlx global", name): from_state(draw) for name, draw in SAMPLERS.items()}


def listed(render):
    return lambda: render().tolist()


def frozen_noise():
    return from_state(FROM_STATE["compiled without it"])().tolist()


def text_of(chain):
    return chain["sites"][0]["text"]


@pytest.mark.parametrize("case", SEEDED, ids=", ".join)
def test_a_seeded_draw_is_reported_unchanged_and_can_be_replaced(record, case):
    render = listed(SEEDED[case])
    plain = record(render, describe=True)
    [draw] = plain.draws()
    assert [draw["stream"][it] for it in ("name", "seed", "by")] == [case[0], 7, "renderer"]
    assert plain.result == render() and not draw["altered"]
    assert not plain.events("gap", "unseen")
    one, again, other = (
        record(render, interventions=plain.interventions(salt=salt)) for salt in (1, 1, 2)
    )
    assert one.draws()[0]["altered"]
    assert plain.result != one.result == again.result != other.result


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_each_sampler_can_be_sent_to_both_ends(record, name, is_compiled):
    def render():
        def draw(key):
            return SAMPLERS[name](key=key)

        return (mx.compile(draw) if is_compiled else draw)(mx.random.key(7)).tolist()

    plain = record(render)
    low, high = (
        record(render, interventions=plain.interventions({"each_value": end})) for end in (0, 100)
    )
    assert plain.result == render()
    assert low.draws()[0]["altered"] and plain.result not in (low.result, high.result)


@pytest.mark.parametrize("wrap", [lambda draw: draw, lambda draw: mx.compile(draw, **STATE)])
def test_the_ends_of_a_choice_reach_its_rare_outcomes(record, wrap):
    def render():
        number = wrap(lambda: mx.random.uniform())()
        option = wrap(lambda logits: mx.random.categorical(logits))(mx.array([-4.0, 0, -4]))
        return number.item(), option.item()

    plain = record(render)
    low, high = (
        record(render, interventions=plain.interventions({"each_value": end})).result
        for end in (0, 100)
    )
    assert low[0] < 0.01 < 0.99 < high[0] and (low[1], high[1]) == (0, 2)


def test_rare_values_of_a_small_compiled_draw_are_reported_as_untried(record):
    render = FROM_STATE["compiled with the state"]
    picked = record(render, interventions=record(render).interventions({"each_value": 0}))
    assert picked.one("untried")["name"] == "mlx"


@pytest.mark.parametrize("name", FROM_STATE)
def test_the_state_that_nothing_seeded_is_entropy_and_can_be_pinned(record, name):
    render = listed(FROM_STATE[name])
    assert [draw["stream"]["entropy"] for draw in record(render).draws()] == [True]
    assert record(render, unseeded=PIN).result == record(render, unseeded=PIN).result != render()


@pytest.mark.parametrize("name", FROM_STATE)
def test_a_replaced_draw_leaves_the_next_as_it_was(record, name):
    render = from_state(lambda: (FROM_STATE[name]().tolist(), noise().tolist()))
    plain = record(render)
    altered = record(render, interventions=plain.interventions()[:1])
    assert altered.result[0] != plain.result[0] and altered.result[1] == plain.result[1]


def test_each_call_of_a_compiled_function_draws_as_an_eager_one_does_and_it_is_traced_once(record):
    def render(wrap):
        traces = []
        step = wrap(lambda: (traces.append(1), noise(), noise())[1:])
        mx.random.seed(7)
        return [[part.tolist() for part in step()] for _ in range(3)], len(traces)

    eager = record(lambda: render(lambda step: step))
    compiled = record(lambda: render(lambda step: mx.compile(step, **STATE)))
    assert compiled.result == render(lambda step: mx.compile(step, **STATE))
    assert compiled.result[1] == 1 and not compiled.events("gap")
    assert [draw["state"] for draw in compiled.draws()] == [draw["state"] for draw in eager.draws()]


def test_a_compiled_function_keeps_no_replaced_value_for_a_later_session(record):
    step = record(lambda: mx.compile(noise)).result

    def render():
        return step(mx.random.key(7)).tolist()

    plain = record(render)
    altered = record(render, interventions=plain.interventions())
    assert altered.result != plain.result == record(render).result == render()


def test_a_frozen_draw_that_an_earlier_session_traced_asks_for_a_new_process(record):
    step = record(lambda: mx.compile(lambda: noise(mx.random.key(7)))).result
    first, second = (record(step) for _ in range(2))
    assert first.draws() == second.draws() and not second.events("unrewindable")
    assert record(step, interventions=first.interventions()).events("unrewindable")


def test_a_replaced_frozen_draw_does_not_stay_in_the_users_process(record):
    step = record(lambda: mx.compile(lambda: noise())).result
    assert record(step, attached="", unseeded=PIN).draws()[0]["altered"]
    render = listed(from_state(step))
    assert record(render, attached="").result == render() == frozen_noise()


def test_nested_batches_are_one_draw_whose_members_stay_apart(record):
    def render():
        return mx.vmap(mx.vmap(noise), in_axes=1)(rows(6).reshape(2, 3, 2)).reshape(-1).tolist()

    plain = record(render)
    altered = record(render, interventions=plain.interventions())
    assert plain.result == render() and [draw["values"] for draw in plain.draws()] == [18]
    assert len({*plain.result, *altered.result}) == 36


def test_equal_keys_keep_the_lines_that_made_them(record):
    def render(seed=0):
        seeded = mx.random.split(mx.random.key(seed))
        constant = mx.random.split(mx.random.key(0))
        return noise(seeded[0]), noise(constant[1])

    trial = record(render)
    seedings = [trial.find("chain", draw["stream"]["chain"]) for draw in trial.draws()]
    assert [text_of(chain).split()[0] for chain in seedings] == ["seeded", "constant"]


def test_a_key_that_a_compiled_step_hands_on_stays_in_its_stream(record):
    def step(key):
        next_key, own = mx.random.split(key)
        return next_key, noise(own)

    def render():
        key, compiled = mx.random.key(7), mx.compile(step)
        for _ in range(3):
            key, _ = compiled(key)

    draws = record(render).draws()
    assert [draw["stream"] for draw in draws] == [draws[0]["stream"]] * 3
    assert draws[0]["stream"]["seed"] == 7 and len({draw["state"] for draw in draws}) == 3


def test_a_keys_second_use_begins_a_stream_in_the_same_state(record):
    def render():
        key = mx.random.key(7)
        return [noise(key) for _ in range(2)]

    first, second = (draw["stream"] for draw in record(render).draws())
    assert first["id"] != second["id"] and first["state"] == second["state"]


def test_a_seed_does_not_reach_another_threads_state(record):
    def render():
        mx.random.seed(7)
        thread = threading.Thread(target=lambda: (mx.eval(noise()), mx.clear_streams()))
        thread.start()
        thread.join()

    trial = record(render)
    assert [draw["stream"]["entropy"] for draw in trial.draws()] == [True]
    assert not trial.events("gap")


def fates(trial):
    return {event["fate"] for event in trial.events("parameter")}


def test_a_layer_draws_weights_and_dropout_draws_noise(record):
    trial = record(lambda: nn.Dropout(0.5)(nn.Linear(2, 2)(mx.ones(2))))
    assert len(trial.draws("weights")) == 2 and not fates(trial)
    assert [draw["chain"]["api"] for draw in trial.draws()] == ["dropout"]


def test_what_becomes_of_weights_is_reported(record):
    def layer():
        return nn.Linear(2, 2, bias=False)

    loaded = [("weight", mx.eye(2))]
    step = mlx.optimizers.SGD(0.1).update
    assert fates(record(lambda: layer().load_weights(loaded))) == {"replaced"}
    assert fates(record(lambda: layer().set_dtype(mx.float16))) == set()
    assert fates(record(lambda: layer().apply(nn.init.normal()))) == set()
    assert fates(record(lambda: nn.init.normal()(mx.eye(2)))) == {"bare"}
    assert fates(record(lambda: step(layer(), dict(loaded)))) == {"optimised"}


def test_an_exported_function_gets_no_replaced_draw_and_is_unseen_once_imported(record, tmp_path):
    path, zeros = str(tmp_path / "noise.mlxfn"), mx.zeros(3)
    mx.random.seed(7)
    record(lambda: mx.export_function(path, lambda row: row + noise(), zeros), unseeded=PIN)
    imported = record(lambda: mx.import_function(path))
    called = record(lambda: imported.result(zeros)[0].tolist())
    assert (imported.unseen(), called.unseen()) == ([], ["mlx"])
    assert called.result == from_state(noise)().tolist()


def test_a_custom_kernel_is_unseen_once_it_is_called(record):
    def render():
        kernel = mx.fast.metal_kernel("noise", ["seed"], ["out"], "")
        # There is no Metal here to run it.
        with pytest.raises(TypeError):
            kernel()

    assert record(render).unseen() == ["mlx"]


def test_a_function_that_the_users_process_compiled_earlier_is_unseen(record):
    gc.collect()
    harmless = mx.grad(noise), mx.vmap(noise), record(lambda: mx.compile(noise)).result
    assert harmless and "mlx" not in record(noise, attached="").unseen()
    compiled = mx.compile(noise)
    assert record(lambda: compiled(mx.random.key(7)), attached="").unseen().count("mlx") == 1


def test_no_draw_is_replaced_while_such_a_function_is_traced(record):
    compiled = mx.compile(lambda: noise())

    def render():
        mx.random.seed(7)
        return compiled(), noise()

    trial = record(render, attached="")
    assert len(trial.draws()) == 1 and "draw in a function" in trial.unseen()[-1]
    assert compiled().tolist() == frozen_noise()


def test_a_session_keeps_nothing_alive_and_leaves_no_patch(record):
    def patched():
        return mx.compile, mx.random.normal, mx.array.__getitem__, nn.Module.update

    def render():
        layer, split = nn.Linear(2, 2), rows()
        step = mx.compile(lambda key: noise(key))
        held = [layer.weight, split, step, step(split[0])]
        found = [*map(weakref.ref, held)]
        del layer, split, step, held
        return [find() for find in found]

    before = patched()
    assert record(render).result == [None] * 4 and patched() == before


def test_the_global_state_is_saved_and_renewed_with_the_others():
    mx.random.seed(7)
    noise()
    restorers, expected = global_generators.save(), noise().tolist()
    renewed = []
    for _ in range(2):
        mx.random.seed(7)
        global_generators.renew()
        renewed.append(noise().tolist())
    for restore in restorers:
        restore()
    assert renewed[0] != renewed[1] and noise().tolist() == expected


@pytest.mark.parametrize(
    "name, options, call, verdict",
    [
        ("sound", [], True, "seed-sensitive"),
        ("noiseless", [], False, "deterministic"),
        ("seedless", ["--inject-seed"], False, "seed-sensitive"),
        ("seedless", [], True, "seed-sensitive"),
    ],
)
def test_a_sound_renderer_passes_in_three_renders(check, name, options, call, verdict):
    checked = check("with_mlx.py", name, *options, call=call)
    assert (checked["verdict"], checked.code, len(checked["trials"])) == (verdict, 0, 3)
    assert checked["findings"] == []


@pytest.mark.parametrize(
    "name, call, verdict, code, line",
    [
        ("constant_key", True, "seed-ignored", "never-applied", "normal(SHAPE, key=key)"),
        ("key_used_twice", False, "seed-sensitive", "repeated-noise", "return first +"),
        ("unseeded_state", True, "seed-leaky", "unseeded-draw", "frames + mx.random.normal(SHAPE)"),
        ("frozen_in_a_warm_up", False, "seed-ignored", "wrong-generator", "gumbel"),
        ("dropout_left_on", True, "seed-leaky", "train-mode", "nn.Dropout"),
    ],
)
def test_a_fault_is_reported_at_its_line(check, name, call, verdict, code, line):
    checked = check("with_mlx.py", name, call=call)
    assert checked["verdict"] == verdict
    assert [finding["code"] for finding in checked["findings"]] == [code]
    assert line in checked.lines(code)[0]


def test_a_seed_of_zero_that_becomes_the_time_is_found(check):
    checked = check("with_mlx.py", "zero_means_the_time")
    assert (checked.code, checked["verdict"]) == (1, "seed-sensitive")
    assert ["seed or int(time.time())" in line for line in checked.lines("zero-seed")] == [True]
