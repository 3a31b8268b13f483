"""Bring variants that were measured in different numbers of people onto one footing."""

import numpy as np

from sklearn_gwas.core.arrays import Floats, Mask
from sklearn_gwas.core.linalg import cholesky, solve
from sklearn_gwas.data.neighbours import Neighbours

SMALLEST_SHARE = 0.5
_SMOOTH_BELOW = 0.8
_NOT_NESTED = 0.1


def sample_shares(n: Floats) -> Floats | None:
    """Each N over the block's usual one, or None where all are within 1%. NaN gives 1."""
    if np.fmin.reduce(n) >= 0.99 * np.fmax.reduce(n):
        return None
    known = np.sort(n[~np.isnan(n)])
    return np.where(np.isnan(n), 1.0, n / known[int(0.9 * (len(known) - 1) + 0.5)])


def full_sample_residual(
    residual: Floats, shares: Floats, present: Mask, model: Neighbours
) -> Floats:
    """What the residuals of z/√share would be, had every variant been measured in everyone.

    Smaller samples are taken to be nearly nested in larger ones, as in a meta-analysis.
    """
    if shares[present].min() >= _SMOOTH_BELOW:
        return residual * np.sqrt(shares)
    shares = shares[present].clip(max=1)
    ld = model.ld()[np.ix_(present, present)]
    observed = ld / np.maximum(shares, shares[:, None]) + np.diag(_NOT_NESTED * (1 / shares - 1))
    smooth = np.zeros(len(residual))
    smooth[present] = solve(cholesky(observed), residual[present]) @ ld
    return smooth
