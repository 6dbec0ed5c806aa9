"""Frames under models: log densities, and every song's log-likelihood under every model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_frames, as_sequences, check_choice
from ..errors import InputError
from .engine.densities import spreads_of, state_densities
from .engine.pairs import score_pairs
from .parameters import Parameters, checked, stack


def log_densities(frames: ArrayLike, model: Parameters) -> np.ndarray:
    """log b_j(x_t), as (frames, states): what the recursions take."""
    model = checked(model)
    x = as_frames(frames, model.means.shape[-1]).astype(float, copy=False)
    return state_densities(x, *model[2:4], spreads_of(model.variances, model.means))


def log_likelihoods(
    songs: ArrayLike | Sequence[Any], models: Any, *, method: str = "forward"
) -> np.ndarray:
    """Each song's log-likelihood under each model, in nats a frame: (songs, models).

    `songs` is a list of (frames, dimensions) arrays of any lengths. `models` may mix GMMs and
    HMMs of any sizes: ours, plain pomegranate's, or `Parameters`. Categorical models take lists
    of integers as songs, and a song that is impossible scores minus infinity.
    ``"forward"`` sums over all paths; ``"viterbi"`` takes the best one, as Flexer's Eq. 6 does.
    A GMM has one path, so both give it the same score.

    The work is done in float32 where that is safe. Scores are within 1e-4 of the float64 answer,
    or one part in a million where that is more.

    >>> import hmmusic
    >>> rng = np.random.default_rng(0)
    >>> songs = [rng.normal(mean, 1, (500, 2)) for mean in (0, 5)]
    >>> models = [hmmusic.fit_hmm(song, 2) for song in songs]
    >>> log_likelihoods(songs, models).argmax(axis=1)
    array([0, 1])
    """
    check_choice("method", method, "forward", "viterbi")
    if isinstance(models, Mapping):
        raise InputError("models must be a list: pass list(models.values())")
    several = isinstance(models, Iterable) and not hasattr(models, "transitions")
    models = list(models) if several else [models]
    songs = list(songs) if isinstance(songs, Iterator) else songs  # they may be read many times
    columns: dict[int, np.ndarray] = {}
    others: dict[int, Any] = {}
    shapes: dict[tuple[int, ...], dict[int, Parameters]] = defaultdict(dict)
    for index, model in enumerate(models):
        if isinstance(model, Parameters):
            model = checked(model)
        else:
            from . import reading, wrappers  # only now is PyTorch needed

            if not isinstance(own := reading.read(model).parameters, Parameters):
                others[index] = model
                continue
            model = own
        shapes[model.variances.shape][index] = model
    if others:
        scored = wrappers.mean_scores(songs, list(others.values()), method)
        columns.update(zip(others, scored, strict=True))
    for shape, group in shapes.items():
        scores = score_stack(as_sequences(songs, shape[-1]), stack(list(group.values())), method)
        columns.update(zip(group, scores.T, strict=True))
    if not columns:
        raise InputError("there are no models")
    return np.column_stack([columns[index] for index in range(len(models))])


def score_stack(songs: list[np.ndarray], models: Parameters, method: str) -> np.ndarray:
    """`log_likelihoods` for checked songs and a `stack` of checked models."""
    check_choice("method", method, "forward", "viterbi")
    if any(x.shape[1] != models.means.shape[-1] for x in songs):
        as_sequences(songs, models.means.shape[-1])  # it raises, and says what is wrong
    return score_pairs(songs, models, method == "viterbi")
