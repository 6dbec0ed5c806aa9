"""Flexer, Pampalk and Widmer (2005): do HMMs fit songs better than GMMs, and classify better?"""

import numpy as np
import pandas as pd

from .. import evaluation
from ..corpus.copies import groups, too_few_artists
from . import by_song
from .by_song import check_classifiable, halves, similarities, song_folds, whole_song_model
from .designs import Design
from .songs import handles

__all__ = ["halves", "whole_song_model"]  # with the three used here, the chapters find them here

DESIGNS = {
    design.nr: design
    for design in [
        Design(1, 10, 1),
        Design(2, 1, 10),
        Design(3, 3, 3),
        Design(4, 1, 9),
        Design(5, 6, 5),
        Design(6, 1, 30),
        Design(7, 3, 3, (22, 11)),
        Design(8, 1, 9, (22, 11)),
        Design(9, 3, 3, (10, 5)),
        Design(10, 1, 9, (10, 5)),
        Design(11, 3, 3, (10, 2)),
        Design(12, 1, 9, (10, 2)),
    ]
}
PAIRS = [(nr, nr + 1) for nr in range(1, 12, 2)]  # (HMM, GMM)
COMPARISONS = [*PAIRS, (3, 6)]  # and the smallest HMM against the largest GMM


def designs() -> pd.DataFrame:
    """The left half of Table 2."""
    return pd.DataFrame(map(_row, DESIGNS.values())).astype({"states": "Int64"})


def _row(design: Design) -> dict[str, object]:
    """The settings as the paper prints them, with degrees of freedom by Eq. 9 and 10."""
    hmm, dimensions = design.states > 1, design.recipe.count * (2 if design.texture else 1)
    length, hop = design.texture or (1, 0.5)
    return {
        "nr": design.nr,
        "model": "HMM" if hmm else "GMM",
        "states": design.states if hmm else None,
        "mix": design.mix,
        "win": round(length * 23.2, 1),  # the paper's milliseconds ignore the frames' overlap
        "hop": round(hop * 23.2, 1),
        "tex": "y" if design.texture else "n",
        "df": design.states * design.mix * 2 * dimensions + hmm * design.states**2,
    }


def heldout(songs: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Each song's second half under each model of its first: song, nr, viterbi, forward."""
    return by_song.heldout(songs, list(DESIGNS.values()), seed)


def sign_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each comparison of `heldout` scores: by Eq. 6, with the forward count beside it."""
    best, summed = (
        scores.pivot(index="song", columns="nr", values=v) for v in ("viterbi", "forward")
    )
    rows = []
    for hmm, gmm in COMPARISONS:
        forward = evaluation.sign_test(summed[hmm], summed[gmm]).wins
        gain = (best[hmm] - best[gmm]).median()
        rows.append((hmm, gmm, *evaluation.sign_test(best[hmm], best[gmm]), forward, gain))
    columns = ["hmm", "gmm", "n", "h_gt_g", "z", "p", "h_gt_g_forward", "median_gain"]
    return pd.DataFrame(rows, columns=columns)


def predictions(songs: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Each song's nearest neighbour in the other folds, under each model, and its genre.

    The last two columns allow other artists only. They are blank if too few artists are known.
    """
    check_classifiable(songs)
    folds, tables = song_folds(songs, seed), []
    for nr, design in DESIGNS.items():
        scores = similarities(handles(songs), handles(songs), design, seed, folds=folds)
        free, strict = (
            by_song.classify(songs, scores, folds, groups(songs, by_artist=by_artist))
            for by_artist in (False, True)
        )
        if too_few_artists(songs) or strict.predicted.isna().any():
            strict[:] = None
        table = songs[["song", "genre", "artist"]].assign(nr=nr, fold=folds)
        tables.append(pd.concat([table, free, strict.add_suffix("_other_artist")], axis=1))
    return pd.concat(tables, ignore_index=True)


def accuracies(predicted: pd.DataFrame, column: str = "predicted") -> pd.Series:
    """Each model's share of songs that are right, in per cent. Unequal folds do not bend it."""
    right = (100.0 * (predicted.genre == predicted[column])).where(predicted[column].notna())
    return right.groupby(predicted.nr).mean()


def fold_accuracies(predicted: pd.DataFrame, column: str = "predicted") -> pd.DataFrame:
    """Per cent correct, with a row for each fold and a column for each model."""
    columns = {
        nr: evaluation.fold_accuracies(rows.genre, rows[column], rows.fold)
        for nr, rows in predicted.groupby("nr")
    }
    return pd.DataFrame(columns).rename_axis(index="fold", columns="nr")


def confusions(predicted: pd.DataFrame) -> pd.DataFrame:
    """Each model's confusion matrix: nr, true, predicted, percent."""
    return evaluation.confusion_cells(predicted.sort_values("nr", kind="stable"), ["nr"])


def table2(scores: pd.DataFrame, predicted: pd.DataFrame | None = None) -> pd.DataFrame:
    """Table 2, from `heldout` and `predictions`. A pair's figures stand on its HMM's row."""
    table = designs().set_index("nr")
    table["likeli"] = scores.groupby("nr").viterbi.mean()
    signs = sign_tests(scores)[: len(PAIRS)].set_index("hmm")
    table = table.join(signs[["n", "h_gt_g", "z"]].astype({"n": "Int64", "h_gt_g": "Int64"}))
    table[["acc", "stddev", "t"]] = np.nan
    if predicted is not None:
        folds = fold_accuracies(predicted)
        table["acc"], table["stddev"] = accuracies(predicted), folds.std()
        for hmm, gmm in PAIRS:
            table.loc[hmm, "t"] = evaluation.paired_t_test(folds[hmm], folds[gmm]).statistic
    return table.reset_index()
