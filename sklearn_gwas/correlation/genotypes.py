"""Genotypes held once, compactly, and read as standardised columns by every split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel

MISSING_CALL = -127  # in int8 genotypes, as bed-reader writes them
_STEPS_PER_ALLELE = 63  # lets one byte hold an imputed mean to within 0.008 alleles
_BLOCK_ENTRIES = 2**23


@dataclass(frozen=True)
class StandardGenotypes:
    """Standardised genotypes: variant ``j`` is ``(stored[j] - centre[j]) * weight[j]``.

    ``stored`` is (variants, people): one byte for hard calls, float32 for anything else. Missing
    calls hold the variant's mean, and a constant variant has weight 0. ``mean`` and
    ``inverse_sd`` are in the units of the input.
    """

    stored: Floats
    centre: Floats
    weight: Floats
    mean: Floats
    inverse_sd: Floats

    @classmethod
    def from_array(cls, genotypes: Floats, people: Indices | None = None) -> StandardGenotypes:
        """Standardise the rows ``people`` of an array of shape (people, variants)."""
        n_people = len(genotypes) if people is None else len(people)
        n_variants = genotypes.shape[1]
        stored = np.empty((n_variants, n_people), np.int8)
        mean, centre, sd = np.zeros((3, n_variants))
        unit = np.ones(n_variants)
        for span in variant_spans(*genotypes.shape):
            block = genotypes[:, span] if people is None else genotypes[people, span]
            block = np.ascontiguousarray(block.T)
            calls = as_calls(block)
            if calls is not None:
                _store_calls(calls, mean[span], centre[span], sd[span])
                stored[span], unit[span] = calls, _STEPS_PER_ALLELE
            else:
                stored = stored.astype(np.float32, copy=False)
                stored[span], mean[span], sd[span] = _centre_dosages(block)
        weight = np.divide(1, sd, out=np.zeros(n_variants), where=sd > 0)
        return cls(stored, centre, weight, mean, weight * unit)

    @property
    def n_variants(self) -> int:
        return self.stored.shape[0]

    @property
    def n_people(self) -> int:
        return self.stored.shape[1]

    def take(self, variants: Indices, people: Indices) -> Floats:
        """Standardised values as float32, one row a variant."""
        values = np.empty((len(variants), len(people)), np.float32)
        _gather(self.stored, self.centre, self.weight, variants, people.astype(np.uint32), values)
        return values

    def blocks(self) -> Iterator[Floats]:
        """All standardised values, a few variants at a time."""
        everyone, variants = np.arange(self.n_people), np.arange(self.n_variants)
        for span in variant_spans(self.n_people, self.n_variants):
            yield self.take(variants[span], everyone)

    def products(self, variants: Indices, people: Indices, values: Floats) -> Floats:
        """The inner product of each of ``variants`` with ``values``, which ``people`` have."""
        padded = np.zeros(self.n_people, np.float32)
        padded[people] = values
        products = np.empty(len(variants))
        _products(self.stored, self.centre, self.weight, variants, padded, products)
        return products


def genetic_values(genotypes: Floats, mean: Floats, coef: Floats) -> Floats:
    """(X − mean)·coefᵀ for ``coef`` of shape (traits, variants), with missing calls at the mean."""
    used = np.flatnonzero(coef.any(axis=0))
    values = np.zeros((len(genotypes), len(coef)))
    for span in variant_spans(len(genotypes), len(used)):
        variants = used[span]
        centred = _as_dosages(genotypes[:, variants]) - mean[variants]
        values += np.nan_to_num(centred, copy=False) @ coef[:, variants].T
    return values


def variant_spans(n_people: int, n_variants: int) -> Iterator[slice]:
    """Runs of variants small enough to convert to floats."""
    width = max(1, _BLOCK_ENTRIES // max(1, n_people))
    return (slice(start, start + width) for start in range(0, n_variants, width))


def _as_dosages(block: Floats) -> Floats:
    """A float64 copy with NaN for missing calls."""
    dosages = block.astype(np.float64)
    if block.dtype == np.int8:
        dosages[block == MISSING_CALL] = np.nan
    code = np.fmin.reduce(dosages, axis=None)
    if code < 0 and code == round(code):
        counts = dosages[dosages > code]
        if len(counts) and np.isin(counts, (0, 1, 2)).all() and (code < -1 or counts.max() == 2):
            raise InputError(
                f"The genotypes are counts of 0, 1 or 2 but hold {code:g}. "
                f"Mark missing calls with NaN, or with {MISSING_CALL} in an int8 array."
            )
    return dosages


def as_calls(block: Floats) -> Floats | None:
    """An int8 copy, if every value is 0, 1, 2 or missing."""
    missing = block == MISSING_CALL if block.dtype == np.int8 else block != block
    known = block == 0
    for part in (missing, block == 1, block == 2):
        known |= part
    if not known.all():
        return None
    if block.dtype == np.int8 or not missing.any():
        return block.astype(np.int8)
    return np.where(missing, MISSING_CALL, block).astype(np.int8)


def _centre_dosages(block: Floats) -> tuple[Floats, Floats, Floats]:
    dosages = _as_dosages(block)
    called = ~np.isnan(dosages)
    mean = np.nansum(dosages, axis=1) / np.maximum(called.sum(axis=1), 1)
    centred = np.where(called, dosages - mean[:, None], 0)
    sd = np.sqrt((centred**2).mean(axis=1))
    return centred, mean, np.where(sd > 1e-9 * np.abs(mean), sd, 0)


@kernel
def _store_calls(calls: Floats, mean: Floats, centre: Floats, sd: Floats) -> None:
    n_people = calls.shape[1]
    for variant in range(len(calls)):
        row = calls[variant]
        total, squares, called = 0, 0, 0
        for person in range(n_people):
            call = max(row[person], 0)
            total += call
            squares += call * call
            called += row[person] >= 0
        mean[variant] = total / max(called, 1)
        fill = int(mean[variant] * _STEPS_PER_ALLELE + 0.5)
        for person in range(n_people):
            row[person] = row[person] * _STEPS_PER_ALLELE if row[person] >= 0 else fill
        total = total * _STEPS_PER_ALLELE + fill * (n_people - called)
        squares = squares * _STEPS_PER_ALLELE**2 + fill * fill * (n_people - called)
        centre[variant] = total / n_people
        sd[variant] = np.sqrt(squares * n_people - total * total) / n_people


@kernel
def _gather(
    stored: Floats, centre: Floats, weight: Floats, variants: Indices, people: Indices, out: Floats
) -> None:
    for place in range(len(variants)):
        variant = variants[place]
        row, target = stored[variant], out[place]
        shift, scale = np.float32(centre[variant]), np.float32(weight[variant])
        for person in range(len(people)):
            target[person] = (np.float32(row[people[person]]) - shift) * scale


@kernel
def _products(
    stored: Floats, centre: Floats, weight: Floats, variants: Indices, values: Floats, out: Floats
) -> None:
    total = 0.0
    for person in range(len(values)):
        total += values[person]
    for place in range(len(variants)):
        variant = variants[place]
        row = stored[variant]
        product = np.float32(0)
        for person in range(len(values)):
            product += np.float32(row[person]) * values[person]
        out[place] = (product - centre[variant] * total) * weight[variant]
