"""Where the shipped files and the disposable caches are."""

import hashlib
import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
# A wheel carries the notebooks and data inside the package; a checkout keeps them at its top.
_ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
DATA = _ROOT / "data"
NOTEBOOKS = _ROOT / "notebooks"
USER_CACHE = platformdirs.user_cache_path("hmmusic")


def cache_folder() -> Path:
    """The folder for cached features, models and scores: ``HMMUSIC_CACHE`` if that is set."""
    return Path(os.environ.get("HMMUSIC_CACHE") or USER_CACHE)


def source_digest(folder: Path) -> str:
    """A short name for the present state of the Python files under `folder`."""
    source = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(source).hexdigest()[:16]
