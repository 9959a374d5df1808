"""JAX's keys and draws are reported, eager and traced, and a draw can be given other values."""

import functools
import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

SIZE = 300
# The plan of a trial in the user's own process.
ATTACHED = {"attached": ""}
TAKEN_EARLY = functools.partial(jax.random.normal, shape=(SIZE,))


def noise(key):
    return jnp.tanh(0.7 * jax.random.normal(key, (SIZE,)) + 0.1)


def scanned(key):
    def step(key, _):
        key, now = jax.random.split(key)
        return key, noise(now)

    return lax.scan(step, key, length=3)[1]


def looped(key):
    def step(state):
        return state[0] + 1, state[1] + noise(jax.random.fold_in(key, state[0]))

    return lax.while_loop(lambda state: state[0] < 2, step, (0, jnp.zeros(SIZE)))[1]


def gradient(key, wrap=lambda function: function):
    return jax.grad(wrap(lambda scale: jnp.sin(scale * noise(key)).sum()))(jnp.ones(SIZE))


def mapped(key):
    return jax.vmap(noise)(jax.random.split(key, 3))


# Each way to draw from a key, and how many draws it makes.
WAYS = {
    "eager": (noise, 1),
    "jit": (jax.jit(noise), 1),
    "scan": (scanned, 3),
    "vmap": (mapped, 3),
    "vmap in jit": (jax.jit(mapped), 3),
    "while_loop": (looped, 2),
    "cond": (lambda key: lax.cond(jnp.ones(()) > 0, noise, lambda key: -noise(key), key), 1),
    "grad": (gradient, 1),
    "checkpoint": (jax.jit(lambda key: gradient(key, jax.checkpoint)), 1),
    "gamma": (jax.jit(lambda key: jax.random.gamma(key, 2.0, (SIZE,))), 1),
    "taken before the session": (TAKEN_EARLY, 1),
}


def line_of(trial, chain):
    return trial.find("chain", chain)["sites"][0]["text"].strip()


def at_end(percentile):
    return {"each_value": percentile}


@pytest.mark.parametrize("way", WAYS)
def test_a_draw_is_reported_unchanged_and_can_be_replaced(record, way):
    draw_from, count = WAYS[way]

    def render():
        key = jax.random.key(7)
        return draw_from(key).tobytes()

    unwatched, plain = render(), record(render)
    assert plain.result == unwatched and not plain.unseen()
    assert len({draw["state"] for draw in plain.draws()}) == len(plain.draws()) == count
    for draw in plain.draws():
        assert (draw["stream"]["name"], draw["stream"]["seed"]) == ("JAX key", 7)
        assert line_of(plain, draw["stream"]["chain"]) == "key = jax.random.key(7)"
    one, again, other = (
        record(render, interventions=plain.interventions(salt=salt)) for salt in (1, 1, 2)
    )
    assert plain.result != one.result == again.result != other.result
    assert record(render).result == unwatched


@pytest.mark.parametrize(
    "make",
    [
        lambda: jax.random.PRNGKey(7),
        lambda: jax.random.key(7, impl="rbg"),
        lambda: np.array([7, 0], np.uint32),
        lambda: jax.jit(jax.random.key)(7),
    ],
)
def test_every_kind_of_key_is_watched(record, make):
    def render():
        return WAYS["jit"][0](make()).tobytes()

    unwatched, plain = render(), record(render)
    assert [draw["values"] for draw in plain.draws()] == [SIZE]
    assert unwatched == plain.result != record(render, interventions=plain.interventions()).result


def test_a_replaced_draw_leaves_the_later_ones_as_they_were(record):
    def render():
        return np.asarray(scanned(jax.random.key(7)))

    plain = record(render)
    altered = record(render, interventions=plain.interventions()[:1])
    assert (altered.result == plain.result).all(axis=1).tolist() == [False, True, True]


