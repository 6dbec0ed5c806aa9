"""Expectation-maximisation: Baum-Welch, which for a model with one state is EM for a GMM."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_generator, as_sequences, check_count
from ..errors import InputError
from .engine.compiling import kernel
from .engine.smoothing import expected_states
from .engine.sums import EStep, Sums
from .floor import centre_and_floor, floored
from .initial import check_design, first_model
from .parameters import Fitting, Parameters, as_fitting, checked, stack
from .scoring import score_stack

Model = TypeVar("Model")
# A state or Gaussian that owns fewer frames than this keeps its parameters: there is nothing to
# estimate new ones from.
EMPTY = 1e-10


def fit_parameters(
    sequences: ArrayLike | Sequence[Any],
    states: int,
    mix: int = 1,
    *,
    topology: str = "ergodic",
    covariance: str = "diag",
    seed: int = 0,
    restarts: int = 1,
    fitting: Fitting | None = None,
    wide: bool = False,
) -> Parameters:
    """What `fit_hmm` and `fit_gmm` do, as bare arrays: bulk work has no use for PyTorch."""
    check_design(states, mix, topology, covariance)
    data, rng, rules = as_sequences(sequences, wide=wide), as_generator(seed), as_fitting(fitting)
    attempts = range(check_count("restarts", restarts))
    firsts = (first_model(data, states, mix, topology, covariance, rng, n) for n in attempts)
    fits = [_train(data, model, rules)[0] for model in firsts]
    if restarts == 1:
        return fits[0]
    return fits[np.argmax([len(x) for x in data] @ score_stack(data, stack(fits), "forward"))]


def train(
    sequences: ArrayLike | Sequence[Any], model: Parameters, fitting: Fitting | None = None
) -> tuple[Parameters, np.ndarray]:
    """Run EM from `model`. Transitions and starts that are zero stay zero.

    Returns the new model, and the log-likelihood a frame of the model that each step began with.
    """
    model = checked(model, singular=True)
    return _train(as_sequences(sequences, model.means.shape[-1]), model, as_fitting(fitting))


def _train(
    data: list[np.ndarray], model: Parameters, fitting: Fitting
) -> tuple[Parameters, np.ndarray]:
    centre, floor = centre_and_floor(data, fitting.floor)
    expect, frames = EStep(data, centre, model.variances.shape), sum(map(len, data))

    def step(model: Parameters) -> tuple[Parameters, float]:
        sums, score = expect(model)
        return maximise(model, sums, centre, floor, fitting), score / frames

    variances = floored(model.variances, floor, model.variances.ndim == 4)
    return climb(step, model._replace(variances=variances), fitting)


def climb(
    step: Callable[[Model], tuple[Model, float]], model: Model, fitting: Fitting
) -> tuple[Model, np.ndarray]:
    """Repeat `step`, which gives a better model and the old one's score, until it gains little."""
    history: list[float] = []
    for _ in range(fitting.max_iter):
        model, score = step(model)
        history.append(score)
        if fitting.tol and len(history) > 1 and history[-1] - history[-2] < fitting.tol:
            break
    return model, np.array(history)


def maximise(
    model: Parameters, sums: Sums, centre: np.ndarray, floor: np.ndarray, fitting: Fitting
) -> Parameters:
    """The M step: probabilities become shares of counts, and Gaussians take their frames' moments.

    The sums are measured from `centre`, so that a large mean does not swamp a small variance.
    """
    start, transitions, weights = model[:3]
    if len(start) > 1:
        occupancy = sums.mass.sum(axis=1)
        start, transitions = new_chain(
            start, transitions, sums.first, sums.moves, occupancy, fitting
        )
    if weights.shape[1] > 1:
        weights = shares(sums.mass, weights)

    mass = np.maximum(sums.mass, EMPTY)[..., None]
    mean, full = sums.linear / mass, sums.square.ndim == 4
    if full:
        variances = sums.square / mass[..., None] - mean[..., None] * mean[..., None, :]
    else:
        variances = sums.square / mass - mean * mean
    means, variances = centre + mean, floored(variances, floor, full)
    if np.count_nonzero(empty := sums.mass <= EMPTY):
        means[empty], variances[empty] = model.means[empty], model.variances[empty]
    return Parameters(start, transitions, weights, means, variances)


def new_chain(
    start: np.ndarray,
    transitions: np.ndarray,
    first: np.ndarray,
    moves: np.ndarray,
    occupancy: np.ndarray,
    fitting: Fitting,
) -> tuple[np.ndarray, np.ndarray]:
    """The M step for the start and the transitions, whatever the states emit."""
    begins = occupancy + EMPTY if fitting.start == "occupancy" else first
    start = shares(begins[None], start[None])[0]
    return start, shares(moves + fitting.pseudocount, transitions)


@kernel
def shares(counts: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Each row of `counts` divided by its sum, to replace the probabilities `old`.

    A probability of zero stays zero, and a row with no counts stays as it is.
    """
    new = np.empty(old.shape)
    for i in range(len(old)):
        total = 0.0
        for j in range(old.shape[1]):
            new[i, j] = counts[i, j] if old[i, j] > 0 else 0
            total += new[i, j]
        for j in range(old.shape[1]):
            new[i, j] = new[i, j] / total if total > EMPTY else old[i, j]
    return new


def chain_step(
    log_b: np.ndarray, rows: np.ndarray, lengths: np.ndarray, chain: Any, fitting: Fitting
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """All of an EM step but the emissions' M step, for sequences that are joined end to end.

    Frame t has the log densities ``log_b[rows[t]]``. Returns the new start and transitions, the
    posteriors summed over the frames of each row, and the log-likelihood a frame.
    """
    gamma, first, moves, score = expected_states(log_b, rows, lengths, *chain)
    if score == -np.inf:
        raise InputError(
            "a sequence is impossible under the model that EM starts from, since every path "
            "meets a probability of zero: begin with broader distributions"
        )
    start, a = new_chain(chain[0], chain[1], first, moves, np.einsum("tj->j", gamma), fitting)
    return start, a, gamma, score / len(rows)
