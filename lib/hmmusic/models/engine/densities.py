"""The log density of frames under each state's mixture, for training and scoring alike.

Frames are held in *tiles*, (tiles, dimensions, lanes), so that one `load` fetches one dimension
of 16 or 32 neighbouring frames. The tiles' dtype sets the precision.

Numba settles a test of `ndim` when it compiles, so full covariances cost diagonal ones nothing.
"""

import math
from typing import Any

import numpy as np

from .compiling import inlined, kernel, part
from .lanes import BYTES, LOG_ZERO, exp, full, load, log, maximum, store, zeros


def spreads_of(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What `gaussian_table` takes: diagonal variances as they are, and for a full covariance the
    lower triangular matrix that makes its dimensions independent, with variance 1."""
    if variances.ndim == means.ndim:
        return variances
    return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(variances)))


def as_tiles(
    sequences: list[np.ndarray], centres: np.ndarray, dtype: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Tile each sequence, less its centre. Also returns each one's first tile and length, (n, 2).

    Measuring from a centre keeps a large constant in a dimension from using up the precision.
    """
    lanes = BYTES // np.dtype(dtype).itemsize
    lengths = np.array([len(x) for x in sequences])
    counts = -(-lengths // lanes)
    spans = np.column_stack([counts.cumsum() - counts, lengths])
    tiles = zeros((counts.sum(), centres.shape[1], lanes), np.dtype(dtype))
    for x, centre, (first, _) in zip(sequences, centres, spans, strict=True):
        _fill(tiles[first:], x, centre)
    return tiles, spans


@kernel
def _fill(tiles: np.ndarray, x: np.ndarray, centre: np.ndarray) -> None:
    lanes = tiles.shape[2]
    for k in range(-(-len(x) // lanes)):
        for d in range(x.shape[1]):
            for lane in range(min(lanes, len(x) - k * lanes)):
                tiles[k, d, lane] = x[k * lanes + lane, d] - centre[d]


@part
def new_tables(count: int, spreads: np.ndarray, dtype: Any) -> np.ndarray:
    """Room for `count` tables of a model with these `spreads`."""
    states, mix, dimensions = spreads.shape[:3]
    if spreads.ndim == 3:
        return np.empty((count, states * mix, 2 * dimensions + 1), dtype)
    return np.zeros((count, states * mix, dimensions + 1, dimensions + 1), dtype)


@inlined
def gaussian_table(
    weights: np.ndarray, means: np.ndarray, spreads: np.ndarray, centre: np.ndarray, table: Any
) -> None:
    """Write each log(weight * density) as c - sum((a x + b)^2), a form that does not cancel.

    A diagonal Gaussian has a row of `table`: each dimension's a and b, and then c. A full one has
    a square: the triangular matrix a, with b as the last column and c in the corner.
    """
    states, mix, dimensions = means.shape
    for j in range(states):
        for m in range(mix):
            g, c, volume = j * mix + m, max(math.log(weights[j, m]), LOG_ZERO), 1.0
            if spreads.ndim == 3:
                for d in range(dimensions):
                    table[g, 2 * d] = 1 / math.sqrt(2 * spreads[j, m, d])
                    table[g, 2 * d + 1] = table[g, 2 * d] * (centre[d] - means[j, m, d])
                    # Logarithms are slow, so the variances are multiplied for as long as is safe.
                    volume *= 2 * math.pi * spreads[j, m, d]
                    if d == dimensions - 1 or not 1e-100 < volume < 1e100:
                        c, volume = c - math.log(volume) / 2, 1.0
                table[g, 2 * dimensions] = c
            else:
                for d in range(dimensions):
                    table[g, d, dimensions] = 0
                    for e in range(d + 1):
                        table[g, d, e] = spreads[j, m, d, e] / math.sqrt(2)
                        table[g, d, dimensions] += table[g, d, e] * (centre[e] - means[j, m, e])
                    c += math.log(spreads[j, m, d, d] / math.sqrt(2 * math.pi))
                table[g, dimensions, dimensions] = c


@inlined
def recentre(table: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Copy a `gaussian_table` that measures frames from zero, to measure them from `centre`."""
    dimensions = len(centre)
    for g in range(len(table)):
        if table.ndim == 2:
            for d in range(dimensions):
                out[g, 2 * d] = table[g, 2 * d]
                out[g, 2 * d + 1] = table[g, 2 * d] * centre[d] + table[g, 2 * d + 1]
            out[g, 2 * dimensions] = table[g, 2 * dimensions]
        else:
            for d in range(dimensions):
                b = table[g, d, dimensions]
                for e in range(d + 1):
                    out[g, d, e] = table[g, d, e]
                    b += table[g, d, e] * centre[e]
                out[g, d, dimensions] = b
            out[g, dimensions, dimensions] = table[g, dimensions, dimensions]


@inlined
def gaussian(tiles: np.ndarray, k: int, table: np.ndarray, g: int) -> Any:
    """log(weight * density) of tile `k` under Gaussian `g`."""
    dimensions = tiles.shape[1]
    if table.ndim == 2:
        score = full(tiles, table[g, 2 * dimensions])
        for d in range(dimensions):
            z = load(tiles, (k, d, 0)) * table[g, 2 * d] + table[g, 2 * d + 1]
            score -= z * z
    else:
        score = full(tiles, table[g, dimensions, dimensions])
        for d in range(dimensions):
            z = full(tiles, table[g, d, dimensions])
            for e in range(d + 1):
                z += load(tiles, (k, e, 0)) * table[g, d, e]
            score -= z * z
    return score


@inlined
def gaussians(tiles: np.ndarray, k: int, table: np.ndarray, some: range, out: Any, at: int) -> Any:
    """Write `gaussian` to ``out[at, g]`` for `some` Gaussians, and return the largest."""
    best = full(tiles, -np.inf)
    for g in some:
        score = gaussian(tiles, k, table, g)
        store(out, (at, g, 0), score)
        best = maximum(best, score)
    return best


@inlined
def sum_exp(scores: np.ndarray, at: int, some: range, best: Any, keep: bool = False) -> Any:
    """The sum of exp(score - best) over `some` Gaussians. With `keep`, each replaces its score."""
    parts = full(scores, 0)
    for g in some:
        term = exp(load(scores, (at, g, 0)) - best)
        if keep:
            store(scores, (at, g, 0), term)
        parts += term
    return parts


@inlined
def log_mixture(tiles: np.ndarray, k: int, table: np.ndarray, j: int, mix: int, spare: Any) -> Any:
    """log b_j of tile `k`: the log-sum-exp over state `j`'s Gaussians."""
    if mix == 1:
        return gaussian(tiles, k, table, j)
    own = range(j * mix, (j + 1) * mix)
    best = gaussians(tiles, k, table, own, spare, 0)
    return best + log(sum_exp(spare, 0, own, best))


@kernel
def state_densities(
    x: np.ndarray, weights: np.ndarray, means: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """log b_j(x_t), as (frames, states)."""
    (frames, dimensions), (states, mix), lanes = x.shape, weights.shape, BYTES // 8
    centre, some = np.zeros(dimensions), range(0, frames, 1 + frames // 64)
    for t in some:
        for d in range(dimensions):
            centre[d] += x[t, d] / len(some)
    table, tile = new_tables(1, spreads, x.dtype)[0], np.zeros((1, dimensions, lanes))
    gaussian_table(weights, means, spreads, centre, table)
    spare, by_state = np.empty((1, states * mix, lanes)), np.empty((states, lanes))
    log_b = np.empty((frames, states))
    for first in range(0, frames, lanes):
        _fill(tile, x[first : first + lanes], centre)
        for j in range(states):
            store(by_state, (j, 0), log_mixture(tile, 0, table, j, mix, spare))
        for j in range(states):
            for lane in range(min(lanes, frames - first)):
                log_b[first + lane, j] = by_state[j, lane]
    return log_b
