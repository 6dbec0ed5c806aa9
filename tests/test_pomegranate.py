"""Each fault of stock pomegranate, tried on the methods of the models that we return."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from pomegranate.distributions import Exponential, Normal, ZeroInflated
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM, SparseHMM
from scipy.special import logsumexp
from support import hmmlearn_score, hmmlearn_twin, random_model, scipy_densities

import hmmusic
from hmmusic import GMM, HMM, Parameters, parameters_of


@pytest.mark.parametrize("mix", [1, 3])
@pytest.mark.parametrize("topology", ["ergodic", "left-to-right"])
def test_hmm_methods_give_hmmlearns_answers(frames, mix, topology):
    model, x = hmmusic.fit_hmm(frames[0], 3, mix, topology=topology), frames[0][:600]
    twin = hmmlearn_twin(parameters_of(model))
    score, gamma = twin.score_samples(x)
    assert isinstance(model, DenseHMM)
    assert model.log_probability(torch.tensor(x)[None]).item() == pytest.approx(score, rel=1e-12)
    assert_allclose(model.predict_proba([x])[0], gamma, atol=1e-8)
    assert_array_equal(model.predict([x])[0], gamma.argmax(axis=1))
    assert_array_equal(model.viterbi([x])[0], twin.decode(x)[1])
    assert model.viterbi_log_probability([x]).item() == pytest.approx(twin.decode(x)[0], rel=1e-12)
    assert_allclose((model.forward([x]) + model.backward([x])).logsumexp(2), score, rtol=1e-12)
    counts, _, first, last, total = model.forward_backward([x])
    assert_allclose(counts[0].sum(1), gamma[:-1].sum(axis=0), atol=1e-6)
    assert_allclose(torch.cat([first, last]), gamma[[0, -1]], atol=1e-8)
    assert total.item() == pytest.approx(score, rel=1e-12)
    # pomegranate's own densities, from the components that a reader can inspect
    assert_allclose(model._emission_matrix(x[None])[0], scipy_densities(x, parameters_of(model)))


@pytest.mark.parametrize("mix", [1, 4])
def test_gmm_methods_give_scipys_answers(frames, mix):
    model, x = hmmusic.fit_gmm(frames[0], mix), frames[1]
    p = parameters_of(model)
    split = p._replace(
        weights=p.weights.T, means=p.means[0][:, None], variances=p.variances[0][:, None]
    )
    each = scipy_densities(x, split)
    assert isinstance(model, GeneralMixtureModel)
    assert_allclose(model.log_probability(x), logsumexp(each, axis=1), rtol=1e-10)
    assert_allclose(model.predict_proba(x), np.exp(each.T - logsumexp(each, axis=1)).T, atol=1e-9)
    assert_array_equal(model.predict(x.astype(np.float32)), each.argmax(axis=1))


def test_there_is_no_end_state_even_after_fit(frames):
    model = hmmusic.fit_hmm(frames[0], 4).fit([frames[0][:9], frames[1][:50]])
    assert_allclose(model.edges.exp().sum(1), 1)
    assert_array_equal(model.ends.exp(), np.ones(4))
    expected = hmmlearn_score(frames[0][:3], parameters_of(model))
    assert model.log_probability([frames[0][:3]]).item() / 3 == pytest.approx(expected)


def test_a_state_that_falls_far_behind_is_kept():
    a, means = np.array([[0.9, 0.1], [0, 1]]), np.array([0.0, 10]).reshape(2, 1, 1)
    p = Parameters(np.array([1.0, 0]), a, np.ones((2, 1)), means, np.ones((2, 1, 1)))
    x = np.repeat([0.0, 10, 0], [5, 50, 200])[:, None]
    stock = DenseHMM([Normal([m], [1.0], "diag") for m in (0.0, 10.0)], a, [1.0, 0], [1.0, 1.0])
    assert stock.double().log_probability(x[None]).item() < 255 * hmmlearn_score(x, p) - 1000
    assert HMM(p).log_probability([x]).item() == pytest.approx(255 * hmmlearn_score(x, p))
    assert HMM(p).predict_proba([x])[0, :-1, 0].min() > 0.99
    assert HMM(p).fit([x]).log_probability([x]).item() > 255 * hmmlearn_score(x, p)


def test_everything_is_float64_and_counts_add_up(frames):
    x = np.tile(frames[0], (8, 1)).astype(np.float32)
    for model in (hmmusic.fit_gmm(x, 2, max_iter=2), hmmusic.fit_hmm(x, 3, 2, max_iter=2)):
        assert {p.dtype for p in model.fit(x).parameters()} == {torch.float64}
        assert model.log_probability(x).dtype == torch.float64
    assert model.forward_backward([x])[0].sum().item() == pytest.approx(len(x) - 1)


@pytest.mark.parametrize("fit", [hmmusic.fit_gmm, hmmusic.fit_hmm])
def test_fit_keeps_the_variance_floor(frames, fit):
    x = np.vstack([frames[0][:300], np.zeros((300, 8))])
    model = fit(frames[0], 4).fit(x)
    assert_allclose(parameters_of(model).variances.min(axis=(0, 1)), 1e-3 * x.var(axis=0) + 1e-6)
    assert model.log_probability(frames[1]).isfinite().all()


def test_samples_have_the_models_variance_and_transitions():
    a, means = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0.0, 500]).reshape(2, 1, 1)
    p = Parameters(np.array([0.0, 1]), a, np.ones((2, 1)), means, np.full((2, 1, 1), 100.0))
    model = HMM(p)
    model.sample_length, model.return_sample_paths = 20_000, True
    (x,), (path,) = model.sample(1)
    path = np.array(path)
    assert path[0] == 1
    assert x[path == 0].var().item() == pytest.approx(100, rel=0.05)
    assert path[1:][path[:-1] == 1].mean() == pytest.approx(0.7, abs=0.03)
    torch.manual_seed(0)
    assert model.distributions[0].sample(20_000).var().item() == pytest.approx(100, rel=0.05)
    gmm = GMM(Parameters([1], [[1]], [[0.2, 0.8]], [[[0], [500]]], [[[100], [100]]]))
    draws = gmm.sample(20_000)
    assert (draws < 250).double().mean().item() == pytest.approx(0.2, abs=0.02)
    assert draws[draws < 250].var().item() == pytest.approx(100, rel=0.1)


def test_a_fitted_hmm_samples_at_once(frames):
    assert [x.shape for x in hmmusic.fit_hmm(frames[0][:80], 2, 2).sample(2)] == [(80, 8)] * 2


@pytest.mark.parametrize("size", [(1, 3), (3, 1), (2, 2)])
def test_a_second_fit_starts_from_empty_sums(frames, size):
    first = hmmusic.fit_parameters(frames[0], *size)
    model = (HMM if size[0] > 1 else GMM)(first)
    model.max_iter = 1
    model.fit(frames[0]).fit(frames[1])
    for x in frames[:2]:
        first, _ = hmmusic.train(x, first, hmmusic.Fitting(max_iter=1))
    for got, expected in zip(parameters_of(model), first, strict=True):
        assert_allclose(got, expected, atol=1e-9)
    expected = hmmlearn_score(frames[2], first) * len(frames[2])
    assert model.log_probability(frames[2]).sum().item() == pytest.approx(expected)


def test_one_frame_and_ragged_lists(rng):
    p = random_model(rng, 3, 2, 2)
    sequences = [rng.normal(size=(n, 2)) for n in (1, 7, 3)]
    expected = [hmmlearn_score(x, p) * len(x) for x in sequences]
    assert_allclose(HMM(p).log_probability(sequences), expected)
    assert HMM(p).predict_proba(sequences[:1]).sum().item() == pytest.approx(1)
    with pytest.raises(hmmusic.InputError, match="one length"):
        HMM(p).viterbi(sequences)


def test_unsupported_options_are_refused_by_name(frames):
    x, model = frames[0][:50], hmmusic.fit_hmm(frames[0], 2, 2)
    with pytest.raises(NotImplementedError, match="sample_weight"):
        model.fit([x], sample_weight=[1.0])
    with pytest.raises(NotImplementedError, match="priors"):
        model.predict([x], priors=np.full((1, 50, 2), 0.5))
    with pytest.raises(NotImplementedError, match="summarize"):
        model.summarize([x])
    model.distributions[1].distributions[0].freeze()
    with pytest.raises(NotImplementedError, match="frozen"):
        model.fit([x])


def test_models_copy_and_pickle_and_share_nothing(frames):
    model, x = hmmusic.fit_hmm(frames[0], 2, 2), frames[1]
    before = model.log_probability(x)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.log_probability(x) == before
        assert twin.fit(x).log_probability(x) > before
    assert model.log_probability(x) == before
    one, other = model.distributions[0].distributions
    one.fit(x)  # stock code, which updates in place
    assert_allclose(one.means, x.mean(axis=0))
    assert_allclose(other.fit(frames[2]).means, frames[2].mean(axis=0))


def test_plain_pomegranate_models_are_scored(frames):
    x = frames[0][:500].astype(np.float32)
    gmm = GeneralMixtureModel([Normal(covariance_type="diag") for _ in range(3)], random_state=0)
    one = Normal(covariance_type="diag").fit(x)
    expected = [model.log_probability(x).mean().item() for model in (gmm.fit(x), one)]
    assert_allclose(hmmusic.log_likelihoods([x], [gmm, one])[0], expected, atol=1e-3)
    hmm = DenseHMM([gmm, one], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5], [1.0, 1.0])
    expected = hmm.log_probability(x[None]).item() / 500
    assert hmmusic.log_likelihoods([x], [hmm]).item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ZeroInflated(Exponential([1.0])), "ZeroInflated"),
        (Normal, "the class Normal"),
        (DenseHMM([Normal(covariance_type="diag"), Normal(covariance_type="diag")]), "fitted"),
        (SparseHMM(), "SparseHMM"),
    ],
)
def test_what_cannot_be_scored_is_named(model, name):
    with pytest.raises(hmmusic.InputError, match=name):
        hmmusic.log_likelihoods([np.ones((4, 1))], [model])


@pytest.mark.parametrize("fit", [hmmusic.fit_gmm, hmmusic.fit_hmm])
def test_freezing_a_new_model_is_refused_by_name(frames, fit):
    model = fit(frames[0][:99], 2).freeze()
    with pytest.raises(NotImplementedError, match="frozen"):
        model.fit(frames[1])
    assert model.unfreeze().fit(frames[1][:99]) is model


@pytest.mark.parametrize("states", [1, 2])
def test_edits_take_effect(rng, states):
    first, new, x = *(random_model(rng, states, 2, 3) for _ in "ab"), rng.normal(size=(9, 3))
    model = HMM(first) if states > 1 else GMM(first)
    model.log_probability(x)
    if states > 1:
        model.starts.data, model.edges.data = (torch.tensor(p).log() for p in new[:2])
    for j, state in enumerate(model.distributions if states > 1 else [model]):
        state.priors.data = torch.tensor(new.weights[j])
        for m, gaussian in enumerate(state.distributions):
            gaussian.means[:] = torch.tensor(new.means[j, m])
            gaussian.covs[:] = torch.tensor(new.variances[j, m])
    assert model.log_probability(x).sum().item() / 9 == pytest.approx(hmmlearn_score(x, new))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("starts", 0.5),
        ("edges", -9.0),
        ("edges", np.nan),
        ("ends", -1.0),
        ("distributions.0.priors", 0.9),
        ("distributions.1.distributions.0.means", np.nan),
        ("distributions.1.distributions.0.covs", -1.0),
    ],
)
def test_edits_that_make_no_model_are_refused_by_name(rng, name, value):
    model, x = HMM(random_model(rng, 2, 2, 3), sample_length=3), rng.normal(size=(9, 3))
    model.get_parameter(name).fill_(value)
    scored, drawn = lambda x: hmmusic.log_likelihoods(x, model), lambda _: model.sample(1)
    for method in (model.log_probability, model.viterbi, model.predict, model.fit, scored, drawn):
        with pytest.raises(hmmusic.InputError, match=name.split(".")[-1]):
            method(x)


def test_min_cov_and_hmmlearns_lengths_are_refused(frames):
    x = frames[0][:50]
    hmm, gmm = hmmusic.fit_hmm(x, 2), hmmusic.fit_gmm(x, 2)
    for method in (hmm.log_probability, hmm.viterbi, hmm.predict, hmm.fit, gmm.log_probability):
        with pytest.raises((hmmusic.InputError, NotImplementedError), match="list of sequences"):
            method(x, [20, 30])
    gmm.distributions[0].min_cov = 5.0
    with pytest.raises(NotImplementedError, match="min_cov"):
        gmm.fit(x)


def test_every_kind_of_edit_is_noticed_after_a_first_call(rng):
    model, x = HMM(random_model(rng, 2, 1, 3)), rng.normal(size=(9, 3))
    model.edges.data = torch.tensor([[0.2, 0.8], [0.8, 0.2]], dtype=torch.float64).log()
    first = model.distributions[0]
    edits = [
        lambda: first.means.numpy().fill(1),  # PyTorch itself does not see this one
        lambda: first.covs.mul_(2),
        lambda: setattr(model.edges, "data", model.edges.flip(1)),
        lambda: setattr(first, "means", torch.nn.Parameter(torch.zeros(3))),
        lambda: model.distributions.__setitem__(1, GMM(random_model(rng, 1, 2, 3))),
        lambda: model.distributions[1].priors.copy_(torch.tensor([0.0, 1])),
    ]
    for edit in edits:
        before = model.log_probability(x).item()
        edit()
        expected = 9 * hmmlearn_score(x, parameters_of(copy.deepcopy(model)))
        assert before != model.log_probability(x).item() == pytest.approx(expected)


def test_the_arrays_that_a_reader_gets_are_their_own(rng):
    given, x = random_model(rng, 2, 2, 3), rng.normal(size=(9, 3))
    model = HMM(given)
    before = model.log_probability(x)
    for array in (*given, *parameters_of(model), model.forward(x), model.predict_proba(x)):
        array[:] = 0
    assert model.log_probability(x) == before


def test_a_gmm_honours_priors_and_a_weight_of_zero(rng):
    p, x = random_model(rng, 1, 3, 2), rng.normal(size=(9, 2))
    model, even = GMM(p._replace(weights=np.array([[0.4, 0, 0.6]]))), np.full((9, 3), 1 / 3)
    assert model.predict_log_proba(x)[:, 1].isneginf().all()
    assert_allclose(model.predict_proba(x, even), model.predict_proba(x))
    assert_allclose(model.log_probability(x, even), model.log_probability(x) - np.log(3))


def test_apricot_is_imported_only_when_pomegranate_uses_it():
    code = """
