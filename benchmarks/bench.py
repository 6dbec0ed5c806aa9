"""Time hmmusic beside its peers, on real frames, through the public functions: `make bench`.

Times are for one core, and the best of several runs, after a first run that compiles.
The run fails if an answer of ours disagrees with the float64 one of hmmlearn or scipy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import numpy as np
import pandas as pd
import peers
from calls import Call, close, every_call
from hmmlearn.hmm import GMMHMM
from scipy.stats import gmean

import hmmusic

Row = dict[str, Any]
PEERS = ["pomegranate", "hmmlearn", "scikit-learn", "dynamax", "librosa"]
RARE_PEERS = ["scipy", "Musly"]  # these have no column


class Shape(NamedTuple):
    states: int
    mix: int
    features: str
    frames: int  # a song's or clip's
    models: int = 50
    topology: str = "ergodic"

    def __str__(self) -> str:
        kind = f"GMM {self.mix}" if self.states == 1 else f"HMM {self.states}×{self.mix}"
        return f"{kind}{' left-to-right' * (self.topology != 'ergodic')}, {self.features}"


SHAPES = [
    # Table 2's. 5,168 frames are one minute.
    Shape(10, 1, "8 MFCCs", 5168, 700),
    Shape(3, 3, "8 MFCCs", 20672),
    Shape(6, 5, "8 MFCCs", 5168),
    Shape(3, 3, "16 texture", 1032, 700),
    Shape(1, 10, "8 MFCCs", 5168, 700),
    Shape(1, 9, "8 MFCCs", 20672),
    Shape(1, 30, "8 MFCCs", 5168),
    Shape(1, 9, "16 texture", 1032, 700),
    # Karpov's
    Shape(4, 1, "12 HTK", 1000, 50, "left-to-right"),
    Shape(5, 1, "36 HTK", 1000, 50, "left-to-right"),
    # Neither's
    Shape(4, 2, "13 MFCCs", 2584),
    Shape(12, 4, "20 MFCCs", 2584),
    Shape(1, 16, "13 MFCCs", 2584),
    Shape(1, 50, "20 MFCCs", 2584),
]
COMMANDS = [
    "songs bundled",
    "similar SONG --among bundled",
    "sort SONG --examples bundled",
    "compare --out DIR --models hmm:3x3,gmm:9",
    "replicate --out DIR",
]
FEATURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "8 MFCCs": hmmusic.mfcc,
    "13 MFCCs": lambda x: hmmusic.mfcc(x, coefficients=13),
    "20 MFCCs": lambda x: hmmusic.mfcc(x, coefficients=20),
    "16 texture": lambda x: hmmusic.texture_windows(hmmusic.mfcc(x), 10, 5),
    "12 HTK": lambda x: hmmusic.htk_mfcc(x, 22050),
    "36 HTK": lambda x: hmmusic.with_deltas(hmmusic.htk_mfcc(x, 22050)),
}


def timed(
    job: Callable[[], Any], clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The best time of at least two runs, and of up to 15 if they fit in half a second."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 15 and sum(times[1:]) < 0.5):
        began = clock()
        answer = job()
        times.append(clock() - began)
    return min(times), answer


def two_cores(job: Callable[[], Any], one_core: float) -> float:
    """How much more work two threads do than one, by the wall clock."""
    with ThreadPoolExecutor(2) as pool:
        both, _ = timed(lambda: list(pool.map(lambda _: job(), range(2))), time.perf_counter)
    return 2 * one_core / both


def fit(shape: Shape, clips: Any, **options: Any) -> Any:
    if shape.states == 1:
        return hmmusic.fit_gmm(clips, shape.mix, **options)
    return hmmusic.fit_hmm(clips, shape.states, shape.mix, topology=shape.topology, **options)


def exact(songs: np.ndarray, model: hmmusic.Parameters, method: str) -> np.ndarray:
    """hmmlearn's log-domain answer, in float64."""
    twin = GMMHMM(*model.weights.shape)
    twin.startprob_, twin.transmat_, twin.weights_, twin.means_, twin.covars_ = model
    score = twin.score if method == "forward" else lambda x: twin.decode(x)[0]
    return np.array([score(x.astype(float)) / len(x) for x in songs])


