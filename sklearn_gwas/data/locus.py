"""A stretch of variants as one piece of work."""

from collections.abc import Callable
from dataclasses import dataclass

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.data.source import LDWindow
from sklearn_gwas.data.working import finite_size


@dataclass(frozen=True)
class Locus:
    """The usable ``rows`` of ``data.variants``, their adjusted ``z``, and a handle on their LD.

    ``excess`` is the variance that the check of these blocks found beyond the panel's noise.
    """

    rows: Indices
    z: Floats
    n: float
    n_reference: float | None
    ld: LDWindow
    excess: float = 0.0

    def inflation(self, column: Callable[[int], Floats]) -> float:
        """φ, where ``column(j)`` gives the LD of variant ``j`` with all of the locus."""
        if finite_size(self.n_reference) is None:
            return 1.0
        return strong_effects(self.z, column, self.n_reference).inflation + self.excess
