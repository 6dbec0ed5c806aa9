"""The pomegranate models that readers hold, with the textbook's answers.

Stock pomegranate 1.1.2 gives an HMM an end state, rescales in a way that loses states, works in
float32, ignores its variance floor and samples diagonal Gaussians too widely. These subclasses
hand those steps to the engine. The chapter on Baum-Welch shows the faults.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from scipy.special import logsumexp

from ..errors import InputError
from . import recursions
from .em import fit_parameters, train
from .emissions import log_densities
from .parameters import Fitting, Parameters, as_sequences, checked, sample
from .posteriors import posteriors


def fit_gmm(
    frames: ArrayLike,
    mix: int,
    *,
    seed: int = 0,
    max_iter: int = 30,
    tol: float = 1e-4,
    floor: float = Fitting.floor,
) -> "GMM":
    """Fit a mixture of `mix` diagonal Gaussians to (frames, dimensions), by k-means and then EM.

    `tol` is in nats a frame, and 0 runs every iteration. `Fitting` explains the settings.

    >>> frames = np.random.default_rng(0).normal(size=(500, 2))
    >>> fit_gmm(frames, 3).predict_proba(frames).shape
    torch.Size([500, 3])
    """
    fitting = Fitting(max_iter, tol, floor)
    return GMM(fit_parameters(frames, 1, mix, seed=seed, fitting=fitting), fitting, seed)


def fit_hmm(
    sequences: ArrayLike | Sequence[Any],
    states: int,
    mix: int = 1,
    *,
    topology: str = "ergodic",
    seed: int = 0,
    max_iter: int = 30,
    tol: float = 1e-4,
    floor: float = Fitting.floor,
    pseudocount: float = Fitting.pseudocount,
    start: str = Fitting.start,
) -> "HMM":
    """Fit an HMM with `mix` diagonal Gaussians in each state, by Baum-Welch.

    `sequences` is one (frames, dimensions) array or a list of any lengths. `topology` is
    ``"ergodic"`` or ``"left-to-right"``. `Fitting` explains the other settings.

    >>> frames = np.random.default_rng(0).normal(size=(500, 2))
    >>> fit_hmm(frames, 3).viterbi([frames]).shape
    torch.Size([1, 500])
    """
    fitting, data = Fitting(max_iter, tol, floor, pseudocount, start), as_sequences(sequences)
    fitted = fit_parameters(data, states, mix, topology=topology, seed=seed, fitting=fitting)
    return HMM(fitted, fitting, seed, sample_length=max(map(len, data)))


def parameters_of(model: Any) -> Parameters:
    """The arrays of a pomegranate `DenseHMM`, `GeneralMixtureModel` or diagonal `Normal`.

    A plain `DenseHMM` loses its end state: its rows of transitions are scaled to sum to 1.
    """
    if "_unbuilt" in getattr(model, "__dict__", ()):
        return Parameters(*map(np.copy, model._unbuilt[0]))
    hmm = isinstance(model, DenseHMM)
    states = [_components(state) for state in ((model.distributions or [None]) if hmm else [model])]
    count, mix = len(states), max(len(weights) for weights, _ in states)
    # A state with fewer Gaussians than the others repeats its first, with no weight.
    weights = [np.concatenate([w, np.zeros(mix - len(w))]) for w, _ in states]
    grid = [[*gaussians, *gaussians[:1] * (mix - len(gaussians))] for _, gaussians in states]
    means = np.array([[g.means.numpy(force=True) for g in row] for row in grid])
    variances = np.array([[g.covs.numpy(force=True) for g in row] for row in grid])

    def probabilities(name: str, shape: tuple[int, ...]) -> np.ndarray:
        logs = getattr(model, name) if hmm else None
        values = np.ones(shape) if logs is None else np.exp(logs.numpy(force=True).astype(float))
        if not (values.sum(axis=-1) > 0).all():
            raise InputError(
                f"cannot score a DenseHMM whose {name} are NaN or lead only to its end"
            )
        return values / values.sum(axis=-1, keepdims=True)

    start, transitions = probabilities("starts", (count,)), probabilities("edges", (count, count))
    return checked(Parameters(start, transitions, np.array(weights), means, variances))


def _components(state: Any) -> tuple[np.ndarray, list[Normal]]:
    mixture = isinstance(state, GeneralMixtureModel)
    gaussians = list(state.distributions) if mixture else [state]
    for gaussian in gaussians:
        if not isinstance(gaussian, Normal):
            raise InputError(f"cannot score a {type(gaussian).__name__}: only diagonal Normals")
        if gaussian.covariance_type != "diag":
            kind = gaussian.covariance_type
            raise InputError(f"cannot score a Normal with covariance_type={kind!r}: only 'diag'")
        if not gaussian._initialized:
            raise InputError("cannot score a Normal that has not been fitted")
    return (state.priors.numpy(force=True) if mixture else np.ones(1)), gaussians


def _refuse(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise NotImplementedError(f"hmmusic's models do not support {name}")


class Gaussian(Normal):
    """A diagonal `Normal` in float64."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray) -> None:
        super().__init__(torch.tensor(mean), torch.tensor(variance), covariance_type="diag")
        self.double()

    def sample(self, n: int) -> torch.Tensor:
        return torch.normal(self.means.expand(n, -1), self.covs.sqrt())


