"""Thin square roots of large covariance matrices of low rank, as a small panel's LD is."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from sklearn_gwas.core.arrays import Floats, Indices

_BATCH = 128
_TOLERANCE = 1e-5


def low_rank_root(matrix: Floats, rows: Indices, most: int) -> Floats | None:
    """``L`` with ``L @ L.T`` the matrix among ``rows``; None if indefinite or of higher rank.

    A Cholesky factorisation that pivots in batches and reads only the rows of its pivots.
    """
    scale = np.sqrt(np.diagonal(matrix)[rows], dtype=float)
    left = np.ones(len(rows))
    root, rank = np.empty((most + _BATCH, len(rows))), 0
    # Neighbours are nearly collinear, so each batch takes the best pivot of each stretch.
    stretches = np.array_split(np.arange(len(rows)), min(_BATCH, len(rows)))
    while left.max() > _TOLERANCE:
        if rank > most or left.min() < -100 * _TOLERANCE:
            return None
        batch = np.array([part[left[part].argmax()] for part in stretches])
        residual = matrix[rows[batch]].take(rows, axis=1) / np.outer(scale[batch], scale)
        residual -= root[:rank, batch].T @ root[:rank]
        upper, order, count, _ = lapack.dpstrf(residual[:, batch], tol=left.max() / 100)
        new = solve_triangular(upper[:count, :count], residual[order[:count] - 1], trans="T")
        root[rank : rank + count] = new
        left -= np.einsum("ij,ij->j", new, new)
        rank += count
    return None if left.min() < -100 * _TOLERANCE else (root[:rank] * scale).T
