"""The last step of a gene pipeline: a p-value for each gene."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.genes.base import GeneStep
from sklearn_gwas.genes.gene import Gene
from sklearn_gwas.genes.region import Region
from sklearn_gwas.genes.statistics import Test, resolve_tests
from sklearn_gwas.genes.surroundings import GeneSurroundings, check_surroundings
from sklearn_gwas.genes.tails import cauchy_combination


class GeneTest(GeneStep):
    """Test each gene's variants together.

    Parameters
    ----------
    test : str, callable or list, default="skat_o"
        ``"burden"``, ``"skat"``, ``"skat_o"``, ``"pca"``, ``"flm"``, ``"acat_v"``, or ``"acat_o"``
        for all six. A function takes a :class:`Gene` and returns a p-value. The p-values of
        several tests, and of several variant sets, are combined by ACAT.
    alpha : float, default=2.5e-6
        The level of ``select``: 0.05 over 20,000 genes.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    pvalues_ : array of shape (n_genes,)
        In the order of ``genes``; NaN for a gene that cannot be tested.
    log_pvalues_ : array of shape (n_genes,)
        Their natural logarithms, which hold where a p-value is too small for a float.
    results_ : DataFrame
        One row a gene: the columns of the earlier steps, ``n_tested``, ``pvalue``,
        ``neg_log10_p``, the p-values that were combined, and a ``reason`` where the gene was not
        tested or conditioned as usual.
    """

    __test__ = False  # not one of pytest's, in a user's test module

    def __init__(
        self,
        test: Test | Sequence[Test] = "skat_o",
        alpha: float = 2.5e-6,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.test = test
        self.alpha = alpha
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        """Refuse bad parameters before any data are read."""
        resolve_tests(self.test)
        check_number(self.alpha, "alpha", 0, 1, "(]")

    def fit(self, X: GeneSurroundings, y: None = None) -> Self:
        """Test the genes that `GeneRegions` or a conditioning step gave."""
        self.check_parameters()
        self.results_, self.log_pvalues_ = self._test(X)
        self.pvalues_ = np.exp(self.log_pvalues_)
        return self

    def fit_transform(self, X: GeneSurroundings, y: None = None) -> pd.DataFrame:
        """Fit, and return the table of all genes."""
        return self.fit(X).results_.copy()

    def transform(self, X: GeneSurroundings) -> pd.DataFrame:
        """The table of all genes, tested on ``X``."""
        check_is_fitted(self)
        return self._test(X)[0]

    def get_support(self, indices: bool = False) -> Mask | Indices:
        """The mask, or the ``indices``, of the genes that are significant."""
        support = self._reaches(self.alpha)
        return np.flatnonzero(support) if indices else support

    def select(self, alpha: float | None = None) -> pd.DataFrame:
        """The rows of ``results_`` with a p-value of at most ``alpha``, the smallest first."""
        chosen = self._reaches(self.alpha if alpha is None else alpha)
        table = self.results_[chosen]
        return table.sort_values("neg_log10_p", ascending=False, kind="stable", ignore_index=True)

    def _reaches(self, alpha: float) -> Mask:
        check_is_fitted(self)
        return self.pvalues_ <= check_number(alpha, "alpha", 0, 1, "(]")

    def _test(self, X: GeneSurroundings) -> tuple[pd.DataFrame, Floats]:
        check_surroundings(X, self)
        tests = resolve_tests(self.test)
        sets = [f"_{name}" for name in X.sets] or [""]
        names = [f"pvalue_{test}{suffix}" for suffix in sets for test in tests]
        work = partial(_test_region, list(tests.values()))
        found = X.map(work, self.n_jobs, "Testing genes", flanks=bool(X.steps))
        untested = (0, math.nan, [math.nan] * len(names))
        counts, log_p, parts = map(np.array, zip(*(f or untested for f in found), strict=True))
        table = X.genes.assign(
            n_tested=counts,
            pvalue=np.exp(log_p),
            neg_log10_p=np.abs(log_p) / math.log(10),
            **(dict(zip(names, np.exp(parts.T), strict=True)) if len(names) > 1 else {}),
            reason=_reasons(X, counts, log_p),
        )
        return table, log_p

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pvalues_")


def _test_region(
    tests: list[Callable[[Gene], float]], region: Region
) -> tuple[int, float, list[float]]:
    """The number of variants tested, the combined log p, and that of each set and test."""
    sets = [region.gene[members[region.gene]] for members in region.sets.values()] or [region.gene]
    log_p = []
    for rows in sets:
        gene = region.tested(rows) if len(rows) else None
        log_p += [math.nan if gene is None else test(gene) for test in tests]
    return len(np.unique(np.concatenate(sets))), cauchy_combination(np.array(log_p)), log_p


def _reasons(X: GeneSurroundings, counts: Indices, log_p: Floats) -> list[str]:
    genes = X.genes
    lost = "no variant in any set" if X.sets else ""
    lost = " or ".join(filter(None, [lost, "no variant left after conditioning" * bool(X.steps)]))
    reasons = {
        "no variants": genes["n_variants"] == 0,
        "too many variants": X.spans[:, 1] == X.spans[:, 2],
        lost: counts == 0,
        "the test does not apply: too few distinct variants": np.isnan(log_p),
        "no flanking variants to condition on": (genes["n_flanking"] == 0) & bool(X.steps),
        "one variant": counts == 1,
    }
    return np.select(list(reasons.values()), list(reasons), "").tolist()
