import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT


@pytest.mark.slow
def test_the_benchmark_runs_and_its_answers_agree(tmp_path):
    """Its times are not looked at."""
    script = ROOT / "benchmarks/bench.py"
    subprocess.run([sys.executable, script, "--tiny", "--out", tmp_path / "bench.csv"], check=True)
    table = pd.read_csv(tmp_path / "bench.csv")
    recorded = pd.read_csv(ROOT / "data/results/bench.csv")
    assert list(table) == list(recorded)
    assert set(table.stage) >= {"HMM.viterbi", "Categorical, training", "Features"}
    optional = {"First similar"}  # its peer comes only with the extra "bench"
    assert set(table.stage) - optional == set(recorded.stage) - optional
    assert table.ratio.notna().all()
    assert table[~table["shape"].str.contains("left-to-right")].differ.isna().all()
