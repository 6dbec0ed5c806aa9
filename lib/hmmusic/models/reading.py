"""From a pomegranate model to checked arrays.

The parameters are read afresh at every call, so an edit to one takes effect or is refused. Checking
them takes longer than scoring a short sequence, so that is done again only if they have changed.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..checks import as_array
from ..errors import InputError
from .categorical import CategoricalParameters, symbol_densities
from .emissions import parts
from .engine.densities import spreads_of
from .parameters import Parameters, as_probabilities, checked
from .stock import Categorical, DenseHMM, GeneralMixtureModel, Normal

# The classes that `Parameters` can describe. StudentT and LogNormal also inherit from Normal.
NORMALS = {Normal}
_LAST: WeakKeyDictionary[Any, tuple[Any, "Reading"]] = WeakKeyDictionary()


class Reading(NamedTuple):
    """A model's arrays. The next call may get the same ones, so they must not be changed."""

    chain: tuple[np.ndarray, np.ndarray]  # the start and the transitions
    parameters: Any = None  # `Parameters` or `CategoricalParameters`, if either can describe it
    table: Any = None  # what its log densities come from: `spreads_of` or `symbol_densities`


def parameters_of(model: Any) -> Any:
    """The `Parameters` of a pomegranate `DenseHMM`, `GeneralMixtureModel` or `Normal`.

    An HMM of symbols gives `CategoricalParameters`. A plain `DenseHMM` loses its end state: its
    rows of transitions are scaled to sum to 1.
    """
    if (parameters := read(model).parameters) is None:
        names = {type(part).__name__ for state in states_of(model) for part in parts(state)}
        raise InputError(
            "only fitted Normals with one covariance_type, 'diag' or 'full', make Parameters, and "
            f"this model holds {', '.join(sorted(names))}: read its distributions instead"
        )
    return parameters._make(array.copy() for array in parameters)


def read(model: Any) -> Reading:
    """The model as it is now."""
    states = states_of(model)
    mixtures = {j: s for j, s in enumerate(states) if isinstance(s, GeneralMixtureModel)}
    leaves = [leaf for state in states for leaf in gaussians_of(state)] if mixtures else states
    kinds, sizes = set(map(type, leaves)), {j: len(s.distributions) for j, s in mixtures.items()}
    fitted = (kinds <= NORMALS or kinds == {Categorical}) and all(p._initialized for p in leaves)
    if fitted and kinds <= NORMALS and {p.covariance_type for p in leaves} in ({"diag"}, {"full"}):
        arrays = [_stacked(leaves, "means"), _stacked(leaves, "covs")]
        arrays += [_numbers("priors", _held(mixture, "priors")) for mixture in mixtures.values()]
    elif fitted and kinds == {Categorical} and not mixtures and _one_alphabet(states):
        arrays = [_stacked(states, "probs")]
    else:
        return Reading(chain_of(model))
    logs = _logs(model)
    contents = sizes, [a is None or (a.dtype, a.shape, a.tobytes()) for a in (*logs, *arrays)]
    last, reading = _LAST.get(model, (None, None))
    if reading is None or contents != last:
        chain = chain_of(model)
        if kinds <= NORMALS:
            own = _gaussians(chain, sizes, *arrays)
            reading = Reading(chain, own, spreads_of(own.variances, own.means))
        else:
            symbols = CategoricalParameters(*chain, as_probabilities("probs", arrays[0][:, 0]))
            reading = Reading(chain, symbols, symbol_densities(symbols))
        _LAST[model] = contents, reading
    return reading


def states_of(model: Any) -> list[Any]:
    """Each state's distribution. Any model but an HMM is its own one state."""
    return list(model.distributions or [None]) if isinstance(model, DenseHMM) else [model]


def gaussians_of(state: Any) -> list[Any]:
    """A mixture's components, or else the distribution itself."""
    return list(state.distributions) if isinstance(state, GeneralMixtureModel) else [state]


def chain_of(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The start and the transitions, as probabilities."""
    count, arrays, (*logs, ends) = len(states_of(model)), [], _logs(model)
    ours = isinstance(model, DenseHMM) and hasattr(model, "fitting")
    if ours and (ends is None or ends.any()):
        raise InputError("hmmusic's models have no end state: ends must stay at log 1, which is 0")
    for name, shape, given in zip(("starts", "edges"), ((count,), (count,) * 2), logs, strict=True):
        values = np.ones(shape) if given is None else np.exp(given, dtype=float, order="C")
        if values.shape != shape or not (values.sum(axis=-1) > 0).all():
            raise InputError(f"{name} must have the shape {shape}, and no row of NaN or log 0")
        if ours:
            as_probabilities(f"exp({name})", values)
        arrays.append(values / values.sum(axis=-1, keepdims=True))
    return arrays[0], arrays[1]


def _logs(model: Any) -> list[Any]:
    if not isinstance(model, DenseHMM):
        return [None] * 3
    names = "starts", "edges", "ends"
    return [t if (t := _held(model, name)) is None else _numbers(name, t) for name in names]


def _held(part: Any, name: str) -> Any:
    """`getattr`, without PyTorch's slow search."""
    return part._parameters[name] if name in part._parameters else getattr(part, name)


def _numbers(name: str, values: Any) -> np.ndarray:
    """`as_array`, which is slow on a tensor."""
    plain = type(values) in (torch.Tensor, torch.nn.Parameter) and values.dtype is torch.float64
    return values.numpy(force=True) if plain else as_array(name, values)


def _one_alphabet(states: list[Any]) -> bool:
    """Whether each state emits one symbol, from the same alphabet."""
    return states[0].d == 1 and len({_held(state, "probs").shape for state in states}) == 1


def _stacked(leaves: list[Any], name: str) -> np.ndarray:
    try:
        return _numbers(name, torch.stack([_held(leaf, name) for leaf in leaves]))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"all the {name} must be tensors of one shape ({error})") from error


def _gaussians(chain: Any, sizes: dict[int, int], *arrays: np.ndarray) -> Parameters:
    """`sizes` has the number of Gaussians in each state that is a mixture."""
    means, covs, *priors = arrays
    counts = np.array([sizes.get(j, 1) for j in range(len(chain[0]))])
    real = np.arange(counts.max()) < counts[:, None]
    weights = real.astype(float)
    for (j, size), own in zip(sizes.items(), priors, strict=True):
        if own.shape != (size,):
            raise InputError(f"priors must have the shape {(size,)}, not {own.shape}")
        weights[j, :size] = as_probabilities("priors", own)
    # A state with fewer Gaussians than the others repeats its first, with no weight.
    places = (counts.cumsum() - counts)[:, None] + np.arange(counts.max()) * real
    return checked((*chain, weights, means[places], covs[places]))
