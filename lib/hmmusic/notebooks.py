"""Running a notebook with papermill, and leaving nothing of the machine in it."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from .errors import InputError


class _ThisPython(AsyncKernelManager):
    """Starts the Python that is running now, whatever kernels are registered."""

    def __init__(self, **options: Any) -> None:
        specs = KernelSpecManager(kernel_dirs=[])
        super().__init__(kernel_spec_manager=specs, transport_encryption="auto", **options)


class _Watched(_ThisPython):
    """The same, with progress bars."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(env={**os.environ, "HMMUSIC_PROGRESS": "1"}, **options)


def execute(
    path: Path, parameters: Mapping[str, Any] | None = None, *, progress: bool = False
) -> nbformat.NotebookNode:
    """Run a notebook. What it writes to standard error, such as `progress`, goes to ours too."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            notebook = papermill.execute_notebook(
                path,
                Path(folder, path.name),
                dict(parameters or {}),
                kernel_name="python3",
                kernel_manager_class=_Watched if progress else _ThisPython,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in ("InputError", "AudioError", "Unsupported"):
                raise InputError(error.evalue) from None
            raise
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for cell in notebook.cells:
        cell.metadata = _folding(cell.metadata.get("tags", []))
    return notebook


def _folding(tags: list[str]) -> dict[str, Any]:
    """A cell's metadata: its tags, and what makes JupyterLab fold it as the book does."""
    metadata: dict[str, Any] = {"tags": tags} if tags else {}
    if "hide-input" in tags:
        metadata["jupyter"] = {"source_hidden": True}
    if "solution" in tags:
        prompts = {"code_prompt_show": "Solution in code", "code_prompt_hide": "Hide the code"}
        metadata["mystnb"] = prompts
    return metadata
