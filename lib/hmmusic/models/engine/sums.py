"""The E step for mixtures of Gaussians: from frames and a model to expected sums."""

from typing import NamedTuple

import numpy as np

from .compiling import inlined, kernel
from .densities import gaussian, gaussian_table, gaussians, new_tables, spreads_of, sum_exp
from .lanes import full, load, log, store, total, zeros
from .smoothing import FOLLOWS, LANES, deal, smooth

_BLOCK = 16  # tiles whose sums are taken together, few enough to stay in the processor's cache


class Sums(NamedTuple):
    """Sums over all frames, in which a frame counts as much as its posterior."""

    first: np.ndarray  # (states,): sequences that begin in each state
    moves: np.ndarray  # (states, states): transitions
    mass: np.ndarray  # (states, mix): frames
    linear: np.ndarray  # (states, mix, dimensions): x - centre
    square: np.ndarray  # shaped like the variances: (x - centre) squared, or its outer product


class EStep:
    """Frames laid out once, for any number of E steps by models with variances of one `shape`."""

    def __init__(
        self, sequences: list[np.ndarray], centre: np.ndarray, shape: tuple[int, ...]
    ) -> None:
        states, mix = shape[:2]
        tiles, marks, bounds = deal(sequences, centre)
        if states == 1:  # a GMM's frames are independent, so they can go a block at a time
            bounds = np.append(np.arange(0, len(tiles), _BLOCK), len(tiles))
        most = np.diff(bounds).max()
        scratch = (zeros((most, n, LANES), tiles.dtype) for n in (states, states, states * mix))
        sizes = (states,), (states, states), shape[:2], shape[:3], shape
        self._sums = Sums(*(np.empty(size) for size in sizes))
        # Numba is slow to take a named tuple from Python, so the kernel gets plain ones.
        self._arrays = tiles, marks, bounds, centre, tuple(scratch), tuple(self._sums)

    def __call__(self, model: tuple[np.ndarray, ...]) -> tuple[Sums, float]:
        """The expected sums, which the next call overwrites, and the log-likelihood."""
        return self._sums, _expect(*self._arrays, *model[:4], spreads_of(model[4], model[3]))


@kernel
def _expect(
    tiles: np.ndarray,
    marks: np.ndarray,
    bounds: np.ndarray,
    centre: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    sums: tuple[np.ndarray, ...],
    start: np.ndarray,
    transitions: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
) -> float:
    states, mix = weights.shape
    begins, counts, mass, linear, square = sums
    for array in (begins, counts.ravel(), mass.ravel(), linear.ravel(), square.ravel()):
        array.fill(0)
    table = new_tables(1, spreads, tiles.dtype)[0]
    gaussian_table(weights, means, spreads, centre, table)
    gamma, wholes, parts = scratch  # gamma holds log densities until `smooth` has run
    weight, score = np.empty((_BLOCK, LANES)), 0.0
    for batch in range(len(bounds) - 1):
        first, count = bounds[batch], bounds[batch + 1] - bounds[batch]
        for k in range(count):
            for j in range(states):
                if mix == 1:
                    store(gamma, (k, j, 0), gaussian(tiles, first + k, table, j))
                else:
                    some = range(j * mix, (j + 1) * mix)
                    best = gaussians(tiles, first + k, table, some, parts, k)
                    whole = sum_exp(parts, k, some, best, True)
                    store(gamma, (k, j, 0), best + log(whole))
                    store(wholes, (k, j, 0), 1 / whole)
        own = marks[first : first + count]
        score += smooth(gamma[:count], own, start, transitions, counts)
        for begin in range(0, count, _BLOCK):
            block = range(begin, min(begin + _BLOCK, count))
            for j in range(states):
                begun = full(tiles, 0)
                for k in block:
                    begun += load(gamma, (k, j, 0)) * (1 - load(own, (k, FOLLOWS, 0)))
                begins[j] += total(begun)
                for m in range(mix):
                    for k in block:
                        share = load(gamma, (k, j, 0))
                        if mix > 1:
                            share *= load(parts, (k, j * mix + m, 0)) * load(wholes, (k, j, 0))
                        store(weight, (k - begin, 0), share)
                    _add_moments(
                        tiles, first + begin, len(block), weight, mass, linear, square, j, m
                    )
    return score


@inlined
def _add_moments(
    tiles: np.ndarray,
    first: int,
    count: int,
    weight: np.ndarray,
    mass: np.ndarray,
    linear: np.ndarray,
    square: np.ndarray,
    j: int,
    m: int,
) -> None:
    """Add `count` tiles, from `first` on, to the sums of state j's Gaussian m."""
    frames = full(tiles, 0)
    for k in range(count):
        frames += load(weight, (k, 0))
    mass[j, m] += total(frames)
    dimensions = tiles.shape[1]
    for d in range(0, dimensions, 2):  # two dimensions go together, to keep the processor busy
        e = min(d + 1, dimensions - 1)
        x_once = x_twice = y_once = y_twice = full(tiles, 0)
        for k in range(count):
            x, y = load(tiles, (first + k, d, 0)), load(tiles, (first + k, e, 0))
            wx, wy = load(weight, (k, 0)) * x, load(weight, (k, 0)) * y
            x_once, x_twice = x_once + wx, x_twice + wx * x
            y_once, y_twice = y_once + wy, y_twice + wy * y
        own = linear[j, m]
        own[d], own[e] = own[d] + total(x_once), own[e] + total(y_once)
        if square.ndim == 3:
            own = square[j, m]
            own[d], own[e] = own[d] + total(x_twice), own[e] + total(y_twice)
    if square.ndim == 4:
        for d in range(dimensions):
            for e in range(d + 1):
                twice = full(tiles, 0)
                for k in range(count):
                    x = load(tiles, (first + k, d, 0)) * load(tiles, (first + k, e, 0))
                    twice += load(weight, (k, 0)) * x
                square[j, m, d, e] = square[j, m, e, d] = square[j, m, d, e] + total(twice)


@kernel
def add_totals(x: np.ndarray, origin: np.ndarray, totals: np.ndarray) -> None:
    """Bring four rows up to date with `x`: the sums of x - origin and of its square, and the least
    and greatest x. NumPy is slow at these, because a frame has so few values."""
    linear, square, least, greatest = totals[0], totals[1], totals[2], totals[3]
    for t in range(len(x)):
        for d in range(x.shape[1]):
            gap = x[t, d] - origin[d]
            linear[d] += gap
            square[d] += gap * gap
            least[d], greatest[d] = min(least[d], x[t, d]), max(greatest[d], x[t, d])
