"""Escape the local optima that causal variants in LD leave.

Updating one effect at a time can settle on a variant that tags two causal ones, with further
effects to make up the difference. Barring each effect's variants in turn finds the way out.
"""

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.finemap.engine import SingleEffects, fit_single_effects
from sklearn_gwas.finemap.ld import DenseLD, LDOperator

SUPPORTED = 2.0  # the log Bayes factor below which an effect may well be noise
_MOST_VARIANTS = 400
_MOST_ROUNDS = 3
_MOST_TRIALS = 8
_BARRED = 0.01  # the inclusion probability, relative to the lead's, of the variants to bar
_BETTER = 0.1


def refine_effects(
    fit: SingleEffects,
    z: Floats,
    ld: LDOperator,
    *,
    prior_variances: Floats | None,
    prior_weights: Floats | None,
    tol: float,
    max_iter: int,
) -> SingleEffects:
    """A fit with a higher ELBO, if one is found. The search keeps to the variants concerned."""

    def fit_at(rows: Indices, among: LDOperator, start: Floats | None = None) -> SingleEffects:
        variances = prior_variances
        if variances is not None and variances.ndim == 2:
            variances = variances[:, rows]
        return fit_single_effects(
            z[rows],
            among,
            len(fit.inclusion),
            prior_variances=variances,
            prior_weights=None if prior_weights is None else prior_weights[rows] + 1e-300,
            start=start,
            tol=tol,
            max_iter=max_iter,
        )

    supported = _supported(fit)
    if fit.diverged or not len(supported) or len(fit.inclusion) == 1:
        return fit
    # An effect's residuals are about its size times each variant's LD with it.
    traces = np.abs(fit.residuals[supported])
    closeness = (traces / traces.max(axis=1, keepdims=True)).max(axis=0)
    rows = np.sort(np.argsort(-closeness, kind="stable")[:_MOST_VARIANTS])
    matrix = ld.among(rows)
    near = DenseLD(matrix)
    best = first = fit_at(rows, near, fit.effect_means[:, rows])
    for _ in range(_MOST_ROUNDS):
        current = best
        for inclusion in current.inclusion[_supported(current)[:_MOST_TRIALS]]:
            allowed = np.flatnonzero(inclusion < _BARRED * inclusion.max())
            if len(allowed):
                barred = fit_at(rows[allowed], DenseLD(matrix[np.ix_(allowed, allowed)]))
                trial = fit_at(rows, near, _spread(barred, allowed, len(rows)))
                best = _better(best, trial)
        if best is current:
            break
    if best is first:
        return fit
    return _better(fit, fit_at(np.arange(len(z)), ld, _spread(best, rows, len(z))))


def _supported(fit: SingleEffects) -> Indices:
    return np.flatnonzero(fit.effect_log_bayes_factors > SUPPORTED)


def _spread(fit: SingleEffects, rows: Indices, size: int) -> Floats:
    means = np.zeros((len(fit.inclusion), size))
    means[:, rows] = fit.effect_means
    return means


def _better(current: SingleEffects, trial: SingleEffects) -> SingleEffects:
    return trial if trial.converged and trial.elbo[-1] > current.elbo[-1] + _BETTER else current
