"""Judge a selection against the known causal variants of a simulation.

Selections and truths are boolean masks aligned with ``data.variants``.
"""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data import findings
from sklearn_gwas.data.summary import SummaryData

__all__ = [
    "false_discovery_proportion",
    "marginal_sets",
    "power",
    "precision",
    "purity",
    "recall",
    "size",
]


def _masks(*masks: Any) -> list[Mask]:
    arrays = [np.asarray(mask) for mask in masks]
    if any(a.dtype != bool or a.ndim != 1 or a.shape != arrays[0].shape for a in arrays):
        raise InputError("Give boolean masks with one entry a variant, such as get_support().")
    return arrays


def _labels(labels: Any, n_variants: int) -> Indices:
    if np.shape(labels) != (n_variants,):
        raise InputError(f"Give one group or set label for each of the {n_variants:,} variants.")
    return pd.factorize(np.asarray(labels), use_na_sentinel=False)[0]


def _by_group(mask: Mask, groups: Any) -> Mask:
    return np.bincount(_labels(groups, len(mask)), mask) > 0


def precision(selected: Mask, causal: Mask) -> float:
    """The share of the selected variants that are causal; NaN if none is selected."""
    selected, causal = _masks(selected, causal)
    return float(causal[selected].mean()) if selected.any() else np.nan


def recall(selected: Mask, causal: Mask) -> float:
    """The share of the causal variants that are selected; NaN if none is causal."""
    return precision(causal, selected)


def power(selected: Mask, causal: Mask, groups: Indices) -> float:
    """The share of the groups with a causal variant in which something is selected."""
    selected, causal = _masks(selected, causal)
    return recall(_by_group(selected, groups), _by_group(causal, groups))


def false_discovery_proportion(
    selected: Mask, causal: Mask, groups: Indices | None = None, *, by_group: bool = False
) -> float:
    """The share of the discoveries that are false; 0 if there is none.

    With ``groups``, a variant is false if its group holds no causal variant, which is the error
    that knockoffs control. With ``by_group`` too, each group counts once.
    """
    selected, causal = _masks(selected, causal)
    if groups is not None:
        causal = _by_group(causal, groups)
        if by_group:
            selected = _by_group(selected, groups)
        else:
            causal = causal[_labels(groups, len(selected))]
    return 1 - precision(selected, causal) if selected.any() else 0.0


def size(selected: Mask, sets: Indices) -> Indices:
    """The number of selected variants in each set that has any, in genome order."""
    (selected,) = _masks(selected)
    return np.bincount(pd.factorize(_labels(sets, len(selected))[selected])[0])


def purity(selected: Mask, sets: Indices, data: SummaryData) -> Floats:
    """The smallest r² in the panel between two selected variants of each set, in genome order."""
    selected, _ = _masks(selected, data.usable)
    labels = pd.factorize(_labels(sets, len(selected))[selected])[0]
    firsts = np.unique(labels, return_index=True)[1]
    return findings.purities(data, np.flatnonzero(selected), labels)[firsts]


def marginal_sets(data: SummaryData) -> tuple[Mask, Indices]:
    """Marginal testing as a comparator: the variants with p < 5e-8, and their loci (0 for none)."""
    selected = findings.significant(data)
    loci = np.zeros(len(selected), np.int64)
    loci[selected] = findings.number_loci(data, np.flatnonzero(selected))
    return selected, loci
