"""Split a table of many traits, such as the genes of an eQTL study, into one file each."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.layout import find_layout, header_key
from sklearn_gwas.io.sumstats.recognition import HEADER_NAMES
from sklearn_gwas.io.tables import read_batches

MAX_PARTS = 500_000


def split_table(path: FilePath, column: str, folder: Path) -> dict[str, Path]:
    """Write the rows of each value of ``column``, without that column, to a file in ``folder``.

    The table need not be sorted, and is never all in memory. The files are numbered, since a
    value may be no valid name, and come back by value in the order of the table.
    """
    layout = find_layout(path, look_for=HEADER_NAMES | {column})
    keys = [header_key(name) for name in layout.names]
    if header_key(column) not in keys:
        found = ", ".join(map(str, layout.names[:20]))
        raise InputError(f"{path} has no column {column}; it has {found}.")
    by = keys.index(header_key(column))
    names = [str(name) for j, name in enumerate(layout.names) if j != by]
    files: dict[str, Path] = {}
    # A gene may be called NA, so only an empty cell is missing here.
    for batch in read_batches(layout, range(len(keys)), missing=[""]):
        labels = batch.column(by).combine_chunks().dictionary_encode()
        if labels.null_count:
            raise InputError(f"Some rows of {path} have no {column}. Fill it in on every row.")
        codes = labels.indices.to_numpy()
        rows = batch.remove_column(by).rename_columns(names).take(np.argsort(codes, kind="stable"))
        ends = np.cumsum(np.bincount(codes)).tolist()
        if len(files) > MAX_PARTS:
            raise InputError(f"The column {column} of {path} has over {MAX_PARTS:,} values.")
        for label, start, end in zip(labels.dictionary.to_pylist(), [0, *ends], ends, strict=False):
            _append(rows[start:end], files.setdefault(label, folder / f"{len(files)}.tsv"))
    return files


def _append(rows: pa.Table, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(include_header=not path.exists(), delimiter="\t")
    with path.open("ab") as file:
        pyarrow.csv.write_csv(rows, file, options)
