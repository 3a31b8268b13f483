"""Carry effects from one study to another, and score them there."""

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.linalg import rearranged
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.data.working import WorkingBlock


def align(study: SummaryData, other: SummaryData) -> tuple[Indices, Floats]:
    """Each variant's row in ``other`` or -1, and the sign of its effect there."""
    ours, theirs = study.variants, other.variants
    if study.panel.fingerprint == other.panel.fingerprint:
        rows = pd.Index(theirs["panel_index"]).get_indexer(ours["panel_index"])
        return rows, np.ones(len(rows))

    def names(table: pd.DataFrame, first: str, second: str) -> pd.Index:
        return pd.Index(table["variant_id"].str.cat([table[first], table[second]], ":", na_rep=""))

    known = names(theirs, "effect_allele", "other_allele")
    single = np.flatnonzero(~known.duplicated(keep=False))
    same = known[single].get_indexer(names(ours, "effect_allele", "other_allele"))
    swapped = known[single].get_indexer(names(ours, "other_allele", "effect_allele"))
    rows = np.append(single, -1)[np.where(same >= 0, same, swapped)]
    if (rows < 0).all():
        raise InputError("These data share no variant with those of fit. A new trait needs fit.")
    return rows, np.where(same >= 0, 1.0, -1.0)


def explained_variance(
    effects: Floats, study: SummaryData, other: SummaryData, n_jobs: int | None = None
) -> float:
    """The share of the trait's variance in ``other`` that standardised ``effects`` explain.

    It is 2βᵀr − βᵀΣβ with r = z/√n. Variants that ``other`` lacks count as 0.
    """
    rows, signs = align(study, other)
    carried = np.zeros(other.shape[1])
    carried[rows[rows >= 0]] = (signs * effects)[rows >= 0] * np.sqrt(other.n)
    tasks = [(b, carried[b.rows]) for b in other.working_blocks() if carried[b.rows].any()]
    return float(sum(run_blocks(_explained, tasks, n_jobs=n_jobs, description="Scoring")) / other.n)


def _explained(task: tuple[WorkingBlock, Floats]) -> float:
    block, effects = task
    ld, active = block.source.working_ld(), np.flatnonzero(effects)
    z, effects = (block.scale * block.z(ld.__getitem__))[active], effects[active]
    return float(2 * effects @ z - effects @ rearranged(ld, block.places[active]) @ effects)


def joint_effects(study: SummaryData, support: Mask, ridge: float) -> Floats:
    """Standardised effects of the variants in ``support`` together, by ridge regression."""
    effects = np.zeros(study.shape[1])
    for block in study.working_blocks():
        chosen = np.flatnonzero(support[block.rows])
        if len(chosen):
            ld = block.source.working_ld()
            gram = rearranged(ld, block.places[chosen]) + ridge * np.eye(len(chosen))
            z = block.scale * block.z(ld.__getitem__)
            effects[block.rows[chosen]] = np.linalg.solve(gram, z[chosen])
    return effects / np.sqrt(study.n)
