"""Expectation-maximisation: Baum-Welch, which for a model with one state is EM for a GMM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .emissions import as_tiles, gaussian_table, mixture
from .initial import initial_parameters
from .lanes import full, kernel, load, store, total
from .parameters import Fitting, Parameters, as_sequences, checked
from .posteriors import LANES, smooth

_BLOCK = 16  # tiles whose sums are taken together, few enough to stay in the processor's cache
_EMPTY = 1e-10  # frames: a Gaussian or state with fewer keeps the parameters that it has


class _Sums(NamedTuple):
    """Expected sums over all frames. The moments are measured from the data's centre."""

    first: np.ndarray  # (states,): the posteriors of each sequence's first frame
    counts: np.ndarray  # (states, states): transitions
    mass: np.ndarray  # (states, mix): frames
    linear: np.ndarray  # (states, mix, dimensions): x
    square: np.ndarray  # (states, mix, dimensions): x^2


def fit_parameters(
    sequences: ArrayLike | Sequence[Any],
    states: int,
    mix: int = 1,
    *,
    topology: str = "ergodic",
    seed: int = 0,
    fitting: Fitting | None = None,
) -> Parameters:
    """What `fit_hmm` and `fit_gmm` do, as bare arrays: bulk work has no use for PyTorch."""
    model = initial_parameters(sequences, states, mix, topology=topology, seed=seed)
    return train(sequences, model, fitting)[0]


def train(
    sequences: ArrayLike | Sequence[Any], model: Parameters, fitting: Fitting | None = None
) -> tuple[Parameters, np.ndarray]:
    """Run EM from `model`. Transitions and starts that are zero stay zero.

    Returns the new model, and the log-likelihood a frame of the model that each step began with.
    """
    fitting = fitting or Fitting()
    data = as_sequences(sequences, np.shape(model.means)[-1])
    frames = sum(map(len, data))
    centre = sum(np.einsum("td->d", x, dtype=float) for x in data) / frames
    tiles, spans = as_tiles(data, np.tile(centre, (len(data), 1)), np.float64)
    floor = fitting.floor * np.einsum("kdt,kdt->d", tiles, tiles) / frames + 1e-6
    model = checked(model._replace(variances=np.maximum(model.variances, floor)))
    if len(model.start) == 1:  # the frames of a GMM are independent, so they can go in blocks
        size = _BLOCK * LANES
        blocks = [(k + t // LANES, min(size, n - t)) for k, n in spans for t in range(0, n, size)]
        spans = np.array(blocks)
    occupancy, pseudocount = fitting.start == "occupancy", float(fitting.pseudocount)
    history: list[float] = []
    for _ in range(fitting.max_iter):
        score, sums = _expect(tiles, spans, model, centre)
        _maximise(sums, model, centre, floor, pseudocount, occupancy)
        history.append(score / frames)
        if fitting.tol and len(history) > 1 and history[-1] - history[-2] < fitting.tol:
            break
    return model, np.array(history)


@kernel
def _expect(
    tiles: np.ndarray, spans: np.ndarray, model: Parameters, centre: np.ndarray
) -> tuple[float, _Sums]:
    """The E step: the log-likelihood of all the sequences, and their expected sums."""
    states, mix, dimensions = shape = model.means.shape
    sums = _Sums(
        np.zeros(states),
        np.zeros((states, states)),
        np.zeros((states, mix)),
        np.zeros(shape),
        np.zeros(shape),
    )
    table = np.empty((states * mix, 2 * dimensions + 1))
    gaussian_table(model.weights, model.means, model.variances, centre, table)
    most = -(-spans[:, 1].max() // LANES)
    gamma = np.empty((states, most * LANES + 2 * LANES))  # log densities, then posteriors
    shares = np.empty((most if mix > 1 else 0, states * mix, LANES))
    parts, weight = np.empty((most, states, LANES)), np.empty((_BLOCK, LANES))
    score = 0.0
    for first, frames in spans:
        count = -(-frames // LANES)
        for k in range(count):
            for j in range(states):
                log_b, whole = mixture(tiles, first + k, table, j, mix, shares, k)
                store(gamma, (j, k * LANES), log_b)
                store(parts, (k, j, 0), whole)
        score += smooth(gamma, frames, model.start, model.transitions, sums.counts)
        for j in range(states):
            sums.first[j] += gamma[j, 0]
        for begin in range(0, count, _BLOCK):
            block = range(begin, min(begin + _BLOCK, count))
            for j in range(states):
                for k in block:
                    store(parts, (k, j, 0), load(gamma, (j, k * LANES)) / load(parts, (k, j, 0)))
                for m in range(mix):
                    for k in block:
                        share = load(shares, (k, j * mix + m, 0)) if mix > 1 else full(tiles, 1)
                        store(weight, (k - begin, 0), share * load(parts, (k, j, 0)))
                    _add_moments(tiles, first + begin, len(block), weight, sums, j, m)
    return score, sums


@kernel
def _add_moments(
    tiles: np.ndarray, first: int, count: int, weight: np.ndarray, sums: _Sums, j: int, m: int
) -> None:
    """Add `count` tiles, from `first` on, to the sums of state j's Gaussian m."""
    mass = full(tiles, 0)
    for k in range(count):
        mass += load(weight, (k, 0))
    sums.mass[j, m] += total(mass)
    for d in range(tiles.shape[1]):
        linear, square = full(tiles, 0), full(tiles, 0)
        for k in range(count):
            x = load(tiles, (first + k, d, 0))
            weighted = load(weight, (k, 0)) * x
            linear += weighted
            square += weighted * x
        sums.linear[j, m, d] += total(linear)
        sums.square[j, m, d] += total(square)


@kernel
def _maximise(
    sums: _Sums,
    model: Parameters,
    centre: np.ndarray,
    floor: np.ndarray,
    pseudocount: float,
    occupancy: bool,
) -> None:
    """The M step, in place."""
    states, mix, dimensions = model.means.shape
    for j in range(states):
        if occupancy:
            sums.first[j] = sums.mass[j].sum() + _EMPTY
        _reestimate(model.transitions[j], sums.counts[j], pseudocount)
        _reestimate(model.weights[j], sums.mass[j], 0.0)
        for m in range(mix):
            if sums.mass[j, m] > _EMPTY:
                for d in range(dimensions):
                    mean = sums.linear[j, m, d] / sums.mass[j, m]
                    variance = sums.square[j, m, d] / sums.mass[j, m] - mean * mean
                    model.means[j, m, d] = centre[d] + mean
                    model.variances[j, m, d] = max(variance, floor[d])
    _reestimate(model.start, sums.first, 0.0)


@kernel
def _reestimate(probabilities: np.ndarray, counts: np.ndarray, pseudocount: float) -> None:
    """Make `probabilities` proportional to `counts`, keeping its zeros."""
    whole = 0.0
    for i in range(len(counts)):
        whole += counts[i] + pseudocount if probabilities[i] else 0
    for i in range(len(counts)):
        if probabilities[i] and whole > _EMPTY:
            probabilities[i] = (counts[i] + pseudocount) / whole
