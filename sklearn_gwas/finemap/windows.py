"""The sliding windows that a genome is fine-mapped in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.data.summary import SummaryData

_FRINGE = 200  # variants
_WIDEST_LOCUS = 10_000_000  # a wider region holds more signals than one fit has effects


@dataclass(frozen=True)
class Window:
    """The rows of the data that are fitted together, and the ``core`` whose results are kept.

    A window is ``truncated`` where the panel does not hold all the LD that it should span. It may
    then have a fringe, whose LD is held with the nearest variants only. Each of the ``bridges`` is
    four rows ``(a, b, c, d)``: ``a:b`` and ``c:d`` are linked only through ``b:c``.
    """

    rows: range
    core: range
    truncated: bool = False
    bridges: tuple[tuple[int, int, int, int], ...] = ()


def sliding_windows(data: SummaryData, width: int, step: int) -> list[Window]:
    """Windows whose cores hold each variant once."""
    return [part for window in _planned(data, width, step) for part in _held(data, window)]


def _planned(data: SummaryData, width: int, step: int) -> Iterator[Window]:
    everything = range(len(data.z))
    positions, reach = data.positions, data.panel.source.reach
    one_matrix = reach is not None and reach[-1] == 0
    if not everything:
        return
    one_locus = data.is_region and (positions is None or np.ptp(positions) <= _WIDEST_LOCUS)
    if one_locus or one_matrix:
        yield Window(everything, everything)
    elif positions is None:
        for first, stop in pairwise(data.block_edges):
            yield Window(range(first, stop), range(first, stop))
    else:
        for first, stop in pairwise(chromosome_edges(data.variants)):
            yield from _along(positions[first:stop] - 1, first, width, step)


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
    held = _covered(data, rows, core)
    if core[0] in held and core[-1] in held:
        yield window if held == rows else _with_fringes(data, window, held)
        return
    edges = [edge for edge in data.block_edges.tolist() if core.start < edge < core.stop]
    for low, high in pairwise([core.start, *(edges or [core[len(core) // 2]]), core.stop]):
        yield from _held(data, Window(rows, range(low, high)))


def _covered(data: SummaryData, rows: range, core: range) -> range:
    inside = slice(core.start - rows.start, core.stop - rows.start)
    return rows[data.covered(np.arange(rows.start, rows.stop), inside)]


def _with_fringes(data: SummaryData, window: Window, held: range) -> Window:
    """Reach across each cut, or a signal just past it would be mimicked by false ones inside."""

    def across(cut: int, low: int, high: int) -> range | None:
        if not low < cut < high:
            return None
        around = range(max(low, cut - _FRINGE), min(high, cut + _FRINGE))
        link = _covered(data, around, range(cut - 1, cut + 1))
        return link if link.start < cut < link.stop else None

    start, stop, bridges = held.start, held.stop, []
    if link := across(held.start, window.rows.start, held.stop):
        start = link.start
        bridges.append((start, held.start, link.stop, held.stop))
    if link := across(held.stop, held.start, window.rows.stop):
        stop = link.stop
        bridges.append((start, link.start, held.stop, stop))
    return Window(range(start, stop), window.core, True, tuple(bridges))
