"""Filter each draw of the knockoffs, and aggregate the draws."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.runner import random_stream
from sklearn_gwas.knockoffs.importances import Entries, Importances
from sklearn_gwas.knockoffs.qvalues import (
    Contests,
    Tally,
    contests,
    ebh_qvalues,
    knockoff_evalues,
    knockoff_qvalues,
    tally,
)


@dataclass(frozen=True)
class Draw:
    """One draw's contests, among the variants or groups in ``units``. The others have none."""

    units: Indices
    found: Contests
    counts: Tally
    qvalues: Floats


@dataclass(frozen=True)
class Draws:
    """All draws. Their results have one entry a variant, which at group level is its group's."""

    draws: list[Draw]
    unit_of: Indices
    n_units: int

    @classmethod
    def of(cls, importances: Importances, by_group: bool, n_decoy_ranks: int) -> Self:
        entries, groups = importances.entries, importances.groups
        order = np.argsort(entries.draw, kind="stable")
        edges = np.searchsorted(entries.draw[order], np.arange(importances.n_draws + 1))
        draws = []
        for draw, (a, b) in enumerate(pairwise(edges)):
            own = entries.take(order[a:b])
            own = _summed(own, groups) if by_group else own
            found = contests(own.values, own.ties, random_stream(importances.seed, draw))
            within = None if by_group else groups[own.variant]
            counts = tally(found, importances.n_knockoffs, within, n_decoy_ranks)
            draws.append(Draw(own.variant, found, counts, knockoff_qvalues(found, counts)))
        unit_of = groups if by_group else np.arange(len(groups))
        return cls(draws, unit_of, int(unit_of.max()) + 1)

    def spread(self, values: list[Floats], elsewhere: float) -> Floats:
        """Each draw's values for its units, as an array of shape (draws, variants)."""
        table = np.full((len(self.draws), self.n_units), elsewhere)
        for row, draw, own in zip(table, self.draws, values, strict=True):
            row[draw.units] = own
        return table[:, self.unit_of]

    def median_qvalues(self) -> Floats:
        """The smallest level at which more than half of the draws select each."""
        return self._majority([draw.qvalues for draw in self.draws], 1.0)

    def median_w(self) -> Floats:
        """The largest W that more than half of the draws reach."""
        negated = [-draw.found.tau * (draw.found.rank == 0) for draw in self.draws]
        return np.abs(self._majority(negated, 0.0))

    def frequency(self, fdr: float) -> Floats:
        """The share of the draws that select each on their own."""
        chosen = np.concatenate([draw.units[passes(draw.qvalues, fdr)] for draw in self.draws])
        return (np.bincount(chosen, minlength=self.n_units) / len(self.draws))[self.unit_of]

    def evalue_qvalues(self, fdr: float) -> Floats:
        """e-BH on the mean e-values of draws that are each filtered at half of ``fdr``."""
        total = np.zeros(self.n_units)
        for draw in self.draws:
            total[draw.units] += knockoff_evalues(draw.found, draw.counts, fdr / 2, self.n_units)
        return ebh_qvalues(total / len(self.draws), self.n_units)[self.unit_of]

    def _majority(self, values: list[Floats], largest: float) -> Floats:
        """The upper median over the draws, in memory that follows the contests won."""
        units = np.concatenate([draw.units for draw in self.draws])
        flat = np.concatenate(values)
        below = np.flatnonzero(flat < largest)
        below = below[np.lexsort((flat[below], units[below]))]
        counts, middle = np.bincount(units[below], minlength=self.n_units), len(self.draws) // 2
        medians, enough = np.full(self.n_units, largest), counts > middle
        medians[enough] = flat[below[(np.cumsum(counts) - counts)[enough] + middle]]
        return medians[self.unit_of]


def passes(qvalues: Floats, fdr: float) -> Floats:
    """q ≤ fdr, where a ratio such as 3/30 equals 0.1 in spite of rounding."""
    return qvalues <= fdr * (1 + 1e-12)


def _summed(entries: Entries, groups: Indices) -> Entries:
    """The importances of groups: the sums over their variants."""
    order = np.argsort(groups[entries.variant], kind="stable")
    labels, starts = np.unique(groups[entries.variant][order], return_index=True)
    values = np.add.reduceat(entries.values[order], starts)
    ties = None if entries.ties is None else np.add.reduceat(entries.ties[order], starts)
    return Entries(entries.draw[: len(labels)], labels, values, ties)
