"""Where EM begins: k-means, or equal parts of each sequence for a left-to-right model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .emissions import as_tiles
from .lanes import BYTES, full, inlined, kernel, load, store, where_less
from .parameters import Parameters, as_sequences

LLOYD_STEPS = 10


def initial_parameters(
    sequences: ArrayLike | Sequence[Any],
    states: int,
    mix: int = 1,
    *,
    topology: str = "ergodic",
    seed: int = 0,
) -> Parameters:
    """A model for EM to start from. Its variances may be 0: EM applies the floor.

    An ergodic model takes ``states * mix`` k-means clusters, sorted by their first dimension and
    dealt to the states in runs. Its transition rows are equal, so it starts as the very GMM that
    the same seed gives. A left-to-right model gives each state an equal part of every sequence.
    """
    data = as_sequences(sequences)
    for name, count in (("states", states), ("mix", mix)):
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")
    rng = np.random.default_rng(seed)
    if topology == "ergodic":
        sizes, means, variances = _clusters(data, states * mix, rng, "the model")
        start = sizes.reshape(states, mix).sum(axis=1) / sizes.sum()
        transitions = np.tile(start, (states, 1))
    elif topology == "left-to-right":
        # A sequence shorter than the model fills its first states with a frame each.
        cuts = [np.array_split(x, states) for x in data]
        parts = [
            _clusters([cut[j] for cut in cuts], mix, rng, f"state {j} of a left-to-right model")
            for j in range(states)
        ]
        sizes, means, variances = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        leave = min(0.5, len(data) * states / sizes.sum())
        transitions = (1 - leave) * np.eye(states) + leave * np.eye(states, k=1)
        start, transitions[-1, -1] = np.eye(states)[0], 1
    else:
        raise InputError(f"topology must be 'ergodic' or 'left-to-right', not {topology!r}")
    sizes, shape = sizes.reshape(states, mix), (states, mix, -1)
    weights = sizes / sizes.sum(axis=1, keepdims=True)
    return Parameters(start, transitions, weights, means.reshape(shape), variances.reshape(shape))


def _clusters(
    pieces: list[np.ndarray], count: int, rng: np.random.Generator, owner: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The size, mean and variance of `count` clusters, in order of their first dimension."""
    x = np.concatenate(pieces, dtype=float)
    if len(x) < count:
        raise InputError(f"too few frames: {owner} has {count} Gaussians but gets {len(x)} frames")
    origin = x[0].copy()
    x -= origin
    labels = np.zeros(len(x) + BYTES)  # floats, to travel in lanes; padded for the last tile
    if count > 1:
        tiles, _ = as_tiles([x], np.zeros((1, x.shape[1])), np.float64)
        _kmeans(x, tiles, count, rng, labels)
    sizes, sums = _cluster_sums(x, labels, count)
    sizes = np.maximum(sizes, 1e-6)  # repeated frames can leave a cluster empty
    means = sums / sizes[:, None]
    x *= x
    variances = np.maximum(_cluster_sums(x, labels, count)[1] / sizes[:, None] - means**2, 0)
    order = np.argsort(means[:, 0], kind="stable")
    return sizes[order], means[order] + origin, variances[order]


@kernel
def _kmeans(
    x: np.ndarray, tiles: np.ndarray, count: int, rng: np.random.Generator, labels: np.ndarray
) -> None:
    """Label each frame: k-means++ seeding, then Lloyd's steps."""
    centres = np.empty((count, x.shape[1]))
    nearest = np.full(tiles.shape[0] * tiles.shape[2], np.inf)
    pick = int(rng.random() * len(x))
    for c in range(count):
        for d in range(x.shape[1]):
            centres[c, d] = x[pick, d]
        _assign(tiles, centres, c, c + 1, nearest, labels)
        # Draw a frame in proportion to its squared distance, by rejection. A draw from the
        # running sum would move with the last bits of every frame, and so between machines.
        farthest = 0.0
        for t in range(len(x)):
            farthest = max(farthest, nearest[t])
        while farthest > 0:
            pick = int(rng.random() * len(x))
            if rng.random() * farthest < nearest[pick]:
                break
    for _ in range(LLOYD_STEPS):
        sizes, sums = _cluster_sums(x, labels, count)
        for c in range(count):
            for d in range(x.shape[1]):
                centres[c, d] = sums[c, d] / sizes[c] if sizes[c] else centres[c, d]
        nearest.fill(np.inf)
        _assign(tiles, centres, 0, count, nearest, labels)


@inlined
def _assign(
    tiles: np.ndarray, centres: np.ndarray, first: int, stop: int, nearest: Any, labels: Any
) -> None:
    """Give each frame to the closest of ``centres[first:stop]``, if that beats `nearest`."""
    for k in range(len(tiles)):
        at = (k * tiles.shape[2],)
        least, label = load(nearest, at), load(labels, at)
        for c in range(first, stop):
            distance = full(tiles, 0)
            for d in range(tiles.shape[1]):
                gap = load(tiles, (k, d, 0)) - centres[c, d]
                distance += gap * gap
            label = where_less(distance, least, full(tiles, c), label)
            least = where_less(distance, least, distance, least)
        store(nearest, at, least)
        store(labels, at, label)


@kernel
def _cluster_sums(x: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    sizes, sums = np.zeros(count), np.zeros((count, x.shape[1]))
    for t in range(len(x)):
        c = int(labels[t])
        sizes[c] += 1
        for d in range(x.shape[1]):
            sums[c, d] += x[t, d]
    return sizes, sums
