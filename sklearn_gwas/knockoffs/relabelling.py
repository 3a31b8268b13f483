"""Hide from a model which copy of a group is the original.

With representatives, D is not quite block-diagonal, so a strong effect leaks into the other groups
of its own copy. Left there, the leak would favour the originals. Here it follows the effect to its
new label, where a model that knows (Σ, D) expects it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import random_stream
from sklearn_gwas.knockoffs.factors import Factors
from sklearn_gwas.knockoffs.knockoff_data import LABEL_STREAM, KnockoffTask


@dataclass(frozen=True)
class Relabelling:
    """In each draw, copy ``m`` of a variant gets the label ``(m + shift) % (M + 1)``.

    Variants are in the factors' order, as :meth:`KnockoffTask.sample` gives them.
    """

    columns: Indices
    shifts: Indices
    strong: Indices
    leaks: Floats

    @classmethod
    def of(cls, task: KnockoffTask, factors: Factors, every_group: bool) -> Self:
        """Relabel every group or, for a model that treats copies alike, those of strong effects."""
        working = task.working
        strong = np.flatnonzero(working.effects)
        places, groups = working.places[strong], np.empty_like(factors.groups)
        groups[factors.rank] = factors.groups
        elsewhere = factors.groups[places, None] != groups
        leaks = working.effects[strong, None] * factors.d_rows(places) * elsewhere
        columns = np.flatnonzero(every_group | ~elsewhere.all(axis=0))
        rng = random_stream(task.seed, working.source.index, LABEL_STREAM)
        n_copies = task.construction.recipe.n_knockoffs + 1
        shifts = (n_copies * rng.random((task.n_draws, groups.max() + 1))).astype(np.int64)
        where = np.searchsorted(columns, factors.rank[places])
        return cls(columns, shifts.take(groups[columns], axis=1), where, leaks)

    def hide(self, z: Floats) -> Floats:
        """A relabelled copy of z, of shape (draws, M + 1, p)."""
        hidden = z.copy()
        hidden[:, 0] -= self.leaks.sum(axis=0)
        _rotate(hidden, self.columns, self.shifts)
        _add_leaks(hidden, self.shifts.take(self.strong, axis=1), self.leaks)
        return hidden

    def reveal(self, values: Floats) -> Floats:
        """Put a model's values back under the true labels, in place."""
        _rotate(values, self.columns, -self.shifts)
        return values


@kernel
def _rotate(values: Floats, columns: Indices, shifts: Indices) -> None:
    n_copies = values.shape[1]
    held = np.empty(n_copies)
    for draw in range(len(values)):
        for k in range(len(columns)):
            for m in range(n_copies):
                held[(m + shifts[draw, k]) % n_copies] = values[draw, m, columns[k]]
            for m in range(n_copies):
                values[draw, m, columns[k]] = held[m]


@kernel
def _add_leaks(z: Floats, labels: Indices, leaks: Floats) -> None:
    for draw in range(len(z)):
        for k in range(len(leaks)):
            target, leak = z[draw, labels[draw, k]], leaks[k]
            for j in range(len(leak)):
                target[j] += leak[j]
