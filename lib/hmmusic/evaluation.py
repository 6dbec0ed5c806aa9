"""Splits, nearest neighbours and significance tests: arrays in, numbers out.

The chapter "Is the difference real?" derives them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # its parts load when they are first used, which spares a command a second
from numpy.typing import ArrayLike

from .checks import as_generator, check_count
from .errors import InputError

DRAWS = 10_000
_BLOCK = 100  # resamples at a time, which bounds the memory


class SignTest(NamedTuple):
    n: int  # pairs that differ
    wins: int
    z: float  # Flexer's Eq. 13
    p: float  # exact and two-sided


class Test(NamedTuple):
    statistic: float
    p: float  # two-sided


def sign_test(a: ArrayLike, b: ArrayLike) -> SignTest:
    """Is `a` above `b` in more or fewer than half of the pairs? Ties are left out.

    >>> sign_test([2, 3, 4, 5], [1, 1, 1, 1])
    SignTest(n=4, wins=4, z=2.0, p=0.125)
    """
    differences = _differences(a, b)
    n, wins = int((differences != 0).sum()), int((differences > 0).sum())
    if not n:
        return SignTest(0, 0, 0.0, 1.0)
    return SignTest(
        n, wins, (wins - n / 2) / (n**0.5 / 2), float(scipy.stats.binomtest(wins, n).pvalue)
    )


def paired_t_test(a: ArrayLike, b: ArrayLike) -> Test:
    """Is the mean of ``a - b`` zero? Equal scores throughout give t = 0 and p = 1."""
    differences = _differences(a, b)
    if len(differences) < 2:
        raise InputError("a paired t-test needs at least two pairs")
    if not differences.any():
        return Test(0.0, 1.0)
    with np.errstate(divide="ignore"):
        t = differences.mean() / differences.std(ddof=1) * len(differences) ** 0.5
    return Test(float(t), float(2 * scipy.stats.t.sf(abs(t), len(differences) - 1)))


def _differences(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    first, second = (np.asarray(np.ma.asarray(x, float).filled(np.nan), float) for x in (a, b))
    if first.ndim != 1 or first.shape != second.shape or not np.isfinite(first - second).all():
        raise InputError(
            "a paired test needs two lists of numbers of one length, without NaN or infinity"
        )
    return first - second


def artist_groups(artists: ArrayLike) -> np.ndarray:
    """A number for each song's artist. A song with no artist is a group of its own."""
    codes, _ = pd.factorize(pd.Series(artists))
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def linked(count: int, pairs: ArrayLike) -> np.ndarray:
    """A number for each of `count` items, equal for those that a chain of `pairs` joins.

    >>> linked(4, [(0, 2), (2, 3)]).tolist()
    [0, 1, 0, 0]
    """
    ends = np.reshape(np.asarray(pairs, int), (-1, 2))
    links = scipy.sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def resampled_counts(artists: ArrayLike, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """The bootstrap by artist: how often each song is in each resample, as (draws, songs).

    A resample draws as many artists as there are, with replacement, and takes all their songs.
    """
    _, group = np.unique(artist_groups(_columns(artists=artists)[0]), return_inverse=True)
    count, draws = int(group.max()) + 1, check_count("draws", draws)
    return _resamples(count, draws, check_count("seed", seed, 0))[:, group].astype(int)


@lru_cache(4)
def _resamples(count: int, draws: int, seed: int) -> np.ndarray:
    """How often each artist is drawn. Drawing is slow, and a study asks for the same many times."""
    rng, chances = as_generator(seed), np.full(count, 1 / count)
    counts = np.empty((draws, count), np.uint8)  # 256 draws of one artist would never happen
    for block in np.split(counts, range(_BLOCK, draws, _BLOCK)):
        block[:] = rng.multinomial(count, chances, len(block))
    return counts


def resampled_means(values: ArrayLike, artists: ArrayLike) -> np.ndarray:
    """The mean of one value a song, in each of 10,000 resamples of the artists.

    `values` may be (songs, seeds). The seeds are then resampled too.
    """
    table = np.asarray(values, float)
    (artists,) = _columns(artists=artists)
    if table.ndim not in (1, 2) or len(table) != len(artists) or not np.isfinite(table).all():
        raise InputError(f"values must be a finite number for each of the {len(artists)} songs")
    _, group = np.unique(artist_groups(artists), return_inverse=True)
    totals = np.column_stack([np.ones(len(table)), table])  # the songs, and then each seed's sum
    totals = np.column_stack([np.bincount(group, column) for column in totals.T])
    blocks = np.split(_resamples(len(totals), DRAWS, 0), DRAWS // _BLOCK)
    sums = np.vstack([block.astype(float) @ totals for block in blocks])
    means = sums[:, 1:] / sums[:, :1]
    return np.average(means, axis=1, weights=_resamples(means.shape[1], DRAWS, 1))


def mean_interval(values: ArrayLike, artists: ArrayLike, level: float = 95) -> tuple[float, float]:
    """A percentile interval for the mean of one value a song, from `resampled_means`."""
    if not 1 < level < 100:
        raise InputError(f"level is in per cent, such as 95, not {level}")
    low, high = np.percentile(resampled_means(values, artists), [50 - level / 2, 50 + level / 2])
    return float(low), float(high)


def share_interval(wins: ArrayLike, artists: ArrayLike, level: float = 95) -> tuple[float, float]:
    """An interval, in per cent, for the share of songs that are `wins`.

    It is the wider of `mean_interval` and the exact binomial interval. Resampling alone would be
    certain of 100 % after three wins out of three.
    """
    won = np.asarray(wins, float)
    low, high = mean_interval(won, artists, level)
    if not np.isin(won, (0, 1)).all():
        raise InputError("wins must be true or false for each song")
    exact = scipy.stats.binomtest(int(won.sum()), len(won)).proportion_ci(level / 100)
    return 100 * min(low, exact.low), 100 * max(high, exact.high)


def stratified_folds(
    genres: ArrayLike, folds: int = 10, *, groups: ArrayLike | None = None, seed: int = 0
) -> np.ndarray:
    """Each song's fold, from 0, with every genre spread as evenly as it can be.

    A genre with fewer songs than folds is absent from some. Songs of one group share a fold.
    """
    counts, member = _group_counts(genres, groups)
    rng, folds = as_generator(seed), check_count("folds", folds, 2)
    if groups is None:  # deal the songs like cards, one genre after another
        order = np.lexsort((rng.random(len(counts)), counts.argmax(axis=1)))
        return np.argsort(order) % folds
    filled, fold = np.zeros((folds, counts.shape[1])), np.empty(len(counts), int)
    for group in np.lexsort((rng.random(len(counts)), -counts.sum(axis=1))):  # largest first
        crowding = filled @ (counts[group] / counts.sum(axis=0))
        fold[group] = np.lexsort((filled.sum(axis=1), crowding))[0]
        filled[fold[group]] += counts[group]
    return fold[member]


def random_split(
    genres: ArrayLike, groups: ArrayLike | None = None, *, test: float = 0.3, seed: int = 0
) -> np.ndarray:
    """A mask of test items: as near to the share `test` of each genre as whole groups allow.

    Every genre is on both sides and no group is. `InputError` says when that cannot be.
    """
    if not 0 < test < 1:
        raise InputError(f"test is a share between 0 and 1, not {test}")
    counts, member = _group_counts(genres, groups)
    for genre, sizes in zip(np.unique(np.asarray(genres)), counts.T, strict=True):
        if np.count_nonzero(sizes) < 2:
            raise InputError(f"{genre} has only one, which cannot be on both sides")
    rng, totals = as_generator(seed), counts.sum(axis=0)
    # misses[genre][n] is how bad it is to test n items of that genre. Lists are quicker to index.
    tested = (np.arange(total + 1) for total in totals)
    misses = [(abs(n / n[-1] - test) + 10 * (n % n[-1] == 0)).tolist() for n in tested]
    contents: list[list[tuple[int, int]]] = [[] for _ in counts]  # each group's genres and sizes
    for group, genre, size in np.c_[np.argwhere(counts), counts[counts > 0]].tolist():
        contents[group].append((genre, size))
    for _ in range(20):  # groups that span genres can lead one order into a dead end
        chosen, taken, moved = [False] * len(counts), [0] * len(totals), True
        while moved:  # in random order, move a group to the other side whenever that helps
            moved = False
            for group in rng.permutation(len(counts)).tolist():
                sign, gain = -1 if chosen[group] else 1, 0.0
                for genre, size in contents[group]:
                    gain += misses[genre][taken[genre]] - misses[genre][taken[genre] + sign * size]
                if gain > 1e-12:
                    chosen[group], moved = not chosen[group], True
                    for genre, size in contents[group]:
                        taken[genre] += sign * size
        if all(0 < n < total for n, total in zip(taken, totals, strict=True)):
            return np.array(chosen)[member]
    raise InputError("no split was found that leaves every genre on both sides")


def _group_counts(genres: ArrayLike, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The items of each genre in each group, (groups, genres), and each item's group."""
    genres, _ = _columns(genres=genres, groups=genres if groups is None else groups)
    _, genre = np.unique(genres, return_inverse=True)
    member = np.arange(len(genre)) if groups is None else artist_groups(groups)
    _, member = np.unique(member, return_inverse=True)
    counts = np.zeros((member.max() + 1, genre.max() + 1), int)
    np.add.at(counts, (member, genre), 1)
    return counts, member


def nearest_neighbours(
    scores: ArrayLike, folds: ArrayLike, artists: ArrayLike | None = None
) -> np.ndarray:
    """For each song, the index of the song in another fold that scores highest.

    ``scores[i, j]`` is song i's likelihood under song j's model, or any other similarity.
    With `artists`, a song by the same artist is no candidate either.
    """
    nearest = ranked_neighbours(scores, folds, artists)[:, 0]
    if (nearest < 0).any():
        raise InputError("a song has no candidate neighbour outside its own fold and artist")
    return nearest


def ranked_neighbours(
    scores: ArrayLike, folds: ArrayLike, artists: ArrayLike | None = None, count: int = 1
) -> np.ndarray:
    """The `count` best of `nearest_neighbours`, as (songs, count), and -1 where none is left."""
    fold, group = _columns(folds=folds, artists=folds if artists is None else artists)
    group, scores = artist_groups(group), np.asarray(scores, float)
    if scores.shape != (len(fold),) * 2:
        raise InputError(f"scores must be (songs, songs) for {len(fold)} songs, not {scores.shape}")
    left = np.where((fold[:, None] == fold) | (group[:, None] == group), -np.inf, scores)
    if np.isnan(left).any():
        raise InputError("the scores hold NaN")
    songs, ranked = np.arange(len(fold)), []
    for _ in range(check_count("count", count)):
        best = left.argmax(axis=1)
        ranked.append(np.where(left[songs, best] > -np.inf, best, -1))
        left[songs, best] = -np.inf
    return np.column_stack(ranked)


def fold_accuracies(truth: ArrayLike, predicted: ArrayLike, folds: ArrayLike) -> np.ndarray:
    """The per cent correct in each fold."""
    truth, predicted, folds = _columns(truth=truth, predicted=predicted, folds=folds)
    return 100 * pd.Series(truth == predicted).groupby(folds).mean().to_numpy()


def confusion_matrix(truth: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Rows are true genres and columns predicted ones. Each row sums to 100."""
    true, guess = _columns(truth=truth, predicted=predicted)
    codes, genres = pd.factorize(np.concatenate([true, guess], dtype=object), sort=True)
    if codes.min() < 0:
        raise InputError("predicted has missing values")
    counts, names = np.zeros((len(genres),) * 2), pd.Index(list(genres), name="predicted")
    np.add.at(counts, (codes[: len(true)], codes[len(true) :]), 1)
    seen = counts.any(axis=1)
    shares = counts[seen] / counts[seen].sum(axis=1, keepdims=True)
    return pd.DataFrame(100 * shares, names[seen].rename("true"), names)


def confusion_cells(predictions: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A `confusion_matrix` of the columns genre and predicted for each value of `keys`.

    The result has a row for each cell: the `keys`, true, predicted and percent.
    """
    matrices = {
        key: confusion_matrix(rows.genre, rows.predicted).stack()
        for key, rows in predictions.groupby(keys, sort=False)
    }
    return pd.concat(matrices, names=keys).reset_index(name="percent")


def _columns(**columns: ArrayLike) -> list[np.ndarray]:
    """Arrays with one entry a song. Only artists, groups and predictions may be missing."""
    shapes = {np.shape(column) for column in columns.values()}
    if len(shapes) > 1 or len(min(shapes)) != 1 or not min(shapes)[0]:
        raise InputError(f"{' and '.join(columns)} must have one entry for each song, not {shapes}")
    arrays = {name: pd.Series(column).to_numpy() for name, column in columns.items()}
    for name in {"genres", "truth", "folds"} & set(arrays):
        if pd.isna(arrays[name]).any():
            raise InputError(f"{name} has missing values")
    return list(arrays.values())
