"""One sequence at a time, with neighbouring states in the lanes."""

import math
from typing import Any

import numpy as np

from .compiling import inlined, kernel, part
from .lanes import BYTES, exp, full, load, log, maximum, store, total, where_less

LANES = BYTES // 8
# The lanes' exp stops at 1e-87. A share above this limit is still exact to the last digit.
_LEAST_SHARE = 1e-30


@kernel
def less_best(log_b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row less its largest value, and those values. NumPy is slow on such short rows."""
    behind, best = np.empty(log_b.shape), np.empty(len(log_b))
    _take_out_best(log_b, behind.ravel(), best)
    return behind, best


@inlined
def _take_out_best(log_b: np.ndarray, flat: np.ndarray, best: np.ndarray) -> None:
    frames, states = log_b.shape
    for t in range(frames):
        top = log_b[t, 0]
        for j in range(1, states):
            top = log_b[t, j] if log_b[t, j] > top else top
        best[t] = top = top if top > -np.inf else 0.0
        for j in range(states):
            flat[t * states + j] = log_b[t, j] - top


@part
def _widened(a: np.ndarray) -> np.ndarray:
    """A square matrix, filled out with zeros to an even number of rows and to whole lanes."""
    wide = np.zeros((len(a) + len(a) % 2, -(-len(a) // LANES) * LANES))
    for i in range(len(a)):
        for j in range(len(a)):
            wide[i, j] = a[i, j]
    return wide


@part
def widened_logs(a: np.ndarray) -> np.ndarray:
    """The logarithms of a square matrix of probabilities, filled out with log 0."""
    wide = _widened(a)
    for i in range(len(wide)):
        for j in range(0, len(a), LANES):
            p = load(wide, (i, j))
            # The lanes' log cannot take subnormal numbers, so those are scaled up first.
            tiny = where_less(p, full(a, 1e-300), log(p * 1e100) - math.log(1e100), log(p))
            store(wide, (i, j), where_less(full(a, 0), p, tiny, full(a, -np.inf)))
    return wide


@part
def best_scores(log_b: np.ndarray, start: np.ndarray, log_a: np.ndarray) -> np.ndarray:
    """Viterbi's delta, the score of the best path to each state at each frame: (frames, states).

    `log_a` is from `widened_logs`.
    """
    frames, states = log_b.shape
    # Lanes that reach past the last state spill into later rows, or into room left at the end.
    b, delta = np.zeros((frames + LANES, states)), np.empty((frames + LANES, states))
    latest, flat, padded = np.zeros((2, log_a.shape[1])), log_b.ravel(), b.ravel()
    for k in range(len(flat)):
        padded[k] = flat[k]
    for j in range(states):
        delta[0, j] = latest[0, j] = math.log(start[j]) + b[0, j]
    for t in range(1, frames):
        old = ~t & 1
        for j in range(0, states, LANES):
            one = two = full(b, -np.inf)
            for i in range(0, states, 2):  # two states go together, to keep the processor busy
                one = maximum(one, load(log_a, (i, j)) + latest[old, i])
                two = maximum(two, load(log_a, (i + 1, j)) + latest[old, i + 1])
            best = maximum(one, two) + load(b, (t, j))
            store(latest, (t & 1, j), best)
            store(delta, (t, j), best)
    return delta[:frames]


@kernel
def scaled_scores(log_b: np.ndarray, rows: Any, lengths: Any, start: Any, a: Any) -> np.ndarray:
    """The log-likelihood of each of some joined sequences, or NaN where logarithms are needed.

    Frame t has the log densities ``log_b[rows[t]]``.
    """
    return _sweep(log_b, rows, lengths, start, a, np.int64(0))[0]


@kernel
def scaled_arrivals(log_b: np.ndarray, start: Any, a: Any, backward: bool) -> tuple[bool, Any]:
    """Whether `recursions.arrivals` can do without logarithms and, if so, its answer."""
    frames, states = log_b.shape
    rows, lengths, first = np.empty(frames, np.int64), np.empty(1, np.int64), np.empty(states)
    lengths[0], out = frames, np.empty((frames, states))
    for t in range(frames):
        rows[t] = frames - 1 - t if backward else t
    for j in range(states):
        first[j] = 1 if backward else start[j]
    scores, arrived, scales = _sweep(log_b, rows, lengths, first, a, frames)
    if math.isnan(scores[0]):
        return False, out
    for k in range(states, frames * states, LANES):
        store(arrived, (k,), log(load(arrived, (k,))))
    for j in range(states):
        out[rows[0], j] = math.log(first[j])
    for t in range(1, frames):
        own, target = arrived[t * states : (t + 1) * states], out[rows[t]]
        for j in range(states):
            target[j] = own[j] + scales[t]
    return True, out


@part
def _sweep(log_b: np.ndarray, rows: Any, lengths: Any, start: Any, a: Any, kept: int) -> Any:
    """The forward recursion on probabilities, which are scaled up whenever they grow small.

    Returns `scaled_scores`. If the frames are `kept`, it also gives what arrived in each state at
    each step, and the logarithm of that step's scale.

    One scale for all states would forget a state that falls far behind. If any does, the
    sequence's score is NaN, and it is left to the recursion in logarithms.
    """
    states, wide = len(a), _widened(a)
    b, best = np.zeros(log_b.size + LANES), np.empty(len(log_b))
    _take_out_best(log_b, b, best)
    for k in range(0, log_b.size, LANES):
        store(b, (k,), exp(load(b, (k,))))
    # Lanes that reach past the last state spill into the next row, or into room left at the end.
    arrived, scales = np.empty(kept * states + LANES), np.empty(kept)
    alpha, unused = np.zeros((2, wide.shape[1])), np.zeros(wide.shape[1])
    for j in range(states, len(unused)):
        unused[j] = 1
    scores, end = np.empty(len(lengths)), 0
    for n in range(len(lengths)):
        first, end, whole, before, shortfall = end, end + lengths[n], 0.0, 1.0, full(b, 0)
        for j in range(states):
            alpha[first & 1, j] = start[j] * b[rows[first] * states + j]
            whole += alpha[first & 1, j]
        scale = best[rows[first]]
        for t in range(first + 1, end):
            old, row, parts = ~t & 1, rows[t], full(b, 0)
            if whole < _LEAST_SHARE * before:
                break
            if whole < 1e-100:
                for j in range(0, states, LANES):
                    store(alpha, (old, j), load(alpha, (old, j)) * (1 / whole))
                scale, whole = scale + math.log(whole), 1.0
            for j in range(0, states, LANES):
                one = two = full(b, 0)
                for i in range(0, states, 2):
                    one += load(wide, (i, j)) * alpha[old, i]
                    two += load(wide, (i + 1, j)) * alpha[old, i + 1]
                arrive = one + two
                new = arrive * load(b, (row * states + j,))
                store(alpha, (t & 1, j), new)
                parts += new
                shortfall = maximum(shortfall, _LEAST_SHARE * whole - arrive - load(unused, (j,)))
                if kept:
                    store(arrived, (t * states + j,), arrive)
            if kept:
                scales[t] = scale
            before, whole, scale = whole, total(parts), scale + best[row]
            if t == first + 1 and total(shortfall) > 0:  # a left-to-right model gets no further
                break
        exact = whole >= _LEAST_SHARE * before and total(shortfall) == 0
        scores[n] = scale + math.log(whole) if exact else np.nan
    return scores, arrived, scales
