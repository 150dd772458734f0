"""Compares logits, and scores a text with them."""

import numpy as np

from library import Array


def distance(actual: Array, expected: Array) -> float:
    """The deviation of the difference over that of the expected logits. Unrelated ones are about 1.4 apart.

    A number that is added to a whole row changes no probability, and does not count.
    """
    return float(np.sqrt((actual - expected).var(axis=-1).mean() / expected.var(axis=-1).mean()))


def surprises(logits: Array, following: Array) -> Array:
    """The negative logarithm of the probability that each row gives to the token that follows it."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    totals = np.exp(shifted).sum(axis=1, dtype=np.float64)
    return np.asarray(np.log(totals) - shifted[np.arange(len(following)), following])
