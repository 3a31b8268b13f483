"""Find how a text table is laid out: its separator, header and decimal mark."""

import bz2
import csv
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import MISSING

MAX_LINE_BYTES = 2**24
_SEPARATORS = ("\t", ";", ",", " ", "|")  # in order of preference; " " is any run of blanks
_SAMPLE_LINES = 400
_MAX_TITLE_LINES = 100
_MAX_COMMENT_LINES = 200_000
_DAMAGE: Any = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    """What the first lines of a file say about all of it."""

    path: Path
    separator: str
    decimal: str
    names: list[Any]
    header: str | None  # the line as written
    preamble: list[str]  # the lines above the first row, the header among them
    sample: list[list[str]]  # the cells of the first rows


def header_key(name: object) -> str:
    """A header name without case or punctuation, so that ``P.value`` equals ``p_value``."""
    return "".join(filter(str.isalnum, str(name))).upper()


def is_comment(line: str) -> bool:
    """Whether a line starts with ``#``, other than as part of a missing value."""
    return line.lstrip(' "').startswith("#") and not re.match(r"#N/?A\b", line)


def is_blank(line: str) -> bool:
    """Whether a line holds nothing but separators, as a spreadsheet's empty row does."""
    return not line.strip(' \t\r\n,;|"\x1a')


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if '"' not in line:
        return line.split() if separator == " " else [c.strip() for c in line.split(separator)]
    line = " ".join(line.split()) if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


@contextmanager
def open_bytes(path: FilePath) -> Iterator[Any]:
    """Open a file, compressed or not. A failure to read it becomes an `InputError`."""
    path = Path(path).expanduser()
    if not path.is_file():
        what = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {what}. Check the path.")
    try:
        with ExitStack() as stack:
            yield stack.enter_context(_decompress(stack.enter_context(path.open("rb")), path))
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: check its permissions.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}). Download or copy it again."
        ) from error


def _decompress(file: Any, path: Path) -> Any:
    start = file.peek(10)[:10]
    if start.startswith(b"\x1f\x8b"):
        return igzip.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(file, "zstd")
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if not start.startswith(b"PK\x03\x04"):
        return file
    archive = zipfile.ZipFile(file)
    members = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX", name)]
    if len(members) != 1:
        raise InputError(
            f"{path} is a workbook or an archive of several files. "
            "Save or unpack the table as tab-separated text."
        )
    return archive.open(members[0])


