"""Settings that the tests, the docstrings' examples and the notebooks share."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def empty_cache(tmp_path_factory):
    os.environ["HMMUSIC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):  # a notebook: see tests/nbval.cfg
        collector.skip_compare += ("application/vnd.plotly.v1+json",)
