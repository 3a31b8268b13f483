"""The sliding windows that a genome is fine-mapped in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.data.summary import SummaryData


@dataclass(frozen=True)
class Window:
    """The rows of the data that are fitted together, and the ``core`` whose results are kept.

    A window is ``truncated`` where the panel does not hold all the LD that it should span.
    """

    rows: range
    core: range
    truncated: bool = False


def sliding_windows(data: SummaryData, width: int, step: int) -> list[Window]:
    """Windows whose cores hold each variant once."""
    return [part for window in _planned(data, width, step) for part in _held(data, window)]


def _planned(data: SummaryData, width: int, step: int) -> Iterator[Window]:
    everything = range(len(data.z))
    if data.is_region:
        yield Window(everything, everything)
    elif data.positions is None:
        for first, stop in pairwise(data.block_edges):
            yield Window(range(first, stop), range(first, stop))
    else:
        for first, stop in pairwise(chromosome_edges(data.variants)):
            yield from _along(np.asarray(data.positions[first:stop]) - 1, first, width, step)


def _along(positions: Indices, first: int, width: int, step: int) -> Iterator[Window]:
    flank = (width - step) // 2
    starts = np.unique(positions // step) * step
    bounds = starts[:, None] + [-flank, 0, step, step + flank]
    for low, core_low, core_high, high in (first + np.searchsorted(positions, bounds)).tolist():
        yield Window(range(low, high), range(core_low, core_high))


def _held(data: SummaryData, window: Window) -> Iterator[Window]:
    """Cut a window to the LD that is held, and split its core at a block edge if need be."""
    rows, core = window.rows, window.core
    if not core:
        return
    inside = slice(core.start - rows.start, core.stop - rows.start)
    held = rows[data.covered(np.arange(rows.start, rows.stop), inside)]
    if core[0] in held and core[-1] in held:
        yield Window(held, core, held != rows)
        return
    edges = [edge for edge in data.block_edges.tolist() if core.start < edge < core.stop]
    for low, high in pairwise([core.start, *(edges or [core[len(core) // 2]]), core.stop]):
        yield from _held(data, Window(rows, range(low, high)))
