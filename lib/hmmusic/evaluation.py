"""Splits, nearest neighbours and significance tests: arrays in, numbers out.

The chapter "Is the difference real?" derives them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from .errors import InputError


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
    return SignTest(n, wins, (wins - n / 2) / (n**0.5 / 2), float(stats.binomtest(wins, n).pvalue))


def paired_t_test(a: ArrayLike, b: ArrayLike) -> Test:
    """Is the mean of ``a - b`` zero? Equal scores throughout give t = 0 and p = 1."""
    differences = _differences(a, b)
    if len(differences) < 2:
        raise InputError("a paired t-test needs at least two pairs")
    if not differences.any():
        return Test(0.0, 1.0)
    with np.errstate(divide="ignore"):
        t = differences.mean() / differences.std(ddof=1) * len(differences) ** 0.5
    return Test(float(t), float(2 * stats.t.sf(abs(t), len(differences) - 1)))


def _differences(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    first, second = np.asarray(a, float), np.asarray(b, float)
    if first.ndim != 1 or first.shape != second.shape or np.isnan([first, second]).any():
        raise InputError("a paired test needs two lists of numbers of one length, without NaN")
    return first - second


def artist_groups(artists: ArrayLike) -> np.ndarray:
    """A number for each song's artist. A song with no artist is a group of its own."""
    codes, _ = pd.factorize(pd.Series(artists))
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def resampled_counts(artists: ArrayLike, draws: int = 10_000, seed: int = 0) -> np.ndarray:
    """The bootstrap by artist: how often each song is in each resample, as (draws, songs).

    A resample draws as many artists as there are, with replacement, and takes all their songs.
    """
    _, group = np.unique(artist_groups(artists), return_inverse=True)
    count = group.max() + 1
    return np.random.default_rng(seed).multinomial(count, [1 / count] * count, draws)[:, group]


def mean_interval(values: ArrayLike, artists: ArrayLike, level: float = 95) -> tuple[float, float]:
    """A percentile interval for the mean of one value a song, from resampling the artists."""
    counts = resampled_counts(artists)
    means = counts @ np.asarray(values, float) / counts.sum(axis=1)
    low, high = np.percentile(means, [50 - level / 2, 50 + level / 2])
    return float(low), float(high)


def stratified_folds(
    genres: ArrayLike, folds: int = 10, *, groups: ArrayLike | None = None, seed: int = 0
) -> np.ndarray:
    """Each song's fold, from 0, with every genre spread as evenly as it can be.

    A genre with fewer songs than folds is absent from some. Songs of one group share a fold.
    """
    counts, member = _group_counts(genres, groups)
    rng = np.random.default_rng(seed)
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
    counts, member = _group_counts(genres, groups)
    for genre, sizes in zip(np.unique(np.asarray(genres)), counts.T, strict=True):
        if np.count_nonzero(sizes) < 2:
            raise InputError(f"{genre} has only one, which cannot be on both sides")
    rng, totals = np.random.default_rng(seed), counts.sum(axis=0)

    def miss(taken: np.ndarray) -> float:
        one_sided = (taken == 0) | (taken == totals)
        return (abs(taken / totals - test) + 10 * one_sided).sum()

    for _ in range(20):  # groups that span genres can lead one order into a dead end
        chosen, taken, moved = np.zeros(len(counts), bool), np.zeros(len(totals), int), True
        while moved:  # in random order, move a group to the other side whenever that helps
            moved = False
            for group in rng.permutation(len(counts)):
                after = taken + (-counts[group] if chosen[group] else counts[group])
                if miss(after) < miss(taken) - 1e-12:
                    chosen[group], taken, moved = not chosen[group], after, True
        if ((taken > 0) & (taken < totals)).all():
            return chosen[member]
    raise InputError("no split was found that leaves every genre on both sides")


def _group_counts(genres: ArrayLike, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The items of each genre in each group, (groups, genres), and each item's group."""
    _, genre = np.unique(np.asarray(genres), return_inverse=True)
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
    fold = np.asarray(folds)
    barred = fold[:, None] == fold
    if artists is not None:
        group = artist_groups(artists)
        barred |= group[:, None] == group
    if barred.all(axis=1).any():
        raise InputError("a song has no candidate neighbour outside its own fold and artist")
    return np.where(barred, -np.inf, scores).argmax(axis=1)


def fold_accuracies(truth: ArrayLike, predicted: ArrayLike, folds: ArrayLike) -> np.ndarray:
    """The per cent correct in each fold."""
    correct = pd.Series(np.asarray(truth) == np.asarray(predicted))
    return 100 * correct.groupby(np.asarray(folds)).mean().to_numpy()


def confusion_matrix(truth: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Rows are true genres and columns predicted ones. Each row sums to 100."""
    true, guess = pd.Series(np.asarray(truth)), pd.Series(np.asarray(predicted))
    shares = pd.crosstab(true, guess, rownames=["true"], colnames=["predicted"], normalize="index")
    return 100 * shares.reindex(columns=sorted({*true, *guess}), fill_value=0.0)
