"""The five arrays that make a model: their meaning, their checks, and drawing from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..checks import as_array, as_generator, check_choice, check_count, check_number, extremes
from ..errors import InputError
from .engine.compiling import kernel

# Time and memory grow with the square of the states, so far larger models would never finish.
MAX_STATES, MAX_GAUSSIANS = 1_000, 10_000


class Parameters(NamedTuple):
    """An HMM whose states are mixtures of Gaussians. With one state it is a GMM."""

    start: np.ndarray  # (states,)
    transitions: np.ndarray  # (states, states); each row sums to 1
    weights: np.ndarray  # (states, mix); each row sums to 1
    means: np.ndarray  # (states, mix, dimensions)
    variances: np.ndarray  # like the means; if full, (states, mix, dimensions, dimensions)


@dataclass(frozen=True)
class Fitting:
    """How EM runs. The defaults are those of Flexer's study; Karpov's stops at 20 steps."""

    max_iter: int = 30
    """The most EM steps."""
    tol: float = 1e-4
    """Stop when a step gains less than this many nats a frame. 0 runs every step."""
    floor: float = 1e-3
    """No variance falls below `floor` times the data's variance in that dimension, plus 1e-6.
    For data whose variance is under 0.001, the 1e-6 becomes a millionth of that variance.
    Wild frames, far beyond all the others, do not add to the data's variance."""
    pseudocount: float = 1e-3
    """Added to the expected count of each transition that the model allows."""
    start: str = "occupancy"
    """``"occupancy"``: begin in each allowed state as often as it is occupied.
    ``"first-frame"``: Baum-Welch's own update, which suits many sequences with real beginnings."""

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter, 0)
        for name in ("tol", "floor", "pseudocount"):
            check_number(name, getattr(self, name))
        check_choice("start", self.start, "occupancy", "first-frame")


def as_fitting(fitting: Fitting | None) -> Fitting:
    """`fitting`, or the defaults in place of None."""
    if not isinstance(fitting, Fitting | None):
        raise InputError(f"fitting must be a Fitting, such as Fitting(max_iter=5), not {fitting!r}")
    return fitting or Fitting()


def as_probabilities(name: str, values: Any) -> np.ndarray:
    """A float64 copy of probabilities that sum to 1 along their last axis."""
    array = np.array(as_array(name, values), float, order="C", ndmin=1)
    if (miss := _worst_sum(array.ravel(), array.shape[-1])) < 1e-5:
        return array
    if np.isnan(miss):
        raise InputError(f"{name} must hold probabilities, not their logarithms, and no NaN")
    advice = ": divide by their sum"
    if array.ndim > 1:
        columns = np.allclose(array.sum(axis=-2), 1)
        advice = " in each row: " + ("transpose it" if columns else "divide each by its sum")
    raise InputError(f"{name} must hold probabilities that sum to 1{advice}")


@kernel
def _worst_sum(values: np.ndarray, length: int) -> float:
    """How far from 1 the sum of a row of this `length` gets, or NaN if a value is not 0 or more."""
    worst, sound = 0.0, len(values) > 0
    for first in range(0, len(values), max(length, 1)):
        row, total = values[first : first + length], 0.0
        for i in range(length):
            total, sound = total + row[i], sound & (row[i] >= 0)
        worst = max(worst, abs(total - 1))
    return worst if sound else np.nan


def stack(models: Sequence[Parameters]) -> Parameters:
    """Models of one shape as one `Parameters`, whose arrays have a first axis of models."""
    return Parameters(*(np.stack(arrays) for arrays in zip(*models, strict=True)))


def checked(model: Any, *, singular: bool = False) -> Parameters:
    """A float64 copy of `model`, once it is known to be a probability distribution.

    With `singular` a variance may be zero, as it may before the floor is applied.
    """
    if not isinstance(model, tuple | list) or len(model) != 5:
        raise InputError(
            f"expected Parameters, not {type(model).__name__}: "
            "parameters_of(model) gives those of a pomegranate model"
        )
    probabilities = map(as_probabilities, Parameters._fields, model[:3])
    means, variances = (np.array(as_array("Parameters", a), float, order="C") for a in model[3:])
    model, size = Parameters._make([*probabilities, means, variances]), means.shape
    agree = [a.shape for a in model[:3]] == [size[:1], size[:1] * 2, size[:2]]
    if not (len(size) == 3 and means.size and agree and variances.shape in (size, size + size[2:])):
        shapes = {name: array.shape for name, array in model._asdict().items()}
        raise InputError(
            f"the arrays' shapes do not agree with means of (states, mix, dimensions): {shapes}"
        )
    bounds = *extremes(variances), *extremes(means)
    if not all(map(math.isfinite, bounds)):
        raise InputError("the means and the variances (covs) must be finite")
    least = bounds[0] if variances.ndim == 3 else _least_eigenvalue(variances)
    rounding = 0 if variances.ndim == 3 else 1e-6
    if least < -rounding if singular else least <= 0:
        raise InputError("the variances (covs) must be above 0 in every direction")
    return model


def _least_eigenvalue(covariances: np.ndarray) -> float:
    """That of the correlations, so that the dimensions' units do not matter."""
    scale = np.sqrt(abs(covariances.diagonal(0, -2, -1)))
    scale[scale == 0] = 1
    correlations = covariances / scale[..., None] / scale[..., None, :]
    if abs(correlations - correlations.mT).max() > 1e-4:
        raise InputError("full covariances (covs) must be symmetric")
    return np.linalg.eigvalsh(correlations).min() - 1e-14  # any less is lost in rounding


def sample(model: Parameters, frames: int, seed: Any = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draw one sequence, (frames, dimensions), and the states behind it, (frames,)."""
    model, rng = checked(model), as_generator(seed)
    path = draw_path(model.start, model.transitions, frames, rng)
    mixed = _rungs(model.weights.cumsum(axis=1), rng.random(frames), path, False)
    means = model.means[path, mixed]
    noise = rng.standard_normal(means.shape)
    if model.variances.ndim == 3:
        return means + noise * np.sqrt(model.variances)[path, mixed], path
    roots = np.linalg.cholesky(model.variances)
    for j, m in np.ndindex(model.weights.shape):
        own = np.flatnonzero((path == j) & (mixed == m))
        noise[own] = noise[own] @ roots[j, m].T
    return means + noise, path


def draw_path(
    start: np.ndarray, transitions: np.ndarray, frames: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw the states of one sequence, (frames,)."""
    check_count("the number of frames", frames, 0, 10**8)
    # The last row is the start, so that a path can begin by leaving "state -1".
    ladders = np.vstack([transitions, start]).cumsum(axis=1)
    ladders /= ladders[:, -1:]
    return _rungs(ladders, rng.random(frames), np.full(frames, -1), True)


@kernel
def _rungs(ladders: np.ndarray, draws: np.ndarray, rows: np.ndarray, chained: bool) -> np.ndarray:
    """Where draw t falls among the cumulative probabilities in row ``rows[t]``.

    If the draws are `chained`, each outcome is the row of the next instead.
    """
    outcomes = np.zeros(len(draws), np.int64)
    for t in range(len(draws)):
        row, passed = outcomes[t - 1] if chained and t else rows[t], 0
        for rung in range(ladders.shape[1] - 1):
            passed += draws[t] >= ladders[row, rung]
        outcomes[t] = passed
    return outcomes
