"""Fit a block's strong effects together with those just across its boundaries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.linalg import cholesky, solve
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.data.source import LDWindow
from sklearn_gwas.data.working import with_floor

STRONG = 4.5
_FLOOR = 0.01
_WINDOW = 31
_NOISE_MULTIPLE = 1.5


@dataclass(frozen=True)
class Margin:
    """The z of the nearest variants of a neighbouring block, and the LD across the boundary."""

    z: Floats
    window: LDWindow


class _Side:
    """A margin's LD with the block, which is known only for the block's ``near`` variants.

    The rest follows by taking the two to be independent given those. Zeros in its place would
    contradict the block's own LD.
    """

    def __init__(self, margin: Margin, ld: Floats, span: slice, is_before: bool) -> None:
        matrix, size = margin.window.matrix(), len(margin.z)
        n_near = len(matrix) - size
        foreign = slice(0, size) if is_before else slice(n_near, None)
        self.near = slice(0, n_near) if is_before else slice(len(ld) - n_near, len(ld))
        self.span, self.ld = span, matrix[foreign, foreign]
        self.cross = matrix[foreign, size:] if is_before else matrix[foreign, :n_near]
        self._block_ld = ld

    @cached_property
    def _upper(self) -> Floats:
        return cholesky(with_floor(self._block_ld[self.near, self.near], _FLOOR))

    def inwards(self, j: int) -> Floats:
        """The LD of the margin's variant ``j`` with the block."""
        values = solve(self._upper, self.cross[j]) @ self._block_ld[self.near]
        values[self.near] = self.cross[j]
        return values

    def outwards(self, j: int, inside: Floats) -> Floats:
        """The margin's LD with variant ``j``, whose LD with the block is ``inside``."""
        if self.near.start <= j < self.near.stop:
            return self.cross[:, j - self.near.start]
        return self.cross @ solve(self._upper, inside[self.near])


def fit_strong_effects(
    z: Floats, ld: Floats, before: Margin | None, after: Margin | None, n_genomes: float | None
) -> tuple[Floats, Floats, Floats]:
    """The block's own effects, the fitted z with its neighbours' effects, and each variant's φ."""
    lead = np.empty(0) if before is None else before.z
    extended = np.concatenate([lead, z, [] if after is None else after.z])
    own = slice(len(lead), len(lead) + len(z))
    sides = [] if before is None else [_Side(before, ld, slice(0, own.start), True)]
    if after is not None:
        sides.append(_Side(after, ld, slice(own.stop, len(extended)), False))

    def column(j: int) -> Floats:
        values = np.empty(len(extended))
        home = next((side for side in sides if side.span.start <= j < side.span.stop), None)
        values[own] = inside = (
            ld[j - own.start] if home is None else home.inwards(j - home.span.start)
        )
        for side in sides:
            at_home = side is home
            values[side.span] = (
                side.ld[j - side.span.start] if at_home else side.outwards(j - own.start, inside)
            )
        return values

    def trust(j: int, values: Floats) -> Floats:
        """LD across a boundary is mostly the panel's noise, so keep only what stands out."""
        power = uniform_filter1d(values**2, _WINDOW) * (n_genomes or 1)
        shares = 1 - _NOISE_MULTIPLE / power.clip(_NOISE_MULTIPLE)
        edges = np.array([0, own.start, own.stop, len(extended)])
        home = np.searchsorted(edges, j, side="right")
        shares[edges[home - 1] : edges[home]] = 1
        return shares

    shrink = trust if sides and n_genomes else None
    fit = strong_effects(extended, column, n_genomes, threshold=STRONG, trust=shrink)
    effects = np.zeros(len(extended))
    effects[fit.indices] = fit.effects
    return effects[own], (fit.effects @ fit.columns)[own], fit.noise[own]
