"""Forward-backward at training speed: state posteriors and expected transition counts.

Both versions take log densities as (states, frames), padded with at least `PADDING` finite columns,
and overwrite them with the posteriors. Both add to `counts` and return the log-likelihood.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from .lanes import BYTES, LOG_ZERO, exp, full, kernel, load, maximum, store, total
from .recursions import _logs

LANES = BYTES // 8
PADDING = LANES + 1


def posteriors(
    log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike
) -> tuple[np.ndarray, np.ndarray, float]:
    """The E step of Baum-Welch for one sequence of (frames, states) log densities.

    Returns p(state j at t | all frames) as (frames, states), the expected number of each
    transition as (states, states), and the log-likelihood.
    """
    log_b, log_start, log_a = _logs(log_b, start, transitions)
    gamma = np.pad(np.maximum(log_b, LOG_ZERO), ((0, PADDING), (0, 0))).T.copy()
    counts = np.zeros_like(log_a)
    score = smooth(gamma, len(log_b), np.exp(log_start), np.exp(log_a), counts)
    return gamma.T[: len(log_b)], counts, score


@kernel
def smooth(
    b: np.ndarray, frames: int, start: np.ndarray, a: np.ndarray, counts: np.ndarray
) -> float:
    """Choose the fastest recursion that is exact for these transitions."""
    states, score = len(start), 0.0
    for j in range(states):
        b[j, 0] += max(math.log(start[j]), LOG_ZERO)
        for t in range(frames, frames + PADDING):
            b[j, t] = 0
    if states == 1:
        for t in range(0, frames, LANES):
            score += total(load(b, (0, t)))
            store(b, (0, t), full(b, 1))
        counts[0, 0] += frames - 1
    elif a.min() > 1e-30:
        score = _one_scale(b, frames, a, counts)
    else:
        score = _own_scales(b, frames, a, counts)
    for j in range(states):
        for t in range(frames, frames + PADDING):
            b[j, t] = 0
    return score


@kernel
def _one_scale(b: np.ndarray, frames: int, a: np.ndarray, counts: np.ndarray) -> float:
    """The classical scaled recursion, with one scale for all the states of a frame.

    It forgets a state that falls far behind. That is harmless only if every transition is
    allowed, for then the leading state refills it at the next frame.
    """
    states, score = len(a), 0.0
    for t in range(0, frames, LANES):
        best = load(b, (0, t))
        for j in range(1, states):
            best = maximum(best, load(b, (j, t)))
        for j in range(states):
            store(b, (j, t), exp(load(b, (j, t)) - best))
        score += total(best)

    # Forward and backward share a loop: each has to wait for its own last step, not the other's.
    width = -(-states // LANES) * LANES
    rows, columns = np.zeros((states, width)), np.zeros((states, width))
    for i in range(states):
        for j in range(states):
            rows[i, j] = columns[j, i] = a[i, j]
    size = (states, frames + PADDING)
    alpha, onward = np.empty(size), np.empty(size)  # onward is b * beta
    carried = np.ones((2, width))
    for t in range(frames):
        score += _step(b, t, rows, carried, 0, alpha)
        _step(b, frames - 1 - t, columns, carried, 1, onward)
    remaining = 0.0
    for j in range(states):
        remaining += alpha[j, frames - 1]
        for t in range(frames, frames + PADDING):
            alpha[j, t], onward[j, t] = 1, 1e-100

    pairs, evidence = np.zeros((states, states, LANES)), 0.0
    for t in range(1, frames, LANES):
        whole = full(b, 0)
        for j in range(states):
            arrive = full(b, 0)
            for i in range(states):
                arrive += load(alpha, (i, t - 1)) * a[i, j]
            store(b, (j, t), arrive)
            whole += arrive * load(onward, (j, t))
        inside = load(_STAIRS, (max(0, LANES - (frames - t)),)) / whole
        for j in range(states):
            ahead = load(onward, (j, t)) * inside
            store(b, (j, t), load(b, (j, t)) * ahead)
            for i in range(states):
                store(pairs, (i, j, 0), load(pairs, (i, j, 0)) + load(alpha, (i, t - 1)) * ahead)
    for i in range(states):
        evidence += onward[i, 0]
    for i in range(states):
        b[i, 0] = onward[i, 0] / evidence
        for j in range(states):
            counts[i, j] += total(load(pairs, (i, j, 0))) * a[i, j]
    return score + math.log(remaining)


_STAIRS = np.repeat([1.0, 0.0], LANES)  # a load from here masks the frames past the end


@kernel
def _step(
    b: np.ndarray, t: int, a: np.ndarray, carried: np.ndarray, row: int, out: np.ndarray
) -> float:
    """out[:, t] = carried * b[:, t]; carried = out[:, t] @ a. Returns the log of any rescaling."""
    states, mass, shrunk = len(a), 0.0, 0.0
    for i in range(states):
        out[i, t] = carried[row, i] * b[i, t]
        mass += out[i, t]
    if mass < 1e-50:
        shrunk = math.log(mass)
        for i in range(states):
            out[i, t] /= mass
    for j in range(0, states, LANES):
        arrive = full(a, 0)
        for i in range(states):
            arrive += load(a, (i, j)) * out[i, t]
        store(carried, (row, j), arrive)
    return shrunk


@kernel
def _own_scales(b: np.ndarray, frames: int, a: np.ndarray, counts: np.ndarray) -> float:
    """A recursion that forgets no state, for models in which a transition is zero.

    alpha is held as ``factor * exp(level)``, with a level for each state: the log domain, less
    its logarithms. The forward pass notes what share of each alpha came along each edge, and the
    backward pass hands the posteriors back along the edges in those shares.
    """
    states = len(a)
    edges = [(i, j, math.log(a[i, j])) for j in range(states) for i in range(states) if a[i, j]]
    level, factor, best, mass = b[:, 0].copy(), np.ones(states), np.empty(states), np.empty(states)
    shares = np.empty((frames, len(edges)))
    for t in range(1, frames):
        for j in range(states):
            best[j], mass[j] = 2 * LOG_ZERO, 1e-300
        for i, j, log_a in edges:
            best[j] = max(best[j], level[i] + log_a)
        for e, (i, j, log_a) in enumerate(edges):
            behind = level[i] + log_a - best[j]
            shares[t, e] = factor[i] * (math.exp(behind) if behind else 1.0)
            mass[j] += shares[t, e]
        for e, (_, j, _) in enumerate(edges):
            shares[t, e] /= mass[j]
        for j in range(states):
            level[j], factor[j] = best[j] + b[j, t], mass[j]
            if mass[j] > 1e20:
                level[j], factor[j] = level[j] + math.log(mass[j]), 1.0
    top, whole = level.max(), 0.0
    for j in range(states):
        mass[j] = factor[j] * math.exp(level[j] - top)
        whole += mass[j]
    for j in range(states):
        b[j, frames - 1] = mass[j] / whole
    for t in range(frames - 1, 0, -1):
        for i in range(states):
            b[i, t - 1] = 0
        for e, (i, j, _) in enumerate(edges):
            flow = b[j, t] * shares[t, e]
            counts[i, j] += flow
            b[i, t - 1] += flow
    return top + math.log(whole)
