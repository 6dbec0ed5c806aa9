import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from hmmusic import InputError, evaluation


def test_sign_test_against_scipy(rng):
    a, b = rng.integers(0, 9, 200), rng.integers(0, 7, 200)
    result, wins, losses = evaluation.sign_test(a, b), (a > b).sum(), (a < b).sum()
    assert (result.n, result.wins) == (wins + losses, wins)
    assert result.p == pytest.approx(2 * stats.binom.cdf(min(wins, losses), wins + losses, 0.5))
    assert result.z**2 == pytest.approx(stats.chisquare([wins, losses]).statistic)
    assert evaluation.sign_test(b, a).z == -result.z < 0
    assert evaluation.sign_test(a, a).p == 1


def test_eq_13_gives_the_papers_z():
    assert round(evaluation.sign_test(np.arange(729) < 692, np.full(729, 0.5)).z, 2) == 24.26


def test_paired_t_test_against_scipy(rng):
    a, b = rng.normal(size=(2, 10))
    assert_allclose(evaluation.paired_t_test(a, b), stats.ttest_rel(a, b))
    assert evaluation.paired_t_test(a, a) == (0, 1)
    with pytest.raises(InputError):
        evaluation.paired_t_test(a, b * np.nan)


def test_neighbours_and_confusions_against_scikit_learn(rng):
    genres = rng.choice(list("abc"), 60)
    points = rng.normal(size=(60, 2)) + (genres == "a")[:, None]
    folds = evaluation.stratified_folds(genres)
    ours = genres[evaluation.nearest_neighbours(-metrics.pairwise_distances(points), folds)]
    theirs = cross_val_predict(KNeighborsClassifier(1), points, genres, cv=PredefinedSplit(folds))
    assert_array_equal(ours, theirs)
    expected = 100 * metrics.confusion_matrix(genres, ours, normalize="true")
    assert_allclose(evaluation.confusion_matrix(genres, ours), expected)
    expected = [metrics.accuracy_score(genres[folds == k], ours[folds == k]) for k in range(10)]
    assert_allclose(evaluation.fold_accuracies(genres, ours, folds), 100 * np.array(expected))


@pytest.mark.parametrize("seed", range(20))
def test_no_song_is_its_own_candidate_and_no_group_spans_a_split(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(60, 200)
    genres = rng.choice(list("abcd"), count, p=[0.4, 0.3, 0.15, 0.15])
    artists = pd.Series(rng.integers(0, 30, count)).where(rng.random(count) > 0.1)
    folds = evaluation.stratified_folds(genres, seed=seed)
    assert np.ptp(pd.crosstab(folds, genres), axis=0).max() <= 1
    assert np.ptp(np.bincount(folds)) <= 1

    alike = (
        rng.random((count, count)) + 9 * np.eye(count) + (artists.values[:, None] == artists.values)
    )
    assert (folds[evaluation.nearest_neighbours(alike, folds)] != folds).all()
    nearest = evaluation.nearest_neighbours(alike, folds, artists)
    assert (folds[nearest] != folds).all()
    assert not (artists.values[nearest] == artists.values).any()

    grouped = evaluation.stratified_folds(genres, groups=artists, seed=seed)
    test = evaluation.random_split(genres, artists, seed=seed)
    assert len(set(grouped)) == 10
    for sides in (grouped, test):
        assert pd.Series(sides).groupby(artists).nunique().max() == 1
    assert set(genres[test]) == set(genres[~test])
    assert test.mean() == pytest.approx(0.3, abs=0.08)


def test_splits_are_70_30_where_they_can_be():
    genres, songs = np.repeat(["a", "b"], 100), np.arange(200) // 10
    for groups in (None, songs):
        splits = [evaluation.random_split(genres, groups, seed=seed) for seed in range(5)]
        assert all(test[:100].sum() == test[100:].sum() == 30 for test in splits)
        assert len({test.tobytes() for test in splits}) == 5
    with pytest.raises(InputError, match="b has only one"):
        evaluation.random_split(genres, np.minimum(songs, 10))


def test_an_unknown_artist_is_not_one_artist():
    assert len(set(evaluation.artist_groups([None, "x", np.nan, "x"]))) == 3


def test_resamples_are_numpys_however_often_they_are_asked_for():
    artists = np.arange(30) % 7
    expected = np.random.default_rng(5).multinomial(7, [1 / 7] * 7, 250)[:, artists]
    for _ in range(2):
        counts = evaluation.resampled_counts(artists, 250, seed=5)
        assert_array_equal(counts, expected)
        counts[:] = 0  # a caller's edit must not reach the next caller
