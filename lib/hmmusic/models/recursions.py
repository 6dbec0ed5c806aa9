"""Forward, backward, Viterbi and the posteriors, as the chapters derive them.

Each takes a (frames, states) matrix of log densities and knows nothing about Gaussians.
They work in the log domain, so any transition may be zero.

Alpha and beta are the same recursion, `arrivals`, run in opposite directions.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_array, as_plain
from ..errors import InputError
from .engine.chains import best_scores, less_best, scaled_arrivals, scaled_scores, widened_logs
from .engine.compiling import inlined, kernel
from .engine.pairs import sources_of
from .parameters import as_probabilities


def forward(log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike) -> np.ndarray:
    """log p(frames up to t, state j at t), as (frames, states).

    The log-sum-exp of the last row is the sequence's log-likelihood.

    >>> log_b = np.log([[0.9, 0.2], [0.1, 0.8]])
    >>> np.exp(forward(log_b, [1, 0], [[0.5, 0.5], [0, 1]])).round(3)
    array([[0.9  , 0.   ],
           [0.045, 0.36 ]])
    """
    return log_alpha(*checked_chain(log_b, start, transitions))


def backward(log_b: ArrayLike, transitions: ArrayLike) -> np.ndarray:
    """log p(frames after t | state i at t), as (frames, states)."""
    return log_beta(*checked_chain(log_b, None, transitions))


def posteriors(
    log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike
) -> tuple[np.ndarray, np.ndarray, float]:
    """The E step of Baum-Welch for one sequence of (frames, states) log densities.

    Returns gamma, p(state j at t | all frames), as (frames, states); xi summed over time, the
    expected number of each transition, as (states, states); and the log-likelihood.
    """
    gamma, xi, score = log_gamma(*checked_chain(log_b, start, transitions))
    return np.exp(gamma), xi, score


def viterbi(log_b: ArrayLike, start: ArrayLike, transitions: ArrayLike) -> tuple[float, np.ndarray]:
    """The best path's log probability together with the frames, and that path, (frames,).

    >>> viterbi(np.log([[0.9, 0.2], [0.1, 0.8]]), [1, 0], [[0.5, 0.5], [0, 1]])[1]
    array([0, 1])
    """
    return best_path(*checked_chain(log_b, start, transitions))


def checked_chain(
    log_b: ArrayLike, start: ArrayLike | None, transitions: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three arrays, in the form that all the functions below take."""
    b = as_plain(as_array("log_b", log_b))
    a = as_probabilities("transitions", transitions)
    # `backward` has no start, and nothing reads what stands in for it.
    pi = np.empty(len(a)) if start is None else as_probabilities("start", start)
    if b.ndim != 2 or not b.size or pi.shape != b.shape[1:] or a.shape != 2 * pi.shape:
        raise InputError(
            "expected the shapes (frames, states), (states,) and (states, states), "
            f"not {b.shape}, {pi.shape} and {a.shape}"
            + ": transpose log_b with .T"
            * (b.ndim == 2 and len(b) == len(a) != b.shape[1])
        )
    if not b.item(b.argmax()) < np.inf:
        raise InputError(
            "the log densities hold NaN or +inf: give a missing frame 0 in every state, "
            "and floor a variance that is zero"
        )
    return b, pi, a


def log_alpha(log_b: np.ndarray, start: np.ndarray, a: np.ndarray) -> np.ndarray:
    """alpha_t(j) = b_j(x_t) times the sum over i of alpha_t-1(i) a_ij."""
    alpha = arrivals(log_b, start, a, backward=False)
    alpha += log_b
    return alpha


def log_beta(log_b: np.ndarray, start: np.ndarray, a: np.ndarray) -> np.ndarray:
    """beta_t(i) = the sum over j of a_ij b_j(x_t+1) beta_t+1(j), and 1 at the last frame."""
    return arrivals(log_b, start, a.T.copy(), backward=True)


def log_gamma(
    log_b: np.ndarray, start: np.ndarray, a: np.ndarray, count: bool = True
) -> tuple[np.ndarray, Any, float]:
    """`posteriors`, with gamma as its logarithm. Without `count`, xi is None."""
    # Taking out each frame's best density changes no posterior, and keeps the logarithms small.
    log_b, best = less_best(log_b)
    alpha, beta = log_alpha(log_b, start, a), log_beta(log_b, start, a)
    total = _possible(np.logaddexp.reduce(alpha[-1]))
    beta -= total
    xi = _xi(alpha[:-1], a, log_b[1:] + beta[1:]) if count else None
    return np.add(alpha, beta, out=beta), xi, float(total + best.sum())


