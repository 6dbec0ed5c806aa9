"""A reader's own study: any models on any features, tested as the two papers test theirs."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from .. import evaluation
from ..corpus import Corpus
from ..corpus.copies import groups
from ..errors import InputError, Unsupported
from ..parallel import each
from . import by_genre, by_song
from .designs import Design
from .karpov import CUTTING
from .recipes import Recipe
from .songs import Song, frames_of, handles, samples_of

Tables = dict[str, pd.DataFrame]
# A split's songs are trained on (-1), tested (0), or kept for choosing settings and so unused here.
_SPLITS = {"train": -1, "training": -1, "test": 0, "testing": 0, "eval": 0, "evaluation": 0}
_UNUSED = ["val", "valid", "validation", "dev", "development"]


def prepare(corpus: Corpus, designs: Sequence[Design], by: str) -> tuple[Corpus, list[Design]]:
    """The corpus without the songs that these designs cannot use, and the designs ready to run."""
    if "fold" in corpus.songs:
        unused = corpus.songs.fold.str.lower().isin(_UNUSED)
        corpus = corpus.without(unused.map({True: "is a validation song", False: ""}))
        _given_folds(corpus.songs)
    by_song.check_classifiable(corpus.songs)
    recipe, tasks = designs[0].recipe, [(song,) for song in handles(corpus.songs)]
    if recipe.function and not recipe.version:
        # A reader's function may change at any time, so the cache knows it by what it returns.
        digests = each(_digest, [(*task, recipe) for task in tasks], "Running your function")
        recipe = replace(recipe, version=hashlib.sha256("".join(digests).encode()).hexdigest())
    designs = [replace(design, recipe=recipe) for design in designs]
    shapes = pd.DataFrame(each(_shape, [(*t, recipe, by) for t in tasks], "Computing features"))
    _check_layout(corpus.songs, shapes, wide=recipe.version == "wide")

    length, hop = designs[0].texture or (1, 1)
    if by == "song":
        least = 2 * (length + hop * (max(d.states * d.mix for d in designs) - 1))
    else:
        least = length + hop * (max(d.states for d in designs) - 1)
    short = f"is too short: these models need {least} frames"
    corpus = corpus.without((shapes.frames < least).map({True: short, False: ""}))
    by_song.check_classifiable(corpus.songs)
    return corpus, designs


def run(
    songs: pd.DataFrame, designs: Sequence[Design], by: str, neighbours: int, seeds: Sequence[int]
) -> Tables:
    """The tables summary, pairs, fit, predictions and confusion."""
    fits, predictions = [], []
    for seed in seeds:
        given = "fold" in songs
        folds = _given_folds(songs) if given else by_song.song_folds(songs, seed, by_artist=True)
        if len(set(folds)) < 2:
            raise Unsupported("the songs all fall in one fold, as when they are by one artist")
        for design in designs:
            if by == "song":
                fit, predicted = _by_song(songs, folds, design, neighbours, seed)
            else:
                fit, predicted = _by_genre(songs.assign(fold=folds), design, seed)
            fits.append(_labelled(fit, design, seed))
            predictions.append(_labelled(predicted, design, seed))
    fit, predicted = pd.concat(fits, ignore_index=True), pd.concat(predictions, ignore_index=True)
    artists = pd.Series(groups(songs, by_artist=True), songs.song)
    right = _per_song(predicted.assign(acc=100.0 * (predicted.genre == predicted.predicted)), "acc")
    return {
        "summary": _summary(designs, fit, right, songs.set_index("song").genre, artists),
        "pairs": _pairs([str(design.nr) for design in designs], fit, right, artists),
        "fit": fit,
        "predictions": predicted,
        "confusion": evaluation.confusion_cells(predicted, ["model", "seed"]),
    }


def _by_song(
    songs: pd.DataFrame, folds: np.ndarray, design: Design, neighbours: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Flexer's method: the fit to each song's second half, and a vote of its nearest songs."""
    scores = by_song.similarities(handles(songs), handles(songs), design, seed, folds=folds)
    found = by_song.classify(songs, scores, folds, groups(songs), neighbours)
    predicted = songs[["song", "genre"]].assign(fold=folds).join(found)
    return by_song.heldout(songs, [design], seed).drop(columns="nr"), predicted.dropna()


