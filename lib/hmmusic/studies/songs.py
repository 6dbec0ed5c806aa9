"""From a corpus to the songs that a study can use, each with its frames and its seed."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..audio import AudioError, load_audio
from ..cache import cached
from ..corpus import Corpus, file_checksum
from ..errors import InputError
from ..features import FRAME, mfcc
from ..parallel import each

SR = 22050
MIN_SECONDS = 5  # half of this holds two of the longest texture windows for each of 9 Gaussians
_SILENT = 2e-4  # from the lowest sample to the highest: no more than 16-bit dither


class Song(NamedTuple):
    """All that a worker is told about a song."""

    path: str
    sha256: str


class Survey(NamedTuple):
    seconds: float
    sound: str  # a checksum of the samples, which tags and names do not change
    fault: str  # why no study can use the song, if none can


def handles(songs: pd.DataFrame) -> list[Song]:
    """A `Song` for each row."""
    return list(map(Song, songs.path, songs.sha256))


def song_seed(seed: int, sha256: str) -> int:
    """A song's own seed. It does not depend on which other songs there are, or on their order."""
    return int.from_bytes(hashlib.sha256(f"{seed} {sha256}".encode()).digest()[:4])


def samples_of(song: Song, sr: int = SR) -> np.ndarray:
    """Decode a song, making sure that what is cached under its checksum is really that song."""
    samples = load_audio(song.path, sr)
    if file_checksum(song.path) != song.sha256:
        raise InputError(f"{song.path} changed during the run: start it again")
    return samples


def frames_of(song: Song) -> np.ndarray:
    """A song's 8 MFCCs."""
    return _decoded(song)[1]


def usable(corpus: Corpus, shortest: float = 0) -> Corpus:
    """Decode every song. Those that are unreadable, silent, short or repeats move to `skipped`.

    The rest gain a column of `seconds`. Short means under 5 s, or under `shortest`.
    """
    songs = corpus.songs
    surveys = pd.DataFrame(each(_try_survey, [(song,) for song in handles(songs)], "Decoding"))
    short = (surveys.fault == "") & (surveys.seconds < shortest)
    surveys.loc[short, "fault"] = f"is too short: this method needs {shortest} s"
    first = songs.song.groupby(surveys.sound).transform("first")
    repeat = (first != songs.song) & (surveys.fault == "")
    reasons = surveys.fault.mask(repeat, "is the same recording as " + first)
    left_out = pd.DataFrame({"path": songs.song, "reason": reasons})[reasons != ""]
    if len(left_out) == len(songs):
        path, reason = left_out.iloc[0]
        raise InputError(f"{corpus.name} holds no usable recordings: {path} {reason}")
    return replace(
        corpus,
        songs=songs.assign(seconds=surveys.seconds)[reasons == ""].reset_index(drop=True),
        skipped=pd.concat([corpus.skipped, left_out]).sort_values("path", ignore_index=True),
    )


@cached
def survey(song: Song) -> Survey:
    """What decoding shows of a song. It has its own cache entry, which is quick to read."""
    return _decoded(song)[0]


def _try_survey(song: Song) -> Survey:
    try:
        return survey(song)
    except AudioError as error:  # not cached: it may be a matter of permissions
        return Survey(0.0, "", error.reason)


@cached
def _decoded(song: Song) -> tuple[Survey, np.ndarray]:
    samples = samples_of(song)
    seconds, fault = len(samples) / SR, ""
    if seconds < MIN_SECONDS:
        fault = f"is too short: {seconds:.2f} s, where {MIN_SECONDS} s are needed"
    if len(samples) >= FRAME and np.ptp(samples) < _SILENT:
        fault = "is silent"
    sound = hashlib.sha256(samples.data).hexdigest()
    return Survey(seconds, sound, fault), np.empty((0, 8)) if fault else mfcc(samples, SR)
