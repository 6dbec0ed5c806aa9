"""Each claim of the two papers beside a run's result, with an interval and a verdict by rule."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .. import evaluation
from ..corpus.copies import groups
from ..tables import published, recorded
from .flexer import COMPARISONS, DESIGNS, PAIRS
from .karpov import EXPERIMENTS, KEYS, Experiment

MARGIN = 3.0  # points of accuracy that count as no difference
FEWEST_ARTISTS = 10  # resampling fewer gives intervals that are far too narrow
FEWEST_SONGS = 100  # fewer could agree on every song and still hide a gap of `MARGIN`
COLUMNS = [
    "study",
    "claim",
    "kind",
    "paper",
    "ours",
    "low95",
    "high95",
    "low99",
    "high99",
    "verdict",
]
Tables = Mapping[str, pd.DataFrame]


class Claim(NamedTuple):
    study: str
    text: str
    kind: str  # "difference", "no difference" or "no gain"
    paper: float
    ours: float
    resampled: np.ndarray  # `ours` in each resample of the artists
    enough: bool = True  # whether there are songs enough to judge it


def verdict(kind: str, paper: float, ci95: tuple[float, float], ci99: tuple[float, float]) -> str:
    """Judge a claim of a ``"difference"``, of ``"no difference"``, or of ``"no gain"``.

    An effect is significant if its 99 % interval excludes zero. "No gain" is one-sided.
    """
    low, high = ci99
    if kind == "difference":
        low, high = sorted(np.sign(paper) * np.array(ci99))  # in the paper's direction
        if low > 0:
            return "replicates, but smaller" if high < abs(paper) else "replicates"
        return "does not replicate" if high < abs(paper) else "inconclusive"
    one_sided = kind == "no gain"
    if ci95[1] <= MARGIN and (one_sided or ci95[0] >= -MARGIN):
        return "replicates"
    return "does not replicate" if low > 0 or (high < 0 and not one_sided) else "inconclusive"


def verdicts(tables: Tables | None = None) -> pd.DataFrame:
    """A row for each claim that a run's `tables` can test, by default the recorded run's.

    Effects are in percentage points.
    """
    names = ["songs", "heldout", "flexer_seeds", "karpov_predictions"]
    tables = tables or {name: recorded(name) for name in names}
    songs = tables["songs"]
    artists = pd.Series(groups(songs, by_artist=True), songs.song)
    claims: list[Claim] = []
    if "heldout" in tables:
        claims += _fit(tables["heldout"], artists)
    if "flexer_seeds" in tables:
        claims.append(_classification(tables["flexer_seeds"], artists))
    elif (rows := tables.get("flexer_predictions")) is not None:
        right = rows.assign(seed=0, right=rows.genre == rows.predicted)
        claims.append(_classification(right, artists))
    if "karpov_predictions" in tables:
        claims += _karpov(tables["karpov_predictions"], artists)
    return pd.DataFrame(map(judged, claims), columns=COLUMNS)


def judged(claim: Claim) -> tuple[object, ...]:
    """A claim's row."""
    low99, low95, high95, high99 = np.nanpercentile(claim.resampled, [0.5, 2.5, 97.5, 99.5])
    found = verdict(claim.kind, claim.paper, (low95, high95), (low99, high99))
    return *claim[:5], low95, high95, low99, high99, found if claim.enough else "inconclusive"


def readable(table: pd.DataFrame, corpus: str = "Emotify") -> pd.DataFrame:
    """`verdicts` as text, each with the interval that decides its verdict."""

    def ours(row: pd.Series) -> str:
        level = 99 if row.kind == "difference" or row.verdict == "does not replicate" else 95
        span = interval(row[f"low{level}"], row[f"high{level}"])
        return f"{round(row.ours, 9):+z.1f} ({level} %: {span})"

    columns = {
        "Claim": table.study + ": " + table.claim,
        "Paper": table.paper.map("{:+.1f}".format, "ignore"),
        corpus: table.apply(ours, axis=1),
        "Verdict": table.verdict,
    }
    return pd.DataFrame(columns)


def interval(low: float, high: float, spec: str = "+.1f") -> str:
    """An interval as text. An end that is just below zero keeps its sign, since it may decide.

    >>> interval(-0.04, 2.5), interval(-1e-15, 2.5)
    ('-0.0 to +2.5', '+0.0 to +2.5')
    """
    return " to ".join(format(round(end, 9) + 0.0, spec) for end in (low, high))


