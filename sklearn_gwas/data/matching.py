"""Match summary statistics to the variants of an LD panel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.tables import normalise_chrom


@dataclass(frozen=True)
class Match:
    """Summary statistics in the panel's order and for its effect alleles."""

    variants: pd.DataFrame
    dropped: pd.DataFrame
    counts: dict[str, int]
    dropped_counts: dict[str, int]
    notes: list[str]
    warnings: list[str]


def match_variants(
    sumstats: pd.DataFrame,
    panel_variants: pd.DataFrame,
    *,
    n_reference: float | None = None,
    chain: FilePath | None = None,
) -> Match:
    """Match by position and alleles."""
    alleles = ["effect_allele", "other_allele"]
    rows = sumstats.reset_index(drop=True).assign(chrom=lambda t: normalise_chrom(t["chrom"]))
    panel = panel_variants[["chrom", "pos", *alleles]].assign(
        panel_index=np.arange(len(panel_variants))
    )
    both = rows.reset_index().merge(panel, on=["chrom", "pos"], suffixes=("_own", ""))
    own, other = both["effect_allele_own"], both["other_allele_own"]
    both["swapped"] = (own == both["other_allele"]) & (other == both["effect_allele"])
    same = (own == both["effect_allele"]) & (other == both["other_allele"])
    kept = both[(same | both["swapped"]) & both["z"].notna()].drop_duplicates("panel_index")
    kept = kept.sort_values("panel_index").reset_index(drop=True)
    if kept.empty:
        raise InputError("The summary statistics and the panel have no variant in common.")
    for name in {"z", "beta"} & set(kept):
        kept[name] = np.where(kept["swapped"], -kept[name], kept[name])
    if "eaf" in kept:
        kept["eaf"] = np.where(kept["swapped"], 1 - kept["eaf"], kept["eaf"])
    dropped = rows.drop(kept["index"]).assign(reason="not in the panel", panel_pos=lambda t: t.pos)
    variants = kept[[*rows.columns, "panel_index", "swapped"]].assign(strand_unknown=False)
    counts = {"kept": len(kept), "swapped": int(kept["swapped"].sum()), "strand_flipped": 0}
    return Match(variants, dropped, counts, dropped["reason"].value_counts().to_dict(), [], [])
