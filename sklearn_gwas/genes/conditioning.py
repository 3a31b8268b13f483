"""The steps that condition each gene on its flanks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import chdtri
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.genes.background import fit_background
from sklearn_gwas.genes.base import GeneStep
from sklearn_gwas.genes.batch import Adjustment
from sklearn_gwas.genes.effects import fit_flank_effects
from sklearn_gwas.genes.pruning import prune
from sklearn_gwas.genes.region import Region
from sklearn_gwas.genes.stepwise import fit_stepwise
from sklearn_gwas.genes.surroundings import GeneSurroundings, check_surroundings

_PLACE = ["gene", "chrom", "start", "end"]


class Conditioning(GeneStep, ABC):
    """Learns one adjustment a gene in ``fit``, and hands them on in ``transform``."""

    n_jobs: int | None

    @abstractmethod
    def learner(self) -> Callable[[Region], Adjustment]:
        """Check the parameters, and return the function that fits one gene."""

    @abstractmethod
    def _describe(self, X: GeneSurroundings, fits: list[Any]) -> dict[str, Any]:
        """Set the fitted attributes, and return the columns for the table of genes."""

    def check_parameters(self) -> None:
        """Refuse bad parameters before any data are read."""
        self.learner()

    def fit(self, X: GeneSurroundings, y: None = None) -> Self:
        """Learn each gene's adjustment from the output of `GeneRegions`."""
        check_surroundings(X, self)
        learn = partial(_if_flanked, self.learner())
        fits = X.map(learn, self.n_jobs, type(self).__name__, flanks=True)
        self._columns = self._describe(X, fits)
        self._genes, self._panel = X.genes[_PLACE], X.data.panel.fingerprint
        self._fits = fits
        return self

    def transform(self, X: GeneSurroundings) -> GeneSurroundings:
        """The same genes, with the fitted adjustments."""
        check_is_fitted(self)
        genes = check_surroundings(X, self).genes[_PLACE]
        if X.data.panel.fingerprint != self._panel or not genes.equals(self._genes):
            raise InputError(
                f"{type(self).__name__} was fitted on other genes or another panel. Fit it again."
            )
        return X.conditioned(self._fits, **self._columns)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fits")


def _if_flanked(learn: Callable[[Region], Adjustment], region: Region) -> Adjustment | None:
    return learn(region) if len(region.flanks) and len(region.gene) else None


def _chi2_threshold(p_threshold: float) -> float:
    return float(chdtri(1, check_number(p_threshold, "p_threshold", 0, 1, "(]")))


def _variant_table(X: GeneSurroundings, fits: list[Any]) -> tuple[pd.DataFrame, Indices]:
    """A row for each variant that each gene's fit names, and their number for each gene."""
    keys = [np.empty(0, int) if fit is None else fit.keys for fit in fits]
    counts = np.array([len(part) for part in keys])
    variants = X.data.variants
    rows = np.searchsorted(variants["panel_index"], np.concatenate(keys))
    table = variants[["variant_id", "chrom", "pos", "z"]].iloc[rows].reset_index(drop=True)
    table.insert(0, "gene", X.genes["gene"].array.repeat(counts))
    return table, counts


def _taus(X: GeneSurroundings, backgrounds: list[Any]) -> Floats:
    taus = [0.0 if background is None else background.tau for background in backgrounds]
    return np.where(X.spans[:, 2] > X.spans[:, 1], taus, np.nan)


class TauCOR(Conditioning):
    """Add the polygenic background of each gene's flanks to the covariance of its z-scores.

    Every flanking variant has an effect of variance τ on the z scale. The gene's LD ``U_g`` becomes
    ``U_g + τ·U_gr·U_rg``, and its z-scores stay as they are. With a reference panel, τ and the
    product allow for its sampling error; data with ``n_reference=math.inf`` give the published
    method.

    Parameters
    ----------
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    tau_ : array of shape (n_genes,)
        0 for a gene without flanks, and NaN for one without variants.
    heritability_ : array of shape (n_genes,)
        The share of the trait's variance that the flanks explain: τ·n_flanking / n.
    """

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def learner(self) -> Callable[[Region], Adjustment]:
        return fit_background

    def _describe(self, X: GeneSurroundings, fits: list[Any]) -> dict[str, Any]:
        self.tau_ = _taus(X, fits)
        self.heritability_ = self.tau_ * X.genes["n_flanking"].to_numpy() / X.data.n
        return {"tau": self.tau_, "local_heritability": self.heritability_}


