"""The files under a folder, each with the genre that its place implies."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError

_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


class Entry(NamedTuple):
    """A file that may be a song."""

    path: Path
    song: str  # the path within the corpus
    genre: str
    artist: str = ""  # a track list's word goes before the tags'
    title: str = ""
    listed: bool = False


def walk(root: Path) -> Iterator[Entry]:
    """Every visible file under `root`. Its genre is the name of the subfolder that holds it."""
    seen = set(root.resolve().parents)  # a link up and out would bring in the whole disk
    folders = deque([root])
    while folders:
        folder = folders.popleft()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))
        except OSError as error:
            raise InputError(f"the folder {folder} cannot be read: {error.strerror}") from error
        for path in paths:
            within = path.relative_to(root)
            if not os.path.isdir(path):
                yield Entry(path, within.as_posix(), within.parts[0] if folder != root else "")
            elif path.is_symlink():  # links go last, so a folder is read under its own name
                folders.append(path)
            else:
                folders.appendleft(path)


def file_checksum(path: str | os.PathLike[str]) -> str:
    """A file's SHA-256, which names its song in caches and seeds."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
