"""Recordings that share audio are found and kept together, and no others are."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from support import encode, noise, write_corpus

import hmmusic
from hmmusic.corpus import fingerprints, read_corpus
from hmmusic.corpus.copies import copy_notes, groups, too_few_artists
from hmmusic.studies.songs import usable

SR = 22050


def pairs(recordings):
    return fingerprints.sharing_pairs([fingerprints.peaks(np.float32(x)) for x in recordings])


def encoded(x, path, sr, codec):
    return hmmusic.load_audio(encode(path, soxr.resample(x, SR, sr), sr, codec))


COPIES = {
    "MP3": lambda x, folder: encoded(x, folder / "x.mp3", 44100, "libmp3lame"),
    "AAC": lambda x, folder: encoded(x, folder / "x.m4a", 32000, "aac"),
    "telephone": lambda x, folder: encoded(x, folder / "x.au", 8000, "pcm_mulaw"),
    "0.1 dB quieter": lambda x, _: 0.9886 * x,
    "40 dB quieter": lambda x, _: 0.01 * x,
    "turned over": lambda x, _: -x,
    "half a frame earlier": lambda x, _: x[256:],
    "after a silence": lambda x, _: np.r_[np.zeros(33_333), x],
    "a cut": lambda x, _: x[123_456 : 123_456 + 8 * SR],
    "in hiss": lambda x, _: x + 0.2 * x.std() * noise(0, len(x) / SR, SR),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_found(samples, tmp_path, kind):
    songs = [x[: 15 * SR] for x in samples]
    assert pairs(songs + [COPIES[kind](x, tmp_path) for x in songs]) == [(0, 3), (1, 4), (2, 5)]


def test_cuts_are_copies_only_where_they_overlap(samples):
    cuts = [samples[2][first : first + 12 * SR] for first in (0, 7 * SR + 99, 14 * SR + 1234)]
    assert pairs(cuts) == [(0, 1), (1, 2)]


def test_songs_that_only_begin_alike_or_hold_next_to_nothing_are_not_copies(samples):
    jingle, click = samples[0][: 4 * SR], np.eye(1, 6 * SR, SR)[0]
    hum = [np.sin(hz * np.arange(6 * SR) / SR) / 2 for hz in (314, 377)]
    assert not pairs([np.r_[jingle, samples[1]], np.r_[jingle, samples[2]], click, *hum])
    assert not pairs([click])


def test_no_two_bundled_songs_are_copies():
    songs = usable(read_corpus("bundled")).songs
    assert len(songs) == songs.recording.nunique() == 55


def test_no_two_songs_of_emotifys_sample_are_copies(reference):
    songs = usable(read_corpus(reference / "emotify-sample")).songs
    assert len(songs) == songs.recording.nunique() == 24


def test_the_pairs_that_are_tried_grow_as_the_collection_does(samples):
    # Copies of one song are the worst case, since each has all the landmarks of every other.
    song = fingerprints.peaks(samples[0])
    found = fingerprints.sharing_pairs([song] * 100)
    assert len(found) < 500  # of 4,950
    assert not hmmusic.evaluation.linked(100, found).any()


@pytest.fixture
def folder(samples, tmp_path):
    a, b, c = (x[: 12 * SR] for x in samples)
    files = {"pop/a.flac": (a, "Ann"), "pop/b.flac": (b, "Bo"), "rock/c.flac": (c, "Cy")}
    return write_corpus(tmp_path, files)


def test_copies_stay_in_the_corpus_as_one_group(folder, samples):
    more = {
        "pop/a cut.flac": (samples[0][SR : 9 * SR] / 2, ""),
        "pop/a live.flac": (samples[0][2 * SR : 11 * SR], "Bo"),
    }
    songs = usable(read_corpus(write_corpus(folder, more))).songs
    assert copy_notes(songs) == [f"{name} shares its audio with pop/a.flac" for name in more]
    assert songs.artist.notna().all()
    assert groups(songs).tolist() == [0, 0, 0, 1, 2]
    assert groups(songs, by_artist=True).tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("same", ["bytes", "samples", "audio"])
def test_a_recording_under_two_genres_trains_neither(folder, same):
    x = soundfile.read(folder / "pop/a.flac")[0]
    if same == "bytes":
        shutil.copy(folder / "pop/a.flac", folder / "rock/z.flac")
    else:
        write_corpus(folder, {"rock/z.flac": (x if same == "samples" else x[999:] / 2, "Zed")})
    corpus = usable(read_corpus(folder))
    assert corpus.songs.song.tolist() == ["pop/b.flac", "rock/c.flac"]
    assert corpus.skipped.reason.tolist() == [
        "is the same recording as rock/z.flac, which has another genre: rock",
        "is the same recording as pop/a.flac, which has another genre: pop",
    ]
    assert "pop/a.flac" in usable(read_corpus(folder, labelled=False)).songs.song.tolist()


@pytest.mark.parametrize(
    ("artists", "reason"),
    [
        ([None] * 10, "the songs have no artist tags"),
        (["A", "B"] + [None] * 70, "only 2 of the 72 songs have a known artist"),
        (["A"] * 10, "all the known songs are by one artist"),
        (["A", "B", "C"] * 3 + [None], ""),
    ],
)
def test_across_artists_needs_nearly_every_artist(artists, reason):
    songs = pd.DataFrame({"song": range(len(artists)), "artist": artists})
    assert too_few_artists(songs) == reason


@pytest.mark.parametrize("frames", range(-3, 4))
@pytest.mark.parametrize("bins", range(-2, 3))
def test_peaks_coincide_within_two_frames_and_one_bin(frames, bins):
    peaks = np.arange(1, 201) * 20 * 256 + 100
    share = fingerprints._overlap(peaks, peaks + frames * 256 + bins, 0)
    assert share == pytest.approx(float(abs(frames) <= 2 and abs(bins) <= 1), abs=0.01)


@pytest.mark.parametrize(("share", "copies"), [(0.62, True), (0.4, False)])
def test_one_shared_passage_decides_for_long_songs(rng, share, copies):
    for _ in range(100):
        a = np.arange(4000) * 6 * 256 + rng.integers(10, 100, 4000)
        b, first = a + 120, rng.integers(3200)
        shared = first + rng.choice(750, int(750 * share), replace=False)
        b[shared] = a[shared]
        assert (fingerprints._overlap(a, b, 0) > 0.55) == copies
