"""Fit a block's strong effects together with those just across its boundaries."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.linalg import cholesky, solve
from sklearn_gwas.data.check.leaks import LENGTHS, exposure_to
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.data.source import LDWindow
from sklearn_gwas.data.working import with_floor

STRONG = 4.5
_FLOOR = 0.01
_WINDOW = 31
# In units of the panel's noise: the mean r², and a single one, from which LD is believed.
_TYPICAL, _EXCEPTIONAL = 1.1, 9.0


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


class Signals(NamedTuple):
    """A block's own strong ``effects`` with their ``gains``, and z as all nearby ones fit it.

    ``noise`` is φ. ``exposure`` is that to those effects whose LD is not known (see ``leaks``).
    """

    effects: Floats
    gains: Floats
    fitted: Floats
    noise: Floats
    exposure: Floats


class _Surroundings:
    """The LD of a block with its margins, one column at a time."""

    def __init__(
        self, ld: Floats, before: Margin | None, after: Margin | None, n_genomes: float | None
    ) -> None:
        start = 0 if before is None else len(before.z)
        self.ld, self.own, self.n_genomes = ld, slice(start, start + len(ld)), n_genomes
        self.size = self.own.stop + (0 if after is None else len(after.z))
        self.sides = [] if before is None else [_Side(before, ld, slice(0, start), True)]
        if after is not None:
            self.sides.append(_Side(after, ld, slice(self.own.stop, self.size), False))
        self.known: list[Floats] = []

    def home(self, j: int) -> _Side | None:
        return next((side for side in self.sides if side.span.start <= j < side.span.stop), None)

    def column(self, j: int) -> Floats:
        values, home, place = np.empty(self.size), self.home(j), j - self.own.start
        inside = self.ld[place] if home is None else home.inwards(j - home.span.start)
        values[self.own] = inside
        for side in self.sides:
            at_home = side is home
            values[side.span] = (
                side.ld[j - side.span.start] if at_home else side.outwards(place, inside)
            )
        return values

    def trust(self, j: int, values: Floats) -> tuple[Floats, Floats]:
        """Distant LD is mostly the panel's noise, so keep what stands out from that.

        The local level of r² is taken over the neighbours of both variants, so that it hardly
        depends on the noise in this column.
        """
        home, squares = self.home(j), values * values
        level = squares.copy()
        if home is None:
            level[self.own] = _mean_squares(self.ld, j - self.own.start)
        else:
            level[self.own][home.near] = _mean_squares(home.cross, j - home.span.start)
            level[home.span] = _mean_squares(home.ld, j - home.span.start)
        n = self.n_genomes or 1
        typical = 1 - _TYPICAL / (n * uniform_filter1d(level, _WINDOW)).clip(_TYPICAL)
        shares = np.maximum(typical, 1 - _EXCEPTIONAL / (n * squares).clip(_EXCEPTIONAL))
        shares += (1 - shares) * squares**2  # close proxies keep all of theirs
        smooth = uniform_filter1d(shares, _WINDOW)
        self.known.append(smooth[self.own])
        doubt = uniform_filter1d(_doubt(n * squares), _WINDOW // 2)
        return shares * values, smooth + (1 - smooth) * doubt

    def unknown(self, indices: Indices) -> Floats:
        """For each effect, the share of its LD with the block's variants that the fit lacks."""
        if self.n_genomes is not None:
            return 1 - np.reshape(self.known, (len(indices), len(self.ld)))
        unknown = np.zeros((len(indices), len(self.ld)))
        for row, j in zip(unknown, indices, strict=True):
            if (home := self.home(j)) is not None:
                row[:], row[home.near] = 1, 0
        return unknown


def _doubt(chi_square: Floats) -> Floats:
    """The variance of a true r, in units of the panel's noise, where most are 0 and a few are not.

    This is the posterior variance if a tenth of them have four times the noise's variance.
    """
    real = 1 / (1 + 9 * np.sqrt(5) * np.exp(-0.4 * chi_square.clip(max=100)))
    return 0.8 * real + 0.64 * real * (1 - real) * chi_square


def _mean_squares(matrix: Floats, row: int) -> Floats:
    rows = matrix[max(row - _WINDOW // 2, 0) : row + _WINDOW // 2 + 1]
    return np.einsum("ij,ij->j", rows, rows) / len(rows)


def fit_strong_effects(
    z: Floats,
    places: Floats,
    ld: Floats,
    margins: tuple[Margin | None, Margin | None],
    n_genomes: float | None,
    background: float,
    sampling: Floats | float,
) -> Signals:
    """Fit the block together with its margins. ``places`` has the positions of all three.

    ``sampling`` is the variance that unequal sample sizes add to differences between variants.
    """
    before, after = margins
    if before is None and after is None and not (np.abs(z) > STRONG).any():
        nothing = np.zeros(len(z))
        return Signals(nothing, nothing, nothing, nothing + 1, np.zeros((len(LENGTHS), len(z))))
    around = _Surroundings(ld, before, after, n_genomes)
    extended = np.concatenate(
        [[] if before is None else before.z, z, [] if after is None else after.z]
    )
    trust, own = None if n_genomes is None else around.trust, around.own
    own_noise = np.zeros(len(extended))
    own_noise[own] = sampling
    fit = strong_effects(
        extended,
        around.column,
        n_genomes,
        threshold=STRONG,
        background=background,
        own_noise=own_noise,
        trust=trust,
    )
    effects, gains = np.zeros((2, len(extended)))
    effects[fit.indices], gains[fit.indices] = fit.effects, fit.gains
    weights = fit.gains[:, None] * around.unknown(fit.indices)
    exposure = exposure_to(places[fit.indices], weights, places[own])
    fitted = (fit.effects @ fit.columns)[own]
    return Signals(effects[own], gains[own], fitted, fit.noise[own], exposure)
