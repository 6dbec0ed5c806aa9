"""Forward-backward at training speed: state posteriors and expected transition counts.

A recursion waits on its own last step, so neighbouring frames cannot share a vector. Instead the
sequences are joined end to end and *dealt* into 16 runs, one for each lane. A run that begins in
the middle of a sequence starts from a guess. It is then swept again from where the run before it
ended, until the new values meet the old. An ergodic model soon forgets its start, so they usually
meet within a hundred frames. If they never do, 16 sweeps carry the truth through all 16 lanes.

The backward pass hands each frame's posteriors back to the frame before, in proportion to where
the forward probability came from. That gives the textbook's gamma without its beta.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, kernel, part
from .lanes import BYTES, LOG_ZERO, exp, full, load, log, maximum, store, total, zeros

LANES = BYTES // 8
# Each place in a tile has two marks, of 0 or 1. REAL is 1 for a frame and 0 for padding.
# FOLLOWS is 1 if the frame continues a sequence, and 0 if it begins one.
REAL, FOLLOWS = 0, 1


class _Trellis(NamedTuple):
    """The working arrays of one batch.

    In `filtered`, `level` and `gamma`, tile k has row k + 1. Row 0 holds what each lane takes over
    from the lane before it. A model is *sparse* if a transition is zero or nearly so, and
    otherwise *dense*.
    """

    b: np.ndarray  # the densities
    filtered: np.ndarray  # p(state | frames so far)
    level: np.ndarray  # the logarithm of `filtered`, which only a sparse model needs
    # For a dense model, p(state | earlier frames). For a sparse one there is a row for each edge,
    # with the share of its target state's probability that came along it.
    came: np.ndarray
    gamma: np.ndarray  # p(state | all frames)
    score: np.ndarray  # log p(frame | earlier frames)
    marks: np.ndarray
    a: np.ndarray  # the transitions
    a_t: np.ndarray  # their transpose
    log_a: np.ndarray
    # A sparse model's allowed transitions, as (to, from), sorted. It is empty for a dense model.
    edges: np.ndarray


@kernel
def expected_states(
    log_b: np.ndarray, rows: np.ndarray, lengths: np.ndarray, start: np.ndarray, a: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """`posteriors` for many sequences, joined end to end, whose frame t has ``log_b[rows[t]]``.

    Returns sums: of gamma over the frames of each row, and over first frames; of xi; and of the
    log-likelihoods. If a sequence is impossible, the last is minus infinity.
    """
    states, done, score = len(start), 0, 0.0
    gamma, first, counts = np.zeros(log_b.shape), np.zeros(states), np.zeros(a.shape)
    for n in range(0, len(lengths), 4 * LANES):
        batch = lengths[n : n + 4 * LANES]
        frames = batch.sum()
        tiles, place = -(-frames // LANES), 0
        b, marks = np.zeros((tiles, states, LANES)), np.zeros((tiles, 2, LANES))
        for k in range(tiles):
            for lane, t in enumerate(range(k, frames, tiles)):
                marks[k, REAL, lane] = marks[k, FOLLOWS, lane] = 1
                for j in range(states):
                    b[k, j, lane] = max(log_b[rows[done + t], j], LOG_ZERO)
        for length in batch:
            marks[place % tiles, FOLLOWS, place // tiles], place = 0, place + length
        score += smooth(b, marks, start, a, counts)
        for k in range(tiles):
            for lane, t in enumerate(range(k, frames, tiles)):
                row, begins = rows[done + t], not marks[k, FOLLOWS, lane]
                for j in range(states):
                    if log_b[row, j] > -np.inf:  # the lanes' exp never quite reaches zero
                        gamma[row, j] += b[k, j, lane]
                        if begins:
                            first[j] += b[k, j, lane]
        done += frames
    return gamma, first, counts, score if score > LOG_ZERO / 2 else -np.inf


def deal(sequences: list[np.ndarray], centre: np.ndarray) -> tuple[np.ndarray, ...]:
    """Deal the sequences, less `centre`, into lanes: a batch of 16 sequences at a time.

    Returns tiles (tiles, dimensions, 16), their marks (tiles, 2, 16), and the batches' bounds.
    """
    batches = [sequences[i : i + LANES] for i in range(0, len(sequences), LANES)]
    bounds = np.cumsum([0, *(-(-sum(map(len, batch)) // LANES) for batch in batches)])
    tiles, marks = (zeros((bounds[-1], n, LANES), np.dtype(float)) for n in (len(centre), 2))
    for batch, first, stop in zip(batches, bounds, bounds[1:], strict=False):
        place = 0
        for x in batch:
            _deal(x, centre, place, tiles[first:stop], marks[first:stop])
            place += len(x)
    return tiles, marks, bounds


@kernel
def _deal(x: np.ndarray, centre: np.ndarray, place: int, tiles: Any, marks: Any) -> None:
    lane, k = divmod(place, len(tiles))
    for t in range(len(x)):
        for d in range(x.shape[1]):
            tiles[k, d, lane] = x[t, d] - centre[d]
        marks[k, REAL, lane], marks[k, FOLLOWS, lane] = 1, t > 0
        k, lane = (k + 1, lane) if k + 1 < len(tiles) else (0, lane + 1)


@part
def smooth(b: Any, marks: Any, start: np.ndarray, a: np.ndarray, counts: np.ndarray) -> float:
    """Turn one batch's log densities `b` into posteriors, in place, and add to `counts`.

    Returns the batch's log-likelihood.
    """
    tiles, states, _ = b.shape
    score = full(b, 0)
    if states == 1:
        steps = full(b, 0)
        for k in range(tiles):
            score += load(b, (k, 0, 0)) * load(marks, (k, REAL, 0))
            store(b, (k, 0, 0), load(marks, (k, REAL, 0)))
            steps += load(marks, (k, FOLLOWS, 0))
        counts[0, 0] += total(steps)
        return total(score)

    # One scale for all states forgets a state that falls far behind. That is harmless if the
    # leader can refill it at the next frame. Otherwise the model is sparse and needs logarithms.
    sparse = a.min() < 1e-30
    edges, count = np.empty((states * states, 2), np.int64), 0
    a_t, log_a, log_start = np.empty_like(a), np.empty_like(a), np.empty(states)
    for j in range(states):
        log_start[j] = max(math.log(start[j]), LOG_ZERO)
        for i in range(states):
            a_t[j, i], log_a[i, j] = a[i, j], max(math.log(a[i, j]), LOG_ZERO)
            if sparse and (a[i, j] > 0 or i == j):
                edges[count, 0], edges[count, 1], count = j, i, count + 1
    size = (tiles + 1) * states * LANES
    # The working arrays are cut from one block, since one allocation is cheaper than five.
    work = np.empty(3 * size + tiles * (max(count, states) + 1) * LANES)
    rows = work[: 3 * size].reshape(3, tiles + 1, states, LANES)
    came = work[3 * size + tiles * LANES :].reshape(tiles, max(count, states), LANES)
    each = work[3 * size : 3 * size + tiles * LANES].reshape(tiles, LANES)
    w = _Trellis(b, rows[0], rows[1], came, rows[2], each, marks, a, a_t, log_a, edges[:count])

    for k in range(tiles):  # fold the start into each first frame, and take out the largest density
        best, begins = full(b, LOG_ZERO), 1 - load(marks, (k, FOLLOWS, 0))
        for j in range(states):
            best = maximum(best, load(b, (k, j, 0)) + begins * log_start[j])
        for j in range(states):
            behind = load(b, (k, j, 0)) + begins * log_start[j] - best
            store(b, (k, j, 0), behind if sparse else exp(behind))
        score += best * load(marks, (k, REAL, 0))
    for j in range(states):
        store(w.filtered, (0, j, 0), full(b, 1))
        store(w.level, (0, j, 0), full(b, 0))
    for backward in (False, True):
        for j in range(states * backward):
            store(w.gamma, (tiles, j, 0), load(w.filtered, (tiles, j, 0)))
        rows_of = w.gamma if backward else w.level if sparse else w.filtered
        _settle(w, rows_of, backward, np.empty((states, LANES)))

    for first in range(0, tiles, 16):  # blocks that stay in the processor's cache
        _count(w, range(first, min(first + 16, tiles)), counts)
    for k in range(tiles):
        score += load(w.score, (k, 0)) * load(marks, (k, REAL, 0))
        for j in range(states):
            store(b, (k, j, 0), load(w.gamma, (k + 1, j, 0)) * load(marks, (k, REAL, 0)))
    return total(score)


@inlined
def _settle(w: _Trellis, rows: np.ndarray, backward: bool, old: np.ndarray) -> None:
    """Sweep in one direction until each lane begins exactly where its neighbour ends."""
    tiles, states, _ = w.b.shape
    first, last = (tiles, 0) if backward else (0, tiles)
    for sweep in range(LANES):
        for n in range(tiles):
            k = tiles - 1 - n if backward else n
            row, compare = k + 1 - backward, sweep > 0 and n % 8 == 7
            for j in range(states * compare):
                store(old, (j, 0), load(rows, (row, j, 0)))
            if backward:
                _hand_back(w, k)
            else:
                _filter(w, k)
            if compare:
                change = full(old, 0)
                for j in range(states):
                    new = load(rows, (row, j, 0))
                    gap = (new - load(old, (j, 0))) / (new + 1 if backward else new - 1e-300)
                    change += gap * gap
                if total(change) < 1e-26:
                    break
        moved = False
        for lane in range(1, LANES):
            source, target = (lane, lane - 1) if backward else (lane - 1, lane)
            for j in range(states if w.marks[0, FOLLOWS, lane] else 0):
                moved |= rows[first, j, target] != rows[last, j, source]
                rows[first, j, target] = rows[last, j, source]
        if not moved:
            return


@inlined
def _filter(w: _Trellis, k: int) -> None:
    """The forward step into tile k."""
    states, follows = len(w.a), load(w.marks, (k, FOLLOWS, 0))
    whole, best, e = full(w.b, 0), full(w.b, -np.inf), 0
    if len(w.edges):
        for j in range(states):
            top, parts, first = full(w.b, LOG_ZERO), full(w.b, 0), e
            while e < len(w.edges) and w.edges[e, 0] == j:
                path = load(w.level, (k, w.edges[e, 1], 0)) + w.log_a[w.edges[e, 1], j]
                store(w.came, (k, e, 0), path)
                top, e = maximum(top, path), e + 1
            for edge in range(first, e):
                term = exp(load(w.came, (k, edge, 0)) - top)
                store(w.came, (k, edge, 0), term)
                parts += term
            scale = follows / parts
            for edge in range(first, e):
                store(w.came, (k, edge, 0), load(w.came, (k, edge, 0)) * scale)
            level = (top + log(parts)) * follows + load(w.b, (k, j, 0))
            store(w.level, (k + 1, j, 0), level)
            best = maximum(best, level)
        for j in range(states):
            store(w.level, (k + 1, j, 0), load(w.level, (k + 1, j, 0)) - best)
            store(w.filtered, (k + 1, j, 0), exp(load(w.level, (k + 1, j, 0))))
            whole += load(w.filtered, (k + 1, j, 0))
    else:
        _product(w.a_t, w.filtered, w.came, k)
        for j in range(states):
            arrive = load(w.came, (k, j, 0)) * follows + (1 - follows)
            store(w.filtered, (k + 1, j, 0), arrive * load(w.b, (k, j, 0)))
            whole += arrive * load(w.b, (k, j, 0))
    scale = 1 / whole
    for j in range(states):
        store(w.filtered, (k + 1, j, 0), load(w.filtered, (k + 1, j, 0)) * scale)
    step = log(whole)
    if len(w.edges):
        step += best
        for j in range(states):
            store(w.level, (k + 1, j, 0), load(w.level, (k + 1, j, 0)) - (step - best))
    store(w.score, (k, 0), step)


@inlined
def _hand_back(w: _Trellis, k: int) -> None:
    """The backward step out of tile k. A sequence's last frame keeps its filtered probabilities."""
    states, follows = len(w.a), load(w.marks, (k, FOLLOWS, 0))
    if len(w.edges):
        for i in range(states):
            store(w.gamma, (k, i, 0), load(w.filtered, (k, i, 0)) * (1 - follows))
        for e in range(len(w.edges)):
            flow = load(w.gamma, (k + 1, w.edges[e, 0], 0)) * load(w.came, (k, e, 0))
            store(w.gamma, (k, w.edges[e, 1], 0), load(w.gamma, (k, w.edges[e, 1], 0)) + flow)
    else:
        for j in range(states):  # the densities are done with, so their place holds this ratio
            store(w.b, (k, j, 0), load(w.gamma, (k + 1, j, 0)) * follows / load(w.came, (k, j, 0)))
        _product(w.a, w.b, w.gamma, k)
        for i in range(states):
            onward = load(w.gamma, (k, i, 0)) + (1 - follows)
            store(w.gamma, (k, i, 0), load(w.filtered, (k, i, 0)) * onward)


