"""Kernels for matrices so small that a call to LAPACK would cost more than the work."""

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.jit import kernel


@kernel
def cut(matrix: Floats, top: int, bottom: int, left: int, right: int) -> Floats:
    """A contiguous copy of ``matrix[top:bottom, left:right]``."""
    out = np.empty((bottom - top, right - left))
    for i in range(bottom - top):
        for j in range(right - left):
            out[i, j] = matrix[top + i, left + j]
    return out


@kernel
def invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place."""
    for k in range(len(matrix)):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1
        for j in range(len(matrix)):
            matrix[k, j] *= pivot
        for i in range(len(matrix)):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[k, j]
    for i in range(len(matrix)):  # asymmetric rounding would grow with every update that uses it
        for j in range(i):
            matrix[i, j] = matrix[j, i] = (matrix[i, j] + matrix[j, i]) / 2


@kernel
def add_product(left: Floats, right: Floats, out: Floats) -> Floats:
    """Add ``left.T @ right`` to ``out``, and return it."""
    for k in range(len(left)):
        source = right[k]
        for i in range(len(out)):
            factor, target = left[k, i], out[i]
            for j in range(len(target)):
                target[j] += factor * source[j]
    return out
