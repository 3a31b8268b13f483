"""Read GWAS summary statistics."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.tables import header_key, normalise_chrom, read_table

_NAMES = {
    "variant_id": ["variant_id", "SNP", "ID", "rsid"],
    "chrom": ["chrom", "CHR"],
    "pos": ["pos", "BP"],
    "effect_allele": ["effect_allele", "A1"],
    "other_allele": ["other_allele", "A2"],
    "z": ["z"],
    "n": ["n"],
    "beta": ["beta"],
    "se": ["se"],
    "eaf": ["eaf", "AF1"],
}


def read_sumstats(
    path: FilePath,
    *,
    n: float | None = None,
    n_cases: float | None = None,
    n_controls: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table of summary statistics."""
    table = read_table(path, text=_NAMES["variant_id"])
    have = {header_key(name): name for name in table.columns}
    found = {}
    for role, names in _NAMES.items():
        for name in [columns[role]] if columns and role in columns else names:
            if header_key(name) in have:
                found.setdefault(role, have[header_key(name)])
    if "effect_allele" not in found:
        raise InputError(f"{path} has no effect allele column.")
    frame = pd.DataFrame({role: table[name] for role, name in found.items()})
    if "z" not in frame:
        frame["z"] = frame["beta"] / frame["se"]
    if n_cases and n_controls:
        n = 4 / (1 / n_cases + 1 / n_controls)
    if n is not None or "n" not in frame:
        frame["n"] = np.nan if n is None else float(n)
    frame["chrom"] = normalise_chrom(frame["chrom"])
    frame = frame[[role for role in _NAMES if role in frame]]
    frame.attrs = {"format": "table", "effect_allele": found["effect_allele"], "left_out": {}}
    return frame
