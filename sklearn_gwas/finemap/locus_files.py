"""One locus as fine-mapping programs take it: a z file, and an LD matrix with the same rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.source import genome_order
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.io.cells import series_numbers
from sklearn_gwas.io.dosages import reading
from sklearn_gwas.io.filesets import stamp
from sklearn_gwas.io.layout import find_layout
from sklearn_gwas.io.plain_ld import load_binary, load_text, squared_error
from sklearn_gwas.io.sumstats.reader import counts_in_words
from sklearn_gwas.io.tables import read_table

_SIGNS_EXPECTED_FROM = 20


def read_bare_z(path: Path, n: float | None) -> pd.DataFrame | None:
    """IDs and z in two columns with no header, as SparsePro takes them; None for any other file."""
    if find_layout(path, header=None).names != [0, 1]:
        return None
    table = read_table(path, header=False, text=[0])
    size = np.nan if n is None else n
    return pd.DataFrame({"variant_id": table[0], "z": series_numbers(table[1]), "n": size})


def aligned_locus(sumstats: pd.DataFrame, path: Path, **options: Any) -> SummaryData:
    """The data of a table and the matrix at ``path``, which has its order and effect alleles.

    ``options`` are those of `SummaryData.from_arrays`.
    """
    if left_out := counts_in_words(sumstats.attrs.get("left_out", {})):
        raise InputError(
            f"The z file has rows that cannot be used ({left_out}). Remove them from it and from "
            f"{path}, so that the two stay in step."
        )
    if sumstats["n"].isna().all():
        raise InputError("The z file has no sample size. Give it with --n.")
    load = load_binary if path.suffix in (".bin", ".npy") else load_text
    with reading(path):
        lower = load(path, stamp(path), len(sumstats)).take(np.arange(len(sumstats)))
    if len(lower) >= _SIGNS_EXPECTED_FROM and not (lower < 0).any():
        raise squared_error(path)
    # PLINK gives a variant that does not vary no LD, not even with itself.
    rows = genome_order(sumstats) if "pos" in sumstats else np.arange(len(sumstats))
    rows = rows[~np.isnan(lower.diagonal()[rows])]
    ld = (lower + np.tril(lower, -1).T)[np.ix_(rows, rows)]
    table = sumstats.iloc[rows]
    n = table["n"].fillna(table["n"].median())
    return SummaryData.from_arrays(table["z"], ld, n, variants=table, **options)
