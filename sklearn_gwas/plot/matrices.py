"""Correlation matrices: of overlapping studies, and of traits."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.plot import drawing
from sklearn_gwas.plot.drawing import BLUE, INK, SMALL, plain
from sklearn_gwas.plot.fitted import last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DARK = 0.55  # from this |r|, white text reads better


def studies(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the correlation of a meta-analysis's studies, beside their weights.

    Parameters
    ----------
    model : MetaAnalysis
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        Its ``child_axes`` are the matrix and the weights.
    """
    model = last_step(model, ["studies_"], "MetaAnalysis")
    names, weights = model.studies_["study"].tolist(), model.weights_
    side = side_of(len(names), 0.45)
    ax = drawing.axes(ax, (1.7 * side + 1.8, side + 1.5))
    matrix, bars = drawing.split(ax, [(0, 0, 0.6, 1), (0.76, 0, 0.24, 1)])
    cell = _heatmap(matrix, model.correlation_, names)
    matrix.set_title("Correlation without signal", size=SMALL + 2)
    if cell >= 3.3 * SMALL:
        for (a, b), r in np.ndenumerate(model.correlation_):
            _write(matrix, a, b, _number(r), r)
    drawn = bars.barh(range(len(names)), weights, color=BLUE)
    if cell >= 1.3 * SMALL:
        bars.bar_label(drawn, fmt="{:.2f}", padding=2, size=SMALL)
    bars.set(ylim=matrix.get_ylim(), yticks=[], xlim=(0, 1.4 * weights.max()))
    bars.locator_params(axis="x", nbins=3)
    bars.set_title("Weight", size=SMALL + 2)
    return ax


def correlations(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the matrix of genetic correlations, with intervals, and heritabilities on its diagonal.

    A correlation is bold if its interval excludes 0. Where the cells are too small for text, those
    get a dot. A pair with no estimate is grey.

    Parameters
    ----------
    model : SplitSmoothCorrelation or LDScoreRegression
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model = last_step(model, ["pairs_"], "SplitSmoothCorrelation or LDScoreRegression")
    names, (lower, upper) = model.traits_["trait"].tolist(), np.moveaxis(model.interval_, 2, 0)
    side = side_of(len(names), 0.95)
    ax = drawing.axes(ax, (side + 1.8, side + 1))
    below = np.tri(len(names), k=-1, dtype=bool)
    known, clear = below & ~np.isnan(model.correlation_), below & ((lower > 0) | (upper < 0))
    cell = _heatmap(ax, np.where(known, model.correlation_, np.nan), names)
    ax.imshow(np.where(below & ~known, 0.25, np.nan), "Greys", vmin=0, vmax=1, aspect="auto")
    ax.set_title(f"Genetic correlation ({100 * model.confidence:g}% interval)", size=SMALL + 2)
    if cell < 4.5 * SMALL:
        for dark in False, True:
            a, b = np.nonzero(clear & ((np.abs(model.correlation_) > _DARK) == dark))
            drawing.points(ax, b, a, "white" if dark else INK, size=min(4, cell / 3))
        return ax
    comma = ", " if cell >= 7 * SMALL else ",\n"
    for a, b in np.argwhere(below):
        if known[a, b]:
            r, ends = model.correlation_[a, b], map(_number, model.interval_[a, b])
            weight = "bold" if clear[a, b] else "normal"
            _write(ax, a - 4 / cell, b, _number(r), r, va="bottom", weight=weight)
            _write(ax, a - 2 / cell, b, f"[{comma.join(ends)}]", r, va="top", size=SMALL - 1)
        else:
            _write(ax, a, b, "none", 0)
    for k, row in enumerate(model.traits_.itertuples()):
        _write(ax, k, k, f"h² {_number(row.heritability)}\nSE {_number(row.se)}", 0)
    return ax


def side_of(n_names: int, cell: float) -> float:
    """The inches along a matrix whose cells would like to be ``cell`` inches wide."""
    return float(np.clip(cell * n_names, 2.6, 6))


def _heatmap(ax: "Axes", values: Floats, names: list[Any]) -> float:
    """Draw the cells, their names and the scale, and return a cell's size in points."""
    image = ax.imshow(values, "RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    cell = drawing.extent(ax).min() / len(names)
    shown = range(0, len(names), int(np.ceil(1.6 * SMALL / cell)))
    labels = [plain(names[k]) for k in shown]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    fits = max(map(len, labels)) * 0.7 * (SMALL + 1) < cell
    ax.set_xticks(shown, labels, size=SMALL + 1, **({} if fits else slant))
    ax.set_yticks(shown, labels, size=SMALL + 1)
    ax.spines[:].set_visible(False)
    scale = ax.figure.colorbar(image, ax.inset_axes((1.03, 0.2, 0.035, 0.6)), ticks=[-1, 0, 1])
    scale.ax.tick_params(labelsize=SMALL)
    return cell


def _number(value: float) -> str:
    return f"{round(value, 2) + 0:.2f}".replace("-", "−")


def _write(ax: "Axes", row: float, column: int, text: str, shade: float, **style: Any) -> None:
    colour = "white" if abs(shade) > _DARK else INK
    ax.text(column, row, text, color=colour, ha="center", va="center", size=SMALL).set(**style)
