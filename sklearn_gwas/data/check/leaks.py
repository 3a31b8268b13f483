"""The noise that strong effects add through LD that the panel does not show.

A z of 60 and an r of 0.04, a megabase away in another block, move a z by 2.4. Such LD is below the
noise of a small panel, and outside its blocks. Its size is learnt from the study instead: from how
the residuals' variance grows with the exposure, Σ b²·exp(−distance / length), at a few lengths.
"""

import numpy as np
from scipy.optimize import lsq_linear

from sklearn_gwas.core.arrays import Floats, Indices

LENGTHS = np.array([1e5, 4e5, 1.6e6])[:, None]
# More than this mean r² at each length, or squared error in r, is signal rather than LD.
_LARGEST_R2, _LARGEST_ERROR = [0.012, 0.004, 0.001], 0.003
_LARGEST_SQUARE = 25.0
_MOST_ROWS = 100_000
# The largest leaks pass for effects, and are missing from the residuals.
_ALLOWANCE = 1.3


def exposure_to(sources: Floats, weights: Floats, places: Floats) -> Floats:
    """Exposures of shape (lengths, p) to effects at ``sources``, with weights (effects, p)."""
    distances = np.abs(sources[:, None] - places).astype(np.float32)
    return (np.exp(distances / -LENGTHS[:, None].astype(np.float32)) * weights).sum(axis=1)


def distant_exposure(
    places: Floats, gains: Floats, starts: Indices, low: Floats, high: Floats
) -> Floats:
    """Each variant's exposure to the effects below its block's ``low`` or above its ``high``.

    The blocks begin at the rows ``starts``.
    """
    strong, sizes = np.flatnonzero(gains > 0), np.diff(starts, append=len(places))
    exposure = np.zeros((len(LENGTHS), len(places)), np.float32)
    for sign, order, limit in ((1, strong, low), (-1, strong[::-1], high)):
        sources = sign * places[order]
        totals = np.logaddexp.accumulate(np.log(gains[order]) + sources / LENGTHS, axis=1)
        totals = np.column_stack([np.full(len(LENGTHS), -np.inf), totals])
        at_limit = totals[:, np.searchsorted(sources, sign * limit)] - sign * limit / LENGTHS
        beyond = (sign * (places - limit.repeat(sizes))).astype(np.float32)
        for row, logs, length in zip(exposure, at_limit, LENGTHS.ravel().tolist(), strict=True):
            row += np.exp((logs.astype(np.float32).repeat(sizes) - beyond / length).clip(-50, 50))
    return exposure


def leak_weights(
    squares: Floats, noise: Floats, reach: Floats, exposure: Floats, n_genomes: float
) -> Floats:
    """What each row of ``exposure`` adds to φ, by weighted least squares within bounds.

    Confounding and polygenic signal, which grows with ``reach`` and gathers around strong effects,
    are fitted beside them.
    """
    rows = slice(None, None, len(squares) // _MOST_ROWS + 1)
    squares, noise, reach, exposure = squares[rows], noise[rows], reach[rows], exposure[:, rows]
    others = [np.ones(len(squares)), reach, reach * exposure[1]]
    design = np.vstack([exposure, *others])
    largest = np.r_[_LARGEST_R2, _LARGEST_ERROR * max(n_genomes, 1), [np.inf] * len(others)]
    expected = noise + exposure[:-1].sum(axis=0) / 1_000
    for _ in range(3):
        columns = design / expected
        response = (np.minimum(squares, _LARGEST_SQUARE * expected) - noise) / expected
        sizes = np.linalg.norm(columns, axis=1).clip(1e-6)
        products = columns @ columns.T / sizes / sizes[:, None] + 1e-8 * np.eye(len(design))
        lower = np.linalg.cholesky(products)
        target = np.linalg.solve(lower, columns @ response / sizes)
        weights = lsq_linear(lower.T, target, (0, largest * sizes), "bvls").x / sizes
        expected = noise + weights @ design
    return _ALLOWANCE * weights[: len(exposure)] / (1 + weights[len(exposure)])
