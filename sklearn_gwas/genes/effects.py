"""Fine-map a gene with its flanks, and take out the effects that lie in the flanks."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.finemap.engine import fit_single_effects
from sklearn_gwas.genes.background import Background, estimate_tau
from sklearn_gwas.genes.region import Region, Term

_SMALLEST_INCLUSION = 2e-4
_ROUNDS = 5
_MOST_GROWTH = 2.0
_WEAKEST_EVIDENCE = 1.0  # log Bayes factor; weaker effects are left to the background


@dataclass(frozen=True)
class FlankEffects:
    """Subtracts the posterior mean of the flanks' effects, and adds their posterior covariance.

    ``means`` has a row for each effect and a column for each of the variants ``keys``, and
    ``squares`` holds each variant's second moment, in a study of ``background.n`` people.
    ``count`` is the expected number of these effects.
    """

    keys: Indices
    means: sparse.csr_array
    squares: Floats
    count: float
    background: Background

    def __call__(self, region: Region) -> Region:
        rows, present = region.find(self.keys)
        if len(rows):
            growth = region.n / self.background.n
            means = np.sqrt(growth) * self.means.toarray()[:, present]
            term = Term(rows, growth * self.squares[present], means)
            region = region.without_effects(rows, means.sum(axis=0)).with_term(term)
        return self.background(region)


def _learn_share(inclusion: Floats, outside: Mask, gene_prior: float) -> Floats:
    """Weigh each effect anew, with the share of the other effects in the gene as its prior.

    ``gene_prior``, under which ``inclusion`` was found, counts as one more effect.
    """
    first = inside = inclusion @ ~outside
    for _ in range(_ROUNDS):
        share = (gene_prior + inside.sum() - inside) / max(len(inside), 1)
        gain = share / (1 - share) * (1 - gene_prior) / gene_prior
        total = 1 + first * (gain - 1)
        inside = first * gain / total
    return inclusion * np.where(outside, 1, gain[:, None]) / total[:, None]


def fit_flank_effects(region: Region, n_effects: int, gene_prior: float) -> FlankEffects:
    """Fit SuSiE to the whole region, and keep the part of each effect that is outside the gene."""
    ld, outside = region.ld.operator, region.outside
    scale = np.sqrt(strong_effects(region.z, ld.column, region.n_reference).inflation)
    prior = np.where(outside, 1 - gene_prior, gene_prior) / np.bincount(outside)[outside * 1]
    fit = fit_single_effects(region.z / scale, ld, n_effects, prior_weights=prior, tol=0.01)
    found = np.flatnonzero(fit.effect_log_bayes_factors > _WEAKEST_EVIDENCE)
    sizes = scale * fit.conditional_means[found]
    inclusion = _learn_share(fit.inclusion[found], outside, gene_prior)
    inclusion = inclusion * (inclusion > _SMALLEST_INCLUSION)
    means = inclusion * sizes
    squares = (inclusion * (sizes**2 + scale**2 * fit.shrinkage[found])).sum(axis=0)
    rows = np.flatnonzero(squares * outside)
    background = _background(region, means.sum(axis=0))
    kept = sparse.csr_array(means[:, rows])
    return FlankEffects(
        region.keys[rows], kept, squares[rows], inclusion[:, rows].sum(), background
    )


def _background(region: Region, effects: Floats) -> Background:
    """The background that the effects leave.

    Left in, the gene's own effects would pass for a background and hide themselves. Taken out, they
    may be the background's highest peak, and τ is then too small. So they count, up to a limit.
    """

    def tau_without(removed: Floats) -> float:
        rows = np.flatnonzero(removed)
        return estimate_tau(region.without_effects(rows, removed[rows]) if len(rows) else region)

    tau = tau_without(effects)
    if tau and effects[region.gene].any():
        tau = min(tau_without(effects * region.outside), _MOST_GROWTH * tau)
    return Background(tau, region.n)
