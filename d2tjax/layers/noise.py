"""Dropout whose mask follows from a row's seed and a position, whatever device holds the row.

The bits come from a hash that the compiler fuses into the operation that uses them. Drawing them
with `jax.random` takes longer on a CPU than the products of a small model do.
"""

import math
import zlib

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

Seeds = UInt32[Array, " B"] | None
"""One seed for each row in training; None switches all noise off."""


def _mix(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """The finaliser of MurmurHash3: each input bit flips half of the output bits."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def row_seeds(key: PRNGKeyArray, rows: Int[Array, " B"]) -> UInt32[Array, " B"]:
    return _mix(jax.random.bits(key) + rows.astype(jnp.uint32))


def _bits(
    seeds: UInt32[Array, " B"], purpose: str, counters: Int[Array, "#B ..."]
) -> UInt32[Array, "B ..."]:
    """Equal wherever seed, purpose and counter are."""
    start = _mix(seeds ^ jnp.uint32(zlib.crc32(purpose.encode())))
    start = start.reshape(-1, *[1] * (counters.ndim - 1))
    return _mix(start + counters.astype(jnp.uint32) * jnp.uint32(0x9E3779B9))


def chance(
    rate: float, seeds: UInt32[Array, " B"], purpose: str, counters: Int[Array, "#B ..."]
) -> Bool[Array, "B ..."]:
    """True with probability `rate`, which is below 1."""
    return _bits(seeds, purpose, counters) < jnp.uint32(rate * 2**32)


def uniform(seeds: UInt32[Array, " B"], purpose: str, count: int = 1) -> Float[Array, "B count"]:
    """In [0, 1)."""
    return (_bits(seeds, purpose, jnp.arange(count)[None]) >> 8) * 2.0**-24


class Dropout(nn.Module):
    rate: float

    def __call__(self, x: Float[Array, "B ..."], seeds: Seeds) -> Float[Array, "B ..."]:
        if seeds is None or self.rate == 0:
            return x
        counters = jnp.arange(math.prod(x.shape[1:])).reshape(1, *x.shape[1:])
        dropped = chance(self.rate, seeds, "/".join(self.path), counters)
        return jnp.where(dropped, 0, x * (1 / (1 - self.rate)))
