"""Figures with a row for each name: annotations and genes."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.checks import check_count
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.plot import drawing
from sklearn_gwas.plot.drawing import BLUE, GREY, PALE, SMALL, VERMILION, plain, points
from sklearn_gwas.plot.fitted import last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_ROWS = 20
_WIDEST_FOLD = 256


def enrichment(model: Any, *, n_rows: int = N_ROWS, ax: "Axes | None" = None) -> "Axes":
    """Plot how much each annotation raises the chance of being causal, with 95% intervals.

    Parameters
    ----------
    model : SparsePro or DataFrame
        A model fitted to annotated data, or what :func:`~sklearn_gwas.enrichment_table` gives.
    n_rows : int, default=20
        How many annotations to show, the most significant first.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = _table(model, "enrichment_", "SparsePro", ["annotation", "log_enrichment", "se", "p"])
    if table.empty:
        raise InputError("There is no annotation to plot: give some to SummaryData.")
    table = table.sort_values("p", kind="stable").head(check_count(n_rows, "n_rows"))
    ax = _rows(ax, table["annotation"])
    centre, reach = table["log_enrichment"].to_numpy(), 1.96 * table["se"].to_numpy()
    centre, y = np.where(np.isfinite(centre), centre, np.nan), np.arange(len(table))
    # An annotation with almost no signal has a vast interval, which may run off the axes.
    limit = np.log(_WIDEST_FOLD)
    low, high = (centre - reach).clip(-limit, limit), (centre + reach).clip(-limit, limit)
    doublings = 1 / np.log(2)
    drawing.segments(ax, [low * doublings, high * doublings], [y, y], color=GREY, linewidth=1.2)
    chosen = table["selected"].to_numpy(bool)
    for rows, colour, marker, label in [
        (chosen, BLUE, "D", "Selected"),
        (~chosen, GREY, "o", "Not selected"),
    ]:
        if rows.any():
            x = centre[rows].clip(-limit, limit) * doublings
            points(ax, x, y[rows], colour, marker, 6, label=label)
    ax.axvline(0, color=GREY, linestyle=":", linewidth=1)
    ax.set_xlim(min(ax.get_xlim()[0], -1.1), max(ax.get_xlim()[1], 1.1))
    ax.locator_params(axis="x", integer=True, nbins=8)
    ax.xaxis.set_major_formatter(lambda x, _: f"{2**x:g}" if x >= 0 else f"1/{2**-x:g}")
    ax.set_xlabel("Fold enrichment" + ("" if table["binary"].all() else " (per SD, if continuous)"))
    drawing.legend_above(ax, 2)
    return ax


def conditioning(
    before: Any,
    after: Any = None,
    *,
    alpha: float | None = None,
    n_rows: int = N_ROWS,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the p-values of the strongest genes, before and after conditioning.

    The genes are in genome order, so one that borrows its signal lies beside the one that lends it.

    Parameters
    ----------
    before : GeneTest, a Pipeline that ends in one, or its table
        The tests without conditioning.
    after : the same, optional
        The tests of the same genes with conditioning.
    alpha : float, optional
        Where the dotted line is; by default at the model's ``alpha``, or 2.5e-6 for a table.
    n_rows : int, default=20
        How many genes to show. They are taken in turn from the top of each ranking.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    models = [before] if after is None else [before, after]
    columns = ["gene", "chrom", "start", "neg_log10_p"]
    tables = [_table(model, "results_", "GeneTest", columns) for model in models]
    genes = tables[0].reset_index(drop=True)
    if genes["gene"].tolist() != tables[-1]["gene"].tolist():
        raise InputError("before and after must hold the same genes, in the same order.")
    if alpha is None:
        is_table = isinstance(models[-1], pd.DataFrame)
        alpha = 2.5e-6 if is_table else last_step(models[-1], ["alpha"], "GeneTest").alpha
    values = np.column_stack([table["neg_log10_p"] for table in tables])
    ranks = pd.DataFrame(values).rank(ascending=False, method="first").min(axis=1).dropna()
    if ranks.empty:
        raise InputError("No gene has a p-value to plot.")
    genes = genes.assign(order=pd.factorize(genes["chrom"])[0])
    genes = genes.loc[ranks.nsmallest(check_count(n_rows, "n_rows")).index]
    genes = genes.sort_values(["order", "start"])
    values, y = values[genes.index], np.arange(len(genes))
    ax = _rows(ax, genes["gene"])
    drawing.segments(ax, [values[:, 0], values[:, -1]], [y, y], color=PALE, linewidth=1.5)
    points(ax, values[:, 0], y, VERMILION, "o", 6.5, label="Without conditioning")
    if after is not None:
        points(ax, values[:, 1], y, BLUE, "D", 5, label="With conditioning")
    ax.axvline(-np.log10(alpha), color=GREY, linestyle=":", linewidth=1, label=f"p = {alpha:g}")
    ax.set_xlim(left=0)
    ax.set_xlabel("−log₁₀ p")
    drawing.legend_above(ax, 3)
    return ax


def height(n_rows: int) -> float:
    """The inches that so many rows need."""
    return 0.21 * (n_rows + 1)


def _table(model: Any, attribute: str, wanted: str, columns: list[str]) -> pd.DataFrame:
    if not isinstance(model, pd.DataFrame):
        return getattr(last_step(model, [attribute], f"{wanted} or its table"), attribute)
    if missing := [name for name in columns if name not in model]:
        raise InputError(f"This plot takes a table like {wanted}.{attribute}, with {missing[0]}.")
    return model


def _rows(ax: "Axes | None", names: pd.Series) -> "Axes":
    ax = drawing.axes(ax, (7.0, height(len(names)) + 1))
    ax.set_yticks(range(len(names)), [plain(name) for name in names], fontsize=SMALL + 1)
    ax.set_ylim(len(names) - 0.3, -0.7)
    return ax
