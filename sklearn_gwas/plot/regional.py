"""One locus, as marginal testing, fine-mapping and knockoffs see it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.regions import in_regions
from sklearn_gwas.data.report import GENOME_WIDE_Z
from sklearn_gwas.plot import drawing
from sklearn_gwas.plot.drawing import COLOURS, GREY, INK, MARKERS, PALE, plain, points
from sklearn_gwas.plot.fitted import last_step

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLANK = 500_000
_KEYS = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
_MOST_NAMED = 6
_BETWEEN_PANELS = 0.05


def locus(
    *models: Any,
    region: str | None = None,
    selected: pd.DataFrame | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Stack the marginal p-values of a locus over its PIPs and its W, coloured by set.

    The dotted line is p = 5e-8. In a panel of W, the variants that its model selects are ringed.

    Parameters
    ----------
    *models : SparsePro, SuSiE, CITLasso, or a Pipeline that ends in KnockoffFilter
        A panel for each, in this order. They may be fitted to different parts of one study.
    region : str, optional
        Such as ``"22:30000000-31000000"``. By default, 500 kb to each side of the first model's
        strongest finding or, without positions, its block.
    selected : DataFrame, optional
        The sets to colour; by default the first model's ``select()``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        Its ``child_axes`` are the panels, from the top.
    """
    if not models:
        raise InputError("Give one fitted model or more, such as locus(sparsepro, cit_lasso).")
    steps = [last_step(m, ["pip_", "w_"], "fine-mapping or knockoff model") for m in models]
    selected = steps[0].select() if selected is None else selected
    parts = [step.data_.variants for step in steps]
    if region is None:
        lead = _strongest(parts[0], selected)
        parts = [_around(part, lead) for part in parts]
    else:
        parts = [part[in_regions(part, region)] for part in parts]
    if any(part.empty for part in parts):
        raise InputError(f"One of the models has no variant in {region or 'this locus'}.")
    tables = [_with_sets(part, selected) for part in parts]
    ax = drawing.axes(ax, (7.5, 1.7 * len(steps) + 2.3))
    pitch = (1 + _BETWEEN_PANELS) / (len(steps) + 1)
    bottoms = pitch * np.arange(len(steps), -1, -1)
    panels = drawing.split(ax, [(0, y, 1, pitch - _BETWEEN_PANELS) for y in bottoms])
    widest = max(tables, key=len)
    sets = np.unique(widest["set"].dropna())
    _track(panels[0], widest, _neg_log10_p(widest["z"].to_numpy()), sets, "−log₁₀ p")
    panels[0].axhline(_neg_log10_p(GENOME_WIDE_Z), color=GREY, linestyle=":", linewidth=1)
    drawing.legend_above(panels[0], _MOST_NAMED)
    for panel, step, table in zip(panels[1:], steps, tables, strict=True):
        if hasattr(step, "pip_"):
            _track(panel, table, step.pip_[table.index], sets, "PIP")
            panel.set(ylim=(0, 1), yticks=[0, 0.5, 1])
        else:
            _track(panel, table, step.w_[table.index], sets, "W")
            chosen = table[step.get_support()[table.index]]
            ring: dict[str, Any] = {"fillstyle": "none", "markeredgewidth": 0.8}
            points(panel, chosen["x"], step.w_[chosen.index], INK, size=10, **ring)
    margin = 0.02 * np.ptp(widest["x"]) or 0.001
    for panel in panels:
        panel.set_xlim(widest["x"].min() - margin, widest["x"].max() + margin)
        panel.set_ylim(bottom=0)
        panel.ticklabel_format(axis="x", useOffset=False)
        panel.tick_params(labelbottom=panel is panels[-1])
    position = f"Position on chromosome {plain(widest['chrom'].iloc[0])} (Mb)"
    panels[-1].set_xlabel("Variant" if widest["pos"].hasnans else position)
    return ax


def _strongest(variants: pd.DataFrame, selected: pd.DataFrame) -> pd.Series:
    """The finding with the largest |z| or, if there is none, that variant."""
    found = variants[variants["z"].abs() == selected["z"].abs().max()].merge(selected[_KEYS])
    found = variants if found.empty else found
    return found.iloc[found["z"].abs().argmax()]


def _around(variants: pd.DataFrame, lead: pd.Series) -> pd.DataFrame:
    if pd.isna(lead["pos"]):
        return variants[variants["block"] == lead["block"]]
    close = variants[variants["pos"].between(lead["pos"] - FLANK, lead["pos"] + FLANK)]
    return close[close["chrom"] == lead["chrom"]]


def _with_sets(variants: pd.DataFrame, selected: pd.DataFrame) -> pd.DataFrame:
    """The variants under their own index, each with its ``x`` and its first ``set``."""
    sets = variants[_KEYS].merge(selected[[*_KEYS, "set"]].drop_duplicates(_KEYS), "left")["set"]
    x = variants["panel_index"] if variants["pos"].hasnans else variants["pos"] / 1e6
    return variants.assign(set=sets.to_numpy(float), x=x.to_numpy(float))


def _neg_log10_p(z: Any) -> Any:
    return -(log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)


def _track(ax: "Axes", table: pd.DataFrame, y: Floats, sets: Floats, name: str) -> None:
    x, member_of = table["x"].to_numpy(), table["set"].to_numpy()
    shown = drawing.thin(x, y, ax)
    points(ax, x[shown], y[shown], PALE, size=3.5)
    for k, number in enumerate(sets):
        rows = member_of == number
        label = f"Set {number:.0f}" if len(sets) <= _MOST_NAMED else None
        colour, marker = COLOURS[k % len(COLOURS)], MARKERS[k % len(MARKERS)]
        points(ax, x[rows], y[rows], colour, marker, 5.5, label=label)
    ax.set_ylabel(name)
    ax.locator_params(axis="y", nbins=4)
    ax.locator_params(axis="x", nbins=7)
