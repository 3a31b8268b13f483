"""LD that other programs computed, read from their files on demand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint, genome_order
from sklearn_gwas.io.dosages import reading
from sklearn_gwas.io.filesets import stamp
from sklearn_gwas.io.knockoff_files import ImportedKnockoffs
from sklearn_gwas.io.ld_matrix import LDMatrix

_COLUMNS = ["variant_id", "chrom", "pos", "effect_allele", "other_allele", "eaf"]
_ROUNDING = 1.01


@dataclass(frozen=True)
class _Piece:
    """The ``rows`` of one matrix that are consecutive variants of the panel or a window."""

    path: Path
    read: Callable[[Indices], Floats]
    start: int
    rows: Indices
    signs: Floats

    def matrix(self) -> Floats:
        order = np.argsort(self.rows)
        with reading(self.path):
            lower = np.tril(self.read(self.rows[order]))
        diagonal = lower.diagonal()
        if (np.abs(lower) > _ROUNDING).any() or (diagonal < 1 / _ROUNDING).any():
            raise InputError(f"{self.path} holds values that are not correlations.")
        lower = np.nan_to_num(lower, copy=False).clip(-1, 1)
        ld = lower + lower.T
        if (np.diff(order) < 0).any():
            ld = ld[np.ix_(*[np.argsort(order)] * 2)]
        return ld * self.signs * self.signs[:, None]


@dataclass(frozen=True)
class _ImportedWindow(LDWindow):
    size: int
    pieces: list[_Piece]

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        ld = np.zeros((self.size, self.size), dtype)
        for piece in self.pieces:
            span = slice(piece.start, piece.start + len(piece.rows))
            ld[span, span] = piece.matrix()
        np.fill_diagonal(ld, 1)
        return ld


def _by_chromosome(matrices: list[LDMatrix]) -> Iterator[tuple[LDMatrix, pd.DataFrame]]:
    for matrix in matrices:
        table = matrix.variants.iloc[genome_order(matrix.variants)]
        edges = chromosome_edges(table)
        yield from ((matrix, table.iloc[a:b]) for a, b in pairwise(edges))


def _shared_rows(tail: pd.DataFrame, table: pd.DataFrame) -> int | None:
    """How many of the last rows of ``tail`` the next matrix starts with; None if they clash."""
    if (
        tail["chrom"].iloc[0] != table["chrom"].iloc[0]
        or tail["pos"].iloc[-1] < table["pos"].iloc[0]
    ):
        return 0
    site = ["pos", "effect_allele", "other_allele"]
    before, after = (each[site].to_numpy(object, na_value="") for each in (tail, table))
    for start in np.flatnonzero((before == after[0]).all(axis=1)).tolist():
        count = min(len(before) - start, len(after))
        if (before[start : start + count] == after[:count]).all():
            return len(before) - start
    return 0 if tail["pos"].iloc[-1] == table["pos"].iloc[0] else None


class ImportedSource(LDSource):
    """Matrices that follow one another along the genome, and may overlap.

    ``own_edges`` are the blocks that they were published as, if they were.
    """

    reach: Indices

    def __init__(self, matrices: list[LDMatrix]) -> None:
        parts = list(_by_chromosome(matrices))
        firsts = pd.concat([table.iloc[:1] for _, table in parts])
        self._pieces: list[_Piece] = []
        self._knockoffs: dict[tuple[int, int], ImportedKnockoffs] = {}
        tables, reach, size, tail = [], [], 0, None
        for matrix, table in (parts[k] for k in genome_order(firsts)):
            shared = 0 if tail is None else _shared_rows(tail, table)
            if shared is None or (shared and matrix.is_block):
                raise InputError(
                    f"{self._pieces[-1].path} and {matrix.files[0]} overlap at chromosome "
                    f"{table['chrom'].iloc[0]}, position {table['pos'].iloc[0]:,}, but do not list "
                    "the same variants there. Import them one at a time."
                )
            if shared >= len(table):
                continue
            start, rows = size - shared, table.index.to_numpy()
            signs = np.asarray(table.get("sign", np.ones(len(table))), np.float32)
            self._pieces.append(_Piece(matrix.files[0], matrix.read, start, rows, signs))
            if matrix.has_knockoffs:
                self._knockoffs[start, start + len(rows)] = ImportedKnockoffs(matrix.files[0], rows)
            first = 0 * rows if matrix.first is None else np.searchsorted(rows, matrix.first[rows])
            reach.append(start + first[shared:])
            tables.append(table.iloc[shared:][_COLUMNS])
            size, tail = start + len(table), table
        self.variants = pd.concat(tables, ignore_index=True)
        self.reach = np.maximum.accumulate(np.concatenate(reach))
        self._starts = np.array([piece.start for piece in self._pieces])
        self._stops = self._starts + [len(piece.rows) for piece in self._pieces]
        published = all(matrix.is_block for matrix in matrices)
        self.own_edges = np.append(self._starts, size) if published else None
        self.fingerprint = fingerprint(
            [(file, stamp(file)) for matrix in matrices for file in matrix.files],
            np.concatenate([piece.rows for piece in self._pieces]),
            np.concatenate([piece.signs for piece in self._pieces]),
            pd.util.hash_pandas_object(self.variants[_COLUMNS[2:5]]).to_numpy(),
        )

    def keep_knockoffs_of(self, edges: Indices) -> None:
        """Offer the knockoff matrices of the blocks that are as they were published."""
        spans = enumerate(pairwise(edges))
        self.knockoffs = {k: self._knockoffs[span] for k, span in spans if span in self._knockoffs}

    def window(self, indices: Indices) -> LDWindow:
        lows, highs = np.searchsorted(indices, self._starts), np.searchsorted(indices, self._stops)
        whole = np.flatnonzero((lows == 0) & (highs == len(indices)) & (highs > 0))
        pieces = []
        for k in whole[:1] if len(whole) else np.flatnonzero(highs > lows):
            piece = self._pieces[k]
            own = indices[lows[k] : highs[k]] - piece.start
            pieces.append(
                _Piece(piece.path, piece.read, lows[k], piece.rows[own], piece.signs[own])
            )
        return _ImportedWindow(len(indices), pieces)
