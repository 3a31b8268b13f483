"""CIT-Lasso as the paper states it, in plain NumPy and scikit-learn: the baseline for timing."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.linear_model import lasso_path

M = 5


def representatives(ld, groups):
    def r2(rows, on):
        links = ld[np.ix_(on, rows)]
        return (links * np.linalg.solve(ld[np.ix_(on, on)], links)).sum(axis=0)

    chosen = []
    for group in np.unique(groups):
        own, rest = [], list(np.flatnonzero(groups == group))
        outside = list(np.flatnonzero(groups != group))
        while rest and not (own and np.mean(r2(rest, own) / r2(rest, own + outside)) > 0.5):
            own.append(max(rest, key=lambda j: r2(rest, [*own, j]).sum()))
            rest.remove(own[-1])
        chosen += own
    return np.array(chosen)


def maximum_entropy(ld, groups, sweeps=5):
    bound = (M + 1) / M * ld
    d = np.linalg.eigvalsh(bound)[0] / 2 * np.eye(len(ld))
    for _ in range(sweeps):
        for group in np.unique(groups):
            block = np.ix_(groups == group, groups == group)
            best = M / (M + 1) * (np.linalg.inv(np.linalg.inv(bound - d)[block]) + d[block])
            d[block] = (d[block] + best) / 2
    return d


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0))


def importances(z, ld, lam, n_draws, rng):
    """|β| of one block, of shape (draws, M + 1, p)."""
    p, ld = len(z), 0.99 * ld + 0.01 * np.eye(len(z))
    tree = linkage(1 - np.abs(squareform(ld, checks=False)), "average")
    groups = fcluster(tree, 0.5, "distance")
    r = representatives(ld, groups)
    weights = np.linalg.solve(ld[np.ix_(r, r)], ld[r]).T
    d = ld - weights @ ld[r] + weights @ maximum_entropy(ld[np.ix_(r, r)], groups[r]) @ weights.T
    pulled = np.linalg.solve(ld, d)
    apart, common = root(d), root((M + 1) / M * d - d @ pulled)
    gram = np.kron(np.eye(M + 1), d) + np.kron(np.ones((M + 1, M + 1)), ld - d)
    gram += 0.01 * np.eye(len(gram))
    results = []
    for _ in range(n_draws):
        noise = rng.standard_normal((M, p)) @ apart.T
        copies = z - z @ pulled + common @ rng.standard_normal(p) + noise - noise.mean(axis=0)
        both = np.concatenate([z, *copies])
        # With the Gram matrix given, the rows only set the scale of the penalty and the tolerance.
        options = {"precompute": gram, "Xy": both, "check_input": False, "tol": 1e-6}
        alphas = np.geomspace(max(np.abs(both).max(), lam), lam, 5)
        rows, response = np.zeros((1, len(both)), order="F"), np.linalg.norm([both], axis=1)
        results.append(lasso_path(rows, response, alphas=alphas, **options)[1][:, -1])
    return np.abs(results).reshape(n_draws, M + 1, p)
