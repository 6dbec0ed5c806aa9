"""Every song's log-likelihood under every model: the job that takes nearly all of the time.

Densities are computed with neighbouring frames in the lanes. A recursion cannot work that way,
since each frame waits for the last, so the densities are turned over and the recursion runs with
a different (song, model) pair in each lane. No lane affects another.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .emissions import as_tiles, gaussian_table, mixture
from .lanes import (
    BYTES,
    LOG_ZERO,
    exp,
    full,
    inlined,
    kernel,
    load,
    log,
    maximum,
    single,
    store,
    total,
    transpose,
)
from .parameters import Parameters, as_sequences, checked, stack

_BATCH = 1 << 21  # values tiled at a time, which bounds the memory


def log_likelihoods(
    songs: ArrayLike | Sequence[Any], models: Any, *, method: str = "forward"
) -> np.ndarray:
    """Each song's log-likelihood under each model, in nats a frame: (songs, models).

    `songs` is a list of (frames, dimensions) arrays of any lengths. `models` may mix GMMs and
    HMMs of any sizes: ours, plain pomegranate's with diagonal Gaussians, or `Parameters`.
    ``"forward"`` sums over all paths; ``"viterbi"`` takes the best one, as Flexer's Eq. 6 does.
    A GMM has one path, so both give it the same score.

    The work is done in float32 where that is safe. Scores are within 1e-4 of the float64 answer,
    or one part in a million where that is more.

    >>> import hmmusic
    >>> songs = [np.random.default_rng(0).normal(mean, 1, (500, 2)) for mean in (0, 5)]
    >>> log_likelihoods(songs, [hmmusic.fit_hmm(song, 2) for song in songs]).argmax(axis=1)
    array([0, 1])
    """
    if isinstance(models, Parameters) or not isinstance(models, Sequence):
        models = [models]
    shapes: dict[tuple[int, ...], dict[int, Parameters]] = defaultdict(dict)
    for index, model in enumerate(models):
        if isinstance(model, Parameters):
            model = checked(model)
        else:
            from .wrappers import parameters_of  # only now is PyTorch needed

            model = parameters_of(model)
        shapes[model.means.shape][index] = model
    data = as_sequences(songs)
    scores = np.empty((len(data), len(models)))
    for group in shapes.values():
        scores[:, list(group)] = score_stack(data, stack(list(group.values())), method)
    return scores


def score_stack(songs: list[np.ndarray], models: Parameters, method: str) -> np.ndarray:
    """`log_likelihoods` for checked songs and a `stack` of checked models."""
    if method not in ("forward", "viterbi"):
        raise InputError(f"method must be 'forward' or 'viterbi', not {method!r}")
    if songs[0].shape[1] != models.means.shape[-1]:
        sizes = songs[0].shape[1], models.means.shape[-1]
        raise InputError("the frames have {} dimensions but a model has {}".format(*sizes))
    # float32 cannot place a very narrow Gaussian that lies far from its fellows. Nor can it follow
    # a state that falls far behind, which matters when a transition is all but zero.
    spread = np.ptp(models.means, axis=(1, 2), keepdims=True) ** 2 / models.variances
    sharp = (spread.max(axis=(1, 2, 3)) > 1e6) | (models.variances.min(axis=(1, 2, 3)) < 1e-10)
    sparse = sharp | (models.transitions.min(axis=(1, 2)) < 1e-14)
    kinds = [(~sparse, "f4", "f4"), (sparse & ~sharp, "f4", "f8"), (sharp, "f8", "f8")]

    scores = np.empty((len(songs), len(models.start)))
    order = np.argsort([len(x) for x in songs])  # lanes then finish at about the same time
    batches = np.cumsum([songs[i].size for i in order]) // _BATCH
    for batch in np.split(order, np.flatnonzero(np.diff(batches)) + 1):
        data = [songs[i] for i in batch]
        centres = np.array([x[:: 1 + len(x) // 64].mean(axis=0, dtype=float) for x in data])
        for chosen, density_type, path_type in kinds:
            if chosen.any():
                tiles, spans = as_tiles(data, centres, density_type)
                args = np.flatnonzero(chosen), np.dtype(path_type), method == "viterbi"
                scores[np.ix_(batch, chosen)] = _all_pairs(tiles, spans, centres, models, *args)
    return scores


@kernel
def _all_pairs(
    tiles: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    models: Parameters,
    chosen: np.ndarray,
    path_type: Any,
    viterbi: bool,
) -> np.ndarray:
    """Score the songs, which are sorted by length, under the `chosen` models."""
    _, states, mix, dimensions = models.means.shape
    width = tiles.shape[2]  # frames in a tile
    lanes = BYTES // np.empty(0, path_type).itemsize  # pairs at a time
    tables = np.empty((lanes, states * mix, 2 * dimensions + 1), tiles.dtype)
    shares = np.empty((1, states * mix, width), tiles.dtype)
    by_pair = np.zeros((lanes, states, width), tiles.dtype)
    by_frame = np.empty((width, states, lanes), path_type)
    a = np.ones((states, states, lanes), path_type)
    arrive, alpha = np.zeros((states, lanes), path_type), np.zeros((states, lanes), path_type)
    taken_out = np.zeros(lanes)
    dense = a.itemsize == 4  # `score_stack` gives float32 paths to dense models only
    edges = _edges(models.transitions, chosen)

    scores = np.empty(len(spans) * len(chosen))
    song = np.empty(lanes, np.int64)
    for pair in range(0, len(scores), lanes):
        used = min(lanes, len(scores) - pair)
        for lane in range(used):  # give each lane its song and its model
            song[lane], m = (pair + lane) // len(chosen), chosen[(pair + lane) % len(chosen)]
            centre = centres[song[lane]]
            gaussian_table(
                models.weights[m], models.means[m], models.variances[m], centre, tables[lane]
            )
            taken_out[lane] = 0
            for i in range(states):
                arrive[i, lane] = max(math.log(models.start[m, i]), LOG_ZERO)
                for j in range(states):
                    p = models.transitions[m, i, j]
                    a[i, j, lane] = p if dense and not viterbi else max(math.log(p), LOG_ZERO)
        if states == 1:  # a GMM has no recursion: its score is a sum
            for lane in range(used):
                scores[pair + lane] = _mean(tiles, spans[song[lane]], tables[lane], shares)
            continue
        done = 0
        for k in range(-(-spans[song[used - 1], 1] // width)):
            for lane in range(done, used):
                table, tile = tables[lane], spans[song[lane], 0] + k
                for j in range(states):
                    best, parts = mixture(tiles, tile, table, j, mix, shares, 0)
                    store(by_pair, (lane, j, 0), best + log(parts) if mix > 1 else best)
            for j in range(states):
                for lane in range(0, lanes, 8):
                    for t in range(0, width, 8):
                        transpose(by_pair, (lane, j, t), by_frame, (t, j, lane))
            for t in range(width):  # a lane's score is read off when its song ends
                _observe(arrive, by_frame, t, alpha, taken_out)
                while done < used and spans[song[done], 1] == k * width + t + 1:
                    rest = 0.0
                    for j in range(states):
                        rest += math.exp(alpha[j, done])
                    score = taken_out[done] + (0 if viterbi else math.log(rest))
                    scores[pair + done] = score / spans[song[done], 1]
                    done += 1
                _move(alpha, a, edges, arrive, viterbi, dense)
    return scores.reshape(len(spans), len(chosen))


@kernel
def _edges(transitions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A row for each state: how many states lead to it in any chosen model, and then which."""
    states = transitions.shape[1]
    edges = np.zeros((states, states + 1), np.int64)
    for j in range(states):
        for i in range(states):
            for m in chosen:
                if transitions[m, i, j] > 0:
                    edges[j, 0] += 1
                    edges[j, edges[j, 0]] = i
                    break
    return edges