class _Trained(torch.nn.Module):
    """What `GMM` and `HMM` share: training by the engine, and being built only when needed.

    pomegranate takes longer to build 30 Gaussians than the engine takes to fit them. So a model
    keeps its bare arrays, which are all that `log_likelihoods` wants, until anything else is read
    or set.
    """

    def __init__(self, model: Parameters, fitting: Fitting | None = None, seed: int = 0) -> None:
        fitting, random = fitting or Fitting(), np.random.RandomState(np.random.PCG64(seed))
        settings = {"max_iter": fitting.max_iter, "tol": fitting.tol, "random_state": random}
        self.__dict__.update(fitting=fitting, _unbuilt=(checked(model), settings))

    def _build(self) -> None:
        if "_unbuilt" in self.__dict__:
            model, settings = self.__dict__.pop("_unbuilt")
            self._assemble(model)
            self._device.data = self._device.double()  # pomegranate reads its dtype off this
            self.__dict__.update(settings)
            self._reset_cache()

    def __getattr__(self, name: str) -> Any:
        self._build()
        return self.__dict__[name] if name in self.__dict__ else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._build()
        super().__setattr__(name, value)

    def __getstate__(self) -> Any:
        self._build()
        return super().__getstate__()

    def fit(self, X: Any, sample_weight: None = None, priors: None = None) -> Self:
        """Continue EM from the present parameters: `max_iter` steps at most, `tol` a frame."""
        _refuse(sample_weight=sample_weight, priors=priors)
        for part in self.modules():
            _refuse(**{name: getattr(part, name, 0) or None for name in ("frozen", "inertia")})
        fitting = replace(self.fitting, max_iter=self.max_iter, tol=self.tol)
        fitted, _ = train(X, parameters_of(self), fitting)
        hmm = isinstance(self, DenseHMM)
        if hmm:
            self.starts.data, self.edges.data = (torch.tensor(p).log() for p in fitted[:2])
        for j, state in enumerate(self.distributions if hmm else [self]):
            for m, gaussian in enumerate(_components(state)[1]):
                gaussian.means.data = torch.tensor(fitted.means[j, m])
                gaussian.covs.data = torch.tensor(fitted.variances[j, m])
                gaussian._reset_cache()
            if isinstance(state, GeneralMixtureModel):
                state.priors.data = torch.tensor(fitted.weights[j])
                state._reset_cache()
        return self

    def summarize(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("hmmusic's models do not support summarize: use fit")

    def from_summaries(self) -> NoReturn:
        raise NotImplementedError("hmmusic's models do not support from_summaries: use fit")


class GMM(_Trained, GeneralMixtureModel):
    """A pomegranate `GeneralMixtureModel`, made from `Parameters` with one state."""

    def __init__(self, model: Parameters, fitting: Fitting | None = None, seed: int = 0) -> None:
        if len(model.start) != 1:
            raise InputError(f"a GMM has one state, not {len(model.start)}")
        super().__init__(model, fitting, seed)

    def _assemble(self, model: Parameters) -> None:
        GeneralMixtureModel.__init__(self, list(map(Gaussian, model.means[0], model.variances[0])))
        self.priors.data = torch.tensor(model.weights[0])

    def _emission_matrix(self, X: Any, priors: Any = None) -> torch.Tensor:
        (frames,) = as_sequences([X], self.d)
        return super()._emission_matrix(torch.tensor(frames, dtype=torch.float64), priors)

    def sample(self, n: int) -> torch.Tensor:
        """Draw (n, dimensions) frames."""
        return torch.tensor(sample(parameters_of(self), n, self.random_state)[0])


class HMM(_Trained, DenseHMM):
    """A pomegranate `DenseHMM` with no end state, made from `Parameters`.

    Methods take a batch, (sequences, frames, dimensions), and answer for each sequence. One
    (frames, dimensions) array is a batch of one. `fit`, `log_probability` and
    `viterbi_log_probability` also take a list of sequences of different lengths.
    """

    def __init__(
        self,
        model: Parameters,
        fitting: Fitting | None = None,
        seed: int = 0,
        sample_length: int | None = None,
    ) -> None:
        super().__init__(model, fitting, seed)
        self._unbuilt[1]["sample_length"] = sample_length

    def _assemble(self, model: Parameters) -> None:
        one = np.ones(1), np.ones((1, 1))
        states = [
            GMM(Parameters(*one, w[None], m[None], v[None]), self.fitting, seed=j)
            if len(w) > 1
            else Gaussian(m[0], v[0])
            for j, (w, m, v) in enumerate(zip(*model[2:], strict=True))
        ]
        DenseHMM.__init__(self, states)
        # An end probability of 1 in every state, beside rows that sum to 1, is no end state.
        self.starts, self.edges, self.ends = (
            torch.nn.Parameter(torch.tensor(p).log(), requires_grad=False)
            for p in (model.start, model.transitions, np.ones(len(states)))
        )
        self._initialize()
        self.double()

    def _each(self, step: Any, X: Any, emissions: Any = None, priors: Any = None) -> torch.Tensor:
        """Stack ``step(log densities, start, transitions)`` over the sequences."""
        _refuse(priors=priors)
        model = parameters_of(self)
        if emissions is None:
            emissions = (log_densities(x, model) for x in as_sequences(X, self.d))
        results = [step(np.asarray(log_b), *model[:2]) for log_b in emissions]
        if len({np.shape(result) for result in results}) > 1:
            raise InputError("this method needs sequences of one length: pass them one at a time")
        return torch.tensor(np.array(results))

    def log_probability(self, X: Any, priors: None = None) -> torch.Tensor:
        """Each sequence's log-likelihood over all paths: a total, not a mean."""
        return self._each(lambda *args: logsumexp(recursions.forward(*args)[-1]), X, None, priors)

    def viterbi_log_probability(self, X: Any) -> torch.Tensor:
        """Each sequence's log probability together with its best path: a total, not a mean."""
        return self._each(lambda *args: recursions.viterbi(*args)[0], X)

    def viterbi(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """Each sequence's best path. `predict` gives each frame's likeliest state instead."""
        return self._each(lambda *args: recursions.viterbi(*args)[1], X, emissions, priors)

    def forward(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """log alpha, as (sequences, frames, states)."""
        return self._each(recursions.forward, X, emissions, priors)

    def backward(self, X: Any = None, emissions: Any = None, priors: None = None) -> torch.Tensor:
        """log beta, as (sequences, frames, states)."""
        return self._each(lambda log_b, _, a: recursions.backward(log_b, a), X, emissions, priors)

    def forward_backward(
        self, X: Any = None, emissions: Any = None, priors: None = None
    ) -> tuple[torch.Tensor, ...]:
        """Transition counts, log posteriors, first and last posteriors, and log-likelihoods."""
        if emissions is None:
            emissions = self._each(lambda log_b, *_: log_b, X)
        alpha = self.forward(emissions=emissions, priors=priors)
        gamma = torch.log_softmax(alpha + self.backward(emissions=emissions), dim=2)
        counts = self._each(lambda *args: posteriors(*args)[1], None, emissions)
        return counts, gamma, gamma[:, 0].exp(), gamma[:, -1].exp(), alpha[:, -1].logsumexp(dim=1)

    def sample(self, n: int, length: int | None = None) -> Any:
        """A list of `n` sequences; with `return_sample_paths` set, that and a list of their paths.

        `length` defaults to `sample_length`, which `fit_hmm` sets to its longest sequence's.
        """
        if not (length := length or self.sample_length):
            raise InputError("a model with no end state needs a length, or sample_length")
        draws = [sample(parameters_of(self), length, self.random_state) for _ in range(n)]
        frames, paths = [torch.tensor(x) for x, _ in draws], [path.tolist() for _, path in draws]
        return (frames, paths) if self.return_sample_paths else frames
