import numpy as np
import pytest
from hmmlearn import _hmmc
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from support import every_path, hmmlearn_twin, random_model, scipy_densities

import hmmusic
from hmmusic.models.engine import smoothing

TOPOLOGIES = ["ergodic", "left-to-right", "sparse"]


def expected_states(log_b, lengths, *chain):
    gamma, _, *rest = smoothing.expected_states(log_b, np.arange(len(log_b)), lengths, *chain)
    return gamma, *rest


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(("states", "length"), [(1, 4), (2, 1), (2, 9), (3, 2), (3, 6), (5, 4)])
def test_against_every_path(rng, topology, states, length):
    start, a, *_ = random_model(rng, states, 1, 1, topology)
    log_b = rng.normal(0, 2, (length, states))
    paths, joint = every_path(log_b, start, a)
    total = joint.sum()
    gamma = np.array([np.bincount(column, joint, states) for column in paths.T]) / total
    counts = np.zeros((states, states))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), joint[:, None] / total)

    alpha, beta = hmmusic.forward(log_b, start, a), hmmusic.backward(log_b, a)
    for t in range(length):
        heads, p = every_path(log_b[: t + 1], start, a)
        assert_allclose(np.exp(alpha[t]), np.bincount(heads[:, -1], p, states))
        tails = [every_path(log_b[t:], first, a)[1].sum() for first in np.eye(states)]
        assert_allclose(np.exp(beta[t] + log_b[t]), tails)
    ours = hmmusic.posteriors(log_b, start, a)
    for got, expected in zip(ours, (gamma, counts, np.log(total)), strict=True):
        assert_allclose(got, expected, atol=1e-12)
    score, path = hmmusic.viterbi(log_b, start, a)
    assert score == pytest.approx(np.log(joint.max()))
    assert_array_equal(path, paths[joint.argmax()])


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("seed", range(8))
def test_against_hmmlearn(topology, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, rng.integers(2, 21), rng.integers(1, 4), rng.integers(1, 9), topology)
    x = rng.normal(0, rng.choice([1, 30]), (rng.integers(1, 700), model.means.shape[2]))
    twin, log_b = hmmlearn_twin(model), hmmusic.log_densities(x, model)
    assert_allclose(log_b, scipy_densities(x, model), rtol=1e-12, atol=1e-12)
    expected, expected_gamma = twin.score_samples(x)
    gamma, counts, score = hmmusic.posteriors(log_b, *model[:2])
    assert score == pytest.approx(expected, rel=1e-12)
    assert logsumexp(hmmusic.forward(log_b, *model[:2])[-1]) == pytest.approx(expected, rel=1e-12)
    assert_allclose(gamma, expected_gamma, atol=1e-7)
    assert_allclose(counts.sum(axis=1), expected_gamma[:-1].sum(axis=0), atol=1e-5)
    best, path = hmmusic.viterbi(log_b, *model[:2])
    assert best == pytest.approx(twin.decode(x)[0], rel=1e-12)
    assert_array_equal(path, twin.decode(x)[1])


def test_a_state_far_behind_can_still_win():
    # The second state leads by 10,000 nats, and then the first gains twice that.
    log_b = np.repeat([[-1.0, -50.0], [-101.0, -1.0], [-1.0, -201.0]], [1, 100, 100], axis=0)
    chain = np.array([1.0, 0]), np.array([[0.5, 0.5], [0, 1]])
    engine = expected_states(log_b, np.array([201]), *chain)
    for gamma, _, score in (hmmusic.posteriors(log_b, *chain), engine):
        assert score == pytest.approx(log_b[:, 0].sum() + 200 * np.log(0.5))
        assert_allclose(gamma[:, 0], 1)


def test_wrong_shapes_and_logarithms_are_refused():
    with pytest.raises(hmmusic.InputError, match="shapes"):
        hmmusic.forward(np.zeros((5, 3)), [0.5, 0.5], np.eye(2))
    with pytest.raises(hmmusic.InputError, match="not their logarithms"):
        hmmusic.viterbi(np.zeros((5, 2)), np.log([0.5, 0.5]), np.eye(2))


@pytest.mark.parametrize("leak", [1e-3, 1e-12, 1e-40])
def test_a_model_that_never_forgets(rng, leak):
    # The frames say almost nothing, so every lane's first guess stays wrong to its end.
    log_b, a = rng.normal(0, 0.01, (3000, 3)), np.eye(3) * (1 - 3 * leak) + leak
    joint = hmmusic.forward(log_b, [0.9, 0.1, 0], a) + hmmusic.backward(log_b, a)
    gamma, _, score = expected_states(log_b, np.array([3000]), np.array([0.9, 0.1, 0]), a)
    assert_allclose(gamma, np.exp(joint - score), atol=1e-10)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_engine_gives_the_textbooks_posteriors(rng, topology):
    start, a, *_ = random_model(rng, 4, 1, 1, topology)
    pieces = [rng.normal(0, 5, (n, 4)) for n in (900, 1, *rng.integers(1, 40, 150))]
    for piece in pieces:  # forbid every state that one possible path does not visit, now and then
        path = hmmusic.viterbi(piece, start, a)[1]
        piece[(rng.random(piece.shape) < 0.4) & (np.arange(4) != path[:, None])] = -np.inf
    gammas, counts, scores = zip(*(hmmusic.posteriors(b, start, a) for b in pieces), strict=True)
    ours = expected_states(np.vstack(pieces), np.array([len(b) for b in pieces]), start, a)
    for got, expected in zip(ours, (np.vstack(gammas), sum(counts), sum(scores)), strict=True):
        assert_allclose(got, expected, atol=1e-8)