def scoring(shape: Shape, songs: np.ndarray) -> Iterator[Row]:
    """Peers score a large batch under one model; their cost for each further model is the same."""
    distinct = [fit(shape, x, max_iter=5) for x in songs[:10]]
    models, ours = (
        (distinct * shape.models)[: shape.models],
        songs[: min(50, 100_000 // shape.frames)],
    )
    model = hmmusic.parameters_of(models[0])
    for method in ("viterbi", "forward") if shape.states > 1 else ("forward",):

        def job(method: str = method) -> np.ndarray:
            return hmmusic.log_likelihoods(ours, models, method=method)

        seconds, scores = timed(job)
        truth = exact(ours[:4], model, method)
        if not (abs(scores[:4, 0] - truth) <= np.maximum(1e-4, 1e-6 * abs(truth))).all():
            sys.exit(f"{shape}, {method}: our scores are {scores[:4, 0]}, not {truth}")
        row = {"stage": f"All pairs, HMM, {method}" if shape.states > 1 else "All pairs, GMM"}
        size = f"{shape.frames} frames, {len(models)} models"
        times: Row = {"ours": seconds / scores.size, "two cores": two_cores(job, seconds)}
        differ = set()
        for name, count, peer in peers.scorers(songs, model, method):
            seconds, answer = timed(peer)
            times[name] = min(times.get(name, np.inf), seconds / count)
            if (abs(np.array(answer[:4], float) / truth - 1) > 1e-3).any():
                differ.add(name)
        yield row | {"shape": f"{shape}, {size}", "per": shape.frames, "differ": differ} | times


def training(shape: Shape, songs: np.ndarray, steps: int) -> Row:
    many = shape.topology != "ergodic"
    clips, steps = (songs[:64], steps * 2 // 3) if many else (songs[:1], steps)

    def job() -> Any:
        return fit(shape, list(clips), max_iter=steps, tol=0)

    seconds, _ = timed(job)
    times: Row = {"ours": seconds, "two cores": two_cores(job, seconds)}
    first = hmmusic.initial_parameters(clips, shape.states, shape.mix, topology=shape.topology)
    first, _ = hmmusic.train(clips, first, hmmusic.Fitting(max_iter=0))
    differ = set()
    for name, taken, peer in peers.trainers(clips, first, steps):
        # For comparing answers we drop our added counts and variance floor, which the peers lack.
        textbook = hmmusic.Fitting(taken, 0, floor=0, pseudocount=0, start="first-frame")
        means = hmmusic.train(clips, first, textbook)[0].means
        try:
            seconds, answer = timed(peer)
            times[name] = seconds * steps / taken
        except ValueError:  # a variance has collapsed, or NaN has appeared
            answer = np.nan
        if not np.median(abs(answer - means) / clips.std(axis=(0, 1))) < 0.02:
            differ.add(name)
    stage, size = "Baum-Welch" if shape.states > 1 else "GMM EM", f"{len(clips)} × {shape.frames}"
    row = {"stage": stage, "shape": f"{shape}, {size} frames", "differ": differ}
    return row | {"per": clips[..., 0].size * steps} | times


def features(samples: np.ndarray, seconds: int, htk: bool) -> Row:
    sr, x = (11025, samples[: 11025 * seconds]) if htk else (22050, samples[: 22050 * seconds])

    def job() -> np.ndarray:
        return hmmusic.htk_mfcc(x, sr) if htk else hmmusic.mfcc(x, sr)

    (ours, frames), (theirs, answer) = timed(job), timed(lambda: peers.mfcc(x, sr, htk))
    # The recipes differ in scale and in their bands' edges, so only the first cepstra's courses
    # can agree. The tests compare the numbers themselves.
    alike = (
        np.corrcoef(frames[1 : len(answer) + 1, 0][:900], answer[:, 1][:900])[0, 1]
        if htk
        else np.corrcoef(frames[:, 1], answer[:, 1])[0, 1]
    )
    row = {"stage": "Samples to MFCCs", "shape": f"{'HTK' if htk else 'MA Toolbox'}, {seconds} s"}
    times = {"ours": ours, "librosa": theirs, "two cores": two_cores(job, ours)}
    return row | {"per": len(frames), "differ": set() if alike > 0.9 else {"librosa"}} | times


def compared(call: Call) -> Row:
    """One of `calls`. The run fails unless its first peer, the reference, gives the same answer."""
    # The CPU clock is slow to count another thread's work, and would flatter dynamax's short calls.
    seconds, ours = timed(call.ours, time.perf_counter)
    row: Row = {"stage": call.stage, "shape": call.shape, "per": call.per, "ours": seconds}
    differ = set()
    for n, (name, job) in enumerate(call.theirs):
        seconds, theirs = timed(job, time.perf_counter)
        row[name] = min(row.get(name, np.inf), seconds)
        if not (call.agree(ours, theirs) or (name == "dynamax" and close(ours, theirs, 1e-2))):
            if not n:
                sys.exit(f"{call.stage}, {call.shape}: we give {ours}, and {name} gives {theirs}")
            differ.add(name)
    row["shape"] += "".join(f", against {name}" for name in RARE_PEERS if name in row)
    return row | {"differ": differ}


def compilation() -> float:
    """Seconds for a machine's first `fit_hmm` and score, with the imports."""
    code = (
        "import hmmusic, numpy; x = numpy.random.rand(99, 2).astype('f4');"
        "hmmusic.log_likelihoods(x, hmmusic.fit_hmm(x, 2))"
    )
    with tempfile.TemporaryDirectory() as empty:
        return _seconds("-c", code, XDG_CACHE_HOME=empty)


def commands() -> pd.DataFrame:
    """Seconds for each command on the bundled corpus: from an empty cache, and then again."""
    song, times = hmmusic.load_corpus().path[0], {}
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            words = [{"SONG": song, "DIR": f"{folder}/out"}.get(w, w) for w in command.split()]
            times[command] = [_seconds("-m", "hmmusic", *words, HMMUSIC_CACHE=folder) for _ in "12"]
    return pd.DataFrame(times, ["first", "again"]).T


def _seconds(*arguments: str, **variables: str) -> float:
    usual = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    began, command = time.perf_counter(), [sys.executable, *arguments]
    subprocess.run(command, env=usual | variables, check=True, capture_output=True)
    return time.perf_counter() - began


def report(rows: list[Row]) -> pd.DataFrame:
    """Nanoseconds for each of `per`, such as a frame, and the ratio to the fastest peer."""
    names = [*PEERS, *RARE_PEERS]
    table = pd.DataFrame(
        rows, columns=["stage", "shape", "per", "ours", *names, "two cores", "differ"]
    )
    table[["ours", *names]] = table[["ours", *names]].div(table.per, axis=0) * 1e9
    table["ratio"] = table[names].min(axis=1) / table.ours
    table["differ"] = table.differ.map(lambda found: " ".join(sorted(found)))
    columns = ["stage", "shape", "ours", *PEERS, "ratio", "two cores", "differ"]
    return (
        table[columns]
        .sort_values("stage", kind="stable")
        .round(dict.fromkeys(columns, 1) | {"ratio": 2})
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    parser.add_argument("--only", default="", help="only shapes whose name holds this text")
    parser.add_argument("--calls", action="store_true", help="only the calls in calls.py")
    parser.add_argument("--out", type=Path, help="also write the table to this CSV")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers complain that EM stops before it converges
    shapes = [shape for shape in SHAPES if options.only in str(shape)]
    if options.tiny:
        shapes = [SHAPES[i]._replace(frames=400, models=3) for i in (1, 4, 8)]
    shapes *= not options.calls
    paths = hmmusic.load_corpus().path[:: 55 if options.tiny else 1]
    recordings = [hmmusic.load_audio(path) for path in (paths if shapes else paths[:6])]
    rows = []
    for shape in shapes:
        print(shape, file=sys.stderr)
        frames = np.vstack([FEATURES[shape.features](x) for x in recordings])
        count = 5 if options.tiny else max(64, 300_000 // shape.frames)
        starts = np.linspace(0, len(frames) - shape.frames, count).astype(int)
        songs = np.array([frames[start : start + shape.frames] for start in starts])
        rows += [*scoring(shape, songs), training(shape, songs, 3 if options.tiny else 30)]
    samples = np.concatenate(recordings[:3])
    for seconds in (10,) if options.tiny else (10, 240):
        rows += [features(samples, seconds, htk) for htk in (False, True)]
    if not options.only:
        rows += map(compared, every_call(np.concatenate(recordings[:6]), options.tiny))
    table = report(rows)
    print(table.to_string(index=False, na_rep=""), end="\n\n")
    print(table.groupby("stage").ratio.agg([gmean, "min"]).round(1).to_string())
    if options.out:
        table.to_csv(options.out, index=False)
    if not (options.tiny or options.calls or options.only):
        print(f"\nA machine's first fit and score: {compilation():.1f} s\n")
        print(commands().round(1).to_string())


if __name__ == "__main__":
    main()
