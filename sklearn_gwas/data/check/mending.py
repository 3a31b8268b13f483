"""Find the variants of one block whose z contradicts their neighbours'."""

from enum import IntEnum

import numpy as np

from sklearn_gwas.core.arrays import Floats, Mask
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.data.neighbours import Neighbours, fit_neighbours

MEDIAN_CHI_SQUARE = 0.4549
# Added to conditional variances: smaller disagreements mislead no method.
_SLACK = 0.03
_FLIP_GAIN, _STRAND_GAIN = 5.0, 2.0
_CONSISTENT, _OUTLYING = 12.0, 30.0
_WELL_PREDICTED = 0.25
_MOST_MENDED = 0.15
# However large the panel, the sparse model errs about as a panel of this size does.
_MODEL_ERROR = 1_500


class Action(IntEnum):
    """What the check did to a variant. From ``OUTLIER`` on, it takes no part in any fit."""

    KEPT = 0
    FLIPPED = 1
    OTHER_STRAND = 2
    OUTLIER = 3
    LOW_N = 4
    EXCLUDED = 5
    UNKNOWN_STRAND = 6


class Mender:
    """A block's z, which its methods mend in place, noting each step in ``actions``."""

    def __init__(
        self,
        z: Floats,
        ld: Floats,
        model: Neighbours,
        evidence: float,
        n_genomes: float | None,
        background: float,
    ) -> None:
        self.present = ~np.isnan(z)
        self.z = np.where(self.present, z, 0.0)
        self.ld, self.model, self._evidence, self._n_genomes = ld, model, evidence, n_genomes
        self.actions = np.zeros(len(z), np.int8)
        self.sampling: Floats | float = 0.0
        self._panel_noise = 1 + background + (self.z**2).max() / min(evidence, _MODEL_ERROR)

    def set_aside(self, variants: Mask | int, action: Action) -> None:
        self.present[variants], self.actions[variants] = False, action

    def settle_strands(self, unknown: Mask) -> None:
        """Orient A/T and C/G variants by the variants of known strand, or set them aside."""
        unknown = unknown & self.present
        model = fit_neighbours(self.ld, self._evidence, unknown, self.present & ~unknown)
        variance = (model.variance + _SLACK) * self._panel_noise
        gain = -2 * self.z * model.predict(self.z) / variance
        other = unknown & (gain > _STRAND_GAIN)
        self.z[other], self.actions[other] = -self.z[other], Action.OTHER_STRAND
        self.set_aside(unknown & (np.abs(gain) <= _STRAND_GAIN), Action.UNKNOWN_STRAND)

    def mend(self, flips_are_common: bool, shares: Floats | None) -> tuple[Floats, Floats]:
        """Flip signs and set outliers aside, worst first.

        Returns each variant's mean and variance given the others. The means of mended variants are
        those that convicted them. ``shares`` are the sample sizes over the block's usual one.
        """
        # Variants that were measured in different people disagree by this much more.
        if shares is not None and self.present.any():
            extra = np.abs(1 / shares - 1).clip(max=1)
            self.sampling = extra + extra[self.present].mean()
        self.model = self.model.without(~self.present, self.ld, self._evidence)
        expected, variance = self._given_others()
        scores = ((self.z - expected) ** 2 / (variance + _SLACK))[self.present]
        typical = np.partition(scores, len(scores) // 2)[len(scores) // 2] if len(scores) > 9 else 0
        noise = max(self._panel_noise, typical / MEDIAN_CHI_SQUARE)
        convicted = {}
        for _ in range(int(_MOST_MENDED * len(scores)) + 1):
            spread = np.where(self.present, (variance + _SLACK) * noise, np.inf)
            misfit = (self.z - expected) ** 2 / spread
            if misfit.max() <= 2 * _FLIP_GAIN:
                break
            j = self._flipped(expected, variance, misfit, spread, flips_are_common)
            if j is not None:
                self.z[j] *= -1
                self.actions[j] = Action.KEPT if self.actions[j] else Action.FLIPPED
            elif (j := self._outlier(expected, variance, misfit)) is not None:
                self.set_aside(j, Action.OUTLIER)
                self.model = self.model.without(~self.present, self.ld, self._evidence)
            else:
                break
            convicted[j] = expected[j]
            expected, variance = self._given_others()
        expected[~self.present] = np.nan
        expected[list(convicted)] = list(convicted.values())
        return expected, variance

    def _given_others(self) -> tuple[Floats, Floats]:
        expected, variance = self.model.given_others(self.z, self.present)
        return expected, variance + self.sampling

    def _flipped(
        self, expected: Floats, variance: Floats, misfit: Floats, spread: Floats, common: bool
    ) -> int | None:
        after = (self.z + expected) ** 2 / spread
        gain = (misfit - after) / 2
        likely = (gain > _FLIP_GAIN) & (after < misfit / 4)
        if not common:
            # Two real, opposite effects in loose LD look just like one flip.
            clear = (variance < _WELL_PREDICTED) | (np.abs(self.z) > 10)
            likely &= clear & (after < _CONSISTENT)
        if not likely.any():
            return None
        # A flip also makes its neighbours misfit, but its own misfit is the largest.
        exact_gain = gain * (variance + _SLACK) / variance
        return int(np.where(likely, exact_gain, 0).argmax())

    def _outlier(self, expected: Floats, variance: Floats, misfit: Floats) -> int | None:
        suspects = np.flatnonzero((misfit > _OUTLYING) & (variance < _WELL_PREDICTED))
        gap = np.abs(self.z - expected)
        z = np.where(self.present, self.z, np.nan)
        # An effect b stands out from its proxies by variance times b, and gives a z of about b.
        implied = ((self.z - expected) / variance)[suspects] * np.sign(self.z[suspects])
        suspects = suspects[(implied < 0) | (implied > 3 * np.abs(self.z[suspects]))]

        def n_effects(z: Floats) -> int:
            return len(strong_effects(z, self.ld.__getitem__, self._n_genomes).indices)

        for j in suspects[np.argsort(-(gap**2 / variance)[suspects])][:3]:
            others = np.where(np.arange(len(z)) == j, np.nan, z)
            # A real effect leaves its trace in its proxies; an error needs effects that cancel.
            implausible = gap[j] / variance[j] > 3 * np.nanmax(np.abs(others), initial=10)
            if implausible or n_effects(z) - n_effects(others) >= 2:
                return int(j)
        return None
