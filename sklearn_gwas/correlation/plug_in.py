"""The plug-in lasso, the baseline of Mai (2023)."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_count
from sklearn_gwas.core.runner import Seed, one_blas_thread, random_stream, resolve_seed
from sklearn_gwas.correlation.cohort import Cohort
from sklearn_gwas.correlation.results import correlations
from sklearn_gwas.correlation.selection import Selection


def plug_in_lasso(
    genotypes: Any, traits: Any, *, cv: int = 10, random_state: Seed = None
) -> tuple[Floats, Floats]:
    """Genetic covariance and correlation of the lasso's own fitted values.

    This is a baseline: shrinkage biases it, and it has no interval.

    Parameters
    ----------
    genotypes : array-like of shape (n_people, n_variants)
    traits : array-like of shape (n_people, n_traits)
        NaN where unmeasured. A trait with two values gets the logistic lasso, and log-odds units.
    cv : int, default=10
        Folds that tune the penalty.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    covariance, correlation : ndarray of shape (n_traits, n_traits)
        The correlation is NaN for a trait whose lasso is empty.
    """
    check_count(cv, "cv", low=2)
    cohort = Cohort.from_arrays(check_array(genotypes, ensure_all_finite="allow-nan"), traits)
    selection, everyone = Selection(cohort), np.arange(len(cohort.groups))
    folds = cohort.folds(everyone, cv, random_stream(resolve_seed(random_state)))
    values = np.zeros(cohort.traits.shape)
    with one_blas_thread:
        for trait, unit in enumerate(np.where(cohort.binary, 1, cohort.scale)):
            people = cohort.having(trait, everyone)
            alpha = selection.tune(trait, folds, len(people))
            if alpha < np.inf:
                lasso = selection.lasso(trait, people).solve(alpha)
                values[trait] = unit * lasso.coef @ cohort.genotypes.take(lasso.variants, everyone)
    covariance = np.atleast_2d(np.cov(values))
    return covariance, correlations(covariance)
