"""Other libraries doing our jobs, each at the settings that make it fastest.

A scorer takes (songs, frames, dimensions) and one model, and returns a function that gives nats a
frame for each song. A trainer takes the sequences and the model to start from, and returns a
function that runs EM and gives the fitted means. Set-up and compilation stay outside the function.
"""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import torch
from hmmlearn import _hmmc
from hmmlearn.hmm import GMMHMM, CategoricalHMM, GaussianHMM
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from scipy import fft, stats
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.neighbors import NearestNeighbors

from hmmusic import CategoricalParameters, Fitting, Parameters, fit_parameters, load_audio
from hmmusic.models.engine.clusters import LLOYD_STEPS

Job = Callable[[], Any]
HAS_DYNAMAX = importlib.util.find_spec("dynamax") is not None
HAS_MUSLY = importlib.util.find_spec("pymusly") is not None


def scorers(songs: np.ndarray, model: Parameters, method: str) -> Iterator[tuple[str, int, Job]]:
    """Each peer's name, how many of the songs it scores, and the job."""
    frames, flat = songs.shape[1], songs.reshape(-1, songs.shape[2])
    stock, batch = pomegranate(model), torch.tensor(songs)
    if len(model.start) == 1:
        mixture = _scikit_learn(model, 1).fit(flat[:frames])
        mixture.weights_, mixture.means_ = (a[0].astype("f4") for a in (model.weights, model.means))
        mixture.precisions_cholesky_ = model.variances[0].astype("f4") ** -0.5
        yield "scikit-learn", len(songs), lambda: [mixture.score(x) for x in songs]
        yield (
            "scikit-learn",
            len(songs),
            lambda: mixture.score_samples(flat).reshape(-1, frames).mean(1),
        )
        yield "pomegranate", len(songs), lambda: [stock.log_probability(x).mean() for x in batch]
        return
    if method == "forward":
        yield "pomegranate", len(songs), lambda: stock.log_probability(batch) / frames
    else:  # it gives the paths and no score, so there is nothing to compare
        yield "pomegranate", len(songs), lambda: np.full(len(stock.viterbi(batch)), np.nan)
    twin, few = hmmlearn(model), songs[:4].astype(float)
    score = twin.score if method == "forward" else lambda x: twin.decode(x)[0]
    yield "hmmlearn", len(few), lambda: [score(x) / frames for x in few]
    if HAS_DYNAMAX and method == "forward":  # its Viterbi, too, gives only paths
        import jax

        hmm, parameters, _ = _dynamax(model)
        run = jax.jit(jax.vmap(lambda x: hmm.marginal_log_prob(parameters, x)))
        yield "dynamax", len(songs), lambda: np.asarray(run(songs)) / frames
    elif HAS_DYNAMAX:
        import jax

        hmm, parameters, _ = _dynamax(model)
        run = jax.jit(jax.vmap(lambda x: hmm.most_likely_states(parameters, x)))
        yield "dynamax", len(songs), lambda: np.full(len(np.asarray(run(songs))), np.nan)


def trainers(clips: np.ndarray, first: Parameters, steps: int) -> Iterator[tuple[str, int, Job]]:
    """Each peer's name, steps and job: k-means like ours, where ours needs it, then EM."""
    states, mix, dimensions = first.means.shape
    flat, lengths = clips.reshape(-1, dimensions), [clips.shape[1]] * len(clips)

    def after_k_means(em: Job) -> Job:
        def job() -> np.ndarray:
            # Its centres go unused: all start from our model, so that their answers compare.
            if first.transitions.all():
                KMeans(states * mix, n_init=1, max_iter=LLOYD_STEPS, random_state=0).fit(flat)
            return np.reshape(em(), first.means.shape)

        return job

    # On one long sequence pomegranate's steps are a Python loop over frames: two tell enough.
    few = 2 if states > 1 and len(clips) == 1 else steps

    def stock() -> np.ndarray:
        model = pomegranate(first)
        model.max_iter, model.tol = few, -np.inf
        model.fit(torch.tensor(flat if states == 1 else clips))
        return np.array([part.means.numpy() for part in model.modules() if type(part) is Normal])

    yield "pomegranate", few, after_k_means(stock)
    if states == 1:
        yield (
            "scikit-learn",
            steps,
            after_k_means(lambda: _scikit_learn(first, steps).fit(flat).means_),
        )
        return
    yield (
        "hmmlearn",
        steps,
        after_k_means(lambda: hmmlearn(first, steps).fit(flat.astype(float), lengths).means_),
    )
    if HAS_DYNAMAX:
        import jax

        hmm, parameters, properties = _dynamax(first)

        @jax.jit  # its own fit_em would compile anew for every song
        def em(parameters: Any, data: Any) -> Any:
            def step(_: int, carried: Any) -> Any:
                stats, _ = jax.vmap(lambda x: hmm.e_step(carried[0], x))(data)
                return hmm.m_step(carried[0], properties, stats, carried[1])

            state = hmm.initialize_m_step_state(parameters, properties)
            return jax.lax.fori_loop(0, steps, step, (parameters, state))[0].emissions.means

        yield "dynamax", steps, after_k_means(lambda: np.asarray(em(parameters, clips)))


