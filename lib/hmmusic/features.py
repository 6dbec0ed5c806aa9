"""Samples to a (frames, dimensions) array. See the chapters on MFCCs and on features that see time.

Cepstra are computed in float64, a block of frames at a time, and returned as float32.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from .checks import as_finite, as_frames, as_samples, check_count, check_number, check_rate
from .errors import InputError

FRAME, HOP = 512, 256  # the MA Toolbox's, in samples
HTK_FRAME, HTK_HOP = 0.025, 0.010  # in seconds
_BLOCK = 128  # frames at a time, so that memory stays flat however long the recording is
_CEPSTRA = np.arange(1, 13)  # HTK keeps c1 to c12
_LIFTER = 1 + 11 * np.sin(np.pi * _CEPSTRA / 22)


def mfcc(samples: ArrayLike, sr: int = 22050, *, coefficients: int = 8) -> np.ndarray:
    """MFCCs by the MA Toolbox's recipe, as Flexer et al. used them: (frames, coefficients).

    `samples` lie in [-1, 1]. Frames are 512 samples long and 256 apart, with no padding.
    Coefficient 0, the frame's level, is the first column.

    >>> mfcc(np.zeros(22050)).shape
    (85, 8)
    """
    bank = ma_filterbank(sr)
    check_count("coefficients", coefficients, 1, len(bank))
    window = np.hanning(FRAME)
    window *= 10 ** (96 / 20) * 2 / window.sum()  # a full-scale sine peaks at 96 dB
    dct = 10 / np.log(10) * _dct(len(bank))[:, :coefficients]
    return _cepstra(_windowed(samples, window, HOP), bank, dct, power=True)


def ma_filterbank(sr: int = 22050) -> np.ndarray:
    """The MA Toolbox's triangles of unit area: (bands, 257), with 36 bands at 22,050 Hz."""
    return _ma_filterbank(check_rate(sr))


@cache
def _ma_filterbank(sr: int) -> np.ndarray:
    edges = mel_to_hz(np.linspace(1, hz_to_mel(16000), 42))
    edges[0] = 20
    bank = _triangles(edges, fft.rfftfreq(FRAME, 1 / sr)) * (2 / (edges[2:] - edges[:-2]))[:, None]
    bank = bank[edges[1:-1] < sr / 2]
    bank.flags.writeable = False  # every caller shares this array
    return bank


def htk_mfcc(
    samples: ArrayLike,
    sr: int,
    *,
    channels: int = 20,
    fmin: float = 0,
    fmax: float | None = None,
    preemphasis: float = 0.97,
    power: bool = False,
    c0: bool = False,
) -> np.ndarray:
    """MFCCs c1 to c12 by HTK's recipe, as Karpov used them: (frames, 12).

    `samples` lie in [-1, 1]. Frames are 25 ms long and 10 ms apart, rounded down to whole
    samples. `channels` triangles span `fmin` to `fmax` Hz and weigh the magnitude spectrum,
    or with `power` its square. `c0` puts coefficient 0 before the others.

    >>> htk_mfcc(np.zeros(11025), 11025).shape
    (98, 12)
    """
    sr, fmin = check_rate(sr), check_number("fmin", fmin)
    fmax = sr / 2 if fmax is None else check_number("fmax", fmax)
    if not fmin < fmax <= sr / 2:
        raise InputError(f"need 0 <= fmin < fmax <= {sr / 2:g} Hz, not {fmin:g} and {fmax:g}")
    check_count("channels", channels, len(_CEPSTRA) + 1, 1000)
    bank, dct = _htk_filterbank(sr, channels, fmin, fmax), _dct(channels)[:, _CEPSTRA] * _LIFTER
    if c0:  # HTK scales it as it does the others, which the orthonormal DCT does not
        dct = np.column_stack([np.sqrt(2) * _dct(channels)[:, 0], dct])
    blocks = _htk_frames(samples, sr, preemphasis, size=2 * (bank.shape[1] - 1))
    return _cepstra(blocks, bank, dct, power)


@cache
def _htk_filterbank(sr: int, channels: int, fmin: float, fmax: float) -> np.ndarray:
    size = 1 << (int(HTK_FRAME * sr) - 1).bit_length()
    edges = np.linspace(hz_to_mel(fmin), hz_to_mel(fmax), channels + 2)
    bank = _triangles(edges, hz_to_mel(fft.rfftfreq(size, 1 / sr)))
    # HTK leaves out the bin nearest to each end of the range: by default DC and Nyquist.
    bank[:, : int(fmin * size / sr + 1.5)] = bank[:, int(fmax * size / sr + 0.5) :] = 0
    if not bank.any():
        raise InputError(f"no frequency bin lies from {fmin:g} to {fmax:g} Hz: widen the range")
    return bank


