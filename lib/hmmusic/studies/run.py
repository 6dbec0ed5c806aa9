"""One run of the replications: its corpus and settings, and where its tables go."""

import ast
import platform
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..corpus import Corpus, read_corpus
from ..errors import InputError
from ..models.parameters import Fitting
from ..parallel import use_workers
from ..tables import write_csv
from . import flexer, karpov
from .songs import usable

_PACKAGES = "hmmusic av soxr numpy scipy numba pandas pomegranate torch".split()  # noqa: SIM905


@dataclass(frozen=True)
class Run:
    corpus: Corpus
    seed: int = 0
    out: Path | None = None

    @property
    def songs(self) -> pd.DataFrame:
        """The songs that can be used."""
        return self.corpus.songs

    def describe(self) -> str:
        """A sentence about the corpus."""
        genres = self.songs.genre.value_counts().sort_index()
        artists = self.songs.artist.nunique()
        return (
            f"This run uses the corpus “{self.corpus.name}” with seed {self.seed}: "
            f"{len(self.songs)} songs ({', '.join(f'{n} {g}' for g, n in genres.items())}) "
            f"{f'by {artists} known artists' if artists else 'with no artist tags'}, "
            f"with a median length of {self.songs.seconds.median():.0f} s. "
            f"Files left out: {len(self.corpus.skipped)}."
        )

    def save(self, **tables: pd.DataFrame) -> None:
        """Write each table to `out` as CSV, if there is an `out`."""
        for name, table in tables.items():
            if self.out:
                self.out.mkdir(parents=True, exist_ok=True)
                write_csv(table, self.out / f"{name}.csv")

    def record(self) -> dict[str, Any]:
        """What run.json says: enough to tell whether two runs should agree."""
        corpus = self.corpus
        return {
            "corpus": corpus.name,
            "checksum": corpus.checksum,
            "songs": len(corpus.songs),
            "seed": self.seed,
            "settings": {
                "flexer": {"folds": flexer.FOLDS, **asdict(Fitting())},
                "karpov": {"trials": karpov.TRIALS, **asdict(karpov.FITTING)},
            },
            "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        }


def start_run(
    corpus: str = "bundled",
    seed: int = 0,
    jobs: int = -1,
    scheduler: str = "",
    out: str = "",
    **others: Any,
) -> Run:
    """Check a notebook's parameters, choose the workers, and decode the corpus.

    `others` are the notebook's remaining parameters. Any further one that papermill was given is
    an error, since papermill itself only warns of it.
    """
    known = ["corpus", "seed", "jobs", "scheduler", "out", *others]
    if unknown := [name for name in _injected() if name not in known]:
        raise InputError(f"there is no parameter {unknown[0]}: the notebook has {', '.join(known)}")
    check_seed(seed)
    use_workers(jobs, scheduler)
    return Run(usable(read_corpus(str(corpus))), seed, Path(str(out)) if out else None)


def check_seed(seed: object) -> None:
    if type(seed) is not int or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}")


def _injected() -> list[str]:
    """The names that papermill's cell of parameters has set, if there is such a cell."""
    cells = getattr(sys.modules["__main__"], "In", [])
    trees = [ast.parse(cell) for cell in cells if cell.startswith("# Parameters\n")]
    names = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
