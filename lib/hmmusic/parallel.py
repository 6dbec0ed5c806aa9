"""Spreading work over cores or a Dask cluster, with a progress bar."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from .errors import InputError

T = TypeVar("T")


def use_workers(jobs: int = -1, scheduler: str = "") -> joblib.parallel_config:
    """Send later work to `jobs` processes (-1: one a core), or to the Dask `scheduler`.

    In a ``with`` statement the choice ends with the block.
    """
    if not isinstance(jobs, int) or not (jobs >= 1 or jobs == -1):
        raise InputError(f"jobs must be at least 1, or -1 for every core, not {jobs!r}")
    if not scheduler:
        # Idle workers leave soon, so that their memory is free by the time PyTorch is imported.
        options: dict[str, Any] = {"inner_max_num_threads": 1, "idle_worker_timeout": 3}
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")  # loky replaces it
        # Ctrl-C is for this process to answer, not for each worker with a traceback.
        options |= {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        return joblib.parallel_config("loky", n_jobs=jobs, max_nbytes=None, **options)
    try:
        from distributed import Client

        client = Client(scheduler, timeout=10)
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install hmmusic's extra 'dask'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: start one there") from error
    return joblib.parallel_config("dask", n_jobs=-1, client=client)


def each(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], label: str) -> list[T]:
    """``[function(*task) for task in tasks]``, on the workers in use."""
    # One thread of linear algebra in every process, so the number of jobs cannot change a sum.
    with threadpool_limits(1):
        results = joblib.Parallel(return_as="generator")(
            joblib.delayed(function)(*task) for task in tasks
        )
        shown = {"disable": not watched(), "delay": 1, "mininterval": 0.5, "smoothing": 0.05}
        return list(tqdm(results, label, len(tasks), leave=False, unit="task", ncols=79, **shown))


def watched() -> bool:
    """Whether anyone is waiting. A bar in a stored notebook would differ from run to run."""
    if "HMMUSIC_PROGRESS" in os.environ:
        return os.environ["HMMUSIC_PROGRESS"] != "0"
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if kernel := getattr(shell, "kernel", None):
        # JupyterLab offers to answer input(); papermill, nbval and the book's build do not.
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr.isatty()
