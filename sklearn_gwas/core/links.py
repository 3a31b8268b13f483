"""A sparse square matrix, as a list of its entries."""

from typing import NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel


class Links(NamedTuple):
    """The matrix B with ``B[targets, sources] = weights``. It acts on the columns of an array.

    The solvers need each source to precede its target, and the targets to be in order.
    """

    targets: Indices
    sources: Indices
    weights: Floats

    def times(self, columns: Floats) -> Floats:
        """``B @ columns``."""
        out = np.zeros(columns.shape, columns.dtype)
        _add_rows(*self, columns.reshape(len(out), -1), out.reshape(len(out), -1), False)
        return out

    def transposed(self) -> Links:
        return Links(self.sources, self.targets, self.weights)

    def solve(self, columns: Floats) -> Floats:
        """``inv(I - B) @ columns``, in place."""
        _add_rows(*self, columns, columns, False)
        return columns

    def solve_transposed(self, columns: Floats) -> Floats:
        """``inv(I - B).T @ columns``, in place."""
        _add_rows(self.sources, self.targets, self.weights, columns, columns, True)
        return columns


@kernel
def _add_rows(
    targets: Indices, sources: Indices, weights: Floats, rows: Floats, out: Floats, backwards: bool
) -> None:
    for step in range(len(weights)):
        k = np.uint64(len(weights) - 1 - step if backwards else step)
        target, source, weight = targets[k], sources[k], weights[k]
        for i in range(out.shape[1]):
            out[target, i] += weight * rows[source, i]