class FineMapCOR(Conditioning):
    """Remove the fine-mapped effects outside each gene, then apply TauCOR to what is left.

    SuSiE is fitted to the gene and its flanks together. The posterior mean of the effects outside
    the gene is taken from its z-scores, and their posterior covariance is added to its LD.

    Parameters
    ----------
    n_effects : int, default=10
        The most effects in one gene and its flanks.
    gene_prior : float, default=0.8
        The prior probability that an effect is in the gene. It counts as much as one effect: where
        there are several, the places of the others decide.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    tau_ : array of shape (n_genes,)
        The background that the effects leave, as in `TauCOR`.
    flank_effects_ : array of shape (n_genes,)
        The expected number of fine-mapped effects outside the gene.
    """

    def __init__(
        self, n_effects: int = 10, *, gene_prior: float = 0.8, n_jobs: int | None = None
    ) -> None:
        self.n_effects = n_effects
        self.gene_prior = gene_prior
        self.n_jobs = n_jobs

    def learner(self) -> Callable[[Region], Adjustment]:
        return partial(
            fit_flank_effects,
            n_effects=check_count(self.n_effects, "n_effects", 1, 1_000),
            gene_prior=check_number(self.gene_prior, "gene_prior", 0, 1),
        )

    def _describe(self, X: GeneSurroundings, fits: list[Any]) -> dict[str, Any]:
        self.tau_ = _taus(X, [fit and fit.background for fit in fits])
        self.flank_effects_ = np.array([fit.count if fit else 0.0 for fit in fits])
        return {"tau": self.tau_, "flank_effects": self.flank_effects_}


class COJO(Conditioning):
    """Select independent signals in each gene's flanks step by step, and condition on them.

    Parameters
    ----------
    p_threshold : float, default=1e-4
        The joint p-value that a selected variant must reach.
    max_variants : int, default=10
        Condition on at most this many, the strongest.
    collinearity : float, default=0.9
        A variant with a larger R² on the selected ones is not selected, and not tested.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    conditioned_on_ : DataFrame
        ``gene, variant_id, chrom, pos, z`` of each selected variant.
    """

    def __init__(
        self,
        p_threshold: float = 1e-4,
        *,
        max_variants: int = 10,
        collinearity: float = 0.9,
        n_jobs: int | None = None,
    ) -> None:
        self.p_threshold = p_threshold
        self.max_variants = max_variants
        self.collinearity = collinearity
        self.n_jobs = n_jobs

    def learner(self) -> Callable[[Region], Adjustment]:
        return partial(
            fit_stepwise,
            threshold=_chi2_threshold(self.p_threshold),
            collinearity=check_number(self.collinearity, "collinearity", 0, 0.99, "(]"),
            most=check_count(self.max_variants, "max_variants"),
        )

    def _describe(self, X: GeneSurroundings, fits: list[Any]) -> dict[str, Any]:
        self.conditioned_on_, counts = _variant_table(X, fits)
        return {"n_conditioned_on": counts}


class PolygenePruning(Conditioning):
    """Drop each gene's variants that are in high LD with a more significant one in its flanks.

    Parameters
    ----------
    r2 : float, default=0.5
        The squared correlation above which a variant is dropped.
    p_threshold : float, default=1e-4
        Only flanking variants with a smaller p-value count.
    n_jobs : int, optional
        Cores to use.

    Attributes
    ----------
    pruned_ : DataFrame
        ``gene, variant_id, chrom, pos, z`` of each dropped variant.
    """

    def __init__(
        self, r2: float = 0.5, *, p_threshold: float = 1e-4, n_jobs: int | None = None
    ) -> None:
        self.r2 = r2
        self.p_threshold = p_threshold
        self.n_jobs = n_jobs

    def learner(self) -> Callable[[Region], Adjustment]:
        r2 = check_number(self.r2, "r2", 0, 1)
        return partial(prune, threshold=_chi2_threshold(self.p_threshold), r2=r2)

    def _describe(self, X: GeneSurroundings, fits: list[Any]) -> dict[str, Any]:
        self.pruned_, counts = _variant_table(X, fits)
        return {"n_pruned": counts}
