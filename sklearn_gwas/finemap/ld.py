"""The forms of LD that the engine can multiply by, without reading more of them than it must."""

from abc import ABC, abstractmethod

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel


@kernel
def _sum_rows(matrix: Floats, rows: Indices, weights: Floats) -> Floats:
    """``weights @ matrix[rows]``. Four rows at a time keep more reads in flight."""
    total = np.zeros(matrix.shape[1])
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        a = np.ascontiguousarray(matrix[rows[i]])
        b = np.ascontiguousarray(matrix[rows[min(i + 1, last)]])
        c = np.ascontiguousarray(matrix[rows[min(i + 2, last)]])
        d = np.ascontiguousarray(matrix[rows[min(i + 3, last)]])
        wa = weights[i]
        wb = weights[i + 1] if i + 1 <= last else 0.0
        wc = weights[i + 2] if i + 2 <= last else 0.0
        wd = weights[i + 3] if i + 3 <= last else 0.0
        for j in range(len(total)):
            total[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    return total


def _read_only(matrix: Floats) -> Floats:
    """A view that is never writable, so that the kernel is compiled for fewer types."""
    view = np.asarray(matrix).view()
    if view.dtype not in (np.float32, np.float64):
        view = view.astype(np.float64)
    view.flags.writeable = False
    return view


class LDOperator(ABC):
    """A symmetric matrix of ``size`` rows with a unit diagonal."""

    size: int

    @abstractmethod
    def combine(self, rows: Indices, weights: Floats) -> Floats:
        """The sum of the increasing ``rows`` of the matrix, times their ``weights``."""

    def column(self, j: int) -> Floats:
        """The LD of variant ``j`` with every variant."""
        return self.combine(np.array([j]), np.ones(1))

    def among(self, rows: Indices) -> Floats:
        """The LD among a few variants."""
        return np.array([self.column(j)[rows] for j in rows])


class DenseLD(LDOperator):
    """A correlation matrix, which is neither copied nor checked."""

    def __init__(self, matrix: Floats) -> None:
        matrix = _read_only(matrix)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"The LD must be a square matrix; got the shape {matrix.shape}.")
        self._matrix = matrix.T if matrix.strides[0] < matrix.strides[1] else matrix
        self.size = len(matrix)

    def combine(self, rows: Indices, weights: Floats) -> Floats:
        return _sum_rows(self._matrix, rows, weights)

    def among(self, rows: Indices) -> Floats:
        return self._matrix[np.ix_(rows, rows)]


class FactorLD(LDOperator):
    """``factor @ factor.T``, where each row of ``factor`` is a variant and has length 1."""

    def __init__(self, factor: Floats) -> None:
        self._factor = _read_only(factor)
        self.size = len(factor)

    def combine(self, rows: Indices, weights: Floats) -> Floats:
        genetic_values = _sum_rows(self._factor, rows, weights)
        return (self._factor @ genetic_values.astype(self._factor.dtype)).astype(np.float64)

    def among(self, rows: Indices) -> Floats:
        part = self._factor[rows]
        return part @ part.T


class PartLD(LDOperator):
    """The LD among the increasing ``kept`` variants of a larger matrix, without a copy."""

    def __init__(self, matrix: Floats, kept: Indices) -> None:
        span = slice(kept[0], kept[-1] + 1)
        self._whole, self._kept = DenseLD(matrix[span, span]), kept - kept[0]
        self.size = len(kept)

    def combine(self, rows: Indices, weights: Floats) -> Floats:
        total = self._whole.combine(self._kept[rows], weights)
        return total if len(total) == self.size else total[self._kept]

    def among(self, rows: Indices) -> Floats:
        return self._whole.among(self._kept[rows])


@kernel
def _sum_knockoff_rows(
    ld: Floats, d: Floats, n_copies: int, rows: Indices, weights: Floats
) -> Floats:
    p = len(ld)
    total, summed, shared = np.zeros(n_copies * p), np.zeros(p), np.zeros(p)
    for i in range(len(rows)):
        copy, j = divmod(rows[i], p)
        summed[j] += weights[i]
        for k in range(p):
            total[copy * p + k] += weights[i] * d[j, k]
    for j in range(p):
        if summed[j]:
            for k in range(p):
                shared[k] += summed[j] * (ld[j, k] - d[j, k])
    for copy in range(n_copies):
        for k in range(p):
            total[copy * p + k] += shared[k]
    return total


class KnockoffLD(LDOperator):
    """``I ⊗ D + 11ᵀ ⊗ (Σ − D)``: ``n_copies`` copies of the variants, one after the other."""

    def __init__(self, ld: Floats, d: Floats, n_copies: int) -> None:
        self._ld, self._d = (_read_only(np.ascontiguousarray(each)) for each in (ld, d))
        self._n_copies, self.size = n_copies, n_copies * len(ld)

    def combine(self, rows: Indices, weights: Floats) -> Floats:
        return _sum_knockoff_rows(self._ld, self._d, self._n_copies, rows, weights)