def clip_accuracies(clips: pd.DataFrame, artists: pd.Series, keys: list[str]) -> pd.DataFrame:
    """A column for each value of `keys`: the accuracy as it is, and then in each resample.

    Each genre and each trial counts equally, however many clips it tested.
    """
    counts = evaluation.resampled_counts(np.arange(artists.max() + 1))
    weights = np.vstack([np.ones(counts.shape[1]), counts])
    tested = 1 / clips.groupby([*keys, "trial", "genre"]).song.transform("size")
    shares = clips.assign(tested=tested, right=tested * (clips.genre == clips.predicted))
    by_artist = shares.groupby([*keys, "genre", clips.song.map(artists)])[["right", "tested"]].sum()

    def accuracy(sums: pd.DataFrame) -> pd.Series:
        right, tested = (weights[:, sums.index.get_level_values(-1)] @ sums.to_numpy()).T
        return 100 * pd.Series(right) / tested  # missing where a resample has none of the genre

    return by_artist.groupby([*keys, "genre"]).apply(accuracy).groupby(keys).mean(skipna=False).T


def _fit(scores: pd.DataFrame, artists: pd.Series) -> Iterator[Claim]:
    counts = [*published("flexer_table2").h_gt_g.dropna(), *published("flexer_text").h_gt_g]
    best = scores.pivot(index="song", columns="nr", values="viterbi")
    for (hmm, gmm), count in zip(COMPARISONS, counts, strict=True):
        share, design = 100 * count / published("flexer_table1").songs.sum() - 50, DESIGNS[hmm]
        text = f"HMM {design.states}×{design.mix} fits {'better' if share > 0 else 'worse'}"
        text += f" than GMM {DESIGNS[gmm].mix}"
        text += ", texture {}/{}".format(*design.texture) if design.texture else ""
        lead = 100 * (best[hmm] > best[gmm]) - 50
        resampled = evaluation.resampled_means(lead, artists[lead.index])
        # Four wins out of four resample to a certainty. So a small corpus is judged only if the
        # exact sign test finds a difference.
        exact = evaluation.sign_test(best[hmm], best[gmm]).p
        enough = exact < 0.01 or _enough("no difference", artists)
        yield Claim("Flexer", text, "difference", share, lead.mean(), resampled, enough)


def _classification(rows: pd.DataFrame, artists: pd.Series) -> Claim:
    right = 100.0 * rows.pivot(index="song", columns=["nr", "seed"], values="right").astype(float)
    paper = published("flexer_table2").set_index("nr").acc
    theirs = np.mean([paper[hmm] - paper[gmm] for hmm, gmm in PAIRS])
    ours: pd.DataFrame = sum(right[hmm] - right[gmm] for hmm, gmm in PAIRS) / len(PAIRS)
    resampled = evaluation.resampled_means(ours, artists[ours.index])
    text, enough = "HMMs classify no better than GMMs", _enough("no gain", artists)
    return Claim("Flexer", text, "no gain", theirs, ours.mean(axis=None), resampled, enough)


def _karpov(clips: pd.DataFrame, artists: pd.Series) -> Iterator[Claim]:
    artists = artists[clips.song.unique()]
    found = clip_accuracies(clips, artists, KEYS)
    sizes = {4: clips.genres.max(), 3: clips.genres.min()}  # ours for the slides' four and three
    paper = published("karpov").query("true == predicted").groupby(KEYS).percent.mean()

    def leads(experiment: Experiment, rival: Experiment | None) -> tuple[float, pd.Series]:
        """The paper's lead and ours, over the rival or else over chance."""
        ours = [found[e._replace(genres=sizes[e.genres])] for e in (experiment, rival) if e]
        if rival:
            return paper[experiment] - paper[rival], ours[0] - ours[1]
        genres = experiment.genres
        return paper[experiment] - 100 / genres, ours[0] - 100 / sizes[genres]

    mfcc, deltas, lpcc, three, four, five, by_song, _ = EXPERIMENTS
    every = "four genres" if sizes[4] == 4 else "the genres"
    for text, kind, experiment, rival in [
        (f"{every} are told apart above chance", "difference", deltas, None),
        ("deltas and accelerations help", "difference", deltas, mfcc),
        ("LPC cepstra do as well as MFCCs", "no difference", lpcc, mfcc),
        ("4 states do as well as 3", "no difference", four, three),
        ("5 states do as well as 3", "no difference", five, three),
        ("unseen songs are told apart above chance", "difference", by_song, None),
        ("unseen songs do as well as unseen clips", "no difference", by_song, five),
    ]:
        if experiment._replace(genres=sizes[experiment.genres]) in found:
            theirs, ours = leads(experiment, rival)
            yield Claim("Karpov", text, kind, theirs, ours[0], ours[1:], _enough(kind, artists))


def _enough(kind: str, artists: pd.Series) -> bool:
    songs = 0 if kind == "difference" else FEWEST_SONGS
    return artists.nunique() >= FEWEST_ARTISTS and len(artists) >= songs
