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

    ``shifts`` has a row for each draw, and a column for each variant of the panel's block.
    """

    shifts: Indices
    strong: Indices
    leaks: Floats

    @classmethod
    def of(cls, task: KnockoffTask, factors: Factors, every_group: bool) -> Self:
        """Relabel every group or, for a model that treats copies alike, those of strong effects."""
        working, groups = task.working, factors.groups
        strong = working.effects.nonzero()[0]
        places = working.places[strong]
        elsewhere = groups[places, None] != groups
        leaks = np.multiply(
            working.effects[strong, None] * elsewhere, factors.d_rows(places), order="C"
        )
        rng = random_stream(task.seed, working.source.index, LABEL_STREAM)
        n_copies = task.construction.recipe.n_knockoffs + 1
        shifts = (n_copies * rng.random((task.n_draws, groups.max() + 1))).astype(np.int64)
        return cls(shifts[:, groups] * (every_group | ~elsewhere.all(axis=0)), places, leaks)

    def hide(self, z: Floats) -> Floats:
        """A relabelled copy of z, of shape (draws, M + 1, p)."""
        hidden = np.empty(z.shape, z.dtype)
        _relabel(z, self.shifts, self.strong, self.leaks, self.leaks.sum(axis=0), hidden)
        return hidden

    def reveal(self, draws: Indices, places: Indices, values: Floats) -> Floats:
        """A model's values under the true labels, with one row for each draw and place."""
        n_copies = values.shape[1]
        labels = (self.shifts[draws, places, None] + np.arange(n_copies)) % n_copies
        return values[np.arange(len(values))[:, None], labels]


@kernel
def _relabel(
    z: Floats, shifts: Indices, strong: Indices, leaks: Floats, leaked: Floats, out: Floats
) -> None:
    n_draws, n_copies, p = z.shape
    for draw in range(n_draws):
        for j in range(p):
            label = shifts[draw, j]
            out[draw, label, j] = z[draw, 0, j] - leaked[j]
            for m in range(1, n_copies):
                label = label + 1 if label + 1 < n_copies else 0
                out[draw, label, j] = z[draw, m, j]
        for k in range(len(strong)):
            label = shifts[draw, strong[k]]
            for j in range(p):
                out[draw, label, j] += leaks[k, j]
