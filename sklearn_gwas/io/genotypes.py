"""Genotype files as tables of variants and people, and a reader of dosages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.tables import normalise_chrom


class DosageReader(Protocol):
    """Reads a file on demand. It pickles as a path, and threads may share it."""

    def read(self, rows: Indices, people: Indices) -> Floats:
        """Counts of the effect allele, ``(len(rows), len(people))`` float32, NaN if missing."""


@dataclass(frozen=True)
class Genotypes:
    """An opened set of genotypes.

    ``variants`` has ``variant_id, chrom, pos, effect_allele, other_allele`` in file order, and
    ``people`` has ``family_id, person_id``. ``files`` are those whose content it depends on.
    """

    variants: pd.DataFrame
    people: pd.DataFrame
    reader: DosageReader
    files: tuple[Path, ...]


@dataclass(frozen=True)
class _BedReader:
    path: Path
    n_people: int
    n_variants: int

    def read(self, rows: Indices, people: Indices) -> Floats:
        from bed_reader import open_bed

        bed = open_bed(
            self.path, self.n_people, self.n_variants, num_threads=1, skip_format_check=True
        )
        return bed.read((people, rows), dtype="float32", order="F").T


def open_genotypes(path: FilePath) -> Genotypes:
    """Open a PLINK 1 file set, given by its ``.bed`` file or its prefix."""
    prefix = str(Path(path).resolve()).removesuffix(".bed")
    bed, bim, fam = files = tuple(Path(prefix + suffix) for suffix in (".bed", ".bim", ".fam"))
    for file in files:
        if not file.is_file():
            raise InputError(f"{file} does not exist. PLINK 1 genotypes are a .bed, .bim and .fam.")
    names = ["chrom", "variant_id", "cm", "pos", "effect_allele", "other_allele"]
    types = dict.fromkeys(names, str) | {"cm": float, "pos": np.int64}
    variants = pd.read_csv(bim, sep=r"\s+", names=names, dtype=types, keep_default_na=False)
    variants["chrom"] = normalise_chrom(variants["chrom"])
    people = pd.read_csv(
        fam, sep=r"\s+", usecols=[0, 1], names=["family_id", "person_id"], dtype=str
    )
    expected = 3 + len(variants) * ((len(people) + 3) // 4)
    if bed.stat().st_size != expected:
        raise InputError(
            f"{bed} has {bed.stat().st_size:,} bytes, but its .bim and .fam need {expected:,}. "
            "It is truncated, or the three files do not belong together."
        )
    columns = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
    return Genotypes(variants[columns], people, _BedReader(bed, len(people), len(variants)), files)


def write_plink(
    prefix: FilePath, variants: pd.DataFrame, people: pd.DataFrame, dosages: Floats
) -> Path:
    """Write a PLINK 1 file set and return its ``.bed`` file.

    ``dosages`` has one row a variant and counts the effect allele: 0, 1, 2 or NaN.
    """
    from bed_reader import to_bed

    if np.shape(dosages) != (len(variants), len(people)):
        raise InputError(
            f"The dosages need one row for each of {len(variants):,} variants and one column for "
            f"each of {len(people):,} people, but have shape {np.shape(dosages)}."
        )
    path = Path(f"{str(prefix).removesuffix('.bed')}.bed")
    dosages = np.asarray(dosages)
    properties = {
        "fid": people.get("family_id", people["person_id"]),
        "iid": people["person_id"],
        "chromosome": variants["chrom"],
        "sid": variants["variant_id"],
        "bp_position": variants["pos"],
        "allele_1": variants["effect_allele"],
        "allele_2": variants["other_allele"],
    }
    calls = dosages if dosages.dtype == np.int8 else dosages.astype(np.float32, copy=False)
    to_bed(path, calls.T, {key: list(column) for key, column in properties.items()}, num_threads=1)
    return path