def mfcc(samples: np.ndarray, sr: int, htk: bool) -> np.ndarray:
    """librosa's MFCCs with our frames and bands. Its scaling differs; see the MFCC chapter."""
    if htk:
        sizes = {"n_fft": 512, "win_length": 275, "hop_length": 110, "n_mels": 20, "n_mfcc": 13}
        samples = librosa.effects.preemphasis(samples)
    else:
        sizes = {"n_fft": 512, "hop_length": 256, "n_mels": 36, "n_mfcc": 8}
    return librosa.feature.mfcc(y=samples, sr=sr, center=False, htk=True, **sizes).T  # type: ignore[arg-type]


def full_trainer(songs: list[np.ndarray], first: Parameters, steps: int) -> Job:
    """As in `trainers`, for full covariances."""
    flat, lengths = np.vstack(songs), list(map(len, songs))

    def job() -> np.ndarray:
        KMeans(first.weights.size, n_init=1, max_iter=LLOYD_STEPS, random_state=0).fit(flat)
        if len(first.start) == 1:
            return _scikit_learn(first, steps).fit(flat.astype("f4")).means_
        return hmmlearn(first, steps).fit(flat, lengths).means_.reshape(first.means.shape)

    return job


def classifier(
    songs: list[np.ndarray], genres: Any, owners: Any, states: int, topology: str, steps: int
) -> Job:
    """Fit an hmmlearn model to each owner's songs, and give each song its best model's genre."""
    groups = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
    data = [[songs[i] for i in group] for group in groups]
    firsts = [fit_parameters(x, states, topology=topology, fitting=Fitting(0)) for x in data]

    def job() -> np.ndarray:
        twins = [hmmlearn(first, steps).set_params(covars_prior=0.01) for first in firsts]
        for twin, own in zip(twins, data, strict=True):
            twin.fit(np.vstack(own), list(map(len, own)))
        best = [np.argmax([twin.decode(x)[0] for twin in twins]) for x in songs]
        return genres[[groups[n][0] for n in best]]

    return job


def recursions(
    name: str, densities: Any, start: np.ndarray, a: np.ndarray
) -> list[tuple[str, Job]]:
    """hmmlearn's private C++ routines, which check nothing: in logarithms and, if safe, scaled.

    `densities` is log b, or a job that gives it. "posteriors" gives the transition counts.
    """

    def in_logs() -> np.ndarray:
        log_b = densities() if callable(densities) else densities
        if name == "viterbi":
            return _hmmc.viterbi(start, a, log_b)[1]
        if name == "backward":
            return _hmmc.backward_log(start, a, log_b)
        score, alpha = _hmmc.forward_log(start, a, log_b)
        if name == "forward":
            return alpha
        beta = _hmmc.backward_log(start, a, log_b)
        np.exp(alpha + beta - score)  # gamma
        return np.exp(_hmmc.compute_log_xi_sum(alpha, a, beta, log_b))

    def scaled() -> np.ndarray:
        b = np.exp(densities() if callable(densities) else densities)
        _, alpha, scales = _hmmc.forward_scaling(start, a, b)
        if name == "forward":
            return np.log(alpha) - np.log(scales).cumsum()[:, None]
        beta = _hmmc.backward_scaling(start, a, b, scales)
        if name == "backward":
            return np.log(beta) - np.log(scales[::-1]).cumsum()[::-1, None]
        alpha * beta / scales[:, None]  # gamma
        return _hmmc.compute_scaling_xi_sum(alpha, a, beta, b)

    return [("hmmlearn", job) for job in [in_logs] + [scaled] * bool(a.all() and name != "viterbi")]


def dynamax_methods(stage: str, model: Parameters, x: np.ndarray) -> Iterator[tuple[str, Job]]:
    """Its counterpart of one of our HMM's methods, if it is installed and has one."""
    if HAS_DYNAMAX and stage in ("HMM.log_probability", "HMM.predict_proba", "HMM.viterbi"):
        import jax

        hmm, parameters, _ = _dynamax(model)
        method = {
            "HMM.log_probability": hmm.marginal_log_prob,
            "HMM.predict_proba": lambda *both: hmm.smoother(*both).smoothed_probs,
            "HMM.viterbi": hmm.most_likely_states,
        }[stage]
        run, frames = jax.jit(partial(method, parameters)), x.astype("f4")
        yield "dynamax", lambda: np.asarray(run(frames))


def fitted_mixture(model: Parameters) -> GaussianMixture:
    """scikit-learn's GMM with these parameters."""
    twin, covs = _scikit_learn(model, 1), model.variances[0]
    twin.weights_, twin.means_, twin.covariances_ = model.weights[0], model.means[0], covs
    diagonal = covs.ndim == 2
    twin.precisions_cholesky_ = (
        covs**-0.5 if diagonal else np.linalg.inv(np.linalg.cholesky(covs)).mT
    )
    return twin


