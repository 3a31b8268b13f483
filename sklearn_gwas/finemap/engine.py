"""The sum of single effects, fitted by paired mean-field updates: SuSiE and SparsePro alike.

Everything is on the z scale: z ~ N(Σb, Σ), where b is a sum of effects that each sit on one
variant and have a normal prior.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.finemap.ld import DenseLD, LDOperator
from sklearn_gwas.finemap.single_effect import best_shrinkage, update_effect

MOST_EFFECTS = 1_000
_SMALLEST_PRIOR = 1e-12
_LARGEST_ELBO = 1e12  # only z-scores that no valid LD allows get this far


@dataclass(frozen=True)
class SingleEffects:
    """The posterior of a sum of single effects. Arrays have a row for each effect.

    Attributes
    ----------
    inclusion : array of shape (n_effects, p)
        The probability that the effect sits on each variant.
    residuals : array of shape (n_effects, p)
        z less what the other effects explain.
    shrinkage : array of shape (n_effects, 1) or (n_effects, p)
        V / (1 + V) for the prior variance V, which is also the effect's posterior variance given
        its variant. It is 0 for an effect that the data do not need.
    effect_log_bayes_factors : array of shape (n_effects,)
        The evidence for each effect, given the others.
    elbo : array of shape (n_iter,)
        The evidence lower bound after each sweep, less the log likelihood of no effects.
    converged : bool
    """

    inclusion: Floats
    residuals: Floats
    shrinkage: Floats
    effect_log_bayes_factors: Floats
    elbo: Floats
    converged: bool

    @property
    def active(self) -> Indices:
        """The effects whose prior variance is not 0."""
        return np.flatnonzero(self.shrinkage.any(axis=1))

    @property
    def diverged(self) -> bool:
        """Whether the effects grew without bound, as they can when z contradicts the LD."""
        return not self.elbo[-1] < _LARGEST_ELBO

    @property
    def conditional_means(self) -> Floats:
        """The size of each effect, were it on each variant."""
        return self.shrinkage * self.residuals

    @property
    def effect_means(self) -> Floats:
        """The posterior mean of each effect at each variant."""
        return self.inclusion * self.conditional_means

    @property
    def log_bayes_factors(self) -> Floats:
        """The evidence for each effect at each variant."""
        return 0.5 * (self.shrinkage * self.residuals**2 + np.log1p(-self.shrinkage))

    @property
    def pip(self) -> Floats:
        """The probability that at least one active effect sits on each variant."""
        return 1 - np.prod(1 - self.inclusion[self.active], axis=0)

    @property
    def mean(self) -> Floats:
        """The posterior mean of b."""
        return self.effect_means.sum(axis=0)

    def covariance_parts(self) -> tuple[Floats, Floats]:
        """``(diagonal, means)``: the posterior covariance of b is diag(diagonal) − meansᵀ·means."""
        sizes = self.conditional_means
        diagonal = (self.inclusion * (sizes**2 + self.shrinkage)).sum(axis=0)
        return diagonal, (self.inclusion * sizes)[self.active]

    def part(
        self, effects: Indices | slice, span: slice = slice(None), dtype: DTypeLike = np.float64
    ) -> Self:
        """A copy with only these effects and this span of the variants."""
        shared = self.shrinkage.shape[1] == 1
        return replace(
            self,
            inclusion=self.inclusion[effects, span].astype(dtype),
            residuals=self.residuals[effects, span].astype(dtype),
            shrinkage=self.shrinkage[effects, slice(None) if shared else span].copy(),
            effect_log_bayes_factors=self.effect_log_bayes_factors[effects],
        )


def fit_single_effects(
    z: Floats,
    ld: Floats | LDOperator,
    n_effects: int = 10,
    *,
    prior_variances: Floats | None = None,
    prior_weights: Floats | None = None,
    start: Floats | None = None,
    tol: float = 1e-3,
    max_iter: int = 100,
    slack: float | None = None,
) -> SingleEffects:
    """Update each effect in turn, given the others' means, until the ELBO settles.

    Parameters
    ----------
    z : array of shape (p,)
        Finite z-scores.
    ld : array of shape (p, p) or LDOperator
        Their correlations. Only the rows that carry an effect are read.
    n_effects : int, default=10
        The most effects there can be.
    prior_variances : array of shape (n_effects,) or (n_effects, p), optional
        Fixed prior variances, as in SparsePro. By default each is estimated, as in SuSiE.
    prior_weights : array of shape (p,), optional
        Proportional to each variant's prior probability.
    start : array of shape (n_effects, p), optional
        The mean of each effect to start from; by default 0.
    tol : float, default=1e-3
        Stop when a sweep raises the ELBO by less.
    max_iter : int, default=100
        The most sweeps.
    slack : float, optional
        How far an effect may move at a variant before its row of LD is read; ``tol / 10``.

    Returns
    -------
    SingleEffects
    """
    z = np.ascontiguousarray(z, np.float64)
    ld = ld if isinstance(ld, LDOperator) else DenseLD(ld)
    if z.shape != (ld.size,) or not z.size or not np.isfinite(z).all():
        raise InputError(f"z must hold one finite number for each of the LD's {ld.size:,} rows.")
    check_count(n_effects, "n_effects")
    check_number(tol, "tol")
    slack = tol / 10 if slack is None else check_number(slack, "slack", ends="[)")
    state = _Sweeps(z, ld, n_effects, prior_variances, _prior(prior_weights, len(z)), slack)
    if start is not None:
        state.resume(start)
    elbo = [-np.inf]
    converged = False
    for _ in range(check_count(max_iter, "max_iter")):
        elbo.append(state.sweep())
        converged = elbo[-1] - elbo[-2] < tol
        if converged or not elbo[-1] < _LARGEST_ELBO:
            break
    return SingleEffects(
        state.inclusion,
        state.residuals,
        state.shrinkage,
        state.evidence,
        np.array(elbo[1:]),
        converged,
    )


def _prior(weights: Floats | None, size: int) -> Floats:
    if weights is None:
        return np.full(size, 1 / size)
    weights = np.asarray(weights, np.float64)
    if weights.shape != (size,) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise InputError(f"prior_weights must be {size:,} numbers, none negative and not all 0.")
    return np.maximum(weights / weights.sum(), _SMALLEST_PRIOR)


class _Sweeps:
    """The state of one fit.

    ``fitted[k]`` is exactly Σ times ``applied[k]``, which trails the mean ``effects[k]`` by at most
    ``slack`` at each variant. A row of Σ is read only when its variant has moved further.
    """

    def __init__(
        self,
        z: Floats,
        ld: LDOperator,
        n_effects: int,
        variances: Floats | None,
        prior: Floats,
        slack: float,
    ) -> None:
        self.z, self.ld, self.prior, self.log_prior = z, ld, prior, np.log(prior)
        self.slack = slack
        self.estimates_variances = variances is None
        variances = np.zeros(n_effects) if variances is None else np.asarray(variances, float)
        if variances.shape not in [(n_effects,), (n_effects, len(z))] or not (variances >= 0).all():
            raise InputError("prior_variances needs a row for each effect, and none negative.")
        self.shrinkage = (variances / (1 + variances)).reshape(n_effects, -1)
        arrays = np.zeros((5, n_effects, len(z)))
        self.inclusion, self.residuals, self.effects, self.applied, self.fitted = arrays
        self.evidence = np.zeros(n_effects)
        self.own_terms = np.zeros(n_effects)
        self.unexplained = z.copy()

    def resume(self, means: Floats) -> None:
        """Take over the mean effects of another fit."""
        if np.shape(means) != self.effects.shape:
            raise InputError("start needs a row for each effect and a column for each variant.")
        self.effects[:] = means
        for k in np.flatnonzero(self.effects.any(axis=1)).tolist():
            if self.estimates_variances:
                self.shrinkage[k] = 0.5  # any value but 0 marks the effect as active
            self._apply(k)

    def sweep(self) -> float:
        """Update every effect once, and return the ELBO."""
        nothing_left = False
        for k, shrinkage in enumerate(self.shrinkage):
            residual = np.add(self.unexplained, self.fitted[k], out=self.residuals[k])
            if self.estimates_variances:
                was_idle = shrinkage[0] == 0
                # An idle effect sees the same residual as an idle one just before it.
                if not (was_idle and nothing_left):
                    shrinkage[0] = best_shrinkage(residual, self.prior, shrinkage[0])
                nothing_left = shrinkage[0] == 0
                if was_idle and nothing_left:
                    self.inclusion[k] = self.prior
                    continue
            self._update(k, residual, shrinkage)
        return self._elbo()

    def _update(self, k: int, residual: Floats, shrinkage: Floats) -> None:
        effect = self.effects[k]
        self.evidence[k] = update_effect(
            residual,
            np.full(len(residual), shrinkage),
            self.log_prior + 0.5 * np.log1p(-shrinkage),
            self.inclusion[k],
            effect,
        )
        self.own_terms[k] = self.evidence[k] + (self.z - residual) @ effect
        self._apply(k)

    def _apply(self, k: int) -> None:
        if len(self.effects) == 1:
            return
        effect, shrinkage = self.effects[k], self.shrinkage[k]
        change = effect - self.applied[k]
        rows = np.flatnonzero(np.abs(change) > (self.slack if shrinkage[0] else 0))
        if len(rows):
            product = self.ld.combine(rows, change[rows]) if shrinkage[0] else -self.fitted[k]
            self.applied[k, rows] = effect[rows]
            self.unexplained -= product
            self.fitted[k] += product

    def _elbo(self) -> float:
        """Each effect's own terms less bₖᵀΣbₗ for each pair, exact to first order in the slack."""
        explained = self.z - self.unexplained
        pairs = sum(
            (self.effects[k] - self.applied[k] / 2) @ (explained - self.fitted[k])
            for k in np.flatnonzero(self.shrinkage[:, 0])
        )
        return float(self.own_terms.sum() - pairs)
