"""Knockoff matrices that came with a panel: in the CIT-Lasso authors' files, or saved with ours."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.io.dosages import reading
from sklearn_gwas.io.published_ld import open_hdf5

_PUBLISHED_KNOCKOFFS = 5
_ARRAYS = ("groups", "representatives", "S", "D")


@dataclass(frozen=True)
class KnockoffMatrices:
    """One block's construction, in the panel's order of variants.

    Attributes
    ----------
    groups : array of shape (p,)
        Labels from 0, in order of first appearance.
    representatives : array of shape (r,)
        Increasing rows of the block, from 0.
    S : array of shape (r, r)
        The knockoff matrix of the representatives.
    D : array of shape (p, p)
        The knockoff matrix of all variants.
    n_knockoffs : int
        The number of copies that they were solved for.
    """

    groups: Indices
    representatives: Indices
    S: Floats
    D: Floats
    n_knockoffs: int


@dataclass(frozen=True)
class ImportedKnockoffs:
    """A handle on one block's matrices. ``rows`` are the panel's variants in a published file."""

    path: Path
    rows: Indices | None = None
    n_knockoffs: int = _PUBLISHED_KNOCKOFFS

    def read(self) -> KnockoffMatrices:
        """Read the matrices."""
        with reading(self.path):
            groups, representatives, s, d = self._arrays()
        return KnockoffMatrices(
            groups, representatives, s.astype(float), d.astype(float), self.n_knockoffs
        )

    def save(self, path: Path) -> None:
        """Write a file that a handle without ``rows`` reads, with no need of h5py."""
        with reading(self.path):
            groups, representatives, s, d = self._arrays()
        np.savez(path, groups=groups, representatives=representatives, S=s, D=d)

    def _arrays(self) -> list[Floats]:
        if self.rows is None:
            with self.path.open("rb") as file, np.load(file) as archive:
                return [archive[name] for name in _ARRAYS]
        with open_hdf5(self.path) as file:
            groups, chosen, s, d = (file[name][()] for name in ("groups", "group_reps", "S", "D"))
        p, chosen = len(self.rows), chosen.ravel().astype(np.int64) - 1
        if groups.size != p or d.shape != (p, p) or s.shape != (len(chosen),) * 2:
            raise ValueError("its knockoff matrices do not fit its LD")
        if chosen.min() < 0 or not (np.isfinite(s).all() and np.isfinite(d).all()):
            raise ValueError("its knockoff matrices hold impossible values")
        representatives = np.argsort(self.rows)[chosen]
        order = np.argsort(representatives)
        _, first, labels = np.unique(groups.ravel()[self.rows], True, True)
        # Single precision, as on disk, so that saving changes no result.
        s, d = (
            ((matrix + matrix.T) / 2)[np.ix_(rows, rows)].astype(np.float32)
            for matrix, rows in ((s, order), (d, self.rows))
        )
        return [first.argsort().argsort()[labels], representatives[order], s, d]
