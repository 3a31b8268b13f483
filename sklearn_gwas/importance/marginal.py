"""The statistic of the original GhostKnockoff method."""

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.importance.base import BaseImportance, KnockoffBlock


class MarginalImportance(BaseImportance):
    """Each copy's own z², which takes no account of the other variants.

    Parameters
    ----------
    n_jobs : int, optional
        Cores to use; by default the sampler's.

    Attributes
    ----------
    importances_ : Importances
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def importance(self, block: KnockoffBlock) -> Floats:
        """z²."""
        return block.z**2
