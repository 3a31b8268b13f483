"""One gene with its flanks, as the conditioning steps see and change it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.genes.gene import Gene, make_gene
from sklearn_gwas.genes.symmetric import Symmetric


@dataclass(frozen=True)
class Term:
    """Effects on the variants ``columns``, of covariance diag(variances) − lessᵀ·less."""

    columns: Indices
    variances: Floats
    less: Floats | None = None

    def through(self, cross: Floats) -> Floats:
        """The covariance of ``cross @ effects``."""
        spread = cross * np.sqrt(self.variances)
        covariance = spread @ spread.T
        if self.less is not None:
            removed = self.less @ cross.T
            covariance -= removed.T @ removed
        return covariance


@dataclass(frozen=True)
class Region:
    """The variants of a gene and its flanks. ``gene`` and ``flanks`` index ``z``.

    When the gene has no effect, its z-scores have the covariance ``inflation`` times their LD, plus
    the ``terms`` that conditioning has added. ``keys`` are the variants' rows in the panel, and
    ``facts`` has their frequency, standard error and position. ``is_closed`` says that no other
    variant is in LD with these. ``shared`` keeps work that neighbouring genes can use.
    """

    z: Floats
    ld: Symmetric
    gene: Indices
    flanks: Indices
    keys: Indices
    blocks: Indices
    facts: Floats
    n: float
    n_reference: float | None
    is_closed: bool = False
    sets: dict[str, Mask] = field(default_factory=dict)
    inflation: float = 1.0
    terms: tuple[Term, ...] = ()
    shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def spurious_r2(self) -> float:
        """The squared correlation that the panel shows, on average, for independent variants."""
        return 0.0 if self.n_reference is None else 1 / (self.n_reference - 1)

    @property
    def as_given(self) -> bool:
        """Whether to follow the published methods, with no allowance for errors in the LD."""
        return self.n_reference == math.inf

    @property
    def outside(self) -> Mask:
        """Which variants are in the flanks."""
        mask = np.zeros(len(self.z), bool)
        mask[self.flanks] = True
        return mask

    def around(self, ld: Symmetric, low: int, first: int, stop: int, high: int) -> Self:
        """The variants ``low`` to ``high``, of which ``first`` to ``stop`` are the gene."""
        span = slice(low, high)
        return replace(
            self,
            z=self.z[span],
            ld=ld.part(span),
            gene=np.arange(first, stop) - low,
            flanks=np.concatenate([np.arange(low, first), np.arange(stop, high)]) - low,
            keys=self.keys[span],
            blocks=self.blocks[span],
            facts=self.facts[span],
            is_closed=self.is_closed and high - low == len(self.z),
            sets={name: members[span] for name, members in self.sets.items()},
        )

    def find(self, keys: Indices) -> tuple[Indices, Mask]:
        """Where those of ``keys`` that the region has are, and which they are."""
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        present = self.keys[rows] == keys
        return rows[present], present

    def covariance(self, rows: Indices) -> Symmetric:
        """The null covariance of some of the gene's z-scores."""
        ld = self.ld
        if ld.is_factor and len(rows) > ld.values.shape[1]:
            # Every term lies in the span of the genomes, which here is the smaller space.
            core = self.inflation * np.eye(ld.values.shape[1])
            for term in self.terms:
                core += term.through(ld.values[term.columns].T)
            values, vectors = np.linalg.eigh(core)
            return Symmetric(ld.values[rows] @ (vectors * np.sqrt(values.clip(0))), is_factor=True)
        covariance = np.multiply(ld.between(rows, rows), self.inflation, dtype=float)
        for term in self.terms:
            covariance += term.through(ld.between(rows, term.columns))
        return Symmetric(covariance)

    def tested(self, rows: Indices) -> Gene:
        """Some of the gene's variants, as a test sees them."""
        eaf, se, positions = self.facts[rows].T
        return make_gene(
            self.z[rows],
            self.covariance(rows),
            ld_row=lambda j: self.ld.between(rows[[j]], rows)[0],
            eaf=eaf,
            se=se,
            positions=positions,
            n=self.n,
            n_reference=self.n_reference,
        )

    def with_term(self, term: Term) -> Self:
        """A copy with one more term in its covariance."""
        return replace(self, terms=(*self.terms, term))

    def without_effects(self, rows: Indices, effects: Floats) -> Self:
        """A copy whose z lacks these effects, and allows for the panel's error in their LD."""
        fitted = self.ld.operator.combine(rows, effects)
        noise = max(float(effects @ fitted[rows]), 0) * self.spurious_r2
        return replace(self, z=self.z - fitted, inflation=self.inflation + noise)

    @classmethod
    def from_arrays(
        cls, z: ArrayLike, ld: ArrayLike, gene: ArrayLike, n: float, n_reference: float | None
    ) -> Self:
        """A region in one LD block. ``gene`` is a mask or indices; the rest are the flanks."""
        scores, matrix = np.asarray(z, float), np.asarray(ld, float)
        size = scores.size
        if scores.ndim != 1 or matrix.shape != (size, size):
            raise InputError(f"z has shape {scores.shape}, which ld's {matrix.shape} must match.")
        if not np.isfinite(scores.sum() + matrix.sum()):
            raise InputError("z and ld must be finite.")
        check_number(n, "n")
        if n_reference is not None:
            check_number(n_reference, "n_reference", 1, ends="(]")
        inside = gene_mask(gene, size)
        rows, flanks = np.flatnonzero(inside), np.flatnonzero(~inside)
        keys, blocks = np.arange(size), np.zeros(size, int)
        facts = np.column_stack([np.full((size, 2), np.nan), keys])
        whole = Symmetric(matrix)
        return cls(scores, whole, rows, flanks, keys, blocks, facts, n, n_reference, is_closed=True)


def gene_mask(gene: ArrayLike, size: int) -> Mask:
    """The mask for a mask or indices of at least one among ``size`` variants."""
    inside = np.zeros(size, bool)
    try:
        inside[np.asarray(gene)] = True
    except IndexError as error:
        raise InputError(f"gene must be a mask or indices of the variants: {error}") from error
    if not inside.any():
        raise InputError("gene must hold at least one variant.")
    return inside