@inlined
def _product(matrix: np.ndarray, source: np.ndarray, target: np.ndarray, k: int) -> None:
    """``target[k] = matrix @ source[k]``. Two rows go together, to keep the processor busy."""
    for i in range(0, len(matrix), 2):
        other, one, two = min(i + 1, len(matrix) - 1), full(source, 0), full(source, 0)
        for j in range(len(matrix)):
            x = load(source, (k, j, 0))
            one, two = one + x * matrix[i, j], two + x * matrix[other, j]
        store(target, (k, i, 0), one)
        store(target, (k, other, 0), two)


@inlined
def _count(w: _Trellis, block: range, counts: np.ndarray) -> None:
    """Add what flowed back along each edge, in these tiles."""
    for e in range(len(w.edges)):
        j, i, flow = w.edges[e, 0], w.edges[e, 1], full(w.b, 0)
        for k in block:
            flow += load(w.gamma, (k + 1, j, 0)) * load(w.came, (k, e, 0))
        counts[i, j] += total(flow) * (w.a[i, j] > 0)
    for i in range(0 if len(w.edges) else len(w.a)):
        for j in range(len(w.a)):
            flow = full(w.b, 0)
            for k in block:
                flow += load(w.filtered, (k, i, 0)) * load(w.b, (k, j, 0))
            counts[i, j] += total(flow) * w.a[i, j]
