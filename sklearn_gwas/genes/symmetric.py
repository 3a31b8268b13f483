"""A correlation or covariance matrix, held whole or as a thin factor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.finemap.ld import DenseLD, FactorLD, LDOperator


@dataclass(frozen=True)
class Symmetric:
    """The matrix ``values`` or, if ``is_factor``, ``values @ values.T``."""

    values: Floats
    is_factor: bool = False

    def part(self, span: slice) -> Self:
        """A view of consecutive rows and their columns."""
        return replace(self, values=self.values[span, slice(None) if self.is_factor else span])

    def between(self, rows: Indices, columns: Indices) -> Floats:
        """A new matrix of these rows and columns, in the precision of ``values``."""
        if not self.is_factor:
            return self.values[rows].take(columns, axis=1)
        if rows is columns:  # BLAS then computes one triangle
            part = self.values[rows]
            return part @ part.T
        if 2 * len(columns) > len(self.values):  # cheaper than a copy of most of the factor
            return (self.values[rows] @ self.values.T).take(columns, axis=1)
        return self.values[rows] @ self.values[columns].T

    def times(self, vectors: Floats) -> Floats:
        """The product with a vector, or with the columns of a matrix."""
        return self.values @ (self.values.T @ vectors if self.is_factor else vectors)

    def scaled(self, weights: Floats) -> Self:
        """The covariance after each variable is multiplied by its weight."""
        values = self.values * weights[:, None]
        return replace(self, values=values if self.is_factor else values * weights)

    @property
    def matrix(self) -> Floats:
        """All of the matrix."""
        return self.values @ self.values.T if self.is_factor else self.values

    @property
    def diagonal(self) -> Floats:
        """The variances."""
        return (self.values**2).sum(axis=1) if self.is_factor else np.diagonal(self.values)

    @property
    def operator(self) -> LDOperator:
        """A correlation matrix, for the fine-mapping engine."""
        return FactorLD(self.values) if self.is_factor else DenseLD(self.values)
