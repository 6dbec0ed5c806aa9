"""A file to mono samples, with PyAV."""

import os
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
import soxr

from .checks import check_rate
from .containers import opened, stated_seconds, whole_frames
from .errors import AudioError
from .locations import expanded

MAX_HOURS = 6
_CHUNK = 1 << 15  # samples handed from FFmpeg to NumPy at a time
_OPPOSED = -0.5  # channels that correlate below this are taken to be wired the wrong way round
_OVERSHOOT = 1.5  # a lossy codec may ring this far past full scale, where its source was clipped


def load_audio(path: str | os.PathLike[str], sr: int = 22050) -> np.ndarray:
    """Decode a whole recording to float32 mono in [-1, 1]: the mean of its channels.

    Any format that FFmpeg decodes is read, whatever the file is called. A channel of opposite
    polarity is turned over first, and float audio that passes full scale is turned down. Damaged
    packets are skipped. A file that has lost more than a tenth, or is over six hours long, raises
    `InputError`.

    >>> import hmmusic
    >>> hmmusic.load_audio(hmmusic.load_corpus().path[0]).shape
    (2205000,)
    """
    check_rate(sr)
    path = expanded(path)
    products: dict[int, np.ndarray] = {}
    samples, floats = _decode(path, sr, {}, products)
    signs = {channels: _polarities(sums) for channels, sums in products.items()}
    if any((each < 0).any() for each in signs.values()):
        del samples
        samples, _ = _decode(path, sr, signs, {})
    peak = max(samples.max(), -samples.min())
    if peak > (1 if floats else _OVERSHOOT):
        samples /= 32768 if 256 < peak <= 32768 else peak  # the first is 16-bit values as floats
    return samples.clip(-1, 1, out=samples)


def read_tags(path: str | os.PathLike[str]) -> dict[str, str]:
    """A recording's tags, such as ``artist`` and ``title``, under lower-case keys."""
    try:
        return _tags(expanded(path), id3=True)
    except AudioError:  # FFmpeg may know the format only once an ID3 tag is out of the way
        return _tags(expanded(path), id3=False)


def _tags(path: Path, id3: bool) -> dict[str, str]:
    with opened(path, id3=id3) as container:
        tags = container.streams.audio[0].metadata | container.metadata
    return {key.lower(): _text(value) for key, value in tags.items()}


def _text(tag: str) -> str:
    """A tag that is not UTF-8 is read as Latin-1, as ID3v1 prescribes, which loses no byte."""
    data = tag.encode(errors="surrogateescape")
    return tag if data.decode(errors="ignore") == tag else data.decode("latin-1")


def _decode(
    path: Path, sr: int, signs: dict[int, np.ndarray], products: dict[int, np.ndarray]
) -> tuple[np.ndarray, bool]:
    """The mono samples, and whether the file stores floats.

    For each number of channels, `signs` may give their polarities, and `products` is filled with
    the sums of their products.
    """
    samples = bytearray()  # grows in place, where a list of pieces would be held twice
    with opened(path) as container:
        _check_length(path, stated_seconds(container, path))
        floats = str(container.streams.audio[0].name).startswith(("pcm_f", "wavpack"))
        # Joined files may change their rate or layout part-way.
        frames = whole_frames(container, path)
        runs = groupby(frames, lambda f: (f.sample_rate, f.layout.nb_channels, f.format.name))
        for (rate, channels, _), run in runs:
            resampler = soxr.ResampleStream(rate, sr, 1)
            mean = np.float32(signs.get(channels, np.ones(channels)) / channels)
            for block in _blocks(run, channels):
                if not np.isfinite(block).all():
                    raise AudioError(path, "holds samples that are not numbers")
                some = block[::16].astype(float)
                products[channels] = products.get(channels, 0) + some.T @ some
                samples += resampler.resample_chunk(block @ mean).data
                _check_length(path, len(samples) / 4 / sr)
            samples += resampler.resample_chunk(np.empty(0, np.float32), last=True).data
    if not samples:
        raise AudioError(path, "holds no audio")
    return np.frombuffer(samples, np.float32), floats


def _polarities(products: np.ndarray) -> np.ndarray:
    """-1 for each channel that opposes the loudest, and 1 for the others."""
    sizes = np.sqrt(products.diagonal())
    loudest = sizes.argmax()
    signs = np.where(products[loudest] < _OPPOSED * sizes * sizes[loudest], -1, 1)
    return signs * signs[0]


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise AudioError(path, f"is longer than the limit of {MAX_HOURS} hours: split it")


def _blocks(frames: Iterator[av.AudioFrame], channels: int) -> Iterator[np.ndarray]:
    """The frames as float arrays of (samples, channels)."""
    # FFmpeg only converts to float here: its own mono mix is 3 dB louder than the mean.
    # Most codecs give a plane for each channel, but PyAV mishandles eight or more planes.
    planes = channels < 8
    to_float = av.AudioResampler("fltp" if planes else "flt")
    for frame in chain(_gathered(frames), [None]):
        for block in to_float.resample(frame):
            yield block.to_ndarray().T if planes else block.to_ndarray().reshape(-1, channels)


def _gathered(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """The same samples in long frames: a codec's own are so short that Python would dominate."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # the queue would object to the gap that damage leaves
        queue.write(frame)
        if queue.samples >= _CHUNK:
            yield queue.read()  # type: ignore[misc]
    if rest := queue.read():
        yield rest
