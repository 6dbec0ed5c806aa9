"""What nbval cannot see in a stored notebook."""

import re

import nbformat
import pytest
from support import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def faults(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    text = nbformat.writes(notebook)
    checks = {
        # nbval passes a cell with no execution count, whatever its outputs.
        "unexecuted": [cell.execution_count for cell in cells] != list(range(1, len(cells) + 1)),
        "warning": any(o.get("name") == "stderr" or "ename" in o for c in cells for o in c.outputs),
        "machine path": re.search(r"""[\s"'=(]/(work|tmp|root|home|Users)/""", text),
        "timings": '"duration"' in text or '"execution"' in text,
        "solution on show": any(
            c.outputs for c in cells if "solution" in c.metadata.get("tags", [])
        ),
        "over 2 MB": len(text.encode()) > 2e6,
    }
    return [name for name, present in checks.items() if present]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_stored_notebook_is_clean_and_in_the_book(path):
    assert not faults(nbformat.read(path, 4))
    assert f"notebooks/{path.stem}\n" in (ROOT / "_toc.yml").read_text()


def test_an_unexecuted_cell_is_noticed():
    notebook = nbformat.read(NOTEBOOKS[0], 4)
    next(cell for cell in notebook.cells if cell.cell_type == "code").execution_count = None
    assert faults(notebook) == ["unexecuted"]
