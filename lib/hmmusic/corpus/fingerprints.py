"""Finding recordings that share audio, whatever was done to their encoding, level or ends.

A recording is reduced to the *peaks* of its spectrogram below 2.7 kHz, which survive all of that.
Three neighbouring peaks make a *landmark*. Sorting the landmarks of the whole collection brings
equal ones together, so no song is compared with every other. Two songs with several equal
landmarks at one lag are then laid over each other, and are copies if their peaks coincide.
"""

from collections.abc import Sequence

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from ..features import magnitudes

_FRAME, _HOP, _BINS = 512, 128, 256  # at a quarter of 22,050 Hz, so 43 frames a second
_BLOCK = 4096  # frames at a time, which bounds the memory
_REACH = 10  # a peak is the highest point within this many frames and bins: about 17 a second
_TRIPLES = [(1, 2), (1, 3), (2, 3), (2, 4)]  # a landmark is a peak and these later ones
_PARTNERS = 4  # a landmark is matched with only this many of its equals, to keep the work linear
_VOTES = 3  # equal landmarks at one lag that make two songs worth laying over each other
_SHARED = 0.55  # the share of peaks that coincide: about 0.8 in copies, and 0.03 in other songs
_FEWEST, _PASSAGE = 50, 750  # the peaks in about 3 s and in 45 s
_NEAR = np.arange(-2, 3, dtype=np.int32)[:, None] * _BINS - 1  # a bin down, in each of five frames
_PLACE_BITS = 32  # a landmark is sorted as one integer, with its frame in the collection last


def peaks(samples: np.ndarray) -> np.ndarray:
    """The peaks of mono samples at 22,050 Hz, in order, each as frame * 256 + bin."""
    low = soxr.resample(samples, 4, 1, "LQ")
    frames = sliding_window_view(low, _FRAME)[::_HOP]
    floor = np.ptp(low) / 50  # 70 dB down
    found = []
    for first in range(0, len(frames), _BLOCK):
        levels = magnitudes(frames[first : first + _BLOCK], _BINS)
        highest = _running_maximum(_running_maximum(levels).T).T
        found.append(first * _BINS + np.flatnonzero((levels == highest) & (levels > floor)))
    return np.concatenate(found).astype(np.int32)


def sharing_pairs(songs: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """The pairs (i, j), with i < j, that share audio. Each song is given by its `peaks`."""
    tried = _candidates(songs)
    return sorted({(i, j) for i, j, lag in tried if _overlap(songs[i], songs[j], lag) > _SHARED})


def _running_maximum(rows: np.ndarray) -> np.ndarray:
    """The largest value within `_REACH` rows. Doubling the span is quicker than SciPy's filter."""
    rows, span = np.pad(rows, [(_REACH, _REACH), (0, 0)]), 1
    while step := min(span, 2 * _REACH + 1 - span):
        rows, span = np.maximum(rows[step:], rows[:-step]), span + step
    return rows


def _landmarks(song: np.ndarray, offset: int) -> np.ndarray:
    """Each different landmark's three bins and two gaps, and then `offset` plus its first frame."""
    frames, bins = np.divmod(song.astype(np.int64), _BINS)
    first = np.arange(len(song) - 4).repeat(len(_TRIPLES))
    second, third = first + np.resize(_TRIPLES, (len(first), 2)).T
    # Gaps are halved, because a shift of part of a frame moves some peaks to the next frame.
    gaps = [(frames[later] - frames[first]) // 2 % 8 for later in (second, third)]
    parts = bins[first], bins[second], bins[third], *gaps
    names, earliest = np.unique(np.ravel_multi_index(parts, [_BINS] * 3 + [8, 8]), True)
    return names << _PLACE_BITS | offset + frames[first[earliest]]


def _candidates(songs: Sequence[np.ndarray]) -> list[tuple[int, int, int]]:
    """Songs i < j with several equal landmarks, and how many frames later those come in i."""
    lengths = np.array([song.max(initial=0) // _BINS + 1 for song in songs], np.int64)
    offsets, longest = lengths.cumsum() - lengths, lengths.max()
    marks = np.concatenate(list(map(_landmarks, songs, offsets)))
    marks.sort()
    shape, votes = (len(songs), len(songs), longest), []
    for first in range(0, len(marks), 1 << 22):
        names, places = np.divmod(marks[first : first + (1 << 22)], 1 << _PLACE_BITS)
        for step in range(1, _PARTNERS + 1):
            equal = np.flatnonzero(names[:-step] == names[step:])
            here, there = places[equal], places[equal + step]
            i, j = (offsets.searchsorted(place, "right") - 1 for place in (here, there))
            lags = (here - offsets[i]) - (there - offsets[j])
            votes.append(np.ravel_multi_index((i, j, (lags + longest) // 2), shape))
    keys, counts = np.unique(np.concatenate([np.empty(0, int), *votes]), return_counts=True)
    keys, counts = keys[counts >= _VOTES], counts[counts >= _VOTES]
    # Repeated music gets votes at many lags. Each pair's three strongest are enough.
    keys = keys[np.lexsort((-counts, keys // longest))]
    rank = np.arange(len(keys)) - (keys // longest).searchsorted(keys // longest)
    i, j, halves = np.unravel_index(keys[rank < 3], shape)
    return list(zip(i.tolist(), j.tolist(), (2 * halves - longest).tolist(), strict=True))


def _overlap(a: np.ndarray, b: np.ndarray, lag: int) -> float:
    """The share of peaks that coincide when b is delayed by about `lag` frames.

    It is taken over all of the overlap or, where that is long, over its best 45 s. So a remix
    that quotes a few bars stays another song.
    """
    b = b + lag * _BINS
    first, last = max(a[0], b[0]), min(a[-1], b[-1])
    within = (song[song.searchsorted(first) : song.searchsorted(last, "right")] for song in (a, b))
    a, b = sorted(within, key=len)
    if len(a) < _FEWEST:
        return 0.0
    # Most long pairs share only a phrase, and a glance at every eighth peak shows that.
    if len(a) > _PASSAGE and _best_share(a[::8], b, _PASSAGE // 8) < _SHARED / 2:
        return 0.0
    return _best_share(a, b, min(len(a) - 1, _PASSAGE)) * (len(a) / len(b)) ** 0.5


def _best_share(a: np.ndarray, b: np.ndarray, span: int) -> float:
    """The largest share of `span` neighbouring peaks of a that b has too.

    A peak of b counts if it is within two frames and one bin.
    """
    lowest = _NEAR + a
    gaps = b.take(b.searchsorted(lowest), mode="clip") - lowest
    found = ((gaps >= 0) & (gaps <= 2)).any(axis=0).cumsum()
    return (found[span:] - found[:-span]).max() / span
