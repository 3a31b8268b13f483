"""What every genotype format is opened as."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import allele_name, rename_cells
from sklearn_gwas.io.filesets import stamp
from sklearn_gwas.io.tables import normalise_chrom

_CALLS_PER_READ = 2**22


class DosageReader(Protocol):
    """Reads a file on demand. It pickles as a path, and threads may share it."""

    @property
    def seekable(self) -> bool:
        """Whether another process could read some rows without going through all of them."""

    def read(self, rows: Indices, people: Indices) -> Floats:
        """Counts of the effect allele, ``(len(rows), len(people))`` float32, NaN if missing."""


@dataclass(frozen=True)
class Genotypes:
    """An opened set of genotypes.

    ``variants`` has ``variant_id, chrom, pos, effect_allele, other_allele`` in file order, and
    ``people`` has ``family_id, person_id``, then any other columns of the sample file. ``files``
    are those whose content it depends on.
    """

    variants: pd.DataFrame
    people: pd.DataFrame
    reader: DosageReader
    files: tuple[Path, ...]


def variant_table(ids: Any, chrom: Any, pos: Any, effect: Any, other: Any) -> pd.DataFrame:
    """The five columns that describe variants, spelt as in summary statistics."""
    return pd.DataFrame(
        {
            "variant_id": pd.Series(ids, dtype=str).fillna(".").array,
            "chrom": normalise_chrom(chrom).fillna("0").array,
            "pos": np.asarray(pos, np.int64),
            "effect_allele": rename_cells(effect, allele_name).to_pandas(),
            "other_allele": rename_cells(other, allele_name).to_pandas(),
        }
    )


def people_table(ids: list[str]) -> pd.DataFrame:
    """The people of a format that has no family IDs."""
    return pd.DataFrame({"family_id": "0", "person_id": ids}, dtype=str)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a format library's failure into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        RuntimeError,
        ValueError,
        LookupError,
        EOFError,
        BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} cannot be read ({str(error).strip()}). It may be truncated or damaged: "
            "download or copy it again."
        ) from error


class FileReader:
    """A `DosageReader` of one file, which it holds to being the same as when it was opened."""

    seekable = True

    def __init__(self, path: Path, n_people: int) -> None:
        self.path, self.n_people = path, n_people
        self.stamp = stamp(path)

    def decode(self, rows: Indices) -> Floats:
        """The dosages of everyone at a few ``rows``."""
        raise NotImplementedError

    def decode_some(self, rows: Indices, people: Indices) -> Floats:
        """The same for some people."""
        return self.decode(rows).take(people, axis=1)

    def read(self, rows: Indices, people: Indices) -> Floats:
        if not self.path.exists() or stamp(self.path) != self.stamp:
            raise InputError(
                f"{self.path} has changed or moved since it was opened. Open it again."
            )
        rows, people = np.asarray(rows), np.asarray(people)
        step = max(1, _CALLS_PER_READ // self.n_people)
        everyone = np.array_equal(people, np.arange(self.n_people))
        decode = self.decode if everyone else partial(self.decode_some, people=people)
        with reading(self.path):
            if 0 < len(rows) <= step:
                return decode(rows)
            dosages = np.empty((len(rows), len(people)), np.float32)
            for start in range(0, len(rows), step):
                dosages[start : start + step] = decode(rows[start : start + step])
        return dosages