def test_a_key_that_a_loop_reuses_begins_like_streams_which_stay_alike(record):
    def render():
        key = jax.random.key(7)
        return np.asarray(lax.scan(lambda *_: (None, noise(key)), None, length=2)[1])

    plain = record(render)
    first, second = plain.draws()
    assert first["state"] == second["state"] and first["stream"]["id"] != second["stream"]["id"]
    altered = record(render, interventions=plain.interventions(basis="state")).result
    assert (altered[0] == altered[1]).all() and (altered != plain.result).any()


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey])
def test_a_constant_and_a_seed_that_equals_it_each_keep_their_line(record, make):
    advance = jax.jit(lambda key: jax.random.split(key)[1])

    def render(seed):
        constant = make(0)
        seeded = make(seed)
        (_, constant), seeded = jax.random.split(constant), jax.random.split(seeded)[1]
        return [WAYS["jit"][0](key) for key in [advance(seeded), advance(constant)]]

    def streams(seed):
        draws = record(functools.partial(render, seed)).draws()
        return [(draw["stream"]["id"], draw["stream"]["chain"]) for draw in draws]

    equal, apart = map(streams, (0, 1))
    assert equal == apart and equal[0][1] != equal[1][1]


def test_the_calls_of_one_function_in_compiled_code_are_told_apart_in_any_order(record):
    large = jax.jit(lambda key: jax.random.normal(key, (256, 256)).sum())
    run = jax.jit(lambda keys: sum(large(key) for key in keys))

    def states(_):
        draws = record(lambda: run(jax.random.split(jax.random.key(7), 12))).draws()
        return {draw["stream"]["id"]: draw["state"] for draw in draws}

    first, *others = map(states, range(5))
    assert len(first) == 12 and all(other == first for other in others)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_a_choice_is_sent_to_both_ends_of_its_range(record, wrap):
    @wrap
    def choose(key, chance):
        first, second = jax.random.split(key)
        return jax.random.randint(first, (), 0, 50), jax.random.bernoulli(second, chance)

    def render():
        return [value.item() for value in choose(jax.random.key(7), 0.01)]

    plain = record(render)
    low, high = (record(render, interventions=plain.interventions(at_end(it))) for it in (0, 100))
    assert (low.result[0], high.result[0]) == (0, 49)
    assert low.result[1] != high.result[1] and not low.unseen()


def test_a_traced_choice_of_several_values_is_said_to_have_rare_ones_untried(record):
    draw = jax.jit(lambda key: jax.random.uniform(key, (4,)))

    def render():
        return draw(jax.random.key(7)).min().item()

    low = record(render, interventions=record(render).interventions(at_end(0)))
    assert low.result < 0.01 and low.unseen() == ["jax"]


def test_an_initialiser_draws_weights_which_are_bare_unless_it_suits_only_a_layer(record):
    def fates(initialiser):
        trial = record(lambda: initialiser(jax.random.key(0), (4, 4)))
        assert (len(trial.draws("weights")), trial.draws()) == (1, [])
        return [event["fate"] for event in trial.events("parameter")]

    assert fates(jax.nn.initializers.lecun_normal()) == []
    assert fates(jax.nn.initializers.normal()) == ["bare"]


def exported(function):
    return jax.export.export(jax.jit(function))(jax.random.PRNGKey(0))


@pytest.mark.parametrize(
    ("prepare", "what"),
    [
        (lambda: lambda _: lax.rng_uniform(0.0, 1.0, (2,)), "JAX's rng_uniform"),
        (lambda: lambda key: lax.rng_bit_generator(jnp.tile(key, 2), (2,)), "rng_bit_generator"),
        (lambda: exported(noise).call, "the generator in an exported JAX program"),
        (lambda: jax.jit(noise).lower(jax.random.PRNGKey(0)).compile(), "compiled already"),
    ],
)
def test_a_generator_that_cannot_be_varied_is_unseen_and_cannot_be_trusted(record, prepare, what):
    run = prepare()
    event = record(lambda: run(jax.random.PRNGKey(0)), **ATTACHED).one("unseen")
    assert what in event["what"] and event["name"] is None
    assert not record(
        lambda: exported(jnp.negative).call(jnp.ones(2, "uint32")), **ATTACHED
    ).unseen()