def _htk_frames(
    samples: ArrayLike, sr: int, preemphasis: float, size: int = 0
) -> Iterator[np.ndarray]:
    preemphasis = check_number("preemphasis", preemphasis, 1)
    window = 32768 * np.hamming(int(HTK_FRAME * sr))  # HTK works at the scale of 16-bit samples
    return _windowed(samples, window, int(HTK_HOP * sr), preemphasis, size)


def _windowed(
    samples: ArrayLike, window: np.ndarray, hop: int, preemphasis: float = 0, size: int = 0
) -> Iterator[np.ndarray]:
    """Blocks of frames, pre-emphasised, windowed and padded with zeros to `size`.

    The blocks share one buffer, so each must be used before the next is asked for.
    """
    length = len(window)
    samples = as_samples(samples, length)
    buffer = np.zeros((_BLOCK, size or length))
    signal = np.zeros((_BLOCK - 1) * hop + length)  # the samples of one block
    frames = sliding_window_view(signal, length)[::hop]
    for first in range(0, len(samples) - length + 1, _BLOCK * hop):
        y = samples[first : first + len(signal)]
        count = (len(y) - length) // hop + 1
        signal[: len(y)] = y
        if preemphasis:
            # HTK stays inside the frame, whose first sample stands in for the one before it.
            heads = frames[:count, 0] - preemphasis * frames[:count, 0]
            signal[1:] -= preemphasis * signal[:-1]
        np.multiply(frames[:count], window, out=buffer[:count, :length])
        if preemphasis:
            buffer[:count, 0] = heads * window[0]
        yield buffer[:count]


def _cepstra(
    blocks: Iterator[np.ndarray], bank: np.ndarray, dct: np.ndarray, power: bool
) -> np.ndarray:
    """Each frame's spectrum, summed in bands, floored at 1, and its logarithm put through `dct`."""
    spectra, weights, parts = np.empty((_BLOCK, bank.shape[1]), complex), bank.T.copy(), []
    for block in blocks:
        levels = np.abs(np.fft.rfft(block, out=spectra[: len(block)]))
        if power:
            levels *= levels
        parts.append((np.log(np.maximum(levels @ weights, 1)) @ dct).astype(np.float32))
    return np.concatenate(parts)


def magnitudes(frames: np.ndarray, bins: int) -> np.ndarray:
    """The first `bins` of each frame's spectrum under a Hann window, in the frames' precision."""
    window = np.hanning(frames.shape[1]).astype(np.float32)
    levels = np.empty((len(frames), bins), np.result_type(frames, window))
    step = _BLOCK * FRAME // len(window)  # a block that stays in the processor's cache
    for first in range(0, len(frames), step):
        block = slice(first, first + step)
        np.abs(fft.rfft(frames[block] * window)[:, :bins], out=levels[block])
    return levels


def lpcc(
    samples: ArrayLike, sr: int, *, order: int = 14, preemphasis: float = 0.97, c0: bool = False
) -> np.ndarray:
    """Cepstra c1 to c12 of each frame's linear predictor: (frames, 12).

    The frames, window and lifter are those of `htk_mfcc`. A silent frame gives zeros. `c0` puts
    the log of the predictor's gain before the others.
    """
    sr = check_rate(sr)
    check_count("order", order, 1, int(HTK_FRAME * sr) - 1)
    blocks = _htk_frames(samples, sr, preemphasis)
    r = np.concatenate([autocorrelation(block, order) for block in blocks])
    weights, reflections = levinson(r)
    cepstra = lpc_to_cepstra(weights) * _LIFTER
    if c0:
        unexplained = r[:, 0] * (1 - reflections**2).prod(axis=1)
        cepstra = np.column_stack([np.log(np.maximum(unexplained, 1)) / 2, cepstra])
    return cepstra.astype(np.float32)


def autocorrelation(frames: ArrayLike, lags: int) -> np.ndarray:
    """Each frame's products with itself at lags 0 to `lags`: (..., lags + 1)."""
    frames = as_finite("frames", frames, axes=1)
    length = frames.shape[-1]
    check_count("lags", lags, 0, length)
    products = [np.vecdot(frames[..., k:], frames[..., : length - k]) for k in range(lags + 1)]
    return np.stack(products, axis=-1)


