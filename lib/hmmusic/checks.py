"""The checks on what a caller passes to the features and the models.

Each returns its input in the one form that the library computes with, or raises an `InputError`
that says what to change.
"""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .errors import InputError

RATES = 1_000, 768_000  # samples a second
LOUDEST = 32  # a sample may pass full scale, as after a gain, but not by more than 30 dB
NARROW = 12  # our own features have up to this many dimensions, however short the sound
LARGEST = 1e12  # a frame's values stay below this, so that squared distances fit in float32
_REAL = "biuf"  # NumPy's kinds of real number


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """A whole number from `least` to `most`."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not (whole and least <= value <= most):
        span = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_number(name: str, value: Any, most: float = math.inf) -> float:
    """A finite number from 0 to `most`."""
    if not (isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)):
        span = f"from 0 to {most:g}" if most < math.inf else "of 0 or more"
        raise InputError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, *choices: str) -> None:
    """One of `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_rate(sr: Any) -> int:
    """A sample rate in Hz, as an int."""
    whole = isinstance(sr, float | np.floating) and float(sr).is_integer()
    return check_count("sr, the samples a second,", int(sr) if whole else sr, *RATES)


def as_generator(seed: Any) -> np.random.Generator:
    """The random numbers that `seed` stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(f"seed must be a whole number of 0 or more, not {seed!r}") from error


def as_array(name: str, values: Any) -> np.ndarray:
    """Real numbers from an array, a tensor, a DataFrame or nested lists."""
    if type(values) is not np.ndarray:
        values = _unwrapped(name, values)
    elif values.dtype.kind in _REAL:
        return values
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a dense array of numbers, with rows of one length and no text or "
            f"missing values ({error})"
        ) from error
    if array.dtype.kind not in _REAL:
        advice = ": take their magnitudes with abs()" if array.dtype.kind == "c" else ""
        raise InputError(f"{name} must be real numbers, not {array.dtype.name}{advice}")
    return array


def _unwrapped(name: str, values: Any) -> Any:
    """Deal with what `np.asarray` gets wrong: it drops masks, and cannot read every tensor."""
    if isinstance(values, list | tuple):
        plain = not values or isinstance(values[0], int | float | np.generic)
        return values if plain else [_unwrapped(name, item) for item in values]
    masked_tensor = type(values).__name__ == "MaskedTensor"
    if not values.get_mask().all() if masked_tensor else np.ma.is_masked(values):
        raise InputError(f"{name} have masked values: fill them in, or drop the rows with any")
    if hasattr(type(values), "detach"):
        tensor = (values.get_data() if masked_tensor else values).detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    return values


def as_finite(name: str, values: Any, axes: int = 0) -> np.ndarray:
    """Finite float64 numbers with at least this many `axes`."""
    array = as_array(name, values).astype(float, copy=False)
    if array.ndim < axes or not np.isfinite(array).all():
        raise InputError(f"{name} must be {'an array' if axes else 'numbers'} with no NaN or inf")
    return array


def extremes(array: np.ndarray) -> tuple[Any, Any]:
    """The least and the greatest value, or NaN. This is quicker to begin than `min` and `max`."""
    return array.item(array.argmin()), array.item(array.argmax())


def as_samples(samples: Any, least: int) -> np.ndarray:
    """One channel of floats whose full scale is 1, and at `least` so many."""
    array = as_array("samples", samples)
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim != 1:
        advice = f": average the channels with .mean(axis={np.argmin(array.shape or 0)})"
        raise InputError(
            f"samples must be one channel, not of shape {array.shape}{advice * (array.ndim == 2)}"
        )
    if len(array) < least:
        raise InputError(f"{len(array)} samples are too few for a frame of {least}")
    peak = max(-float(array.min()), float(array.max()))
    if not math.isfinite(peak):
        raise InputError("the samples hold NaN or infinity")
    # Quiet 16-bit sound stays below LOUDEST, but gives itself away by being whole numbers.
    if array.dtype.kind != "f" or peak > LOUDEST or (peak > 4 and not (array % 1).any()):
        raise InputError(
            f"samples must be floats in [-1, 1], not {array.dtype} that reach {peak:g}: "
            "divide them by their full scale, which is 32768 for 16-bit sound"
        )
    return array


def as_frames(frames: Any, dimensions: int = 0, *, wide: bool = True) -> np.ndarray:
    """One (frames, dimensions) array. `as_sequences` explains the options."""
    first, *others = as_sequences(frames, dimensions, wide=wide)
    if others:
        raise InputError(
            f"expected one (frames, dimensions) array, not {1 + len(others)}: "
            "pass them one at a time"
        )
    return first


def as_sequences(data: Any, dimensions: int = 0, *, wide: bool = True) -> list[np.ndarray]:
    """A (frames, dimensions) array, a batch of them, or a list of either, as a list of arrays.

    `dimensions` is what a model expects. With no model to say so, only the shape can show that
    an array is transposed, so more dimensions than frames are refused unless `wide` is set.
    Sequences that differ in length, or have at most `NARROW` dimensions, are taken as they are.
    """
    arrays = _pieces("frames", data, 2)
    for array in arrays:
        if array.ndim != 2 or not array.size:
            advice = ": for one dimension, pass x[:, None]" * (array.ndim == 1 and array.size > 0)
            raise InputError(
                f"frames must have the shape (frames, dimensions), not {array.shape}{advice}"
            )
        expected = dimensions or arrays[0].shape[1]
        if array.shape[1] != expected:
            owner = "a model" if dimensions else "the first sequence"
            transposed = len(array) == (dimensions or len(arrays[0]))
            raise InputError(
                f"the frames have {array.shape[1]} dimensions but {owner} has {expected}"
                + ": transpose (dimensions, frames) arrays with .T" * transposed
            )
        least, greatest = extremes(array)
        if not -LARGEST < least <= greatest < LARGEST:
            raise InputError(f"the frames hold NaN, infinity or a value beyond {LARGEST:g}")
    rows, columns = arrays[0].shape
    if not wide and columns > max(rows, NARROW) and all(len(array) == rows for array in arrays):
        raise InputError(
            f"an array of shape {rows, columns} has more dimensions than frames. If it is "
            "(dimensions, frames), as librosa's are, transpose it with .T. If it really is "
            f"{rows} frames of {columns} dimensions, pass wide=True"
        )
    # float32 stays as it is: a copy of a whole corpus would double its size.
    return [as_plain(array, np.float32 if array.dtype == np.float32 else float) for array in arrays]


def as_plain(array: np.ndarray, dtype: Any = float) -> np.ndarray:
    """The array, or a copy, in the one layout that the kernels are compiled for."""
    return array if array.dtype == dtype and array.flags.carray else array.astype(dtype, "C")


def as_integers(name: str, data: Any, count: int) -> list[np.ndarray]:
    """One sequence of whole numbers below `count`, or several, as a list of (frames,) arrays.

    A sequence may also be a (frames, 1) column, as pomegranate and hmmlearn have it.
    """
    arrays = _pieces(name, data, 1)
    if not all(map(len, arrays)):
        raise InputError(f"there are no {name} in a sequence: leave it out")
    every = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    least, greatest = extremes(every)
    if not 0 <= least <= greatest < count or (every.dtype.kind == "f" and (every % 1).any()):
        raise InputError(
            f"{name} must be whole numbers from 0 to {count - 1}, and these run from "
            f"{least} to {greatest}: np.unique(x, return_inverse=True) numbers them"
        )
    return [array.astype(np.int64, copy=False) for array in arrays]


def joined(sequences: list[np.ndarray], dtype: Any = float) -> np.ndarray:
    """Checked sequences end to end. A single one is not copied."""
    if len(sequences) == 1:
        return as_plain(sequences[0], dtype)
    return np.concatenate(sequences, dtype=dtype)


def _pieces(name: str, data: Any, axes: int, inside: bool = False) -> list[np.ndarray]:
    """Take lists and batches apart, down to arrays with at most this many axes."""
    if type(data) is not np.ndarray or data.dtype.hasobject:
        if isinstance(data, str | bytes | Mapping | set) or not isinstance(data, Iterable):
            kind = type(data).__name__
            raise InputError(f"{name} must be an array or a list of arrays, not {kind}")
        # A list, a generator, or a Series of arrays may hold sequences of different lengths.
        shape, dtype = getattr(data, "shape", None), getattr(data, "dtype", None)
        if shape is None or (len(shape) == 1 and dtype == np.dtype(object)):
            data = list(data)
            if not data:
                raise InputError(f"there are no {name}" + " in a sequence: leave it out" * inside)
            # [[0], [1]] is two sequences of symbols, but inside a batch it is one, as a column.
            column = inside and axes == 1 and all(_depth(x) == 1 and len(x) == 1 for x in data)
            if _depth(data[0]) >= axes and not column:
                return [piece for item in data for piece in _pieces(name, item, axes, True)]
    array = as_array(name, data)
    if axes == 1 and array.ndim > 1 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim == axes + 1 and len(array):
        return list(array)
    if axes == 1 and array.ndim != 1:
        raise InputError(f"{name} must be one whole number a frame, not of shape {array.shape}")
    return [array]


def _depth(item: Any) -> int:
    """The number of axes of an array, or of nested lists that may be ragged."""
    if isinstance(item, list | tuple | range):
        return 1 + (_depth(item[0]) if item else 0)
    return getattr(item, "ndim", 0)
