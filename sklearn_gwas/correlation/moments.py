"""From the sums of the splits to unbiased genetic covariances and their sampling errors."""

from collections.abc import Callable

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.correlation.cohort import Cohort, adjust
from sklearn_gwas.correlation.refit import (
    EXPLAINED,
    GROUPED,
    NOISE,
    POLYGENIC,
    RELATED,
    RESIDUAL,
    SHARED,
)
from sklearn_gwas.correlation.splitting import SplitSums

# Each source of residuals, the sum that measures it, and the least expectation that can.
_MEASURES = ((NOISE, RESIDUAL, 0.1), (SHARED, GROUPED, 0.1), (POLYGENIC, RELATED, 1e-3))


class CorrectedMoments:
    """Genetic covariances of the standardised traits, free of noise and of what was missed.

    The residual sums give the size of each source of residuals, by the method of moments over all
    parts. The estimate is then a weighted total of the four sums. ``values`` is (parts, k, k),
    ``residual`` is the residuals' covariance, and ``variances`` holds what the covariates leave of
    each trait's variance.
    """

    def __init__(self, cohort: Cohort, sums: SplitSums) -> None:
        self._groups, self._sums = cohort.groups, sums
        # A polygenic remainder is genetic: it biases the explained sum only by the part it lacks.
        bias = sums.expected.copy()
        bias[:, POLYGENIC, EXPLAINED] -= sums.polygenic_variance[:, None, None]
        to_sizes = _size_weights(bias.mean(axis=0))
        sizes = (to_sizes * sums.observed.mean(axis=0)).sum(axis=1)
        self._weights = -(bias[:, :, EXPLAINED, None].mean(axis=0) * to_sizes).sum(axis=0)
        self._weights[EXPLAINED] += 1
        # Each part is compared with its own expectation, since its fits are of another size.
        surprise = sums.observed - (sizes[:, None] * bias).sum(axis=1)
        self.values = (self._weights * surprise).sum(axis=1)

        freedom = sums.expected[:, NOISE, RESIDUAL].mean(axis=0)
        self.residual = sums.observed[:, RESIDUAL].mean(axis=0) * _inverse(freedom, 0.1)
        self._errors, self._squares = np.zeros((2, *cohort.traits.shape))
        self.variances = np.zeros(len(cohort.traits))
        for trait, measured in enumerate(cohort.measured):
            basis = cohort.basis(np.flatnonzero(measured))
            values = cohort.traits[trait, measured]
            self._errors[trait, measured] = adjust(values - sums.held_out[trait, measured], basis)
            squares = adjust(values, basis) ** 2 / max(1, len(values) - len(basis))
            self.variances[trait] = squares.sum()
            self._squares[trait, measured] = squares - squares.sum() / max(1, len(values))

    def variance(self, a: int, b: int, split_factor: float) -> Callable[[Floats], float]:
        """The sampling variance of wᵀ(c_aa, c_ab, c_bb, total variance of a), given w.

        It is the spread of the groups' influences, plus ``split_factor`` times the error of a mean
        over finitely many splits. Influences count the part that is quadratic in the noise twice.
        The tracking probes measure that part, so that it can be counted once.
        """
        sd = np.sqrt(np.maximum(self.residual[[a, b], [a, b]], 1e-12))
        r = np.clip(self.residual[a, b] / sd.prod(), -1, 1)
        mixing = {b: sd[1] * np.array([r, np.sqrt(1 - r**2)]), a: sd[0] * np.array([1, 0])}
        errors, held_out = self._errors, self._sums.held_out
        real, null, splits = [], [], []
        for i, j in [(a, a), (a, b), (b, b)]:
            on_i, on_j = (
                np.tensordot(self._weights[:, i, j], self._sums.gradients[x, :, y], 1)
                for x, y in [(i, j), (j, i)]
            )
            genetic = held_out[i] * held_out[j] / len(self._groups)
            real.append(genetic + errors[i] * on_i[0] + errors[j] * on_j[0])
            null.append(errors[i] * (mixing[j] @ on_i[1:]) + errors[j] * (mixing[i] @ on_j[1:]))
            splits.append(self.values[:, i, j].reshape(-1, 2).mean(axis=1))
        total, quadratic = self._spread([*real, self._squares[a]]), self._spread(null) / 2
        between_splits = split_factor * np.cov(splits) / len(splits[0])

        def variance(w: Floats) -> float:
            own, w = w[:3], np.pad(w, (0, 4 - len(w)))
            floor = own @ quadratic @ own
            return float(max(w @ total @ w - floor, floor) + own @ between_splits @ own)

        return variance

    def _spread(self, influences: list[Floats]) -> Floats:
        totals = [np.bincount(self._groups, values - values.mean()) for values in influences]
        return np.cov(totals) * len(totals[0])


def _size_weights(expected: Floats) -> Floats:
    """For each source, the weights on the sums that estimate it, by Gauss-Jordan elimination.

    A source that leaves no trace, such as noise in traits of different people, gets weights of 0.
    """
    weights = np.zeros_like(expected)
    for source, measure, least in _MEASURES:
        own = -(expected[:, measure, None] * weights).sum(axis=0)
        own[measure] += 1
        own *= _inverse((own * expected[source]).sum(axis=0), least)
        weights -= (weights * expected[source]).sum(axis=1, keepdims=True) * own
        weights[source] = own
    return weights


def _inverse(values: Floats, least: float) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > least)
