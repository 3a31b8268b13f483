"""Discount the noise that estimating the unselected remainder adds to a genetic covariance."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.correlation.cohort import Cohort
from sklearn_gwas.correlation.moments import CorrectedMoments
from sklearn_gwas.correlation.refit import POLYGENIC
from sklearn_gwas.correlation.splitting import SplitSums

_CORRELATION_VARIANCE = 1 / 3  # of the uniform distribution on [−1, 1]
_CROSS = np.array([0, 1, 0])


def shrink_remainder(
    covariance: Floats, cohort: Cohort, sums: SplitSums, moments: CorrectedMoments
) -> Floats:
    """``covariance`` without the part of each pair's remainder that is likely to be noise.

    Two small remainders cannot have a large covariance, but its estimate is as noisy as ever. It
    is weighted by its reliability, given that their correlation may be anything.
    """
    expected = sums.expected.copy()
    expected[:, POLYGENIC] = 0
    selected = CorrectedMoments(
        cohort, replace(sums, expected=expected, polygenic_variance=0 * sums.polygenic_variance)
    )
    remainder = (moments.values - selected.values).mean(axis=0)
    sizes, variances = remainder.diagonal().clip(0), covariance.diagonal()
    measured = cohort.measured.astype(float)
    shared = measured @ measured.T
    # The covariance of the traits' mean residuals, which says how the remainders err together.
    errors = moments.residual * shared / np.outer(shared.diagonal(), shared.diagonal()).clip(1)

    shrunk = covariance.copy()
    heritable = np.flatnonzero((variances > 0) & (errors.diagonal() > 0))
    for a, b in combinations(heritable.tolist(), 2):
        noise = moments.variance(a, b, 1)(_CROSS) - selected.variance(a, b, 1)(_CROSS)
        if noise <= 0:
            continue
        signal = _CORRELATION_VARIANCE * np.sqrt((sizes[[a, b]] ** 2 + noise).prod())
        excess = remainder[a, b] * noise / (noise + signal)
        # Noise that the two variances share cancels in the correlation: wholly, for equal traits.
        slope = errors[a, b] / (errors[a, a] * errors[b, b] + errors[a, b] ** 2)
        cancelled = covariance[a, b] * slope * (errors.diagonal()[[a, b]] / variances[[a, b]]).sum()
        shrunk[a, b] = shrunk[b, a] = covariance[a, b] - excess * (1 - cancelled)
    return shrunk
