"""`hmmusic compare`: run a reader's own design, and write it up."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from .. import plots
from ..checks import check_choice, check_count
from ..corpus import Source, is_array, read_corpus
from ..corpus.copies import copy_notes
from ..errors import InputError
from ..locations import expanded
from ..models.parameters import Fitting
from ..parallel import use_workers
from ..studies import by_song, comparison, folder, karpov
from ..studies.names import Features, parse_features, parse_models
from ..studies.run import Run, check_seed
from ..studies.songs import frames_of, usable
from ..studies.verdicts import interval
from ..tables import write_csv
from .report import Report

_TABLES = ["summary", "pairs", "fit", "predictions", "confusion", "songs", "skipped"]
FILES = [*(f"{name}.csv" for name in _TABLES), "index.html", "summary.tex", "pairs.tex"]
FILES += [f"{name}.{ending}" for name in ("accuracy", "confusion") for ending in ("pdf", "svg")]
# What each method's paper has: features, topology, and the rules of fitting.
_DEFAULTS = {
    "song": ("mfcc:8", "ergodic", Fitting()),
    "genre": ("mfcc_d_a", "left-to-right", karpov.FITTING),
}
_log = logging.getLogger(__name__)


def compare(
    corpus: Source,
    out: Source | None = None,
    *,
    models: str | Sequence[str],
    features: Features | None = None,
    by: str = "song",
    neighbours: int = 1,
    seeds: int = 1,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str = "",
) -> dict[str, pd.DataFrame]:
    """Compare `models`, such as ``"hmm:12x4,gmm:50"``, on their fit and on genre accuracy.

    `features` is a name, such as ``"mfcc:20+delta"``, or a function from mono samples at 22,050 Hz
    to (frames, dimensions). `by` is ``"song"``, for Flexer's method with a vote of `neighbours`, or
    ``"genre"``, for Karpov's. The study is run with `seeds` seeds, from `seed` on.

    Returns the tables summary, pairs, fit, predictions, confusion, songs and skipped. With `out`
    they are also written there, with a report and with the care that `replicate` takes.
    """
    check_choice("by", by, *_DEFAULTS)
    check_seed(seed)
    check_count("seeds", seeds, 1, 1000)
    if check_count("neighbours", neighbours, 1, 1000) > 1 and by == "genre":
        raise InputError("neighbours is for a model of each song: a genre's model has none")
    usual, topology, fitting = _DEFAULTS[by]
    designs = parse_models(models, parse_features(features or usual), topology, fitting)
    found = read_corpus(corpus, arrays=designs[0].recipe.name == "npy" if features else None)
    if not features and is_array(found.songs.path[0]):
        usual = "npy"
        designs = parse_models(models, parse_features(usual), topology, fitting)
    place = expanded(str(out)) if out else None
    if place:
        folder.earlier_run(place, FILES)
    settings: dict[str, Any] = {
        "models": [design.nr for design in designs],
        "features": designs[0].recipe.name if callable(features) else features or usual,
        "by": by,
        "neighbours": neighbours,
        "seeds": seeds,
    }
    with use_workers(jobs, scheduler):
        recipe = designs[0].recipe
        wanted = partial(frames_of, recipe=recipe) if by == "song" and not recipe.function else None
        found = usable(found, karpov.CUTTING.seconds if by == "genre" else 0, wanted)
        found, designs = comparison.prepare(found, designs, by)
        run = Run(found, seed)
        _log.info("\n".join([run.describe(), *copy_notes(run.songs)]))
        record = run.record() | {"comparison": settings, "settings": asdict(fitting)}
        with folder.replacing(place, FILES, record) if place else nullcontext() as stage:
            tables = comparison.run(run.songs, designs, by, neighbours, range(seed, seed + seeds))
            tables |= run.corpus_tables()
            if stage:
                _write(stage, run, settings, tables)
    _log.info("\n".join(sentences(tables["pairs"], found.name)) or tables["summary"].to_string())
    if place:
        _log.info("The results are in %s. Begin with index.html.", place)
    return tables


def sentences(pairs: pd.DataFrame, corpus: str) -> list[str]:
    """What each pair of models shows. Significant means an exact p below the papers' 0.01."""

    def judged(p: float) -> str:
        return f"p = {p:.2g}, {'significant' if p < 0.01 else 'not significant'} at 1 %"

    return [
        f"On “{corpus}”, {pair.a} fits {pair.wins} of {pair.n} songs better than {pair.b} "
        f"({judged(pair.p)}). Its accuracy differs by {pair.gap:+z.1f} points (95 % interval "
        f"{interval(pair.gap_low, pair.gap_high)}; {judged(pair.gap_p)})."
        for pair in pairs.itertuples()
    ]


def _write(stage: Path, run: Run, settings: dict[str, Any], tables: comparison.Tables) -> None:
    for name, table in tables.items():
        write_csv(table, stage / f"{name}.csv")
    name, summary, pairs = run.corpus.name, tables["summary"], tables["pairs"]
    report = Report(stage, f"A comparison of models on “{name}”")
    report.say(f"{run.describe()} {_method(run.songs, settings)}")
    report.heading("The findings")
    for sentence in sentences(pairs.head(10), name):
        report.say(sentence)
    report.table(
        summary[["model", "acc", "low", "high", "balanced", "baseline", "likeli", "median"]],
        f"Per cent right on “{name}”: with a 95 % interval that resamples artists and seeds, with "
        "the genres weighted equally, and by always guessing the largest genre. Then the mean and "
        "the median of the held-out scores, in nats a frame.",
        "summary",
    )
    figure = Figure((7.5, 1 + 0.35 * len(summary)), layout="constrained")
    plots.accuracies(figure.add_subplot(), summary)
    report.figure(figure, f"Each model's accuracy on “{name}”, with its interval.", "accuracy")
    if len(pairs):
        shown = pairs.assign(p=pairs.p.map("{:.2g}".format), gap_p=pairs.gap_p.map("{:.2g}".format))
        report.table(
            shown.drop(columns=["z", "wins_forward", "median_gain"]),
            "Model a against model b: the songs that it fits better, with the sign test's p and "
            "their share, and its gap in accuracy with a sign test's p. Intervals are 95 %.",
            "pairs",
        )
    matrices = dict(list(tables["confusion"].groupby("model", sort=False))[:8])
    report.confusions(matrices, f"How each genre of “{name}” is labelled, in per cent.")
    report.corpus(run)
    report.finish()


def _method(songs: pd.DataFrame, settings: dict[str, Any]) -> str:
    model = {
        "song": "Each song has a model, and takes the genre of its {neighbours} nearest. Fit is "
        "the score of its second half under a model of its first.",
        "genre": "Each genre has a model, and each clip takes the genre of the best. Fit is the "
        "score of a test song under its own genre's model.",
    }
    folds = f"Artists and copies stay together in up to {by_song.FOLDS} folds."
    if "fold" in songs:
        parted = (songs.fold.groupby(songs.artist).nunique() > 1).sum()
        folds = f"The folds are the track list's, and {parted} known artists are in several."
    text = f"The features are {{features}}. {model[settings['by']]} {folds} Seeds: {{seeds}}."
    return text.format(**settings)
