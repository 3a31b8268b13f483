"""Genetic correlation from individuals, by many sample splits (Mai 2023)."""

import warnings
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.runner import Seed, one_blas_thread, random_stream, resolve_seed
from sklearn_gwas.correlation.cohort import MIN_PEOPLE, Cohort
from sklearn_gwas.correlation.genotypes import genetic_values
from sklearn_gwas.correlation.kinship import Kinship, Remainder
from sklearn_gwas.correlation.moments import CorrectedMoments
from sklearn_gwas.correlation.results import (
    NO_SIGNAL,
    CorrelationMixin,
    Inference,
    Pair,
    correlations,
)
from sklearn_gwas.correlation.selection import Selection
from sklearn_gwas.correlation.shrinkage import shrink_remainder
from sklearn_gwas.correlation.splitting import KINSHIP_STREAM, SplitSums, Splitter


class SplitSmoothCorrelation(CorrelationMixin, TransformerMixin, BaseEstimator):
    """Genetic covariance, correlation and heritability from genotypes and traits.

    Each split selects variants on one part of the people, fits least squares on the other, and
    swaps the parts. The genetic covariance β₁ᵀΣβ₂ is smoothed over the splits. By default it is
    corrected for the noise of least squares and for the variants that the selector missed.

    Parameters
    ----------
    n_splits : int, default=50
    selector : estimator, optional
        Anything with ``get_support()`` or a sparse ``coef_``, or a pipeline or search that holds
        one. By default the cross-validated lasso, logistic for a trait with two values.
    method : {"corrected", "published"}, default="corrected"
        "published" gives the paper's estimate, which is biased, and its quantiles over the
        splits, which are not a confidence interval.
    aggregate : {"median", "mean"}, default="median"
    fraction : float, default=0.5
        The share of people that selects.
    screening : {None, "marginal", "ridge"}, default=None
        Pass only the strongest ``n_screened`` variants to the selector, in each split anew.
    n_screened : int, default=10000
    max_selected : float, default=0.5
        The most variants to refit, as a share of the people who estimate.
    remainder : bool, default=True
        Add the unselected variants, as a variance component. It needs the relationship matrix,
        so at most 40,000 people. Without it, the estimate is of the selected variants alone.
    cv : int, default=4
        Folds that tune the lasso's penalty.
    tune_each_split : bool, default=False
        Cross-validate inside every selecting part. Otherwise each trait gets one penalty, from
        ``cv`` further splits.
    confidence : float, default=0.95
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional
        Threads, which share the genotypes.

    Attributes
    ----------
    correlation_, correlation_se_, pvalues_ : ndarray of shape (n_traits, n_traits)
        NaN for a trait with no detectable genetic signal.
    interval_ : ndarray of shape (n_traits, n_traits, 2)
    covariance_ : ndarray of shape (n_traits, n_traits)
        In the traits' units. It is not clipped, so noise can make a variance negative.
    heritability_, heritability_se_ : ndarray of shape (n_traits,)
        The genetic share of the variance that the covariates leave, on the observed scale.
    pairs_, traits_ : DataFrame
        The same results as tables, with a ``note`` that gives the reason for each NaN.
    split_covariances_, split_correlations_ : ndarray of shape (2 * n_splits, n_traits, n_traits)
        The estimates of ``method``. Entries 2b and 2b + 1 are the two directions of split b.
    published_covariances_ : ndarray of shape (2 * n_splits, n_traits, n_traits)
        The uncorrected estimates from the same splits.
    coef_, selection_frequency_ : ndarray of shape (n_traits, n_variants)
        The mean effect of an allele over the splits, and how often the variant was selected.
    alpha_ : ndarray of shape (n_traits,)
        The lasso's penalty: infinite if no variant predicts, NaN if there is no single one.
    """

    def __init__(
        self,
        n_splits: int = 50,
        selector: Any = None,
        *,
        method: Literal["corrected", "published"] = "corrected",
        aggregate: Literal["median", "mean"] = "median",
        fraction: float = 0.5,
        screening: Literal["marginal", "ridge"] | None = None,
        n_screened: int = 10_000,
        max_selected: float = 0.5,
        remainder: bool = True,
        cv: int = 4,
        tune_each_split: bool = False,
        confidence: float = 0.95,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.selector = selector
        self.method = method
        self.aggregate = aggregate
        self.fraction = fraction
        self.screening = screening
        self.n_screened = n_screened
        self.max_selected = max_selected
        self.remainder = remainder
        self.cv = cv
        self.tune_each_split = tune_each_split
        self.confidence = confidence
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, *, covariates: Any = None, groups: Any = None) -> Self:
        """Estimate the genetic covariance of every pair of traits.

        Parameters
        ----------
        X : array-like of shape (n_people, n_variants)
            Allele counts or dosages. A missing call is NaN, or −127 in an int8 array.
        y : array-like of shape (n_people, n_traits)
            NaN where unmeasured. The columns of a DataFrame name the traits.
        covariates : array-like of shape (n_people, n_covariates), optional
            Numbers, or text for categories. People who lack one are left out.
        groups : array-like of shape (n_people,), optional
            Families or lineages. Each stays on one side of every split, and what its members
            share beyond their genotypes counts as environment.

        Returns
        -------
        self
        """
        self.check_parameters()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Give the traits, one column each."
            )
        _check_same_order(X, y, covariates, groups)
        X = validate_data(self, X, ensure_all_finite="allow-nan", ensure_min_samples=MIN_PEOPLE)
        with one_blas_thread:
            cohort = Cohort.from_arrays(X, y, covariates, groups)
            sums = self._split(cohort)
            self._smooth(cohort, sums)
        return self

    def transform(self, X: Any) -> Floats:
        """Genetic values from the selected variants, in the traits' units and about 0 on average.

        Parameters
        ----------
        X : array-like of shape (n_people, n_variants)

        Returns
        -------
        ndarray of shape (n_people, n_traits)
        """
        check_is_fitted(self, "pairs_")
        X = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        return genetic_values(X, self._mean, self.coef_)

    def get_feature_names_out(self, input_features: Any = None) -> Floats:
        """The names of the traits, which are the columns that `transform` gives."""
        check_is_fitted(self, "pairs_")
        return np.array([str(name) for name in self.traits_["trait"]], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def check_parameters(self) -> None:
        """Refuse a bad parameter now, as `fit` would."""
        check_count(self.n_splits, "n_splits", low=2)
        check_count(self.n_screened, "n_screened")
        check_count(self.cv, "cv", low=2)
        check_choice(self.method, "method", ("corrected", "published"))
        check_choice(self.aggregate, "aggregate", ("median", "mean"))
        check_choice(self.screening, "screening", (None, "marginal", "ridge"))
        for name in ("remainder", "tune_each_split"):
            check_choice(getattr(self, name), name, (True, False))
        for name in ("fraction", "max_selected", "confidence"):
            check_number(getattr(self, name), name, 0, 1)
        if self.selector is not None and not hasattr(self.selector, "fit"):
            raise InputError(f"selector must be a scikit-learn estimator; got {self.selector!r}.")

    def _relationships(self, cohort: Cohort, seed: int) -> tuple[Kinship | None, Remainder | None]:
        """The kinship if screening needs it, and the remainder's weights if that is estimated."""
        ridge, remainder = self.screening == "ridge", self.remainder and self.method == "corrected"
        if not (ridge or remainder):
            return None, None
        kinship = Kinship.from_genotypes(cohort.genotypes, random_stream(seed, KINSHIP_STREAM))
        if cohort.n_groups == len(cohort.groups) and (share := kinship.related_share()) > 0.05:
            warnings.warn(
                f"{share:.0%} of the people have a close relative or clone here, and no groups "
                "were given. An environment that relatives share will count as genetic.",
                DataWarning,
                stacklevel=4,
            )
        return (
            kinship if ridge else None,
            kinship.remainder(cohort.groups, keep=ridge) if remainder else None,
        )

    def _split(self, cohort: Cohort) -> SplitSums:
        seed = resolve_seed(self.random_state)
        kinship, remainder = self._relationships(cohort, seed)
        selection = Selection(cohort, self.selector, self.screening, self.n_screened, kinship)
        splitter = Splitter(selection, seed, self.fraction, self.max_selected, self.cv, remainder)
        return splitter.run(self.n_splits, not self.tune_each_split, self.n_jobs)

    def _smooth(self, cohort: Cohort, sums: SplitSums) -> None:
        moments = CorrectedMoments(cohort, sums)
        inference = Inference(self.confidence, cohort.effective_groups - 1)
        average = np.median if self.aggregate == "median" else np.mean
        split_factor = np.pi / 2 if self.aggregate == "median" else 1
        # The two directions of a split err in opposite ways, so they are averaged first.
        corrected = average((moments.values[::2] + moments.values[1::2]) / 2, axis=0)
        published = self.method == "published"
        splits = sums.plain if published else moments.values
        covariance = (
            average(splits, axis=0)
            if published
            else shrink_remainder(corrected, cohort, sums, moments)
        )

        units = np.outer(cohort.scale, cohort.scale)
        self.covariance_, self.split_covariances_ = covariance * units, splits * units
        self.split_correlations_ = correlations(splits)
        self.published_covariances_ = sums.plain * units
        self.coef_ = sums.coef * cohort.genotypes.inverse_sd * cohort.scale[:, None]
        self.selection_frequency_, self.alpha_ = sums.frequency, sums.alpha
        self._mean = cohort.genotypes.mean

        reasons = []
        self.heritability_, self.heritability_se_ = np.full((2, len(covariance)), np.nan)
        for trait, total in enumerate(moments.variances):
            reason = cohort.fault(trait, total)
            if not reason:
                variance = moments.variance(trait, trait, split_factor)
                share = self.heritability_[trait] = np.clip(covariance[trait, trait] / total, 0, 1)
                self.heritability_se_[trait] = variance(np.array([1, 0, 0, -share])) ** 0.5 / total
                least = inference.critical * variance(np.array([1, 0, 0])) ** 0.5
                reason = "" if corrected[trait, trait] > max(least, 1e-9) else NO_SIGNAL
            reasons.append(reason)

        def estimate(a: int, b: int) -> Pair | str:
            if not published:
                # The interval is that of the unshrunk estimate, so that no prior bears on coverage.
                both = np.ix_([a, b], [a, b])
                pair = inference.pair(corrected[both], moments.variance(a, b, split_factor))
                shrunk = correlations(covariance[both])[0, 1]
                return pair._replace(correlation=np.clip(shrunk, pair.lower, pair.upper))
            values = self.split_correlations_[:, a, b]
            tail = (1 - self.confidence) / 2
            values = values[~np.isnan(values)]
            if not len(values):
                return "no split selected variants for both"
            return Pair(float(average(values)), *np.quantile(values, [tail, 1 - tail]))

        self._set_results(
            cohort.names,
            reasons,
            estimate,
            n=cohort.measured.sum(axis=1),
            binary=cohort.binary,
            n_selected=sums.n_selected.mean(axis=0),
        )


def _check_same_order(*tables: Any) -> None:
    """Refuse pandas inputs that list the same people in different orders."""
    indexes = [table.index for table in tables if isinstance(table, pd.DataFrame | pd.Series)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise InputError(
                "The tables list the same people in different orders, and rows are matched by "
                "position. Align them first, as in traits.loc[genotypes.index]."
            )
