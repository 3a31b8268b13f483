"""BGEN files."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError, import_extra
from sklearn_gwas.io.dosages import FileReader, Genotypes, people_table, reading, variant_table
from sklearn_gwas.io.people import read_people

_LOCK = threading.Lock()


@lru_cache(maxsize=4)
def _handle(path: Path, stamp: Any) -> Any:
    """An open file: finding its variants takes too long to repeat for every window."""
    return import_extra("bgen", "bgen").BgenReader(str(path), delay_parsing=True)


def _dosage(variant: Any) -> Floats:
    """The expected count of the second allele. A haploid call counts twice, as in PLINK."""
    if len(variant.alleles) != 2:
        return np.full(1, np.nan)
    ploidy = variant.ploidy
    if (ploidy == 2).all():
        return variant.alt_dosage
    chances = variant.probabilities
    if chances.shape[1] == 2:
        return 2 * chances[:, 1]
    diploid = chances[:, 1] + (chances[:, 3] if variant.is_phased else 2 * chances[:, 2])
    return np.select([ploidy == 1, ploidy == 2], [2 * chances[:, 1], diploid], np.nan)


class _BgenReader(FileReader):
    def decode(self, rows: Indices) -> Floats:
        dosages = np.empty((len(rows), self.n_people), np.float32)
        with _LOCK:
            file = _handle(self.path, self.stamp)
            for j, row in enumerate(rows):
                dosages[j] = _dosage(file[row])
        # Scaling by the bit depth leaves a certain call a rounding error away from a whole number.
        whole = np.round(dosages)
        return np.where(np.abs(dosages - whole) < 1e-6, whole, dosages)


def open_bgen(path: Path) -> Genotypes:
    """A BGEN file, with the people of the ``.sample`` file beside it, or else its own."""
    reader = _BgenReader(path, 0)
    with _LOCK, reading(path):
        file = _handle(path, reader.stamp)
        ids = file.samples
        sites = [
            (v.rsid or v.varid, v.chrom, v.pos, v.alleles[-1], v.alleles[0])
            for v in map(file.__getitem__, range(len(file)))
        ]
    if not sites or not ids:
        raise InputError(f"{path} holds no genotypes.")
    reader.n_people = len(ids)
    people, sample = people_table(ids), path.with_suffix(".sample")
    if sample.is_file():
        people = read_people(sample)
        if len(people) != len(ids):
            raise InputError(
                f"{sample} lists {len(people):,} people, but {path.name} holds {len(ids):,}."
            )
        if "family_id" not in people:
            people.insert(0, "family_id", "0")
    reader.read(np.array([len(sites) - 1]), np.arange(1))  # a truncated file fails now
    variants = variant_table(*map(list, zip(*sites, strict=True)))
    return Genotypes(variants, people, reader, (path, sample) if sample.is_file() else (path,))