def read_chunks(path: FilePath, size: int) -> Iterator[bytes]:
    """The file in pieces that end where a line does. Only the last may lack its ``\\n``."""
    with open_bytes(path) as stream:
        rest = stream.read(3).removeprefix(b"\xef\xbb\xbf")
        while piece := stream.read(size):
            data = rest + piece
            if b"\r" in data:
                held = b"\r" if data.endswith(b"\r") else b""  # its \n may be in the next piece
                data = _plain_line_ends(data.removesuffix(held)) + held
            end = data.rfind(b"\n") + 1
            rest = data[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(f"{path} has a line of over 16 MB, so it is not a text table.")
            if end:
                yield data[:end]
        if rest:
            yield rest.replace(b"\r", b"\n")


def _plain_line_ends(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    if not data.endswith(b"\r") and (codes[1:][codes[:-1] == 13] == 10).all():
        return data.replace(b"\r", b"")  # far quicker than looking for two bytes
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _first_lines(path: Path) -> list[str]:
    lines: list[str] = []
    filled = size = 0
    for chunk in read_chunks(path, 2**16):
        if b"\0" in chunk:
            raise InputError(
                f"{path} is not UTF-8 text: it is binary or UTF-16. Save it as UTF-8 text."
            )
        for line in io.StringIO(chunk.decode(errors="replace")):
            lines.append(line.removesuffix("\n"))
            if not is_blank(line) and not is_comment(line):
                filled, size = filled + 1, size + len(line)
        enough = filled > _SAMPLE_LINES or (size > 2**20 and filled > 10)
        if enough or len(lines) > _MAX_COMMENT_LINES:
            break
    return lines


def find_layout(
    path: FilePath, *, header: bool | None = True, look_for: Collection[str] = ()
) -> Layout:
    """Work out a table's layout from its first lines. The parameters are `read_table`'s."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"Expected the path of a file; got a {type(path).__name__}.")
    path = Path(path)
    lines = _first_lines(path)
    filled = [i for i, line in enumerate(lines) if not is_blank(line) and not is_comment(line)]
    if not filled:
        raise InputError(f"{path} is empty: it has no rows. Check the step that wrote it.")
    filled = filled[:_SAMPLE_LINES]
    keys = {header_key(name) for name in look_for}
    marked = [line for line in lines[: filled[0]][-1:] if re.match(r"#\w", line)]  # as in #CHROM
    separator, width = _find_separator([lines[i] for i in filled], marked, keys)
    rows = {i: split_line(lines[i], separator) for i in filled}
    rows = {i: cells for i, cells in rows.items() if len(cells) == width}
    found = _named_header(lines, filled, separator, width, keys) if header is not False else None
    if found is None and (header or (header is None and not keys)):
        found = _plain_header(lines, rows, separator, width, required=bool(header))
    if found is None:
        names: list[Any] = list(range(width))
        start = _first_row(lines, filled, rows)
    else:
        start = found[0] + 1
        names = found[1]
    sample = [cells for i, cells in rows.items() if i >= start]
    if found is not None:
        names = _fit_names(names, sample, width)
    return Layout(
        path=path,
        separator=separator,
        decimal=_find_decimal(sample, separator),
        names=names,
        header=None if found is None else lines[found[0]],
        preamble=lines[:start],
        sample=sample,
    )


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _count_keys(cells: list[str], keys: set[str]) -> int:
    return len(keys.intersection(map(header_key, cells))) if keys else 0


def _find_separator(lines: list[str], marked: list[str], keys: set[str]) -> tuple[str, int]:
    """The separator that gives the rows one width, and most numbers and known names."""
    body = lines[len(lines) // 2 :][-50:] if len(lines) > 3 else lines[-1:]
    best, best_score = (" ", 1), (False, 0, 0)
    for separator in _SEPARATORS:
        rows = [split_line(line, separator) for line in body]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            continue
        width, count = max(widths.items(), key=lambda item: item[::-1])
        if 2 * count < len(rows) and separator != "\t":
            continue
        top = [split_line(line, separator) for line in marked + lines[:_MAX_TITLE_LINES]]
        top = [cells for cells in top if abs(len(cells) - width) <= 1]
        named = max((_count_keys(cells, keys) for cells in top), default=0)
        # Cutting "0,5" at its comma also gives numbers, but leaves the real separator in a cell.
        typical = next(cells for cells in rows if len(cells) == width)
        clean = separator != "," or not any(re.search(r"[\t;]|\d +-?\d", c) for c in typical)
        numbers = _count_numbers(typical) if clean and separator != "|" else 0
        if best != (" ", 1) and separator == " ":  # blanks may be inside the cells of a real table
            headed = next((cells for cells in top if not _count_numbers(cells)), typical)
            numbers *= count == len(rows) and len(headed) == width and "" not in typical
        score = (True, named, numbers)
        if score > best_score:
            best, best_score = (separator, width), score
    if best[0] == " " and "\t" in lines[-1] and len(lines[-1].split("\t")) == best[1]:
        return "\t", best[1]
    return best


def _header_cells(line: str, separator: str, width: int) -> list[str]:
    """A header's names. It may be separated otherwise than the rows."""
    line = line.lstrip("# ") if is_comment(line) else line
    splits = [split_line(line, other) for other in (separator, *_SEPARATORS)]
    return next((cells for cells in splits if len(cells) == width), splits[0])


def _named_header(
    lines: list[str], filled: list[int], separator: str, width: int, keys: set[str]
) -> tuple[int, list[str]] | None:
    """The line with most of the names looked for."""
    best, best_score = None, (0, 0, 0)
    last = filled[:_MAX_TITLE_LINES][-1] if keys else -1
    for i in range(max(filled[0] - _MAX_TITLE_LINES, 0), last + 1):
        if lines[i].startswith("##"):
            continue
        cells = _header_cells(lines[i], separator, width)
        named = _count_keys(cells, keys)
        score = (named, len(cells) == width, not is_comment(lines[i]))
        # A row of data may hold a name by chance, but holds numbers too.
        likely = named > 1 or (abs(len(cells) - width) <= 1 and not _count_numbers(cells[:3]))
        if named and likely and score > best_score:
            best, best_score = (i, cells), score
    return best


def _numeric_columns(rows: dict[int, list[str]]) -> list[int]:
    body = list(rows.values())[len(rows) // 2 :][-20:]
    known = [[cell for cell in column if cell not in MISSING] for column in zip(*body, strict=True)]
    return [j for j, cells in enumerate(known) if cells and _count_numbers(cells) == len(cells)]


def _is_words(cells: list[str], numeric: list[int]) -> bool:
    """Whether a line has words where the rows have numbers."""
    known = [cells[j] for j in numeric if cells[j] not in MISSING]
    return 2 * _count_numbers(known) < len(known)


def _is_title(cells: list[str]) -> bool:
    """Whether a spreadsheet padded the line with empty cells."""
    count = sum(map(bool, cells))
    return count < len(cells) and bool(cells[0]) and (count == 1 or 2 * count < len(cells))


def _plain_header(
    lines: list[str], rows: dict[int, list[str]], separator: str, width: int, *, required: bool
) -> tuple[int, list[str]] | None:
    """The last line of words above the rows of numbers; among rows of text, the first full one."""
    numeric = _numeric_columns(rows)
    full = [i for i, cells in rows.items() if not _is_title(cells)] or list(rows)
    first = next((i for i in full if not _is_words(rows[i], numeric)), len(lines))
    if words := [i for i in full if i < first]:
        return words[-1], _header_cells(lines[words[-1]], separator, width)
    for i in islice((i for i in reversed(range(first)) if not is_blank(lines[i])), 1):
        cells = _header_cells(lines[i], separator, width)
        marked = re.match(r"#\w", lines[i]) and len(cells) == width
        fits = len(cells) == width or (len(cells) == width - 1 > 1 and not is_comment(lines[i]))
        above_numbers = numeric and required and fits and not _count_numbers(cells)
        named_by_number = not _count_numbers(rows[first][:1]) and is_comment(lines[i])
        if not _is_title(cells) and (marked or (above_numbers and not named_by_number)):
            return i, cells
    return (first, rows[first]) if required else None


def _first_row(lines: list[str], filled: list[int], rows: dict[int, list[str]]) -> int:
    """Where the data start in a file without a header."""
    numeric = _numeric_columns(rows)
    for i in filled:
        if i not in rows:
            if 2 * _count_numbers(re.split(r"[\s,;]+", lines[i])) > len(lines[i].split()) > 1:
                return i  # a ragged row, not a title
        elif not _is_title(rows[i]) and not _is_words(rows[i], numeric):
            return i
    return filled[0]


def _fit_names(names: list[str], sample: list[list[str]], width: int) -> list[str]:
    """One distinct name for each column."""
    if len(names) == width - 1 and sample:
        # Rows end with a separator, or start with R's row names.
        names = ["", *names] if any(cells[-1] for cells in sample) else [*names, ""]
    while len(names) > width and not names[-1]:
        names = names[:-1]
    seen: Counter[str] = Counter()
    distinct = []
    for j, name in enumerate(names):
        name = name.lstrip("#").strip() or f"Unnamed: {j}"
        distinct.append(f"{name} (copy {seen[name]})" if seen[name] else name)
        seen[name] += 1
    return distinct


def _find_decimal(sample: list[list[str]], separator: str) -> str:
    numbers = [c for cells in sample[:100] for c in cells[:100] if _NUMBER.fullmatch(c)]
    sure = [cell for cell in numbers if not _THOUSANDS.fullmatch(cell)]
    marks = Counter(
        m[1] for c in sure if (m := re.search(r"([.,])\d+([eE].*)?$", c)) and c.count(m[1]) == 1
    )
    if marks[","] == marks["."]:
        points = any("." in cell for cell in numbers) and not any("," in cell for cell in numbers)
        return "," if separator == ";" and not points else "."
    return "," if marks[","] > marks["."] else "."
