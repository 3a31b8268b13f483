import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import ElasticNet

import sklearn_gwas as sg
from sklearn_gwas.core.lasso import basil, screened_basil
from sklearn_gwas.core.normals import balanced, standard_normal
from sklearn_gwas.data.neighbours import fit_neighbours
from sklearn_gwas.importance.lasso import expected_maximum
from sklearn_gwas.knockoffs.construction import Recipe
from sklearn_gwas.knockoffs.groups import cluster_variants
from tests.knockoffs.problems import (
    chain_ld,
    copies,
    exact_construction,
    joint_covariance,
    seeds,
    swap,
)


def elastic_net(gram, z, lam, ridge):
    """scikit-learn's solution, from rows whose cross-products are ``gram`` and ``z``."""
    root = np.linalg.cholesky(gram)
    alpha = (lam + ridge) / len(z)
    peer = ElasticNet(alpha, l1_ratio=lam / (lam + ridge), fit_intercept=False, tol=1e-12)
    return peer.set_params(max_iter=10**6).fit(root.T, np.linalg.solve(root, z)).coef_


def scores(ld, rng, n_effects=3):
    effects = np.zeros(len(ld))
    effects[rng.choice(len(ld), n_effects, replace=False)] = rng.normal(0, 10, n_effects)
    return ld @ effects + np.linalg.cholesky(ld) @ rng.standard_normal(len(ld))


@given(seeds, copies, st.sampled_from([0.3, 1.0, 3.0]), st.booleans())
def test_basil_matches_elastic_net_on_the_explicit_matrix(seed, m, lam, representatives):
    """At the smallest penalty more coordinates enter than the first batch holds."""
    rng = np.random.default_rng(seed)
    ld = chain_ld(rng, 30)
    data = sg.SummaryData.from_arrays(scores(ld, rng), ld, 10_000, n_reference=math.inf)
    sampler = sg.GhostKnockoffSampler(m, n_draws=2, representatives=representatives)
    knockoffs = sampler.set_params(random_state=0).fit_transform(data)
    coef = sg.SummaryLassoBASIL(lam / 100).fit(knockoffs).coef_
    factors = next(knockoffs.tasks()).construction.load()
    joint = joint_covariance(*factors.matrices(np.arange(30)), m)
    for z, ours in zip(knockoffs.z, coef, strict=True):
        expected = elastic_net(joint, z.ravel(), lam, 0.01)
        np.testing.assert_allclose(100 * ours.ravel(), expected, atol=2e-3)


@given(seeds, copies, st.sampled_from([1.0, 2.5]))
def test_screening_on_the_sparse_model_matches_elastic_net(seed, m, lam):
    """Opposite effects in LD hide each other, so some variants join only after a first fit."""
    rng = np.random.default_rng(seed)
    ld = chain_ld(rng, p := 40)
    factors = Recipe(m).sparse_factors(fit_neighbours(ld.astype("f"), 300), cluster_variants(ld))
    joint = joint_covariance(*factors.matrices(np.arange(p)), m)
    z = np.array([scores(joint, rng, 12) for _ in range(2)], "f")
    found = screened_basil(z.reshape(2, m + 1, p), factors.gram, lam, 0.01, np.ones(p))
    beta = np.zeros((2, m + 1, p))
    beta[..., found.places] = found.beta
    for ours, own in zip(beta, z, strict=True):
        np.testing.assert_allclose(ours.ravel(), elastic_net(joint, own, lam, 0.01), atol=5e-3)


@given(seeds, st.sampled_from([0.0, 0.1]))
def test_without_knockoffs_it_is_the_plain_elastic_net(seed, ridge):
    rng = np.random.default_rng(seed)
    blocks = [chain_ld(rng, 20), chain_ld(rng, 35)]
    z = [scores(ld, rng) for ld in blocks]
    data = sg.SummaryData.from_arrays(np.concatenate(z), blocks, 10_000, n_reference=math.inf)
    expected = [elastic_net(ld, part, 1.0, ridge) for ld, part in zip(blocks, z, strict=True)]
    ours = sg.SummaryLassoBASIL(0.01, ridge).fit(data).coef_
    np.testing.assert_allclose(100 * ours, np.concatenate(expected), atol=1e-3)


@given(seeds, copies, st.booleans())
def test_swapping_copies_permutes_the_importances(seed, m, representatives):
    ld, groups, factors = exact_construction(seed, m, representatives)
    sigma, d = factors.matrices(np.arange(len(ld)))
    rng = np.random.default_rng(seed)
    z = scores(joint_covariance(sigma, d, m), rng)
    order = swap(groups, rng.choice(groups), rng.integers(1, m + 1), m)
    both = np.stack([z, z[order]]).reshape(2, m + 1, -1)
    beta = basil(both, sigma, sigma - d, 1.0, 0.01, np.ones(len(ld))).beta
    assert beta.any()
    np.testing.assert_allclose(beta[1].ravel(), beta[0].ravel()[order], atol=1e-3)


def test_the_default_penalty_is_the_papers(study):
    simulated = np.abs(np.random.default_rng(0).standard_normal((2_000, 600))).max(axis=1)
    assert expected_maximum(600) == pytest.approx(simulated.mean(), abs=0.02)
    alpha = sg.CITLasso(n_draws=1).fit(study.data).pipeline_[1].alpha_
    expected = 0.6 * expected_maximum(6 * study.data.usable.sum()) / np.sqrt(study.data.n)
    assert alpha == pytest.approx(expected)


def test_the_fast_noise_is_the_normal_quantile_of_its_bits():
    values = standard_normal(np.random.default_rng(0), (3, 100_001)).ravel()
    bits = np.random.default_rng(0).bit_generator.random_raw(150_002).view(np.uint32)[:-1]
    np.testing.assert_allclose(values, stats.norm.ppf((bits + 0.5) / 2**32), atol=2e-4)
    assert stats.kstest(values, "norm").pvalue > 0.01


@pytest.mark.parametrize("n", [2, 3, 11])
def test_balanced_draws_have_unit_variance_and_add_up_to_zero(n):
    weights = balanced(np.eye(n - 1, dtype="f"), n)
    np.testing.assert_allclose(weights @ weights.T, (n * np.eye(n) - 1) / (n - 1), atol=1e-6)
    np.testing.assert_allclose(weights[0], np.eye(n - 1)[0], atol=1e-6)