def test_an_impossible_sequence_has_no_likelihood_and_no_path():
    log_b, chain = np.array([[0, -np.inf], [-np.inf, 0]]), (np.array([1.0, 0]), np.eye(2))
    assert logsumexp(hmmusic.forward(log_b, *chain)[-1]) == -np.inf
    assert expected_states(log_b, np.array([2]), *chain)[2] == -np.inf
    for recursion in (hmmusic.viterbi, hmmusic.posteriors):
        with pytest.raises(hmmusic.InputError, match="impossible"):
            recursion(log_b, *chain)


@pytest.mark.parametrize("leak", [1e-2, 1e-20, 1e-29, 1e-31, 1e-200, 0])
@pytest.mark.parametrize("states", [2, 15, 16, 17, 33])
def test_near_absorbing_models_against_hmmlearns_logarithms(rng, states, leak):
    # Each state leads for a while, by so much that the others leave the range of a float.
    log_b = rng.normal(-400, 1, (240, states))
    log_b[range(240), rng.integers(states, size=8).repeat(30)] += rng.choice([3, 400], 240)
    start, a = rng.dirichlet(np.ones(states)), leak + (1 - states * leak) * np.eye(states)
    score, alpha = _hmmc.forward_log(start, a, log_b)
    beta = _hmmc.backward_log(start, a, log_b)
    assert_allclose(hmmusic.forward(log_b, start, a), alpha, rtol=1e-12)
    assert_allclose(hmmusic.backward(log_b, a), beta, rtol=1e-12, atol=1e-12)
    xi = np.exp(_hmmc.compute_log_xi_sum(alpha, a, beta, log_b))
    expected = np.exp(alpha + beta - score), xi, score
    for got, wanted in zip(hmmusic.posteriors(log_b, start, a), expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-8, atol=1e-150)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("method", ["forward", "viterbi"])
def test_joined_sequences_of_symbols_against_every_path(rng, topology, method):
    start, a, *_ = random_model(rng, 3, 1, 1, topology)
    emissions = np.array([[0.5, 0.5, 0, 0], [1e-90, 0.3, 0.7, 0], [0.1, 0, 0.9, 0]])
    tunes = [rng.choice(4, n, p=[0.32, 0.32, 0.32, 0.04]) for n in rng.integers(1, 7, 60)]
    with np.errstate(divide="ignore"):
        joints = [every_path(np.log(emissions.T[x]), start, a)[1] for x in tunes]
        expected = np.log([p.sum() if method == "forward" else p.max() for p in joints])
    model = hmmusic.CategoricalParameters(start, a, emissions)
    scores = hmmusic.log_likelihoods(tunes, model, method=method)[:, 0]
    assert 0 < np.isinf(expected).sum() < 50
    assert_allclose(scores * [len(x) for x in tunes], expected, rtol=1e-12)


@pytest.mark.parametrize("states", [2, 5, 17])
def test_of_equal_paths_viterbi_takes_the_lowest_states(rng, states):
    log_b, a = -1.0 * rng.integers(2, size=(50, states)), np.full((states, states), 1 / states)
    assert_array_equal(hmmusic.viterbi(log_b, a[0], a)[1], log_b.argmax(axis=1))


def test_the_input_may_have_any_layout_and_is_left_alone(rng):
    start, a, *_ = random_model(rng, 3, 1, 1)
    log_b = rng.normal(size=(20, 3))
    frozen, kept = np.asfortranarray(log_b), log_b.copy()
    frozen.flags.writeable = False
    for recursion in (hmmusic.forward, hmmusic.viterbi, hmmusic.posteriors):
        assert_array_equal(recursion(frozen, start, a.T.copy().T)[1], recursion(log_b, start, a)[1])
    assert_array_equal(log_b, kept)


@pytest.mark.parametrize("leak", [1e-299, 1e-305, 1e-320])
def test_the_smallest_transitions_keep_their_logarithms(leak):
    log_b, a = np.array([[0, -np.inf], [-np.inf, 0]]), np.array([[1, leak], [0, 1]])
    assert hmmusic.viterbi(log_b, [1, 0], a)[0] == pytest.approx(np.log(leak), rel=1e-14)
    assert hmmusic.forward(log_b, [1, 0], a)[1, 1] == pytest.approx(np.log(leak), rel=1e-14)


def test_models_of_different_alphabets_each_check_the_symbols():
    large, small = (hmmusic.CategoricalParameters([1], [[1]], [[1 / n] * n]) for n in (4, 2))
    scores = hmmusic.log_likelihoods([[0, 1], [1]], [large, small, large])
    assert_allclose(np.exp(scores), [[0.25, 0.5, 0.25]] * 2)
    with pytest.raises(hmmusic.InputError, match="from 0 to 1"):
        hmmusic.log_likelihoods([[0, 3]], [large, small])
