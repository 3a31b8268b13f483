"""What the figures share: colours, axes, thinned points, and names that stay text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours. Every meaning has its own marker too.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, INK, GREY, PALE = "#CC79A7", "#56B4E9", "#222222", "#8C8C8C", "#C4C4C4"
COLOURS = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY]
MARKERS = "osD^vP*"
SMALL = 8  # points

_LONGEST_NAME = 24
_CELLS_A_POINT = 0.7


def axes(ax: "Axes | None", size: tuple[float, float]) -> "Axes":
    """``ax``, or the axes of a new figure of ``size`` inches, without a top or right edge."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def extent(ax: "Axes") -> Floats:
    """The width and height of the axes, in points."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def plain(name: Any) -> str:
    """A user's name as matplotlib must get it to show it literally, on one short line."""
    text = "" if pd.isna(name) else "".join(c if c.isprintable() else " " for c in str(name))
    if len(text) > _LONGEST_NAME:  # names often differ only at their end
        half = _LONGEST_NAME // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return text.replace("$", r"\$")


def thin(x: Floats, y: Floats, ax: "Axes") -> Indices:
    """The rows to draw: of finite points that are closer than a marker is wide, only one."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if not len(rows):
        return rows
    shape = (extent(ax) * _CELLS_A_POINT).astype(int) + 1

    def cell(values: Floats, n_cells: int) -> Indices:
        low, high = values.min(), values.max()
        return ((values - low) * ((n_cells - 1) / (high - low or 1))).astype(np.intp)

    holder = np.full(shape.prod(), -1)
    holder[cell(x[rows], shape[0]) * shape[1] + cell(y[rows], shape[1])] = rows
    return holder[holder >= 0]


def points(
    ax: "Axes", x: Any, y: Any, colour: str, marker: str = "o", size: float = 3, **style: Any
) -> None:
    """Markers as one line, which draws much faster than a scatter plot."""
    style = {"markeredgewidth": 0, "clip_on": not len(x)} | style
    ax.plot(x, y, linestyle="", color=colour, marker=marker, markersize=size, **style)


def segments(ax: "Axes", xs: Iterable[Any], ys: Iterable[Any], **style: Any) -> None:
    """Many short paths as one line. ``xs`` and ``ys`` hold an array for each corner."""
    x, y = (np.column_stack(np.broadcast_arrays(*corners, np.nan)).ravel() for corners in (xs, ys))
    ax.plot(x, y, **style)


def legend_above(ax: "Axes", n_columns: int) -> None:
    """The legend, where it covers no point."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=n_columns,
            frameon=False,
            fontsize=SMALL + 1,
            handletextpad=0.3,
            columnspacing=1.2,
            borderaxespad=0.2,
            borderpad=0,
        )


def split(ax: "Axes", boxes: Iterable[tuple[float, float, float, float]]) -> list["Axes"]:
    """Hide ``ax``, and put panels at these shares (left, bottom, width, height) of it."""
    ax.set_axis_off()
    return [axes(ax.inset_axes(box), (0, 0)) for box in boxes]