def cepstra_by_fft(weights: np.ndarray) -> np.ndarray:
    """Cepstra 1 to 12 of the all-pole filters with these predictor weights."""
    spectra = fft.rfft(np.column_stack([np.ones(len(weights)), -weights]), 256)
    return -2 * fft.irfft(np.log(abs(spectra)))[:, 1:13]


def bootstrap_interval(values: np.ndarray) -> Any:
    found = stats.bootstrap([values], np.mean, n_resamples=10_000, method="percentile", rng=0)
    return found.confidence_interval


def folds(genres: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Each song's fold, of ten."""
    kind, found = StratifiedKFold if groups is None else StratifiedGroupKFold, 0 * genres
    for k, (_, test) in enumerate(kind(10, shuffle=True).split(genres, genres, groups)):
        found[test] = k
    return found


def nearest(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each song's best-scoring song in another fold."""
    distances = np.where(folds[:, None] == folds, 2, 1 - scores)
    search = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(distances)
    return search.kneighbors(distances, return_distance=False)


def musly_searches(paths: list[Path]) -> Iterator[Job]:
    """Musly ranks the files by their likeness to the first: with our decoder, and with its own."""
    from pymusly import MuslyJukebox, is_ffmpeg_present

    def search(read: Callable[[Any, str], Any]) -> list[str]:
        box = MuslyJukebox()
        tracks = [read(box, str(path)) for path in paths]
        box.set_style(tracks)
        first, *others = zip(box.add_tracks(tracks), tracks, strict=True)
        return [str(paths[1 + n]) for n in np.argsort(box.compute_similarity(first, others))]

    yield partial(search, lambda box, path: box.track_from_audiodata(load_audio(path)))
    if is_ffmpeg_present():
        yield partial(search, lambda box, path: box.track_from_audiofile(path, 0))


def pomegranate(model: Parameters) -> Any:
    """A stock model with these diagonal Gaussians."""
    start, transitions, weights, means, variances = (torch.tensor(a).float() for a in model)
    states = []
    for w, mu, var in zip(weights, means, variances, strict=True):
        parts = [Normal(m, v, "diag", check_data=False) for m, v in zip(mu, var, strict=True)]
        states.append(GeneralMixtureModel(parts, w, check_data=False) if len(w) > 1 else parts[0])
    if len(states) == 1:
        return states[0]
    return DenseHMM(states, transitions, start, torch.ones(len(states)), check_data=False)


def hmmlearn(model: Any, steps: int = 1) -> Any:
    """Its model with these `Parameters` or `CategoricalParameters`."""
    # Its scaled recursions are the faster, but they underflow where a transition is zero.
    options = {"n_iter": steps, "tol": -np.inf, "init_params": "", "implementation": "log"}
    if model.transitions.all():
        options["implementation"] = "scaling"
    if isinstance(model, CategoricalParameters):
        twin = CategoricalHMM(len(model.start), n_features=model.emissions.shape[1], **options)
        twin.emissionprob_ = model.emissions.copy()
    else:
        states, mix, dimensions = model.means.shape
        options["covariance_type"] = "diag" if model.variances.ndim == 3 else "full"
        if mix == 1:
            twin = GaussianHMM(states, covars_prior=0, **options)
            twin.means_, twin.covars_ = model.means[:, 0].copy(), model.variances[:, 0].copy()
        else:
            twin = GMMHMM(states, mix, **options)
            twin.weights_, twin.means_, twin.covars_ = map(np.copy, model[2:])
            twin._init = lambda *_: None  # or it would run a k-means of its own and discard it
            twin.n_features = dimensions
            twin._init_covar_priors()
            twin._fix_priors_shape()
        twin.n_features = dimensions
    twin.startprob_, twin.transmat_ = model.start.copy(), model.transitions.copy()
    return twin


def _scikit_learn(model: Parameters, steps: int) -> GaussianMixture:
    covs = model.variances[0]
    return GaussianMixture(
        model.weights.size,
        covariance_type="diag" if covs.ndim == 2 else "full",
        max_iter=steps,
        tol=0,
        weights_init=model.weights[0],
        means_init=model.means[0].astype("f4"),
        precisions_init=1 / covs.astype("f4") if covs.ndim == 2 else np.linalg.inv(covs),
    )


def _dynamax(model: Parameters) -> tuple[Any, Any, Any]:
    import jax
    from dynamax.hidden_markov_model import DiagonalGaussianHMM, DiagonalGaussianMixtureHMM

    start, transitions, weights, means, variances = map(jax.numpy.asarray, model)
    states, mix, dimensions = means.shape
    given = {"key": jax.random.key(0), "initial_probs": start, "transition_matrix": transitions}
    if mix == 1:
        hmm, means, variances = (
            DiagonalGaussianHMM(states, dimensions),
            means[:, 0],
            variances[:, 0],
        )
    else:
        hmm, given["emission_weights"] = (
            DiagonalGaussianMixtureHMM(states, mix, dimensions),
            weights,
        )
    return hmm, *hmm.initialize(emission_means=means, emission_scale_diags=variances**0.5, **given)
