"""Karpov (2002): one left-to-right HMM a genre, trained and tested on clips of ten seconds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import evaluation
from ..checks import check_choice
from ..corpus.copies import groups, too_few_artists
from ..errors import InputError, Unsupported
from ..models.parameters import Fitting, Parameters
from . import by_genre
from .designs import Design
from .names import parse_features, parse_models
from .recipes import HTK
from .songs import Song

SR, CUTTING, TRIALS = HTK.sr, by_genre.Cutting(seconds=10, most=10), 15
FITTING = Fitting(max_iter=20)
FEATURES = {"mfcc": "htk", "mfcc_d_a": "htk+accel", "lpcc": "lpcc"}  # under the slides' names
KEYS = ["features", "states", "genres", "split"]
EMOTIFY_THREE = ("classical", "electronic", "rock")  # pop is the one that sounds like the others
_SMALLEST = 0.2  # a genre with a smaller share of the second largest's clips would starve the rest


class Experiment(NamedTuple):
    features: str
    states: int
    genres: int  # on the slides, 4 (all of them) or 3
    split: str


# Ours: what else could stand for a genre in the last three experiments. Each is (model, shuffled).
RIVALS = {
    "one Gaussian": ("gmm:1", False),
    "GMM 5": ("gmm:5", False),
    "ergodic HMM": ("hmm:5:ergodic", False),
    "shuffled frames": ("hmm:5", True),
    "4 Gaussians a state": ("hmm:5x4", False),
}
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


def design(features: str, model: str) -> Design:
    """A genre's model, such as ``"hmm:4"``, on features that the slides name."""
    if features not in FEATURES:
        raise InputError(f"features must be one of {', '.join(FEATURES)}, not {features!r}")
    (found,) = parse_models(model, parse_features(FEATURES[features]), "left-to-right", FITTING)
    return replace(found, nr=f"{model} on {features}")


def cut_clips(samples: np.ndarray) -> np.ndarray:
    """Ten evenly spaced clips, or as many as fit without overlap: (clips, samples)."""
    return CUTTING(samples, SR)


def clip_frames(song: Song, features: str) -> list[np.ndarray]:
    """The frames of each of a song's clips."""
    plain = design(features, "gmm:1")
    return [plain.features(x) for x in by_genre.clips_of(song, plain.recipe, CUTTING)]


def left_out(songs: pd.DataFrame) -> pd.DataFrame:
    """The songs that this study cannot use: path (within the corpus), reason."""
    clips = (songs.seconds // CUTTING.seconds).clip(upper=CUTTING.most)
    recordings = pd.Series(groups(songs), songs.index).where(clips > 0)
    sizes = clips.groupby(songs.genre).sum()
    faults = {
        f"is too short for a clip of {CUTTING.seconds} s": clips == 0,
        "is the only song of its genre": recordings.groupby(songs.genre).transform("nunique") < 2,
        "is in a genre so small that trimming the others to its size would starve them": (
            songs.genre.map(sizes) < _SMALLEST * sizes.nlargest(2).min()
        ),
    }
    reasons = np.select(list(faults.values()), list(faults), "")
    table = pd.DataFrame({"path": songs.song, "reason": reasons})[reasons != ""]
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
            f"Karpov's study needs two genres, each with two songs of {CUTTING.seconds} s or more, "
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
    return by_genre.clip_table(songs, HTK, CUTTING)


def draw_split(clips: pd.DataFrame, split: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One 70/30 split: training and test clips, each with equal numbers of every genre.

    Copies stay on one side. A split by clip cannot keep them so, and takes only the longest.
    """
    check_choice("split", split, "clip", "song", "artist")
    if split == "artist" and (reason := too_few_artists(clips)):
        raise InputError(reason)
    if split == "clip":
        clips = clips[clips.song == clips.get("recording", clips.song)]
    together = None if split == "clip" else groups(clips, by_artist=split == "artist")
    try:
        test = evaluation.random_split(clips.genre, together, seed=seed)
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
    return design("mfcc", f"hmm:{states}").fit(list(clips), 0)


def predict(
    clips: pd.DataFrame, experiment: Experiment, seed: int = 0, model: Design | None = None
) -> pd.DataFrame:
    """One experiment on these clips: each trial's test clips, and the genres they were given.

    Another `model` may take the place of the experiment's own, on the same splits.
    """
    model = model or design(experiment.features, f"hmm:{experiment.states}")
    clips, genres = clips.reset_index(drop=True), np.unique(clips.genre)
    splits = [draw_split(clips, experiment.split, seed * TRIALS + n) for n in range(TRIALS)]
    fitted = by_genre.genre_models([train for train, _ in splits], model, CUTTING, seed)
    scores = by_genre.clip_scores(clips, fitted, model, CUTTING)
    winners = genres[scores.reshape(len(clips), TRIALS, -1).argmax(axis=2)]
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
        if reason := _obstacle(chosen, experiment.split, seed):
            notes.append(f"The split by {experiment.split} is left out, because {reason}.")
            continue
        if key not in tables:  # with three genres or fewer, two experiments coincide
            tables[key] = predict(chosen, experiment, seed)
    return pd.concat(tables.values(), ignore_index=True), notes


def rival_predictions(
    songs: pd.DataFrame, genres: Sequence[str], seed: int = 0, names: Iterable[str] = RIVALS
) -> pd.DataFrame:
    """`predictions` for these `RIVALS`, on the very splits of the last three experiments."""
    clips, tables = clip_table(eligible(songs)), []
    clips = clips[clips.genre.isin(genres)]
    for name, experiment in product(names, EXPERIMENTS[-3:]):
        model, shuffled = RIVALS[name]
        rival = replace(design(experiment.features, model), shuffled=shuffled)
        if not _obstacle(clips, experiment.split, seed):
            tables.append(predict(clips, experiment, seed, rival).assign(model=name))
    return pd.concat(tables)[["model", "split", "trial", "song", "clip", "genre", "predicted"]]


def _obstacle(clips: pd.DataFrame, split: str, seed: int) -> str:
    try:
        draw_split(clips, split, seed * TRIALS)
    except InputError as error:
        return str(error)
    return ""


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
    cells = evaluation.confusion_cells(predicted, [*KEYS, "trial"])
    return cells.groupby([*KEYS, "true", "predicted"], sort=False).percent.mean().reset_index()
