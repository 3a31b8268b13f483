"""What a test sees of one gene."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.genes.lowrank import low_rank_root
from sklearn_gwas.genes.symmetric import Symmetric

_LARGEST_DENSE = 600


@dataclass(frozen=True)
class Gene:
    """The variants of one gene, or of one set in it, counted by their minor alleles if known.

    Attributes
    ----------
    z : array of shape (m,)
    covariance : array of shape (m, m)
        Of ``z`` when the gene has no effect. After conditioning its diagonal is not 1.
    maf, se : array of shape (m,) or None
        Minor allele frequencies, and standard errors up to a common factor. Both or neither.
    positions : array of shape (m,)
        Increasing.
    n : float or None
        The study's size.
    n_reference : float or None
        The genomes behind the LD: None if it is exact, infinity to take it as the peers do.
    """

    z: Floats
    null: Symmetric
    maf: Floats | None
    se: Floats | None
    positions: Floats
    n: float | None
    n_reference: float | None

    @cached_property
    def covariance(self) -> Floats:
        """The null covariance as a matrix; ``null`` may hold only its factor."""
        return self.null.matrix

    @cached_property
    def genotype_scale(self) -> Floats:
        """The weights of PCA and FLM: 1/se with a largest of 1, or equal without frequencies."""
        return np.ones(len(self.z)) if self.se is None else self.se.min() / self.se

    @cached_property
    def weights(self) -> Floats:
        """The weights of Burden, SKAT and SKAT-O: Beta(MAF; 1, 25)/se, with a largest of 1."""
        weights = self.genotype_scale * (1 if self.maf is None else (1 - self.maf) ** 24)
        return weights / weights.max()

    @property
    def panel_size(self) -> float | None:
        """The size of a panel whose sampling error the tests must allow for."""
        return None if self.n_reference == math.inf else self.n_reference

    @cached_property
    def score_axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues and eigenvectors of the covariance of ``weights * z``."""
        return self.axes(self.weights)

    @cached_property
    def genotype_axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues and eigenvectors of the covariance of ``genotype_scale * z``."""
        return self.score_axes if self.maf is None else self.axes(self.genotype_scale)

    def axes(self, weights: Floats) -> tuple[Floats, Floats]:
        """The positive eigenvalues, largest first, and eigenvectors for ``weights * z``."""
        weighted = self._thin.scaled(weights)
        matrix = weighted.values
        values, vectors = np.linalg.eigh(matrix.T @ matrix if weighted.is_factor else matrix)
        kept = np.flatnonzero(values > 1e-7 * values[-1])[::-1]
        values, vectors = values[kept], vectors[:, kept]
        return values, matrix @ (vectors / np.sqrt(values)) if weighted.is_factor else vectors

    @cached_property
    def _thin(self) -> Symmetric:
        size = len(self.z)
        if self.null.is_factor or size <= _LARGEST_DENSE:
            return self.null
        root = low_rank_root(self.null.values, np.arange(size), int(0.8 * size))
        return self.null if root is None else Symmetric(root, is_factor=True)


def make_gene(
    z: Floats,
    null: Symmetric,
    *,
    ld_row: Callable[[int], Floats],
    eaf: Floats,
    se: Floats,
    positions: Floats,
    n: float | None,
    n_reference: float | None,
) -> Gene:
    """Orient the variants to their minor alleles. NaN in ``eaf`` or ``se`` means unknown."""
    if not ((eaf > 0) & (eaf < 1)).all():
        return Gene(z, null, None, None, positions, n, n_reference)
    maf = np.minimum(eaf, 1 - eaf)
    if not ((se > 0) & np.isfinite(se)).all():
        se = 1 / np.sqrt(maf * (1 - maf))
    signs = np.sign(0.5 - eaf)
    for j in np.flatnonzero(signs == 0).tolist():
        # No allele is minor: take the one that goes with the rest.
        signs[j] = -1 if ld_row(j) @ (signs / se) < 0 else 1
    return Gene(z * signs, null.scaled(signs), maf, se, positions, n, n_reference)