def _xi(alpha: np.ndarray, a: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """xi_t(i, j) = alpha_t(i) a_ij b_j(x_t+1) beta_t+1(j) / p(frames), summed over t.

    `alpha` is the logarithm of what stands before a_ij, and `ahead` of all that stands after it.
    """
    before, scale = less_best(alpha)
    after = ahead + scale[:, None]
    if after.max(initial=0) < 300:  # nothing overflows, so the sum is a product of matrices
        return a * (np.exp(before).T @ np.exp(after))
    xi = np.zeros(a.shape)
    for i, targets in enumerate(a > 0):
        terms = before[:, [i]] + np.log(a[i, targets]) + after[:, targets]
        xi[i, targets] = np.exp(terms).sum(axis=0)
    return xi


def best_path(log_b: np.ndarray, start: np.ndarray, a: np.ndarray) -> tuple[float, np.ndarray]:
    """`viterbi` for checked arrays."""
    score, path = _viterbi(log_b, start, a)
    return _possible(score), path


def arrivals(log_b: np.ndarray, start: np.ndarray, a: np.ndarray, backward: bool) -> np.ndarray:
    """log p(earlier frames, state j at t), as (frames, states).

    Going `backward`, the later frames count as earlier, and 1 stands in for every start.
    """
    # The engine is quicker, since it takes no logarithms, and it says when they are needed.
    exact, quick = scaled_arrivals(log_b, start, a, backward)
    return quick if exact else _arrivals(log_b, start, a, backward)


def sequence_scores(
    log_b: np.ndarray, rows: Any, lengths: Any, start: Any, a: np.ndarray, method: str
) -> np.ndarray:
    """The total score of each of several sequences, which are joined end to end.

    With `rows`, frame t has the log densities ``log_b[rows[t]]``, so a symbol needs only one row.
    """
    lengths, order = np.asarray(lengths), np.arange(len(log_b)) if rows is None else rows
    if method == "viterbi":
        scores = np.full(len(lengths), np.nan)
    else:
        scores = scaled_scores(log_b, order, lengths, start, a)
    if math.isnan(scores.item(scores.argmax())):
        log_b = log_b if rows is None else log_b.take(rows, axis=0)
        _fill_scores(scores, log_b, lengths, start, a, method == "viterbi")
    return scores


def _possible(score: float) -> float:
    if score == -np.inf:
        raise InputError(
            "the sequence is impossible under this model, since every path meets a probability "
            "of zero: fit with a pseudocount, or allow more starts and transitions"
        )
    return score


@inlined
def _log_sum(terms: np.ndarray, count: int) -> float:
    """log(sum(exp(terms[:count]))), with the largest term taken out so that nothing underflows."""
    best, parts = -np.inf, 0.0
    for i in range(count):
        best = max(best, terms[i])
    for i in range(count):
        if terms[i] >= best - 40:  # any less is lost in rounding
            parts += 1 if terms[i] == best else np.exp(terms[i] - best)
    return best if parts == 1 else best + np.log(parts)


@kernel
def _arrivals(log_b: np.ndarray, start: np.ndarray, a: np.ndarray, backward: bool) -> np.ndarray:
    frames, states = log_b.shape
    log_a, sources = widened_logs(a), sources_of(a[None], np.zeros(1, np.intp))
    arrive, paths = np.empty((frames, states)), np.empty(states)
    first, stop, step = (frames - 1, -1, -1) if backward else (0, frames, 1)
    for j in range(states):
        arrive[first, j] = 0 if backward else np.log(start[j])
    for t in range(first + step, stop, step):
        for j in range(states):
            for n in range(sources[j, 0]):  # only the states that can lead to j
                i = sources[j, n + 1]
                paths[n] = arrive[t - step, i] + log_b[t - step, i] + log_a[i, j]
            arrive[t, j] = _log_sum(paths, sources[j, 0])
    return arrive


@kernel
def _viterbi(log_b: np.ndarray, start: np.ndarray, a: np.ndarray) -> tuple[float, np.ndarray]:
    log_a = widened_logs(a)
    # delta[t, j] is log_b[t, j] plus the max over i of delta[t - 1, i] + log_a[i, j].
    delta, path, j = best_scores(log_b, start, log_a), np.empty(len(log_b), np.int64), 0
    for i in range(len(a)):
        j = i if delta[-1, i] > delta[-1, j] else j
    for t in range(len(path) - 1, 0, -1):  # go back, each time to the first state that gave delta
        path[t], i = j, 0
        while delta[t - 1, i] + log_a[i, j] + log_b[t, j] < delta[t, j]:
            i += 1
        j = i
    path[0] = j
    return delta[-1, path[-1]], path


@kernel
def _fill_scores(scores: Any, log_b: Any, lengths: Any, start: Any, a: Any, best: bool) -> None:
    """Work out, in logarithms, those `scores` that are NaN."""
    for n in range(len(lengths)):
        piece, log_b = log_b[: lengths[n]], log_b[lengths[n] :]
        if best:
            scores[n] = _viterbi(piece, start, a)[0]
        elif np.isnan(scores[n]):
            last = _arrivals(piece, start, a, np.bool_(False))[-1]
            for j in range(len(last)):
                last[j] += piece[-1, j]
            scores[n] = _log_sum(last, len(last))
