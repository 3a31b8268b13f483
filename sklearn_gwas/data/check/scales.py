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


def noise_and_scales(
    found: Findings, usable: Mask, block: Indices, n_genomes: float | None
) -> tuple[Floats, float, Floats]:
    """φ with leaks, the study's variance inflation, and each variant's factor from its block."""
    loose = np.flatnonzero(usable & (found.innovation_variance > _LOOSE))
    if len(loose) < _FEWEST:
        return found.noise, 1.0, np.ones(len(block))
    squares, reach = (
        found.innovation[loose] ** 2 / found.innovation_variance[loose],
        found.reach[loose],
    )
    noise = found.noise
    if found.gains.any():
        # The last row is for a panel of another ancestry, whose errors exceed those of sampling.
        exposure = np.vstack([found.exposure, noise - 1], dtype=np.float32)
        weights = leak_weights(squares, noise[loose], reach, exposure[:, loose], n_genomes or 0)
        noise = noise + weights.astype(np.float32) @ exposure
    own = noise[loose]
    confounding, factors = _scales(squares / own, reach / own, block[loose], block[-1] + 1)
    return noise, confounding, factors[block]


def _scales(squares: Floats, reach: Floats, block: Indices, n_blocks: int) -> tuple[float, Floats]:
    squares = squares.clip(max=_LARGEST_SQUARE * max(1.0, np.median(squares) / MEDIAN_CHI_SQUARE))
    slope = _polygenic_slope(squares, reach)
    unexplained = squares - slope * reach
    confounding = float(unexplained.mean())
    if confounding < 1 + 2 * squares.std() / np.sqrt(len(squares)):
        confounding = 1.0

    def block_means(values: Floats) -> Floats:
        return np.bincount(block, values, n_blocks) / counts

    counts = np.bincount(block, minlength=n_blocks).clip(1)
    chance = 2 * np.sqrt(2 / counts) * block_means(confounding + slope * reach)
    factors = (block_means(unexplained) - chance) / confounding
    return confounding, factors.clip(1)


def _polygenic_slope(squares: Floats, reach: Floats) -> float:
    """A cautious slope: variance that the LD scores cannot claim counts as confounding."""
    guess = max(squares.mean() - 1, 0) / reach.mean()
    line = fit_line(squares, reach, 1 / (1 + guess * reach) ** 2, min(200, len(reach) // 10))
    return float(np.fmax(line.estimate[1] - line.standard_error[1], 0))
