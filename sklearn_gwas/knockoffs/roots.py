"""A block's LD as Σ = CᵀC, for a triangular C that is applied but seldom formed.

Each method takes one vector a row, and works in single precision.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.linalg import cholesky, colour, whiten
from sklearn_gwas.core.links import Links
from sklearn_gwas.data.cache import Arrays
from sklearn_gwas.data.neighbours import Neighbours

Term = tuple[Floats, Indices]
# LD dies away along a block. This keeps it above the subnormal numbers, which are slow.
_NEARLY_ZERO = 1e-15


class Root(ABC):
    """The matrix C."""

    @abstractmethod
    def colour(self, rows: Floats) -> Floats:
        """``rows @ C``: white noise gets the covariance Σ."""

    @abstractmethod
    def whiten(self, rows: Floats) -> Floats:
        """``rows @ inv(C)``."""

    @abstractmethod
    def loadings(self, places: Indices) -> Floats:
        """``C.T[places]``."""

    @abstractmethod
    def ld_times(self, *terms: Term) -> Floats:
        """The sum of ``weights @ Σ[places]`` over some ``(weights, places)``."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """What :func:`root_of` needs."""

    def ld_rows(self, places: Indices) -> Floats:
        """``Σ[places]``."""
        return self.colour(self.loadings(places))


@dataclass(frozen=True)
class DenseRoot(Root):
    """The Cholesky factor of LD that is taken as it is."""

    upper: Floats

    @classmethod
    def of(cls, ld: Floats) -> Self:
        return cls(cholesky(ld).astype(np.float32))

    def colour(self, rows: Floats) -> Floats:
        return colour(self.upper, rows)

    def whiten(self, rows: Floats) -> Floats:
        return whiten(self.upper, rows)

    def loadings(self, places: Indices) -> Floats:
        return self.upper.take(places, axis=1).T

    def ld_times(self, *terms: Term) -> Floats:
        return self.colour(np.sum([w @ self.loadings(places) for w, places in terms], axis=0))

    def arrays(self) -> Arrays:
        return {"triangle": lapack.strttp(self.upper.T, "L")[0]}


@dataclass(frozen=True)
class SparseRoot(Root):
    """Each variant is a regression on a few earlier ones, plus noise of size ``spread``.

    Applying it costs a few operations a variant, where a dense factor costs as many as there are
    variants.
    """

    links: Links
    spread: Floats  # one row a variant

    @classmethod
    def of(cls, model: Neighbours) -> Self:
        """The root of a model whose links are in order."""
        return cls(model.links, np.sqrt(model.variance[:, None]).astype(np.float32))

    def colour(self, rows: Floats) -> Floats:
        return self.links.solve(np.multiply(rows.T, self.spread, order="C", dtype=np.float32)).T

    def whiten(self, rows: Floats) -> Floats:
        columns = np.ascontiguousarray(rows.T, np.float32)
        return ((columns - self.links.times(columns)) / self.spread).T

    def loadings(self, places: Indices) -> Floats:
        return (self.links.solve_transposed(self._units(places)) * self.spread).T

    def ld_rows(self, places: Indices) -> Floats:
        return self._ld_times(self._units(places))

    def ld_times(self, *terms: Term) -> Floats:
        columns = self._blank(len(terms[0][0]))
        for weights, places in terms:
            _add_columns(np.ascontiguousarray(weights, np.float32), places, columns)
        return self._ld_times(columns)

    def arrays(self) -> Arrays:
        return self.links._asdict() | {"spread": self.spread}

    def _blank(self, count: int) -> Floats:
        return np.full((len(self.spread), count), _NEARLY_ZERO, np.float32)

    def _units(self, places: Indices) -> Floats:
        columns = self._blank(len(places))
        columns[places, np.arange(len(places))] = 1
        return columns

    def _ld_times(self, columns: Floats) -> Floats:
        self.links.solve_transposed(columns)
        columns *= self.spread**2
        return self.links.solve(columns).T


@kernel
def _add_columns(weights: Floats, places: Indices, out: Floats) -> None:
    for k in range(len(places)):
        place = np.uint64(places[k])
        for i in range(len(weights)):
            out[place, i] += weights[i, k]


def root_of(arrays: Arrays) -> Root:
    """The inverse of :meth:`Root.arrays`."""
    if (triangle := arrays.get("triangle")) is not None:
        return DenseRoot(lapack.stpttr(math.isqrt(2 * len(triangle)), triangle, "L")[0].T)
    return SparseRoot(Links(*(arrays[name] for name in Links._fields)), arrays["spread"])
