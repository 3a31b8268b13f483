"""Generated LD, and the plain matrices that the fast code never forms."""

import numpy as np
from hypothesis import strategies as st

from sklearn_gwas.knockoffs.construction import Recipe
from sklearn_gwas.knockoffs.groups import cluster_variants

seeds = st.integers(0, 2**32 - 1)
copies = st.sampled_from([1, 2, 5])


def chain_ld(rng, p):
    """Stretches of tight LD with weak links between them, and alleles counted either way."""
    steps = -np.log(rng.choice([0.97, 0.85, 0.6, 0.2], p))
    places, signs = np.cumsum(steps), rng.choice([-1, 1], p)
    chain = np.exp(-np.abs(places[:, None] - places)) * signs * signs[:, None]
    return 0.9 * chain + 0.1 * np.corrcoef(rng.standard_normal((p, 2 * p)))


def represented_ld(rng, n_groups, size=3):
    """Each group's other variants are its first plus noise, as representatives assume."""
    loadings = np.kron(np.eye(n_groups), np.r_[1, rng.uniform(0.8, 0.95, size - 1)][:, None])
    leads = 0.5 * chain_ld(rng, n_groups) + 0.5 * np.eye(n_groups)
    ld = loadings @ leads @ loadings.T
    np.fill_diagonal(ld, 1)
    return ld, np.repeat(np.arange(n_groups), size)


def exact_construction(seed, m, representatives):
    """LD, groups and factors for which exchangeability is exact."""
    rng = np.random.default_rng(seed)
    if representatives:
        ld, groups = represented_ld(rng, 5)
    else:
        ld = chain_ld(rng, 14)
        groups = cluster_variants(ld)
    return ld, groups, Recipe(m, representatives=representatives).factors(ld, groups)


def joint_covariance(ld, d, m):
    return np.kron(np.eye(m + 1), d) + np.kron(np.ones((m + 1, m + 1)), ld - d)


def swap(groups, group, copy, m):
    """The permutation of all (m + 1)·p entries that swaps a group with one of its copies."""
    order = np.arange((m + 1) * len(groups)).reshape(m + 1, -1)
    members = groups == group
    order[0, members], order[copy, members] = order[copy, members], order[0, members]
    return order.ravel()
