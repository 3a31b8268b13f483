"""Read text tables as people save them."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import MISSING, normalise_chrom, tidy_numbers
from sklearn_gwas.io.layout import (
    Layout,
    find_layout,
    header_key,
    is_blank,
    is_comment,
    read_chunks,
    split_line,
)
from sklearn_gwas.io.writing import write_table

__all__ = ["header_key", "normalise_chrom", "read_batches", "read_table", "write_table"]

_CHUNK_BYTES = 2**21  # about what the processor's cache holds


def read_table(
    path: FilePath,
    *,
    header: bool | None = True,
    look_for: Collection[str] = (),
    text: bool | Collection[str | int] = False,
    missing: Collection[str] = MISSING,
) -> pd.DataFrame:
    """Read a text table, whatever its compression, separator and decimal mark.

    Title lines, ``#`` comments, blank rows and repeats of the header are skipped.

    Parameters
    ----------
    path : path
        Plain text, or gzip, bgzip, zstd, bzip2, xz or zip.
    header : bool or None, default=True
        Whether a line names the columns; None finds out. Without a header the columns are
        numbered from 0. A ``#`` before the first name is removed.
    look_for : collection of str, optional
        Names that the header may hold, compared by `header_key`. They tell it from title lines.
    text : bool or collection of str or int, default=False
        The columns to keep as text, such as IDs, by name or by number from 0; True for all.
        Any other column is numeric if all its cells are numbers or missing.
    missing : collection of str, optional
        The cells that mean a missing value: by default an empty one, ``.``, ``NA`` and the like.

    Returns
    -------
    DataFrame

    Raises
    ------
    InputError
        If the file is missing, empty, truncated or not a table.
    """
    layout = find_layout(path, header=header, look_for=look_for)
    table = pa.concat_tables(read_batches(layout, range(len(layout.names)), missing=missing))
    keys = set() if isinstance(text, bool) else {header_key(k) for k in text if isinstance(k, str)}
    columns = {}
    for j, (name, cells) in enumerate(zip(layout.names, table.columns, strict=True)):
        if str(name).startswith("Unnamed: ") and cells.null_count == len(cells):
            continue
        as_text = text if isinstance(text, bool) else j in text or header_key(name) in keys
        columns[name] = _convert(cells, layout.decimal, as_text).to_pandas()
    return pd.DataFrame(columns, copy=False)


def _convert(cells: Any, decimal: str, as_text: bool) -> Any:
    """Numbers where every cell is one. Text keeps its digits, but gets a decimal point."""
    if as_text and decimal == ".":
        return cells
    first = cells.slice(0, 100)
    if tidy_numbers(first, decimal, whole=True).null_count > first.null_count:
        return cells
    if decimal == ".":
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                first.cast(kind)  # a cast that fails is slow on a long column
                return cells.cast(kind)
    tidy = tidy_numbers(cells, decimal)
    if tidy.null_count > cells.null_count:
        return cells
    return tidy if as_text else _convert(tidy, ".", False)


def read_batches(
    layout: Layout,
    columns: Sequence[int],
    *,
    numeric: Collection[int] = (),
    missing: Collection[str] = MISSING,
) -> Iterator[pa.Table]:
    """Yield some columns of a table, a few megabytes at a time, named by their numbers.

    The cells are text, except that ``numeric`` columns are floats in the batches where all
    of them hold plain numbers.
    """
    to_skip, line, n_rows = len(layout.preamble), 1, 0
    size = _CHUNK_BYTES * min(1 + len(layout.names) // 100, 16)  # each column has a cost a batch
    for chunk in _whole_records(read_chunks(layout.path, size), layout.separator):
        if to_skip:
            *skipped, chunk = chunk.split(b"\n", to_skip)
            chunk = chunk if len(skipped) == to_skip else b""
            to_skip, line = to_skip - len(skipped), line + len(skipped)
        if not chunk:
            continue
        table = _parse_chunk(chunk, line, layout, columns, numeric, missing)
        line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        if table is not None and len(table):
            n_rows += len(table)
            yield table
    if not n_rows:
        raise InputError(f"{layout.path} has a header but no rows. Check the step that wrote it.")


def _whole_records(chunks: Iterator[bytes], separator: str) -> Iterator[bytes]:
    """Join two chunks where a quoted cell may run from one into the next."""
    for chunk in chunks:
        if separator != " " and b'"' in chunk and chunk.count(b'"') % 2:
            chunk += next(chunks, b"")
        yield chunk


def _parse_chunk(
    chunk: bytes,
    first_line: int,
    layout: Layout,
    columns: Sequence[int],
    numeric: Collection[int],
    missing: Collection[str],
) -> pa.Table | None:
    def parse(data: bytes, numeric: Collection[int]) -> pa.Table:
        data = _squeeze(data) if layout.separator == " " else data
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(j) for j in range(len(layout.names))],
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(
                include_columns=[str(j) for j in columns],
                column_types={str(j): "float64" if j in numeric else "string" for j in columns},
                null_values=list(missing),
                strings_can_be_null=True,
                decimal_point=layout.decimal,
            ),
        )
        padded = layout.separator != " " and b" " in data
        return _drop_empty_rows(_trim(table, missing) if padded else table)

    plain = chunk
    if layout.header is not None:
        plain = plain.replace(b"\n" + layout.header.encode() + b"\n", b"\n")
        plain = plain.removeprefix(layout.header.encode() + b"\n")
    if b"#" in plain:
        plain = re.sub(rb"\n#(?!N/?A\b)[^\n]*", b"", b"\n" + plain)
    if not plain.strip(b" \t\n"):
        return None
    for kinds in [numeric, ()] if numeric else [()]:
        with suppress(pa.ArrowInvalid):
            return parse(plain, kinds)
    mended = "".join(_mend_lines(chunk, first_line, layout)).encode()
    try:
        return parse(mended, ()) if mended else None
    except pa.ArrowInvalid as error:
        raise InputError(f"{layout.path} cannot be read as a table: {error}") from error


def _squeeze(data: bytes) -> bytes:
    """Turn each run of blanks into one space, with none at the ends of a line."""
    codes = np.frombuffer(data.replace(b"\t", b" ") + b"\n", np.uint8)
    spare = codes == 32
    spare[:-1] &= codes[1:] <= 32
    codes = codes[~spare] if spare.any() else codes
    spare = codes == 32
    spare[1:] &= codes[:-1] == 10
    return (codes[~spare] if spare.any() else codes).tobytes()


def _trim(table: pa.Table, missing: Collection[str]) -> pa.Table:
    absent = pa.array(list(missing), pa.string())
    columns = table.columns
    for j, cells in enumerate(columns):
        if pa.types.is_string(cells.type):
            cells = pc.utf8_trim_whitespace(cells)
            columns[j] = pc.if_else(pc.is_in(cells, absent), None, cells)
    return pa.table(columns, names=table.column_names)


def _drop_empty_rows(table: pa.Table) -> pa.Table:
    if not all(cells.null_count for cells in table.columns):
        return table
    return table.filter(reduce(pc.or_, [cells.is_valid() for cells in table.columns]))


def _mend_lines(chunk: bytes, first_line: int, layout: Layout) -> Iterator[str]:
    """The slow way through a chunk with ragged lines: keep what is unambiguous, or say why not."""
    try:
        lines = chunk.decode().split("\n")
    except UnicodeDecodeError as error:
        number = first_line + chunk.count(b"\n", 0, error.start)
        raise InputError(
            f"Line {number:,} of {layout.path} is not UTF-8 text. Save the file as UTF-8."
        ) from error
    width, separator = len(layout.names), layout.separator
    for i, line in enumerate(lines):
        if is_blank(line) or is_comment(line) or line == layout.header:
            continue
        cells = split_line(line, separator)
        unfinished = i == len(lines) - 1 and len(cells) < width
        only_a_name = len(cells) == 1 and not re.search(r"[\s,;]", cells[0]) and not unfinished
        if len(cells) == width:
            yield line + "\n"
        elif only_a_name or (len(cells) > width and not any(cells[width:])):
            quoted = ['"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width]]
            yield separator.join(quoted[:width]) + "\n"
        else:
            remedy = (
                "The file seems truncated: download or copy it again."
                if unfinished
                else "Mend or remove the line; write NA for a missing value, and # before a note."
            )
            raise InputError(
                f"Line {first_line + i:,} of {layout.path} has {len(cells)} cells where the table "
                f"has {width} columns: {line[:80]!r}. {remedy}"
            )
