"""Comparing and classifying descriptors. See the appendix "What does move the accuracy?"."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from .descriptors import COVARIANCE, GROUPS

# In a larger collection, this many songs stand for the rest: in a similarity, and in a classifier.
_YARDSTICKS, _ANCHORS = 500, 1500
_RHYTHM = np.r_[GROUPS["onsets"], GROUPS["modulation"], GROUPS["pulse"]]
_PENALTY = 0.3


def similarities(queries: np.ndarray, corpus: np.ndarray) -> np.ndarray:
    """How alike each query is to each song of `corpus`, from 0 to 1: (queries, corpus).

    It is the product of two mutual proximities: in timbre, by one Gaussian, and in rhythm. Each is
    roughly the chance that a random song of `corpus` is further from both than they are apart.
    """
    scaling = corpus.mean(axis=0), corpus.std(axis=0)
    rhythms = (normalize(_scaled(rows, *scaling)[:, _RHYTHM]) for rows in (queries, corpus))
    rhythm = _proximity(np.inner, *rhythms)
    return rhythm * _proximity(_timbre, _gaussians(queries), _gaussians(corpus))


def _proximity(compare: Callable[..., np.ndarray], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    def beaten(scores: np.ndarray, songs: np.ndarray) -> np.ndarray:
        usual = compare(b[_spread(len(b), _YARDSTICKS)], songs)
        return special.ndtr((scores - usual.mean(axis=0)) / (usual.std(axis=0) + 1e-6))

    scores = compare(a, b)
    return beaten(scores.T, a).T * beaten(scores, b)


def _gaussians(rows: np.ndarray) -> np.ndarray:
    """Two vectors a song. One song's first times another's second is 2 KL + 20, but for a term
    that cancels when both directions are added."""
    mean, covariance = rows[:, :20], np.empty((len(rows), 20, 20))
    i, j = np.triu_indices(20)
    covariance[:, i, j] = covariance[:, j, i] = rows[:, COVARIANCE]
    inverse = np.linalg.inv(covariance)
    pull = np.matvec(inverse, mean)
    covariance += mean[:, :, None] * mean[:, None]
    first = np.c_[inverse.reshape(-1, 400), -2 * pull, np.vecdot(pull, mean)]
    return np.stack([first, np.c_[covariance.reshape(-1, 400), mean, np.ones(len(rows))]], axis=1)


def _timbre(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    divergence = (a[:, 0] @ b[:, 1].T + a[:, 1] @ b[:, 0].T) / 2 - 20
    return -np.log1p(divergence.clip(0))


def classifier() -> "KernelClassifier":
    """An unfitted estimator for rows of descriptors."""
    return KernelClassifier()


class KernelClassifier(ClassifierMixin, BaseEstimator):
    """Kernel ridge regression on each genre's indicator, with a kernel for each group, summed.

    A probability is a softmax of the scores, made as sharp as best predicts each training song
    when it is left out. So it is the chance that the label is right for a song that is drawn like
    the training songs, in their proportions and from one of their genres.
    """

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        self.classes_, genre, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.scaling_ = X.mean(axis=0), X.std(axis=0)
        chosen = _spread(len(X), _ANCHORS)
        self.anchors_ = _scaled(X[chosen], *self.scaling_)
        # Nystrom's features, which are exact when every song is an anchor.
        kernel = self._kernel(X)
        root = linalg.cholesky(kernel[chosen] + 1e-8 * np.eye(len(chosen)), lower=True)
        features = linalg.solve_triangular(root, kernel.T, lower=True, overwrite_b=True)
        solved = linalg.inv(features @ features.T + _PENALTY * np.eye(len(chosen))) @ features
        targets = np.eye(len(counts))[genre]
        weights, leverage = solved @ targets, np.vecdot(solved.T, features.T)[:, None]
        left_out = (features.T @ weights - leverage * targets) / (1 - leverage)
        fair = counts[genre] > 1  # a genre's only song, left out, cannot be recognised

        def loss(log_sharpness: float) -> float:
            logs = special.log_softmax(np.exp(log_sharpness) * left_out, axis=1)
            # The prior decides when the songs are few, or all of them are right.
            return (log_sharpness - np.log(5)) ** 2 * 2 - (logs * targets)[fair].sum()

        self.sharpness_ = np.exp(optimize.minimize_scalar(loss, bounds=(-3, 5)).x)
        self.weights_ = linalg.solve_triangular(root.T, weights)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Each song's probability of each of `classes_`: (songs, genres)."""
        return special.softmax(self.sharpness_ * (self._kernel(X) @ self.weights_), axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Each song's most probable genre."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        scaled = _scaled(rows, *self.scaling_)
        total = sum(rbf_kernel(scaled[:, g], self.anchors_[:, g], 0.5) for g in GROUPS.values())
        return np.add(1, total / len(GROUPS))  # the 1 is the regression's intercept


def _scaled(rows: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Standard scores, clipped, and weighted so that every group has a variance of about 1."""
    sizes = [group.stop - group.start for group in GROUPS.values()]
    scores = ((rows - mean) / (deviation + 1e-3))[:, : sum(sizes)]
    return scores.clip(-3, 3) / np.sqrt(np.repeat(sizes, sizes))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
