"""The pomegranate models that readers hold, with the textbook's answers.

Stock pomegranate 1.1.2 gives an HMM an end state, rescales in a way that loses states, works in
float32, ignores its variance floor and samples diagonal Gaussians too widely. These subclasses
hand those steps to our own recursions and EM. The chapter on Baum-Welch shows the faults.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..checks import (
    as_array,
    as_frames,
    as_generator,
    as_integers,
    as_sequences,
    check_count,
    joined,
)
from ..errors import InputError
from . import recursions
from .building import CHAIN, MIXTURE, NORMAL, build
from .categorical import CategoricalParameters, train_categorical
from .em import chain_step, climb, train
from .emissions import begin, draw, log_densities_of, own_copy, parts, reestimate
from .engine.densities import state_densities
from .parameters import (
    Fitting,
    Parameters,
    as_fitting,
    as_probabilities,
    checked,
    draw_path,
    sample,
)
from .reading import NORMALS, chain_of, gaussians_of, parameters_of, read, states_of
from .stock import Categorical, DenseHMM, GeneralMixtureModel, Normal


def mean_scores(songs: Any, models: list[Any], method: str) -> list[np.ndarray]:
    """`log_likelihoods`' columns for models that are not made of Gaussians."""
    columns, symbols = [], {}  # songs of symbols are checked once for each size of alphabet
    for model in models:
        if isinstance(model, CategoricalParameters):
            model = HMM(model)
        elif not isinstance(model, HMM):
            model = HMM.from_distributions(states_of(model), *chain_of(model))
        chain, own, table = read(model)
        if not isinstance(own, CategoricalParameters):
            job: tuple[Any, Any, Any, Any, Any] = model._joined(songs)
        else:
            if len(table) not in symbols:
                symbols[len(table)] = model._joined(songs)[1:3]
            job = table, *symbols[len(table)], *chain
        columns.append(recursions.sequence_scores(*job, method) / job[2])
    return columns


