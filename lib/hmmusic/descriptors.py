"""Samples to one vector for the whole song. See the appendix "What does move the accuracy?"."""

from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from .checks import as_finite, as_samples
from .errors import InputError
from .features import magnitudes, mfcc

_SIZES = {"moments": 40, "correlations": 190, "deltas": 40, "levels": 45, "onsets": 45}
_SIZES |= {"modulation": 66, "pulse": 24, "contrast": 24, "tonality": 38}
GROUPS = {
    name: slice(end - size, end)
    for (name, size), end in zip(_SIZES.items(), accumulate(_SIZES.values()), strict=True)
}
COVARIANCE = slice(512, 722)  # after the groups: the upper triangle for 20 MFCCs
_SR, _LONG = 22050, 4096  # long frames tell semitones apart from about 100 Hz
_OCTAVES = [8, 37, 74, 149, 297, 594, 1300]  # their bins at 43, 200, 400, ... 3200 and 7000 Hz
_BANDS = 30  # of the MFCCs' 36, those below 7 kHz: low rates and codecs lose the rest
_LEVEL = 0.05  # every song is brought to this root mean square
_RATES = [1, 2, 3, 5, 7, 10, 14, 20, 30, 46, 76]  # bins of 0.34 Hz, at which each range starts


def describe(samples: np.ndarray) -> np.ndarray:
    """The descriptor of 5 s or more of mono samples at 22,050 Hz. `GROUPS` names its parts.

    It ignores the overall level, silences, and all above 7 kHz. A long recording is described a
    minute at a time, and averaged.

    >>> describe(np.zeros(5 * 22050, np.float32)).shape
    (722,)
    """
    samples = as_samples(samples, 1)
    if len(samples) < 5 * _SR:
        raise InputError(f"a descriptor needs 5 s of sound, not {len(samples)} samples")
    pieces = sliding_window_view(samples, _SR // 2)[:: _SR // 2]
    swing = np.ptp(pieces, axis=1)
    # A half second is silent at 60 dB below the loudest, but the loudest 5 s always stay.
    kept = np.flatnonzero(swing >= min(swing.max() / 1000, np.sort(swing)[-10]))
    minutes = np.array_split(kept, max(1, round(len(kept) / 120)))
    return np.mean([_minute(pieces[rows].ravel()) for rows in minutes], axis=0)


def as_descriptors(rows: ArrayLike) -> np.ndarray:
    """A row from `describe` for each song."""
    rows = as_finite("descriptors", rows)
    if rows.shape[1:] != (COVARIANCE.stop,) or not len(rows):
        raise InputError(f"descriptors must be (songs, {COVARIANCE.stop}), not {rows.shape}")
    return rows


def scaled(rows: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Standard scores, clipped, and weighted so that every group has a variance of about 1."""
    sizes = [group.stop - group.start for group in GROUPS.values()]
    scores = ((rows - mean) / (deviation + 1e-3))[:, : sum(sizes)]
    return scores.clip(-3, 3) / np.sqrt(np.repeat(sizes, sizes))


def spread(count: int, most: int) -> np.ndarray:
    """The rows, at most `most` of `count`, that stand for a collection."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def levelled(samples: np.ndarray) -> np.ndarray:
    """The samples at the one level at which all songs are described."""
    # `std` would copy all the samples to float64.
    power = np.einsum("n,n", samples, samples, dtype=float) / len(samples)
    deviation = np.sqrt(abs(power - samples.mean(dtype=float) ** 2))
    peak = max(samples.max(), -samples.min())
    size = max(deviation, peak * _LEVEL / 3, 1e-9)  # a lone click is not made too loud
    return samples * np.float32(_LEVEL / size)


def band_levels(samples: np.ndarray) -> np.ndarray:
    """The decibels in each of the MFCCs' bands below 7 kHz: (30, frames)."""
    cepstra = np.ascontiguousarray(mfcc(samples, coefficients=36).T, float)
    return fft.idct(cepstra, axis=0, norm="ortho")[:_BANDS]


def _minute(samples: np.ndarray) -> np.ndarray:
    samples = levelled(samples)
    decibels = band_levels(samples)
    frames = fft.dct(decibels, axis=0, norm="ortho")[:20]
    nine, six = (
        np.array([some.mean(axis=0) for some in np.array_split(decibels, n)]) for n in (9, 6)
    )
    covariance = np.cov(frames) + 0.1 * np.eye(20)  # empty bands would make it singular
    deviations = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    levels = np.percentile(nine, [5, 25, 50, 75, 95], axis=1)
    levels[[0, 1, 3, 4]] = np.log1p(abs(levels[[0, 1, 3, 4]] - levels[2]))
    parts = [
        [frames.mean(axis=1), np.log(deviations)],
        (vectors * np.log(values) @ vectors.T)[np.triu_indices(20, 1)],
        [np.log(_change(frames, lag).std(axis=1) + 0.1) for lag in (1, 8)],
        levels,
        np.arcsinh(np.percentile(_change(nine, 2), [1, 10, 50, 90, 99], axis=1)),
        _modulation(six),
        _pulse(_change(six, 2).clip(0)),
        *_pitch(samples),
        covariance[np.triu_indices(20)],
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def _change(rows: np.ndarray, lag: int) -> np.ndarray:
    return rows[:, lag:] - rows[:, :-lag]


def _modulation(levels: np.ndarray) -> np.ndarray:
    """How much each band's level swings at each range of rates, from 0.3 to 43 Hz."""
    windows = sliding_window_view(levels, 256, axis=1)[:, ::64]
    windows = (windows - windows.mean(axis=2, keepdims=True)) * np.hanning(256)
    power = (abs(fft.rfft(windows)) ** 2).mean(axis=1)
    return np.log1p(np.add.reduceat(power, _RATES, axis=1))


def _pulse(onsets: np.ndarray) -> list[np.ndarray]:
    """How exactly each band's onsets repeat, at the best lag in each octave from 0.13 to 2 s."""
    spectrum = fft.rfft(onsets - onsets.mean(axis=1, keepdims=True), 8192)
    r = fft.irfft(abs(spectrum) ** 2)
    return [r[:, lag : 2 * lag].max(axis=1) / (r[:, 0] + 1) for lag in (11, 22, 44, 88)]


def _pitch(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From long frames: how far peaks stand out, and how steady and how in tune they are."""
    frames = sliding_window_view(samples, _LONG)[:: _LONG // 2]
    spectra = magnitudes(frames, _OCTAVES[-1])
    logs, contrast, steadiness = np.log(spectra + 0.01), [], []
    for low, high in pairwise(_OCTAVES):
        ranked, fifth = np.sort(logs[:, low:high]), (high - low) // 5
        middle = ranked[:, (high - low) // 2]
        for height in (ranked[:, -1] - middle, ranked[:, -fifth] - ranked[:, fifth]):
            contrast += [height.mean(), height.std()]
        ripple = np.diff(logs[:, low:high])
        energy = (ripple**2).mean() + 1e-3
        steadiness += [(ripple[lag:] * ripple[:-lag]).mean() / energy for lag in (1, 2, 4, 16)]
    bins = np.arange(19, 594)  # 100 to 3200 Hz
    semitones = 12 * np.log2(bins * _SR / _LONG / 440)
    power = spectra[:, bins].astype(float) ** 2
    power /= power.sum(axis=1, keepdims=True) + 1e-6
    chroma = power @ np.eye(12)[semitones.round().astype(int) % 12]
    # Sizes of Fourier coefficients round the circle of pitch classes do not depend on the key.
    chords, key = abs(fft.rfft(chroma)).mean(axis=0)[1:], abs(fft.rfft(chroma.mean(axis=0)))[1:]
    tuning = power @ np.cos(2 * np.pi * semitones) + 1j * (power @ np.sin(2 * np.pi * semitones))
    return np.array(contrast), np.r_[
        steadiness, chords, key, abs(tuning).mean(), abs(tuning.mean())
    ]
