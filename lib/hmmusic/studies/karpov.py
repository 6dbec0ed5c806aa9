"""Karpov (2002): one left-to-right HMM a genre, trained and tested on clips of ten seconds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import evaluation
from ..cache import cached
from ..errors import InputError, Unsupported
from ..features import htk_mfcc, lpcc, with_deltas
from ..models.em import fit_parameters
from ..models.parameters import Fitting, Parameters, stack
from ..models.scoring import score_stack
from ..parallel import each
from .songs import Song, handles, samples_of

SR, CLIP_SECONDS, CLIPS, TRIALS = 11025, 10, 10, 15
FITTING = Fitting(max_iter=20)
KEYS = ["features", "states", "genres", "split"]
EMOTIFY_THREE = ("classical", "electronic", "rock")  # pop is the one that sounds like the others
_SONGS_A_TASK = 16


class Experiment(NamedTuple):
    features: str
    states: int
    genres: int  # on the slides, 4 (all of them) or 3
    split: str


EXPERIMENTS = [
    Experiment("mfcc", 4, 4, "clip"),
    Experiment("mfcc_d_a", 4, 4, "clip"),
    Experiment("lpcc", 4, 4, "clip"),
    Experiment("mfcc_d_a", 3, 3, "clip"),
    Experiment("mfcc_d_a", 4, 3, "clip"),
    Experiment("mfcc_d_a", 5, 3, "clip"),
    Experiment("mfcc_d_a", 5, 3, "song"),
    Experiment("mfcc_d_a", 5, 3, "artist"),  # ours
]


def cut_clips(samples: np.ndarray) -> np.ndarray:
    """Ten evenly spaced clips, or as many as fit without overlap: (clips, samples)."""
    length = CLIP_SECONDS * SR
    starts = np.linspace(0, len(samples) - length, min(CLIPS, len(samples) // length)).astype(int)
    return np.array([samples[start : start + length] for start in starts])


def clip_frames(song: Song, features: str) -> list[np.ndarray]:
    """The frames of each of a song's clips."""
    clips = _cepstra(song)["lpcc" if features == "lpcc" else "mfcc"]
    return [with_deltas(clip) for clip in clips] if features == "mfcc_d_a" else clips


@cached
def _cepstra(song: Song) -> dict[str, list[np.ndarray]]:
    clips = cut_clips(samples_of(song, SR))
    return {"mfcc": [htk_mfcc(c, SR) for c in clips], "lpcc": [lpcc(c, SR) for c in clips]}


def _count_clips(song: Song) -> int:
    return len(clip_frames(song, "mfcc"))


def left_out(songs: pd.DataFrame) -> pd.DataFrame:
    """The songs that this study cannot use: path (within the corpus), reason."""
    short = songs.seconds < CLIP_SECONDS
    alone = (~short).groupby(songs.genre).transform("sum") < 2
    reasons = np.where(short, "is too short for a clip of 10 s", "is the only song of its genre")
    table = pd.DataFrame({"path": songs.song, "reason": reasons})[short | alone]
    return table.assign(reason=table.reason + ", so Karpov's study leaves it out")


def eligible(songs: pd.DataFrame) -> pd.DataFrame:
    """The songs that are not `left_out`."""
    return songs[~songs.song.isin(left_out(songs).path)]


def genre_sets(
    songs: pd.DataFrame, corpus: str = "", three: Sequence[str] = ()
) -> dict[int, list[str]]:
    """The genres that stand in for the slides' four (all) and three (the largest, or `three`)."""
    sizes = eligible(songs).genre.value_counts().sort_index()
    if len(sizes) < 2:
        raise Unsupported(
            f"Karpov's study needs two genres, each with two songs of {CLIP_SECONDS} s or more, "
            f"and the corpus has {len(sizes)}"
        )
    spelling = {genre.casefold(): genre for genre in sizes.index}
    wanted = {name.strip().casefold() for name in three or (EMOTIFY_THREE * (corpus == "emotify"))}
    if wanted and (len(wanted) != 3 or not wanted <= spelling.keys()):
        raise InputError(f"genres must name three of {', '.join(sizes.index)}")
    largest = sizes.sort_values(ascending=False, kind="stable").index[:3]
    return {4: list(sizes.index), 3: sorted([spelling[name] for name in wanted] or largest)}


def clip_table(songs: pd.DataFrame) -> pd.DataFrame:
    """A row for each clip, in the order of the songs' checksums."""
    songs = songs.sort_values("sha256", ignore_index=True)
    counts = each(_count_clips, [(song,) for song in handles(songs)], "Cutting clips")
    clips = songs.loc[songs.index.repeat(counts)].reset_index(drop=True)
    return clips.assign(clip=clips.groupby("sha256").cumcount())


