"""Groups of variants in LD, and the representatives that stand for each."""

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.linalg import inverse, rearranged
from sklearn_gwas.knockoffs.small_matrices import invert

_SMALL_GROUP = 64


def cluster_variants(ld: Floats, cutoff: float = 0.5) -> Indices:
    """Average-linkage groups: two merge while their mean |r| is at least ``cutoff``.

    The labels count from 0, in order of first appearance.
    """
    return pd.factorize(_average_linkage(np.abs(ld, dtype=float), float(cutoff)))[0]


@kernel
def _average_linkage(similarity: Floats, cutoff: float) -> Indices:
    """Nearest-neighbour chains. Unlike SciPy's, they stop at the cutoff and release the GIL."""
    p = len(similarity)
    label, size, chain = np.empty(p, np.int64), np.empty(p), np.empty(p, np.int64)
    for i in range(p):
        label[i], size[i] = i, 1
    # A size of 0 marks a group that was absorbed, or that has no partner left.
    for first in range(p):
        chain[0], length = first, 1
        while size[first]:
            a = chain[length - 1]
            b = previous = chain[length - 2] if length > 1 else -1
            row, best = similarity[a], similarity[a, b] if length > 1 else -1.0
            for k in range(first, p):
                if row[k] > best and size[k] and k != a:
                    b, best = k, row[k]
            if best < cutoff:
                size[a], length = 0, max(length - 1, 1)
            elif b != previous:
                chain[length], length = b, length + 1
            else:
                a, b = min(a, b), max(a, b)
                share = size[a] / (size[a] + size[b])
                for k in range(first, p):
                    merged = share * similarity[a, k] + (1 - share) * similarity[b, k]
                    similarity[a, k] = similarity[k, a] = merged
                size[a], size[b], label[b] = size[a] + size[b], 0, a
                length = max(length - 2, 1)
    for i in range(p):
        label[i] = label[label[i]]
    return label


def group_order(groups: Indices) -> tuple[Indices, Indices]:
    """The order that puts each group together, and where each then starts, with the end."""
    order = np.argsort(groups, kind="stable")
    return order, np.concatenate([[0], np.flatnonzero(np.diff(groups[order])) + 1, [len(order)]])


def choose_representatives(
    ld: Floats, precision: Floats, groups: Indices, threshold: float = 0.5
) -> Mask:
    """The variants of each group given which the rest is nearly independent of other groups.

    Each one explains most of the group's remaining variance. They suffice once the others' R² on
    them is, on average, above ``threshold`` times their R² on them and all other groups.
    ``precision`` is the inverse of ``ld``, and is overwritten.
    """
    order, edges = group_order(groups)
    for g in np.flatnonzero(np.diff(edges) > _SMALL_GROUP):
        members = order[edges[g] : edges[g + 1]]
        precision[np.ix_(members, members)] = inverse(rearranged(precision, members))
    chosen = np.zeros(len(ld), bool)
    chosen[order] = _choose(ld, precision, order, edges, threshold)
    return chosen


@kernel
def _choose(
    ld: Floats, precision: Floats, order: Indices, edges: Indices, threshold: float
) -> Mask:
    chosen = np.zeros(len(ld), np.bool_)
    for g in range(len(edges) - 1):
        a, b = edges[g], edges[g + 1]
        alone, given_others = np.empty((b - a, b - a)), np.empty((b - a, b - a))
        for j in range(b - a):
            for k in range(b - a):
                at = order[a + j], order[a + k]
                alone[j, k], given_others[j, k] = ld[at], precision[at]
        if b - a <= _SMALL_GROUP:
            invert(given_others)
        for left in range(b - a - 1, -1, -1):
            best, most = g * 0, -1.0  # a literal 0 would compile _condition twice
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
