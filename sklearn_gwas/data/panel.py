"""The LD reference."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.blocks import (
    block_table,
    chromosome_edges,
    edges_from_intervals,
    weakest_edges,
)
from sklearn_gwas.data.genotype_source import scan_genotypes
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint
from sklearn_gwas.data.store import StoredSource, read_panel, write_panel
from sklearn_gwas.io.genotypes import open_genotypes
from sklearn_gwas.io.intervals import read_block_boundaries

_SMALLEST_MARGIN = 150


class LDPanel:
    """Linkage disequilibrium among variants in genome order, cut into blocks.

    Make one with :meth:`from_genotypes` or :meth:`open`. A panel never changes, and clones and
    pickles without its LD.

    Attributes
    ----------
    variants : DataFrame
        ``variant_id, chrom, pos, effect_allele, other_allele, eaf``. LD counts the effect allele.
    blocks : DataFrame
        ``chrom``, the positions ``start`` and ``end`` of the outermost variants, the rows
        ``first`` to ``stop`` (exclusive) of ``variants``, and ``n_variants``.
    n_samples : int or None
        The number of genomes; None for exact LD.
    in_sample : bool
        Whether the genomes are the study's own.
    """

    def __init__(
        self,
        source: LDSource,
        variants: pd.DataFrame,
        edges: Indices,
        *,
        n_samples: int | None,
        in_sample: bool = False,
    ) -> None:
        self.source, self.variants, self.edges = source, variants, edges
        self.blocks = block_table(variants, edges)
        self.n_samples, self.in_sample = n_samples, in_sample
        self.fingerprint = fingerprint(source.fingerprint, edges, n_samples, in_sample)
        self.margins = self._margins()

    @classmethod
    def from_genotypes(
        cls,
        path: FilePath,
        *,
        blocks: FilePath = "auto",
        keep: Iterable[str] | None = None,
        in_sample: bool = False,
        n_jobs: int | None = None,
    ) -> Self:
        """A panel that computes LD on demand. Missing calls count as the mean.

        Parameters
        ----------
        path : path
            A PLINK 1 ``.bed`` file or its prefix. Variants that do not vary are left out.
        blocks : "auto" or path
            Cut where LD is weakest, or at the boundaries in a BED file.
        keep : iterable of str, optional
            The IDs of the people to use.
        in_sample : bool
            These are the study's own people, so the LD needs no finite-panel correction.
        n_jobs : int, optional
            Cores to use.
        """
        genotypes = open_genotypes(path)
        people = np.arange(len(genotypes.people))
        if keep is not None:
            people = people[genotypes.people["person_id"].isin(list(keep))]
        if len(people) < 2:
            raise InputError(f"LD needs at least two people, and {len(people)} are left.")
        source, variants = scan_genotypes(genotypes, people, n_jobs)
        edges = find_edges(variants, source, blocks, n_jobs)
        return cls(source, variants, edges, n_samples=len(people), in_sample=in_sample)

    @classmethod
    def open(cls, path: FilePath) -> Self:
        """Open a saved panel. This runs no code from it and needs no write access."""
        source, variants, edges, samples = read_panel(Path(path).resolve())
        return cls(source, variants, edges, **samples)

    def save(
        self,
        path: FilePath,
        *,
        band: float = 0,
        overwrite: bool = False,
        n_jobs: int | None = None,
    ) -> "LDPanel":
        """Write the LD, but no genotypes, to a folder, and return the saved panel.

        A run that was killed resumes where it stopped.

        Parameters
        ----------
        path : path
            The folder.
        band : float
            Also keep the LD of all variants up to this many base pairs apart, which windows that
            cross blocks need. The blocks, and a margin around each boundary, are always kept.
        overwrite : bool
            Replace another panel at ``path``.
        n_jobs : int, optional
            Cores to use.
        """
        reach = self._reach(check_number(band, "band", ends="[)"))
        description = {
            "fingerprint": fingerprint(self.source.fingerprint, reach),
            "n_samples": self.n_samples,
            "in_sample": bool(self.in_sample),
            "edges": self.edges.tolist(),
        }
        folder = Path(path).resolve()
        write_panel(
            folder,
            self.source,
            self.variants,
            reach,
            description,
            overwrite=overwrite,
            n_jobs=n_jobs,
        )
        return self.open(folder)

    @property
    def path(self) -> Path | None:
        """The folder of a saved panel."""
        return self.source.folder if isinstance(self.source, StoredSource) else None

    def window(self, indices: Indices) -> LDWindow:
        """A handle, cheap to send to a worker, on the LD of these increasing rows."""
        indices = np.asarray(indices, np.int64)
        inside = len(indices) == 0 or 0 <= indices[0] <= indices[-1] < len(self.variants)
        if not inside or (np.diff(indices) <= 0).any():
            raise InputError("LD is read for increasing row numbers of panel.variants.")
        return self.source.window(indices)

    def ld(self, indices: Indices) -> Floats:
        """The correlation matrix of these increasing rows of ``variants``."""
        return self.window(indices).matrix(np.float64)

    def covered(self, indices: Indices, core: slice) -> slice:
        """The widest part of ``indices`` around ``indices[core]`` whose LD is all held.

        If the core's own LD is not all held, the part around its middle variant is returned.
        """
        reach = self.source.reach
        if reach is None or len(indices) == 0:
            return slice(0, len(indices))
        earliest = np.searchsorted(indices, reach[indices])
        low, high, _ = core.indices(len(indices))
        if high <= low or earliest[high - 1] > low:
            low = min((low + high) // 2, len(indices) - 1)
            high = low + 1
        lasts = np.arange(high - 1, np.searchsorted(earliest, low, side="right"))
        # The most even split first, then the most variants.
        left, right = low - earliest[lasts], lasts + 1 - high
        last = lasts[np.lexsort((left + right, np.minimum(left, right)))[-1]]
        return slice(int(earliest[last]), int(last) + 1)

    def _margins(self) -> Indices:
        """For each edge, the rows ``[low, high)`` around it whose LD links its two blocks."""
        sizes = np.diff(self.edges)
        inner = self.edges[1:-1]
        width = np.maximum(_SMALLEST_MARGIN, np.minimum(sizes[:-1], sizes[1:]) // 4)
        width[np.isin(inner, chromosome_edges(self.variants))] = 0
        low, high = inner - np.minimum(width, sizes[:-1]), inner + np.minimum(width, sizes[1:])
        if self.source.reach is not None:
            high = np.minimum(high, np.searchsorted(self.source.reach, inner, side="left"))
            low = np.where(high > inner, np.maximum(low, self.source.reach[high - 1]), inner)
            high = np.maximum(high, inner)
        end = self.edges[-1]
        return np.column_stack([np.r_[0, low, end], np.r_[0, high, end]])

    def _reach(self, band: float) -> Indices:
        reach = np.repeat(self.edges[:-1], np.diff(self.edges))
        for edge, (low, high) in zip(self.edges, self.margins, strict=True):
            reach[edge:high] = low
        if band:
            for a, b in pairwise(chromosome_edges(self.variants)):
                positions = self.variants["pos"].to_numpy()[a:b]
                reach[a:b] = np.minimum(
                    reach[a:b], a + np.searchsorted(positions, positions - band)
                )
        return reach if self.source.reach is None else np.maximum(reach, self.source.reach)

    def __sklearn_clone__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if self.path is None else (self.open, (self.path,))

    def __repr__(self) -> str:
        genomes = "exact LD" if self.n_samples is None else f"{self.n_samples:,} genomes"
        return f"LDPanel({len(self.variants):,} variants, {len(self.blocks):,} blocks, {genomes})"


def find_edges(
    variants: pd.DataFrame, source: LDSource, blocks: FilePath, n_jobs: int | None
) -> Indices:
    """The first row of each block, then the number of rows."""
    if blocks == "auto":
        return weakest_edges(variants, source, n_jobs)
    return edges_from_intervals(variants, read_block_boundaries(blocks))
