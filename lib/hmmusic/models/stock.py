"""pomegranate's own classes, imported in half the usual time.

pomegranate imports the package apricot, which compiles code for two seconds in every process. Only
k-means' "submodular" starts use it, so pomegranate is given stand-ins that import it when called.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


def _when_called(name: str, *args: Any, **kwargs: Any) -> Any:
    return resolve_name(f"apricot:{name}")(*args, **kwargs)


_stand_in = ModuleType("apricot")
for _name in "FacilityLocationSelection", "FeatureBasedSelection":
    setattr(_stand_in, _name, partial(_when_called, _name))
sys.modules.setdefault("apricot", _stand_in)
try:
    from pomegranate import distributions
    from pomegranate.distributions import Categorical, Normal
    from pomegranate.distributions._distribution import ConditionalDistribution, Distribution
    from pomegranate.gmm import GeneralMixtureModel
    from pomegranate.hmm import DenseHMM
    from pomegranate.hmm._base import _BaseHMM as BaseHMM
finally:
    if sys.modules["apricot"] is _stand_in:
        del sys.modules["apricot"]

__all__ = [
    "BaseHMM",
    "Categorical",
    "ConditionalDistribution",
    "DenseHMM",
    "Distribution",
    "GeneralMixtureModel",
    "Normal",
    "distributions",
]
