"""Fit a block's strong effects together with those just across its boundaries."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.data.source import LDWindow

STRONG = 4.5
_WINDOW = 31
_NOISE_MULTIPLE = 1.5


@dataclass(frozen=True)
class Margin:
    """The z of the nearest variants of a neighbouring block, and the LD across the boundary."""

    z: Floats
    window: LDWindow


def fit_strong_effects(
    z: Floats, ld: Floats, before: Margin | None, after: Margin | None, n_genomes: float | None
) -> tuple[Floats, Floats, Floats]:
    """The block's own effects, the fitted z with its neighbours' effects, and each variant's φ."""
    lead = np.empty(0) if before is None else before.z
    extended = np.concatenate([lead, z, [] if after is None else after.z])
    own = slice(len(lead), len(lead) + len(z))
    matrices = [] if before is None else [(0, before.window.matrix())]
    if after is not None:
        matrix = after.window.matrix()
        matrices.append((len(extended) - len(matrix), matrix))

    def column(j: int) -> Floats:
        values = np.zeros(len(extended))
        for start, matrix in matrices:
            if start <= j < start + len(matrix):
                values[start : start + len(matrix)] = matrix[j - start]
        if own.start <= j < own.stop:
            values[own] = ld[j - own.start]
        return values

    def trust(j: int, values: Floats) -> Floats:
        """LD across a boundary is mostly the panel's noise, so keep only what stands out."""
        power = uniform_filter1d(values**2, _WINDOW) * (n_genomes or 1)
        shares = 1 - _NOISE_MULTIPLE / power.clip(_NOISE_MULTIPLE)
        edges = np.array([0, own.start, own.stop, len(extended)])
        home = np.searchsorted(edges, j, side="right")
        shares[edges[home - 1] : edges[home]] = 1
        return shares

    shrink = trust if matrices and n_genomes else None
    fit = strong_effects(extended, column, n_genomes, threshold=STRONG, trust=shrink)
    effects = np.zeros(len(extended))
    effects[fit.indices] = fit.effects
    return effects[own], (fit.effects @ fit.columns)[own], fit.noise[own]