def draw_split(clips: pd.DataFrame, split: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One 70/30 split: training and test clips, each with equal numbers of every genre."""
    if split == "artist" and clips.artist.isna().all():
        raise InputError("the songs have no artist tags")
    nameless = "\0" + clips.sha256  # a song by an unknown artist stays in one piece
    groups = {"clip": None, "song": clips.sha256, "artist": clips.artist.fillna(nameless)}[split]
    try:
        test = evaluation.random_split(clips.genre, groups, seed=seed)
    except InputError as error:
        raise InputError(f"no split by {split} is possible: {error}") from error
    # A larger genre gives up whole songs, so that its songs have as many clips as any others.
    song, names = pd.factorize(clips.sha256)
    turn = np.random.default_rng([seed, 1]).permutation(len(names))[song]
    sides = [clips[side].iloc[turn[side].argsort(kind="stable")] for side in (~test, test)]
    train, held = (s.groupby("genre").head(s.genre.value_counts().min()) for s in sides)
    return train.sort_index(), held.sort_index()


def fit_genre(clips: Sequence[np.ndarray], states: int) -> Parameters:
    """A genre's model. Equal parts of the clips start it, so it needs no seed."""
    return fit_parameters(clips, states, topology="left-to-right", fitting=FITTING)


@cached
def _fit(clips: tuple[tuple[Song, tuple[int, ...]], ...], features: str, states: int) -> Parameters:
    songs = ((clip_frames(song, features), chosen) for song, chosen in clips)
    return fit_genre([frames[i] for frames, chosen in songs for i in chosen], states)


@cached
def _score(songs: tuple[Song, ...], features: str, models: Parameters) -> np.ndarray:
    clips = [clip for song in songs for clip in clip_frames(song, features)]
    return score_stack(clips, models, "viterbi")


def clip_scores(
    trainings: Sequence[pd.DataFrame], clips: pd.DataFrame, features: str, states: int
) -> np.ndarray:
    """Fit a model to each genre of each table of training clips, and score `clips` under them all.

    `clips` holds every clip of its songs. The result is (clips, trainings, genres by name).
    """
    tasks, label = [], f"{features}, {states} states"
    for train in trainings:
        for _, rows in train.groupby("genre"):
            chosen = rows.groupby(["path", "sha256"], sort=False)["clip"].agg(tuple)
            tasks.append((tuple((Song(*song), c) for song, c in chosen.items()), features, states))
    models = stack(each(_fit, tasks, f"Fitting {label}", threads=True))
    songs = handles(clips.drop_duplicates("sha256"))
    blocks = [tuple(songs[i : i + _SONGS_A_TASK]) for i in range(0, len(songs), _SONGS_A_TASK)]
    scores = np.vstack(
        each(_score, [(b, features, models) for b in blocks], f"Scoring {label}", threads=True)
    )
    return scores.reshape(len(clips), len(trainings), -1)


def predict(clips: pd.DataFrame, experiment: Experiment, seed: int = 0) -> pd.DataFrame:
    """One experiment on these clips: each trial's test clips, and the genres they were given."""
    features, states, _, split = experiment
    clips, genres = clips.reset_index(drop=True), np.unique(clips.genre)
    splits = [draw_split(clips, split, seed * TRIALS + trial) for trial in range(TRIALS)]
    scores = clip_scores([train for train, _ in splits], clips, features, states)
    winners = genres[scores.argmax(axis=2)]
    trials = [
        test[["song", "clip", "genre"]].assign(trial=trial, predicted=winners[test.index, trial])
        for trial, (_, test) in enumerate(splits)
    ]
    keys = experiment._replace(genres=len(genres))._asdict()
    table = pd.concat(trials, ignore_index=True).assign(**keys)
    return table[[*KEYS, "trial", "song", "clip", "genre", "predicted"]]


def predictions(
    songs: pd.DataFrame, genres: dict[int, list[str]], seed: int = 0
) -> tuple[pd.DataFrame, list[str]]:
    """Every experiment's test clips, and a sentence for each experiment that cannot be run."""
    clips, tables, notes = clip_table(eligible(songs)), {}, []
    for experiment in EXPERIMENTS:
        chosen = clips[clips.genre.isin(genres[experiment.genres])]
        key = experiment._replace(genres=chosen.genre.nunique())
        try:
            draw_split(chosen, experiment.split, seed * TRIALS)
        except InputError as error:
            notes.append(f"The split by {experiment.split} is left out, because {error}.")
            continue
        if key not in tables:  # with three genres or fewer, two experiments coincide
            tables[key] = predict(chosen, experiment, seed)
    return pd.concat(tables.values(), ignore_index=True), notes


def trial_accuracies(predicted: pd.DataFrame) -> pd.DataFrame:
    """Per cent correct in each trial. Genres are equally large, so it is the diagonal's mean."""
    scored = predicted.assign(acc=100.0 * (predicted.genre == predicted.predicted))
    return scored.groupby([*KEYS, "trial"], sort=False).acc.mean().reset_index()


def summary(predicted: pd.DataFrame) -> pd.DataFrame:
    """A row for each experiment: the mean and standard deviation of its trials' accuracies."""
    trials = trial_accuracies(predicted).groupby(KEYS, sort=False).acc
    return trials.agg(acc="mean", stddev="std").reset_index()


def confusions(predicted: pd.DataFrame) -> pd.DataFrame:
    """Each experiment's confusion matrix in row per cent, averaged over its trials."""
    matrices = {
        key: evaluation.confusion_matrix(rows.genre, rows.predicted).stack()
        for key, rows in predicted.groupby([*KEYS, "trial"], sort=False)
    }
    cells = pd.concat(matrices, names=[*KEYS, "trial"])
    return (
        cells.groupby([*KEYS, "true", "predicted"], sort=False).mean().reset_index(name="percent")
    )
