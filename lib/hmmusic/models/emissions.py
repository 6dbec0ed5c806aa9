"""Any pomegranate distribution as a state's emission: its log densities, M step and samples.

pomegranate does the work wherever it gives the textbook's answer. The exceptions are marked.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from scipy.special import logsumexp, softmax

from ..errors import InputError
from .em import EMPTY
from .engine.clusters import cluster
from .floor import centre_and_floor, floored
from .parameters import as_probabilities
from .stock import BaseHMM, ConditionalDistribution, Distribution, GeneralMixtureModel
from .stock import distributions as stock

# These have no density for a single frame or, in HalfNormal's case, one that does not sum to 1.
_UNUSABLE = BaseHMM, ConditionalDistribution, stock.ZeroInflated, stock.HalfNormal


def parts(distribution: Any) -> Iterator[Any]:
    """A distribution and all those inside it."""
    yield distribution
    for part in getattr(distribution, "distributions", None) or ():
        yield from parts(part)


def own_copy(distribution: Any) -> Any:
    """A copy in float64."""
    for part in parts(distribution := deepcopy(distribution)):
        if not isinstance(part, Distribution) or isinstance(part, _UNUSABLE):
            name = f"the class {part.__name__}" if isinstance(part, type) else type(part).__name__
            raise InputError(
                f"{name} cannot be a state's emission: "
                "pass a pomegranate distribution of single frames, such as Poisson()"
            )
        for parameter in part.double().parameters():
            parameter.data = parameter.data.double()  # Poisson([3]) holds integers
    return distribution


def log_densities_of(distributions: Any, x: np.ndarray) -> np.ndarray:
    """`log_density` under each, as (frames, distributions)."""
    return np.stack([log_density(one, x) for one in distributions], axis=1, dtype=float)


def log_density(distribution: Any, x: np.ndarray) -> np.ndarray:
    """The log density of (frames, dimensions), as (frames,)."""
    if isinstance(distribution, GeneralMixtureModel):
        return logsumexp(_components(distribution, x), axis=1)
    if isinstance(distribution, stock.IndependentComponents):  # stock adds them in float32
        each = enumerate(distribution.distributions)
        return np.sum([log_density(part, x[:, [d]]) for d, part in each], axis=0)
    values = _call(distribution, "log_probability", x).numpy(force=True)
    if isinstance(distribution, stock.LogNormal):  # stock gives the density of log x, not of x
        values = values - np.log(x).sum(axis=1)
    if not values.max() < np.inf:
        name = type(distribution).__name__
        raise InputError(f"a {name} gives NaN or infinity: check its parameters and the frames")
    return values


def begin(distributions: Any, x: np.ndarray, floor: float, rng: np.random.Generator) -> None:
    """Fit those that have no parameters yet to one k-means cluster each."""
    if all(part._initialized for one in distributions for part in parts(one)):
        return
    labels = cluster([x], len(distributions), rng)[0]
    for j, one in enumerate(distributions):
        own = labels == j if (labels == j).any() else labels >= 0
        if isinstance(one, GeneralMixtureModel):
            begin(one.distributions, x[own], floor, rng)
            if one.priors is None:
                even = torch.full((one.k,), 1 / one.k, dtype=torch.float64)
                one.priors = torch.nn.Parameter(even, requires_grad=False)
        elif not one._initialized:
            # The other frames count a little, so that no probability begins at zero.
            reestimate(
                one, x, np.where(own, 1, 0 if isinstance(one, stock.Uniform) else 1e-3), floor
            )
        one._initialized, one.d = True, x.shape[1]


def reestimate(distribution: Any, x: np.ndarray, weights: np.ndarray, floor: float) -> None:
    """The M step, in place: fit to frames that count as much as their `weights`."""
    if weights.sum() <= EMPTY:
        return
    if isinstance(distribution, GeneralMixtureModel):
        x, weights = x[weights > 0], weights[weights > 0]
        shares = softmax(_components(distribution, x), axis=1) * weights[:, None]
        distribution.priors.data = torch.tensor(shares.sum(axis=0) / shares.sum())
        for part, share in zip(distribution.distributions, shares.T, strict=True):
            reestimate(part, x, share, floor)
    elif isinstance(distribution, stock.IndependentComponents):
        for d, part in enumerate(distribution.distributions):
            reestimate(part, x[:, [d]], weights, floor)
    elif isinstance(distribution, stock.Normal):
        _reestimate_normal(distribution, x, weights, floor)
    else:
        # Uniform pays no attention to weights, so it must not see the frames that have none.
        _call(distribution, "summarize", x[weights > 0], torch.tensor(weights[weights > 0, None]))
        distribution.from_summaries()
    distribution._reset_cache()


def _reestimate_normal(normal: Any, x: np.ndarray, weights: np.ndarray, share: float) -> None:
    """Stock has no variance floor, and gives a StudentT the variance in place of its scale."""
    if isinstance(normal, stock.LogNormal):
        if x.min() <= 0:
            raise InputError("a LogNormal needs frames that are above 0")
        x = np.log(x)
    pull = np.broadcast_to(weights[:, None], x.shape)
    if not normal._initialized:
        normal._initialize(x.shape[1])
    elif isinstance(normal, stock.StudentT):  # in its EM step, a distant frame counts for less
        nu, distance = float(normal.dofs), (x - normal.means.numpy()) ** 2 / normal.covs.numpy()
        pull = pull * (nu + 1) / (nu + distance)
    mean, full = (pull * x).sum(axis=0) / pull.sum(axis=0), normal.covariance_type == "full"
    gap = x - mean
    variances = ((pull * gap).T @ gap if full else (pull * gap * gap).sum(axis=0)) / weights.sum()
    variances = floored(variances, centre_and_floor([x], share)[1], full)
    if normal.covariance_type == "sphere":
        variances[:] = variances.mean()
    normal.means.data, normal.covs.data = torch.tensor(mean), torch.tensor(variances)


def draw(distribution: Any, n: int) -> torch.Tensor:
    """`n` frames, from PyTorch's random numbers."""
    if isinstance(distribution, GeneralMixtureModel):
        each = torch.stack([draw(part, n) for part in distribution.distributions])
        return each[torch.multinomial(distribution.priors, n, replacement=True), torch.arange(n)]
    if isinstance(distribution, stock.IndependentComponents):
        return torch.hstack([draw(part, n) for part in distribution.distributions])
    if isinstance(distribution, stock.Normal) and distribution.covariance_type != "full":
        # Stock takes the variance for the standard deviation.
        noise = torch.randn(n, distribution.d, dtype=torch.float64)
        if isinstance(distribution, stock.StudentT):
            noise = torch.distributions.StudentT(float(distribution.dofs)).sample(noise.shape)
        frames = distribution.means + distribution.covs.sqrt() * noise
        return frames.exp() if isinstance(distribution, stock.LogNormal) else frames
    return distribution.sample(n)