import sys, hmmusic
hmmusic.HMM
assert "apricot" not in sys.modules
from pomegranate.kmeans import KMeans
x = [[0.0], [0.1], [0.2], [9.0], [9.1], [9.2]]
labels = KMeans(2, init="submodular-facility-location").fit_predict(x).tolist()
assert labels in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0]) and sys.modules["apricot"].__file__
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_copied_objects_are_as_constructed_ones_and_share_nothing(rng):
    arrays = random_model(rng, 2, 2, 3)
    ours, other = HMM(arrays), HMM(arrays)
    start, a, weights, means, variances = map(torch.tensor, arrays)
    mixtures = [
        GeneralMixtureModel([Normal(m, v, "diag") for m, v in zip(mu, var, strict=True)], w)
        for w, mu, var in zip(weights, means, variances, strict=True)
    ]
    stock = DenseHMM(mixtures, a, start, torch.ones(2))
    theirs = dict(stock.named_parameters())
    assert dict(ours.named_parameters()).keys() == theirs.keys()
    for name, value in ours.named_parameters():
        assert value.dtype == torch.float64
        assert_allclose(value, theirs[name])
    for (name, part), twin in zip(ours.named_modules(), other.modules(), strict=True):
        assert vars(part).keys() >= vars(stock.get_submodule(name)).keys()
        part.register_forward_hook(print)
        for tensor in (*part.buffers(False), *part.parameters(False)):
            tensor.fill_(1)
        assert not twin._forward_hooks
    fresh = HMM(arrays).state_dict()
    assert all(torch.equal(value, fresh[name]) for name, value in other.state_dict().items())
    assert not fresh["frozen"]
