"""Tables of variants, checked and coded as integers so that millions compare quickly."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import allele_name, as_text, chrom_name, encode, series_numbers
from sklearn_gwas.io.chain import Chain
from sklearn_gwas.io.sumstats.recognition import how_to_name

MIN_INFO = 0.6
POSITION_BITS = 32
_ROWS_AT_ONCE = 2**17


class Vocabulary:
    """Numbers for the names that several tables share. 0 is a missing name."""

    def __init__(self, rename: Callable[[str], str | None], first: str = "") -> None:
        self.rename = rename
        self.codes: dict[str | None, int] = {name: j for j, name in enumerate([None, *first])}

    def encode(self, values: Any) -> Indices:
        """The code of each cell."""
        coded = np.empty(len(values), np.int32)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            local, names = encode(values.iloc[start : start + _ROWS_AT_ONCE], self.rename)
            known = [self.codes.setdefault(name, len(self.codes)) for name in names]
            coded[start : start + _ROWS_AT_ONCE] = np.array(known, np.int32)[local]
        return coded

    def decode(self, codes: Indices) -> pd.Series:
        """The name of each code."""
        return pa.array(list(self.codes), pa.large_string()).take(codes).to_pandas()

    def categories(self, codes: Indices) -> pd.Categorical:
        """The name of each code, in a tenth of the memory."""
        return pd.Categorical.from_codes(codes - 1, list(self.codes)[1:])


class Coding:
    """The vocabularies of tables that are to be compared."""

    def __init__(self) -> None:
        self.chromosomes = Vocabulary(chrom_name)
        self.alleles = Vocabulary(allele_name, "ACGT")

    def allele_lengths(self) -> tuple[Indices, Mask]:
        """For each allele, a length that orders an indel's two, and whether it is a mere symbol."""
        names = [name or "" for name in self.alleles.codes]
        symbolic = np.array([bool(re.fullmatch(r"-|R|[ID]\d*|INS|DEL", name)) for name in names])
        lengths = np.array([len(name) for name in names], np.int32)
        lengths[symbolic] = [{"I": 2, "R": 1}.get(names[j][0], 0) for j in np.flatnonzero(symbolic)]
        return lengths, symbolic


def is_base(alleles: Indices) -> Mask:
    """Whether each coded allele is one of A, C, G and T."""
    return (alleles >= 1) & (alleles <= 4)


def complement(alleles: Indices) -> Indices:
    """Single bases on the other strand; any other allele is unchanged."""
    return np.where(is_base(alleles), 5 - alleles, alleles)


@dataclass(frozen=True)
class Sites:
    """Variants as arrays. ``locus`` joins chromosome and position; it is 0 without both."""

    coding: Coding
    ids: Any
    chrom: Indices
    locus: Indices
    effect: Indices
    other: Indices
    eaf: Floats

    @classmethod
    def of(cls, table: pd.DataFrame, coding: Coding) -> Self:
        """Code a table, any of whose columns may be absent."""

        def coded(name: str, vocabulary: Vocabulary) -> Indices:
            if name in table:
                return vocabulary.encode(table[name])
            return np.zeros(len(table), np.int32)

        chrom = coded("chrom", coding.chromosomes)
        pos = table.get("pos")
        whole = pos is not None and pos.dtype == np.int64
        return cls(
            coding,
            _ids(table),
            chrom,
            join_locus(chrom, table["pos"].to_numpy() if whole else numbers(table, "pos")),
            coded("effect_allele", coding.alleles),
            coded("other_allele", coding.alleles),
            numbers(table, "eaf"),
        )

    def __len__(self) -> int:
        return len(self.locus)

    def ids_at(self, rows: Indices) -> pa.Array:
        """The IDs of some rows."""
        return as_text(self.ids.take(rows))

    def lifted(self, chain: Chain) -> Self:
        """The same variants in the chain's new build. Those without a place there lose theirs."""
        chromosomes = self.coding.chromosomes
        codes = chromosomes.encode(pd.Series(chain.chromosomes, dtype=object))
        chrom, locus, turned = self.chrom.copy(), np.zeros_like(self.locus), self.locus < 0
        for name, code in chromosomes.codes.items():
            rows = np.flatnonzero((self.chrom == code) & (self.locus > 0))
            target, pos, turned[rows] = chain.lift(name, position(self.locus[rows]))
            chrom[rows] = np.where(pos > 0, codes[target], code)
            locus[rows] = join_locus(chrom[rows], pos)
        turned &= is_base(self.effect) & (self.other <= 4)
        effect, other = (np.where(turned, complement(x), x) for x in (self.effect, self.other))
        return replace(self, chrom=chrom, locus=locus, effect=effect, other=other)


def join_locus(chrom: Indices, pos: Any) -> Indices:
    """One sortable integer for each chromosome code and position."""
    known = (chrom > 0) & (pos > 0) & (pos < 2**POSITION_BITS)
    locus = chrom.astype(np.int64)
    locus <<= POSITION_BITS
    np.add(locus, pos, out=locus, where=known, casting="unsafe")
    locus[~known] = 0
    return locus


def position(locus: Indices) -> Indices:
    """The position within its chromosome."""
    return locus & (2**POSITION_BITS - 1)


def numbers(table: pd.DataFrame, name: str) -> Floats:
    """A column as floats, not to be written to; all NaN if the table lacks it."""
    return series_numbers(table[name]) if name in table else np.broadcast_to(np.nan, len(table))


def _ids(table: pd.DataFrame) -> Any:
    if "variant_id" not in table:
        return pa.nulls(len(table), pa.large_string())
    ids = table["variant_id"]
    if getattr(ids.dtype, "storage", None) == "pyarrow":
        return pa.array(ids).cast(pa.large_string())  # in its chunks, without a copy
    return as_text(ids)


def check_sumstats(table: Any) -> None:
    """Refuse what cannot serve as summary statistics, and say what it lacks."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Summary statistics must be a DataFrame, not {type(table).__name__}. "
            "Read a file with read_sumstats(path)."
        )
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The summary statistics have two columns named {twice!r}. Remove one.")
    if table.empty:
        raise InputError("The summary statistics have no rows.")

    def has(name: str) -> bool:
        return name in table and bool(table[name].notna().any())

    if "z" not in table or not np.isfinite(numbers(table, "z")).any():
        raise InputError(
            "The summary statistics have no z-scores: column z is absent or holds no number. "
            "read_sumstats(path) works them out from other statistics."
        )
    if not has("effect_allele"):
        raise InputError(
            "The summary statistics have no effect_allele, so the signs of z mean nothing. Name "
            f"its column with {how_to_name('effect_allele')}. For PLINK's .qassoc, which has none, "
            "run --linear instead, or give the .frq file (alleles=, --alleles)."
        )
    if not (has("variant_id") or (has("chrom") and has("pos"))):
        raise InputError(
            "The summary statistics need a variant_id, or a chrom and a pos. "
            f"Name a column as in {how_to_name('variant_id')}."
        )
    if not (numbers(table, "n") > 0).any():
        raise InputError(
            "The summary statistics have no sample size. Give it as read_sumstats(path, n=...) "
            "or --n; for a case-control study, as n_cases= and n_controls= or --n-cases and "
            f"--n-controls; or name its column with {how_to_name('n')}."
        )
