"""The inner loops of the features: samples to windowed frames, and frames to band energies.

Frames go through in blocks that reuse one buffer, which stays in the processor's cache however
long the recording is.
"""

from collections.abc import Iterator

import numba
import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError

Blocks = Iterator[np.ndarray]
_BLOCK = 128


def windowed(
    samples: ArrayLike, window: np.ndarray, hop: int, preemphasis: float = 0, size: int = 0
) -> Blocks:
    """Blocks of frames, pre-emphasised, windowed and padded to `size`. Each overwrites the last."""
    samples = np.asarray(samples)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise InputError(
            "samples must be one channel of floats in [-1, 1], "
            f"not {samples.dtype} of shape {samples.shape}"
        )
    if len(samples) < len(window):
        raise InputError(f"{len(samples)} samples are too few for a frame of {len(window)}")
    samples = np.ascontiguousarray(samples, np.promote_types(samples.dtype, np.float32))
    count, buffer = (len(samples) - len(window)) // hop + 1, np.zeros((_BLOCK, size or len(window)))
    for first in range(0, count, _BLOCK):
        block = buffer[: count - first]
        if not _window(samples[first * hop :], window, hop, float(preemphasis), block):
            raise InputError("the samples hold NaN or infinity")
        yield block


def log_bands(blocks: Blocks, bank: np.ndarray, power: bool) -> Blocks:
    """The log of each band's weighted magnitudes, or with `power` their squares, floored at 1."""
    # A triangle is zero in most bins, so each band sums only from its first bin to its last.
    first, stop = (bank > 0).argmax(axis=1), bank.shape[1] - (bank[:, ::-1] > 0).argmax(axis=1)
    buffer = np.empty((_BLOCK, bank.shape[1]), complex)
    for block in blocks:
        spectra = np.fft.rfft(block, out=buffer[: len(block)]).view(float)
        yield np.log(_bands(spectra, bank, first, stop, bool(power)))


@numba.njit(cache=True, nogil=True)
def _window(
    samples: np.ndarray, window: np.ndarray, hop: int, preemphasis: float, out: np.ndarray
) -> bool:
    """Fill `out`. Returns whether all is finite."""
    finite = True
    for t in range(len(out)):
        y, row = samples[t * hop : t * hop + len(window)], out[t]
        row[0] = (y[0] - preemphasis * y[0]) * window[0]  # inside the frame, as HTK does it
        for n in range(1, len(window)):
            row[n] = (y[n] - preemphasis * y[n - 1]) * window[n]
            finite &= abs(row[n]) < np.inf
    return finite


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nnan"})
def _bands(
    spectra: np.ndarray, bank: np.ndarray, first: np.ndarray, stop: np.ndarray, power: bool
) -> np.ndarray:
    bands, level = np.empty((len(spectra), len(bank))), np.empty(bank.shape[1])
    for t in range(len(spectra)):
        for k in range(len(level)):
            square = spectra[t, 2 * k] ** 2 + spectra[t, 2 * k + 1] ** 2
            level[k] = square if power else np.sqrt(square)
        for band in range(len(bank)):
            energy = 0.0
            for k in range(np.uint64(first[band]), np.uint64(stop[band])):
                energy += bank[band, k] * level[k]
            bands[t, band] = max(energy, 1.0)
    return bands
