"""What an importance model hands to the filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.summary import SummaryData


class Entries(NamedTuple):
    """A row of ``values``, one for each copy, for each draw and variant that has any but 0.

    ``ties`` orders copies whose values are equal.
    """

    draw: Indices
    variant: Indices
    values: Floats
    ties: Floats | None = None

    @classmethod
    def join(cls, parts: Sequence[Entries]) -> Entries:
        columns: list[Any] = [
            None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)
        ]
        return cls(*columns)

    def take(self, rows: Indices | slice) -> Entries:
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return Entries(*columns)

    def dense(self, n_draws: int, n_variants: int) -> Floats:
        """The values, of shape (n_draws, M + 1, n_variants)."""
        values = np.zeros((n_draws, self.values.shape[1], n_variants))
        values[self.draw, :, self.variant] = self.values
        return values


@dataclass(frozen=True, repr=False, eq=False)
class Importances:
    """The importances that were fitted on ``study``, with the ``data`` that they were applied to.

    ``numpy.asarray`` gives them with shape (n_draws, M + 1, p), the originals first.
    """

    entries: Entries
    groups: Indices
    n_draws: int
    seed: int
    study: SummaryData
    data: SummaryData

    @property
    def n_knockoffs(self) -> int:
        """M; 0 for a model that was fitted without knockoffs."""
        return int(self.entries.values.shape[1]) - 1

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.entries.dense(self.n_draws, len(self.groups)).astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"Importances({self.n_draws} draws, {self.n_knockoffs} knockoffs, {self.study!r})"
