"""Where a panel's LD comes from, and the small handles that carry it to workers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from isal.isal_zlib import crc32
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.io.knockoff_files import ImportedKnockoffs


class LDWindow(ABC):
    """The LD among some variants, not yet read. One on disk pickles as a path and indices."""

    @abstractmethod
    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        """A new correlation matrix. Pairs whose LD the source does not hold are 0."""

    def factor(self, dtype: DTypeLike = np.float32) -> Floats | None:
        """``F`` with one row a variant and ``F @ F.T`` the LD, where there are genotypes."""
        return None


class LDSource(ABC):
    """LD among a panel's variants.

    ``fingerprint`` changes whenever the LD does. ``reach[i]`` is the first variant whose LD with
    variant ``i`` is held, and never falls with ``i``; it is None where any pair can be computed.
    ``knockoffs`` holds, by block, the knockoff matrices that came with the LD. ``seekable``
    says that another process can read a window from disk as cheaply as this one.
    """

    fingerprint: str
    reach: Indices | None = None
    knockoffs: Mapping[int, ImportedKnockoffs] = MappingProxyType({})
    seekable = False

    @abstractmethod
    def window(self, indices: Indices) -> LDWindow:
        """The handle for variants at these increasing ``indices``."""

    def rough(self) -> LDSource:
        """LD that is cheaper to get and good enough to place the boundaries of blocks."""
        return self

    def on_disk(self, n_variants: int) -> int:
        """How many of so many variants are worth handing to other processes."""
        return n_variants if self.seekable else 0


@kernel
def mirror_lower(matrix: Floats) -> None:
    """Copy the lower triangle to the upper."""
    # In strips whose rows stay in the processor's cache. Unsigned indices skip a test.
    for strip in range(0, len(matrix), 64):
        end = min(strip + 64, len(matrix))
        for b in range(end):
            for a in range(max(strip, b + 1), end):
                matrix[np.uint64(b), np.uint64(a)] = matrix[np.uint64(a), np.uint64(b)]


def fingerprint(*parts: Any) -> str:
    """A digest of arrays, and of other values by their ``repr``."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(repr((part.dtype, part.shape) if is_array else part).encode())
        if is_array:
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()[:32]


def genome_order(variants: pd.DataFrame) -> Indices:
    """The stable order by chromosome (numbers first, then names) and position."""
    codes, names = pd.factorize(variants["chrom"].fillna("0"))
    order = sorted(names, key=lambda name: (0, int(name), "") if name.isdigit() else (1, 0, name))
    rank = pd.Index(order).get_indexer(names)
    return np.lexsort((variants["pos"].to_numpy(np.int64, na_value=0), rank[codes]))


@dataclass(frozen=True)
class _MatrixWindow(LDWindow):
    parts: list[tuple[Floats, Indices]]

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        size = sum(len(rows) for _, rows in self.parts)
        ld = np.zeros((size, size), dtype)
        start = 0
        for block, rows in self.parts:
            span = slice(start, start + len(rows))
            ld[span, span] = block if len(rows) == len(block) else block[np.ix_(rows, rows)]
            start = span.stop
        return ld


class MatrixSource(LDSource):
    """Diagonal blocks that are already in memory."""

    def __init__(self, matrices: list[Floats]) -> None:
        sizes = [len(matrix) for matrix in matrices]
        self._matrices = matrices
        self._starts = np.cumsum([0, *sizes])
        self.reach = np.repeat(self._starts[:-1], sizes)
        # Each row's CRC stands for it: a digest of every byte would outlast fine-mapping.
        checks = [crc32(np.ascontiguousarray(row).data) for matrix in matrices for row in matrix]
        self.fingerprint = fingerprint(self._starts, np.array(checks))

    def window(self, indices: Indices) -> LDWindow:
        blocks = np.searchsorted(self._starts, indices, side="right") - 1
        return _MatrixWindow(
            [(self._matrices[b], indices[blocks == b] - self._starts[b]) for b in np.unique(blocks)]
        )
