"""The calls that a reader makes, small and large, each with its peers: `bench.py` times them.

All pairs and training on diagonal Gaussians, which the studies spend their time on, are there.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import av
import librosa
import numpy as np
import peers
from peers import Job
from scipy import linalg, ndimage, stats
from sklearn import metrics, model_selection, naive_bayes, preprocessing

import hmmusic
from hmmusic import evaluation, features


def close(ours: Any, theirs: Any, slack: float = 1e-6) -> bool:
    a, b = (np.ravel(np.asarray(answer, float)) for answer in (ours, theirs))
    return a.shape == b.shape and np.allclose(a, b, slack, slack)


def near(slack: float, view: Callable[[Any], Any] = np.asarray) -> Callable[[Any, Any], bool]:
    """A test that one `view` of the two answers is the same, to within `slack`."""
    return lambda ours, theirs: close(view(ours), view(theirs), slack)


class Call(NamedTuple):
    stage: str
    shape: str
    per: int  # the frames, songs or minutes that one call deals with
    ours: Job
    theirs: Sequence[tuple[str, Job]]
    agree: Callable[[Any, Any], bool] = close


def one_sequence(frames: np.ndarray, states: int, length: int, topology: str) -> Iterator[Call]:
    """The methods of an HMM, and the bare recursions."""
    own = hmmusic.fit_parameters(frames[:20_000], states, topology=topology, fitting=_steps(3))
    model, x = hmmusic.HMM(own), frames[-length:]
    twin, log_b, chain = peers.hmmlearn(own), hmmusic.log_densities(x, own), own[:2]
    shape = f"{states} states{' left-to-right' * (topology != 'ergodic')}, {length} frames"
    cases: dict[str, tuple[Job, Job]] = {
        "HMM.log_probability": (lambda: model.log_probability(x), lambda: twin.score(x)),
        "HMM.predict_proba": (lambda: model.predict_proba(x), lambda: twin.predict_proba(x)),
        "HMM.predict": (lambda: model.predict(x), lambda: twin.predict_proba(x).argmax(axis=1)),
        "HMM.viterbi": (lambda: model.viterbi(x), lambda: twin.predict(x)),
        "HMM.viterbi_log_probability": (
            lambda: model.viterbi_log_probability(x),
            lambda: twin.decode(x)[0],
        ),
        "log_densities": (
            lambda: hmmusic.log_densities(x, own),
            lambda: twin._compute_log_likelihood(x),
        ),
    }
    for stage, (ours, theirs) in cases.items():
        others = [("hmmlearn", theirs), *peers.dynamax_methods(stage, own, x)]
        yield Call(stage, shape, length, ours, others)
    bare: dict[str, Job] = {
        "forward": lambda: hmmusic.forward(log_b, *chain),
        "backward": lambda: hmmusic.backward(log_b, chain[1]),
        "viterbi": lambda: hmmusic.viterbi(log_b, *chain)[1],
        "posteriors": lambda: hmmusic.posteriors(log_b, *chain)[1],
    }
    for name, ours in bare.items():
        yield Call(f"Bare {name}", shape, length, ours, peers.recursions(name, log_b, *chain))
    methods: dict[str, tuple[str, Job]] = {
        "forward": ("forward", lambda: model.forward(x)),
        "backward": ("backward", lambda: model.backward(x)),
        "forward_backward": ("posteriors", lambda: model.forward_backward(x)[0]),
    }
    for name, (recursion, ours) in methods.items():
        others = peers.recursions(recursion, partial(twin._compute_log_likelihood, x), *chain)
        yield Call(f"HMM.{name}", shape, length, ours, others)


def symbols(frames: np.ndarray, states: int, length: int, count: int) -> Iterator[Call]:
    """`count` sequences of 24 symbols, each of which stands for a frame's level and tilt."""
    level, tilt = (x.argsort().argsort() * n // len(x) for x, n in zip(frames.T, (8, 3)))  # noqa: B905
    songs = list((3 * level + tilt)[: count * length].reshape(count, length, 1))
    fit = partial(hmmusic.fit_categorical_hmm, songs, states, 24, tol=0, start="first-frame")
    models = [fit(max_iter=3, seed=seed, start="occupancy") for seed in range(4)]
    twins = [peers.hmmlearn(hmmusic.parameters_of(model)) for model in models]
    shape, first = f"{states} states, {count} × {length} symbols", fit(max_iter=0)

    def theirs() -> np.ndarray:
        twin = peers.hmmlearn(hmmusic.parameters_of(first), 20)
        twin.transmat_prior = twin.emissionprob_prior = 1 + hmmusic.Fitting.pseudocount
        return twin.fit(np.vstack(songs), [length] * count).emissionprob_

    def ours() -> np.ndarray:
        return hmmusic.parameters_of(fit(max_iter=20)).emissions

    yield Call("Categorical, training", shape, count * length * 20, ours, [("hmmlearn", theirs)])
    yield from _scoring("Categorical", shape, songs, models, twins)


def full(frames: np.ndarray, states: int, mix: int, length: int, count: int) -> Iterator[Call]:
    """Full covariances, fitted to `count` sequences."""
    songs = list(frames[: count * length].reshape(count, length, -1))
    fit = partial(hmmusic.fit_hmm, songs, states, mix, covariance="full", tol=0)
    models = [fit(max_iter=3, seed=seed) for seed in range(4)]
    twins = [peers.hmmlearn(hmmusic.parameters_of(model)) for model in models]
    shape = f"{states}×{mix} Gaussians, {count} × {length} frames"
    first = hmmusic.parameters_of(fit(max_iter=0))
    theirs = [("hmmlearn" if states > 1 else "scikit-learn", peers.full_trainer(songs, first, 10))]

    def ours() -> np.ndarray:
        model = fit(max_iter=10, floor=0, start="first-frame")
        return hmmusic.parameters_of(model).means

    def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return bool(np.median(abs(ours - theirs) / frames.std(axis=0)) < 0.02)

    yield Call("Full covariance, training", shape, count * length * 10, ours, theirs, agree)
    if states > 1:
        yield from _scoring("Full covariance", shape, songs, models, twins)


def _scoring(kind: str, shape: str, songs: Any, models: Any, twins: Any) -> Iterator[Call]:
    ours, theirs = partial(models[0].log_probability, songs[0]), partial(twins[0].score, songs[0])
    yield Call(f"{kind}, one sequence", shape, len(songs[0]), ours, [("hmmlearn", theirs)])
    yield Call(
        f"{kind}, all pairs",
        f"{shape}, {len(models)} models",
        len(songs[0]) * len(songs) * len(models),
        partial(hmmusic.log_likelihoods, songs, models),
        [("hmmlearn", lambda: [[twin.score(x) / len(x) for twin in twins] for x in songs])],
        near(1e-4),
    )


def mixtures(frames: np.ndarray, mix: int, length: int, covariance: str) -> Iterator[Call]:
    """The methods of a GMM."""
    model, x = hmmusic.fit_gmm(frames[:5000], mix, covariance=covariance), frames[-length:]
    twin, shape = peers.fitted_mixture(hmmusic.parameters_of(model)), f"{mix} {covariance}"
    shape += f" Gaussians, {length} frames"
    names = {"log_probability": "score_samples", "predict_proba": "", "predict": ""}
    for name, other in names.items():
        theirs = [("scikit-learn", partial(getattr(twin, other or name), x))]
        yield Call(f"GMM.{name}", shape, length, partial(getattr(model, name), x), theirs)
    draws: list[tuple[str, Job]] = [("scikit-learn", lambda: twin.sample(length)[0])]
    yield Call("GMM.sample", shape, length, partial(model.sample, length), draws, _alike(twin))


def _alike(twin: Any) -> Callable[[Any, Any], bool]:
    """Two samples agree if they are about as likely as each other, in nats a frame."""

    def agree(ours: Any, theirs: Any) -> bool:
        each = 1 if hasattr(twin, "weights_") else len(theirs)
        gap = (twin.score(np.asarray(ours)) - twin.score(theirs)) / each
        return abs(gap) < 0.1 + 30 / len(theirs) ** 0.5

    return agree


def making(frames: np.ndarray, states: int, length: int) -> Iterator[Call]:
    """Models from labels or from arrays, and frames from models."""
    x, shape = frames[:length], f"{states} states, {length} frames"
    labels = x[:, 0].argsort().argsort() * states // length

    def counted() -> np.ndarray:
        metrics.confusion_matrix(labels[:-1], labels[1:], normalize="true")
        return naive_bayes.GaussianNB().fit(x, labels).theta_

    def ours() -> np.ndarray:
        return hmmusic.parameters_of(hmmusic.hmm_from_labels(x, labels)).means

    yield Call("hmm_from_labels", shape, length, ours, [("scikit-learn", counted)])
    model = hmmusic.hmm_from_labels(x, labels)
    own = hmmusic.parameters_of(model)
    twin = peers.hmmlearn(own)
    draws: list[tuple[str, Job]] = [("hmmlearn", lambda: twin.sample(length, 0)[0])]
    yield Call("sample", shape, length, lambda: hmmusic.sample(own, length)[0], draws, _alike(twin))
    yield Call("HMM.sample", shape, length, lambda: model.sample(1)[0], draws, _alike(twin))
    mixed = hmmusic.fit_parameters(frames[:5000], states, 3, fitting=_steps(1))
    for arrays in own, mixed:
        yield Call(
            "HMM from Parameters",
            f"{states}×{arrays.weights.shape[1]} Gaussians",
            arrays.weights.size,
            partial(hmmusic.HMM, arrays),
            [("pomegranate", partial(peers.pomegranate, arrays))],
            near(1e-5, lambda model: hmmusic.parameters_of(model).means),
        )


def classifiers(frames: np.ndarray, count: int, length: int) -> Iterator[Call]:
    """Fit to clips from three stretches of music, and classify the same clips."""
    songs = list(frames[: count * length].reshape(count, length, -1))
    genres, shape = np.arange(count) * 3 // count, f"{count} × {length} frames"
    for kind, states, topology, owners in (
        (hmmusic.SongModelClassifier, 3, "ergodic", np.arange(count)),
        (hmmusic.GenreModelClassifier, 4, "left-to-right", genres),
    ):
        model = kind(states, 1, topology=topology, fitting=_steps(10))
        yield Call(
            kind.__name__,
            shape,
            count * length,
            partial(lambda model: model.fit(songs, genres).predict(songs), model),
            [("hmmlearn", peers.classifier(songs, genres, owners, states, topology, 10))],
            lambda ours, theirs: np.mean(ours == theirs) >= 0.8,
        )


def signal_steps(samples: np.ndarray, seconds: int) -> Iterator[Call]:
    """The functions of `features` other than the MFCCs."""
    y, shape = samples[: 22050 * seconds], f"{seconds} s"
    x, blocks = hmmusic.mfcc(y), librosa.util.frame(y, frame_length=551, hop_length=220, axis=0)
    blocks = blocks * np.hamming(551)
    r, hz = features.autocorrelation(blocks, 14), np.linspace(0, 8000, len(blocks))
    weights = features.levinson(r)[0]

    def burg() -> np.ndarray:  # another way to the predictor, whose first weight is cepstrum 1
        z = librosa.util.frame(librosa.effects.preemphasis(y), frame_length=551, hop_length=220)
        return -librosa.lpc(z.T * np.hamming(551), order=14)[:, 1]

    def textures() -> np.ndarray:
        both = np.hstack([x, x.astype(float) ** 2])
        mean, square = np.hsplit(ndimage.uniform_filter1d(both, 10, axis=0)[5 : len(x) - 4 : 5], 2)
        return np.hstack([mean, square - mean**2])

    def call(name: str, ours: Job, peer: str, theirs: Job, agree: Any = close) -> Call:
        return Call("Features", f"{name}, {shape}", len(blocks), ours, [(peer, theirs)], agree)

    yield call(
        "lpcc",
        lambda: hmmusic.lpcc(y, 22050)[:, 0],
        "librosa",
        burg,
        lambda ours, theirs: np.corrcoef(ours, theirs)[0, 1] > 0.9,
    )
    yield call(
        "with_deltas",
        lambda: hmmusic.with_deltas(x, 1),
        "librosa",
        lambda: np.hstack([x, librosa.feature.delta(x, width=3, axis=0)]),
        # librosa's difference is central: the mean of two of our backward ones.
        lambda ours, theirs: close((ours[1:-1] + ours[2:])[:, 8:] / 2, theirs[1:-1, 8:], 1e-3),
    )
    ours = partial(hmmusic.texture_windows, x, 10, 5)
    yield call("texture_windows", ours, "scipy", textures, near(1e-4))
    theirs = partial(librosa.autocorrelate, blocks, max_size=15)
    yield call("autocorrelation", lambda: features.autocorrelation(blocks, 14), "librosa", theirs)
    yield call(
        "levinson",
        lambda: features.levinson(r)[0],
        "scipy",
        lambda: [linalg.solve_toeplitz(row[:-1], row[1:]) if row[0] else row[1:] for row in r],
        lambda ours, theirs: np.median(abs(ours - theirs)) < 1e-6,
    )
    yield call(
        "lpc_to_cepstra",
        lambda: features.lpc_to_cepstra(weights),
        "scipy",
        lambda: peers.cepstra_by_fft(weights),
        lambda ours, theirs: np.median(abs(ours - theirs)) < 0.01,
    )
    for name in "hz_to_mel", "mel_to_hz":
        theirs = partial(getattr(librosa, name), hz, htk=True)
        yield call(name, partial(getattr(features, name), hz), "librosa", theirs, near(1e-3))


def statistics(count: int) -> Iterator[Call]:
    """The functions of `evaluation`, on made-up songs."""
    rng = np.random.default_rng(0)
    artists = rng.integers(count // 4, size=count)
    genres, guesses, folds = artists % 5, rng.integers(5, size=count), np.arange(count) % 10
    (a, b), scores, songs = rng.normal(size=(2, count)), rng.random((count, count)), range(count)

    def call(name: str, ours: Job, peer: str, theirs: Job, agree: Any = close) -> Call:
        return Call("Evaluation", f"{name}, {count} songs", count, ours, [(peer, theirs)], agree)

    def sklearn(name: str, arguments: Any, theirs: Job, agree: Any = close) -> Call:
        return call(
            name, partial(getattr(evaluation, name), *arguments), "scikit-learn", theirs, agree
        )

    yield call(
        "sign_test",
        lambda: evaluation.sign_test(a, b).p,
        "scipy",
        lambda: stats.binomtest(int((a > b).sum()), count).pvalue,
    )
    ours: Job = partial(evaluation.paired_t_test, a, b)
    theirs: Job = partial(stats.ttest_rel, a, b)
    yield call("paired_t_test", ours, "scipy", theirs)
    for name, values, scale in ("mean_interval", a, 1), ("share_interval", 1.0 * (a > b), 100):
        ours = partial(getattr(evaluation, name), values, songs)
        theirs = partial(peers.bootstrap_interval, scale * values)
        yield call(f"first {name}", partial(_with_new_draws, ours), "scipy", theirs, near(0.05))
        yield call(f"later {name}", ours, "scipy", theirs, near(0.05))
    yield sklearn(
        "artist_groups",
        [artists],
        lambda: preprocessing.LabelEncoder().fit_transform(artists),
        near(0, lambda groups: groups == groups[0]),
    )
    evenly = near(0.15, lambda folds: metrics.confusion_matrix(genres, folds)[:5] / count)
    yield sklearn("stratified_folds", [genres], partial(peers.folds, genres, None), evenly)
    ours = partial(evaluation.stratified_folds, genres, groups=artists)
    theirs = partial(peers.folds, genres, artists)
    yield call("stratified_folds by artist", ours, "scikit-learn", theirs, evenly)
    split = partial(model_selection.train_test_split, songs, test_size=0.3, stratify=genres)
    shares = near(0.1, lambda test: np.bincount(genres, test) / np.bincount(genres))
    yield sklearn("random_split", [genres], lambda: np.isin(songs, split()[1]), shares)
    yield sklearn("nearest_neighbours", [scores, folds], partial(peers.nearest, scores, folds))
    yield sklearn(
        "fold_accuracies",
        [genres, guesses, folds],
        lambda: [100 * metrics.accuracy_score(genres[k::10], guesses[k::10]) for k in range(10)],
    )
    yield sklearn(
        "confusion_matrix",
        [genres, guesses],
        lambda: 100 * metrics.confusion_matrix(genres, guesses, normalize="true"),
    )


def _with_new_draws(job: Job) -> Any:
    evaluation._resamples.cache_clear()
    return job()


def searches(samples: np.ndarray, count: int, seconds: int) -> Iterator[Call]:
    """A first `similar` among MP3s as they are usually ripped: 44.1 kHz, stereo, 128 kb/s."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n:03}.mp3") for n in range(count)]
        for path, piece in zip(paths, np.array_split(samples, count), strict=True):
            _rip(np.resize(piece, 22050 * seconds), path)

        def ours() -> list[str]:
            with (
                tempfile.TemporaryDirectory() as cache,
                mock.patch.dict(os.environ, HMMUSIC_CACHE=cache),
            ):
                return list(hmmusic.similar(paths[0], folder, top=3).path)

        theirs = [("Musly", job) for job in peers.musly_searches(paths)]
        shape, minutes = f"{count} MP3s of {seconds} s", count * seconds // 60

        def overlap(ours: list[str], theirs: list[str]) -> bool:
            """The two measures differ, so their three best need only have a song in common."""
            return bool({*ours} & {*theirs[:3]})

        yield Call("First similar", shape, minutes, ours, theirs, overlap)


def _rip(samples: np.ndarray, path: Path) -> None:
    stereo = np.array([samples, np.roll(samples, 3)])
    frame = av.AudioFrame.from_ndarray(stereo, format="fltp", layout="stereo")
    frame.sample_rate = 22050
    with av.open(path, "w") as container:
        stream = container.add_stream("libmp3lame", rate=44100, bit_rate=128_000)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def _steps(count: int) -> hmmusic.Fitting:
    return hmmusic.Fitting(max_iter=count, tol=0)


def every_call(samples: np.ndarray, tiny: bool) -> Iterator[Call]:
    """With `tiny`, only the first size of each."""
    frames = hmmusic.mfcc(samples).astype(float)
    ergodic = [(n, length, "ergodic") for n in (2, 7, 19, 40, 64) for length in (100, 3000)]
    one_way = [(3, 100, "left-to-right"), (24, 3000, "left-to-right")]
    groups: list[tuple[Callable[..., Iterator[Call]], list[Any]]] = [
        (partial(one_sequence, frames), ergodic + one_way),
        (partial(symbols, frames), [(5, 50, 40), (3, 2000, 8), (12, 60, 300), (32, 2000, 8)]),
        (
            partial(full, frames),
            [(3, 1, 300, 5), (12, 1, 2500, 8), (4, 3, 1000, 8), (1, 8, 5000, 1)],
        ),
        (partial(mixtures, frames), [(3, 100, "diag"), (32, 20_000, "diag"), (8, 3000, "full")]),
        (partial(making, frames), [(3, 200), (24, 20_000)]),
        (partial(classifiers, frames), [(6, 300), (30, 1000)]),
        (partial(signal_steps, samples), [(2,), (120,)]),
        (statistics, [(200,), (2000,)]),
        (partial(searches, samples), [(12, 60), (12, 240)] * peers.HAS_MUSLY),
    ]
    for calls, sizes in groups:
        for size in sizes[:1] if tiny else sizes:
            yield from calls(*size)
