"""Genotype files of any format as tables of variants and people, and a reader of dosages."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.bgen import open_bgen
from sklearn_gwas.io.dosages import DosageReader, Genotypes
from sklearn_gwas.io.filesets import FileSet, as_paths, find_files, suffix_of
from sklearn_gwas.io.people import find_people
from sklearn_gwas.io.plink import open_bed, open_pgen, write_plink
from sklearn_gwas.io.vcf import open_vcf

__all__ = ["DosageReader", "Genotypes", "genotype_files", "open_genotypes", "write_plink"]

_FORMATS = {".bed": open_bed, ".pgen": open_pgen, ".bgen": open_bgen}
_FORMATS |= dict.fromkeys([".bcf", ".vcf.gz", ".vcf.bgz", ".vcf"], open_vcf)
_COMPANIONS = {r"\.(bim|fam)$": ".bed", r"\.(pvar|pvar\.zst|psam)$": ".pgen", r"\.sample$": ".bgen"}


def genotype_files(path: Path) -> list[Path]:
    """The main files of the sets that a file, prefix, pattern or folder stands for."""
    for companion, main in _COMPANIONS.items():
        path = Path(re.sub(companion, main, str(path)))
    return find_files(path, list(_FORMATS))


def open_genotypes(path: FileSet) -> Genotypes:
    """Open PLINK 1, PLINK 2, VCF, BCF or BGEN genotypes.

    ``path`` is a file or its prefix. Several sets with the same people, such as one for each
    chromosome, are given as a list, a folder, or a pattern with ``*``.
    """
    files: list[Path] = []
    for name in as_paths(path):
        if not (found := genotype_files(name)):
            if Path(f"{name}.zst").is_file() or name.suffix == ".zst":
                raise InputError(f"Unpack {name} first, with plink2 --zst-decompress.")
            cause = "holds no genotypes that can be read" if name.exists() else "does not exist"
            raise InputError(f"{name} {cause}. Give a file ending in {', '.join(_FORMATS)}.")
        files += found
    if not files:
        raise InputError("No genotype file was given.")
    sets = [_FORMATS[str(suffix_of(file, _FORMATS))](file) for file in dict.fromkeys(files)]
    return sets[0] if len(sets) == 1 else _join(sets)


@dataclass(frozen=True)
class _JoinedReader:
    readers: list[DosageReader]
    starts: Indices
    orders: list[Indices | None]  # where each file has the first file's people

    @property
    def seekable(self) -> bool:
        return all(reader.seekable for reader in self.readers)

    def read(self, rows: Indices, people: Indices) -> Floats:
        rows = np.asarray(rows)
        files = np.searchsorted(self.starts, rows, side="right") - 1
        dosages = np.empty((len(rows), len(people)), np.float32)
        for k in np.unique(files):
            order, own = self.orders[k], rows[files == k] - self.starts[k]
            part = self.readers[k].read(own, people if order is None else order[people])
            if len(part) == len(rows):
                return part
            dosages[files == k] = part
        return dosages


def _join(sets: list[Genotypes]) -> Genotypes:
    first, ids = sets[0], ["family_id", "person_id"]
    orders: list[Indices | None] = []
    for other in sets:
        same = other.people[ids].equals(first.people[ids])
        order = None if same else find_people(first.people, other.people[ids], other.files[0])
        if order is not None and ((order < 0).any() or len(order) != len(other.people)):
            raise InputError(
                f"{first.files[0]} and {other.files[0]} hold different people. Give them the same "
                "ones (plink2 --keep), or leave one file out."
            )
        orders.append(order)
    sizes = [len(each.variants) for each in sets]
    variants = pd.concat([each.variants for each in sets], ignore_index=True)
    _refuse_overlap(sets)
    reader = _JoinedReader([each.reader for each in sets], np.cumsum([0, *sizes[:-1]]), orders)
    return Genotypes(variants, first.people, reader, tuple(f for each in sets for f in each.files))


def _refuse_overlap(sets: list[Genotypes]) -> None:
    """A folder may hold the whole genome beside its chromosomes, which would count twice."""
    site = ["pos", "effect_allele", "other_allele"]
    seen: dict[str, list[Genotypes]] = {}
    for each in sets:
        for chrom in each.variants["chrom"].unique():
            for earlier in seen.setdefault(chrom, []):
                a, b = (g.variants.loc[g.variants["chrom"] == chrom, site] for g in (earlier, each))
                if len(a.drop_duplicates().merge(b)):
                    raise InputError(
                        f"{earlier.files[0]} and {each.files[0]} hold the same variants of "
                        f"chromosome {chrom}. Name the files so that each variant comes once."
                    )
            seen[chrom].append(each)
