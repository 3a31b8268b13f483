"""Check a whole study, block by block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.check.block import BlockTask, Findings, check_block
from sklearn_gwas.data.check.boundaries import STRONG, Margin
from sklearn_gwas.data.check.mending import Action
from sklearn_gwas.data.check.refusal import mismatch_scores, refuse_mismatch
from sklearn_gwas.data.check.scales import residual_scales
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.working import PanelBlock, finite_size

_COMMON_FLIPS = 3e-4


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
    """The study's variance inflation, and its mismatch with the LD, overall and by block."""

    confounding: float
    mismatch: float
    block_mismatch: pd.Series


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
    found = _check_blocks(variants, panel, n_reference, False, n_jobs)
    if np.count_nonzero(found.action == Action.FLIPPED) > 1 + _COMMON_FLIPS * len(z):
        found = _check_blocks(variants, panel, n_reference, True, n_jobs)
    z[np.isin(found.action, (Action.FLIPPED, Action.OTHER_STRAND))] *= -1
    action = found.action
    action[excluded & (action != Action.UNKNOWN_STRAND)] = Action.EXCLUDED
    usable = action < Action.OUTLIER
    confounding, factors = residual_scales(found, usable, block)
    mismatch, block_mismatch = mismatch_scores(z, found, usable, block)
    tasks = _tasks(variants, panel, n_reference, False)
    refuse_mismatch(mismatch / _plain_inflation(z[usable], confounding), action, tasks)
    if finite_size(n_reference) is None:
        factors = np.ones(len(z))
    shrink = 1 / math.sqrt(confounding)
    checked = Checked(
        action,
        z,
        found.expected,
        np.where(usable, shrink * (found.fitted + found.residual), np.nan),
        shrink * found.effects,
        shrink * found.residual,
        found.noise * factors,
        found.noise * (factors - 1),
        found.ld_score,
    )
    return checked, Verdict(confounding, mismatch, block_mismatch)


def _plain_inflation(z: Floats, confounding: float) -> float:
    """The part of the inflation that z itself shows. Wrong LD inflates only the residuals."""
    return float(np.clip(np.mean(np.minimum(z * z, 25)), 1, confounding)) if len(z) else 1.0


def _as_given(z: Floats, strand_unknown: Mask, excluded: Mask) -> tuple[Checked, Verdict]:
    action = np.select([strand_unknown, excluded], [Action.UNKNOWN_STRAND, Action.EXCLUDED])
    zeros = np.zeros(len(z))
    adjusted = np.where(action, np.nan, z)
    checked = Checked(action, z, zeros * np.nan, adjusted, zeros, z, zeros + 1, zeros, None)
    return checked, Verdict(1.0, math.nan, pd.Series(dtype=float))


def _check_blocks(
    variants: pd.DataFrame,
    panel: LDPanel,
    n_reference: float | None,
    flips_are_common: bool,
    n_jobs: int | None,
) -> Findings:
    index = variants["panel_index"].to_numpy()
    blocks, starts = np.unique(variants["block"].to_numpy(), return_index=True)
    results = run_blocks(
        check_block,
        _tasks(variants, panel, n_reference, flips_are_common),
        n_jobs=n_jobs,
        description="Checking z against LD",
        total=len(blocks),
    )
    found = np.empty((len(Findings._fields), len(index)))
    stops = [*starts[1:], len(index)]
    for result, block, start, stop in zip(results, blocks, starts, stops, strict=True):
        found[:, start:stop] = np.array(result)[:, index[start:stop] - panel.edges[block]]
    return Findings(found[0].astype(np.int8), *found[1:])


def _tasks(
    variants: pd.DataFrame, panel: LDPanel, n_reference: float | None, flips_are_common: bool
) -> Iterator[BlockTask]:
    index = variants["panel_index"].to_numpy()
    z, n = np.full((2, panel.edges[-1]), np.nan)
    unknown = np.zeros(len(z), bool)
    z[index], n[index], unknown[index] = variants["z"], variants["n"], variants["strand_unknown"]
    known_z = np.where(unknown, np.nan, z)

    def margin(edge: int, foreign: slice) -> Margin | None:
        if not (np.abs(known_z[foreign]) > STRONG).any():
            return None
        return Margin(known_z[foreign], panel.source.window(np.arange(*panel.margins[edge])))

    for block in np.unique(variants["block"].to_numpy()).tolist():
        first, stop = panel.edges[block : block + 2]
        yield BlockTask(
            PanelBlock.of(panel, block, n_reference),
            z[first:stop],
            n[first:stop],
            unknown[first:stop],
            margin(block, slice(panel.margins[block, 0], first)),
            margin(block + 1, slice(stop, panel.margins[block + 1, 1])),
            flips_are_common,
        )
