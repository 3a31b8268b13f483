"""Groups of variants in LD, and the representatives that stand for each."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.linalg import inverse, rearranged
from sklearn_gwas.knockoffs.small_matrices import cut, invert

_SMALL_GROUP = 64


def cluster_variants(ld: Floats, cutoff: float = 0.5) -> Indices:
    """Average-linkage groups: two merge while their mean |r| is at least ``cutoff``.

    The labels count from 0, in order of first appearance.
    """
    if len(ld) == 1:
        return np.zeros(1, np.int64)
    distances = 1 - np.abs(squareform(ld, checks=False)).clip(max=1)
    return pd.factorize(fcluster(linkage(distances, "average"), 1 - cutoff, "distance"))[0]


def group_order(groups: Indices) -> tuple[Indices, Indices]:
    """The order that puts each group together, and where each then starts, with the end."""
    order = np.argsort(groups, kind="stable")
    return order, np.concatenate([[0], np.flatnonzero(np.diff(groups[order])) + 1, [len(order)]])


def choose_representatives(ld: Floats, groups: Indices, threshold: float = 0.5) -> Mask:
    """The variants of each group given which the rest is nearly independent of other groups.

    Each one explains most of the group's remaining variance. They suffice once the others' R² on
    them is, on average, above ``threshold`` times their R² on them and all other groups.
    """
    order, edges = group_order(groups)
    ld = rearranged(ld, order)
    precision = inverse(ld)
    for a, b in pairwise(edges.tolist()):
        if b - a > _SMALL_GROUP:
            precision[a:b, a:b] = inverse(precision[a:b, a:b])
    chosen = np.empty(len(ld), bool)
    chosen[order] = _choose(ld, precision, edges, threshold)
    return chosen


@kernel
def _choose(ld: Floats, precision: Floats, edges: Indices, threshold: float) -> Mask:
    chosen = np.zeros(len(ld), np.bool_)
    for g in range(len(edges) - 1):
        a, b = edges[g], edges[g + 1]
        alone, given_others = cut(ld, a, b, a, b), cut(precision, a, b, a, b)
        if b - a <= _SMALL_GROUP:
            invert(given_others)
        for left in range(b - a - 1, -1, -1):
            best, most = 0, -1.0
            for j in range(b - a):
                if not chosen[a + j]:
                    explained = 0.0
                    for k in range(b - a):
                        explained += alone[j, k] * alone[j, k]
                    # The margin keeps rounding from deciding between equals, as in any pair.
                    if explained / alone[j, j] > most * (1 + 1e-6):
                        best, most = j, explained / alone[j, j]
            chosen[a + best] = True
            _condition(alone, best)
            _condition(given_others, best)
            ratios = 0.0
            for j in range(b - a):
                if not chosen[a + j]:
                    ratios += (1 - alone[j, j]) / max(1 - given_others[j, j], 1e-12)
            if ratios > threshold * left:
                break
    return chosen


@kernel
def _condition(covariance: Floats, j: int) -> None:
    """Make it the covariance given variable ``j``."""
    row = covariance[j]
    for i in range(len(row)):
        if i != j:
            factor, target = covariance[i, j] / row[j], covariance[i]
            for k in range(len(row)):
                target[k] -= factor * row[k]
    for k in range(len(row)):
        row[k] = 0
