"""Models from frames whose states are known: one M step, with counts for expected counts."""

from typing import Any

import numpy as np

from ..checks import as_integers
from ..errors import InputError
from .categorical import CategoricalParameters
from .em import new_chain
from .floor import centre_and_floor, floored
from .parameters import MAX_STATES, Fitting, Parameters


def count_gaussians(
    data: list[np.ndarray], labels: Any, full: bool, fitting: Fitting
) -> Parameters:
    """Each state takes the mean and the variances of its frames."""
    start, transitions, path = _count_chain(data, labels, fitting)
    x = np.concatenate(data, dtype=float)
    owned = [x[path == j] for j in range(len(start))]
    means = np.array([own.mean(axis=0) for own in owned])
    gaps = (own - mean for own, mean in zip(owned, means, strict=True))
    variances = np.array([(g.T @ g if full else (g * g).sum(axis=0)) / len(g) for g in gaps])
    variances = floored(variances, centre_and_floor(data, fitting.floor)[1], full)
    weights = np.ones((len(start), 1))
    return Parameters(start, transitions, weights, means[:, None], variances[:, None])


def count_symbols(
    data: list[np.ndarray], labels: Any, symbols: int, fitting: Fitting
) -> CategoricalParameters:
    """Each state emits a symbol as often as it was seen to."""
    start, transitions, path = _count_chain(data, labels, fitting)
    counts = np.full((len(start), symbols), float(fitting.pseudocount))
    np.add.at(counts, (path, np.concatenate(data)), 1)
    return CategoricalParameters(start, transitions, counts / counts.sum(axis=1, keepdims=True))


def _count_chain(data: list[np.ndarray], labels: Any, fitting: Fitting) -> tuple[np.ndarray, ...]:
    """The start, the transitions, and all the labels joined end to end."""
    paths = as_integers("labels", labels, MAX_STATES)
    if [len(path) for path in paths] != [len(x) for x in data]:
        raise InputError("each sequence needs its own list of labels, with one for every frame")
    occupancy = np.bincount(labelled := np.concatenate(paths))
    if not occupancy.all():
        raise InputError(
            f"no frame is labelled {occupancy.argmin()}: number the states from 0 with no gaps, "
            "as np.unique(labels, return_inverse=True) does"
        )
    states = len(occupancy)
    first = np.bincount([path[0] for path in paths], minlength=states).astype(float)
    moves = np.zeros((states, states))
    for path in paths:
        np.add.at(moves, (path[:-1], path[1:]), 1)
    even = np.full((states, states), 1 / states)  # what a state keeps if it is never left
    return *new_chain(even[0], even, first, moves, occupancy, fitting), labelled
