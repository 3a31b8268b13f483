"""The estimator that combines studies."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_number
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.data.matching.coverage import SIGNIFICANT_Z
from sklearn_gwas.data.matching.sites import MIN_INFO
from sklearn_gwas.data.meta.overlap import (
    optimal_weights,
    positive_semidefinite,
    study_correlation,
    variant_chunks,
)
from sklearn_gwas.data.meta.studies import Studies, align_studies

Tables = Iterable[pd.DataFrame] | Mapping[str, pd.DataFrame]

MAX_STUDIES = 200
_FEWEST_VARIANTS = 100
_ENOUGH_VARIANTS = 10_000
_GIVE_IT = (
    'If no person is in two studies, say correlation="independent" (--independent); '
    "if the correlations are known, pass their matrix as correlation=."
)
_CHECK_ALLELES = "Check that each table names the right effect allele, and codes the trait alike."


class MetaAnalysis(BaseEstimator):
    """Combine the z-scores of studies of one trait, whose samples may overlap.

    The combined z is a weighted sum with variance 1 under the null. Studies that are large, and
    little correlated with the others, get most weight.

    Parameters
    ----------
    correlation : {"estimate", "independent"} or array of shape (n_studies, n_studies)
        The correlation of the studies' z-scores under the null. By default it is estimated.
    threshold : float, default=1.96
        The estimate uses the variants with ``|z|`` up to this.
    min_info : float, default=0.6
        A study's variants with a lower imputation quality, in column ``info``, are left out.

    Attributes
    ----------
    sumstats_ : DataFrame
        The combined summary statistics of the variants in any study, in genome order. ``n`` is
        the effective sample size, and ``n_studies`` counts the studies that have the variant.
    correlation_ : ndarray of shape (n_studies, n_studies)
        The correlation of the studies.
    weights_ : ndarray of shape (n_studies,)
        Their weights, which sum to 1.
    studies_ : DataFrame
        ``study``, its ``n_variants``, its median ``n`` and its ``weight``.
    n_effective_ : float
        The effective sample size of a variant that every study has.
    dropped_ : DataFrame
        The rows that were not used, with their ``study`` and ``reason``.
    """

    def __init__(
        self, correlation: Any = "estimate", *, threshold: float = 1.96, min_info: float = MIN_INFO
    ) -> None:
        self.correlation = correlation
        self.threshold = threshold
        self.min_info = min_info

    def fit(self, X: Tables, y: None = None) -> Self:
        """Align the studies, find their correlation and weights, and combine them.

        Parameters
        ----------
        X : list or dict of DataFrame
            Two or more tables as `read_sumstats` gives them. A dict's keys name the studies.
        y : None
            Ignored.
        """
        check_number(self.threshold, "threshold", 1, 10, "[]")
        check_number(self.min_info, "min_info", 0, 1, "[]")
        tables = _name_tables(X)
        names, given = list(tables), _given_correlation(self.correlation, len(tables))
        studies = align_studies(tables, self.min_info)
        n = np.array([np.nanmedian(sizes) for sizes in studies.n], float)
        _check_directions(studies.z, names)
        correlation = _estimate(studies.z, n, names, self.threshold) if given is None else given
        weights = optimal_weights(correlation, n)
        n_variants = np.count_nonzero(~np.isnan(studies.z), axis=1)
        self.correlation_, self.weights_, self.dropped_ = correlation, weights, studies.dropped
        self.n_effective_ = float((weights @ np.sqrt(n)) ** 2 / (weights @ correlation @ weights))
        self.studies_ = pd.DataFrame(
            {"study": names, "n_variants": n_variants, "n": n, "weight": weights}
        )
        self.sumstats_ = self._combine(studies)
        return self

    def transform(self, X: Tables) -> pd.DataFrame:
        """Combine other results of the same studies, in the same order, with the fitted weights.

        Parameters
        ----------
        X : list or dict of DataFrame
            Such as the studies' tables for another chromosome.
        """
        check_is_fitted(self, "sumstats_")
        tables = _name_tables(X)
        if len(tables) != len(self.weights_):
            raise InputError(f"The fit was to {len(self.weights_)} studies; got {len(tables)}.")
        fitted = self.studies_["study"].tolist()
        if set(tables) == set(fitted):
            tables = {name: tables[name] for name in fitted}
        return self._combine(align_studies(tables, self.min_info))

    def fit_transform(self, X: Tables, y: None = None) -> pd.DataFrame:
        """Fit, and return ``sumstats_``.

        Parameters
        ----------
        X : list or dict of DataFrame
            As for :meth:`fit`.
        y : None
            Ignored.
        """
        return self.fit(X).sumstats_

    def _combine(self, studies: Studies) -> pd.DataFrame:
        sizes = self.studies_["n"].to_numpy()
        z, n = _weighted_sum(studies.z, studies.n, self.weights_, self.correlation_, sizes)
        table = studies.variants.assign(n_studies=np.count_nonzero(~np.isnan(studies.z), axis=0))
        table.insert(5, "z", z)
        table.insert(6, "n", n)
        summary = (
            f"Meta-analysis of {len(sizes)} studies, "
            f"with an effective sample size of {self.n_effective_:,.0f}."
        )
        table.attrs = {
            "format": "meta-analysis",
            "effect_allele": "effect_allele",
            "studies": self.studies_["study"].tolist(),
            "correlation": self.correlation_.tolist(),
            "weights": self.weights_.tolist(),
            "notes": [summary, *studies.notes],
        }
        return table

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def meta_analyze(tables: Tables, **options: Any) -> pd.DataFrame:
    """Combine the summary statistics of studies that may overlap.

    Parameters
    ----------
    tables : list or dict of DataFrame
        Two or more tables as `read_sumstats` gives them.
    **options
        The parameters of `MetaAnalysis`.

    Returns
    -------
    DataFrame
        Summary statistics, with the ``studies``, their ``correlation`` and their ``weights``
        in ``attrs``.
    """
    return MetaAnalysis(**options).fit_transform(tables)


def _name_tables(tables: Any) -> dict[str, pd.DataFrame]:
    if isinstance(tables, pd.DataFrame | str) or not isinstance(tables, Iterable):
        raise InputError("A meta-analysis takes a list or dict of tables, one for each study.")
    if isinstance(tables, Mapping):
        named = {str(name): table for name, table in tables.items()}
    else:
        named = {f"study {k}": table for k, table in enumerate(tables, 1)}
    if not 2 <= len(named) <= MAX_STUDIES:
        raise InputError(f"A meta-analysis takes 2 to {MAX_STUDIES} studies; got {len(named)}.")
    return named


def _given_correlation(correlation: Any, size: int) -> Floats | None:
    if isinstance(correlation, str):
        check_choice(correlation, "correlation", ("estimate", "independent"))
        return np.eye(size) if correlation == "independent" else None
    try:
        matrix = np.array(correlation, float)
    except TypeError, ValueError:
        matrix = np.empty(0)
    if not (
        matrix.shape == (size, size)
        and np.allclose(matrix, matrix.T)
        and np.allclose(np.diag(matrix), 1)
        and np.linalg.eigvalsh(matrix)[0] > -1e-6
        and matrix.min() > -0.5
    ):
        raise InputError(
            f"correlation must be a {size} × {size} correlation matrix: symmetric, positive "
            "semidefinite, with ones on the diagonal and no entry below -0.5."
        )
    return matrix


def _estimate(z: Floats, n: Floats, names: list[str], threshold: float) -> Floats:
    correlation, counts = study_correlation(z, threshold)
    pairs = list(combinations(range(len(z)), 2))
    if all(counts[pair] < _FEWEST_VARIANTS for pair in pairs):
        raise InputError(
            f"No two studies share {_FEWEST_VARIANTS} variants without signal, so their overlap "
            f"cannot be estimated. Use genome-wide results. {_GIVE_IT}"
        )
    for i, j in pairs:
        if counts[i, j] < _FEWEST_VARIANTS:
            correlation[i, j] = correlation[j, i] = np.sqrt(min(n[i], n[j]) / max(n[i], n[j]))
        elif correlation[i, j] < -0.1 - 5 / np.sqrt(counts[i, j]):
            raise InputError(
                f"The z-scores of {names[i]} and {names[j]} have a correlation of "
                f"{correlation[i, j]:.2f}, where shared people give a positive one. "
                + _CHECK_ALLELES
            )
    i, j = min(pairs, key=lambda pair: counts[pair])
    if counts[i, j] < _ENOUGH_VARIANTS:
        outcome = (
            "the smaller is taken to lie within the larger"
            if counts[i, j] < _FEWEST_VARIANTS
            else "their correlation, and so the scale of the combined z, is uncertain"
        )
        warnings.warn(
            f"{names[i]} and {names[j]} share only {counts[i, j]:,.0f} variants without signal: "
            f"{outcome}. Genome-wide results give a better estimate. {_GIVE_IT}",
            DataWarning,
            stacklevel=3,
        )
    return positive_semidefinite(correlation)


def _check_directions(z: Floats, names: list[str]) -> None:
    """Warn of two studies whose signals point opposite ways, and so would cancel."""
    top = z[:, ((z > SIGNIFICANT_Z) | (z < -SIGNIFICANT_Z)).any(axis=0)]
    signs = np.where(np.abs(top) > 3, np.sign(top), 0)
    both, agreement = np.abs(signs) @ np.abs(signs).T, signs @ signs.T
    for i, j in np.argwhere(np.triu((both >= 5) & (agreement < -0.6 * both)))[:1]:
        warnings.warn(
            f"The strong signals of {names[i]} and {names[j]} have opposite signs. "
            + _CHECK_ALLELES,
            DataWarning,
            stacklevel=3,
        )


def _weighted_sum(
    z: Floats, n: Floats, weights: Floats, correlation: Floats, sizes: Floats
) -> tuple[Floats, Floats]:
    """Each variant's combined z and effective size, from the studies that have it."""
    combined, effective = np.empty((2, z.shape[1]))
    stand_ins: dict[bytes, Floats] = {}
    for part in variant_chunks(z.shape[1]):
        seen = ~np.isnan(z[:, part])
        used = weights[:, None] * seen
        # Studies of weight 0 count where no other has the variant, with weights of their own.
        alone = np.flatnonzero(~used.any(axis=0))
        patterns, which = np.unique(seen[:, alone], axis=1, return_inverse=True)
        for k, has in enumerate(patterns.T):
            if (key := has.tobytes()) not in stand_ins:
                stand_ins[key] = optimal_weights(correlation[np.ix_(has, has)], sizes[has])
            used[np.ix_(has, alone[which.ravel() == k])] = stand_ins[key][:, None]
        used /= np.sqrt(np.sum(used * (correlation @ used), axis=0))
        combined[part] = np.nansum(used * z[:, part], axis=0)
        effective[part] = np.nansum(used * np.sqrt(n[:, part], dtype=float), axis=0) ** 2
    return combined, effective
