"""VCF and BCF files. Parsing them is slow, so it is done once, into a compact scratch file."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError, import_extra
from sklearn_gwas.io.dosages import FileReader, Genotypes, people_table, reading, variant_table

_STEPS = 2**14  # for one allele, as in PLINK 2's dosages
_NO_CALL = 2**16 - 1
_CALLS_PER_BATCH = 2**16
_BGZIP_END = bytes.fromhex("1b0003000000000000000000")
_LOCK = threading.Lock()
# A reader that is unpickled in this process shares the scratch file; in another it parses again.
_PARSED: dict[tuple[Path, tuple[int, int]], _Parsed] = {}
_FILES_KEPT = 64


def _dosages(record: Any) -> Iterator[Floats]:
    """Each ALT allele's DS, or else its count in GT. A haploid call counts twice, as in PLINK."""
    given = record.format("DS") if "DS" in record.FORMAT else None
    calls = record.genotype.array() if "GT" in record.FORMAT else None
    if calls is not None:
        first, second = calls[:, 0], calls[:, min(1, calls.shape[1] - 2)]
        haploid = (second == -2) | (calls.shape[1] == 2)
        second = np.where(haploid, first, second)
    for k in range(len(record.ALT)):
        dosage = np.full(1, np.nan)
        if calls is not None:
            count = np.add(first == k + 1, second == k + 1, dtype=np.float32)
            dosage = np.where((first < 0) | (second < 0), np.nan, count)
        if given is not None and k < given.shape[1]:
            value = given[:, k] if calls is None else given[:, k] * (1 + haploid)
            # Some programs write a haploid dosage from 0 to 2 already.
            value = given[:, k] if (value > 2.001).any() else value
            dosage = np.where(np.isnan(value), dosage, value)
        yield dosage


def _rows(vcf: Any, sites: list[tuple[Any, ...]]) -> Iterator[Floats]:
    """Each row's dosages, while ``sites`` gathers their descriptions."""
    try:
        for record in vcf:
            for allele, dosage in zip(record.ALT, _dosages(record), strict=True):
                sites.append((record.ID, record.CHROM, record.POS, allele, record.REF))
                yield dosage
    except Exception as error:  # cyvcf2 raises nothing narrower
        raise ValueError(f"after {len(sites):,} variants: {error}") from error


class _Parsed:
    """The calls, in compressed batches, in a private file that vanishes with the process."""

    def __init__(self, path: Path) -> None:
        _check_end(path)
        vcf = import_extra("cyvcf2", "vcf").VCF(str(path))
        self.people = list(vcf.samples)
        if not self.people:
            raise InputError(f"{path} lists variants but holds nobody's genotypes.")
        sites: list[tuple[Any, ...]] = []
        self.batch = max(1, _CALLS_PER_BATCH // len(self.people))
        self.offsets = [0]
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        rows = _rows(vcf, sites)
        while batch := list(islice(rows, self.batch)):
            dosages = np.full((self.batch, len(self.people)), np.nan, np.float32)
            for j, row in enumerate(batch):
                dosages[j] = row
            steps = np.nan_to_num(np.round(dosages.clip(0, 2) * _STEPS), nan=_NO_CALL)
            packed = pa.compress(steps.astype(np.uint16).tobytes(), "zstd")
            try:
                self.offsets.append(self.offsets[-1] + self.file.write(packed))
            except OSError as error:
                raise InputError(
                    f"Reading {path} needs scratch space ({error.strerror}). "
                    "Set TMPDIR to a folder with more room."
                ) from error
        vcf.close()
        if not sites:
            raise InputError(f"{path} has a header but no variants.")
        self.variants = variant_table(*map(list, zip(*sites, strict=True)))

    def read_batch(self, number: int) -> Indices:
        with _LOCK:
            self.file.seek(self.offsets[number])
            packed = self.file.read(self.offsets[number + 1] - self.offsets[number])
        raw = pa.decompress(packed, 2 * self.batch * len(self.people), "zstd")
        return np.frombuffer(raw, np.uint16).reshape(self.batch, -1)


def _check_end(path: Path) -> None:
    """htslib only warns of a bgzip file that stops between two blocks."""
    with path.open("rb") as file:
        is_bgzip = file.read(14)[12:] == b"BC"
        file.seek(max(0, path.stat().st_size - len(_BGZIP_END)))
        if is_bgzip and file.read() != _BGZIP_END:
            raise EOFError("its end marker is missing")


class _VcfReader(FileReader):
    seekable = False

    def parsed(self) -> _Parsed:
        key = self.path, self.stamp
        with _LOCK, reading(self.path):
            _PARSED[key] = _PARSED.pop(key) if key in _PARSED else _Parsed(self.path)
            if len(_PARSED) > _FILES_KEPT:
                del _PARSED[next(iter(_PARSED))]
            return _PARSED[key]

    def decode(self, rows: Indices) -> Floats:
        parsed = self.parsed()
        batches, within = np.divmod(rows, parsed.batch)
        steps = np.empty((len(rows), self.n_people), np.uint16)
        for number in np.unique(batches):
            wanted = batches == number
            steps[wanted] = parsed.read_batch(number)[within[wanted]]
        dosages = steps * np.float32(1 / _STEPS)
        dosages[steps == _NO_CALL] = np.nan
        return dosages


def open_vcf(path: Path) -> Genotypes:
    """A VCF or BCF file, with one row for each ALT allele."""
    reader = _VcfReader(path, 0)
    parsed = reader.parsed()
    reader.n_people = len(parsed.people)
    return Genotypes(parsed.variants.copy(), people_table(parsed.people), reader, (path,))
