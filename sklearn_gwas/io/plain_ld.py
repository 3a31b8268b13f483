"""LD as bare numbers: a text or binary matrix, or a table of pairs."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import to_numbers
from sklearn_gwas.io.layout import find_layout, header_key, is_blank, is_comment, read_chunks
from sklearn_gwas.io.ld_matrix import LowerRows, triangle_offsets
from sklearn_gwas.io.tables import normalise_chrom, read_batches

MAX_TEXT_VARIANTS = 20_000
MAX_PAIRS = 200_000_000
_PAIR_COLUMNS = ("CHR_A", "BP_A", "SNP_A", "CHROM_A", "POS_A", "ID_A")
_MOST_HOLES = 0.001  # PLINK leaves out the odd pair that nobody has both calls of


def squared_error(path: Path) -> InputError:
    """The refusal of r², which has lost the signs."""
    return InputError(
        f"{path} holds r², which has no signs. Use --r in PLINK 1.9, or --r-unphased in PLINK 2."
    )


def _size_error(path: Path, size: int, finding: str) -> InputError:
    return InputError(
        f"{path} is not a matrix of the {size:,} variants listed for it: {finding}. It is "
        "truncated, or holds other variants; PLINK's --make-just-bim lists the right ones."
    )


def _lines(path: Path) -> Iterator[str]:
    for chunk in read_chunks(path, 2**22):
        lines = io.StringIO(chunk.decode(errors="replace"))
        yield from (line for line in lines if not is_blank(line) and not is_comment(line))


def is_pair_table(path: Path) -> bool:
    """Whether a text file has the header of PLINK's table of pairs."""
    start = next(read_chunks(path, 2**16), b"")[:2000].upper()
    return b"SNP_A" in start or b"ID_A" in start


@lru_cache(maxsize=2)
def load_text(path: Path, stamp: Any, size: int) -> LowerRows:
    """A square or lower-triangular matrix without a header."""
    if size > MAX_TEXT_VARIANTS:
        raise InputError(
            f"A text matrix may have {MAX_TEXT_VARIANTS:,} variants, and {size:,} are listed for "
            f"{path}. Use the genotypes, or a binary matrix (PLINK's bin4)."
        )
    offsets = triangle_offsets(size)
    values = np.empty(offsets[-1], np.float32)
    i = -1
    for i, line in enumerate(_lines(path)):
        commas_are_decimal = any(mark in line.strip() for mark in "\t;")
        line = line.replace(",", "." if commas_are_decimal else " ").replace(";", " ")
        line = line.replace("\N{MINUS SIGN}", "-")
        cells = line.replace("NA", "nan").replace("nanN", "nan").replace('"', "").split()
        try:
            row = np.array(cells[: i + 1], np.float32)
        except ValueError as error:
            raise InputError(
                f"Row {i + 1:,} of {path} is not all numbers ({error}). Save the matrix without a "
                "title, or names for its rows and columns."
            ) from error
        if i >= size or len(cells) not in (size, i + 1):
            raise _size_error(path, size, f"row {i + 1:,} has {len(cells):,} cells")
        values[offsets[i] : offsets[i + 1]] = row
    if i + 1 != size:
        raise _size_error(path, size, f"it has {i + 1:,} rows")
    return LowerRows(values, offsets)


def load_binary(path: Path, stamp: Any, size: int) -> LowerRows:
    """A ``.npy`` matrix, or bare floats, whose shape and precision follow from the file's size."""
    square, triangle = np.arange(size + 1) * size, triangle_offsets(size)
    if path.suffix == ".npy":
        matrix = np.load(path, mmap_mode="r")
        if matrix.shape != (size, size):
            raise _size_error(path, size, f"its shape is {matrix.shape}")
        return LowerRows(np.asarray(matrix).ravel("K"), square)
    for offsets in (square, triangle):
        for width in (4, 8):
            if path.stat().st_size == width * offsets[-1]:
                return LowerRows(np.asarray(np.memmap(path, f"<f{width}", "r")), offsets)
    raise _size_error(path, size, f"it has {path.stat().st_size:,} bytes")


