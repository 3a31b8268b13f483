"""What every format of LD matrix is opened as, and the parts that their readers share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import series_numbers
from sklearn_gwas.io.dosages import variant_table
from sklearn_gwas.io.tables import header_key, read_table

_COLUMNS = {
    "variant_id": ("VARIANTID", "RSID", "SNP", "ID"),
    "chrom": ("CHROM", "CHR", "CHROMOSOME"),
    "pos": ("POS", "BP", "POSITION", "POSHG19", "POSHG38"),
    "effect_allele": ("EFFECTALLELE", "A1", "ALLELE1", "ALT"),
    "other_allele": ("OTHERALLELE", "A2", "ALLELE2", "REF"),
}


@dataclass(frozen=True)
class LDMatrix:
    """One matrix in a file.

    ``variants`` has a panel's columns and is indexed by the matrix's rows; a ``sign`` of -1 says
    that the matrix counts the other allele. ``read`` pickles, and gives the lower triangle for
    increasing rows. ``first[i]`` is the first column that row ``i`` holds, if not 0. A matrix that
    ``is_block`` was published as one LD block.
    """

    variants: pd.DataFrame
    read: Callable[[Indices], Floats]
    files: tuple[Path, ...]
    first: Indices | None = None
    is_block: bool = False
    has_knockoffs: bool = False


@dataclass(frozen=True)
class LowerRows:
    """A lower triangle or band: columns ``first[i]`` to ``i`` start at ``values[offsets[i]]``."""

    values: Floats
    offsets: Indices
    first: Indices | None = None

    def take(self, rows: Indices) -> Floats:
        """The lower triangle for increasing ``rows``."""
        ld = np.zeros((len(rows), len(rows)), np.float32)
        first = np.zeros(len(rows), int) if self.first is None else self.first[rows]
        starts, lows = self.offsets[rows] - first, np.searchsorted(rows, first)
        for a, (start, low) in enumerate(zip(starts, lows, strict=True)):
            ld[a, low : a + 1] = self.values[start + rows[low : a + 1]]
        return ld


def read_rows(load: Callable[..., LowerRows], arguments: tuple[Any, ...], rows: Indices) -> Floats:
    """With its first two arguments bound, a ``read`` that pickles without the matrix."""
    return load(*arguments).take(rows)


def triangle_offsets(size: int) -> Indices:
    """Where each row of a packed lower triangle starts, then its length."""
    return np.cumsum(np.arange(size + 1))


def read_matrix_variants(source: FilePath | pd.DataFrame, frequency: str = "AF") -> pd.DataFrame:
    """A table with a header, of a matrix's rows. The LD counts its first allele or ALT."""
    known = [key for keys in _COLUMNS.values() for key in keys]
    if isinstance(source, pd.DataFrame):
        name, table = "variants", source.reset_index(drop=True)
    else:
        name, table = str(source), read_table(source, look_for=known, text=_COLUMNS["variant_id"])
    keys = {header_key(column): table[column] for column in table.columns}
    columns = [next((keys[k] for k in names if k in keys), None) for names in _COLUMNS.values()]
    ids, chrom, pos, effect, other = columns
    if chrom is None or pos is None or effect is None or other is None:
        raise InputError(
            f"{name} must describe the matrix's rows in the columns {', '.join(_COLUMNS)}; "
            f"it has {', '.join(map(str, table.columns[:12]))}."
        )
    positions = series_numbers(pos)
    if not np.isfinite(positions).all():
        row = int(np.argmin(np.isfinite(positions))) + 1
        raise InputError(f"Row {row:,} of {name} has no position.")
    ids = ["."] * len(table) if ids is None else ids
    eaf = keys.get("EAF", keys.get(frequency))
    variants = variant_table(ids, chrom, positions, effect, other)
    return variants.assign(eaf=np.nan if eaf is None else series_numbers(eaf))