def _components(mixture: Any, x: np.ndarray) -> np.ndarray:
    """log(weight * density), as (frames, components)."""
    with np.errstate(divide="ignore"):
        log_weights = np.log(as_probabilities("priors", mixture.priors))
    return log_densities_of(mixture.distributions, x) + log_weights


def _call(distribution: Any, method: str, x: np.ndarray, *more: Any) -> Any:
    """Run one of pomegranate's methods on the parameters as they are now, in float64."""
    symbols = isinstance(distribution, stock.Categorical | stock.JointCategorical)
    if (symbols or isinstance(distribution, stock.Poisson)) and (x % 1).any():
        raise InputError(f"a {type(distribution).__name__} needs frames of whole numbers")
    if distribution._initialized:
        # Stock multiplies log 0 by 0, which is NaN, so these stay just inside their range.
        if isinstance(distribution, stock.Bernoulli):
            probs = distribution.probs.data
            probs[probs == 0], probs[probs == 1] = 1e-300, 1 - 1e-16
        if isinstance(distribution, stock.Poisson):
            distribution.lambdas.data[distribution.lambdas == 0] = 1e-300
        if isinstance(distribution, stock.Categorical):
            as_probabilities("probs", distribution.probs)
    try:
        distribution._reset_cache()  # an edit to a parameter does not reach the cache by itself
        frames = torch.tensor(x, dtype=torch.long if symbols else torch.float64)
        return getattr(distribution.double(), method)(frames, *more)
    except (ValueError, IndexError, torch.linalg.LinAlgError) as error:
        raise InputError(f"a {type(distribution).__name__} cannot take this: {error}") from error
