"""Regenerate the recorded runs in data/results/emotify, from an empty cache.

    python tools/record.py [PART ...]

A part is `studies` or the name of the audit's or an appendix's notebook; by default all are run.
Set HMMUSIC_EMOTIFY to a folder of the recordings to use it instead of the download.
"""

import json
import logging
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import hmmusic
from hmmusic.corpus import emotify
from hmmusic.locations import DATA, NOTEBOOKS
from hmmusic.notebooks import execute
from hmmusic.studies import verdicts

OUT = DATA / "results/emotify"
PARTS = ["studies", "12-audit", *sorted(path.stem for path in NOTEBOOKS.glob("[A-Z]-*.ipynb"))]


def record(part: str, scratch: Path) -> None:
    # The notebooks assert their prose against the old record, so it stays until they have run.
    if part == "studies":
        hmmusic.replicate("emotify", scratch)
        run = json.loads((scratch / "run.json").read_text())
        del run["files"]  # the pages and notebooks that it lists are not kept
        (OUT / "run.json").write_text(json.dumps(run, indent=2) + "\n")
    else:
        settings = {"corpus": "emotify", "sample": 0, "out": str(scratch)}
        execute(NOTEBOOKS / f"{part}.ipynb", settings, progress=sys.stderr.isatty())
    for table in scratch.glob("*.csv"):
        shutil.copy(table, OUT)


def update_readme() -> None:
    readme, table = DATA.parent / "README.md", verdicts.markdown(verdicts.verdicts())
    readme.write_text(re.sub(r"\| Claim .*\n(\|.*\n)+", lambda _: table, readme.read_text()))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"{unknown.pop()} is not one of the parts: {', '.join(PARTS)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hmmusic").setLevel(logging.INFO)
    os.environ["HMMUSIC_EMOTIFY"] = str(emotify.folder())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HMMUSIC_CACHE"] = os.path.join(folder, "cache")
        for name in sys.argv[1:] or PARTS:
            print(f"Recording {name}", file=sys.stderr)
            record(name, Path(folder, name))
    update_readme()
