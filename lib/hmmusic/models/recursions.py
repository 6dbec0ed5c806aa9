"""Forward, backward and Viterbi as the chapters on HMMs and Baum-Welch derive them.

Each takes a (frames, states) matrix of log densities and knows nothing about Gaussians.
They work in the log domain, so any transition may be zero.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .lanes import kernel


def forward(log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike) -> np.ndarray:
    """log p(frames up to t, state j at t), as (frames, states).

    The log-sum-exp of the last row is the sequence's log-likelihood.

    >>> log_b = np.log([[0.9, 0.2], [0.1, 0.8]])
    >>> np.exp(forward(log_b, [1, 0], [[0.5, 0.5], [0, 1]])).round(3)
    array([[0.9  , 0.   ],
           [0.045, 0.36 ]])
    """
    log_b, log_start, log_a = _logs(log_b, start, transitions)
    return _arrivals(log_b, log_start, log_a) + log_b


def backward(log_b: ArrayLike, transitions: ArrayLike) -> np.ndarray:
    """log p(frames after t | state i at t), as (frames, states)."""
    log_b, anywhere, log_a = _logs(log_b, np.ones(np.shape(transitions)[:1]), transitions)
    # It is the forward recursion with time, and so every transition, reversed.
    return _arrivals(log_b[::-1].copy(), anywhere, log_a.T.copy())[::-1].copy()


def viterbi(log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike) -> tuple[float, np.ndarray]:
    """The best path's log probability together with the frames, and that path, (frames,).

    >>> viterbi(np.log([[0.9, 0.2], [0.1, 0.8]]), [1, 0], [[0.5, 0.5], [0, 1]])[1]
    array([0, 1])
    """
    return _viterbi(*_logs(log_b, start, transitions))


def _logs(
    log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    b, pi, a = (np.array(array, float, order="C") for array in (log_b, start, transitions))
    if b.ndim != 2 or not b.size or pi.shape != b.shape[1:] or a.shape != 2 * pi.shape:
        raise InputError(
            "expected the shapes (frames, states), (states,) and (states, states), "
            f"not {b.shape}, {pi.shape} and {a.shape}"
        )
    if not (pi.min() >= 0 and a.min() >= 0):
        raise InputError("start and transitions are probabilities, not their logarithms")
    with np.errstate(divide="ignore"):
        return b, np.log(pi), np.log(a)


@kernel
def _arrivals(log_b: np.ndarray, log_start: np.ndarray, log_a: np.ndarray) -> np.ndarray:
    """log p(frames before t, state j at t)."""
    frames, states = log_b.shape
    arrive = np.full((frames, states), -np.inf)
    for j in range(states):
        arrive[0, j] = log_start[j]
    for t in range(frames - 1):
        for j in range(states):
            for i in range(states):
                path = arrive[t, i] + log_b[t, i] + log_a[i, j]
                if path > -np.inf:
                    arrive[t + 1, j] = np.logaddexp(arrive[t + 1, j], path)
    return arrive


@kernel
def _viterbi(
    log_b: np.ndarray, log_start: np.ndarray, log_a: np.ndarray
) -> tuple[float, np.ndarray]:
    frames, states = log_b.shape
    delta = np.full((frames, states), -np.inf)
    came_from = np.zeros((frames, states), np.int64)
    for j in range(states):
        delta[0, j] = log_start[j] + log_b[0, j]
    for t in range(1, frames):
        for j in range(states):
            for i in range(states):
                score = delta[t - 1, i] + log_a[i, j] + log_b[t, j]
                if score > delta[t, j]:
                    delta[t, j], came_from[t, j] = score, i
    path = np.empty(frames, np.int64)
    path[-1] = np.argmax(delta[-1])
    for t in range(frames - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return delta[-1, path[-1]], path
