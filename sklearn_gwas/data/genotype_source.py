"""LD computed on demand from genotypes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint
from sklearn_gwas.io.genotypes import DosageReader, Genotypes

_CALLS_PER_CHUNK = 4_000_000


@kernel
def _standardise(dosages: Floats, out: Floats) -> Floats:
    """Centre each row and scale it to length 1, with missing calls at the mean."""
    moments = np.zeros((dosages.shape[0], 2))
    for j in range(dosages.shape[0]):
        row = dosages[j]
        total, called, squares = 0.0, 0.0, 0.0
        for i in range(len(row)):
            present = row[i] == row[i]
            total += row[i] if present else 0.0
            called += 1.0 if present else 0.0
        mean = total / max(called, 1.0)
        for i in range(len(row)):
            squares += (row[i] - mean) ** 2 if row[i] == row[i] else 0.0
        squares = squares if squares > 1e-9 else 0.0
        scale = 1 / np.sqrt(squares) if squares else 0.0
        for i in range(len(row)):
            out[j, i] = (row[i] - mean) * scale if row[i] == row[i] else 0.0
        moments[j, 0] = mean
        moments[j, 1] = squares
    return moments


def standardise(dosages: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows of length 1 and mean 0, with each row's mean and sum of squares before."""
    unit = np.empty(dosages.shape)
    moments = _standardise(np.ascontiguousarray(dosages, np.float32), unit)
    return unit, moments[:, 0], moments[:, 1]


@dataclass(frozen=True)
class GenotypeWindow(LDWindow):
    """Rows of a genotype file for the panel's people."""

    reader: DosageReader
    rows: Indices
    people: Indices

    def factor(self, dtype: DTypeLike = np.float32) -> Floats:
        unit, _, _ = standardise(self.reader.read(self.rows, self.people))
        return unit.astype(dtype, copy=False)

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        # Rounding once, at the end, makes a pair's LD the same in every window and when saved.
        unit = self.factor(np.float64)
        ld = (unit @ unit.T).astype(dtype, copy=False)
        np.fill_diagonal(ld, 1)
        return ld


class GenotypeSource(LDSource):
    """The polymorphic variants of a genotype file, in genome order."""

    def __init__(self, genotypes: Genotypes, rows: Indices, people: Indices) -> None:
        self._reader, self._rows, self._people = genotypes.reader, rows, people
        stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in genotypes.files]
        self.fingerprint = fingerprint(stamps, rows, people)

    def window(self, indices: Indices) -> GenotypeWindow:
        return GenotypeWindow(self._reader, self._rows[indices], self._people)


def _frequencies(window: GenotypeWindow) -> Floats:
    _, mean, squares = standardise(window.reader.read(window.rows, window.people))
    return np.where(squares > 0, mean / 2, np.nan)


def genome_order(variants: pd.DataFrame) -> Indices:
    """The stable order by chromosome (numbers first, then names) and position."""
    codes, names = pd.factorize(variants["chrom"])
    order = sorted(names, key=lambda name: (0, int(name), "") if name.isdigit() else (1, 0, name))
    rank = np.array([order.index(name) for name in names])
    return np.lexsort((variants["pos"].to_numpy(), rank[codes]))


def scan_genotypes(
    genotypes: Genotypes, people: Indices, n_jobs: int | None
) -> tuple[GenotypeSource, pd.DataFrame]:
    """The source and the table, with ``eaf``, of the variants that vary among ``people``."""
    rows = genome_order(genotypes.variants)
    step = max(1, _CALLS_PER_CHUNK // len(people))
    chunks = [
        GenotypeWindow(genotypes.reader, rows[start : start + step], people)
        for start in range(0, len(rows), step)
    ]
    eaf = np.concatenate(
        list(run_blocks(_frequencies, chunks, n_jobs=n_jobs, description="Reading genotypes"))
    )
    varies = ~np.isnan(eaf)
    if not varies.any():
        raise InputError(f"No variant in {genotypes.files[0]} varies among the people kept.")
    variants = genotypes.variants.iloc[rows[varies]].reset_index(drop=True)
    return GenotypeSource(genotypes, rows[varies], people), variants.assign(eaf=eaf[varies])
