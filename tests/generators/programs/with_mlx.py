"""Small MLX renderers. `python with_mlx.py NAME SEED FOLDER` saves the frames of one."""

import functools
import sys
import time

import mlx.core as mx
import mlx.nn as nn

SHAPE = (2, 24, 24)
with_state = functools.partial(mx.compile, inputs=mx.random.state, outputs=mx.random.state)


@with_state
def step_with_state(frames):
    return frames + mx.random.normal(SHAPE)


@mx.compile
def step_with_key(frames, key):
    return frames + mx.random.normal(SHAPE, key=key)


@mx.compile
def frozen_step(frames):
    return frames + mx.random.gumbel(SHAPE)


def ramp():
    return mx.arange(2 * 24 * 24, dtype=mx.float32).reshape(SHAPE)


def sound(seed):
    mx.random.seed(seed)
    frames = step_with_state(step_with_state(mx.random.normal(SHAPE)))
    keys = mx.random.split(mx.random.key(seed + 1), 4)
    for key in keys[:2]:
        frames = step_with_key(frames, key)
    return frames + mx.vmap(lambda key: mx.random.normal(SHAPE[1:], key=key))(keys[2:])


def noiseless(seed):
    return nn.relu(ramp())


def seedless():
    return mx.random.normal(SHAPE)


def constant_key(seed):
    _, key = mx.random.split(mx.random.key(0))
    return step_with_key(ramp(), key)


def key_used_twice(seed):
    key = mx.random.key(seed)
    first = mx.random.normal(SHAPE, key=key)
    return first + mx.random.normal(SHAPE, key=key)


def unseeded_state(seed):
    return step_with_state(mx.random.normal(SHAPE, key=mx.random.key(seed)))


def frozen_in_a_warm_up(seed):
    mx.eval(frozen_step(ramp()))
    mx.random.seed(seed)
    return frozen_step(ramp())


def dropout_left_on(seed):
    return nn.Dropout(0.5)(mx.random.normal(SHAPE, key=mx.random.key(seed)))


def zero_means_the_time(seed):
    layer = nn.Linear(24, 24, bias=False)
    layer.update({"weight": mx.eye(24)})

    def latents(seed):
        seed = seed or int(time.time())
        mx.random.seed(seed)
        frames = mx.random.normal(SHAPE)
        for _ in range(2):
            frames = layer(frames) + mx.random.normal(SHAPE)
            yield frames

    return list(latents(seed))[-1]


if __name__ == "__main__":
    name, seed, folder = sys.argv[1:]
    render = globals()[name]
    mx.save(f"{folder}/frames.npy", render() if render is seedless else render(int(seed)))
