"""Describe selected variants: their loci, their neighbours and how tight their sets are."""

from itertools import pairwise

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.report import GENOME_WIDE_Z
from sklearn_gwas.data.summary import SummaryData

# The columns that name a variant in every table of results.
VARIANT_COLUMNS = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
LOCUS_GAP = 1_000_000
_BESIDE = 100_000
_SIMILAR_Z = 0.9
_CHROMOSOME = 1e10  # longer than any, so that one number places a variant


def _coordinates(table: pd.DataFrame, chromosomes: pd.Index) -> Floats:
    """NaN where a row has no position, or lies on another chromosome."""
    codes = chromosomes.get_indexer(table["chrom"])
    positions = table["pos"].to_numpy(float, na_value=np.nan)
    return np.where(codes >= 0, codes * _CHROMOSOME + positions, np.nan)


def _places(data: SummaryData, rows: Indices) -> Floats:
    """Without positions, blocks lie infinitely far apart and their variants in one spot."""
    table = data.variants.iloc[rows]
    if table["pos"].hasnans:
        return table["block"].to_numpy() * _CHROMOSOME
    return _coordinates(table, pd.Index(table["chrom"].unique()))


def number_loci(data: SummaryData, rows: Indices) -> Indices:
    """Locus numbers from 1 for increasing ``rows``. Loci are at least 1 Mb apart."""
    return np.cumsum(np.abs(np.diff(_places(data, rows), prepend=-np.inf)) >= LOCUS_GAP)


def significant(data: SummaryData) -> Mask:
    """What marginal testing finds: p < 5e-8."""
    return np.abs(data.z) > GENOME_WIDE_Z


def near_significant(data: SummaryData, rows: Indices) -> Mask:
    """Whether a variant with p < 5e-8 lies within 1 Mb."""
    places = _places(data, np.concatenate([rows, np.flatnonzero(significant(data))]))
    own, hits = places[: len(rows)], np.sort(places[len(rows) :])
    return np.searchsorted(hits, own - LOCUS_GAP, "right") < np.searchsorted(hits, own + LOCUS_GAP)


def beside_dropped(data: SummaryData, rows: Indices) -> pd.arrays.StringArray:
    """The strongest variant within 100 kb that no fit saw, if its |z| is at least 0.9 of the row's.

    That variant may be the causal one, for which the finding only stands in.
    """
    names = np.full(len(rows), None)
    own = data.variants.iloc[rows]
    needed = _SIMILAR_Z * np.abs(data.z[rows])
    tables = data.report.dropped, data.report.set_aside
    columns = ["variant_id", "chrom", "pos", "z"]
    lost = pd.concat([t.loc[t["z"].abs() >= needed.min(initial=np.inf), columns] for t in tables])
    chromosomes = pd.Index(own["chrom"].dropna().unique())
    places, here = _coordinates(lost, chromosomes), _coordinates(own, chromosomes)
    order = np.argsort(places)[: np.count_nonzero(~np.isnan(places))]
    places, lost = places[order], lost.iloc[order]
    sizes = lost["z"].abs().to_numpy()
    label = lost["variant_id"].fillna(lost["chrom"].astype(str) + ":" + lost["pos"].astype(str))
    low, high = np.searchsorted(places, [here - _BESIDE, here + _BESIDE + 1])
    for k in np.flatnonzero(high > low):
        best = low[k] + sizes[low[k] : high[k]].argmax()
        if sizes[best] >= needed[k]:
            names[k] = label.iloc[best]
    return pd.array(names, dtype="string")


def purities(data: SummaryData, rows: Indices, sets: Indices) -> Floats:
    """For each of the increasing ``rows``, the smallest r² between two variants of its set."""
    sets = pd.factorize(sets)[0]
    smallest = np.ones(len(rows))
    shared = np.flatnonzero(np.bincount(sets)[sets] > 1)
    index = data.variants["panel_index"].to_numpy()[rows[shared]]
    last = np.zeros(len(rows), np.int64)
    last[sets[shared]] = np.arange(len(shared))
    # Sets that interleave are read together.
    ends = np.flatnonzero(np.maximum.accumulate(last[sets[shared]]) == np.arange(len(shared))) + 1
    for a, b in pairwise([0, *ends.tolist()]):
        labels, ld = sets[shared[a:b]], data.panel.window(index[a:b]).matrix()
        lowest = np.min(ld * ld, axis=1, where=labels == labels[:, None], initial=1)
        np.minimum.at(smallest, labels, lowest)
    return smallest[sets]
