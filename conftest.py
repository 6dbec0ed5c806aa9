"""Settings that the tests, the docstrings' examples and the notebooks share."""

import os
import tempfile


def pytest_configure(config):
    empty = tempfile.TemporaryDirectory()
    config.add_cleanup(empty.cleanup)
    os.environ["HMMUSIC_CACHE"] = empty.name


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):  # a notebook: see tests/nbval.cfg
        collector.skip_compare += ("application/vnd.plotly.v1+json",)
