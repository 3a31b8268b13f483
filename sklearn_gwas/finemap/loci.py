"""SuSiE and SparsePro at one locus."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.finemap.engine import SingleEffects, fit_single_effects
from sklearn_gwas.finemap.hess import MOST_LEADS, lead_variants, local_heritability
from sklearn_gwas.finemap.ld import LDOperator
from sklearn_gwas.finemap.refine import SUPPORTED, refine_effects


@dataclass(frozen=True)
class LocusPosterior:
    """Single effects fitted to z / √noise_variance, and the ``heritability`` that was assumed."""

    effects: SingleEffects
    noise_variance: float
    heritability: float = np.nan


def score_statistics(z: Floats, n: float) -> Floats:
    """Wald statistics as √(n − 1) times the correlation of each variant with the trait."""
    return z * np.sqrt((n - 1) / (z * z + n - 2))


def fit_susie(
    z: Floats,
    ld: LDOperator,
    n: float,
    *,
    inflation: float = 1.0,
    prior_weights: Floats | None = None,
    n_effects: int = 10,
    refine: bool = False,
    tol: float = 1e-3,
    max_iter: int = 100,
) -> LocusPosterior:
    """SuSiE on summary statistics, with the residual variance fixed at the trait's.

    ``inflation`` is the finite-panel factor φ, and ``refine`` searches for a better optimum. See
    `fit_single_effects` for the other parameters.
    """
    z = score_statistics(z, n) / np.sqrt(inflation)
    options: dict[str, Any] = {"prior_weights": prior_weights, "tol": tol, "max_iter": max_iter}
    effects = fit_single_effects(z, ld, min(n_effects, len(z)), **options)
    if refine:
        effects = refine_effects(effects, z, ld, prior_variances=None, **options)
    return LocusPosterior(effects, inflation)


def fit_sparsepro(
    z: Floats,
    ld: LDOperator,
    n: float,
    *,
    inflation: float = 1.0,
    external_ld: bool = False,
    prior_weights: Floats | None = None,
    se: Floats | None = None,
    n_effects: int | None = None,
    adaptive: bool = False,
    refine: bool = False,
    tol: float = 1e-2,
    max_iter: int = 100,
) -> LocusPosterior:
    """SparsePro, with its hyperparameters from the lead variants.

    ``inflation`` is the finite-panel factor φ. With ``external_ld`` the study's own sampling of
    the LD adds as much noise as the effects explain, so the heritability is not taken off. With
    standard errors ``se``, the prior is on effects per allele, not on standardised ones.
    ``n_effects`` is by default the number of leads; if ``adaptive``, it then grows until an effect
    is to spare, since one clump can hide several. See `fit_susie` for the rest.
    """
    z = score_statistics(z, n)
    leads, among_leads = lead_variants(z / np.sqrt(inflation), ld)
    heritability = local_heritability(z[leads], among_leads, n)
    noise_variance = inflation if external_ld else inflation - heritability
    largest = z[leads[0]] ** 2 / noise_variance * (1 if se is None else (se[leads[0]] / se) ** 2)
    count = n_effects or len(leads)
    most = min(MOST_LEADS, len(z)) if adaptive and n_effects is None else count
    z = z / np.sqrt(noise_variance)
    options: dict[str, Any] = {"prior_weights": prior_weights, "tol": tol, "max_iter": max_iter}
    while True:
        variances = np.multiply.outer(1 / np.arange(1, count + 1), largest)
        effects = fit_single_effects(
            z, ld, count, prior_variances=variances, slack=min(tol / 10, 1e-4), **options
        )
        if count >= most or effects.diverged or effects.effect_log_bayes_factors.min() < SUPPORTED:
            break
        count = min(count + max(count // 2, 2), most)
    if refine:
        effects = refine_effects(effects, z, ld, prior_variances=variances, **options)
    return LocusPosterior(effects, noise_variance, heritability)
