"""HMMs whose states emit symbols, such as notes or chords, and the steps that differ for them."""

from typing import NamedTuple

import numpy as np

from .em import chain_step, climb, shares
from .initial import left_to_right
from .parameters import Fitting
from .recursions import sequence_scores


class CategoricalParameters(NamedTuple):
    """An HMM whose states each have a probability for every symbol."""

    start: np.ndarray  # (states,)
    transitions: np.ndarray  # (states, states); each row sums to 1
    emissions: np.ndarray  # (states, symbols); each row sums to 1


def symbol_densities(model: CategoricalParameters) -> np.ndarray:
    """log b_j of each symbol, as (symbols, states)."""
    with np.errstate(divide="ignore"):
        return np.log(model.emissions.T, order="C")


def fit_categorical(
    data: list[np.ndarray],
    states: int,
    symbols: int,
    topology: str,
    restarts: int,
    rng: np.random.Generator,
    fitting: Fitting,
) -> CategoricalParameters:
    """The likeliest of `restarts` fits to checked sequences."""

    def score(model: CategoricalParameters) -> float:
        x, lengths = np.concatenate(data), [len(x) for x in data]
        return sequence_scores(symbol_densities(model), x, lengths, *model[:2], "forward").sum()

    firsts = (_first_model(data, states, symbols, topology, rng, n) for n in range(restarts))
    fits = [train_categorical(data, model, fitting) for model in firsts]
    return fits[0] if restarts == 1 else max(fits, key=score)


def train_categorical(
    data: list[np.ndarray], model: CategoricalParameters, fitting: Fitting
) -> CategoricalParameters:
    """Run Baum-Welch from `model`. Probabilities that are zero stay zero."""
    x, lengths = np.concatenate(data), np.array([len(x) for x in data])

    def step(model: CategoricalParameters) -> tuple[CategoricalParameters, float]:
        log_b = symbol_densities(model)
        start, transitions, counts, score = chain_step(log_b, x, lengths, model[:2], fitting)
        emissions = shares(counts.T.copy() + fitting.pseudocount, model.emissions)
        return CategoricalParameters(start, transitions, emissions), score

    return climb(step, model, fitting)[0]


def _first_model(
    data: list[np.ndarray],
    states: int,
    symbols: int,
    topology: str,
    rng: np.random.Generator,
    attempt: int,
) -> CategoricalParameters:
    """Symbols have no distances to cluster by, so chance makes an ergodic model's states differ."""
    if topology == "ergodic":
        stay = 0 if attempt % 2 else 0.7  # every other attempt looks for states that last
        start = np.full(states, 1 / states)
        transitions = stay * np.eye(states) + (1 - stay) * rng.dirichlet(np.ones(states), states)
        frequencies = 1 + np.bincount(np.concatenate(data), minlength=symbols)
        counts = frequencies * rng.exponential(size=(states, symbols))
    else:
        start, transitions, parts = left_to_right(data, states, rng if attempt else None)
        counts = 1 + np.array([np.bincount(np.concatenate(p), minlength=symbols) for p in parts])
    return CategoricalParameters(start, transitions, counts / counts.sum(axis=1, keepdims=True))
