import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from sklearn_gwas.data.neighbours import fit_neighbours
from sklearn_gwas.knockoffs.construction import Recipe
from sklearn_gwas.knockoffs.groups import choose_representatives, cluster_variants
from sklearn_gwas.knockoffs.solvers import solve_equi, solve_maxent, solve_sdp
from tests.knockoffs.problems import (
    chain_ld,
    copies,
    exact_construction,
    joint_covariance,
    seeds,
    swap,
)


@given(seeds, st.sampled_from([0.3, 0.5, 0.8]))
def test_groups_are_those_of_average_linkage(seed, cutoff):
    ld = chain_ld(np.random.default_rng(seed), 30)
    peer = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - cutoff
    )
    assert adjusted_rand_score(cluster_variants(ld, cutoff), peer.fit_predict(1 - abs(ld))) == 1


@given(seeds)
def test_representatives_explain_half_of_what_all_other_groups_would(seed):
    ld = chain_ld(np.random.default_rng(seed), 25)
    groups = cluster_variants(ld)
    chosen = choose_representatives(ld, np.linalg.inv(ld), groups)

    def r2(j, on):
        return ld[j, on] @ np.linalg.solve(ld[np.ix_(on, on)], ld[j, on])

    assert set(groups[chosen]) == set(groups)
    assert not chosen.all()
    for group in set(groups[~chosen]):
        own, rest = chosen & (groups == group), np.flatnonzero(~chosen & (groups == group))
        assert np.mean([r2(j, own) / r2(j, own | (groups != group)) for j in rest]) > 0.5


@pytest.mark.parametrize("m", [1, 5])
def test_maximum_entropy_reaches_the_optimum_of_cvxpy(m):
    ld = chain_ld(np.random.default_rng(m), 10)
    groups = cluster_variants(ld)
    free = cp.Variable(ld.shape, symmetric=True)
    entropy = cp.log_det((m + 1) / m * ld - free) + m * cp.log_det(free)
    apart = cp.multiply(groups != groups[:, None], free) == 0
    best = cp.Problem(cp.Maximize(entropy), [apart]).solve(solver=cp.CLARABEL)
    d = solve_maxent(ld, groups, m)
    reached = np.linalg.slogdet((m + 1) / m * ld - d)[1] + m * np.linalg.slogdet(d)[1]
    assert reached == pytest.approx(best, abs=1e-4)
    np.testing.assert_allclose(d, free.value, atol=2e-3)


def test_maximum_entropy_is_stationary_on_a_long_tight_chain():
    ld = 0.95 ** np.abs(np.subtract.outer(np.arange(300), np.arange(300)))
    d = solve_maxent(ld, np.arange(300), 5, tol=1e-4)
    gradient = np.linalg.inv(1.2 * ld - d).diagonal() * d.diagonal()
    np.testing.assert_allclose(gradient, 5, rtol=0.05)


def test_sdp_and_equi_are_feasible_and_sdp_comes_closer():
    ld = chain_ld(np.random.default_rng(0), 12)
    groups = cluster_variants(ld)
    same = groups == groups[:, None]
    equi, sdp = solve_equi(ld, groups, 3), solve_sdp(ld, groups, 3)
    for d in (equi, sdp):
        assert not d[~same].any()
        assert np.linalg.eigvalsh(joint_covariance(ld, d, 3))[0] == pytest.approx(0, abs=1e-5)
    weights = same / same.sum(axis=1) ** 2
    assert (weights * abs(ld - sdp)).sum() < (weights * abs(ld - equi)).sum() - 0.01


@given(seeds, copies, st.booleans(), st.sampled_from(["maxent", "equi"]))
def test_the_joint_covariance_is_positive_semi_definite(seed, m, representatives, method):
    ld = chain_ld(np.random.default_rng(seed), 20)
    factors = Recipe(m, 0.5, method, representatives).factors(ld, cluster_variants(ld))
    sigma, d = factors.matrices(np.arange(20))
    np.testing.assert_allclose(sigma, ld, atol=1e-5)
    assert np.linalg.eigvalsh(joint_covariance(sigma, d, m))[0] > -1e-5
    assert d.diagonal().min() > 1e-3


@given(seeds, copies, st.booleans())
def test_swapping_a_group_with_a_copy_leaves_the_covariance(seed, m, representatives):
    ld, groups, factors = exact_construction(seed, m, representatives)
    joint = joint_covariance(*factors.matrices(np.arange(len(ld))), m)
    for group in set(groups):
        for copy in range(1, m + 1):
            order = swap(groups, group, copy, m)
            np.testing.assert_allclose(joint[np.ix_(order, order)], joint, atol=1e-5)


@given(seeds, copies, st.booleans(), st.sampled_from([1.0, 0.8, 0.4]), st.booleans())
def test_samples_have_the_joint_covariance(seed, m, representatives, share, sparse):
    """The sampler is linear, so unit vectors give its covariance without Monte Carlo error."""
    rng = np.random.default_rng(seed)
    ld = chain_ld(rng, p := 15)
    recipe, groups = Recipe(m, representatives=representatives), cluster_variants(ld)
    factors = recipe.factors(ld, groups)
    if sparse:
        model = fit_neighbours(ld.astype("f"), 300)
        ld, factors = model.ld(), recipe.sparse_factors(model, groups)
    seen = np.sort(rng.choice(p, round(share * p), replace=False))
    signs = rng.choice([-1.0, 1.0], len(seen))

    def sample(z, noise):
        drawn = factors.sample(z, seen, noise.astype("f").reshape(-1, m + 2, p), signs)
        return drawn[..., seen].reshape(len(drawn), -1)

    root = np.linalg.cholesky(ld[np.ix_(seen, seen)])
    from_z = [sample(z, np.zeros((m + 2) * p)) for z in root.T]
    linear = np.vstack([*from_z, sample(np.zeros(len(seen)), np.eye((m + 2) * p))])
    expected = joint_covariance(*factors.matrices(seen), m)
    np.testing.assert_allclose(linear.T @ linear, expected, atol=2e-4)


@given(seeds, copies, st.booleans())
def test_the_sparse_construction_is_the_dense_one_for_the_models_ld(seed, m, representatives):
    panel_ld = chain_ld(np.random.default_rng(seed), p := 40)
    model, groups = fit_neighbours(panel_ld.astype("f"), 300), cluster_variants(panel_ld)
    weights = np.zeros((p, p))
    weights[model.links.targets, model.links.sources] = model.links.weights
    spread = np.linalg.solve(np.eye(p) - weights, np.diag(np.sqrt(model.variance)))
    spread /= np.linalg.norm(spread, axis=1, keepdims=True)
    ld, recipe = spread @ spread.T, Recipe(m, representatives=representatives)
    sparse, dense = recipe.sparse_factors(model, groups), recipe.factors(ld, groups)
    assert np.array_equal(sparse.representatives, dense.representatives)
    sigma, d = sparse.matrices(np.arange(p))
    np.testing.assert_allclose(sigma, ld, atol=1e-5)
    np.testing.assert_allclose(d, dense.matrices(np.arange(p))[1], atol=1e-5)
    np.testing.assert_allclose(sparse.d_rows(np.array([3, 17])), d[[3, 17]], atol=1e-5)