@inlined
def _mean(tiles: np.ndarray, span: np.ndarray, table: np.ndarray, shares: np.ndarray) -> float:
    """The mean log density of one song under one mixture."""
    first, frames, width = span[0], span[1], tiles.shape[2]
    score, product = 0.0, full(tiles, 1)
    for k in range(frames // width):
        best, parts = mixture(tiles, first + k, table, 0, len(table), shares, 0)
        score += total(best)
        product *= parts  # one logarithm then serves eight tiles
        if k % 8 == 7:
            score, product = score + total(log(product)), full(tiles, 1)
    if frames % width:  # the last tile ends in padding
        best, parts = mixture(tiles, first + frames // width, table, 0, len(table), shares, 0)
        store(shares, (0, 0, 0), best + log(parts))
        for lane in range(frames % width):
            score += shares[0, 0, lane]
    return (score + total(log(product))) / frames


@inlined
def _observe(arrive: Any, log_b: Any, t: int, alpha: Any, taken_out: np.ndarray) -> None:
    """alpha = arrive + log b, less its largest value. That goes to a float64 total."""
    best = full(alpha, -np.inf)
    for j in range(len(alpha)):
        value = load(arrive, (j, 0)) + load(log_b, (t, j, 0))
        store(alpha, (j, 0), value)
        best = maximum(best, value)
    for j in range(len(alpha)):
        store(alpha, (j, 0), load(alpha, (j, 0)) - best)
    store(taken_out, (0,), load(taken_out, (0,), best) + best)


@inlined
def _move(alpha: Any, a: Any, edges: np.ndarray, arrive: Any, viterbi: bool, dense: bool) -> None:
    """arrive[j] = the max, or the log-sum-exp, over i of alpha[i] + log a[i, j]."""
    states = len(alpha)
    if dense and not viterbi:  # the leader refills every state, so one scale serves them all
        for i in range(states):
            store(alpha, (i, 0), exp(load(alpha, (i, 0))))
        for j in range(states):
            flow = full(alpha, 1e-30)
            for i in range(states):
                flow += load(alpha, (i, 0)) * load(a, (i, j, 0))
            store(arrive, (j, 0), log(flow))
        return
    for j in range(states):
        flow = full(alpha, LOG_ZERO)
        for e in range(1, edges[j, 0] + 1):
            path = load(alpha, (edges[j, e], 0)) + load(a, (edges[j, e], j, 0))
            best = maximum(flow, path)
            if e > 1 and not viterbi:  # log(e^u + e^v), whose small second term needs only float32
                gap = single(flow - path)
                best += log(1 + exp(0 - maximum(gap, 0 - gap)))
            flow = best
        store(arrive, (j, 0), flow)
