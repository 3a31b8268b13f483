"""The LD reference."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.blocks import MAX_BLOCK_SIZE, block_table, chromosome_edges, find_edges
from sklearn_gwas.data.genotype_source import scan_genotypes
from sklearn_gwas.data.imported import ImportedSource
from sklearn_gwas.data.populations import Populations, choose_people, find_populations
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint
from sklearn_gwas.data.store import StoredSource, read_panel
from sklearn_gwas.data.store_writer import write_panel
from sklearn_gwas.io.filesets import FileSet
from sklearn_gwas.io.genotypes import open_genotypes
from sklearn_gwas.io.knockoff_files import ImportedKnockoffs
from sklearn_gwas.io.ld_files import open_matrices

__all__ = ["LDPanel", "find_edges"]

MAX_WINDOW_SIZE = 3 * MAX_BLOCK_SIZE // 2
_SMALLEST_MARGIN, _USUAL_REACH = 150, 480


class LDPanel:
    """Linkage disequilibrium among variants in genome order, cut into blocks.

    Make one with :meth:`from_genotypes`, :meth:`from_matrix` or :meth:`open`. A panel never
    changes, and clones and pickles without its LD.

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
    populations : Populations or None
        The groups of different ancestry that the panel pools, if it does.
    """

    def __init__(
        self,
        source: LDSource,
        variants: pd.DataFrame,
        edges: Indices,
        *,
        n_samples: int | None,
        in_sample: bool = False,
        populations: Populations | None = None,
    ) -> None:
        self.source, self.variants, self.edges = source, variants, edges
        self.blocks = block_table(variants, edges)
        self.n_samples, self.in_sample, self.populations = n_samples, in_sample, populations
        self.fingerprint = fingerprint(source.fingerprint, edges, n_samples, in_sample)
        self.margins = self._margins()

    @classmethod
    def from_genotypes(
        cls,
        path: FileSet,
        *,
        blocks: FilePath = "auto",
        keep: FilePath | Iterable[Any] | None = None,
        population: str | Iterable[str] | None = None,
        samples: FilePath | None = None,
        covariates: Any = None,
        min_maf: float = 0,
        max_missing: float = 0.2,
        in_sample: bool = False,
        n_jobs: int | None = None,
    ) -> Self:
        """A panel that computes LD on demand.

        Missing calls count as the mean, and variants that do not vary are left out.

        Parameters
        ----------
        path : path or list of paths
            PLINK 1, PLINK 2, VCF, BCF or BGEN genotypes: a file or its prefix. Several sets, such
            as one for each chromosome, are a list, a folder, or a pattern with ``*``.
        blocks : "auto" or path, default="auto"
            Cut where LD is weakest, or at the boundaries in a BED file.
        keep : path or iterable of str, optional
            The IDs of the people to use.
        population : str or list of str, optional
            Use the people with this label, such as ``"EUR"``. ``"all"`` says that a pool of
            ancestries is meant.
        samples : path, optional
            A table of IDs and populations, if the genotypes' own sample file has none.
        covariates : path, DataFrame or array, optional
            Projected out of the genotypes. People who lack one are left out.
        min_maf : float, default=0
            Leave out variants with a lower minor allele frequency among the people used.
        max_missing : float, default=0.2
            Leave out variants that lack a larger share of their calls.
        in_sample : bool, default=False
            These are the study's own people, so the LD needs no finite-panel correction.
        n_jobs : int, optional
            Cores to use.
        """
        check_number(min_maf, "min_maf", 0, 0.5, "[]")
        check_number(max_missing, "max_missing", 0, 1, "[]")
        check_choice(in_sample, "in_sample", (False, True))
        genotypes = open_genotypes(path)
        people, labels, basis = choose_people(genotypes, keep, population, samples, covariates)
        source, variants = scan_genotypes(
            genotypes, people, n_jobs, basis=basis, min_maf=min_maf, max_missing=max_missing
        )
        edges = find_edges(variants, source, blocks, n_jobs)
        meant = population is not None or covariates is not None
        pooled = None if in_sample else find_populations(source.everything, variants, labels, meant)
        return cls(
            source, variants, edges, n_samples=len(people), in_sample=in_sample, populations=pooled
        )

    @classmethod
    def from_matrix(
        cls,
        path: FileSet,
        *,
        n_samples: int | None = None,
        in_sample: bool = False,
        variants: FilePath | pd.DataFrame | None = None,
        alleles_as_listed: bool = False,
        blocks: FilePath = "auto",
        min_maf: float = 0,
        n_jobs: int | None = None,
    ) -> Self:
        """A panel of LD that another program computed, read from its files on demand.

        Parameters
        ----------
        path : path or list of paths
            PLINK's ``.ld``, ``.vcor`` or ``.vcor1`` files, PolyFun's ``.npz``, a PRS-CS or
            CIT-Lasso panel, or a bare text or ``.npy`` matrix: files, a folder or a pattern.
        n_samples : int, optional
            The number of genomes behind the LD. Needed unless ``in_sample``.
        in_sample : bool, default=False
            The LD is that of the study's own people.
        variants : path or DataFrame, optional
            The matrix's rows, if no file beside it lists them: a ``.bim`` or ``.pvar`` file, or a
            table with ``variant_id, chrom, pos, effect_allele, other_allele``.
        alleles_as_listed : bool, default=False
            Vouch that a PLINK matrix counts allele 1 of the ``.bim`` file, or ALT, where no log
            shows it. By default PLINK does not.
        blocks : "auto" or path, default="auto"
            A published panel's own blocks, or else cuts where LD is weakest; or a BED file.
        min_maf : float, default=0
            Leave out variants that the files show to be rarer.
        n_jobs : int, optional
            Cores to use.
        """
        check_number(min_maf, "min_maf", 0, 0.5, "[]")
        check_choice(in_sample, "in_sample", (False, True))
        if n_samples is not None:
            n_samples = check_count(n_samples, "n_samples", low=2)
        elif not in_sample:
            raise InputError(
                "An LD matrix does not say how many genomes it is from, and the error rates depend "
                "on that. Give the number (n_samples=, --n-samples), or say that they are the "
                "study's own people (in_sample=True, --in-sample)."
            )
        source = ImportedSource(open_matrices(path, variants, alleles_as_listed, min_maf))
        edges = source.own_edges if blocks == "auto" else None
        if edges is None:
            edges = find_edges(source.variants, source, blocks, n_jobs)
        source.keep_knockoffs_of(edges)
        return cls(source, source.variants, edges, n_samples=n_samples, in_sample=in_sample)

    @classmethod
    def open(cls, path: FilePath) -> Self:
        """Open a saved panel. This runs no code from it and needs no write access."""
        source, variants, manifest = read_panel(Path(path).expanduser().resolve())
        return cls(
            source,
            variants,
            np.array(manifest["edges"], np.int64),
            n_samples=manifest["n_samples"],
            in_sample=manifest["in_sample"],
            populations=manifest["populations"] and Populations(**manifest["populations"]),
        )

    def save(
        self,
        path: FilePath,
        *,
        band: float = 0,
        overwrite: bool = False,
        n_jobs: int | None = None,
    ) -> LDPanel:
        """Write the LD, but no genotypes, to a folder, and return the saved panel.

        A run that was killed resumes where it stopped, and a damaged copy is mended.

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
        _check_width(int(np.max(self.edges[1:] - reach[self.edges[:-1]])), "Use a narrower band.")
        unchanged = self.path is not None and (reach == self.source.reach).all()
        own = self.source.fingerprint
        description = {
            "fingerprint": own if unchanged else fingerprint(own, reach),
            "n_samples": None if self.n_samples is None else int(self.n_samples),
            "in_sample": bool(self.in_sample),
            "edges": self.edges.tolist(),
            "populations": self.populations and asdict(self.populations),
            "knockoffs": [(block, k.n_knockoffs) for block, k in self.source.knockoffs.items()],
        }
        folder = Path(path).expanduser().resolve()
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
        rows = np.asarray(indices)
        whole = rows.ndim == 1 and (rows.dtype.kind in "iu" or len(rows) == 0)
        inside = whole and (len(rows) == 0 or 0 <= rows[0] <= rows[-1] < self.edges[-1])
        if not inside or (rows[1:] <= rows[:-1]).any():
            raise InputError("LD is read for increasing row numbers of panel.variants.")
        return self.source.window(rows.astype(np.int64))

    def ld(self, indices: Indices) -> Floats:
        """The correlation matrix of these increasing rows of ``variants``.

        A pair whose LD a saved or imported panel does not hold is 0: see :meth:`covered`.
        """
        window = self.window(indices)
        _check_width(len(indices), "Ask for fewer at a time.")
        return window.matrix(np.float64)

    def imported_knockoffs(self, block: int) -> ImportedKnockoffs | None:
        """A handle on the knockoff matrices that came with a block's LD, if any did."""
        return self.source.knockoffs.get(block)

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
        """For each edge, the rows ``[low, high)`` around it whose LD links its two sides."""
        sizes = np.diff(self.edges)
        inner = self.edges[1:-1]
        width = np.maximum(_SMALLEST_MARGIN, np.minimum(sizes[:-1], sizes[1:]) // 4)
        # LD reaches as far around small blocks as around large ones.
        width = np.maximum(width, _USUAL_REACH - (sizes[:-1] + sizes[1:]) // 2)
        ends = chromosome_edges(self.variants)
        low = np.maximum(inner - width, ends[np.searchsorted(ends, inner, side="right") - 1])
        high = np.minimum(inner + width, ends[np.searchsorted(ends, inner)])
        high = np.where(low < inner, high, inner)
        if self.source.reach is not None:
            high = np.minimum(high, np.searchsorted(self.source.reach, inner, side="left"))
            low = np.where(high > inner, np.maximum(low, self.source.reach[high - 1]), inner)
            high = np.maximum(high, inner)
        end = self.edges[-1]
        return np.column_stack([np.r_[0, low, end], np.r_[0, high, end]])

    def _reach(self, band: float) -> Indices:
        reach = np.repeat(self.edges[:-1], np.diff(self.edges))
        for edge, (low, high) in zip(self.edges, self.margins, strict=True):
            reach[edge:high] = np.minimum(reach[edge:high], low)
        reach = np.minimum.accumulate(reach[::-1])[::-1].copy()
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
        if self.path is None:
            return super().__reduce_ex__(protocol)
        return _open_again, (self.path, self.fingerprint)

    def __repr__(self) -> str:
        genomes = "exact LD" if self.n_samples is None else f"{self.n_samples:,} genomes"
        return f"LDPanel({len(self.variants):,} variants, {len(self.blocks):,} blocks, {genomes})"


def _check_width(size: int, remedy: str) -> None:
    if size > MAX_WINDOW_SIZE:
        raise InputError(
            f"This needs the LD of {size:,} variants at once; the limit is {MAX_WINDOW_SIZE:,}. "
            + remedy
        )


def _open_again(path: Path, expected: str) -> LDPanel:
    panel = LDPanel.open(path)
    if panel.fingerprint != expected:
        raise InputError(f"{path} now holds another panel than the one that was pickled.")
    return panel
