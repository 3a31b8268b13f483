"""A plain function as the importance model."""

from collections.abc import Callable

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.importance.base import BaseImportance, KnockoffBlock


class FunctionImportance(BaseImportance):
    """Call ``func(z, ld, n)`` on each block and draw.

    Parameters
    ----------
    func : callable
        ``z`` has (M + 1)·p entries, one copy after another, with each group's copies in random
        order. ``ld`` is their covariance, which is read-only, and ``n`` the sample size. It returns
        a finite number for each entry of ``z``; larger means more important.
    n_jobs : int, optional
        Cores to use; by default the sampler's.

    Attributes
    ----------
    importances_ : Importances
    """

    def __init__(
        self, func: Callable[[Floats, Floats, float], Floats], n_jobs: int | None = None
    ) -> None:
        self.func = func
        self.n_jobs = n_jobs

    def importance(self, block: KnockoffBlock) -> Floats:
        """What the function returns."""
        return self.func(block.z.ravel(), block.covariance(), block.n)

    def _check_parameters(self) -> None:
        if not callable(self.func):
            raise InputError(
                f"func must be a function of (z, ld, n); got {self.func!r}. "
                "A scikit-learn regressor goes in RegressorImportance."
            )
