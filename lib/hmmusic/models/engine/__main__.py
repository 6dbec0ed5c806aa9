"""Compile every kernel now, so that nothing has to wait later: python -m hmmusic.models.engine"""

from itertools import product

import numpy as np

import hmmusic

from ..categorical import fit_categorical
from ..recursions import sequence_scores

rng = np.random.default_rng(0)
for dtype, covariance, topology in product("fd", ("diag", "full"), ("ergodic", "left-to-right")):
    x = rng.normal(size=(40, 2)).astype(dtype)
    model = hmmusic.fit_parameters(x, 2, topology=topology, covariance=covariance)
    narrow = model._replace(variances=1e-12 * model.variances)  # this one is scored in float64
    hmmusic.log_likelihoods(x, [model, narrow])
    if covariance == "full":  # and so are the densities of this one, which is nearly flat
        hmmusic.log_likelihoods(x, model._replace(variances=model.variances + 1e4))
    log_b = hmmusic.log_densities(x, model)
    hmmusic.posteriors(log_b, *model[:2])
    hmmusic.viterbi(log_b, *model[:2])
    for method in "forward", "viterbi":
        sequence_scores(log_b, None, [len(x)], *model[:2], method)
    hmmusic.sample(model, 2)
fit_categorical([np.arange(9) % 3], 2, 3, "ergodic", 2, rng, hmmusic.Fitting())
