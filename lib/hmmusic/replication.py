"""`hmmusic replicate`: run the replication notebooks, and keep their results in a folder."""

import json
import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from papermill.translators import PythonTranslator

from .corpus import file_checksum, read_corpus
from .errors import InputError, Unsupported
from .locations import NOTEBOOKS
from .notebooks import execute
from .pages import message_page, notebook_page
from .parallel import use_workers, watched
from .studies import flexer, karpov
from .studies.run import Run, check_seed
from .studies.songs import usable

# notebook: its study, and the tables that it writes
CHAPTERS = {
    "09-flexer-sign-test": ("flexer", ["heldout", "signtest", "table2"]),
    "10-flexer-classification": ("flexer", ["table2", "flexer_predictions", "flexer_confusion"]),
    "11-karpov": ("karpov", ["karpov", "karpov_predictions", "karpov_confusion"]),
}
_SHARED = ["songs.csv", "skipped.csv", "run.json"]
_log = logging.getLogger(__name__)


def replicate(
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    study: str | None = None,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str = "",
    genres: Sequence[str] = (),
) -> None:
    """Run both studies, or one, and leave their tables, notebooks and pages in the folder `out`.

    Nothing in `out` changes until all the work is done, and only files that an earlier run wrote,
    and nobody has edited since, are ever replaced.
    """
    if study not in (None, "flexer", "karpov"):
        raise InputError(f"study must be flexer or karpov, not {study!r}")
    check_seed(seed)
    chapters = [name for name, (owner, _) in CHAPTERS.items() if study in (None, owner)]
    out, source = Path(out), str(corpus)
    found = read_corpus(corpus)
    earlier = _earlier_run(out, chapters)
    if genres:  # a misspelt genre should not cost a decoding of the corpus
        karpov.genre_sets(found.songs.assign(seconds=karpov.CLIP_SECONDS), three=genres)
    with use_workers(jobs, scheduler), _staging(out) as folder:
        stage = Path(folder)
        run = Run(usable(found), seed, stage)
        record = run.record()
        kept = {n: d for n, d in earlier.get("files", {}).items() if n not in _files(chapters)}
        if kept and any(earlier[key] != record[key] for key in ("checksum", "seed")):
            raise InputError(
                f"--out {out} holds the other study's results for another corpus or seed: "
                "choose another folder, or run both studies"
            )
        skipped = [run.corpus.skipped]
        if "11-karpov" in chapters or "karpov.csv" in kept:
            skipped.append(karpov.left_out(run.songs))
        run.save(songs=run.songs.drop(columns="path"), skipped=pd.concat(skipped))
        _log.info(run.describe())

        obstacles = {name: why for name in chapters if (why := _obstacle(name, run, genres))}
        if len(obstacles) == len(chapters):
            raise Unsupported(obstacles[chapters[0]])
        named = corpus in ("bundled", "emotify")
        settings = {"corpus": source if named else os.path.abspath(source), "seed": seed}
        for name in chapters:
            if name in obstacles:
                _log.warning("%s is left out: %s", name, obstacles[name])
                page = message_page(name, f"This study was not run: {obstacles[name]}.")
            else:
                _log.info("Running %s", name)
                own = settings | ({"genres": ",".join(genres)} if name == "11-karpov" else {})
                page = _run_chapter(name, own, {"jobs": jobs, "scheduler": scheduler}, stage)
            (stage / f"{name}.html").write_text(page, "utf-8")

        left_out = {n: why for n, why in earlier.get("left_out", {}).items() if n not in chapters}
        written = {path.name: file_checksum(path) for path in sorted(stage.iterdir())}
        record |= {"left_out": left_out | obstacles, "files": kept | written}
        (stage / "run.json").write_text(json.dumps(record, indent=2) + "\n")
        _earlier_run(out, chapters)  # the folder may have changed while the notebooks ran
        for name in _files(chapters):
            if (stage / name).exists():
                (stage / name).replace(out / name)
            else:  # an earlier run's table would otherwise pass for this run's
                (out / name).unlink(missing_ok=True)
    _log.info("The results are in %s", out)


def _run_chapter(name: str, settings: dict[str, Any], workers: dict[str, Any], stage: Path) -> str:
    """Execute a notebook, save it, and return its page."""
    parameters = settings | workers | {"out": str(stage)}
    notebook = execute(NOTEBOOKS / f"{name}.ipynb", parameters, progress=watched())
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = PythonTranslator.codify(settings)  # so that it runs again anywhere
        if cell.cell_type == "code":  # progress bars have done their job
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, stage / f"{name}.ipynb")
    return notebook_page(notebook)


def _obstacle(name: str, run: Run, genres: Sequence[str]) -> str:
    """Why the corpus cannot support a chapter, if it cannot."""
    try:
        if name == "10-flexer-classification":
            flexer.check_classifiable(run.songs)
        if name == "11-karpov":
            karpov.genre_sets(run.songs, run.corpus.name, genres)
    except Unsupported as error:
        return str(error)
    return ""


def _files(chapters: list[str]) -> list[str]:
    """Every file that these chapters may write, with run.json last."""
    names = [f"{name}.{ending}" for name in chapters for ending in ("ipynb", "html")]
    tables = {f"{table}.csv" for name in chapters for table in CHAPTERS[name][1]}
    return [*names, *sorted(tables), *_SHARED]


def _earlier_run(out: Path, chapters: list[str]) -> dict[str, Any]:
    """The run.json in `out`, once it is certain that no file of the reader's is in the way."""
    try:
        earlier = json.loads((out / "run.json").read_text())
        ours = earlier["files"] | {"run.json": file_checksum(out / "run.json")}
    except (OSError, ValueError, KeyError, TypeError):
        earlier, ours = {}, {}
    for path in (out / name for name in _files(chapters)):
        if os.path.lexists(path) and not (
            path.is_file() and file_checksum(path) == ours.get(path.name)
        ):
            raise InputError(
                f"{path} is not as an earlier run left it: move it, or choose another --out"
            )
    return earlier


def _staging(out: Path) -> tempfile.TemporaryDirectory[str]:
    """A hidden folder inside `out`, from which a finished file can be moved in one step."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out.absolute())
    except OSError as error:
        raise InputError(f"--out {out} cannot be written: {error.strerror}") from error
