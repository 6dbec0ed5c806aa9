"""Regenerate the recorded runs in data/results/emotify, from an empty cache.

    python tools/record.py [PART ...]      # the parts are the keys of PARTS; by default all

Set HMMUSIC_EMOTIFY to a folder of the recordings to use it instead of the download.
"""

import json
import os
import sys
import tempfile

import pandas as pd

from hmmusic.corpus import emotify
from hmmusic.locations import DATA
from hmmusic.studies import flexer, karpov
from hmmusic.studies.run import Run, start_run

OUT = DATA / "results/emotify"


def studies(run: Run) -> None:
    """The tables that `hmmusic replicate` writes. Its notebooks cannot: they assert on these."""
    scores, neighbours = flexer.heldout(run.songs), flexer.predictions(run.songs)
    clips, _ = karpov.predictions(run.songs, karpov.genre_sets(run.songs, run.corpus.name))
    run.save(
        songs=run.songs.drop(columns="path"),
        skipped=pd.concat([run.corpus.skipped, karpov.left_out(run.songs)]),
        heldout=scores,
        signtest=flexer.sign_tests(scores),
        table2=flexer.table2(scores, neighbours),
        flexer_predictions=neighbours,
        flexer_confusion=flexer.confusions(neighbours),
        karpov=karpov.summary(clips),
        karpov_predictions=clips,
        karpov_confusion=karpov.confusions(clips),
    )
    (OUT / "run.json").write_text(json.dumps(run.record(), indent=2) + "\n")


PARTS = {"studies": studies}

if __name__ == "__main__":
    parts = [PARTS[name] for name in sys.argv[1:] or PARTS]
    recordings = emotify.folder()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HMMUSIC_CACHE"] = cache
        run = start_run(str(recordings), out=str(OUT))
        for part in parts:
            part(run)