def test_a_program_that_is_exported_in_a_trial_has_no_mark(record):
    assert "callback" not in record(lambda: exported(noise)).result.mlir_module()


def test_nothing_of_a_trial_stays_in_the_users_own_process(record):
    @jax.jit
    def render():
        with jax.ensure_compile_time_eval():
            constant = noise(jax.random.key(1))
        return constant + noise(jax.random.key(2))

    before = render().tobytes()
    plain = record(render, **ATTACHED)
    altered = record(render, interventions=plain.interventions(), **ATTACHED)
    assert len(plain.draws()) == 2 and altered.result.tobytes() != before
    assert "callback" not in render.lower().as_text() and render().tobytes() == before


def test_a_trial_with_other_values_adds_nothing_to_the_persistent_cache(new_trial, write, tmp_path):
    write("render.py", "import jax\njax.jit(lambda x: x + 1)(1.0)")
    variables = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    unseeded = {"values": {"from": "key", "salt": 1, "pick": "any"}}
    cache = tmp_path / "cache"
    new_trial(unseeded=unseeded).run("render.py", JAX_COMPILATION_CACHE_DIR=str(cache), **variables)
    assert not any(cache.iterdir())
    new_trial().run("render.py", JAX_COMPILATION_CACHE_DIR=str(cache), **variables)
    assert any(cache.iterdir())


def test_keras_draws_weights_for_its_layers_and_noise_from_its_generators(record, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    keras = importlib.import_module("keras")

    def render():
        keras.layers.Dense(3).build((1, 3))
        generator = keras.random.SeedGenerator(1337)
        for seed in (generator, generator, 7):
            keras.random.normal((SIZE,), seed=seed)

    trial = record(render)
    assert [draw["op"] for draw in trial.draws("weights")] == ["randint", "uniform"]
    assert [draw["stream"]["seed"] for draw in trial.draws()] == [1337, 1337, 7]
    assert "SeedGenerator(1337)" in line_of(trial, trial.draws()[1]["stream"]["chain"])


def test_a_sound_renderer_with_random_weights_takes_three_renders(check):
    checked = check("with_flax.py", "sound", call=True)
    assert (checked["verdict"], checked.code, len(checked["trials"])) == ("seed-sensitive", 0, 3)
    assert all(finding["level"] == "note" for finding in checked["findings"])


def test_a_renderer_whose_weights_are_loaded_is_deterministic_with_no_trust(check):
    checked = check("with_jax.py", "noiseless", call=True)
    assert (checked["verdict"], checked.code) == ("deterministic", 0)


def related_lines(checked):
    [finding] = checked["findings"]
    return [other["site"]["text"].strip() for other in finding["related"]]


def test_a_constant_key_ignores_the_seed_and_its_line_is_shown(check):
    checked = check("with_jax.py", "constant_key", call=True)
    assert checked["verdict"] == "seed-ignored"
    assert related_lines(checked) == ["key = jax.random.PRNGKey(0)"]


def test_a_key_that_is_used_twice_is_reported_at_its_second_use(check):
    checked = check("with_jax.py", "reused_key")
    assert checked.lines("repeated-noise") == ["    second = jax.random.normal(key, SHAPE)"]
    assert related_lines(checked) == ["first = jax.random.normal(key, SHAPE)"]


def test_a_key_from_entropy_leaks_at_its_line(check):
    checked = check("with_jax.py", "key_from_entropy", call=True)
    [line] = checked.lines("unseeded-draw")
    assert checked["verdict"] == "seed-leaky" and "os.urandom" in line
