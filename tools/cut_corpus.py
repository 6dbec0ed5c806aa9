"""Cut the bundled corpus from five Debian 12 packages. The result is committed; this is its record.

    apt-get download wesnoth-1.16-music nexuiz-music singularity-music \\
        fretsonfire-songs-muldjord fretsonfire-songs-sectoid
    python tools/cut_corpus.py FOLDER_WITH_THE_DEBS data/bundled

Each excerpt is the middle 100 s of a recording: mono, 22,050 Hz, Vorbis at quality 0.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from hmmusic.audio import load_audio, read_tags

SR, SECONDS = 22050, 100
# package: genre, licence, most songs by one artist
PACKAGES = {
    "wesnoth-1.16-music": ("orchestral", "GPL-2.0-or-later", 4),
    "nexuiz-music": ("electronic", "GPL-2.0-or-later", 8),
    "singularity-music": ("electronic", "CC-BY-SA-3.0", 8),
    "fretsonfire-songs-muldjord": ("metal", "CC-BY-SA-3.0", 4),
    "fretsonfire-songs-sectoid": ("metal", "MIT", 4),
}
# Tags that misspell a name, or hold more than one.
TIDY = {
    "Gerd (elysis) Raudenbusch": "elysis",
    "www.elysis.de": "elysis",
    'Braden Walters;Braden "meoblast001" Walters': "Braden Walters",
    "The Beast of Insanity;Beast of Insanity": "The Beast of Insanity",
    "elysis-calling_bogus": "Calling Bogus",
    "elysis-subcities.mp3": "Subcities",
    "SixtyFour_Revisited": "SixtyFour Revisited",
    "Muldjord - www.muldjord.com": "Muldjord",
    "Composed and performed by Sectoid": "Sectoid",
}


def recordings(root: Path) -> Iterator[tuple[dict[str, str], list[Path]]]:
    """The tags of each recording in an unpacked package, and the tracks that make it up."""
    for archive in list(root.rglob("*.pk3")):
        zipfile.ZipFile(archive).extractall(archive.with_suffix(""))
    for path in sorted(root.rglob("*.ogg"), key=lambda path: (path.name.lower(), path)):
        if path.name == "song.ogg":  # Frets on Fire keeps the lead guitar apart
            ini = dict(re.findall(r"(\w+) = (.*\S)", path.with_name("song.ini").read_text()))
            tracks = [path, path.with_name("guitar.ogg")]
            yield {"artist": ini["artist"], "title": ini["name"]}, tracks
        elif path.name != "guitar.ogg":
            yield read_tags(path), [path]


def cut(package: str, deb: Path, out: Path, root: Path) -> Iterator[dict[str, object]]:
    """Write one package's excerpts and copyright file. Yields the rows of songs.csv."""
    genre, licence, most = PACKAGES[package]
    subprocess.run(["dpkg-deb", "-x", deb, root], check=True)
    version = subprocess.check_output(["dpkg-deb", "-f", deb, "Version"], text=True).strip()
    shutil.copy(root / f"usr/share/doc/{package}/copyright", out / f"licences/{package}.txt")
    (out / genre).mkdir(exist_ok=True)
    taken: Counter[str] = Counter()
    for tags, tracks in recordings(root):
        if "artist" not in tags:  # nobody to credit
            continue
        artist, title = (TIDY.get(tags[key], tags[key]) for key in ("artist", "title"))
        parts = [load_audio(track, SR) for track in tracks]
        length = min(map(len, parts))
        if length < SECONDS * SR or taken[artist] == most:
            continue
        taken[artist] += 1
        start = (length - SECONDS * SR) // 2
        excerpt = np.sum([part[start : start + SECONDS * SR] for part in parts], axis=0)
        excerpt /= max(1, np.abs(excerpt).max())
        name = re.sub(r"\W+", "-", title.lower().replace("'", ""))
        path = f"{genre}/{name}.ogg"
        with soundfile.SoundFile(out / path, "w", SR, 1, compression_level=1.0) as file:
            file.artist, file.title, file.license = artist, title, licence
            for second in excerpt.reshape(SECONDS, SR):  # libvorbis overflows on one long write
                file.write(second)
        yield {
            "path": path,
            "genre": genre,
            "artist": artist,
            "title": title,
            "licence": licence,
            "copyright": tags.get("copyright", ""),
            "package": package,
            "version": version,
            "source": " + ".join(str(track.relative_to(root)) for track in tracks),
            "start_seconds": round(start / SR, 2),
        }


def main(debs: Path, out: Path) -> None:
    (out / "licences").mkdir(parents=True, exist_ok=True)
    shutil.copy("/usr/share/common-licenses/GPL-2", out / "licences/GPL-2.0.txt")
    rows: list[dict[str, object]] = []
    for package in PACKAGES:
        with tempfile.TemporaryDirectory() as root:
            rows += cut(package, next(debs.glob(f"{package}_*.deb")), out, Path(root))
    pd.DataFrame(rows).sort_values("path").to_csv(out / "songs.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
