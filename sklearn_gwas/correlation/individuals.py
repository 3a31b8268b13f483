"""Genotypes, traits, covariates and groups from files, matched by ID."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.correlation.cohort import check_trait_count
from sklearn_gwas.correlation.genotypes import as_calls, variant_spans
from sklearn_gwas.io.filesets import FileSet
from sklearn_gwas.io.genotypes import Genotypes, open_genotypes
from sklearn_gwas.io.people import find_people, read_people
from sklearn_gwas.io.phenotypes import read_covariates, read_groups, read_traits

MIN_MAF = 0.01
MAX_CALLS = 5 * 10**10
_MIN_FAMILIES = 20  # fewer family IDs are more likely to name cohorts or populations


@dataclass(frozen=True)
class Individuals:
    """The arguments of :meth:`SplitSmoothCorrelation.fit`, one row a person.

    Attributes
    ----------
    genotypes : ndarray of shape (n_people, n_variants)
        int8 with −127 for a missing call, or float32 if the file holds dosages.
    traits : DataFrame
    covariates : DataFrame or None
    groups : Series or None
    people, variants : DataFrame
        The rows and columns of ``genotypes``.
    notes : list of str
        Who and what was left out, and where the groups came from.
    """

    genotypes: Floats
    traits: pd.DataFrame
    covariates: pd.DataFrame | None
    groups: pd.Series | None
    people: pd.DataFrame
    variants: pd.DataFrame
    notes: list[str]


def read_individuals(
    genotypes: FileSet,
    phenotypes: FilePath | None = None,
    *,
    traits: Sequence[str] | None = None,
    covariates: FilePath | None = None,
    groups: FilePath | None = None,
    families: bool = True,
    keep: FilePath | None = None,
    missing: Sequence[str | float] | None = None,
    min_maf: float = MIN_MAF,
    autosomes: bool = True,
) -> Individuals:
    """Read the people who have genotypes and at least one trait.

    Parameters
    ----------
    genotypes : path or list of paths
        PLINK 1, PLINK 2, VCF, BCF or BGEN.
    phenotypes : path, optional
        A table with IID, optionally FID, and a column for each trait. By default the genotypes'
        own ``.fam`` or ``.psam``. Without a header the traits are PHENO1, PHENO2 and so on.
    traits : list of str, optional
        The columns to use. By default all that hold numbers or a case status, except sex.
    covariates, groups : path, optional
        Tables with IDs, and columns of covariates or one column of labels.
    families : bool, default=True
        Without ``groups``, group people by the genotypes' family IDs, if there are at least 20.
    keep : path, optional
        The IDs of the people to use.
    missing : list, optional
        Codes for a missing value, beyond ``NA``, ``.`` and an empty cell. By default −9, and 0 in
        the case status of a ``.fam`` or ``.psam``. A 0 applies only to traits of 0, 1 and 2.
    min_maf : float, default=0.01
        Rarer variants are left out.
    autosomes : bool, default=True
        Leave out X, Y and MT, unless there is nothing else.

    Returns
    -------
    Individuals
    """
    check_number(min_maf, "min_maf", 0, 0.5, "[)")
    source = open_genotypes(genotypes)
    traits = [traits] if isinstance(traits, str) else traits
    missing = [missing] if isinstance(missing, str | int | float) else missing
    table = read_traits(phenotypes or _own_table(source), source.people, traits, missing)
    check_trait_count(table.shape[1])
    rows = np.flatnonzero(table.notna().any(axis=1))
    notes = [f"{len(rows):,} of {len(source.people):,} genotyped people have a trait."]
    if keep is not None:
        rows = rows[find_people(source.people, read_people(keep), keep)[rows] >= 0]
        if not len(rows):
            raise InputError(f"Nobody in {keep} has a trait.")
        notes.append(f"{len(rows):,} of them are in {keep}.")
    people = source.people.iloc[rows].reset_index(drop=True)
    design = None if covariates is None else read_covariates(covariates, people, missing)
    labels = None if groups is None else read_groups(groups, people)
    if labels is None and families:
        labels = _families(people)
    if labels is not None:
        origin = "the family IDs" if groups is None else groups
        notes.append(f"{labels.nunique():,} groups come from {origin}.")

    variants = np.flatnonzero(~source.variants["chrom"].isin(["X", "Y", "MT"]))
    if not (autosomes and len(variants)):
        variants = np.arange(len(source.variants))
    calls, kept = _read_calls(source, variants, rows, min_maf)
    notes.append(
        f"{len(kept):,} variants are used; {len(source.variants) - len(variants):,} are on X, Y or "
        f"MT, and {len(variants) - len(kept):,} are constant or rarer than {min_maf:g}."
    )
    return Individuals(
        calls.T,
        table.iloc[rows].reset_index(drop=True),
        design,
        labels,
        people,
        source.variants.iloc[kept].reset_index(drop=True),
        notes,
    )


def _own_table(source: Genotypes) -> FilePath:
    for file in source.files:
        if file.suffix in (".fam", ".psam"):
            return file
    raise InputError(f"{source.files[0]} holds no traits. Give a table of phenotypes too.")


def _families(people: pd.DataFrame) -> pd.Series | None:
    labels = people["family_id"].mask(people["family_id"] == "0")
    n_groups = labels.nunique() + labels.isna().sum()
    return labels if _MIN_FAMILIES <= n_groups < len(labels) else None


def _read_calls(
    source: Genotypes, variants: Indices, people: Indices, min_maf: float
) -> tuple[Floats, Indices]:
    """The common ones among ``variants``, one a row, in a byte a call if that loses nothing."""
    if len(variants) * len(people) > MAX_CALLS:
        raise InputError(
            f"{len(people):,} people at {len(variants):,} variants are more than the "
            f"{MAX_CALLS:,} calls that can be held in memory. Prune the variants (plink2 "
            "--indep-pairwise), or run a GWAS and correlate its summary statistics."
        )
    # Each block is converted alone, so the floats of the whole file are never held for hard calls.
    blocks, kept = [], []
    for span in variant_spans(len(people), len(variants)):
        dosages = source.reader.read(variants[span], people)
        called = np.maximum(np.count_nonzero(dosages == dosages, axis=1), 1)
        frequency = np.nansum(dosages, axis=1, dtype=float) / called / 2
        varies = np.fmax.reduce(dosages, axis=1) > np.fmin.reduce(dosages, axis=1)
        common = varies & (np.minimum(frequency, 1 - frequency) >= min_maf)
        calls = as_calls(dosages := dosages[common])
        blocks.append(dosages if calls is None else calls)
        kept.append(variants[span][common])
    if not sum(map(len, kept)):
        raise InputError(f"No variant of {source.files[0]} has a frequency of {min_maf:g} or more.")
    if any(block.dtype != np.int8 for block in blocks):
        blocks = [np.where(block < 0, np.float32("nan"), block) for block in blocks]
    return np.concatenate(blocks), np.concatenate(kept)
