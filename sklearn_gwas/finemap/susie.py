"""SuSiE as an estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from sklearn_gwas.core.checks import check_choice, check_count
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.finemap.base import FineMapper, checked_weights
from sklearn_gwas.finemap.engine import MOST_EFFECTS
from sklearn_gwas.finemap.loci import LocusPosterior, fit_susie
from sklearn_gwas.finemap.windows import Window


class SuSiE(FineMapper):
    """Fine-mapping by the sum of single effects, with the defaults of susieR's ``susie_rss``.

    Each effect's prior variance is estimated, and effects that the data do not need drop out.

    Parameters
    ----------
    n_effects : int, default=10
        The most effects in a window.
    coverage : float, default=0.95
        The probability that a credible set must hold.
    min_purity : float, default=0.5
        The smallest absolute correlation allowed between two members of a set.
    calibrate : "auto" or bool, default="auto"
        Weigh each effect by the probability that it is real, so that windows without a signal give
        no false sets. "auto" does so across several windows, unless ``n_reference`` is infinite.
    refine : bool, default=False
        Search for a better optimum where effects are in LD with one another.
    window, step : int, default=3_000_000 and 1_000_000
        The base pairs that are fitted together, and those at their centre whose results are kept.
        A region of up to 10 Mb is one window.
    tol : float, default=1e-3
        Stop when a sweep raises the ELBO by less.
    max_iter : int, default=100
        The most sweeps.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    pip_ : array of shape (n_variants,)
        Posterior inclusion probabilities; 0 for a variant that is set aside.
    coef_, beta_ : arrays of shape (n_variants,)
        Posterior mean effects: standardised, and per allele (NaN without standard errors).
    sets_ : DataFrame
        One row for each credible set.
    windows_ : DataFrame
        One row for each window. Its ``note`` says why it has no set.
    effects_ : dict of int to WindowEffects
        Each effect's inclusion probabilities and log Bayes factors, by window.
    data_ : SummaryData
        The study that was fitted.
    """

    def __init__(
        self,
        n_effects: int = 10,
        *,
        coverage: float = 0.95,
        min_purity: float = 0.5,
        calibrate: bool | str = "auto",
        refine: bool = False,
        window: int = 3_000_000,
        step: int = 1_000_000,
        tol: float = 1e-3,
        max_iter: int = 100,
        n_jobs: int | None = None,
    ) -> None:
        self.n_effects = n_effects
        self.coverage = coverage
        self.min_purity = min_purity
        self.calibrate = calibrate
        self.refine = refine
        self.window = window
        self.step = step
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        """Refuse wrong parameters before any work."""
        super().check_parameters()
        check_count(self.n_effects, "n_effects", high=MOST_EFFECTS)
        check_choice(self.refine, "refine", [True, False])

    def fit(self, X: SummaryData, y: None = None, *, prior_weights: Any = None) -> Self:
        """Fine-map a region or a genome.

        Parameters
        ----------
        X : SummaryData
        y : None
        prior_weights : array of shape (n_variants,), optional
            Proportional to each variant's prior probability of being causal.
        """
        windows = self._windows(X)
        weights = checked_weights(prior_weights, X)
        self._store(X, windows, *self._fit_windows(X, windows, prior_weights=weights))
        return self

    def _calibrates(self, data: SummaryData, windows: list[Window]) -> bool:
        as_in_susier = self.calibrate == "auto" and len(windows) == 1
        return not as_in_susier and super()._calibrates(data, windows)

    def _model(self, data: SummaryData, calibrated: bool) -> Callable[..., LocusPosterior]:
        return partial(
            fit_susie,
            n_effects=self.n_effects,
            refine=self.refine,
            tol=self.tol,
            max_iter=self.max_iter,
        )
