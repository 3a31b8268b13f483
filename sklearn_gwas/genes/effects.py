"""Fine-map a gene with its flanks, and take out the effects that lie in the flanks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.finemap.engine import fit_single_effects
from sklearn_gwas.genes.background import Background, fit_background
from sklearn_gwas.genes.region import Region, Term

_SMALLEST_INCLUSION = 2e-4
_WEAKEST_EVIDENCE = 1.0  # log Bayes factor; weaker effects are left to the background


@dataclass(frozen=True)
class FlankEffects:
    """Subtracts the posterior mean of the flanks' effects, and adds their posterior covariance.

    ``means`` has a row for each effect and a column for each of the variants ``keys``, and
    ``squares`` holds each variant's second moment, in a study of ``background.n`` people.
    """

    keys: Indices
    means: sparse.csr_array
    squares: Floats
    background: Background

    def __call__(self, region: Region) -> Region:
        rows, present = region.find(self.keys)
        if len(rows):
            growth = region.n / self.background.n
            means = np.sqrt(growth) * self.means.toarray()[:, present]
            term = Term(rows, growth * self.squares[present], means)
            region = region.without_effects(rows, means.sum(axis=0)).with_term(term)
        return self.background(region)


def fit_flank_effects(region: Region, n_effects: int, gene_prior: float) -> FlankEffects:
    """Fit SuSiE to the whole region, and keep the part of each effect that is outside the gene."""
    ld, outside = region.ld.operator, region.outside
    scale = np.sqrt(strong_effects(region.z, ld.column, region.n_reference).inflation)
    prior = np.where(outside, 1 - gene_prior, gene_prior) / np.bincount(outside)[outside * 1]
    fit = fit_single_effects(region.z / scale, ld, n_effects, prior_weights=prior, tol=0.01)
    found = np.flatnonzero(fit.effect_log_bayes_factors > _WEAKEST_EVIDENCE)
    inclusion, sizes = fit.inclusion[found], scale * fit.conditional_means[found]
    inclusion = inclusion * (inclusion > _SMALLEST_INCLUSION)
    means = inclusion * sizes
    squares = (inclusion * (sizes**2 + scale**2 * fit.shrinkage[found])).sum(axis=0)
    # The gene's own effects go too before τ is estimated, or they would pass for a background.
    rows = np.flatnonzero(squares)
    rest = region.without_effects(rows, means.sum(axis=0)[rows]) if len(rows) else region
    background = fit_background(rest)
    rows = rows[outside[rows]]
    return FlankEffects(
        region.keys[rows], sparse.csr_array(means[:, rows]), squares[rows], background
    )
