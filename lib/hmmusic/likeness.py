"""Comparing and classifying descriptors. See the appendix "What does move the accuracy?"."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel

from .descriptors import GROUPS

_ANCHORS = 1500  # a larger collection is compared with this many of its songs, not with them all
_PENALTY = 0.3


def similarities(queries: np.ndarray, corpus: np.ndarray) -> np.ndarray:
    """How alike each query is to each song of `corpus`, from 0 to 1: (queries, corpus).

    This is the mutual proximity of the descriptors' cosine: roughly, the chance that a random
    song of `corpus` is less like each of the two than they are like each other.
    """
    mean, deviation = corpus.mean(axis=0), corpus.std(axis=0)
    a, b = (_unit(_scaled(rows, mean, deviation)) for rows in (queries, corpus))
    # A cosine is linear in each song, so its mean and variance over the corpus need no pairs.
    centre = b.mean(axis=0)
    covariance = b.T @ b / len(b) - np.outer(centre, centre)

    def beaten(cosines: np.ndarray, songs: np.ndarray) -> np.ndarray:
        spread = np.sqrt(np.vecdot(songs @ covariance, songs) + 1e-12)
        return special.ndtr((cosines - songs @ centre) / spread)

    cosines = a @ b.T
    return beaten(cosines.T, a).T * beaten(cosines, b)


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
        chosen = np.linspace(0, len(X) - 1, min(len(X), _ANCHORS)).round().astype(int)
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

        sharpness = np.exp(optimize.minimize_scalar(loss, bounds=(-3, 5)).x)
        self.weights_ = sharpness * linalg.solve_triangular(root.T, weights)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Each song's probability of each of `classes_`: (songs, genres)."""
        return special.softmax(self._kernel(X) @ self.weights_, axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Each song's most probable genre."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        scaled = _scaled(rows, *self.scaling_)
        total = sum(rbf_kernel(scaled[:, g], self.anchors_[:, g], 0.5) for g in GROUPS.values())
        return 1 + total / len(GROUPS)  # the 1 is the regression's intercept


def _scaled(rows: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Standard scores, clipped, and weighted so that every group has a variance of about 1."""
    sizes = [group.stop - group.start for group in GROUPS.values()]
    return ((rows - mean) / (deviation + 1e-3)).clip(-3, 3) / np.sqrt(np.repeat(sizes, sizes))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
