"""The first step of a gene pipeline: find each gene's variants and flanks."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Indices, Mask
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.source import MatrixSource
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.genes.base import GeneStep
from sklearn_gwas.genes.builds import check_same_genome
from sklearn_gwas.genes.surroundings import GeneSurroundings, largest_window, uses_factor
from sklearn_gwas.io.genes import gene_table

VariantSets = str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
_CHROMOSOME = 2**40  # more than any position plus its flank


class GeneRegions(GeneStep):
    """Give each gene its variants, and the variants around it. Genes may overlap.

    Parameters
    ----------
    genes : DataFrame
        ``gene, chrom, start, end``, 1-based and inclusive, on the genome build of the LD panel.
        :func:`read_genes` makes one.
    flank : int, default=1_500_000
        Base pairs on each side, across LD blocks and other genes, that conditioning uses.
    padding : int, default=0
        Base pairs on each side that count as part of the gene.
    variant_sets : str, list or dict, optional
        Test sets of each gene's variants apart, and combine their p-values. A set is named by a
        0/1 column of ``data.annotations``; the name of a column of categories gives a set for
        each. A dict maps each set's name to the columns that it unites.

    Attributes
    ----------
    genes_ : DataFrame
        The genes, with ``n_variants``, ``n_flanking`` and ``ld_cut``, which marks a window that
        reaches past the LD that the panel holds.
    """

    def __init__(
        self,
        genes: pd.DataFrame,
        flank: int = 1_500_000,
        *,
        padding: int = 0,
        variant_sets: VariantSets = None,
    ) -> None:
        self.genes = genes
        self.flank = flank
        self.padding = padding
        self.variant_sets = variant_sets

    def check_parameters(self) -> None:
        """Refuse bad parameters before any data are read."""
        check_number(self.flank, "flank", 0, 1e10, "[]")
        check_number(self.padding, "padding", 0, 1e10, "[]")

    def fit(self, X: SummaryData, y: None = None) -> Self:
        """Check that the genes and the variants of ``X`` are on the same genome."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: SummaryData, y: None = None) -> GeneSurroundings:
        """Fit, and return the genes with their surroundings."""
        genes, positions = gene_table(self.genes), _positions(X)
        check_same_genome(genes, X.variants[["variant_id", "chrom"]].assign(pos=positions))
        surroundings = self._surround(genes, X)
        self.genes_ = surroundings.genes.copy()
        return surroundings

    def transform(self, X: SummaryData) -> GeneSurroundings:
        """The genes with their surroundings in ``X``."""
        check_is_fitted(self)
        return self._surround(self.genes_[["gene", "chrom", "start", "end"]], X)

    def _surround(self, genes: pd.DataFrame, data: SummaryData) -> GeneSurroundings:
        self.check_parameters()
        flank, padding = int(self.flank), int(self.padding)
        positions = _positions(data)
        keys, panel = data.variants["panel_index"].to_numpy(), data.panel.variants
        varies = ~panel["eaf"].isin([0, 1]).to_numpy()[keys] if "eaf" in panel else True
        rows = np.flatnonzero(data.usable & varies)
        codes, names = pd.factorize(data.variants["chrom"])
        sites = (codes * _CHROMOSOME + positions)[rows]
        origin = names.get_indexer(genes["chrom"]) * _CHROMOSOME
        start = origin + genes["start"].to_numpy().clip(max=_CHROMOSOME // 2) - padding
        stop = origin + genes["end"].to_numpy().clip(max=_CHROMOSOME // 2) + padding + 1
        spans = np.searchsorted(sites, np.column_stack([start - flank, start, stop, stop + flank]))
        n_variants, wanted = spans[:, 2] - spans[:, 1], spans[:, 3] - spans[:, 0]
        spans = _narrowed(spans, largest_window(data))
        cut = (spans[:, 3] - spans[:, 0] < wanted) | _past_stored_ld(data, keys[rows], spans)
        table = genes.assign(
            n_variants=n_variants,
            n_flanking=spans @ [-1, 1, -1, 1],
            ld_cut=cut & (n_variants > 0),
        )
        sets = {name: mask[rows] for name, mask in _sets(self.variant_sets, data).items()}
        return GeneSurroundings(data, table, rows, spans, sets, uses_factor(data))


def _positions(data: Any) -> Indices:
    if not isinstance(data, SummaryData):
        raise InputError(
            f"GeneRegions comes first and takes a SummaryData, not a {type(data).__name__}. Make "
            "one with SummaryData(sumstats, panel)."
        )
    if (positions := data.positions) is None:
        raise InputError(
            "Genes need the variants' positions. Give from_arrays a table of variants with chrom "
            "and pos."
        )
    return positions


def _narrowed(spans: Indices, most: int) -> Indices:
    """Windows of at most ``most`` variants, and empty ones for the genes that have more."""
    low, first, stop, high = spans.T
    spare = most - (stop - first)
    left = np.minimum(first - low, np.maximum(spare // 2, spare - (high - stop)))
    narrow = np.column_stack([first - left, first, stop, np.minimum(high, stop + spare - left)])
    return np.where(spare[:, None] < 0, first[:, None], narrow)


def _past_stored_ld(data: SummaryData, keys: Indices, spans: Indices) -> Mask:
    """Whether a gene's LD with some of its window is unknown. Between given blocks it is 0."""
    source = data.panel.source
    if source.reach is None or isinstance(source, MatrixSource) or not len(keys):
        return np.zeros(len(spans), bool)
    low, first, last, highest = keys[(spans - [0, 0, 1, 1]).clip(0, len(keys) - 1)].T
    return (source.reach[last] > low) | (source.reach[highest] > first)


def _sets(wanted: VariantSets, data: SummaryData) -> dict[str, Mask]:
    if wanted is None:
        return {}
    table = data.annotations
    if table is None:
        raise InputError("variant_sets needs annotations: SummaryData(..., annotations=...).")
    if not isinstance(wanted, str | Sequence | Mapping) or not len(wanted):
        raise InputError(f"variant_sets must name annotations; got {wanted!r}.")

    def columns(names: str | Sequence[str]) -> list[str]:
        found = []
        for name in [names] if isinstance(names, str) else names:
            own = [c for c in table.columns if c == name or c.startswith(f"{name}=")]
            if not own or not table[own].isin([0, 1]).all(axis=None):
                raise InputError(
                    f"variant_sets needs annotations of 0 and 1, and {name!r} is none. The "
                    f"annotations are {', '.join(table.columns[:20])}."
                )
            found += own
        return found

    groups = wanted if isinstance(wanted, Mapping) else {name: name for name in columns(wanted)}
    return {name: table[columns(parts)].to_numpy().any(axis=1) for name, parts in groups.items()}
