"""The LD panels that PolyFun, PRS-CS and the authors of CIT-Lasso publish."""

import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError, import_extra
from sklearn_gwas.io.dosages import reading
from sklearn_gwas.io.filesets import stamp
from sklearn_gwas.io.ld_matrix import (
    LDMatrix,
    LowerRows,
    read_matrix_variants,
    read_rows,
    triangle_offsets,
)

_LARGEST_SPARSE = 50_000


def _check_shape(shape: Any, variants: pd.DataFrame, path: Path, table: Path) -> None:
    if tuple(shape) != (len(variants),) * 2:
        raise InputError(
            f"The matrix in {path} has shape {tuple(map(int, shape))}, but {table.name} lists "
            f"{len(variants):,} variants. The two do not belong together."
        )


@lru_cache(maxsize=2)
def _load_polyfun(path: Path, stamp: Any) -> LowerRows:
    from scipy.sparse import load_npz

    half = load_npz(path).tocoo()
    offsets = triangle_offsets(half.shape[0])
    values = np.zeros(offsets[-1], np.float32)
    for start in range(0, half.nnz, 2**22):
        i, j, r = (part[start : start + 2**22] for part in (half.row, half.col, half.data))
        np.add.at(values, offsets[np.maximum(i, j)] + np.minimum(i, j), r * (1 + (i == j)))
    return LowerRows(values, offsets)


def open_polyfun(path: Path) -> list[LDMatrix]:
    """One window: a sparse M with R = M + Mᵀ, and the table beside it."""
    table = path.with_suffix(".gz")
    variants = read_matrix_variants(table)
    with reading(path), np.load(path) as archive:
        _check_shape(archive["shape"], variants, path, table)
    if len(variants) > _LARGEST_SPARSE:
        raise InputError(
            f"{path} has {len(variants):,} variants; the limit is {_LARGEST_SPARSE:,}."
        )
    read = partial(read_rows, _load_polyfun, (path, stamp(path)))
    return [LDMatrix(variants, read, (path, table))]


def open_hdf5(path: Path) -> Any:
    """Without a lock, which read-only and network file systems may refuse."""
    return import_extra("h5py", "hdf5").File(path, "r", locking=False)


def _read_dataset(path: Path, name: str, rows: Indices) -> Floats:
    with open_hdf5(path) as file:
        return file[name][()][np.ix_(rows, rows)].astype(np.float32)


@lru_cache(maxsize=1)
def _snpinfo(path: Path, stamp: Any) -> pd.DataFrame:
    # The column named MAF is the frequency of A1.
    table = read_matrix_variants(path, frequency="MAF")
    return table.drop_duplicates("variant_id").set_index("variant_id")


def open_prscs(path: Path) -> list[LDMatrix]:
    """The blocks of one chromosome."""
    cohort = re.sub(r"^ldblk_|_chr\w+\.hdf5$", "", path.name)
    table = path.with_name(f"snpinfo_{cohort}_hm3")
    info = _snpinfo(table, stamp(table))
    matrices = []
    with reading(path), open_hdf5(path) as file:
        for name, group in file.items():
            ids = [snp.decode() if isinstance(snp, bytes) else snp for snp in group["snplist"][()]]
            if not ids:
                continue
            rows = info.index.get_indexer(ids)
            if (rows < 0).any():
                raise InputError(f"{table} lacks {ids[rows.argmin()]}, which {path.name} holds.")
            variants = info.iloc[rows].reset_index()
            _check_shape(group["ldblk"].shape, variants, path, table)
            read = partial(_read_dataset, path, f"{name}/ldblk")
            matrices.append(LDMatrix(variants, read, (path, table), is_block=True))
    return matrices


def open_cit_lasso(path: Path) -> list[LDMatrix]:
    """One block, with its knockoff matrices."""
    table = path.with_name(f"Info_{path.stem.removeprefix('LD_')}.csv")
    variants = read_matrix_variants(table)
    with reading(path), open_hdf5(path) as file:
        _check_shape(file["Sigma"].shape, variants, path, table)
        complete = all(name in file for name in ("D", "S", "groups", "group_reps"))
    read = partial(_read_dataset, path, "Sigma")
    return [LDMatrix(variants, read, (path, table), is_block=True, has_knockoffs=complete)]
