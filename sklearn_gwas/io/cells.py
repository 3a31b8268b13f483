"""Columns of text as numbers, chromosomes and alleles, at Arrow's speed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import Floats, Indices

MISSING = (
    *("", ".", "NA", "na", "Na", "N/A", "n/a", "#NA", "#N/A", "<NA>"),
    *("NaN", "nan", "NAN", "-nan", "NULL", "null", "None"),
)
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
# PLINK's numbers for the other chromosomes. The pseudo-autosomal regions have X's coordinates.
_CHROMOSOMES = {"23": "X", "24": "Y", "25": "X", "26": "MT", "M": "MT"}
_CHROMOSOMES |= dict.fromkeys(["XY", "PAR1", "PAR2"], "X")


def as_text(values: Any) -> pa.Array:
    """Any column as one Arrow array of text, in which missing cells are null."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except pa.ArrowInvalid, pa.ArrowTypeError:  # numbers and text in one column
            values = pa.array(pd.Series(values).astype("string"))
    values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def encode(values: Any, rename: Callable[[str], str | None]) -> tuple[Indices, list[str | None]]:
    """A code for each cell and a name for each code. ``rename`` sees each distinct text once."""
    coded = pc.dictionary_encode(as_text(values), null_encoding="encode")
    names = [None if name is None else rename(name) for name in coded.dictionary.to_pylist()]
    return coded.indices.to_numpy(), names


def rename_cells(values: Any, rename: Callable[[str], str | None]) -> pa.Array:
    """Apply ``rename`` to a column with few distinct values."""
    codes, names = encode(values, rename)
    return pa.array(names, pa.large_string()).take(codes)


def chrom_name(text: str) -> str | None:
    """One chromosome's name, as `normalise_chrom` gives it."""
    name = text.strip().upper().removeprefix("CHR").lstrip("_ ").removesuffix(".0")
    if text.strip() in MISSING or not name:
        return None
    name = str(int(name)) if name.isdecimal() else name
    return _CHROMOSOMES.get(name, name)


def allele_name(text: str) -> str | None:
    """An allele in upper case. R turns a column of T into TRUE, and PLINK writes 0 for none."""
    name = text.strip().upper()
    return None if name in ("", ".", "0", "NA", "NAN") else "T" if name == "TRUE" else name


def normalise_chrom(chrom: Any) -> pd.Series:
    """Chromosomes as upper-case text without ``chr``: 23 is X, 24 Y, 25 and XY X, 26 and M MT.

    Parameters
    ----------
    chrom : Series or array-like
        Names or numbers. Missing values stay missing, and a Series keeps its index.
    """
    names = rename_cells(chrom, chrom_name).to_pandas()
    return names.set_axis(chrom.index).rename(chrom.name) if isinstance(chrom, pd.Series) else names


def tidy_numbers(text: Any, decimal: str = ".", *, whole: bool = False) -> Any:
    """Rewrite numbers with a decimal point and no thousands marks; other cells become null.

    A lone mark, as in ``1,234``, separates thousands only if the column is ``whole`` or holds a
    number that leaves no doubt.
    """
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    mark, point = (r"\.", ",") if decimal == "," else (",", r"\.")
    start, group = r"^[+-]?[1-9]\d{0,2}", rf"({mark}\d{{3}})"
    doubtless = rf"{start}({group}{{2,}}|{group}+{point}\d+)$"
    marks = r"[ '\x{2019}\x{a0}\x{202f}]"
    if whole or pc.any(pc.match_substring_regex(text, doubtless)).as_py():
        marks = f"({marks}|{mark})"
    grouped = pc.match_substring_regex(text, rf"{start}({marks}\d{{3}})+({point}\d+)?$")
    if pc.any(grouped).as_py():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)


def to_numbers(values: Any, decimal: str = ".", *, whole: bool = False) -> Floats:
    """An Arrow column as floats, with NaN where a cell is missing or not a number."""
    commas = decimal == "," and values.type in (pa.string(), pa.large_string())
    if not (commas and whole):  # there, 1.234 is a thousand and more
        with suppress(pa.ArrowInvalid):
            plain = pc.replace_substring(values, ",", ".") if commas else values
            return plain.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return to_numbers(tidy_numbers(values, decimal, whole=whole))


def series_numbers(series: pd.Series) -> Floats:
    """A column of a user's DataFrame as floats. The result may be a view: do not write to it."""
    if pd.api.types.is_numeric_dtype(series):
        return series.to_numpy(dtype=float, na_value=np.nan)
    return to_numbers(as_text(series))


def whole_numbers(values: Floats) -> Any:
    """Floats as integers, nullable only if some are missing."""
    missing = ~((values < 2**62) & (values > -(2**62)))
    if not missing.any():
        return values.astype(np.int64)
    return pd.arrays.IntegerArray(np.where(missing, 0, values).astype(np.int64), missing)
