"""The Manhattan plot of the knockoff statistic W."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_count
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.plot import drawing
from sklearn_gwas.plot.drawing import BLUE, GREY, PALE, SMALL, VERMILION, plain, points
from sklearn_gwas.plot.fitted import last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (9.0, 3.8)
_KINDS = {
    True: (VERMILION, "o", "Loci that marginal testing also finds"),
    False: (BLUE, "D", "Loci that it misses"),
}
_GAP = 0.004  # between chromosomes, as a share of the genome
_CAP = 10  # times the median locus's W
_LETTER = 0.66 * SMALL  # points


def manhattan(
    model: Any,
    selected: pd.DataFrame | None = None,
    *,
    n_labels: int = 20,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot W along the genome, with the loci that marginal testing misses set apart.

    A dotted line marks the smallest selected W. Each draw has its own threshold, so an unselected
    variant can lie just above it. A W above ten times the median locus's is drawn at that height,
    so that one strong locus does not flatten the rest.

    Parameters
    ----------
    model : CITLasso, or a Pipeline that ends in KnockoffFilter
    selected : DataFrame, optional
        The variants to mark; by default ``model.select()``. With a column ``nearest_gene``, the
        loci are named by it.
    n_labels : int, default=20
        How many of the strongest loci to name, as far as there is room.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = last_step(model, ["w_"], "CITLasso or KnockoffFilter")
    check_count(n_labels, "n_labels", 0)
    selected = model.select() if selected is None else selected
    ax = drawing.axes(ax, SIZE)
    x, edges = _along_genome(ax, model.data_.variants)
    leads = selected.sort_values("w", ascending=False, kind="stable").drop_duplicates("locus")
    top = largest = model.w_.max() or 1.0
    if leads["w"].median() > 0:
        top = min(largest, _CAP * leads["w"].median())
    w = np.minimum(model.w_, top)
    shown = drawing.thin(x, w, ax)
    odd = np.searchsorted(edges, shown, "right") % 2 == 1
    for rows, colour in (shown[odd], GREY), (shown[~odd], PALE):
        points(ax, x[rows], w[rows], colour)
    for known, (colour, marker, words) in _KINDS.items():
        part = selected[selected["marginal_locus"] == known]
        if len(selected):
            label = f"{words} ({part['locus'].nunique():,})"
            points(ax, x[part.index], w[part.index], colour, marker, 4.5, label=label)
    if len(selected):
        ax.axhline(selected["w"].min(), color=GREY, linestyle=":", linewidth=1, zorder=1)
    ax.set_ylabel("W" if top == largest else f"W, cut at {top:.2g}", y=0.4)
    ax.set_ylim(0, 1.05 * top)
    ax.locator_params(axis="y", nbins=5)
    ticks = ax.get_yticks()
    ax.set_yticks(ticks[ticks <= 1.05 * top])
    ax.spines["left"].set_bounds(0, 1.05 * top)
    _name_loci(ax, leads.head(n_labels), x, w, top)
    drawing.legend_above(ax, 2)
    return ax


def _along_genome(ax: "Axes", variants: pd.DataFrame) -> tuple[Floats, Indices]:
    """Each variant's x and the chromosomes' edges, with the axis labelled to match."""
    edges = chromosome_edges(variants)
    names = [plain(name) for name in variants["chrom"].iloc[edges[:-1]]]
    x = variants["pos"].to_numpy(float, na_value=np.nan) / 1e6
    if np.isnan(x).any():
        x = np.arange(len(x), dtype=float)
        ax.set_xlabel("Variant")
    elif len(names) == 1:
        ax.set_xlabel(f"Position on chromosome {names[0]} (Mb)")
    else:
        low, high = np.minimum.reduceat(x, edges[:-1]), np.maximum.reduceat(x, edges[:-1])
        spans = high - low + (_GAP * (high - low).sum() or 1) * min(1, 25 / len(names))
        starts = np.cumsum(spans) - spans
        x = x + np.repeat(starts - low, np.diff(edges))
        middles = starts + (high - low) / 2
        kept = _with_room(middles * drawing.extent(ax)[0] / spans.sum(), names)
        ax.set_xticks(middles[kept], [names[k] for k in kept], fontsize=SMALL)
        ax.set_xlabel("Chromosome")
    margin = 0.01 * np.ptp(x) or 1
    ax.set_xlim(x.min() - margin, x.max() + margin)
    return x, edges


def _with_room(places: Floats, names: list[str]) -> list[int]:
    """From the left, the names that do not touch the one before."""
    kept, free = [], -np.inf
    for k, (place, name) in enumerate(zip(places, names, strict=True)):
        half = _LETTER * (len(name) + 0.8) / 2
        if place - half >= free:
            kept.append(k)
            free = place + half
    return kept


def _name_loci(ax: "Axes", leads: pd.DataFrame, x: Floats, w: Floats, top: float) -> None:
    """Upright names in a row above the points, each moved as little as keeps them apart."""
    (left, right), (width, height) = ax.get_xlim(), drawing.extent(ax)
    gap = 1.5 * SMALL * (right - left) / width
    names = leads["variant_id"]
    if "nearest_gene" in leads:
        names = leads["nearest_gene"].astype(object).fillna(names)
    names = names.dropna().head(int((right - left) / gap) - 1).sort_index().map(plain)
    if names.empty:
        return
    rows, steps = names.index.to_numpy(), gap * np.arange(len(names))
    first = isotonic_regression(x[rows] - steps).x.clip(left + gap / 2, right - gap / 2 - steps[-1])
    share = min(_LETTER * (names.str.len().max() + 2) / height, 0.55)
    ax.set_ylim(0, 1.14 * top / (1 - share))
    drawing.segments(
        ax,
        [x[rows], x[rows], first + steps],
        [w[rows], 1.03 * top, 1.12 * top],
        color=PALE,
        linewidth=0.6,
        zorder=1,
    )
    for row, place, name in zip(rows, first + steps, names, strict=True):
        colour = _KINDS[leads.at[row, "marginal_locus"]][0]
        ax.text(
            place, 1.14 * top, name, color=colour, size=SMALL, rotation=90, ha="center", va="bottom"
        )
