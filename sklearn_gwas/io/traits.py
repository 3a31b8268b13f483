"""Split a table of many traits, such as the genes of an eQTL study, into a file for each."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.layout import find_layout, header_key
from sklearn_gwas.io.sumstats.recognition import HEADER_NAMES
from sklearn_gwas.io.tables import read_batches

MOST_TRAITS = 1_000_000


def split_traits(path: FilePath, by: str, folder: Path) -> dict[str, Path]:
    """Write the rows of each value of the column ``by``, without it, to a table in ``folder``.

    The rows may come in any order, and only a few megabytes are in memory at once.
    """
    layout = find_layout(path, look_for=HEADER_NAMES | {by})
    names = [str(name) for name in layout.names]
    alike = [j for j, name in enumerate(names) if header_key(name) == header_key(by)]
    if not alike:
        raise InputError(f"{path} has no column {by}. Its columns are {', '.join(names)}.")
    column = names.index(by) if by in names else alike[0]
    files: dict[str, Path] = {}
    for batch in read_batches(layout, range(len(names))):
        labels = batch[column].combine_chunks()
        if labels.null_count:
            raise InputError(f"Some rows of {path} have no {names[column]}. Fill or remove them.")
        rest = batch.rename_columns(names).remove_column(column)
        coded = pc.dictionary_encode(labels)
        codes = coded.indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        for trait, rows in zip(coded.dictionary.to_pylist(), parts, strict=True):
            file = files.setdefault(trait, folder / f"{len(files)}.tsv")
            if len(files) > MOST_TRAITS:
                raise InputError(f"{names[column]} names over {MOST_TRAITS:,} traits in {path}.")
            _append(rest.take(rows), file)
    return files


def _append(table: pa.Table, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(include_header=not path.exists(), delimiter="\t")
    with path.open("ab") as file:
        pyarrow.csv.write_csv(table, file, options)
