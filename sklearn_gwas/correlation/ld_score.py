"""Heritability and genetic correlation from summary statistics (Bulik-Sullivan et al. 2015)."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.correlation.results import NO_SIGNAL, CorrelationMixin, Inference, Pair
from sklearn_gwas.data.ldscore import Line, fit_line, jackknife_error
from sklearn_gwas.data.summary import SummaryData

_MIN_BLOCKS = 5
_REWEIGHTINGS = 3


class LDScoreRegression(CorrelationMixin, BaseEstimator):
    """Heritability and genetic correlation by cross-trait LD score regression.

    It fits E[z₁z₂] = a + √(n₁n₂) c ℓ/M over the variants, where ℓ is a variant's LD score, M the
    number of the panel's variants in the LD blocks covered, and c the genetic covariance, or the
    heritability for a trait with itself. The intercept a absorbs confounding and shared people.

    Parameters
    ----------
    n_blocks : int, default=200
        Stretches of the genome for the jackknife, and at most one for each LD block.
    max_chi_square : float, optional
        Leave out variants with a larger z². It narrows the errors where a few loci are very
        strong, and leaves those loci out of what is estimated.
    confidence : float, default=0.95

    Attributes
    ----------
    heritability_, heritability_se_ : ndarray of shape (n_traits,)
        Of the blocks that the trait covers, on the observed scale. They are not clipped.
    intercept_, intercept_se_ : ndarray of shape (n_traits,)
        1 without confounding.
    correlation_, correlation_se_, pvalues_ : ndarray of shape (n_traits, n_traits)
        From the variants that both traits have. NaN without a detectable genetic signal.
    interval_ : ndarray of shape (n_traits, n_traits, 2)
    covariance_, cross_intercept_ : ndarray of shape (n_traits, n_traits)
        The intercept of two traits is 0 for different people with no shared confounding.
    pairs_, traits_ : DataFrame
        The same results as tables, with a ``note`` that gives the reason for each NaN.
    """

    def __init__(
        self, *, n_blocks: int = 200, max_chi_square: float | None = None, confidence: float = 0.95
    ) -> None:
        self.n_blocks = n_blocks
        self.max_chi_square = max_chi_square
        self.confidence = confidence

    def fit(self, X: Any, y: None = None) -> Self:
        """Regress each trait, and each pair of traits, on the LD scores.

        Parameters
        ----------
        X : SummaryData, or a list or dict of them
            All on one panel. A dict's keys name the traits.
        y : None

        Returns
        -------
        self
        """
        self.check_parameters()
        limit = self.max_chi_square or np.inf
        studies = _named_studies(X)
        traits = [_Trait.of(data, limit) for data in studies.values()]
        sizes = np.diff(next(iter(studies.values())).panel.edges)

        lines, reasons = [], []
        for name, trait in zip(studies, traits, strict=True):
            line = self._regression(trait, sizes, f"Trait {name} covers").own_line(trait)
            lines.append(line)
            reasons.append(self._fault(line))
        self.intercept_, self.heritability_ = np.array([line.estimate for line in lines]).T
        self.intercept_se_, self.heritability_se_ = np.array([x.standard_error for x in lines]).T
        self.cross_intercept_, self.covariance_ = map(
            np.diag, (self.intercept_, self.heritability_)
        )

        names, pairs = list(studies), {}
        for a, b in combinations(range(len(traits)), 2):
            first, second = traits[a].among(traits[b]), traits[b].among(traits[a])
            regression = self._regression(first, sizes, f"Traits {names[a]} and {names[b]} share")
            three = regression.pair_lines(first, second)
            both = [a, b], [b, a]
            self.cross_intercept_[both], self.covariance_[both] = three[1].estimate
            pairs[a, b] = self._pair(*three)

        self._set_results(
            names,
            reasons,
            lambda a, b: pairs[a, b],
            intercept=self.intercept_,
            intercept_se=self.intercept_se_,
            n=[data.n for data in studies.values()],
            n_variants=[len(trait.z) for trait in traits],
            mean_chi_square=[np.mean(trait.z**2) for trait in traits],
        )
        intercepts = self.cross_intercept_[np.triu_indices(len(names), 1)]
        self.pairs_.insert(self.pairs_.shape[1] - 1, "intercept", intercepts)
        return self

    def check_parameters(self) -> None:
        """Refuse a bad parameter now, as `fit` would."""
        check_count(self.n_blocks, "n_blocks", low=_MIN_BLOCKS)
        check_number(self.confidence, "confidence", 0, 1)
        if self.max_chi_square is not None:
            check_number(self.max_chi_square, "max_chi_square", 1, np.inf, "(]")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _regression(self, trait: _Trait, sizes: Indices, subject: str) -> _Regression:
        blocks = np.unique(trait.block)
        if len(blocks) < _MIN_BLOCKS:
            raise InputError(
                f"{subject} {len(trait.z):,} variants in {len(blocks)} LD blocks, and LD score "
                f"regression needs at least {_MIN_BLOCKS} blocks. Give it the whole genome."
            )
        return _Regression(trait.score, int(sizes[blocks].sum()), min(self.n_blocks, len(blocks)))

    def _fault(self, line: Line) -> str:
        if np.isnan(line.deleted).any():
            return "the LD scores do not vary"
        least = Inference(self.confidence, len(line.deleted) - 1).critical * line.standard_error[1]
        return "" if line.estimate[1] > least else NO_SIGNAL

    def _pair(self, first: Line, cross: Line, second: Line) -> Pair | str:
        slopes = np.array([line.estimate[1] for line in (first, cross, second)])
        if not (slopes[::2] > 0).all():
            return f"{NO_SIGNAL} in the variants that both have"
        deleted = np.column_stack([line.deleted[:, 1] for line in (first, cross, second)])
        return Inference(self.confidence, len(deleted) - 1).pair(
            slopes[[[0, 1], [1, 2]]], lambda w: float(jackknife_error(deleted @ w)) ** 2
        )


class _Trait(NamedTuple):
    """The variants of a trait that enter a regression, by their ``place`` in the panel."""

    place: Indices
    block: Indices
    z: Floats
    n: Floats
    score: Floats

    @classmethod
    def of(cls, data: SummaryData, max_chi_square: float) -> _Trait:
        table = data.variants
        columns = (table["panel_index"], table["block"], data.z, table["n"], data.ld_scores)
        kept = data.usable & (data.z**2 <= max_chi_square)
        return cls(*(np.asarray(column)[kept] for column in columns))

    def among(self, other: _Trait) -> _Trait:
        shared = np.isin(self.place, other.place, kind="table")
        return _Trait(*(column[shared] for column in self))


class _Regression(NamedTuple):
    """Weighted regressions on one set of variants, whose slopes are genetic covariances."""

    score: Floats
    n_variants: int
    n_stretches: int

    def own_line(self, trait: _Trait) -> Line:
        dose = self._dose(trait.n)
        expected = 1 + dose * max(np.mean(trait.z**2) - 1, 0) / dose.mean()
        for _ in range(_REWEIGHTINGS):
            line = self._fit(trait.z**2, trait.n, expected**2)
            expected = self._expected_square(line, trait)
        return line

    def pair_lines(self, first: _Trait, second: _Trait) -> tuple[Line, Line, Line]:
        """The lines of z₁², z₁z₂ and z₂²."""
        own = self.own_line(first), self.own_line(second)
        independent = self._expected_square(own[0], first) * self._expected_square(own[1], second)
        n, variance = np.sqrt(first.n * second.n.astype(float)), independent
        for _ in range(_REWEIGHTINGS):
            line = self._fit(first.z * second.z, n, variance)
            intercept, slope = np.nan_to_num(line.estimate)
            variance = independent + (intercept + slope * self._dose(n)) ** 2
        return own[0], line, own[1]

    def _dose(self, n: Floats) -> Floats:
        return n * self.score.clip(1) / self.n_variants

    def _expected_square(self, line: Line, trait: _Trait) -> Floats:
        intercept, slope = np.fmax(line.estimate, [0.5, 0])
        return intercept + slope * self._dose(trait.n)

    def _fit(self, response: Floats, n: Floats, variance: Floats) -> Line:
        # Variants in LD repeat each other, so each counts for one over its score.
        weights = 1 / (self.score.clip(1) * variance)
        return fit_line(response, n * self.score / self.n_variants, weights, self.n_stretches)


def _named_studies(X: Any) -> dict[Any, SummaryData]:
    listed = X if isinstance(X, list | tuple) else [X]
    studies = dict(X) if isinstance(X, Mapping) else dict(enumerate(listed))
    if not studies or not all(isinstance(data, SummaryData) for data in studies.values()):
        raise InputError(
            "LDScoreRegression takes SummaryData(sumstats, panel), or a list or dict of them. "
            "For genotypes and traits, use SplitSmoothCorrelation."
        )
    if len({data.panel.fingerprint for data in studies.values()}) > 1:
        raise InputError("The traits have different LD panels. Match them all to the same one.")
    return studies
