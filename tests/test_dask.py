"""The same code on a real Dask cluster, on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from distributed import LocalCluster
from pandas.testing import assert_frame_equal
from support import assert_one_line, command

from hmmusic.corpus import read_corpus
from hmmusic.studies import flexer
from hmmusic.studies.songs import usable


def test_the_tables_are_the_same_when_a_worker_is_killed(small_corpus, tmp_path):
    songs = usable(read_corpus(small_corpus)).songs
    expected = flexer.heldout(songs), flexer.predictions(songs)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    empty = {"HMMUSIC_CACHE": str(tmp_path / "the workers' cache")}
    with LocalCluster(n_workers=2, env=empty, **options) as cluster:
        arguments = ["--study", "flexer", "--scheduler", cluster.scheduler_address]
        program = Path(sys.executable).with_name("hmmusic")
        with subprocess.Popen(
            [program, "replicate", small_corpus, "--out", tmp_path, *arguments]
        ) as run:
            while not any("score_block" in key for key in map(str, list(cluster.scheduler.tasks))):
                assert run.poll() is None, "no scoring ever reached the cluster"
                time.sleep(0.002)
            busy = max(
                cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing)
            )
            cluster.workers[busy.name].process.process._process.kill()
    assert run.returncode == 0
    for name, table in zip(("heldout", "flexer_predictions"), expected, strict=True):
        assert_frame_equal(
            pd.read_csv(tmp_path / f"{name}.csv"),
            table,
            check_exact=True,
        )


def test_no_scheduler_is_one_line(small_corpus, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        done = command("replicate", small_corpus, "--out", tmp_path, "--scheduler", address)
    assert_one_line(done, address)
