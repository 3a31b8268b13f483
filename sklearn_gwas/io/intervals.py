"""LD-block boundaries from a BED file."""

import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import as_text, to_numbers
from sklearn_gwas.io.tables import header_key, normalise_chrom, read_table

_NAMES = (("CHR", "CHROM", "CHROMOSOME"), ("START", "CHROMSTART"), ("STOP", "END", "CHROMEND"))


def read_block_boundaries(path: FilePath) -> pd.DataFrame:
    """``chrom, start, end``, by name or else in that order. Blocks join at a missing boundary."""
    table = read_table(path, header=None, look_for=sum(_NAMES, ()), text=True)
    if table.shape[1] < 3:
        raise InputError(f"{path} needs three columns: chromosome, start and end.")
    named = [[name for name in table if header_key(name) in keys] for keys in _NAMES]
    columns = [names[0] for names in named] if all(named) else table.columns[:3]
    chrom, start, end = (table[name] for name in columns)
    blocks = pd.DataFrame({"chrom": normalise_chrom(chrom)})
    for name, cells in (("start", start), ("end", end)):
        blocks[name] = to_numbers(as_text(cells), whole=True)
        # The first row may be a header of unknown names.
        if len(odd := cells[1:][cells[1:].notna() & blocks[name][1:].isna()]):
            raise InputError(f"{path} has {odd.iloc[0]!r} where a block's {name} should be.")
    blocks = blocks.dropna(subset=["start", "end"], how="all")
    if blocks.empty or (blocks["start"] > blocks["end"]).any():
        raise InputError(
            f"The second and third columns of {path} must be each block's start and end."
        )
    by_chromosome = blocks.groupby("chrom")
    start, end = by_chromosome["start"].ffill(), by_chromosome["end"].bfill()
    return blocks.assign(start=start, end=end).dropna()
