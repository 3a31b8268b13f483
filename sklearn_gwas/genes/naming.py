"""Name loci and sets of variants by their genes."""

import numpy as np
import pandas as pd

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import normalise_chrom, series_numbers
from sklearn_gwas.io.genes import gene_table


def nearest_genes(variants: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """The nearest gene of each row. Among genes that hold the position, the shortest is taken.

    Parameters
    ----------
    variants : DataFrame
        With ``chrom`` and ``pos``, on the build of ``genes``.
    genes : DataFrame
        As `read_genes` returns.

    Returns
    -------
    DataFrame
        ``nearest_gene`` and ``gene_distance`` (base pairs; 0 inside the gene), indexed like
        ``variants``. Both are missing where the chromosome has no gene.
    """
    _require(variants, "variants", ["chrom", "pos"])
    genes = gene_table(genes)
    genes = genes.iloc[np.argsort((genes["end"] - genes["start"]).to_numpy(), kind="stable")]
    chroms = normalise_chrom(variants["chrom"]).fillna("").to_numpy()
    positions = series_numbers(variants["pos"])
    names, distances = np.full(len(variants), None), np.full(len(variants), np.nan)
    for chrom, local in genes.groupby("chrom"):
        rows = np.flatnonzero((chroms == chrom) & ~np.isnan(positions))
        rows = rows[np.argsort(positions[rows])]
        start, end = local["start"].to_numpy(), local["end"].to_numpy()
        best = _nearest(positions[rows], start, end)
        names[rows] = local["gene"].to_numpy()[best]
        distances[rows] = np.maximum(start[best] - positions[rows], positions[rows] - end[best])
    return pd.DataFrame(
        {
            "nearest_gene": pd.array(names, dtype="string"),
            "gene_distance": pd.array(distances.clip(0), dtype="Int64"),
        },
        index=variants.index,
    )


def _nearest(positions: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For increasing positions, the index of the nearest interval; of those around, the first."""
    by_start, by_end = np.argsort(start, kind="stable"), np.argsort(end, kind="stable")
    after = by_start[np.minimum(np.searchsorted(start[by_start], positions), len(start) - 1)]
    before = by_end[np.maximum(np.searchsorted(end[by_end], positions) - 1, 0)]
    closer = np.abs(start[after] - positions) < np.abs(positions - end[before])
    best = np.where(closer, after, before)
    lows, highs = np.searchsorted(positions, start), np.searchsorted(positions, end, "right")
    for gene in np.flatnonzero(highs > lows)[::-1]:
        best[lows[gene] : highs[gene]] = gene
    return best


def link_sets(sets: pd.DataFrame, links: pd.DataFrame, *, by: str = "set") -> pd.DataFrame:
    """Score the genes that the variants of each set are linked to.

    A gene's score is the mean of its links' scores over the set's variants, weighted by ``pip``
    where that column exists. A variant without a link counts as 0.

    Parameters
    ----------
    sets : DataFrame
        With ``variant_id`` and the column ``by``, as ``select()`` returns.
    links : DataFrame
        ``variant_id, gene, score``, as `read_variant_genes` returns.
    by : str
        The column that names each variant's set, group or locus.

    Returns
    -------
    DataFrame
        ``by``, ``gene``, ``score`` and ``n_variants`` (those linked), each set's best gene first.
    """
    _require(sets, "sets", [by, "variant_id"])
    _require(links, "links", ["variant_id", "gene", "score"])
    weight = sets["pip"] if "pip" in sets else pd.Series(1.0, sets.index)
    members = sets[[by, "variant_id"]].assign(
        share=weight / weight.groupby(sets[by]).transform("sum")
    )
    links = links[links["variant_id"].isin(members["variant_id"])]
    strongest = links.groupby(["variant_id", "gene"], as_index=False)["score"].max()
    pairs = members.astype({"variant_id": str}).merge(strongest.astype({"variant_id": str}))
    scores = (
        pairs.assign(score=pairs["score"] * pairs["share"])
        .groupby([by, "gene"], as_index=False)
        .agg(score=("score", "sum"), n_variants=("variant_id", "size"))
    )
    return scores.sort_values([by, "score"], ascending=[True, False], ignore_index=True)


def _require(table: pd.DataFrame, name: str, columns: list[str]) -> None:
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        raise InputError(f"{name} must be a DataFrame with the columns {', '.join(columns)}.")
