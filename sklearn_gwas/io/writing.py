"""Write result tables.

Rows are laid out in fields of fixed width, which NumPy fills a column at a time, and the zero
bytes that pad the fields are then deleted.
"""

from contextlib import ExitStack
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.io.atomic import atomic_file
from sklearn_gwas.io.cells import as_text

_ROWS_AT_ONCE = 2**14
_WIDEST_FIELD = 40
_LONG_CELL = "\x01"  # stands for a cell that would make its whole column wide
_TEXT = pa.large_string()
_FIXED_EXPONENTS = range(-4, 6)
_SMALLEST_EXPONENT = -300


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
    names = _neutralise(pa.array([str(name) for name in frame.columns], _TEXT))
    columns = [_prepare(column) for _, column in frame.items()]
    with atomic_file(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if draft.suffix.lower() == ".gz":
            file = stack.enter_context(igzip.IGzipFile("", "wb", 1, file, mtime=0))
        file.write("\t".join(names.to_pylist()).encode() + b"\n")
        for start in range(0, len(frame) if columns else 0, _ROWS_AT_ONCE):
            file.write(_lines([column[start : start + _ROWS_AT_ONCE] for column in columns]))


def _prepare(column: pd.Series) -> Any:
    """Floats as a NumPy array, and anything else as an Arrow array that casts to safe text."""
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    if pd.api.types.is_bool_dtype(column):
        return pa.DictionaryArray.from_arrays(pa.array(column.astype("Int8")), ["False", "True"])
    if pd.api.types.is_integer_dtype(column):
        return pa.array(column)
    try:
        return _neutralise(as_text(column))
    except pa.ArrowNotImplementedError:  # lists and other objects
        return _neutralise(as_text(column.map(str, na_action="ignore")))


def _lines(columns: list[Any]) -> bytes:
    fields: list[Any] = []
    long_cells: list[tuple[int, int, bytes]] = []
    for j, cells in enumerate(columns):
        if isinstance(cells, np.ndarray):
            fields += _float_fields(cells)
        else:
            cells = as_text(cells)
            cells = cells.fill_null("NA") if cells.null_count else cells
            long = np.diff(_offsets(cells)) > _WIDEST_FIELD
            if long.any():
                texts = zip(np.flatnonzero(long), cells.filter(long).to_pylist(), strict=True)
                long_cells += [(int(i), j, text.encode()) for i, text in texts]
                cells = pc.if_else(long, _LONG_CELL, cells)
            fields.append(_text_field(cells))
        fields.append(np.array(b"\t" if j + 1 < len(columns) else b"\n"))
    rows = np.empty(len(columns[0]), [("", field.dtype) for field in fields])
    for name, field in zip(rows.dtype.names or (), fields, strict=True):
        rows[name] = field
    lines = rows.tobytes().translate(None, b"\0")
    if not long_cells:
        return lines
    inserts = [text for *_, text in sorted(long_cells)]
    return b"".join(chain(*zip(lines.split(_LONG_CELL.encode()), [*inserts, b""], strict=True)))


def _offsets(text: pa.Array) -> Indices:
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)


def _content(text: pa.Array) -> pa.Buffer:
    """The bytes of all cells, end to end."""
    data = text.buffers()[2]
    return data[_offsets(text)[0] : _offsets(text)[-1]] if data else pa.py_buffer(b"")


def _text_field(text: pa.Array) -> Any:
    sizes = np.diff(_offsets(text))
    width = max(sizes.max(), 1)
    padded = text if sizes.min() == width else pc.ascii_rpad(text, width, "\0")
    return np.frombuffer(_content(padded), f"S{width}")


@cache
def _spellings() -> tuple[Any, Any, Any, Floats]:
    """How a number's first and last three digits are written at each exponent that is spelt out.

    Also the suffix of each exponent, and the factor that makes six digits a whole number.
    """
    heads, tails = [], []
    triples = [f"{j:03}" for j in range(1000)]
    for exponent in _FIXED_EXPONENTS:
        point = exponent + 1
        if point <= 0:
            head = ["0." + "0" * -point + digits for digits in triples]
        else:
            head = [f"{d[:point]}.{d[point:]}" for d in triples] if point < 3 else triples
        # The second version is for numbers whose last three digits are zeros.
        heads += head + ([h.rstrip("0").rstrip(".") for h in head] if point < 3 else head)
        cut = point - 3
        tails += [
            d.rstrip("0") if cut < 0 else d[:cut] + f".{d[cut:]}".rstrip(".0") for d in triples
        ]
    exponents = np.arange(_SMALLEST_EXPONENT, _FIXED_EXPONENTS.stop)
    suffixes = ["" if e >= _FIXED_EXPONENTS.start else f"e{e:03}" for e in exponents]
    return (
        np.array(heads, "S8").view(np.uint64),
        np.array(tails, "S4").view(np.uint32),
        np.array(suffixes, "S8").view(np.uint64),
        10.0 ** (5 - exponents),
    )


def _float_fields(values: Floats) -> list[Any]:
    """The pieces of ``%.6g``, looked up in tables. Numbers of over six digits keep them all."""
    heads, tails, suffixes, scales = _spellings()
    size = np.abs(values)
    odd = ~((size < 999_999.5) & ((size > 10.0**_SMALLEST_EXPONENT) | (size == 0)))
    size[odd] = 0
    # The factor moves a number that rounds up to a power of ten to that power's exponent.
    exponent = np.floor(np.log10(size / 0.9999995 + (size == 0))).astype(np.intp)
    exponent = exponent.clip(max=_FIXED_EXPONENTS[-1])
    digits = np.rint(size * scales[exponent - _SMALLEST_EXPONENT]).astype(np.intp)
    digits = np.where(size > 0, digits.clip(100_000, 999_999), 0)
    first = digits // 1000
    last = digits - 1000 * first
    small = exponent < _FIXED_EXPONENTS.start
    style = 1000 * (exponent * ~small - _FIXED_EXPONENTS.start)
    fields = [heads[2 * style + 1000 * (last == 0) + first] * ~odd, tails[style + last]]
    if (negative := (values < 0) & ~odd).any():
        fields.insert(0, negative * np.uint8(ord("-")))
    if small.any():
        fields.append(suffixes[exponent - _SMALLEST_EXPONENT])
    if odd.any():
        rest = np.where(np.abs(values) > 1, np.rint(values), values)
        text = pa.array(rest, mask=~odd | np.isnan(values)).cast(_TEXT)
        fields.append(_text_field(pc.if_else(odd, text.fill_null("NA"), "")))
    return fields


def _neutralise(text: pa.Array) -> pa.Array:
    """Text that stays one cell, and is no formula."""
    content = _content(text).to_pybytes()
    if np.frombuffer(content, np.uint8).min(initial=32) < 32:
        text = pc.replace_substring_regex(text, r"[\x00-\x1f]", " ")
    if any(mark in content for mark in b"=+-@"):
        # A lone sign (a strand or an allele) and a signed number are no formulas.
        formula = pc.and_not(
            pc.match_substring_regex(text, r"^\s*[=+\-@]"),
            pc.match_substring_regex(text, r"^[+-](\d+\.?\d*([eE][+-]?\d+)?)?$"),
        )
        text = pc.if_else(formula, pc.binary_replace_slice(text, 0, 0, "'"), text)
    if b'"' in content:
        doubled = pc.replace_substring(text, '"', '""')
        quoted = pc.replace_substring_regex(doubled, "^(.+)$", r'"\1"')
        text = pc.if_else(pc.match_substring(text, '"'), quoted, text)
    return text
