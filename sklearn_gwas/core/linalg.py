"""Factorisations of positive definite matrices, for row-major arrays of either precision."""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from sklearn_gwas.core.arrays import Floats, Indices


def cholesky(matrix: Floats, shift: float = 0.0) -> Floats:
    """Upper triangular ``U`` with ``U.T @ U == matrix + shift * I``, or ``LinAlgError``."""
    work = np.array(matrix, order="C")
    work.flat[:: len(work) + 1] += shift
    lower, info = get_lapack_funcs("potrf", dtype=work.dtype)(work.T, lower=1, overwrite_a=1)
    if info:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return lower.T


def is_positive_definite(matrix: Floats, shift: float = 0.0) -> bool:
    """Whether every eigenvalue exceeds ``-shift``."""
    try:
        cholesky(matrix, shift)
    except np.linalg.LinAlgError:
        return False
    return True


def inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    upper = cholesky(matrix)
    lower, _ = get_lapack_funcs("trtri", dtype=upper.dtype)(upper.T, lower=1, overwrite_c=1)
    return lower.T @ lower


def whiten(upper: Floats, rows: Floats) -> Floats:
    """``rows @ inv(upper)``: rows of covariance ``upper.T @ upper`` become independent."""
    solve = get_blas_funcs("trsm", dtype=upper.dtype)
    return solve(1.0, upper.T, np.atleast_2d(rows).T, lower=1).T.reshape(rows.shape)


def colour(upper: Floats, rows: Floats) -> Floats:
    """``rows @ upper``, at half the cost of a full product. It may overwrite ``rows``."""
    multiply = get_blas_funcs("trmm", dtype=upper.dtype)
    return multiply(1.0, upper.T, rows.T, lower=1, overwrite_b=1).T


def solve(upper: Floats, rows: Floats) -> Floats:
    """``rows @ inv(upper.T @ upper)``."""
    return get_lapack_funcs("potrs", dtype=upper.dtype)(upper.T, rows.T, lower=1)[0].T


def rearranged(matrix: Floats, order: Indices) -> Floats:
    """The rows and columns in ``order``."""
    return matrix.take(order, axis=0).take(order, axis=1)
