"""Renderers on JAX. Each takes the seed, or runs as `NAME SEED OUT`."""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np

SHAPE = (2, 16, 16, 3)


@jax.jit
def denoise(key, picture):
    def step(picture, key):
        return 0.5 * jnp.tanh(picture) + 0.7 * jax.random.normal(key, SHAPE), None

    return jax.lax.scan(step, picture, jax.random.split(key, 3))[0]


def frames(picture):
    return np.asarray(jax.nn.sigmoid(picture))


def noiseless(seed):
    weights = jax.nn.initializers.lecun_normal()(jax.random.key(0), (3, 3))
    weights = weights.at[:].set(np.eye(3))
    return frames(jax.jit(jnp.sin)(np.arange(np.prod(SHAPE)).reshape(SHAPE) @ weights))


def constant_key(seed):
    key = jax.random.PRNGKey(0)
    return frames(denoise(key, jnp.zeros(SHAPE)))


def reused_key(seed):
    key = jax.random.key(seed)
    first = jax.random.normal(key, SHAPE)
    second = jax.random.normal(key, SHAPE)
    return frames(first + jnp.tanh(second))


def key_from_entropy(seed):
    key = jax.random.key(int.from_bytes(os.urandom(4), "little"))
    return frames(denoise(key, jax.random.normal(jax.random.key(seed), SHAPE)))


if __name__ == "__main__":
    name, seed, out = sys.argv[1:]
    np.save(f"{out}/frames.npy", globals()[name](int(seed)))
