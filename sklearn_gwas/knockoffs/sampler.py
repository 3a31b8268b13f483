"""The first step of CIT-Lasso."""

from typing import Any, Self

from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.core.checks import check_count
from sklearn_gwas.core.runner import Seed, check_jobs, resolve_seed
from sklearn_gwas.core.steps import SummaryEstimator, expect
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.knockoffs.construction import Recipe
from sklearn_gwas.knockoffs.knockoff_data import KnockoffData

_MOST_DRAWS = 10_000


class GhostKnockoffSampler(TransformerMixin, SummaryEstimator):
    """Group knockoffs of z-scores.

    The knockoffs are drawn block by block as the next step asks for them, so the genome's LD is
    never all in memory. A panel's construction is cached, and serves every trait.

    Parameters
    ----------
    n_knockoffs : int
        M, the number of copies of each variant.
    group_cutoff : float
        Average-linkage groups merge while their mean absolute correlation is at least this.
    method : {"maxent", "sdp", "equi"}
        How the copies are set apart from the originals.
    n_draws : int
        Draws, which the filter aggregates. Their noise adds up to 0.
    random_state : int, optional
    n_jobs : int, optional
        Cores to use, also for the next step unless it has its own ``n_jobs``.
    representatives : bool
        Solve for a few representatives of each group, which is faster and more powerful. With
        False the copies are exactly exchangeable with the originals.

    Attributes
    ----------
    groups_ : array of shape (p,)
        Each variant's group.
    seed_ : int
        The seed of all draws.
    """

    def __init__(
        self,
        n_knockoffs: int = 5,
        group_cutoff: float = 0.5,
        method: str = "maxent",
        n_draws: int = 11,
        random_state: Seed = None,
        n_jobs: int | None = None,
        *,
        representatives: bool = True,
    ) -> None:
        self.n_knockoffs = n_knockoffs
        self.group_cutoff = group_cutoff
        self.method = method
        self.n_draws = n_draws
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.representatives = representatives

    def check_parameters(self) -> Recipe:
        """Refuse wrong parameters."""
        check_count(self.n_draws, "n_draws", 1, _MOST_DRAWS)
        check_jobs(self.n_jobs)
        return Recipe.checked(
            self.n_knockoffs, self.group_cutoff, self.method, self.representatives
        )

    def fit(self, X: SummaryData, y: None = None) -> Self:
        """Check the parameters and fix the seed."""
        recipe, seed = self.check_parameters(), resolve_seed(self.random_state)
        self._knockoffs = KnockoffData(
            self._summary(X), recipe, int(self.n_draws), seed, self.n_jobs
        )
        self._groups: Indices | None = None
        self.seed_ = self._knockoffs.seed
        return self

    def transform(self, X: SummaryData) -> KnockoffData:
        """z with its knockoffs."""
        check_is_fitted(self, "seed_")
        fitted = self._knockoffs
        return KnockoffData(
            self._summary(X), fitted.recipe, fitted.n_draws, fitted.seed, self.n_jobs
        )

    @property
    def groups_(self) -> Indices:
        """Each variant's group."""
        check_is_fitted(self, "seed_")
        if self._groups is None:
            self._groups = self._knockoffs.groups
        return self._groups

    def _summary(self, X: Any) -> SummaryData:
        remedy = "It is the first step, and takes SummaryData(sumstats, panel)."
        return expect(X, SummaryData, self, remedy)
