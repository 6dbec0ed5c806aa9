"""Making pomegranate's objects by copying blank ones.

Their constructors check each setting with PyTorch, which for one small model takes as long as
thirty steps of EM. What is put into a copy has been checked already.
"""

from typing import Any

import numpy as np
import torch

from .stock import DenseHMM, GeneralMixtureModel, Normal

NORMAL, MIXTURE, CHAIN = Normal(), GeneralMixtureModel([Normal()]), DenseHMM()
del MIXTURE.distributions
_LIST = torch.nn.ModuleList()
_CONTAINERS = [name for name, value in vars(_LIST).items() if isinstance(value, dict | set)]


def build(module: Any, blank: torch.nn.Module, **attributes: Any) -> Any:
    """Make `module` a float64 copy of `blank`, with these `attributes`.

    An array becomes a parameter, and a list a `ModuleList`.
    """
    state = vars(module)
    state.update(vars(blank))
    for name in _CONTAINERS:
        state[name] = state[name].copy()
    for name, flag in blank._buffers.items():
        module._buffers[name] = flag.clone()
    for name, inner in blank._modules.items():
        module._modules[name] = build(object.__new__(type(inner)), inner)
    if blank._parameters:
        attributes["_device"] = np.zeros(1)  # pomegranate reads its dtype off this
    for name, value in attributes.items():
        state.pop(name, None)
        if isinstance(value, np.ndarray):
            module._parameters[name] = torch.nn.Parameter(torch.from_numpy(value.copy()), False)
        elif isinstance(value, list):
            module._modules[name] = members = build(object.__new__(type(_LIST)), _LIST)
            members._modules.update((str(n), member) for n, member in enumerate(value))
        else:
            state[name] = value
    return module
