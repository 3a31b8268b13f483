"""Genomic relationships, and what the estimate of the unselected remainder needs of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.correlation.genotypes import StandardGenotypes

MAX_PEOPLE = 40_000
_N_PROBES = 128
_RIDGE = 1.0
_FIRST_DEGREE = 0.45
_VARIANTS_TO_TELL = 2000


class Remainder(NamedTuple):
    """What measures the unselected variants: a weight for each pair of people, and probes."""

    pair_weights: Floats
    probes: Floats


@dataclass(frozen=True)
class Kinship:
    """K = XXᵀ/p of standardised genotypes, and random polygenic traits with covariance K."""

    matrix: Floats
    probes: Floats
    n_variants: int

    @classmethod
    def from_genotypes(cls, genotypes: StandardGenotypes, rng: np.random.Generator) -> Kinship:
        n_people = genotypes.n_people
        check_people(n_people)
        n_variants = int(np.count_nonzero(genotypes.weight))
        share = 1 / max(1, n_variants)
        matrix = np.zeros((n_people, n_people), np.float32, order="F")
        probes = np.zeros((_N_PROBES, n_people), np.float32)
        for block in genotypes.blocks():
            matrix = blas.ssyrk(share, block.T, beta=1, c=matrix, lower=True, overwrite_c=True)
            probes += random_signs(rng, _N_PROBES, len(block)) @ block
        _mirror(matrix.T)
        return cls(matrix.T, probes * np.float32(np.sqrt(share)), n_variants)

    def related_share(self) -> float:
        """The share of people with a first-degree relative; 0 if too few variants can tell."""
        if self.n_variants < _VARIANTS_TO_TELL:
            return 0.0
        close = [
            np.count_nonzero(row > _FIRST_DEGREE * row[i]) > 1 for i, row in enumerate(self.matrix)
        ]
        return float(np.mean(close))

    def ridge_residual(self, people: Indices, values: Floats) -> Floats:
        """(K + I)⁻¹y, whose products with the genotypes are the ridge coefficients."""
        return lapack.spotrs(_factor(submatrix(self.matrix, people)), values, lower=True)[0]

    def remainder(self, groups: Indices, keep: bool) -> Remainder:
        """Weights K(K + I)⁻¹, which is K with population structure damped, and 0 within a group.

        They take the place of the matrix, unless it is to be kept.
        """
        factor = _factor(self.matrix.copy() if keep else self.matrix)
        weights = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
        _mirror(weights)
        for row, group in zip(weights, groups, strict=True):
            row[groups == group] = 0
        return Remainder(np.negative(weights, out=weights), self.probes)


def check_people(n_people: int) -> None:
    """Refuse a cohort whose relationship matrix would be too large."""
    if n_people > MAX_PEOPLE:
        raise InputError(
            f"The relationship matrix is limited to {MAX_PEOPLE:,} people; there are "
            f"{n_people:,}. Run a GWAS and use LDScoreRegression on its results, or turn off "
            "the remainder and ridge screening."
        )


def random_signs(rng: np.random.Generator, *shape: int) -> Floats:
    """Independent values of −1 and 1."""
    return (2 * rng.integers(2, size=shape, dtype=np.int8) - 1).astype(np.float32)


def submatrix(matrix: Floats, people: Indices) -> Floats:
    """The rows and columns of ``people``."""
    part = np.empty((len(people), len(people)), np.float32)
    _copy_square(matrix, people.astype(np.uint32), part)
    return part


def _factor(matrix: Floats) -> Floats:
    matrix[np.diag_indices_from(matrix)] += _RIDGE
    return lapack.spotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[0]


@kernel
def _copy_square(matrix: Floats, people: Indices, out: Floats) -> None:
    for row in range(len(people)):
        source, target = matrix[people[row]], out[row]
        for column in range(len(people)):
            target[column] = source[people[column]]


@kernel
def _mirror(matrix: Floats) -> None:
    """Copy the upper triangle to the lower, in strips that stay in the cache."""
    for start in range(0, len(matrix), 32):
        for row in range(start, len(matrix)):
            for column in range(start, min(start + 32, row)):
                matrix[row, column] = matrix[column, row]
