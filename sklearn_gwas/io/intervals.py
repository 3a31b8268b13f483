"""LD-block boundaries from a BED file."""

import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.tables import normalise_chrom, read_table


def read_block_boundaries(path: FilePath) -> pd.DataFrame:
    """``chrom, start, end`` from the first three columns. Blocks join at an unknown boundary."""
    table = read_table(path, header=False)
    if table.shape[1] < 3:
        raise InputError(f"{path} needs three columns: chromosome, start and end.")
    blocks = pd.DataFrame(
        {
            "chrom": normalise_chrom(table.iloc[:, 0]),
            "start": pd.to_numeric(table.iloc[:, 1], errors="coerce"),
            "end": pd.to_numeric(table.iloc[:, 2], errors="coerce"),
        }
    ).dropna(subset=["start", "end"], how="all")
    if blocks.empty or (blocks["start"] > blocks["end"]).any():
        raise InputError(
            f"The second and third columns of {path} must be each block's start and end."
        )
    by_chromosome = blocks.groupby("chrom")
    start, end = by_chromosome["start"].ffill(), by_chromosome["end"].bfill()
    return blocks.assign(start=start, end=end).dropna()
