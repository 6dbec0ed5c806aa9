"""The decorators that compile a function with Numba, and where the compiled code is kept."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from ...locations import USER_CACHE, claim, source_digest


def _folder() -> Path | None:
    """A folder that can be written: in the user's cache, or else among the temporary files.

    Numba notices an edit to a kernel's own file but not to a file that it calls, so the folder
    is named after all of the engine's source.
    """
    version = source_digest(Path(__file__).parent)
    with suppress(OSError):
        return claim(USER_CACHE / "kernels" / version, days=30)
    with suppress(OSError, AttributeError):  # Windows has no getuid
        private = Path(tempfile.gettempdir(), f"hmmusic-kernels-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        status = private.lstat()  # what is kept there gets run, so nobody else may write to it
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return claim(private / version, days=30)
    return None


FOLDER = _folder()
_OURS = "hmmusic.models."


class _Notice(event.Listener):
    """Says why there is a wait, the first time that this process has to compile a kernel."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if self.said or not compiling.data["dispatcher"].__module__.startswith(_OURS):
            return
        self.said = True
        if "ipykernel" in sys.modules:
            from ...parallel import watched

            if not watched():  # a stored notebook must come out the same on every machine
                return
        often = "once on this machine" if FOLDER else "in every run, as no folder can keep it"
        logging.getLogger(__name__).warning("hmmusic is compiling its fast code, %s.", often)

    def on_end(self, compiling: Any) -> None:
        pass


class _LightParts(event.Listener):
    """Optimises a `part` only lightly. LLVM goes over it again in each kernel that calls it, and
    doing that in full at every level of calls would take half as long again."""

    def __init__(self) -> None:
        self.levels: list[Any] = []

    def on_start(self, compiling: Any) -> None:
        self.levels.append(usual := numba.config.OPT)
        function = compiling.data["dispatcher"]
        ours = function.__module__.startswith(_OURS)
        light = ours and function.targetoptions.get("no_cpython_wrapper")
        numba.config.OPT = type(usual)(1) if light else self.levels[0]

    def on_end(self, compiling: Any) -> None:
        numba.config.OPT = self.levels.pop()


event.register("numba:compile", _Notice())
event.register("numba:compile", _LightParts())
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` once a machine, or once a process if there is nowhere to keep it."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(FOLDER)
    try:
        return numba.njit(cache=FOLDER is not None, nogil=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = usual


# For a function that only kernels call.
part = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
# For a part of a kernel's inner loop. It cannot make arrays, and so need not count references.
inlined = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
