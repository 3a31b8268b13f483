"""From importances to q-values and e-values, for one draw."""

from typing import NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices


class Contests(NamedTuple):
    """For each variant or group: the winning copy κ, its lead τ, and the original's rank from 0."""

    kappa: Indices
    tau: Floats
    rank: Indices


def contests(values: Floats, ties: Floats | None, rng: np.random.Generator) -> Contests:
    """Rank the copies in each row by ``values``, then by ``ties``, then at random.

    τ is the largest value less the median of the others.
    """
    keys = [rng.random(values.shape), *([] if ties is None else [ties]), values]
    order = np.lexsort(keys, axis=1)[:, ::-1]
    ranked = np.take_along_axis(values, order, axis=1)
    m = values.shape[1] - 1
    tau = ranked[:, 0] - (ranked[:, (m + 1) // 2] + ranked[:, m // 2 + 1]) / 2
    return Contests(order[:, 0], tau, order.argmin(axis=1))


class Tally(NamedTuple):
    """Counts at each contest's own τ as the threshold, for the contests in ``order`` of falling τ.

    ``false`` estimates the false discoveries among the ``wins``.
    """

    order: Indices
    wins: Indices
    false: Floats


def tally(found: Contests, n_knockoffs: int, groups: Indices | None, n_decoy_ranks: int) -> Tally:
    """Count wins, and estimate the false ones from originals in the last ``n_decoy_ranks``.

    A null original takes each rank with the same chance. With ``groups``, one whole group may be
    false together, so the offset is the most contests that any has, rather than 1.
    """
    order = np.argsort(-found.tau, kind="stable")[: np.count_nonzero(found.tau > 0)]
    rank, falling = found.rank[order], -found.tau[order]
    offset = np.ones(len(order))
    if groups is not None:
        by_group = np.argsort(groups[order], kind="stable")
        labels = groups[order][by_group]
        offset[by_group] += np.arange(len(order)) - np.searchsorted(labels, labels)
    decoys = np.cumsum(rank > n_knockoffs - n_decoy_ranks)
    false = (np.maximum.accumulate(offset) + decoys) / n_decoy_ranks
    last_equal = np.searchsorted(falling, falling, side="right") - 1
    return Tally(order, np.cumsum(rank == 0)[last_equal], false[last_equal])


def knockoff_qvalues(found: Contests, counts: Tally) -> Floats:
    """The smallest estimated false discovery proportion at which each original is selected."""
    estimates = counts.false / counts.wins.clip(1)
    q = np.ones(len(found.tau))
    q[counts.order] = np.minimum.accumulate(estimates[::-1])[::-1].clip(max=1)
    return np.where(found.rank == 0, q, 1.0)


def knockoff_evalues(found: Contests, counts: Tally, fdr: float, n_groups: int) -> Floats:
    """E-values whose sum over null groups has mean at most ``n_groups`` (Ren and Barber 2024).

    The threshold rises until the filter at ``fdr`` passes, or too few wins are left for it to.
    """
    e = np.zeros(len(found.tau))
    if not len(counts.order):
        return e
    target = fdr * counts.wins * (1 + 1e-12)
    stops = np.flatnonzero((counts.false <= target) | (target < counts.false.min()))
    if len(stops):
        above = counts.order[: stops[-1] + 1]
        e[above[found.rank[above] == 0]] = n_groups / counts.false[stops[-1]]
    return e


def ebh_qvalues(e: Floats, n_groups: int) -> Floats:
    """The smallest level at which the e-BH procedure selects each group."""
    order = np.argsort(-e)[: np.count_nonzero(e)]
    q = np.ones(len(e))
    levels = n_groups / (e[order] * np.arange(1, len(order) + 1))
    q[order] = np.minimum.accumulate(levels[::-1])[::-1].clip(max=1)
    return q
