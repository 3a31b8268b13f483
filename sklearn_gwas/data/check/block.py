"""Check one block."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.check.boundaries import Margin, fit_strong_effects
from sklearn_gwas.data.check.leaks import LENGTHS
from sklearn_gwas.data.check.mending import Action, Mender
from sklearn_gwas.data.check.sample_sizes import (
    SMALLEST_SHARE,
    full_sample_residual,
    sample_shares,
)
from sklearn_gwas.data.working import PanelBlock


@dataclass(frozen=True)
class BlockTask:
    """A trait's values for every variant of a panel's block, NaN where it has none.

    ``places`` are the positions of the margins' variants and the block's, in order.
    ``background`` is the noise that an earlier round found, beyond that of sampling.
    """

    source: PanelBlock
    z: Floats
    n: Floats
    strand_unknown: Mask
    before: Margin | None
    after: Margin | None
    places: Floats
    background: float
    flips_are_common: bool


class Findings(NamedTuple):
    """What the check learnt, with one entry a variant."""

    action: Indices
    expected: Floats  # z as the other variants predict it
    variance: Floats  # of that prediction
    effects: Floats  # the strong effects
    fitted: Floats  # their z, with that of strong effects in neighbouring blocks
    residual: Floats
    noise: Floats  # φ
    innovation: Floats  # the residual less its prediction from earlier variants
    innovation_variance: Floats
    reach: Floats  # the innovation's LD score
    ld_score: Floats
    gains: Floats  # each strong effect's part of bᵀΣb
    exposure: Floats  # to effects whose LD is unknown; one row a length

    @classmethod
    def empty(cls, size: int) -> Findings:
        """Room for a genome. What only feeds estimates of the noise is in single precision."""
        rough = ("variance", "innovation", "innovation_variance", "reach", "gains")
        arrays = {name: np.empty(size, "f" if name in rough else "d") for name in cls._fields[1:-1]}
        return cls(np.empty(size, np.int8), **arrays, exposure=np.empty((len(LENGTHS), size), "f"))


def check_block(task: BlockTask) -> Findings:
    """Mend the block's z, and split it into strong effects and a residual."""
    source = task.source
    ld = source.window.matrix()
    model, reach, ld_score = source.model(ld)
    shares = sample_shares(task.n)
    root = 1.0 if shares is None else np.sqrt(shares)
    mender = Mender(task.z / root, ld, model, source.evidence, source.n_genomes, task.background)
    if shares is not None:
        mender.set_aside(shares < SMALLEST_SHARE, Action.LOW_N)
    if task.strand_unknown.any():
        mender.settle_strands(task.strand_unknown)
    expected, variance = mender.mend(task.flips_are_common, shares)
    z = np.where(mender.present, mender.z, np.nan)
    margins = task.before, task.after
    signals = fit_strong_effects(
        z, task.places, ld, margins, source.n_genomes, task.background, mender.sampling
    )
    residual = np.where(mender.present, z - signals.fitted, 0.0)
    if shares is not None and mender.present.any():
        residual = full_sample_residual(residual, shares, mender.present, model)
    return Findings(
        mender.actions,
        expected * root,
        variance,
        signals.effects,
        signals.fitted,
        residual,
        signals.noise,
        residual - mender.model.predict(residual),
        mender.model.variance,
        reach,
        ld_score,
        signals.gains,
        signals.exposure,
    )
