"""A sound renderer on Flax, whose layers keep the weights that a constant key gave them."""

import jax
import numpy as np
from flax import linen, nnx

SHAPE = (2, 16, 16, 3)


@jax.jit
def add_noise(key, picture):
    return picture + jax.random.normal(key, SHAPE)


def sound(seed):
    first, rest = jax.random.split(jax.random.key(seed))
    noise, layer = jax.random.normal(first, SHAPE), linen.Dense(3)
    hidden = layer.apply(layer.init(jax.random.key(0), noise), noise)
    picture = add_noise(rest, nnx.Linear(3, 3, rngs=nnx.Rngs(0))(hidden))
    return np.asarray(jax.nn.sigmoid(picture))
