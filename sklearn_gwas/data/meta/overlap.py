"""The correlation that shared people cause between studies, and the weights that allow for it."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, roots_legendre

from sklearn_gwas.core.arrays import Floats

_VARIANTS_AT_ONCE = 2**16
_NODES, _NODE_WEIGHTS = roots_legendre(400)


def variant_chunks(n_variants: int) -> Iterator[slice]:
    """Slices small enough for temporary arrays with a row a study."""
    return (slice(j, j + _VARIANTS_AT_ONCE) for j in range(0, n_variants, _VARIANTS_AT_ONCE))


def truncated_correlation(rho: float, threshold: float) -> float:
    """The correlation of a standard bivariate normal within the square ``|z| <= threshold``."""
    if abs(rho) == 1:
        return rho
    x, spread = threshold * _NODES, np.sqrt(1 - rho**2)
    low, high = (-threshold - rho * x) / spread, (threshold - rho * x) / spread
    inside = ndtr(high) - ndtr(low)
    edges = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
    weights = _NODE_WEIGHTS * np.exp(-(x**2) / 2)
    return float(weights @ (x * (rho * x * inside + spread * edges)) / (weights @ (x**2 * inside)))


def study_correlation(z: Floats, threshold: float = 1.96) -> tuple[Floats, Floats]:
    """The correlation of each pair of studies under the null, from the variants without signal.

    Parameters
    ----------
    z : array of shape (n_studies, n_variants)
        NaN where a study lacks a variant.
    threshold : float, default=1.96
        A pair uses the variants with ``|z|`` up to this in both. The cut shrinks their
        correlation, which is undone.

    Returns
    -------
    correlation, counts : arrays of shape (n_studies, n_studies)
        The estimates, and the number of variants behind each; a pair without any gets 0.
    """
    products, squares, counts = np.zeros((3, len(z), len(z)))
    for part in variant_chunks(z.shape[1]):
        null = (np.abs(z[:, part]) <= threshold).astype(float)
        x = np.where(null, z[:, part].astype(float), 0)
        products += x @ x.T
        squares += x**2 @ null.T
        counts += null @ null.T
    # No mean is taken out, since it would depend on which alleles are called the effect alleles.
    seen = np.clip(products / np.sqrt(squares * squares.T).clip(min=1e-300), -1, 1)
    correlation = np.eye(len(z))
    for pair in combinations(range(len(z)), 2):
        correlation[pair] = correlation[pair[::-1]] = brentq(
            lambda rho, r: truncated_correlation(rho, threshold) - r, -1, 1, args=(seen[pair],)
        )
    return correlation, counts


def _square_root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(min=0))


def positive_semidefinite(correlation: Floats) -> Floats:
    """A correlation matrix close to estimates that were made pair by pair."""
    root = _square_root(correlation)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return root @ root.T


def optimal_weights(correlation: Floats, n: Floats) -> Floats:
    """The non-negative weights of the z-scores that give most power, scaled to sum to 1.

    They minimise ``w' S w`` subject to ``w' sqrt(n) = 1``.

    Parameters
    ----------
    correlation : array of shape (n_studies, n_studies)
        ``S``, positive semidefinite.
    n : array of shape (n_studies,)
        The sample sizes.
    """
    if len(n) == 1:
        return np.ones(1)
    import cvxpy as cp

    weights = cp.Variable(len(n), nonneg=True)
    variance = cp.sum_squares(_square_root(correlation).T @ weights)
    problem = cp.Problem(cp.Minimize(variance), [np.sqrt(n / n.max()) @ weights == 1])
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    solution = np.asarray(weights.value)
    solution = np.where(solution > 1e-4 * solution.max(), solution, 0)  # the solver's zeros
    return solution / solution.sum()
