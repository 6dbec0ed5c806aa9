"""Time a command, with the peak memory of all its processes; or build an input of the paper's size.

    python benchmarks/whole_job.py build FOLDER [SONGS [MINUTES]]
    python benchmarks/whole_job.py time hmmusic replicate FOLDER --out DIR --study flexer

`build` joins excerpts of one of Emotify's genres end to end, in a different choice for each song.
`time` starts from an empty cache.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import hmmusic


def build(folder: Path, count: int = 729, minutes: int = 4) -> None:
    songs = hmmusic.load_corpus("emotify")
    whole = songs[songs.path.map(os.path.getsize) > 0.9 * songs.path.map(os.path.getsize).median()]
    genres, rng = list(whole.groupby("genre").path), np.random.default_rng(0)
    made: set[frozenset[str]] = set()
    while len(made) < count:
        genre, paths = genres[len(made) % len(genres)]
        parts = rng.choice(paths, minutes, replace=False)
        if frozenset(parts) not in made:
            made.add(frozenset(parts))
            (folder / genre).mkdir(parents=True, exist_ok=True)
            joined = b"".join(Path(part).read_bytes() for part in parts)
            (folder / genre / f"{len(made)}.mp3").write_bytes(joined)


def measure(command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env=os.environ | {"HMMUSIC_CACHE": cache})
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker may leave while it is being counted
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.25)
        print(f"{time.perf_counter() - began:.0f} s, {peak / 1e9:.2f} GB", file=sys.stderr)
    sys.exit(process.returncode)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", folder, *sizes]:
            build(Path(folder), *map(int, sizes))
        case ["time", *command]:
            measure(command)
        case _:
            sys.exit(__doc__)
