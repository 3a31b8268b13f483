"""Cut a genome into LD blocks, from a file of boundaries or where LD is weakest."""

import warnings
from itertools import pairwise
from os import PathLike

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices, Mask
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.source import LDSource, LDWindow
from sklearn_gwas.io.intervals import read_block_boundaries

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


def find_edges(
    variants: pd.DataFrame,
    source: LDSource,
    blocks: FilePath,
    n_jobs: int | None,
    size: int | None = None,
) -> Indices:
    """The first row of each block, then the number of rows.

    A file's blocks are kept. What it does not cover, and any block that is wider than the LD that
    ``source`` holds, is cut as with ``"auto"``: into blocks of about ``size`` variants, by default
    as many as suit their density.
    """
    if not isinstance(blocks, str | PathLike):
        raise InputError(f'blocks must be "auto" or the path of a BED file; got {blocks!r}.')
    edges, listed = chromosome_edges(variants), np.zeros(len(variants), bool)
    if blocks != "auto":
        edges, listed = _listed_edges(variants, read_block_boundaries(blocks))
    if source.reach is not None:
        asked = edges
        # No LD crosses the start of a separate matrix.
        edges = np.union1d(edges, np.flatnonzero(source.reach == np.arange(len(variants))))
        if wide := np.sum(listed[asked[:-1]] & (source.reach[asked[1:] - 1] > asked[:-1])):
            warnings.warn(
                f"{wide:,} blocks of {blocks} are wider than the LD at hand, and are cut to fit.",
                DataWarning,
                stacklevel=3,
            )
    shortest = _shortest_block(variants) if size is None else max(size // 2, 1)
    return _cut_where_weakest(shortest, variants, source, edges, listed, n_jobs)


def _listed_edges(variants: pd.DataFrame, intervals: pd.DataFrame) -> tuple[Indices, Mask]:
    """A cut at every boundary, and which variants are in an interval (``start <= pos < end``)."""
    edges = chromosome_edges(variants)
    cuts, listed = [edges], np.zeros(len(variants), bool)
    for first, stop in pairwise(edges):
        own = intervals.loc[intervals["chrom"] == variants["chrom"].iloc[first], ["start", "end"]]
        bounds = first + np.searchsorted(variants["pos"].to_numpy()[first:stop], own.to_numpy())
        cuts.append(bounds.ravel())
        for a, b in bounds:
            listed[a:b] = True
    if not listed.any():
        raise InputError(
            "The blocks in the file hold none of the panel's variants, which are on chromosomes "
            f"{', '.join(variants['chrom'].unique()[:5])}. Check the file and its genome build."
        )
    return np.unique(np.concatenate(cuts)), listed


def _shortest_block(variants: pd.DataFrame) -> int:
    """A number of variants that suits their density."""
    positions = variants["pos"].to_numpy()
    density = [
        np.searchsorted(positions[a:b], positions[a:b] + _SHORTEST_BLOCK_BP) - np.arange(b - a)
        for a, b in pairwise(chromosome_edges(variants))
    ]
    return int(np.clip(np.median(np.concatenate(density)), *_SHORTEST_BLOCK_VARIANTS))


def _cut_where_weakest(
    shortest: int,
    variants: pd.DataFrame,
    source: LDSource,
    edges: Indices,
    listed: Mask,
    n_jobs: int | None,
) -> Indices:
    """Add to ``edges`` the cuts that sever the least r⁴."""
    longest = int(_LONGEST_TO_SHORTEST * shortest)
    reach = np.zeros(len(variants), np.int64) if source.reach is None else source.reach
    to_cut = [
        (a, b)
        for a, b in pairwise(edges)
        if (b - a > longest and not listed[a]) or reach[b - 1] > a
    ]
    spans = [
        (start, min(start + 2 * shortest, b)) for a, b in to_cut for start in range(a, b, shortest)
    ]
    rough = source.rough()
    tasks = ((rough.window(np.arange(*span)), shortest) for span in spans)
    changes = run_blocks(
        _severed_changes,
        tasks,
        n_jobs=n_jobs,
        description="Finding blocks",
        total=len(spans),
        variants_on_disk=source.on_disk(len(variants)),
    )
    change = np.zeros(len(variants) + 1)
    for (start, stop), part in zip(spans, changes, strict=True):
        change[start : stop + 1] += part
    cuts = [edges]
    for a, b in to_cut:
        severed = np.concatenate([[0], np.cumsum(change[a + 1 : b + 1])])
        stops = np.arange(1, b - a + 1)
        earliest, latest = np.maximum(stops - longest, 0), stops - shortest
        held = reach[a:b] - a
        if (held > earliest).any():  # a narrow band of LD: blocks shrink to fit inside it
            earliest = np.maximum(earliest, held)
            latest = np.maximum(latest, (earliest + stops - 1) // 2)
        # A small toll on each cut settles ties, which rounding would otherwise decide.
        cuts.append(a + _cheapest_cuts(np.round(severed * 1000) + 1, earliest, latest))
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
def _cheapest_cuts(cost: Floats, earliest: Indices, latest: Indices) -> Indices:
    """The block that ends with row ``i`` may start from ``earliest[i]`` to ``latest[i]``."""
    p = len(earliest)
    best = np.zeros(p + 1)
    previous = np.zeros(p + 1, np.int64)
    queue = np.zeros(p + 1, np.int64)  # the starts that may yet be the cheapest, cheapest first
    head = tail = offered = 0
    for i in range(p):
        while offered <= latest[i]:
            while tail > head and best[queue[tail - 1]] > best[offered]:
                tail -= 1
            queue[tail] = offered
            tail, offered = tail + 1, offered + 1
        while head < tail and queue[head] < earliest[i]:
            head += 1
        best[i + 1] = best[queue[head]] + cost[i + 1] if head < tail else np.inf
        previous[i + 1] = queue[head]
    count, stop = 0, p
    while stop > 0:
        queue[count] = stop
        count, stop = count + 1, previous[stop]
    return queue[:count]
