"""PLINK 1 and PLINK 2 file sets."""

import threading
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.errors import InputError, import_extra
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.io.atomic import atomic_folder
from sklearn_gwas.io.cells import to_numbers
from sklearn_gwas.io.dosages import FileReader, Genotypes, reading, variant_table
from sklearn_gwas.io.filesets import BED_MAGIC
from sklearn_gwas.io.layout import find_layout, header_key
from sklearn_gwas.io.people import read_people
from sklearn_gwas.io.tables import read_batches, read_table

# The four calls in each value of a byte, as counts of allele 1.
_BED_CALLS = np.array([2, np.nan, 1, 0], np.float32)[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3]
_BYTES_WORTH_A_SEEK = 2**12
_PVAR_COLUMNS = ("ID", "CHROM", "POS", "ALT", "REF")
_PGEN_LOCK = threading.Lock()


def read_variants(path: Path) -> pd.DataFrame:
    """A ``.bim`` or ``.pvar`` file. The effect allele is allele 1, or all of ALT."""
    layout = find_layout(path, header=None, look_for=_PVAR_COLUMNS)
    keys = [header_key(name) for name in layout.names]
    while len(keys) > 6 and not any(row[len(keys) - 1] for row in layout.sample):
        keys.pop()  # a separator at the end of each line
    if set(_PVAR_COLUMNS) <= set(keys):
        columns = [keys.index(key) for key in _PVAR_COLUMNS]
    elif len(keys) in (5, 6):
        columns = [1, 0, *range(len(keys) - 3, len(keys))]
    else:
        raise InputError(
            f"{path} has {len(keys)} columns. A .bim file has six: chromosome, ID, centimorgans, "
            "position and two alleles."
        )
    table = pa.concat_tables(read_batches(layout, columns, missing=[""]))
    ids, chrom, pos, effect, other = (table[str(j)] for j in columns)
    pos = np.nan_to_num(to_numbers(pos, layout.decimal, whole=True))
    return variant_table(ids.to_pandas(), chrom, pos, effect, other)


def _read_fam(path: Path) -> pd.DataFrame:
    table = read_table(path, header=False, text=True, missing=[""])
    if table.shape[1] < 2:
        raise InputError(f"{path} needs a family ID and a person's ID on each line.")
    return table.iloc[:, :2].set_axis(["family_id", "person_id"], axis=1)


def _beside(path: Path, *suffixes: str) -> Path:
    for suffix in suffixes:
        if path.with_suffix(suffix).is_file():
            return path.with_suffix(suffix)
    raise InputError(f"{path.with_suffix(suffixes[0])} does not exist, and {path.name} needs it.")


