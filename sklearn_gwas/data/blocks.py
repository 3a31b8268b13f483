"""Cut a genome into LD blocks, from a file of boundaries or where LD is weakest."""

from itertools import pairwise

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.source import LDSource, LDWindow

MAX_BLOCK_SIZE = 20_000
_SHORTEST_BLOCK_BP = 400_000
_SHORTEST_BLOCK_VARIANTS = (150, 1_500)
_LONGEST_TO_SHORTEST = 2.5


def chromosome_edges(variants: pd.DataFrame) -> Indices:
    """The first row of each chromosome, then the number of rows."""
    codes, _ = pd.factorize(variants["chrom"])
    return np.concatenate([[0], np.flatnonzero(np.diff(codes)) + 1, [len(codes)]])


def block_table(variants: pd.DataFrame, edges: Indices) -> pd.DataFrame:
    """One row a block: ``chrom``, positions ``start`` to ``end``, rows ``first`` to ``stop``."""
    first, stop = edges[:-1], edges[1:]
    largest = int(np.max(stop - first))
    if largest > MAX_BLOCK_SIZE:
        raise InputError(
            f"An LD block has {largest:,} variants; the limit is {MAX_BLOCK_SIZE:,}. "
            'Use smaller blocks, such as blocks="auto", or leave out rare variants.'
        )
    return pd.DataFrame(
        {
            "chrom": variants["chrom"].array.take(first),
            "start": variants["pos"].array.take(first),
            "end": variants["pos"].array.take(stop - 1),
            "first": first,
            "stop": stop,
            "n_variants": stop - first,
        }
    )


def edges_from_intervals(variants: pd.DataFrame, intervals: pd.DataFrame) -> Indices:
    """Cut at every boundary (``start <= pos < end``): each gap is a block of its own."""
    edges = chromosome_edges(variants)
    cuts, covered = [edges], False
    for first, stop in pairwise(edges):
        own = intervals[intervals["chrom"] == variants["chrom"].iloc[first]]
        bounds = own[["start", "end"]].to_numpy(float).ravel()
        positions = variants["pos"].to_numpy()[first:stop]
        cuts.append(first + np.searchsorted(positions, bounds[~np.isnan(bounds)]))
        covered |= len(own) > 0
    if not covered:
        raise InputError(
            "The block file names none of the panel's chromosomes "
            f"({', '.join(variants['chrom'].unique()[:5])})."
        )
    return np.unique(np.concatenate(cuts))


def weakest_edges(variants: pd.DataFrame, source: LDSource, n_jobs: int | None) -> Indices:
    """The cuts that sever the least r⁴, for block sizes that suit the density of variants."""
    edges = chromosome_edges(variants)
    positions = variants["pos"].to_numpy()
    ahead = np.searchsorted
    density = np.concatenate(
        [
            ahead(positions[a:b], positions[a:b] + _SHORTEST_BLOCK_BP) - np.arange(b - a)
            for a, b in pairwise(edges)
        ]
    )
    shortest = int(np.clip(np.median(density), *_SHORTEST_BLOCK_VARIANTS))
    longest = int(_LONGEST_TO_SHORTEST * shortest)
    long_chromosomes = [(a, b) for a, b in pairwise(edges) if b - a > longest]
    spans = [
        (start, min(start + 2 * shortest, b))
        for a, b in long_chromosomes
        for start in range(a, b, shortest)
    ]
    tasks = ((source.window(np.arange(*span)), shortest) for span in spans)
    changes = run_blocks(
        _severed_changes, tasks, n_jobs=n_jobs, description="Finding blocks", total=len(spans)
    )
    change = np.zeros(len(variants) + 1)
    for (start, stop), part in zip(spans, changes, strict=True):
        change[start : stop + 1] += part
    cuts = [edges]
    for a, b in long_chromosomes:
        severed = np.concatenate([[0], np.cumsum(change[a + 1 : b + 1])])
        # A small toll on each cut settles ties, which rounding would otherwise decide.
        cuts.append(a + _cheapest_cuts(np.round(severed, 3) + 1e-3, shortest, longest))
    return np.unique(np.concatenate(cuts))


def _severed_changes(task: tuple[LDWindow, int]) -> Floats:
    window, width = task
    return _pair_changes(window.matrix(), width)


@kernel
def _pair_changes(ld: Floats, width: int) -> Floats:
    """How the r⁴ that a cut severs changes as it moves on, from pairs in the first rows."""
    p = len(ld)
    change = np.zeros(p + 1)
    for i in range(min(width, p)):
        row, after = ld[i, i + 1 : i + 1 + width], change[i + 2 :]
        total = 0.0
        for k in range(len(row)):
            square = row[k] * row[k]
            total += square * square
            after[k] -= square * square
        change[i + 1] += total
    return change


@kernel
def _cheapest_cuts(cost: Floats, shortest: int, longest: int) -> Indices:
    p = len(cost) - 1
    best = np.zeros(p + 1)
    previous = np.zeros(p + 1, np.int64)
    for stop in range(1, p + 1):
        lowest = np.inf
        for first in range(max(0, stop - longest), stop - shortest + 1):
            if best[first] < lowest - 1e-6:
                lowest = best[first]
                previous[stop] = first
        best[stop] = lowest + cost[stop]
    cuts = np.zeros(p // shortest + 1, np.int64)
    count, stop = 0, p
    while stop > 0:
        cuts[count] = stop
        count, stop = count + 1, previous[stop]
    return cuts[:count]