def _by_genre(songs: pd.DataFrame, design: Design, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Karpov's method: each test song's fit to its own genre's model, and each clip's best."""
    clips, parts = by_genre.clip_table(songs, design.recipe, CUTTING), []
    for fold in by_song.tested(clips.fold.to_numpy()):
        test = clips[clips.fold == fold]
        train = clips[~clips.recording.isin(test.recording)]  # a given split may part two copies
        genres = np.unique(train.genre)
        models = by_genre.genre_models([train], design, CUTTING, seed)
        own = test.genre.to_numpy()[:, None] == genres
        for method in ("forward", "viterbi"):
            scores = by_genre.clip_scores(test, models, design, CUTTING, method)
            test[method] = np.where(own.any(axis=1), np.where(own, scores, 0).sum(axis=1), np.nan)
        parts.append(test.assign(predicted=genres[scores.argmax(axis=1)]))
    tested = pd.concat(parts).sort_values(["song", "clip"])
    fit = tested.groupby("song")[["viterbi", "forward"]].mean().dropna().reset_index()
    return fit, tested[["song", "genre", "fold", "clip", "predicted"]]


def _summary(
    designs: Sequence[Design],
    fit: pd.DataFrame,
    right: pd.DataFrame,
    genres: pd.Series,
    artists: pd.Series,
) -> pd.DataFrame:
    rows = []
    for design in designs:
        own, scores = right[design.nr], fit.viterbi[fit.model == design.nr]
        low, high = evaluation.mean_interval(own, artists[own.index])
        rows.append(
            {"model": design.nr, "acc": own.mean(axis=None), "low": low, "high": high}
            | {"balanced": own.mean(axis=1).groupby(genres).mean().mean()}
            | {"baseline": 100 * genres[own.index].value_counts(normalize=True).max()}
            | {"seed_stddev": own.mean().std(), "likeli": scores.mean(), "median": scores.median()}
            | {key: getattr(design, key) for key in ("states", "mix", "topology", "covariance")}
        )
    return pd.DataFrame(rows)


def _pairs(
    names: Sequence[str], fit: pd.DataFrame, right: pd.DataFrame, artists: pd.Series
) -> pd.DataFrame:
    """Model a against model b. A song counts once, however many seeds and clips it has."""
    best, summed, rows = _per_song(fit, "viterbi"), _per_song(fit, "forward"), []
    for a, b in combinations(names, 2):
        gains, gaps = (best[a] - best[b]).mean(axis=1), right[a] - right[b]
        signs, won = evaluation.sign_test(gains, 0 * gains), 100.0 * (gains[gains != 0] > 0)
        share = evaluation.share_interval(won / 100, artists[won.index]) if len(won) else (0, 100)
        forward = int(((summed[a] - summed[b]).mean(axis=1) > 0).sum())
        accuracy = evaluation.sign_test(gaps.mean(axis=1).round(9), np.zeros(len(gaps)))
        interval = evaluation.mean_interval(gaps, artists[gaps.index])
        on_fit = *signs, won.mean(), *share, forward, gains.median()
        rows.append((a, b, *on_fit, gaps.mean(axis=None), *interval, accuracy.p))
    columns = "a b n wins z p share share_low share_high wins_forward median_gain"
    return pd.DataFrame(rows, columns=f"{columns} gap gap_low gap_high gap_p".split())


def _per_song(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each song, and a column for each model and seed."""
    return table.pivot_table(column, "song", ["model", "seed"]).dropna()


def _labelled(table: pd.DataFrame, design: Design, seed: int) -> pd.DataFrame:
    return table.assign(model=design.nr, seed=seed)[["model", "seed", *table]]


def _given_folds(songs: pd.DataFrame) -> np.ndarray:
    """A track list's folds as numbers. Whole numbers of 0 or more keep their values."""
    names = songs.fold.str.lower()
    if (names == "").any():
        raise InputError(f"the track list gives {songs.song[names == ''].iloc[0]} no fold or split")
    if not names.isin(_SPLITS).any():
        numbers = names.str.isdecimal().all()
        return names.to_numpy(int) if numbers else pd.factorize(names, sort=True)[0]
    if set(names.map(_SPLITS)) != {-1, 0}:
        found = ", ".join(names.unique()[:8])
        raise InputError(f"a split needs train and test, and may have validation, not {found}")
    return names.map(_SPLITS).to_numpy()


def _digest(song: Song, recipe: Recipe) -> str:
    frames = recipe(samples_of(song))
    return f"{frames.shape} {hashlib.sha256(frames.data).hexdigest()}"


def _shape(song: Song, recipe: Recipe, by: str) -> dict[str, int]:
    x = frames_of(song, recipe) if by == "song" else by_genre.clips_of(song, recipe, CUTTING)[0]
    return {"frames": len(x), "dimensions": x.shape[1]}


def _check_layout(songs: pd.DataFrame, shapes: pd.DataFrame, wide: bool) -> None:
    advice = "They must be (frames, dimensions), so transpose librosa's with .T"
    if shapes.dimensions.nunique() > 1:
        a, b = (
            f"{songs.song[i]} has {n}" for i, n in shapes.dimensions.drop_duplicates()[:2].items()
        )
        raise InputError(f"the features differ in their dimensions: {a} and {b}. {advice}")
    if not wide and shapes.frames.nunique() == 1 and shapes.frames[0] < shapes.dimensions[0]:
        raise InputError(
            "every song has {} frames of {} dimensions. ".format(*shapes.iloc[0])
            + f"{advice}. If they are, save them as .npy files and ask for the features npy+wide"
        )