def _refuse(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise NotImplementedError(f"hmmusic's models do not support {name}")


def _refuse_lengths(second: Any) -> None:
    """hmmlearn's second argument is the lengths of joined sequences. pomegranate's is not."""
    if second is not None and as_array("the second argument", second).ndim < 2:
        raise InputError(
            "the second argument is not for lengths: pass a list of sequences, such as "
            "np.split(X, np.cumsum(lengths)[:-1])"
        )


def _densities(X: Any, model: Any, apart: bool = False) -> torch.Tensor:
    """Each frame's log density under a GMM or, `apart`, log(weight * density) for each Gaussian."""
    _, own, spreads = read(model)
    own = own or parameters_of(model)  # which says why there are none
    x, arrays = as_frames(X, own.means.shape[-1]), [own.weights, own.means, spreads]
    if apart:
        arrays = [array[0, :, None] for array in arrays]
    log_b = state_densities(x.astype(float, copy=False), *arrays)
    if apart and not own.weights.all():
        log_b[:, own.weights[0] == 0] = -np.inf  # the engine's log 0 is finite
    return torch.from_numpy(log_b if apart else log_b[:, 0])


class Gaussian(Normal):
    """A `Normal` in float64, which is diagonal if `variance` is a vector."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray) -> None:
        kind = "diag" if variance.ndim == 1 else "full"
        settings = {"covariance_type": kind, "d": len(mean), "_initialized": True}
        build(self, NORMAL, means=mean, covs=variance, **settings)

    def _reset_cache(self) -> None:
        self._buffers.pop("_w_sum", None)  # only `summarize` has a use for the cache, and makes it

    def summarize(self, X: Any, sample_weight: Any = None) -> None:
        if "_w_sum" not in self._buffers:
            super()._reset_cache()
        super().summarize(X, sample_weight)

    def log_probability(self, X: Any) -> torch.Tensor:
        return _densities(X, self)

    def sample(self, n: int) -> torch.Tensor:
        return super().sample(n) if self.covariance_type == "full" else draw(self, n)


NORMALS.add(Gaussian)


class _Trained(torch.nn.Module):
    """What `GMM` and `HMM` share: their settings, and training."""

    fitting: Fitting

    def _build(self, blank: Any, fitting: Fitting | None, seed: int, **attributes: Any) -> Self:
        fitting = as_fitting(fitting)
        settings = {"fitting": fitting, "max_iter": fitting.max_iter, "tol": fitting.tol}
        rng = np.random.RandomState(as_generator(seed).bit_generator)
        return build(self, blank, random_state=rng, _initialized=True, **settings, **attributes)

    def fit(self, X: Any, sample_weight: None = None, priors: None = None) -> Self:
        """Continue EM from the present parameters: `max_iter` steps at most, `tol` a frame."""
        if sample_weight is not None:
            raise NotImplementedError(
                "hmmusic's models do not support sample_weight, and take a list of sequences "
                "in place of lengths"
            )
        _refuse(priors=priors)
        for part in parts(self):
            _refuse(**{n: getattr(part, n, 0) or None for n in ("frozen", "inertia", "min_cov")})
        fitting = replace(self.fitting, max_iter=self.max_iter, tol=self.tol)
        states, first = states_of(self), read(self).parameters
        if isinstance(first, Parameters):
            fitted: Any = train(X, first, fitting)[0]
            for j, state in enumerate(states):
                for m, gaussian in enumerate(gaussians_of(state)):
                    gaussian.means.data = torch.tensor(fitted.means[j, m])
                    gaussian.covs.data = torch.tensor(fitted.variances[j, m])
                if isinstance(state, GeneralMixtureModel):
                    state.priors.data = torch.tensor(fitted.weights[j, : state.k])
        elif first and not any(state.pseudocount for state in states):
            data = as_integers("symbols", X, first.emissions.shape[1])
            fitted = train_categorical(data, first, fitting)
            for state, row in zip(states, fitted.emissions, strict=True):
                state.probs.data = torch.tensor(row[None])
        else:
            fitted = self._train_any(X, fitting)
        if isinstance(self, DenseHMM):
            self.starts.data, self.edges.data = (torch.tensor(p).log() for p in fitted[:2])
        for part in parts(self):
            part._reset_cache()
        return self

    def _train_any(self, X: Any, fitting: Fitting) -> tuple[np.ndarray, np.ndarray]:
        """Baum-Welch, in which each state's distribution makes its own M step."""
        states, data = states_of(self), self._sequences(X, read(self).parameters)
        x, lengths = np.concatenate(data, dtype=float), np.array([len(x) for x in data])
        begin(states, x, fitting.floor, as_generator(self.random_state))
        self.d = x.shape[1]

        def step(chain: tuple[np.ndarray, np.ndarray]) -> tuple[Any, float]:
            log_b, rows = log_densities_of(states, x), np.arange(len(x))
            start, transitions, gamma, score = chain_step(log_b, rows, lengths, chain, fitting)
            for state, weights in zip(states, gamma.T, strict=True):
                reestimate(state, x, weights, fitting.floor)
            return (start, transitions), score

        return climb(step, chain_of(self), fitting)[0]

    def _sequences(self, X: Any, own: Any) -> list[np.ndarray]:
        if isinstance(own, CategoricalParameters):
            return [x[:, None] for x in as_integers("symbols", X, own.emissions.shape[1])]
        return as_sequences(X, self.d or 0, wide=bool(self.d))

    def _reset_cache(self) -> None:
        """Only stock `summarize` has a use for the cache."""

    def summarize(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("hmmusic's models do not support summarize: use fit")

    def from_summaries(self) -> NoReturn:
        raise NotImplementedError("hmmusic's models do not support from_summaries: use fit")


class GMM(_Trained, GeneralMixtureModel):
    """A pomegranate `GeneralMixtureModel`, made from `Parameters` with one state."""

    def __init__(self, model: Parameters, fitting: Fitting | None = None, seed: int = 0) -> None:
        model = checked(model)
        if len(model.start) != 1:
            raise InputError(f"a GMM has one state, not {len(model.start)}")
        self._assemble(model.weights[0], model.means[0], model.variances[0], fitting, seed)

    def _assemble(self, weights: Any, means: Any, variances: Any, fitting: Any, seed: int) -> Self:
        gaussians, (k, d) = list(map(Gaussian, means, variances)), means.shape
        return self._build(
            MIXTURE, fitting, seed, distributions=gaussians, priors=weights, k=k, d=d
        )

    def _emission_matrix(self, X: Any, priors: Any = None) -> torch.Tensor:
        _refuse_lengths(priors)
        if priors is None:
            return _densities(X, self, apart=True)
        self._log_priors = torch.tensor(parameters_of(self).weights[0]).log()
        return super()._emission_matrix(torch.tensor(as_frames(X, self.d)).double(), priors)

    def log_probability(self, X: Any, priors: Any = None) -> torch.Tensor:
        """Each frame's log density."""
        return _densities(X, self) if priors is None else super().log_probability(X, priors)

    def predict(self, X: Any, priors: Any = None) -> torch.Tensor:
        """Each frame's likeliest Gaussian."""
        return torch.from_numpy(self._emission_matrix(X, priors).numpy().argmax(axis=1))

    def predict_proba(self, X: Any, priors: Any = None) -> torch.Tensor:
        """Each Gaussian's share of each frame, as (frames, mix)."""
        return self._emission_matrix(X, priors).softmax(dim=1)

    def sample(self, n: int) -> torch.Tensor:
        """Draw (n, dimensions) frames."""
        return torch.tensor(sample(parameters_of(self), n, self.random_state)[0])


class HMM(_Trained, DenseHMM):
    """A pomegranate `DenseHMM` with no end state, from `Parameters` or `CategoricalParameters`.

    Methods take a batch, (sequences, frames, dimensions), and answer for each sequence. One
    (frames, dimensions) array is a batch of one. A model of symbols takes lists of whole numbers.
    `fit`, `log_probability` and `viterbi_log_probability` also take a list of sequences of
    different lengths.
    """

    def __init__(
        self,
        model: Parameters | CategoricalParameters,
        fitting: Fitting | None = None,
        seed: int = 0,
        sample_length: int | None = None,
    ) -> None:
        if isinstance(model, CategoricalParameters):
            rows = as_probabilities("emissions", model.emissions)
            if rows.ndim != 2:
                raise InputError(f"emissions must be (states, symbols), not {rows.shape}")
            states = [Categorical(torch.tensor(row[None])) for row in rows]
            chain = _checked_chain(model.start, model.transitions, len(states))
        else:
            model = checked(model)
            states = [
                GMM.__new__(GMM)._assemble(w, m, v, fitting, j)
                if len(w) > 1
                else Gaussian(m[0], v[0])
                for j, (w, m, v) in enumerate(zip(*model[2:], strict=True))
            ]
            chain = model.start, model.transitions
        self._assemble(states, chain, fitting, seed, d=states[0].d, sample_length=sample_length)

    @classmethod
    def from_distributions(
        cls,
        distributions: Sequence[Any],
        start: ArrayLike | None = None,
        transitions: ArrayLike | None = None,
        *,
        fitting: Fitting | None = None,
        seed: int = 0,
    ) -> Self:
        """An HMM whose states emit from copies of any pomegranate distributions.

        `start` and `transitions` are probabilities, and equal by default. `fit` begins a
        distribution that has no parameters yet from one k-means cluster of the frames.

        >>> from pomegranate.distributions import Poisson
        >>> onsets = np.array([0, 1, 0, 0, 1, 9, 12, 8, 11, 10])[:, None]
        >>> model = HMM.from_distributions([Poisson([1]), Poisson([5])]).fit(onsets)
        >>> [round(state.lambdas.item(), 1) for state in model.distributions]
        [0.4, 10.0]
        """
        if not isinstance(distributions, Sequence | torch.nn.ModuleList) or not distributions:
            raise InputError("distributions must be a list, with one for each state")
        states = list(map(own_copy, distributions))
        if len(sizes := {state.d for state in states} - {None}) > 1:
            raise InputError(f"the distributions differ in their dimensions: {sorted(sizes)}")
        even = np.full((len(states),) * 2, 1 / len(states))
        chain = even[0] if start is None else start, even if transitions is None else transitions
        chain, d = _checked_chain(*chain, len(states)), max(sizes, default=None)
        return cls.__new__(cls)._assemble(states, chain, fitting, seed, d=d)

    def _assemble(
        self, states: list[Any], chain: Any, fitting: Any, seed: int, **more: Any
    ) -> Self:
        with np.errstate(divide="ignore"):
            more["starts"], more["edges"] = map(np.log, chain)
        # An end probability of 1 in every state, beside rows that sum to 1, is no end state.
        ends = np.zeros(len(states))
        return self._build(CHAIN, fitting, seed, distributions=states, ends=ends, **more)

    def _fitted_states(self) -> list[Any]:
        if not all(part._initialized for part in parts(self)):
            raise InputError("a distribution has not been fitted: call fit first")
        return states_of(self)

    def _joined(self, X: Any) -> tuple[Any, Any, Any, Any, Any]:
        """What `recursions.sequence_scores` takes, for all the sequences joined end to end."""
        chain, own, table = read(self)
        if isinstance(own, CategoricalParameters):
            data = as_integers("symbols", X, len(table))
            return table, joined(data, np.int64), [len(x) for x in data], *chain
        if own:
            data = as_sequences(X, own.means.shape[-1])
            log_b = state_densities(joined(data), *own[2:4], table)
        else:
            states, data = self._fitted_states(), self._sequences(X, own)
            log_b = log_densities_of(states, joined(data))
        return log_b, None, [len(x) for x in data], *chain

    def _each(self, step: Any, X: Any, emissions: Any, priors: None) -> list[Any]:
        """``step(log densities, start, transitions)`` for each of some equally long sequences."""
        _refuse(priors=priors)
        if emissions is None:
            log_b, rows, lengths, *chain = self._joined(X)
            if len(set(lengths)) > 1:
                raise InputError("this method needs sequences of one length: pass them one by one")
            log_b = log_b if rows is None else log_b.take(rows, axis=0)
            n = lengths[0]
            return [step(log_b[t : t + n], *chain) for t in range(0, len(log_b), n)]
        if X is not None:
            _refuse_lengths(emissions)
        batch, (start, a) = as_array("emissions", emissions), chain_of(self)
        sequences = batch if batch.ndim == 3 else [batch]
        return [step(*recursions.checked_chain(log_b, start, a)) for log_b in sequences]

    def _scores(self, X: Any, method: str) -> torch.Tensor:
        return torch.from_numpy(recursions.sequence_scores(*self._joined(X), method))

    def log_probability(self, X: Any, priors: None = None) -> torch.Tensor:
        """Each sequence's log-likelihood over all paths: a total, not a mean."""
        _refuse_lengths(priors)
        _refuse(priors=priors)
        return self._scores(X, "forward")

    def viterbi_log_probability(self, X: Any) -> torch.Tensor:
        """Each sequence's log probability together with its best path: a total, not a mean."""
        return self._scores(X, "viterbi")

    def viterbi(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """Each sequence's best path. `predict` gives each frame's likeliest state instead."""
        return _batch([path for _, path in self._each(recursions.best_path, X, emissions, priors)])

    def forward(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """log alpha, as (sequences, frames, states)."""
        return _batch(self._each(recursions.log_alpha, X, emissions, priors))

    def backward(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """log beta, as (sequences, frames, states)."""
        return _batch(self._each(recursions.log_beta, X, emissions, priors))

    def forward_backward(
        self, X: Any = None, emissions: Any = None, priors: None = None
    ) -> tuple[torch.Tensor, ...]:
        """Transition counts, log posteriors, first and last posteriors, and log-likelihoods."""
        _refuse_lengths(priors)
        results = self._each(recursions.log_gamma, X, emissions, priors)
        log_gamma, counts, scores = map(_stacked, zip(*results, strict=True))
        first, last = np.exp(log_gamma[:, 0]), np.exp(log_gamma[:, -1])
        return tuple(map(torch.from_numpy, (counts, log_gamma, first, last, scores)))

    def predict_log_proba(self, X: Any, priors: None = None) -> torch.Tensor:
        """log gamma, as (sequences, frames, states)."""
        return torch.from_numpy(self._log_gamma(X, priors))

    def predict_proba(self, X: Any, priors: None = None) -> torch.Tensor:
        """gamma, p(state j at t | all frames), as (sequences, frames, states)."""
        log_gamma = self._log_gamma(X, priors)
        return torch.from_numpy(np.exp(log_gamma, out=log_gamma))

    def predict(self, X: Any, priors: None = None) -> torch.Tensor:
        """Each frame's likeliest state, as (sequences, frames)."""
        return torch.from_numpy(self._log_gamma(X, priors).argmax(axis=2))

    def _log_gamma(self, X: Any, priors: None) -> np.ndarray:
        _refuse_lengths(priors)
        results = self._each(partial(recursions.log_gamma, count=False), X, None, priors)
        return _stacked([log_gamma for log_gamma, _, _ in results])

    def sample(self, n: int, length: int | None = None) -> Any:
        """A list of `n` sequences; with `return_sample_paths` set, that and a list of their paths.

        `length` defaults to `sample_length`, which `fit_hmm` sets to its longest sequence's.
        """
        if (length := self.sample_length if length is None else length) is None:
            raise InputError("a model with no end state needs a length, or sample_length")
        n, length = check_count("n", n, 0), check_count("length", length)
        rng = as_generator(self.random_state)
        if isinstance(model := read(self).parameters, Parameters):
            draws = [sample(model, length, rng) for _ in range(n)]
            frames, paths = [torch.tensor(x) for x, _ in draws], [path for _, path in draws]
        else:
            chain = chain_of(self)
            paths = [draw_path(*chain, length, rng) for _ in range(n)]
            frames = list(self._emit(np.ravel(paths), rng).split(length)) if n else []
        return (frames, [path.tolist() for path in paths]) if self.return_sample_paths else frames

    def _emit(self, path: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
        """A frame from each of the states in `path`."""
        states, visits = self._fitted_states(), np.bincount(path)
        with torch.random.fork_rng(devices=[]):  # the model's seed decides, not PyTorch's own
            torch.manual_seed(int(rng.integers(2**63)))
            by_state = torch.cat([draw(states[j], int(n)) for j, n in enumerate(visits) if n])
        return by_state[path.argsort(kind="stable").argsort()]


def _checked_chain(start: Any, transitions: Any, states: int) -> tuple[Any, Any]:
    chain = as_probabilities("start", start), as_probabilities("transitions", transitions)
    if (shapes := [p.shape for p in chain]) != [(states,), (states, states)]:
        raise InputError(
            f"start and transitions must have the shapes {(states,)} and {(states, states)}, "
            f"not {shapes[0]} and {shapes[1]}"
        )
    return chain


def _stacked(results: Sequence[Any]) -> np.ndarray:
    return np.asarray(results[0])[None] if len(results) == 1 else np.array(results)


def _batch(results: Sequence[Any]) -> torch.Tensor:
    return torch.from_numpy(_stacked(results))
