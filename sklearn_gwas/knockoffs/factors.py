"""One block's knockoff distribution, as the triangular factors that sample from it.

With the representatives first and Σ = UᵀU, the whitened scores w = z·U⁻¹ are independent. A
knockoff keeps part of the representatives' w, through Q = U⁻ᵀ·S·U⁻¹, and has fresh noise for the
other variants. Then D = Uᵀ·diag(Q, I)·U.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.linalg import cholesky, colour, rearranged, solve, whiten
from sklearn_gwas.data.cache import Arrays
from sklearn_gwas.knockoffs.solvers import largest_feasible

_TRIANGLES = ("upper", "apart", "common")


@dataclass(frozen=True)
class Factors:
    """The factors, in an order in which the block's variant ``j`` stands at ``rank[j]``.

    ``apart`` shapes the noise that differs between the copies, and ``common`` their shared noise.
    """

    groups: Indices
    rank: Indices
    upper: Floats
    apart: Floats
    common: Floats

    @classmethod
    def of(
        cls, ld: Floats, groups: Indices, representatives: Indices, s: Floats, n_knockoffs: int
    ) -> Self:
        """The factors for the knockoff matrix ``s`` of some representatives."""
        r = len(representatives)
        rest = np.flatnonzero(np.bincount(representatives, minlength=len(ld)) == 0)
        order = np.concatenate([representatives, rest])
        ld = rearranged(ld, order)
        upper = cholesky(ld)

        def noise_factors(s: Floats) -> tuple[Floats, Floats]:
            apart = whiten(upper[:r, :r], cholesky(s))
            q = apart.T @ apart
            return apart, cholesky((n_knockoffs + 1) / n_knockoffs * q - q.T @ q)

        try:
            apart, common = noise_factors(s)
        except np.linalg.LinAlgError:  # s lies on the boundary, or was solved for other LD
            s = s + 1e-4 * np.diag(s.diagonal() + 1e-2)
            apart, common = noise_factors(largest_feasible(s, ld[:r, :r], n_knockoffs, 1e-3))
        triangles = (np.ascontiguousarray(m, np.float32) for m in (upper, apart, common))
        return cls(groups.astype(np.int64), np.argsort(order), *triangles)

    def packed(self) -> Arrays:
        """The arrays to store, at half the size."""
        triangles = {name: vars(self)[name] for name in _TRIANGLES}
        return {"groups": self.groups, "rank": self.rank} | {
            name: matrix[~np.tri(len(matrix), k=-1, dtype=bool)]
            for name, matrix in triangles.items()
        }

    @classmethod
    def unpacked(cls, arrays: Arrays) -> Self:
        """The inverse of :meth:`packed`."""
        triangles = (_unpack(arrays[name]) for name in _TRIANGLES)
        # Results hold the groups, and a view would keep all that was read with them alive.
        return cls(arrays["groups"].copy(), arrays["rank"], *triangles)

    @cached_property
    def kept(self) -> Floats:
        """I − Q: what a knockoff keeps of the representatives' whitened scores."""
        return np.eye(len(self.apart), dtype=np.float32) - self.apart.T @ self.apart

    def ld_rows(self, places: Indices) -> Floats:
        """These rows of Σ, in the block's own order."""
        return (self.upper[:, self.rank[places]].T @ self.upper)[:, self.rank]

    def d_rows(self, places: Indices) -> Floats:
        """These rows of D, in the factors' order."""
        rows = self.upper.T[self.rank[places]]
        rows[:, : len(self.apart)] -= rows[:, : len(self.apart)] @ self.kept
        return rows @ self.upper

    def matrices(self, places: Indices) -> tuple[Floats, Floats]:
        """Σ and D among these variants."""
        columns = self.upper[:, self.rank[places]].astype(float)
        leading = columns[: len(self.apart)]
        different = np.vstack([self.apart @ leading, columns[len(self.apart) :]])
        return columns.T @ columns, different.T @ different

    def sample(self, z: Floats, places: Indices, noise: Floats, signs: Floats) -> Floats:
        """Knockoffs of the variants at ``places``, from white noise of shape (draws, M + 2, p).

        Returns the originals and their copies in the factors' order, shape (draws, M + 1, p).
        Variants that the trait lacks are drawn given the others, which leaves those exact.
        ``signs`` orient the noise, so that a seed gives one result whichever allele is counted.
        """
        n_draws, p, r = len(noise), len(self.rank), len(self.apart)
        seen = self.rank[places]
        known, orientation = np.zeros(p, np.float32), np.ones(p, np.float32)
        known[seen], orientation[seen] = z, signs
        noise = noise * orientation
        white = self._whitened(known, seen, noise[:, 0])
        shared = white[:, :r] @ self.kept + noise[:, 1, :r] @ self.common
        copies = noise[:, 2:].copy()
        apart = copies[..., :r] - copies[..., :r].mean(axis=1, keepdims=True)
        copies[..., :r] = (apart.reshape(-1, r) @ self.apart).reshape(apart.shape) + shared[:, None]
        out = np.zeros((n_draws, copies.shape[1] + 1, p))
        out[:, 0, seen] = z
        out[:, 1:] = colour(self.upper, copies.reshape(-1, p)).reshape(copies.shape)
        return out

    def _whitened(self, known: Floats, seen: Indices, noise: Floats) -> Floats:
        """w given the z that were seen: the noise, moved the least that reproduces them."""
        p = len(known)
        if len(seen) == p:
            return whiten(self.upper, known[None])
        if 3 * len(seen) < 2 * p:
            columns = self.upper[:, seen].astype(float)
            pull = solve(cholesky(columns.T @ columns), known[seen] - noise @ columns)
            return (noise + pull @ columns.T).astype(np.float32)
        absent = np.flatnonzero(np.bincount(seen, minlength=p) == 0)
        rows = np.zeros((len(absent) + 1, p), np.float32)
        rows[np.arange(len(absent)), absent], rows[-1] = 1, known
        rows = whiten(self.upper, rows).astype(float)
        free, white = rows[:-1], rows[-1]
        filled = solve(cholesky(free @ free.T), (noise - white) @ free.T)
        return (white + filled @ free).astype(np.float32)


@kernel
def _unpack(packed: Floats) -> Floats:
    size = int(np.sqrt(2 * len(packed)))
    matrix = np.zeros((size, size), np.float32)
    start = 0
    for i in range(size):
        row, values = matrix[i, i:], packed[start:]
        for j in range(size - i):
            row[j] = values[j]
        start += size - i
    return matrix
