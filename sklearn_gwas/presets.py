"""Whole pipelines as one estimator."""

from typing import Any, Self

import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.runner import Seed
from sklearn_gwas.core.steps import SummaryEstimator, expect
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.importance.lasso import SummaryLassoBASIL
from sklearn_gwas.knockoffs.filter import KnockoffFilter
from sklearn_gwas.knockoffs.sampler import GhostKnockoffSampler


class CITLasso(TransformerMixin, SummaryEstimator):
    """Putative causal variants at a false discovery rate: sampler, lasso and filter in one.

    Parameters
    ----------
    fdr, level, aggregate, decoys
        As in :class:`KnockoffFilter`.
    n_knockoffs, group_cutoff, method, n_draws, representatives, random_state, n_jobs
        As in :class:`GhostKnockoffSampler`.
    alpha, ridge, penalty_factor
        As in :class:`SummaryLassoBASIL`.

    Attributes
    ----------
    qvalues_, w_, frequency_, groups_, data_
        As in :class:`KnockoffFilter`.
    pipeline_ : Pipeline
        The three fitted steps.
    """

    def __init__(
        self,
        fdr: float = 0.1,
        *,
        level: str = "variant",
        aggregate: str = "auto",
        decoys: str = "trailing",
        n_knockoffs: int = 5,
        group_cutoff: float = 0.5,
        method: str = "maxent",
        n_draws: int = 11,
        representatives: bool = True,
        alpha: float | str = "auto",
        ridge: float = 0.01,
        penalty_factor: str | Floats | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.fdr = fdr
        self.level = level
        self.aggregate = aggregate
        self.decoys = decoys
        self.n_knockoffs = n_knockoffs
        self.group_cutoff = group_cutoff
        self.method = method
        self.n_draws = n_draws
        self.representatives = representatives
        self.alpha = alpha
        self.ridge = ridge
        self.penalty_factor = penalty_factor
        self.random_state = random_state
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        """Refuse wrong parameters before any work."""
        for step in self._steps():
            step.check_parameters()

    def fit(self, X: SummaryData, y: None = None) -> Self:
        """Run the three steps."""
        self.check_parameters()
        data = self._summary(X)
        pipeline = make_pipeline(*self._steps()).fit(data)
        last = pipeline[-1]
        self.qvalues_, self.w_, self.frequency_ = last.qvalues_, last.w_, last.frequency_
        self.groups_, self.data_, self.pipeline_ = last.groups_, data, pipeline
        return self

    def get_support(self, indices: bool = False, *, fdr: float | None = None) -> Mask | Indices:
        """The selected variants, as a mask over ``data.variants`` or as its rows."""
        return self._fitted()[-1].get_support(indices, fdr=fdr)

    def select(self, fdr: float | None = None) -> pd.DataFrame:
        """The selected variants, as in :meth:`KnockoffFilter.select`."""
        return self._fitted()[-1].select(fdr)

    def transform(self, X: SummaryData) -> SummaryData:
        """The summary data of the selected variants."""
        return self._fitted().transform(self._summary(X))

    def score(self, X: SummaryData, y: None = None) -> float:
        """The share of the trait's variance in ``X`` that the selected variants explain."""
        return self._fitted().score(self._summary(X))

    def _steps(self) -> list[Any]:
        steps = GhostKnockoffSampler(), SummaryLassoBASIL(), KnockoffFilter()
        return [
            s.set_params(**{name: getattr(self, name) for name in s.get_params()}) for s in steps
        ]

    def _fitted(self) -> Any:
        check_is_fitted(self, "pipeline_")
        return self.pipeline_

    def _summary(self, X: Any) -> SummaryData:
        return expect(X, SummaryData, self, "It takes SummaryData(sumstats, panel).")
