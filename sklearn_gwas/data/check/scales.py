"""Tell confounding and poorly fitting blocks from polygenic signal, by the residuals' variance.

A standardised innovation has variance ``confounding + slope * reach``: polygenic signal grows with
its LD score, and confounding does not.
"""

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.check.block import Findings
from sklearn_gwas.data.check.leaks import leak_weights
from sklearn_gwas.data.check.mending import MEDIAN_CHI_SQUARE
from sklearn_gwas.data.ldscore import fit_line

# A panel cannot measure smaller conditional variances reliably.
_LOOSE = 0.05
_LARGEST_SQUARE = 25.0
_FEWEST = 30


def with_leaks(found: Findings, usable: Mask, n_genomes: float | None) -> Floats:
    """φ with the noise that strong effects add beyond what the panel's size explains."""
    loose = usable & (found.innovation_variance > _LOOSE)
    if loose.sum() < _FEWEST or not found.gains.any():
        return found.noise
    # The last row is for a panel of another ancestry, whose errors exceed those of sampling.
    exposure = np.vstack([found.exposure, found.noise - 1])
    squares = (found.innovation**2 / found.innovation_variance)[loose]
    weights = leak_weights(
        squares, found.noise[loose], found.reach[loose], exposure[:, loose], n_genomes or 0
    )
    return found.noise + weights @ exposure


def residual_scales(found: Findings, usable: Mask, block: Indices) -> tuple[float, Floats]:
    """The study's variance inflation, and each variant's further factor, from its block."""
    loose = usable & (found.innovation_variance > _LOOSE)
    if loose.sum() < _FEWEST:
        return 1.0, np.ones(len(block))
    squares = (found.innovation**2 / found.innovation_variance / found.noise)[loose]
    squares = squares.clip(max=_LARGEST_SQUARE * max(1.0, np.median(squares) / MEDIAN_CHI_SQUARE))
    reach = (found.reach / found.noise)[loose]
    slope = _polygenic_slope(squares, reach)
    unexplained = squares - slope * reach
    confounding = float(unexplained.mean())
    if confounding < 1 + 2 * squares.std() / np.sqrt(len(squares)):
        confounding = 1.0

    def block_means(values: Floats) -> Floats:
        return np.bincount(block[loose], values, block.max() + 1) / counts

    counts = np.bincount(block[loose], minlength=block.max() + 1).clip(1)
    chance = 2 * np.sqrt(2 / counts) * block_means(confounding + slope * reach)
    factors = (block_means(unexplained) - chance) / confounding
    return confounding, factors.clip(1)[block]


def _polygenic_slope(squares: Floats, reach: Floats) -> float:
    """A cautious slope: variance that the LD scores cannot claim counts as confounding."""
    guess = max(squares.mean() - 1, 0) / reach.mean()
    line = fit_line(squares, reach, 1 / (1 + guess * reach) ** 2, min(200, len(reach) // 10))
    return float(np.fmax(line.estimate[1] - line.standard_error[1], 0))
