"""One block's knockoff distribution, as the factors that sample from it.

With Σ = UᵀU among the representatives, their whitened scores w = z·U⁻¹ are independent. A knockoff
keeps part of w, through Q = U⁻ᵀ·S·U⁻¹, and its other variants are drawn afresh given that. With
L the covariance of w and z, Σ − D = Lᵀ·(I − Q)·L.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.lasso import Gram
from sklearn_gwas.core.linalg import cholesky, inverse_root, solve
from sklearn_gwas.data.cache import Arrays
from sklearn_gwas.knockoffs.roots import Root, root_of
from sklearn_gwas.knockoffs.solvers import largest_feasible


@dataclass(frozen=True)
class Factors:
    """``whitener`` is U⁻¹, and Q is ``apart.T @ apart``.

    ``apart`` shapes the noise that differs between the copies, and ``common`` their shared noise.
    """

    root: Root
    groups: Indices
    representatives: Indices
    whitener: Floats
    apart: Floats
    common: Floats

    @classmethod
    def of(
        cls,
        root: Root,
        groups: Indices,
        representatives: Indices,
        ld: Floats,
        s: Floats,
        n_knockoffs: int,
    ) -> Self:
        """The factors for the representatives' ``ld`` and knockoff matrix ``s``."""
        whitener = inverse_root(ld)

        def noise_factors(s: Floats) -> tuple[Floats, Floats]:
            apart = cholesky(s) @ whitener
            q = apart.T @ apart
            return apart, cholesky((n_knockoffs + 1) / n_knockoffs * q - q.T @ q)

        try:
            apart, common = noise_factors(s)
        except np.linalg.LinAlgError:  # s lies on the boundary, or was solved for other LD
            s = s + 1e-4 * np.diag(s.diagonal() + 1e-2)
            apart, common = noise_factors(largest_feasible(s, ld, n_knockoffs, 1e-3))
        triangles = (matrix.astype(np.float32) for matrix in (whitener, apart, common))
        return cls(root, groups.astype(np.int64), representatives.astype(np.int64), *triangles)

    def arrays(self) -> Arrays:
        """The arrays to store."""
        return self.root.arrays() | {k: v for k, v in vars(self).items() if k != "root"}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of :meth:`arrays`."""
        # Results hold the groups, and a view would keep all that was read with them alive.
        others = (arrays[name] for name in ("representatives", "whitener", "apart", "common"))
        return cls(root_of(arrays), arrays["groups"].copy(), *others)

    def d_rows(self, places: Indices) -> Floats:
        """These rows of D."""
        rows = self.root.ld_rows(places)
        pull = self._kept(self._white(rows)) @ self.whitener.T
        return rows - self.root.ld_times((pull, self.representatives))

    def matrices(self, places: Indices) -> tuple[Floats, Floats]:
        """Σ and D among these variants, in double precision and positive semi-definite."""
        loadings = self.root.loadings(places).astype(float)
        basis = self.whitener.T @ self.root.loadings(self.representatives).astype(float)
        white = loadings @ basis.T
        different = np.hstack([white @ self.apart.T, loadings - white @ basis])
        return loadings @ loadings.T, different @ different.T

    def variance(self, places: Indices, beta: Floats) -> float:
        """βᵀAβ for effects of these variants, with one row a copy."""
        fitted = self.root.ld_times((beta, places))
        white = self._white(fitted).astype(float)
        kept = self._kept(white)
        between_copies = kept.sum(axis=0) @ white.sum(axis=0) - np.vdot(kept, white)
        return float(np.vdot(beta, fitted[:, places]) + between_copies)

    def gram(self, places: Indices) -> Gram:
        """The covariance of these variants and their copies, as the lasso needs it."""
        rows = self.root.ld_rows(places)
        white = self._white(rows)
        kept = self._kept(white)
        pull = kept @ self.whitener.T

        def times(beta: Floats) -> Floats:
            others = (beta.sum(axis=1, keepdims=True) - beta).reshape(-1, len(places))
            terms = (beta.reshape(others.shape), places), (others @ pull, self.representatives)
            return self.root.ld_times(*terms).reshape(*beta.shape[:2], -1)

        # Transposed, the sparse root's rows are contiguous.
        return Gram(np.ascontiguousarray(rows.T[places]), kept @ white.T, times)

    def sample(self, z: Floats, places: Indices, noise: Floats, signs: Floats) -> Floats:
        """Knockoffs of the variants at ``places``, from white noise of shape (draws, M + 2, p).

        Returns the originals and their copies, of shape (draws, M + 1, p) and in single precision.
        Variants that the trait lacks are drawn given the others, which leaves those exact.
        ``signs`` orient the noise, so that a seed gives one result whichever allele is counted.
        """
        (n_draws, n_rows, p), r = noise.shape, len(self.representatives)
        known, orientation = np.zeros(p, np.float32), np.ones(p, np.float32)
        known[places], orientation[places] = z, signs
        noise = noise * orientation
        shared = self._kept(self._white(self._completed(known, places, noise[:, 0])))
        shared = shared + noise[:, 1, self.representatives] @ self.common
        # Each copy starts as a null z, whose representatives are then moved to where they belong.
        copies = self.root.colour(noise[:, 2:].reshape(-1, p))
        white = self._white(copies).reshape(n_draws, -1, r)
        apart = white - white.sum(axis=1, keepdims=True) / np.float32(n_rows - 2)
        move = (apart.reshape(-1, r) @ self.apart).reshape(white.shape) + shared[:, None] - white
        copies += self.root.ld_times((move.reshape(-1, r) @ self.whitener.T, self.representatives))
        out = np.empty((n_draws, n_rows - 1, p), np.float32)
        out[:, 0], out[:, 1:] = known, copies.reshape(n_draws, -1, p)
        return out

    def _white(self, rows: Floats) -> Floats:
        """w for each row of z."""
        return rows[:, self.representatives] @ self.whitener

    def _kept(self, white: Floats) -> Floats:
        return white - white @ self.apart.T @ self.apart

    def _completed(self, known: Floats, seen: Indices, noise: Floats) -> Floats:
        """Draws of all z given those that were seen: the noise, moved the least that fits them."""
        p = len(known)
        if len(seen) == p:
            return known[None]
        if 3 * len(seen) < 2 * p:
            loadings = self.root.loadings(seen).astype(float)
            pull = solve(cholesky(loadings @ loadings.T), known[seen] - noise @ loadings.T)
            return self.root.colour(noise + pull @ loadings)
        absent = (np.bincount(seen, minlength=p) == 0).nonzero()[0]
        rows = np.zeros((len(absent) + 1, p), np.float32)
        rows[np.arange(len(absent)), absent], rows[-1] = 1, known
        rows = self.root.whiten(rows).astype(float)
        free, white = rows[:-1], rows[-1]
        z = np.repeat(known[None], len(noise), axis=0)
        z[:, absent] = solve(cholesky(free @ free.T), (noise - white) @ free.T)
        return z
