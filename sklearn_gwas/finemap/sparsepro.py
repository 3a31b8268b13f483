"""SparsePro as an estimator."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.finemap.base import FineMapper, checked_weights
from sklearn_gwas.finemap.engine import MOST_EFFECTS
from sklearn_gwas.finemap.enrichment import annotation_log_prior, empty_table, enrichment_table
from sklearn_gwas.finemap.loci import LocusPosterior, fit_sparsepro
from sklearn_gwas.finemap.signals import effect_matrix


class SparsePro(FineMapper):
    """Genome-wide fine-mapping with functional annotations (Zhang, Najafabadi and Li).

    If the data have annotations, their enrichment is estimated from a first fit, and the windows
    are fitted again with a prior from the significant ones.

    Parameters
    ----------
    n_effects : "auto" or int, default="auto"
        The effects in a window. "auto" counts its lead variants and, when calibrating, adds more
        while the data support every one.
    coverage : float, default=0.95
        The probability that a credible set must hold.
    min_purity : float, default=0.5
        The smallest absolute correlation allowed between two members of a set.
    calibrate : "auto" or bool, default="auto"
        Weigh each effect by the probability that it is real. False gives the published PIPs, in
        which every effect counts in full; so does "auto" if ``n_reference`` is infinite.
    refine : "auto" or bool, default="auto"
        Search for a better optimum where effects are in LD with one another; "auto" does so when
        calibrating.
    standardize : bool, default=True
        Whether effects have the same prior for each standard deviation of a genotype. With False
        it is the same for each allele, which needs the column ``se`` or ``eaf``.
    use_annotations : bool, default=True
        With False, the enrichment is reported but does not change the PIPs.
    annotation_threshold : float, default=1e-6
        The G-test's p-value below which an annotation may enter the prior.
    window, step : int, default=3_000_000 and 1_000_000
        The base pairs that are fitted together, and those at their centre whose results are kept.
        A region of up to 10 Mb is one window.
    tol : float, default=1e-2
        Stop when a sweep raises the ELBO by less.
    max_iter : int, default=100
        The most sweeps.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    pip_ : array of shape (n_variants,)
        Posterior inclusion probabilities; 0 for a variant that is set aside.
    plain_pip_ : array of shape (n_variants,)
        The same without annotations.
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
    enrichment_ : DataFrame
        One row for each annotation, as from :func:`enrichment_table`.
    """

    _published_pip_is_maximum = True

    def __init__(
        self,
        n_effects: int | str = "auto",
        *,
        coverage: float = 0.95,
        min_purity: float = 0.5,
        calibrate: bool | str = "auto",
        refine: bool | str = "auto",
        standardize: bool = True,
        use_annotations: bool = True,
        annotation_threshold: float = 1e-6,
        window: int = 3_000_000,
        step: int = 1_000_000,
        tol: float = 1e-2,
        max_iter: int = 100,
        n_jobs: int | None = None,
    ) -> None:
        self.n_effects = n_effects
        self.coverage = coverage
        self.min_purity = min_purity
        self.calibrate = calibrate
        self.refine = refine
        self.standardize = standardize
        self.use_annotations = use_annotations
        self.annotation_threshold = annotation_threshold
        self.window = window
        self.step = step
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        """Refuse wrong parameters before any work."""
        super().check_parameters()
        if self.n_effects != "auto":
            check_count(self.n_effects, 'n_effects, unless "auto",', high=MOST_EFFECTS)
        check_choice(self.refine, "refine", ["auto", True, False])
        check_choice(self.standardize, "standardize", [True, False])
        check_choice(self.use_annotations, "use_annotations", [True, False])
        check_number(self.annotation_threshold, "annotation_threshold", 0, 1, "(]")

    def fit(self, X: SummaryData, y: None = None, *, prior_weights: Any = None) -> Self:
        """Fine-map a region or a genome.

        Parameters
        ----------
        X : SummaryData
        y : None
        prior_weights : array of shape (n_variants,), optional
            Proportional to each variant's prior probability of being causal. They take the place
            of annotations.
        """
        windows = self._windows(X)
        weights = checked_weights(prior_weights, X)
        if weights is not None and X.annotations is not None:
            raise InputError("Give prior_weights or annotations: both would count twice.")
        se = None if self.standardize else _standard_errors(X)
        fits, joined = self._fit_windows(X, windows, prior_weights=weights, se=se)
        plain_pip, enrichment = joined.pip, empty_table()
        if X.annotations is not None and X.usable.any():
            effects = effect_matrix(fits, len(X.z)) if self._calibrates(X, windows) else None
            enrichment = enrichment_table(
                plain_pip, X, threshold=self.annotation_threshold, effects=effects
            )
        if self.use_annotations and enrichment["selected"].any():
            del fits, effects
            weights = _annotation_weights(enrichment, X)
            fits, joined = self._fit_windows(X, windows, prior_weights=weights, se=se)
        self.plain_pip_, self.enrichment_ = plain_pip, enrichment
        self._store(X, windows, fits, joined)
        return self

    def _model(self, data: SummaryData, calibrated: bool) -> Callable[..., LocusPosterior]:
        return partial(
            fit_sparsepro,
            n_effects=None if self.n_effects == "auto" else int(self.n_effects),
            adaptive=calibrated,
            refine=calibrated if self.refine == "auto" else bool(self.refine),
            external_ld=data.n_reference not in (None, math.inf),
            tol=self.tol,
            max_iter=self.max_iter,
        )


def _annotation_weights(enrichment: pd.DataFrame, data: SummaryData) -> Floats:
    log_prior = annotation_log_prior(enrichment, data.annotations, data.usable)
    return np.exp(np.maximum(log_prior - log_prior.max(), -100))


def _standard_errors(data: SummaryData) -> Floats:
    """Proportional to the standard error of each variant's effect per allele at one sample size."""
    variants = data.variants.reindex(columns=["se", "n", "eaf"]).astype(float)
    from_se = variants["se"] * np.sqrt(variants["n"].fillna(data.n))
    from_frequency = (variants["eaf"] * (1 - variants["eaf"])) ** -0.5
    for values in (from_se.to_numpy(), from_frequency.to_numpy()):
        if ((values > 0) & (values < np.inf))[data.usable].all():
            return values
    raise InputError(
        "standardize=False needs a standard error se, or a frequency eaf, for each variant."
    )
