"""Why a row of summary statistics is dropped."""

from enum import IntEnum

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.matching.sites import numbers


class Reason(IntEnum):
    """The codes in an array with one entry a row."""

    KEPT = 0
    NO_Z = 1
    INFINITE_Z = 2
    NO_N = 3
    LOW_INFO = 4
    NO_ALLELE = 5
    OTHER_CHROMOSOME = 6
    NOT_LIFTED = 7
    ABSENT = 8
    ALLELES = 9
    AMBIGUOUS = 10
    REPEAT = 11
    CONFLICT = 12
    STRAND = 13
    FREQUENCY = 14
    RARE = 15
    NO_PLACE = 16


WORDS = {
    Reason.KEPT: "kept",
    Reason.NO_Z: "no z-score",
    Reason.INFINITE_Z: "infinite z-score (a p-value of 0)",
    Reason.NO_N: "no sample size",
    Reason.LOW_INFO: "badly imputed",
    Reason.NO_ALLELE: "no effect allele",
    Reason.OTHER_CHROMOSOME: "chromosome not in the panel",
    Reason.NOT_LIFTED: "no position in the panel's build",
    Reason.ABSENT: "not in the panel",
    Reason.ALLELES: "alleles differ from the panel's",
    Reason.AMBIGUOUS: "fits several variants",
    Reason.REPEAT: "repeated row",
    Reason.CONFLICT: "duplicates that disagree",
    Reason.STRAND: "A/T or C/G of unknown strand",
    Reason.FREQUENCY: "allele frequency far from the panel's",
    Reason.RARE: "too rare in the panel",
    Reason.NO_PLACE: "neither an ID nor a usable position",
}


def drop(reasons: Indices, rows: Indices | Mask, reason: Reason) -> None:
    """Give some rows a reason, unless they already have one."""
    before = reasons[rows]
    reasons[rows] = np.where(before == Reason.KEPT, np.uint8(reason), before)


def unusable_rows(table: pd.DataFrame, effect: Indices, min_info: float) -> Indices:
    """The reasons that a table gives by itself."""
    reasons = np.zeros(len(table), np.uint8)
    z, n = numbers(table, "z"), numbers(table, "n")
    drop(reasons, np.isnan(z), Reason.NO_Z)
    drop(reasons, np.isinf(z), Reason.INFINITE_Z)
    drop(reasons, ~(np.isfinite(n) & (n > 0)), Reason.NO_N)
    drop(reasons, numbers(table, "info") < min_info, Reason.LOW_INFO)
    drop(reasons, effect == 0, Reason.NO_ALLELE)
    return reasons


def drop_duplicates(reasons: Indices, rows: Indices, variant: Indices, z: Floats) -> None:
    """Of the rows for one variant keep the first if their z agree, and none if not."""
    if not len(rows) or np.bincount(variant).max() == 1:
        return
    shared = np.bincount(variant)[variant] > 1
    rows, groups = rows[shared], pd.Series(z[shared]).groupby(variant[shared])
    spread = (groups.transform("max") - groups.transform("min")).to_numpy()
    drop(reasons, rows[spread > 0.01], Reason.CONFLICT)
    drop(reasons, rows[groups.cumcount().to_numpy() > 0], Reason.REPEAT)


def count_reasons(reasons: Indices) -> dict[str, int]:
    """How many rows were dropped for each reason, the commonest first."""
    counts = {
        WORDS[reason]: int(np.count_nonzero(reasons == reason)) for reason in list(Reason)[1:]
    }
    return {words: n for words, n in sorted(counts.items(), key=lambda item: -item[1]) if n}
