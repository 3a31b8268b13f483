"""LD computed on demand from genotypes."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.bit_products import call_products
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint, genome_order, mirror_lower
from sklearn_gwas.io.filesets import stamp
from sklearn_gwas.io.genotypes import DosageReader, Genotypes

_CALLS_PER_CHUNK = 2**20
_CALLS_PER_PRODUCT = 2**25
_PEOPLE_FOR_BLOCKS = 2_000
_EXACT_PEOPLE = 2**22  # sums of products of hard calls stay whole numbers in float32
# The columns of a table of moments. SQUARES is about the mean, or the fit on covariates; ODD counts
# the calls that are missing or not 0, 1 or 2.
MEAN, SQUARES, MISSING, ODD = range(4)


@kernel
def _moments(dosages: Floats) -> Floats:
    moments = np.zeros((len(dosages), 4))
    for j in range(len(dosages)):
        row = dosages[j]
        total, squares, missing, odd = 0.0, 0.0, 0, 0
        for i in range(len(row)):
            present = row[i] == row[i]
            call = np.float64(row[i] if present else np.float32(0))
            total += call
            squares += call * call
            missing += not present
            odd += (row[i] != 0) & (row[i] != 1) & (row[i] != 2)
        mean = total / max(len(row) - missing, 1)
        spread = squares - total * mean
        moments[j, MEAN] = mean
        moments[j, SQUARES] = spread if spread > 1e-11 * squares else 0.0
        moments[j, MISSING] = missing
        moments[j, ODD] = odd
    return moments


@kernel
def _centre(dosages: Floats, mean: Floats, scale: Floats, out: Floats) -> None:
    for j in range(len(dosages)):
        row, target, shift, factor = dosages[j], out[j], mean[j], scale[j]
        for i in range(len(row)):
            target[i] = (row[i] - shift) * factor if row[i] == row[i] else 0.0


@kernel
def _correlate(gram: Floats, totals: Floats, n: float, scale: Floats, out: Floats) -> None:
    for j in range(len(gram)):
        row, target, total, own = gram[j], out[j], totals[j], scale[j]
        for k in range(j):
            target[k] = (n * row[k] - total * totals[k]) * (own * scale[k])
        target[j] = 1
    mirror_lower(out)


def _inverse_root(squares: Floats) -> Floats:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def _centred(dosages: Floats, mean: Floats, scale: Floats | None = None) -> Floats:
    out = np.empty(dosages.shape)
    scale = np.ones(len(out)) if scale is None else scale
    _centre(np.ascontiguousarray(dosages, np.float32), np.array(mean), scale, out)
    return out


def standardise(dosages: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows of length 1 and mean 0, with each row's mean and sum of squares before.

    Missing calls count as the mean.
    """
    dosages = np.ascontiguousarray(dosages, np.float32)
    mean, squares = _moments(dosages).T[[MEAN, SQUARES]]
    return _centred(dosages, mean, _inverse_root(squares)), mean, squares


