"""A matrix's eigenvalues, and how one vector spreads over them, without any eigenvector."""

import math

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.jit import kernel


def spectral_measure(matrix: Floats, vector: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of a symmetric matrix, and the squares of ``vector`` in its eigenbasis.

    Reducing the matrix to tridiagonal form, starting from the vector, leaves a quadrature rule
    whose nodes and weights these are. It runs in the precision of ``matrix``.
    """
    size, length = len(vector), float(np.linalg.norm(vector))
    bordered = np.zeros((size + 1, size + 1), matrix.dtype)
    bordered[:size, :size], bordered[size, :size] = matrix, vector / (length or 1)
    diagonal, beside = _tridiagonalise(bordered)
    values = diagonal[size - 1 :: -1].copy()
    precision = max(float(np.finfo(matrix.dtype).eps), 1e-13)
    first = _diagonalise(values, beside[size - 1 :: -1].copy(), precision)
    return values, (length * first) ** 2


@kernel
def _tridiagonalise(lower: Floats) -> tuple[Floats, Floats]:
    """Householder's reduction from the last row up, in place. SciPy's holds the GIL.

    Each pass over the triangle applies the previous reflection and prepares the next.
    """
    size = len(lower)
    diagonal, beside = np.zeros(size), np.zeros(size)
    v, w = np.zeros(size, lower.dtype), np.zeros(size, lower.dtype)
    new_v, new_w = np.zeros(size, lower.dtype), np.zeros(size, lower.dtype)
    zero = v[0]
    for i in range(size - 1, -1, -1):
        diagonal[i] = lower[i, i] - 2 * v[i] * w[i]
        squares = 0.0
        for k in range(i):
            new_v[k] = lower[i, k] - v[i] * w[k] - w[i] * v[k]
            squares += new_v[k] * np.float64(new_v[k])
        scale = 0.0
        if squares > 1e-30:
            beside[i] = -math.copysign(math.sqrt(squares), new_v[i - 1])
            scale = 1 / math.sqrt(squares - beside[i] * new_v[i - 1])
            new_v[i - 1] -= beside[i]
        for k in range(i):
            new_v[k] *= scale
        for j in range(i):
            row, v_j, w_j, new_v_j, total = lower[j], v[j], w[j], new_v[j], zero
            for k in range(j):
                entry = row[k] - v_j * w[k] - w_j * v[k]
                row[k] = entry
                total += entry * new_v[k]
                new_w[k] += entry * new_v_j
            row[j] -= 2 * v_j * w_j
            new_w[j] = total + row[j] * new_v_j
        overlap = 0.0
        for k in range(i):
            overlap += new_v[k] * new_w[k]
        for k in range(i):
            v[k], w[k] = new_v[k], new_w[k] - overlap / 2 * new_v[k]
    return diagonal, beside


@kernel
def _diagonalise(values: Floats, beside: Floats, precision: float) -> Floats:
    """Implicit QL steps on a tridiagonal matrix, in place. Returns the eigenvectors' first row."""
    size = len(values)
    first = np.zeros(size)
    first[0] = 1
    negligible = precision * (np.abs(values).max() + np.abs(beside).max())
    for low in range(size):
        for _ in range(100):
            high = low
            while high < size - 1 and abs(beside[high]) > negligible:
                high += 1
            if high == low:
                break
            gap = (values[low + 1] - values[low]) / (2 * beside[low])
            shift = values[low] - beside[low] / (gap + math.copysign(math.sqrt(gap**2 + 1), gap))
            pivot, sine, cosine, moved = values[high] - shift, 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                bulge, kept = sine * beside[i], cosine * beside[i]
                beside[i + 1] = radius = math.sqrt(bulge**2 + pivot**2)
                sine, cosine = (bulge / radius, pivot / radius) if radius else (0.0, 1.0)
                below = values[i + 1] - moved
                mixed = (values[i] - below) * sine + 2 * cosine * kept
                moved = sine * mixed
                values[i + 1], pivot = below + moved, cosine * mixed - kept
                a, b = first[i], first[i + 1]
                first[i], first[i + 1] = cosine * a - sine * b, sine * a + cosine * b
            values[low] -= moved
            beside[low], beside[high] = pivot, 0.0
    return first
