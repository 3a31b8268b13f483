"""SuSiE as the importance model of a knockoff pipeline: CIT-SuSiE."""

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.finemap.engine import MOST_EFFECTS, fit_single_effects
from sklearn_gwas.finemap.ld import KnockoffLD
from sklearn_gwas.importance.base import BaseImportance, KnockoffBlock

_NEGLIGIBLE = 0.01  # kept as 0, so that a genome's importances stay sparse


class SuSiEImportance(BaseImportance):
    """Fit SuSiE to the variants and their knockoffs together, in each block and draw.

    Parameters
    ----------
    n_effects : int, default=10
        The most effects in a block.
    statistic : {"pip", "effect"}, default="pip"
        The importance: the inclusion probability, or the absolute posterior mean effect, which
        selects more of a strong signal's proxies.
    tol : float, default=0.05
        Stop when a sweep raises the ELBO by less. An early stop can cost power, but not validity.
    max_iter : int, default=30
        The most sweeps.
    n_jobs : int, optional
        Cores to use; by default the sampler's.

    Attributes
    ----------
    importances_ : Importances
    """

    def __init__(
        self,
        n_effects: int = 10,
        *,
        statistic: str = "pip",
        tol: float = 0.05,
        max_iter: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.n_effects = n_effects
        self.statistic = statistic
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def importance(self, block: KnockoffBlock) -> Floats:
        """The statistic of each copy of each variant."""
        ld = KnockoffLD(block.ld, block.d, len(block.z))
        fit = fit_single_effects(
            block.z.ravel(), ld, self.n_effects, tol=self.tol, max_iter=self.max_iter
        )
        if fit.diverged:
            return np.zeros(block.z.shape)
        values = fit.pip if self.statistic == "pip" else np.abs(fit.mean)
        return np.where(values < _NEGLIGIBLE, 0, values).reshape(block.z.shape)

    def _check_parameters(self) -> None:
        check_count(self.n_effects, "n_effects", high=MOST_EFFECTS)
        check_choice(self.statistic, "statistic", ["pip", "effect"])
        check_number(self.tol, "tol")
        check_count(self.max_iter, "max_iter")