def _spans(count: int, width: int, calls: int) -> Iterator[slice]:
    step = max(1, calls // max(width, 1))
    return (slice(start, start + step) for start in range(0, max(count, 1), step))


def covariate_basis(covariates: Floats) -> Floats:
    """Orthonormal columns, each of mean 0, that span the covariates together with an intercept."""
    centred = (covariates - covariates.mean(axis=0))[:, np.ptp(covariates, axis=0) > 0]
    vectors, lengths, _ = np.linalg.svd(centred / centred.std(axis=0), full_matrices=False)
    basis = vectors[:, lengths > 1e-7 * np.sqrt(len(covariates))]
    if basis.shape[1] > len(basis) - 3:
        raise InputError(f"{len(basis):,} people are too few for {basis.shape[1]} covariates.")
    return basis


@dataclass(frozen=True)
class GenotypeWindow(LDWindow):
    """Rows of a genotype file for the panel's people, less their fit on ``basis``.

    ``known`` holds the rows' moments, where an earlier pass found them.
    """

    reader: DosageReader
    rows: Indices
    people: Indices
    basis: Floats | None = None
    known: Floats | None = None

    def parts(self) -> Iterator[Self]:
        """The window in runs of variants whose calls fit in the processor's cache."""
        for span in _spans(len(self.rows), len(self.people), _CALLS_PER_CHUNK):
            known = None if self.known is None else self.known[span]
            yield replace(self, rows=self.rows[span], known=known)

    def read(self) -> Floats:
        """The dosages, one row a variant."""
        return np.ascontiguousarray(self.reader.read(self.rows, self.people), np.float32)

    def moments(self, dosages: Floats) -> Floats:
        """The table of moments of what :meth:`read` gave."""
        if self.known is not None:
            return self.known
        moments = _moments(dosages)
        if self.basis is not None:
            fitted = _centred(dosages, moments[:, MEAN]) @ self.basis
            left = moments[:, SQUARES] - np.einsum("ij,ij->i", fitted, fitted)
            moments[:, SQUARES] = np.where(left > 1e-8 * moments[:, SQUARES], left, 0)
        return moments

    def factor(self, dtype: DTypeLike = np.float32) -> Floats:
        factor, start = np.empty((len(self.rows), len(self.people)), dtype), 0
        for part in self.parts():
            dosages = part.read()
            moments = part.moments(dosages)
            unit = _centred(dosages, moments[:, MEAN], _inverse_root(moments[:, SQUARES]))
            if self.basis is not None:
                unit -= unit @ self.basis @ self.basis.T
            factor[start : start + len(unit)] = unit
            start += len(unit)
        return factor

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        # The sums are exact or in double precision, and are rounded once, at the end: a pair's LD
        # is the same in every window and when saved.
        n, p = len(self.people), len(self.rows)
        moments = self.known
        if moments is None:
            moments = np.concatenate([part.moments(part.read()) for part in self.parts()])
        mean, missing = moments[:, MEAN], moments[:, MISSING]
        if (moments[:, ODD] == missing).all():
            whole = self.basis is None and n <= _EXACT_PEOPLE and not missing.any()
            calls = (part.read() for part in self.parts())
            gram = call_products(calls, n, mean - 1, np.float32 if whole else float)
            totals = np.where(missing, n * mean, np.round(n * mean)) - n
        else:
            gram, totals = np.zeros((p, p)), np.zeros(p)
            for span in _spans(n, p, _CALLS_PER_PRODUCT):
                centred = _centred(self.reader.read(self.rows, self.people[span]), mean)
                gram += centred @ centred.T
        if self.basis is not None:
            runs = _spans(p, n, _CALLS_PER_CHUNK)
            read = partial(self.reader.read, people=self.people)
            fitted = np.vstack([_centred(read(self.rows[r]), mean[r]) @ self.basis for r in runs])
            gram -= fitted @ fitted.T
        ld = np.empty((p, p), np.float32)
        _correlate(gram, totals, float(n), _inverse_root(n * moments[:, SQUARES]), ld)
        return ld.astype(dtype, copy=False)


class GenotypeSource(LDSource):
    """Variants of a genotype file, in genome order."""

    def __init__(self, everything: GenotypeWindow, fingerprint: str) -> None:
        self.everything, self.fingerprint = everything, fingerprint
        self.seekable = everything.reader.seekable

    def window(self, indices: Indices) -> GenotypeWindow:
        all_rows = self.everything
        known = None if all_rows.known is None else all_rows.known[indices]
        return replace(all_rows, rows=all_rows.rows[indices], known=known)

    def rough(self) -> LDSource:
        everything = self.everything
        if len(everything.people) <= _PEOPLE_FOR_BLOCKS:
            return self
        some = spread_evenly(len(everything.people), _PEOPLE_FOR_BLOCKS)
        basis = None if everything.basis is None else covariate_basis(everything.basis[some])
        fewer = GenotypeWindow(everything.reader, everything.rows, everything.people[some], basis)
        return GenotypeSource(fewer, fingerprint(self.fingerprint, some))


def spread_evenly(count: int, most: int) -> Indices:
    """At most ``most`` increasing indices below ``count``."""
    return np.arange(min(count, most)) * count // min(count, most)


def _scan_part(task: tuple[GenotypeWindow, Floats | None]) -> Floats:
    window, trait = task
    dosages = window.read()
    moments = window.moments(dosages)
    if trait is None:
        return moments
    return np.column_stack([moments, _centred(dosages, moments[:, MEAN]) @ trait])


def scan_genotypes(
    genotypes: Genotypes,
    people: Indices,
    n_jobs: int | None,
    *,
    basis: Floats | None = None,
    min_maf: float = 0,
    max_missing: float = 1,
    trait: Floats | None = None,
) -> tuple[GenotypeSource, pd.DataFrame]:
    """In one pass, the source and the table, with ``eaf``, of the variants that pass the filters.

    With ``trait``, the table also has each variant's sum of ``squares`` and ``product`` with it.
    Genotypes that come from no file keep every variant, so that results line up with the array.
    """
    variants = genotypes.variants
    rows = genome_order(variants)
    # Where others have a place, a variant without one would be cut off from its LD partners.
    placed = ((variants["chrom"] != "0") & (variants["pos"] > 0)).to_numpy(bool, na_value=False)
    rows = rows[placed[rows]] if placed.any() else rows
    everything = GenotypeWindow(genotypes.reader, rows, people, basis)
    tasks = [(part, trait) for part in everything.parts()]
    parts = run_blocks(
        _scan_part,
        tasks,
        n_jobs=n_jobs,
        description="Reading genotypes",
        variants_on_disk=len(rows) * genotypes.reader.seekable,
    )
    moments = np.concatenate(list(parts))
    eaf = moments[:, MEAN] / 2
    called = moments[:, MISSING] <= max_missing * len(people)
    kept = called & (moments[:, SQUARES] > 0)
    if min_maf:
        kept &= np.minimum(eaf, 1 - eaf) >= min_maf - 1e-12
    name = genotypes.files[0] if genotypes.files else "the genotypes"
    if not kept.any():
        raise InputError(
            f"No variant in {name} varies among the {len(people):,} people kept and passes "
            f"min_maf={min_maf:g} and max_missing={max_missing:g}."
        )
    if called.mean() < 0.95:
        warnings.warn(
            f"{np.sum(~called):,} of {len(called):,} variants in {name} lack more than "
            f"{max_missing:.0%} of their calls and are left out (max_missing).",
            DataWarning,
            stacklevel=3,
        )
    if len(rows) < 0.95 * len(variants):
        warnings.warn(
            f"{len(variants) - len(rows):,} of {len(variants):,} variants in {name} have no "
            "chromosome or position and are left out.",
            DataWarning,
            stacklevel=3,
        )
    kept |= not genotypes.files
    rows, moments = rows[kept], moments[kept]
    table = variants.iloc[rows].reset_index(drop=True).assign(eaf=eaf[kept])
    if trait is not None:
        table = table.assign(squares=moments[:, SQUARES], product=moments[:, -1])
    stamps = [(file, stamp(file)) for file in genotypes.files]
    content: object = stamps or [fingerprint(part.read()) for part, _ in tasks]
    source = GenotypeSource(
        replace(everything, rows=rows, known=moments[:, :4]),
        fingerprint(content, rows, people, basis),
    )
    return source, table