def levinson(r: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Levinson-Durbin: the predictor's weights and reflection coefficients, each (..., order).

    `r` is an autocorrelation, (..., order + 1). The prediction of ``y[n]`` is
    ``weights[0] * y[n - 1] + weights[1] * y[n - 2] + ...``
    """
    r = as_finite("r", r, axes=1)
    if not r.shape[-1] or (abs(r) > 1.000001 * r[..., :1]).any():
        raise InputError("r must be an autocorrelation along its last axis, largest at lag 0")
    weights: np.ndarray = np.zeros(r[..., 1:].shape)
    reflections = np.zeros_like(weights)
    error = r[..., 0]
    for i in range(r.shape[-1] - 1):
        unexplained = r[..., i + 1] - np.vecdot(weights[..., :i], r[..., i:0:-1])
        # Silence, or a signal already predicted perfectly, leaves nothing to explain.
        k = unexplained / np.where(error > 1e-12 * r[..., 0], error, np.inf)
        weights[..., :i] -= k[..., None] * weights[..., :i][..., ::-1]
        weights[..., i] = reflections[..., i] = k
        error = error * (1 - k**2)
    return weights, reflections


def lpc_to_cepstra(weights: ArrayLike, count: int = 12) -> np.ndarray:
    """Cepstra c1 to c`count` of the all-pole filter with these predictor weights."""
    weights = as_finite("weights", weights, axes=1)
    cepstra = np.zeros((*weights.shape[:-1], check_count("count", count, 1, 10_000)))
    cepstra[..., : weights.shape[-1]] = weights[..., :count]
    for n in range(2, count + 1):
        k = np.arange(max(1, n - weights.shape[-1]), n)
        cepstra[..., n - 1] += np.vecdot(k / n * cepstra[..., k - 1], weights[..., n - k - 1])
    return cepstra


def with_deltas(frames: ArrayLike, order: int = 2, *, wide: bool = False) -> np.ndarray:
    """Append deltas and, at order 2, accelerations: (frames, (order + 1) * dimensions).

    Both are backward differences, as on Karpov's slide. The first frame's are zero.
    Set `wide` if there really are more dimensions than frames, which otherwise looks transposed.

    >>> with_deltas(np.array([[1.0], [4.0], [9.0]]))
    array([[1., 0., 0.],
           [4., 3., 3.],
           [9., 5., 2.]])
    """
    parts = [as_frames(frames, wide=wide)]
    for _ in range(check_count("order", order, 0, 100)):
        parts.append(np.diff(parts[-1], axis=0, prepend=parts[-1][:1]))
    return np.hstack(parts)


def texture_windows(frames: ArrayLike, length: int, hop: int, *, wide: bool = False) -> np.ndarray:
    """The mean, then the variance, over `length` frames every `hop`: (windows, 2 * dimensions).

    Set `wide` if there really are more dimensions than frames, which otherwise looks transposed.

    >>> texture_windows(np.arange(6.0)[:, None], length=4, hop=2)
    array([[1.5 , 1.25],
           [3.5 , 1.25]], dtype=float32)
    """
    length, hop = check_count("length", length), check_count("hop", hop)
    values = as_frames(frames, wide=wide).astype(float, copy=False)
    if len(values) < length:
        raise InputError(f"{len(values)} frames are too few for a texture window of {length}")
    # One array for each place in the window keeps every sum long and contiguous.
    places = [values[i : len(values) - length + i + 1 : hop] for i in range(length)]
    mean = sum(places) / length
    variance = sum((place - mean) ** 2 for place in places) / length
    return np.hstack([mean, variance], dtype=np.float32)


def hz_to_mel(hz: ArrayLike) -> np.ndarray:
    """The mel scale that HTK and the MA Toolbox share."""
    hz = as_finite("hz", hz)
    if (hz < 0).any():
        raise InputError("hz must be frequencies of 0 or more")
    return 1127 * np.log1p(hz / 700)


def mel_to_hz(mel: ArrayLike) -> np.ndarray:
    """The inverse of `hz_to_mel`."""
    return 700 * np.expm1(as_finite("mel", mel) / 1127)


def _triangles(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Triangles of unit height on each three neighbouring edges: (edges - 2, points)."""
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(points, three, [0, 1, 0]) for three in corners])


@cache
def _dct(size: int) -> np.ndarray:
    """The orthonormal DCT-II, as a matrix that multiplies a row from the right."""
    return fft.dct(np.eye(size), norm="ortho")