@kernel
def _decode_bed(packed: Indices, calls: Floats, out: Floats) -> None:
    n = out.shape[1]
    for j in range(len(packed)):
        row, target = packed[j], out[j]
        for byte in range(n // 4):
            for k in range(4):
                target[4 * byte + k] = calls[row[byte], k]
        for k in range(n % 4):
            target[n // 4 * 4 + k] = calls[row[n // 4], k]


class _BedReader(FileReader):
    def decode(self, rows: Indices) -> Floats:
        dosages = np.empty((len(rows), self.n_people), np.float32)
        _decode_bed(self._packed(rows), _BED_CALLS, dosages)
        return dosages

    def decode_some(self, rows: Indices, people: Indices) -> Floats:
        if 8 * len(people) > self.n_people:
            return super().decode_some(rows, people)
        shifts = (people % 4 * 2).astype(np.uint8)
        return _BED_CALLS[:4, 0].take(self._packed(rows).take(people // 4, axis=1) >> shifts & 3)

    def _packed(self, rows: Indices) -> Indices:
        """The rows' bytes, with one read for each run of rows that are near one another."""
        width = (self.n_people + 3) // 4
        steps = np.diff(rows)
        breaks = np.flatnonzero((steps < 0) | (steps > 1 + _BYTES_WORTH_A_SEEK // width)) + 1
        packed = np.empty((len(rows), width), np.uint8)
        with self.path.open("rb") as file:
            for a, b in pairwise([0, *breaks.tolist(), len(rows)]):
                file.seek(len(BED_MAGIC) + int(rows[a]) * width)
                run = np.frombuffer(file.read(int(rows[b - 1] - rows[a] + 1) * width), np.uint8)
                packed[a:b] = run.reshape(-1, width)[rows[a:b] - rows[a]]
        return packed


def open_bed(bed: Path) -> Genotypes:
    """PLINK 1 genotypes."""
    bim, fam = _beside(bed, ".bim"), _beside(bed, ".fam")
    with reading(bed), bed.open("rb") as file:
        if file.read(3) != BED_MAGIC:
            raise InputError(
                f"{bed} does not start as PLINK's genotypes do. If it comes from a very old PLINK, "
                "write it again with plink --make-bed."
            )
    variants, people = read_variants(bim), _read_fam(fam)
    expected = 3 + len(variants) * ((len(people) + 3) // 4)
    if bed.stat().st_size != expected:
        raise InputError(
            f"{bed} has {bed.stat().st_size:,} bytes, but its .bim and .fam need {expected:,}. "
            "It is truncated, or the three files do not belong together."
        )
    return Genotypes(variants, people, _BedReader(bed, len(people)), (bed, bim, fam))


@lru_cache(maxsize=4)
def _pgen_handle(path: Path, stamp: Any, n_people: int, n_records: int, extra: bytes) -> Any:
    """An open file: its index takes too long to load for every window."""
    counts = np.bincount(np.frombuffer(extra, np.int64), minlength=n_records) + 2
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.uintp) if extra else None
    return import_extra("pgenlib", "pgen").PgenReader(
        bytes(path), n_people, n_records, allele_idx_offsets=offsets
    )


class _PgenReader(FileReader):
    """Has one row for each ALT allele. ``extra`` are the rows of the second and later ones."""

    def __init__(self, path: Path, n_people: int, n_records: int, extra: Indices) -> None:
        super().__init__(path, n_people)
        self.n_records, self.extra = n_records, extra
        self.records = (extra - np.arange(1, len(extra) + 1)).astype(np.int64).tobytes()

    def decode(self, rows: Indices) -> Floats:
        before = np.searchsorted(self.extra, rows, side="right")
        records = (rows - before).astype(np.uint32)
        alleles = 1 + before - np.searchsorted(np.frombuffer(self.records, np.int64), records)
        dosages = np.empty((len(rows), self.n_people), np.float32)
        calls = np.empty(self.n_people, np.int8)
        with _PGEN_LOCK:
            file = _pgen_handle(self.path, self.stamp, self.n_people, self.n_records, self.records)
            file.read_dosages_list(records, dosages)
            for j in np.flatnonzero(alleles > 1):
                file.read(records[j], calls, alleles[j])
                dosages[j] = calls
        dosages[dosages < 0] = np.nan
        return dosages


def open_pgen(pgen: Path) -> Genotypes:
    """PLINK 2 genotypes or dosages."""
    import_extra("pgenlib", "pgen")
    pvar, psam = _beside(pgen, ".pvar", ".pvar.zst", ".bim"), _beside(pgen, ".psam", ".fam")
    records = read_variants(pvar)
    people = _read_fam(psam) if psam.suffix == ".fam" else read_people(psam)
    if "family_id" not in people:
        people.insert(0, "family_id", "0")
    variants, extra = records, np.empty(0, np.int64)
    if records["effect_allele"].str.contains(",", regex=False).any():
        split = records.assign(effect_allele=records["effect_allele"].str.split(","))
        variants = split.explode("effect_allele").astype(records.dtypes)
        variants, extra = (
            variants.reset_index(drop=True),
            np.flatnonzero(variants.index.duplicated()),
        )
    reader = _PgenReader(pgen, len(people), len(records), extra)
    reader.read(np.array([len(variants) - 1]), np.arange(1))  # a truncated file fails now
    return Genotypes(variants, people, reader, (pgen, pvar, psam))


def write_plink(
    prefix: FilePath, variants: pd.DataFrame, people: pd.DataFrame, dosages: Floats
) -> Path:
    """Write a PLINK 1 file set and return its ``.bed`` file.

    ``dosages`` has one row a variant and counts the effect allele: 0, 1, 2 or NaN.
    """
    from bed_reader import to_bed

    if np.shape(dosages) != (len(variants), len(people)):
        raise InputError(
            f"The dosages need one row for each of {len(variants):,} variants and one column for "
            f"each of {len(people):,} people, but have shape {np.shape(dosages)}."
        )
    path = Path(f"{str(prefix).removesuffix('.bed')}.bed")
    dosages = np.asarray(dosages)
    properties = {
        "fid": people.get("family_id", people["person_id"]),
        "iid": people["person_id"],
        "chromosome": variants["chrom"],
        "sid": variants["variant_id"],
        "bp_position": variants["pos"],
        "allele_1": variants["effect_allele"],
        "allele_2": variants["other_allele"],
    }
    calls = dosages if dosages.dtype == np.int8 else dosages.astype(np.float32, copy=False)
    lists = {key: list(column) for key, column in properties.items()}
    with atomic_folder(path.parent) as draft:
        to_bed(draft / path.name, calls.T, lists, num_threads=1)
    return path
