"""Whether a study's z-scores agree with its LD panel."""

from typing import TYPE_CHECKING

import numpy as np

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.plot import drawing
from sklearn_gwas.plot.drawing import COLOURS, GREY, INK, MARKERS, points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def expected_z(data: SummaryData, *, ax: "Axes | None" = None) -> "Axes":
    """Plot each z against what its neighbours in LD predict.

    With a panel that fits, the points lie along the diagonal. The variants that the check mended
    or set aside are coloured, at the z that the file gave: a wrong sign lies on the other diagonal.

    Parameters
    ----------
    data : SummaryData
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(data, SummaryData):
        raise InputError(f"This plot takes a SummaryData; got {type(data).__name__}.")
    if np.isnan(data.expected_z).all():
        raise InputError(
            "These data have no expected z: they were not checked (n_reference=math.inf), or are "
            "some of a study's pseudo-cohorts."
        )
    ax = drawing.axes(ax, (5.0, 5.0))
    x, z = np.where(data.usable, data.expected_z, np.nan), data.z
    shown = drawing.thin(x, z, ax)
    points(ax, x[shown], z[shown], GREY, size=2.5)
    changed = data.report.changed
    if len(z) < data.report["kept"]:
        changed = changed[changed["variant_id"].isin(data.variants["variant_id"])]
    for k, (action, part) in enumerate(changed.groupby("action", observed=True)):
        x, z = part["expected_z"].to_numpy(), part["z"].to_numpy()
        if len(shown := drawing.thin(x, z, ax)):
            label = f"{str(action)[0].upper()}{str(action)[1:]} ({len(part):,})"
            points(ax, x[shown], z[shown], COLOURS[k], MARKERS[k], 4.5, label=label)
    reach = 1.05 * np.abs(ax.dataLim.extents).max() or 1
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.7)
    ax.set(
        xlim=(-reach, reach), ylim=(-reach, reach), xlabel="z expected from LD", ylabel="Observed z"
    )
    ax.locator_params(nbins=6)
    drawing.legend_above(ax, 1)
    return ax
