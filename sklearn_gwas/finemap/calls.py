"""LD from hard calls at one byte each: a product reads a quarter of what floats would take."""

from typing import Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.data.genotype_source import MEAN, MISSING, ODD, GenotypeWindow, standardise
from sklearn_gwas.data.source import LDWindow
from sklearn_gwas.finemap.ld import LDOperator

_PER_ALLELE = np.float32(127)  # a missing call is the mean, to 1/254 of an allele


@kernel
def _pack(dosages: Floats, means: Floats, calls: Indices, scales: Floats) -> None:
    """Write the calls, and what gives each centred row of them the length 1."""
    for j in range(len(dosages)):
        row, target, mean = dosages[j], calls[j], np.float32(means[j])
        for i in range(len(row)):
            call = row[i] if row[i] == row[i] else mean
            target[i] = np.int32(call * _PER_ALLELE + np.float32(0.5))
        total, squares = np.int64(0), np.int64(0)
        for i in range(len(row)):
            total += np.int32(target[i])
            squares += np.int32(target[i]) * np.int32(target[i])
        spread = squares - total * (total / len(row))
        scales[j] = spread**-0.5 if spread > 0.5 else 0.0


@kernel
def _product(calls: Indices, scales: Floats, rows: Indices, weights: Floats) -> Floats:
    n = calls.shape[1]
    values = np.zeros(n)
    for k in range(len(rows)):
        row, weight = calls[rows[k]], weights[k] * scales[rows[k]]
        for i in range(n):
            values[i] += weight * row[i]
    mean = 0.0
    for i in range(n):
        mean += values[i] / n
    centred = np.empty(n, np.float32)
    for i in range(n):
        centred[i] = values[i] - mean
    product = np.empty(len(calls))
    for j in range(len(calls)):
        row, total = calls[j], np.float32(0)
        for i in range(n):
            total += np.float32(row[i]) * centred[i]
        product[j] = total * scales[j]
    return product


class CallsLD(LDOperator):
    """The correlations among rows of genotypes."""

    def __init__(self, window: GenotypeWindow, means: Floats) -> None:
        self.size = len(window.rows)
        self._calls = np.empty((self.size, len(window.people)), np.uint8)
        self._scales, start = np.empty(self.size), 0
        for part in window.parts():
            span = slice(start, start + len(part.rows))
            _pack(part.read(), np.array(means[span]), self._calls[span], self._scales[span])
            start = span.stop

    @classmethod
    def of(cls, window: LDWindow) -> Self | None:
        """None unless the window is hard calls, with no covariates taken out."""
        if not isinstance(window, GenotypeWindow) or window.basis is not None:
            return None
        moments = window.known
        if moments is None or (moments[:, ODD] != moments[:, MISSING]).any():
            return None
        return cls(window, moments[:, MEAN])

    def combine(self, rows: Indices, weights: Floats) -> Floats:
        return _product(self._calls, self._scales, rows, weights)

    def among(self, rows: Indices) -> Floats:
        unit = standardise(self._calls[rows])[0].astype(np.float32)
        return unit @ unit.T
