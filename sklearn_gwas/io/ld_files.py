"""LD matrices of any format."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.filesets import FileSet, as_paths, find_files
from sklearn_gwas.io.ld_matrix import LDMatrix
from sklearn_gwas.io.plink_ld import open_plain
from sklearn_gwas.io.published_ld import open_cit_lasso, open_polyfun, open_prscs

_PUBLISHED = {".h5": open_cit_lasso, ".hdf5": open_prscs, ".npz": open_polyfun}
_PLAIN = [
    kind + packing
    for kind in (".ld", ".vcor1", ".vcor", ".vcor2")
    for packing in (".bin", "", ".gz", ".zst")
]


def matrix_files(path: Path) -> list[Path]:
    """The matrices that a file, prefix, pattern or folder stands for."""
    found = find_files(path, [*_PUBLISHED, *_PLAIN, ".npy"])
    return found or (find_files(path / "chr*" / "LD_start*", [".h5"]) if path.is_dir() else [])


def open_matrices(
    path: FileSet, variants: FilePath | pd.DataFrame | None, alleles_as_listed: bool, min_maf: float
) -> list[LDMatrix]:
    """Describe each matrix. The arguments are those of ``LDPanel.from_matrix``."""
    files: list[Path] = []
    for name in as_paths(path):
        found = matrix_files(name) or ([name.absolute()] if name.is_file() else [])
        if not found:
            raise InputError(
                f"{name} {'holds no LD matrix' if name.exists() else 'does not exist'}."
            )
        files += found
    matrices = []
    for file in dict.fromkeys(files):
        if file.suffix not in _PUBLISHED:
            matrices += open_plain(file, variants, alleles_as_listed)
        elif variants is None:
            matrices += _PUBLISHED[file.suffix](file)
        else:
            raise InputError(f"{file} comes with its own table of variants: leave out variants.")
    matrices = [_common(matrix, min_maf) for matrix in matrices] if min_maf else matrices
    matrices = [matrix for matrix in matrices if len(matrix.variants)]
    if not matrices:
        raise InputError(f"{path} holds the LD of no variant that passes min_maf={min_maf:g}.")
    return matrices


def _common(matrix: LDMatrix, min_maf: float) -> LDMatrix:
    eaf = matrix.variants["eaf"]
    if eaf.isna().all():
        raise InputError(f"{matrix.files[0]} comes with no allele frequencies: leave out min_maf.")
    rare = (eaf - 0.5).abs() > 0.5 - min_maf + 1e-12
    # Knockoff matrices belong to the whole block.
    whole = matrix.has_knockoffs and not rare.any()
    return replace(matrix, variants=matrix.variants[~rare], has_knockoffs=whole)