@dataclass(frozen=True)
class Pairs(LowerRows):
    """A band from a table of pairs. ``sites`` has ``chrom, pos, variant_id``, any ``counted``."""

    sites: Any = None


@lru_cache(maxsize=2)
def load_pairs(path: Path, stamp: Any, ref_based: bool) -> Pairs:
    """A table that has every pair within some window: an absent pair is unknown, not 0."""
    layout = find_layout(path, look_for=_PAIR_COLUMNS)
    keys = {header_key(name): j for j, name in enumerate(layout.names)}
    value = next((keys[key] for key in ("R", "UNPHASEDR", "PHASEDR") if key in keys), None)
    if value is None:
        raise squared_error(path)
    names = ["CHR", "BP", "SNP"] if "SNPA" in keys else ["CHROM", "POS", "ID"]
    names += [name for name in (["REF"] if ref_based else ["MAJ", "NONMAJ"]) if f"{name}A" in keys][
        :1
    ]
    if absent := [f"{name}_{end}" for end in "AB" for name in names if name + end not in keys]:
        raise InputError(f"{path} lacks the column {absent[0]}.")
    ends = [[keys[name + end] for name in names] for end in "AB"]
    numbers: dict[str, int] = {}
    batches, count = [], 0
    for batch in read_batches(layout, [*ends[0], *ends[1], value], numeric=[value], missing=[]):
        a, b = (_site_numbers([batch[str(j)] for j in end], numbers) for end in ends)
        batches.append((a, b, to_numbers(batch[str(value)], layout.decimal).astype(np.float32)))
        if (count := count + len(a)) > MAX_PAIRS:
            raise InputError(f"{path} has over {MAX_PAIRS:,} pairs. Write one file a chromosome.")
    columns = ["chrom", "pos", "variant_id", "counted"][: len(names)]
    sites = pd.DataFrame([site.split("\t") for site in numbers], columns=columns)
    sites = sites.assign(chrom=normalise_chrom(sites["chrom"]), pos=sites["pos"].astype(np.int64))
    sites = sites.sort_values(["chrom", "pos"], kind="stable")
    return _band(path, sites, batches)


def _site_numbers(columns: list[Any], numbers: dict[str, int]) -> Indices:
    joined = pc.binary_join_element_wise(*columns, pa.scalar("\t")).combine_chunks()
    coded = joined.dictionary_encode()
    known = [numbers.setdefault(site, len(numbers)) for site in coded.dictionary.to_pylist()]
    return np.array(known, np.int32)[coded.indices.to_numpy()]


def _band(path: Path, sites: pd.DataFrame, batches: list[Any]) -> Pairs:
    rank, chrom = np.argsort(sites.index.to_numpy()), pd.factorize(sites["chrom"])[0]

    def pairs() -> Iterator[Any]:
        for a, b, r in batches:
            high, low = np.maximum(rank[a], rank[b]), np.minimum(rank[a], rank[b])
            within = (chrom[high] == chrom[low]) & (high > low)
            yield high[within], low[within], r[within]

    rows = np.arange(len(sites))
    first, count = rows.copy(), 0
    for high, low, _ in pairs():
        np.minimum.at(first, high, low)
        count += len(high)
    width, positions = rows - first, sites["pos"].to_numpy()
    remedy = "Add --ld-window 99999 --ld-window-kb 1000 --ld-window-r2 0, or use the genotypes."
    if count < (1 - _MOST_HOLES) * width.sum():
        raise InputError(f"{path} leaves out pairs, whose LD is then unknown, not 0. {remedy}")
    cut = first > np.searchsorted(chrom, chrom)
    if cut.any() and width.max() < 100 and np.median((positions - positions[first])[cut]) < 250_000:
        raise InputError(
            f"{path} pairs each variant with at most {width.max()} before it, which is less than "
            f"LD reaches. {remedy}"
        )
    offsets = np.concatenate([[0], np.cumsum(width + 1)])
    values = np.zeros(offsets[-1], np.float32)
    values[offsets[1:] - 1] = 1
    for high, low, r in pairs():
        values[offsets[high] + low - first[high]] = r
    return Pairs(values, offsets, first, sites.reset_index(drop=True))
