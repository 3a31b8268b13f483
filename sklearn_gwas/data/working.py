"""One block as the block-wise methods see it: LD that can be inverted, and z that fits it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.linalg import is_positive_definite
from sklearn_gwas.core.links import Links
from sklearn_gwas.data.cache import Arrays, Cache
from sklearn_gwas.data.ldscore import ld_scores
from sklearn_gwas.data.neighbours import Neighbours, fit_neighbours
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.source import LDWindow

# Larger panels and exact LD get the neighbours that this many genomes would give evidence for.
MOST_GENOMES = 5_000
ROUNDING = 1e-4


def finite_size(n_reference: float | None) -> float | None:
    """The number of genomes whose sampling noise needs correcting, if any."""
    return None if n_reference is None or math.isinf(n_reference) else float(n_reference)


def with_floor(ld: Floats, floor: float) -> Floats:
    """A correlation matrix near ``ld`` whose eigenvalues are about ``floor`` or more."""
    if is_positive_definite(ld, -floor):
        return ld
    if not is_positive_definite(ld, floor / 2):
        values, vectors = np.linalg.eigh(ld)
        root = vectors * np.sqrt(values.clip(0))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        ld = root @ root.T
    ld = ld * (1 - floor)
    np.fill_diagonal(ld, 1)
    return ld


@dataclass(frozen=True)
class PanelBlock:
    """All the variants of one block of a panel. It pickles without its LD."""

    index: int
    size: int
    window: LDWindow
    cache: Cache
    n_genomes: float | None

    @classmethod
    def of(cls, panel: LDPanel, index: int, n_reference: float | None) -> PanelBlock:
        first, stop = panel.edges[index : index + 2]
        return cls(
            index,
            int(stop - first),
            panel.source.window(np.arange(first, stop)),
            Cache(panel.path, panel.fingerprint, index),
            finite_size(n_reference),
        )

    @property
    def evidence(self) -> float:
        """The number of genomes that the sparse model of LD is fitted for."""
        return min(self.n_genomes or math.inf, MOST_GENOMES)

    def model(
        self, ld: Floats | None = None, save: bool = False
    ) -> tuple[Neighbours, Floats, Floats]:
        """The sparse model of LD, the LD scores of its residuals, and the variants' LD scores."""

        def compute() -> Arrays:
            matrix = self.window.matrix() if ld is None else ld
            model = fit_neighbours(matrix, self.evidence)
            scores = ld_scores(matrix, self.n_genomes)
            more = {"variance": model.variance, "reach": model.reach(matrix), "scores": scores}
            return model.links._asdict() | more

        *links, variance, reach, scores = self.cache.load(
            ("neighbours", 2, self.n_genomes), compute, save
        ).values()
        return Neighbours(Links(*links), variance), reach, scores

    def regularised_ld(self, floor: float, ld: Floats | None = None) -> Floats:
        """The sparse model's LD for a finite panel; otherwise the LD itself, with a floor."""
        if self.n_genomes is not None:
            return self.model(ld)[0].ld()
        return with_floor((self.window.matrix() if ld is None else ld).astype(float), floor)

    def working_ld(self) -> Floats:
        """The LD of methods that need no inverse of it. Do not change it."""
        return self.cache.load(
            ("working", self.n_genomes),
            lambda: {"ld": self.regularised_ld(ROUNDING).astype(np.float32)},
        )["ld"]


@dataclass(frozen=True)
class WorkingBlock:
    """A trait's usable variants in one block, on a scale where the noise has unit variance.

    ``rows`` are their places in ``data.variants`` and ``places`` those in the panel's block. Their
    z is held as strong ``effects`` and a ``residual``, both divided by ``scale``, so that it can be
    put together again with the very LD that a method works with. ``signs`` are those of z in the
    whole study, which all its pseudo-cohorts share.
    """

    source: PanelBlock
    rows: Indices
    places: Indices
    effects: Floats
    residual: Floats
    scale: Floats
    signs: Floats

    def z(self, ld_rows: Callable[[Indices], Floats]) -> Floats:
        """z under the LD whose rows, for places in the panel's block, ``ld_rows`` gives."""
        strong = np.flatnonzero(self.effects)
        if not len(strong):
            return self.residual
        return self.residual + (self.effects[strong] @ ld_rows(self.places[strong]))[self.places]
