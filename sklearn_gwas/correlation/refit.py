"""Least squares on the estimating part, and the sums from which covariances are estimated.

Every sum is bilinear in two traits. Its expectation under noise, under an environment that a group
shares, and under a polygenic trait that the selector missed is therefore found by passing random
traits of those kinds (probes) through the same fits. That holds for any overlap of samples.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.correlation.cohort import Cohort, adjust
from sklearn_gwas.correlation.kinship import submatrix

EXPLAINED, RESIDUAL, GROUPED, RELATED = SUMS = range(4)
NOISE, SHARED, POLYGENIC = range(3)  # the sources of residuals
_COLLINEAR = 1e-4


@dataclass(frozen=True)
class Probes:
    """Random traits, one a row, with a column for each person of the estimating part."""

    tracking: Floats  # two noise traits that are the same in every split
    sources: tuple[Floats, Floats, Floats]  # no rows for a source that is left out


@dataclass(frozen=True)
class PartSums:
    """What one estimating part gives, for k traits and m people.

    With fitted genetic values g, residuals r and pair weights W, the sums of traits a and b are
    ``EXPLAINED``: cov(g_a, g_b) + cov(g_a, r_b) + cov(r_a, g_b); ``RESIDUAL``: r_aᵀr_b;
    ``GROUPED``: r_ai r_bj over the pairs i ≠ j of one group; and ``RELATED``: r_aᵀWr_b.
    """

    people: Indices
    variants: list[Indices]
    coef: list[Floats]
    plain: Floats  # (k, k): cov(g_a, g_b), the published estimate
    observed: Floats  # (4, k, k): the sums of the traits
    expected: Floats  # (3, 4, k, k): their expectation for a unit of covariance of each source
    polygenic_variance: float  # the genetic variance that a polygenic unit stands for
    held_out: Floats  # (k, m): each person's genetic value, as the others predict it
    gradients: Floats  # (k, 4, k, 3, m): in trait a, of each sum with b and its tracking probes


class LeastSquares:
    """The regression of one trait on its variants, as linear maps of vectors over ``people``."""

    def __init__(self, cohort: Cohort, trait: int, people: Indices, variants: Indices) -> None:
        self.measured = ~np.isnan(cohort.traits[trait, people])
        self._shared_basis = cohort.basis(people)
        self._everyone = adjust(cohort.genotypes.take(variants, people), self._shared_basis)
        self._basis, self._design = self._shared_basis, self._everyone
        if not self.measured.all():
            own = cohort.basis(people[self.measured])
            self._basis = np.zeros((len(own), len(people)), np.float32)
            self._basis[:, self.measured] = own
            self._design = adjust(self._everyone * self.measured, self._basis)
        self.size = max(1, int(self.measured.sum()) - len(self._basis))
        self.variants = variants
        self._kept, self._whitener = _whiten(self._design @ self._design.T, self.size)
        self.freedom = max(1, self.size - len(self._kept))

    def fit(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Coefficients, everyone's fitted values, and residuals that are 0 where unmeasured."""
        values = adjust(values * self.measured, self._basis)
        coef = self._solve(values @ self._design.T)
        fitted = coef @ self._everyone
        own = fitted if self._design is self._everyone else coef @ self._design
        return coef, fitted, values - own

    def pull_back(self, on_fitted: Floats, on_residual: Floats) -> Floats:
        """Turn gradients in the fitted values and residuals into gradients in the trait."""
        on_residual = adjust(on_residual * self.measured, self._basis)
        products = -(on_residual @ self._design.T)
        products[: len(on_fitted)] += on_fitted @ self._everyone.T
        return on_residual + self._solve(products) @ self._design

    def _solve(self, products: Floats) -> Floats:
        coef = np.zeros_like(products)
        coef[:, self._kept] = products[:, self._kept] @ self._whitener.T @ self._whitener
        return coef


def _whiten(gram: Floats, size: int) -> tuple[Indices, Floats]:
    """The variants that are not collinear, and the inverse Cholesky factor of their products."""
    floor = _COLLINEAR * size
    if gram.diagonal().max(initial=0) <= floor:
        return np.empty(0, np.intp), np.empty((0, 0), np.float32)
    factor, order, rank, _ = lapack.spstrf(gram.T, tol=floor, lower=True, overwrite_a=True)
    return order[:rank] - 1, np.tril(lapack.strtri(factor[:rank, :rank], lower=True)[0])


def _group_mates(values: Floats, groups: Indices) -> Floats:
    """For each person, the total of the others in their group."""
    if np.bincount(groups).max() == 1:
        return np.zeros_like(values)
    members = csr_array((np.ones(len(groups), np.float32), (np.arange(len(groups)), groups)))
    totals = values.reshape(-1, len(groups)) @ members
    return totals[:, groups].reshape(values.shape) - values


def part_sums(
    cohort: Cohort,
    people: Indices,
    variants: list[Indices],
    probes: Probes,
    pair_weights: Floats | None,
) -> PartSums:
    """Refit each trait on its ``variants`` among ``people``."""
    n_traits, n_people = len(variants), len(people)
    models = [LeastSquares(cohort, trait, people, kept) for trait, kept in enumerate(variants)]
    traits = np.nan_to_num(cohort.traits[:, people]).astype(np.float32)
    random = np.concatenate([probes.tracking, *probes.sources])
    fits = [model.fit(np.vstack([y, random])) for model, y in zip(models, traits, strict=True)]
    fitted, residual = (np.stack([fit[part] for fit in fits]) for part in (1, 2))
    if pair_weights is None:
        related = np.zeros_like(residual)
    else:
        related = residual.reshape(-1, n_people) @ submatrix(pair_weights, people)
        related = related.reshape(residual.shape)
    partners = (residual, _group_mates(residual, cohort.groups[people]), related)

    basis = cohort.basis(people)
    size = max(1, n_people - len(basis))
    sizes = np.array([model.size for model in models], np.float32)[:, None, None]
    pooled = fitted / size + residual / sizes

    def products(left: Floats, right: Floats, rows: slice) -> Floats:
        left, right = (side[:, rows].reshape(n_traits, -1).astype(float) for side in (left, right))
        return left @ right.T / max(1, rows.stop - rows.start)

    def sums(rows: slice) -> Floats:
        half = products(fitted, pooled, rows)
        explained = half + half.T - products(fitted, fitted, rows) / size
        others = np.stack([products(residual, partner, rows) for partner in partners])
        return np.stack([explained, *(others + others.mT) / 2])

    tracked = 1 + len(probes.tracking)
    edges = np.cumsum([tracked, *map(len, probes.sources)])
    gradients = np.stack(
        [
            model.pull_back(
                pooled[:, :tracked].reshape(-1, n_people),
                np.stack(
                    [fitted[:, :tracked] / model.size, *(side[:, :tracked] for side in partners)]
                ).reshape(-1, n_people),
            ).reshape(len(SUMS), n_traits, tracked, n_people)
            for model in models
        ]
    )
    inflation = np.array([model.size / model.freedom - 1 for model in models])
    polygenic = adjust(probes.sources[POLYGENIC], basis)
    return PartSums(
        people=people,
        variants=variants,
        coef=[fit[0][0] for fit in fits],
        plain=products(fitted, fitted, slice(0, 1)) / size,
        observed=sums(slice(0, 1)),
        expected=np.stack([sums(slice(*span)) for span in pairwise(edges)]),
        polygenic_variance=float((polygenic**2).sum(dtype=float)) / size / max(1, len(polygenic)),
        held_out=fitted[:, 0] - inflation[:, None] * residual[:, 0],
        gradients=gradients,
    )
