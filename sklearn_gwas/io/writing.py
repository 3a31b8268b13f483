"""Write result tables."""

import gzip
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import FilePath, Floats
from sklearn_gwas.io.atomic import atomic_file
from sklearn_gwas.io.cells import as_text

_ROWS_AT_ONCE = 2**16
_TEXT = pa.large_string()


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write a tab-separated table, without its index, whole or not at all.

    Whole numbers are exact, other numbers have six significant digits, and a missing value is
    ``NA``. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    frame : DataFrame
    path : path
        Compressed with gzip if it ends in ``.gz``.
    """
    with atomic_file(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if draft.suffix.lower() in (".gz", ".bgz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        names = _neutralise(pa.array([str(name) for name in frame.columns], _TEXT))
        file.write("\t".join(names.to_pylist()).encode() + b"\n")
        for start in range(0, len(frame) if len(names) else 0, _ROWS_AT_ONCE):
            rows = frame.iloc[start : start + _ROWS_AT_ONCE]
            cells = [_format(column).fill_null("NA") for _, column in rows.items()]
            cells[-1] = _join(cells[-1], "", separator="\n")
            file.write(_content(_join(*cells, separator="\t")))


def _join(*parts: Any, separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(
        *[pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    )


def _content(text: pa.Array) -> pa.Buffer:
    """The bytes of all cells, end to end."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)
    return data[ends[text.offset] : ends[-1]] if data else pa.py_buffer(b"")


def _format(column: pd.Series) -> pa.Array:
    if pd.api.types.is_bool_dtype(column):
        return pa.array(["False", "True"], _TEXT).take(pa.array(column).cast(pa.int8()))
    if pd.api.types.is_float_dtype(column):
        return _format_floats(column.to_numpy(dtype=float, na_value=np.nan))
    if pd.api.types.is_integer_dtype(column):
        return as_text(column)
    try:
        return _neutralise(as_text(column))
    except pa.ArrowNotImplementedError:  # lists and other objects
        return _neutralise(as_text(column.map(str, na_action="ignore")))


def _format_floats(values: Floats) -> pa.Array:
    size = np.abs(values)
    plain = (size > 1e-300) & (size < 1e300) & (values != np.rint(values))
    digits = np.maximum(5 - np.floor(np.log10(np.where(plain, size, 1.0))), 0).astype(int)
    scale = (10.0 ** np.arange(307))[digits]
    rounded = np.where(plain, np.rint(np.where(plain, values, 0) * scale) / scale, values)
    return pa.array(rounded, from_pandas=True).cast(_TEXT)


def _neutralise(text: pa.Array) -> pa.Array:
    content = _content(text).to_pybytes()
    if any(mark in content for mark in b"\t\r\n"):
        text = pc.replace_substring_regex(text, r"[\t\r\n]", " ")
    if any(mark in content for mark in b"=+-@"):
        # A lone sign (a strand or an allele) and a signed number are no formulas.
        formula = pc.and_not(
            pc.match_substring_regex(text, r"^\s*[=+\-@]"),
            pc.match_substring_regex(text, r"^[+-](\d+\.?\d*([eE][+-]?\d+)?)?$"),
        )
        text = pc.if_else(formula, _join("'", text), text)
    if b'"' in content:
        quoted = _join('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(pc.match_substring(text, '"'), quoted, text)
    return text
