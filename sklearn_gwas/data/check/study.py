"""Check a whole study, block by block."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.check.block import Findings
from sklearn_gwas.data.check.mending import Action
from sklearn_gwas.data.check.refusal import mismatch_scores, refuse_mismatch
from sklearn_gwas.data.check.rounds import Study
from sklearn_gwas.data.check.scales import noise_and_scales
from sklearn_gwas.data.ldscore import chi_square_line
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.working import MOST_GENOMES, finite_size

SEVERE_CONFOUNDING = 1.75
_COMMON_FLIPS = 3e-4
_MOST_ROUNDS, _NOISIER, _OVERSHOOT = 4, 0.6, 1.5


@dataclass(frozen=True)
class Checked:
    """One entry a variant. All but ``z`` and ``expected`` are corrected for confounding.

    ``adjusted`` is the z of the strong ``effects``, also those of neighbouring blocks, plus the
    ``residual``. ``noise`` is φ, of which ``excess`` is more than the panel's size explains.
    """

    action: Indices
    z: Floats
    expected: Floats
    adjusted: Floats
    effects: Floats
    residual: Floats
    noise: Floats
    excess: Floats
    ld_score: Floats | None

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if array is not None:
                array.flags.writeable = False

    def take(self, rows: Indices | Mask) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if array is None else array[rows] for array in arrays))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Verdict:
    """The variance inflation, the mismatch with the LD, and the LD-score intercept."""

    confounding: float
    mismatch: float
    block_mismatch: pd.Series
    intercept: float = math.nan
    intercept_se: float = math.nan


def check_study(
    variants: pd.DataFrame,
    panel: LDPanel,
    n_reference: float | None,
    excluded: Mask,
    n_jobs: int | None,
) -> tuple[Checked, Verdict]:
    """Mend z, fit its strong effects and measure its noise, or refuse LD that does not fit."""
    z, block = variants["z"].to_numpy(float, copy=True), variants["block"].to_numpy()
    if n_reference == math.inf:
        return _as_given(z, variants["strand_unknown"].to_numpy(), excluded)
    study = Study(variants, panel, n_reference)
    found, noise, confounding, factors = _settle(study, excluded, n_jobs)
    z[np.isin(found.action, (Action.FLIPPED, Action.OTHER_STRAND))] *= -1
    action = found.action
    action[excluded & (action != Action.UNKNOWN_STRAND)] = Action.EXCLUDED
    usable = action < Action.OUTLIER
    tolerance = noise
    if finite_size(n_reference) is None:
        factors = np.ones(len(z))
        # The sparse model that predicts z is not exact, even where the LD is.
        tolerance = noise + np.bincount(block, found.gains)[block] / MOST_GENOMES
    mismatch, block_mismatch = mismatch_scores(z, found._replace(noise=tolerance), usable, block)
    tasks = study.tasks(study.blocks, np.zeros(len(panel.blocks)), False)
    refuse_mismatch(mismatch / _plain_inflation(z[usable], confounding), action, tasks)
    line = chi_square_line(z[usable], found.ld_score[usable], variants["n"].median())
    intercept, error = line.estimate[0], line.standard_error[0]
    if confounding > SEVERE_CONFOUNDING:
        # Among relatives LD spans the genome, and the residuals show only part of what it adds.
        confounding = float(np.fmax(confounding, intercept - 2 * error))
    shrink = 1 / math.sqrt(confounding)
    checked = Checked(
        action,
        z,
        found.expected,
        np.where(usable, shrink * (found.fitted + found.residual), np.nan),
        shrink * found.effects,
        shrink * found.residual,
        noise * factors,
        noise * factors - found.noise,
        found.ld_score,
    )
    return checked, Verdict(confounding, mismatch, block_mismatch, float(intercept), float(error))


def _plain_inflation(z: Floats, confounding: float) -> float:
    """The part of the inflation that z itself shows. Wrong LD inflates only the residuals."""
    return float(np.clip(np.mean(np.minimum(z * z, 25)), 1, confounding)) if len(z) else 1.0


def _as_given(z: Floats, strand_unknown: Mask, excluded: Mask) -> tuple[Checked, Verdict]:
    action = np.select([strand_unknown, excluded], [Action.UNKNOWN_STRAND, Action.EXCLUDED])
    zeros = np.zeros(len(z))
    adjusted = np.where(action, np.nan, z)
    checked = Checked(action, z, zeros * np.nan, adjusted, zeros, z, zeros + 1, zeros, None)
    return checked, Verdict(1.0, math.nan, pd.Series(dtype=float))


def _settle(
    study: Study, excluded: Mask, n_jobs: int | None
) -> tuple[Findings, Floats, float, Floats]:
    """The findings, φ with leaks, and the residual scales.

    Noise that is not expected passes for effects and for wrong alleles. So blocks that prove
    noisier are checked again, and all are if flips prove common.
    """
    background, common = np.zeros(len(study.panel.blocks)), False
    waiting = study.blocks
    for _ in range(_MOST_ROUNDS):
        found = study.check(waiting, background, common, n_jobs)
        usable = (found.action < Action.OUTLIER) & ~excluded
        noise, confounding, factors = noise_and_scales(
            found, usable, study.block, study.n_reference
        )
        beyond = np.maximum.reduceat(confounding * noise - found.noise, study.starts)
        expected = np.minimum.reduceat(found.noise, study.starts) + background[study.blocks]
        noisier = beyond - background[study.blocks] > _NOISIER * expected
        waiting = study.blocks[noisier]
        background[waiting] = _OVERSHOOT * beyond[noisier]
        n_flips = np.count_nonzero(~np.isin(study.block[found.action == Action.FLIPPED], waiting))
        if not common and n_flips > 1 + _COMMON_FLIPS * len(usable):
            common, waiting = True, study.blocks
        if not len(waiting):
            break
    return found, noise, confounding, factors
