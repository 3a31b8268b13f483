"""Turn what a user calls a set of files into the files: a name, prefix, pattern, folder or list."""

import glob
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.errors import InputError

FileSet = FilePath | Iterable[FilePath]

BED_MAGIC = b"\x6c\x1b\x01"


def as_paths(paths: FileSet) -> list[Path]:
    """One path or several, as a list."""
    return [Path(p).expanduser() for p in ([paths] if isinstance(paths, str | PathLike) else paths)]


def stamp(path: Path) -> tuple[int, int]:
    """What stands for the content of a large file: its size and when it was written."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def suffix_of(path: Path, suffixes: Iterable[str]) -> str | None:
    """The first of ``suffixes`` that ends the name."""
    return next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), None)


def _holds_intervals(path: Path) -> bool:
    """A ``.bed`` file of blocks or genes may lie beside the genotypes or the LD."""
    if path.suffix != ".bed" or path.with_suffix(".bim").exists():
        return False
    with path.open("rb") as file:
        return file.read(2) != BED_MAGIC[:2]


def find_files(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files with the first of ``suffixes`` that ``path`` stands for, in natural order."""
    if path.is_file() and suffix_of(path, suffixes):
        return [path.absolute()]
    found = [file for suffix in suffixes if (file := Path(f"{path}{suffix}")).is_file()]
    if not found and path.is_dir():
        found = list(path.iterdir())
    elif not found and "*" in str(path):
        pattern = glob.escape(str(path)).replace("[*]", "*")
        found = [Path(name) for end in ("", *suffixes) for name in glob.glob(pattern + end)]  # noqa: PTH207
    for suffix in suffixes:
        files = {file.absolute() for file in found if suffix_of(file, [suffix]) and file.is_file()}
        if files := {f for f in files if not f.name.startswith(".") and not _holds_intervals(f)}:
            return sorted(files, key=lambda f: re.sub(r"\d+", lambda m: m[0].zfill(12), str(f)))
    return []
