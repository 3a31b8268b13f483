"""The saved panel: its layout on disk, reading it, and writing it so that a kill loses nothing.

``ld.npy`` holds one row after another. Row ``i`` is the LD of variant ``i`` with the variants from
``reach[i]`` up to ``i - 1``, then a checksum in place of the diagonal.
"""

import json
import mmap
import shutil
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.source import LDSource, LDWindow
from sklearn_gwas.io.atomic import exclusive

FORMAT = "sklearn-gwas-panel"
FORMAT_VERSION = 1
MANIFEST = "panel.json"
_HEADER_BYTES = 128


def _row_offsets(reach: Indices) -> Indices:
    return np.concatenate([[0], np.cumsum(np.arange(len(reach)) - reach + 1)])


def _damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"The panel {folder} is damaged ({cause}). Copy or build it again.")


@kernel
def _checksum(words: Indices) -> int:
    total = len(words) + 1  # never 0 for a row of zeros, as a hole in a file would give
    for k in range(len(words)):
        total += words[k]
    return total & 0xFFFFFFFF


@kernel
def _pack_rows(ld: Floats, first_row: int, reach: Indices, out: Floats, words: Indices) -> None:
    at = 0
    for k in range(len(reach)):
        row = ld[first_row + k, reach[k] : first_row + k]
        for j in range(len(row)):
            out[at + j] = row[j]
        words[at + len(row)] = _checksum(words[at : at + len(row)])
        at += len(row) + 1


@kernel
def _unpack_rows(
    values: Floats, words: Indices, indices: Indices, reach: Indices, offsets: Indices, out: Floats
) -> bool:
    low = 0
    for a in range(len(indices)):
        start, stop = offsets[a], offsets[a] + indices[a] - reach[a]
        if _checksum(words[start:stop]) != words[stop]:
            return False
        while indices[low] < reach[a]:
            low += 1
        for b in range(low, a):
            out[a, b] = out[b, a] = values[start + indices[b] - reach[a]]
        out[a, a] = 1
    return True


@dataclass(frozen=True)
class _StoredWindow(LDWindow):
    folder: Path
    indices: Indices
    reach: Indices
    offsets: Indices

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        ld = np.zeros((len(self.indices),) * 2, np.float32)
        if len(ld):
            # Mapped for one window only, so that the pages do not pile up in this process.
            with (self.folder / "ld.npy").open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            values = np.frombuffer(mapped, "<f4", offset=_HEADER_BYTES)
            if len(values) <= self.offsets[-1] + self.indices[-1] - self.reach[-1]:
                raise _damaged(self.folder, "ld.npy is truncated")
            words = values.view("<u4")
            if not _unpack_rows(values, words, self.indices, self.reach, self.offsets, ld):
                raise _damaged(self.folder, "ld.npy fails its checksum")
        return ld.astype(dtype, copy=False)


class StoredSource(LDSource):
    """The LD of a saved panel."""

    reach: Indices

    def __init__(self, folder: Path, reach: Indices, fingerprint: str) -> None:
        self.folder, self.reach, self.fingerprint = folder, reach, fingerprint
        self._offsets = _row_offsets(reach)
        if (folder / "ld.npy").stat().st_size != _HEADER_BYTES + 4 * self._offsets[-1]:
            raise _damaged(folder, "ld.npy is truncated")

    def window(self, indices: Indices) -> LDWindow:
        return _StoredWindow(self.folder, indices, self.reach[indices], self._offsets[indices])


def read_manifest(folder: Path) -> dict[str, Any]:
    """The description of a saved panel, if this release can read it."""
    if not (folder / MANIFEST).is_file():
        unfinished = _draft_of(folder).exists()
        raise InputError(
            f"The panel {folder} was not finished: run the same command again to resume it."
            if unfinished
            else f"{folder} is not a saved panel: it has no {MANIFEST}."
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = int(manifest["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"The panel {folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Install a newer sklearn_gwas."
        )
    return manifest


def read_panel(folder: Path) -> tuple[StoredSource, pd.DataFrame, Indices, dict[str, Any]]:
    """The source, variants, block edges and sample description of a saved panel."""
    import pyarrow.parquet as parquet

    manifest = read_manifest(folder)
    try:
        file = parquet.ParquetFile(folder / "variants.parquet", page_checksum_verification=True)
        variants = file.read().to_pandas()
        reach = variants.pop("reach").to_numpy(np.int64)
        edges = np.array(manifest["edges"], np.int64)
        rows = np.arange(len(reach))
        ordered = (np.diff(reach) >= 0).all() and (np.diff(edges) > 0).all()
        if not (
            ordered and (reach <= rows).all() and (reach[0], *edges[[0, -1]]) == (0, 0, len(rows))
        ):
            raise ValueError("its tables disagree")
        samples = {key: manifest[key] for key in ("n_samples", "in_sample")}
        return StoredSource(folder, reach, manifest["fingerprint"]), variants, edges, samples
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _damaged(folder, error) from error


def _draft_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.partial")


def _packed_rows(task: tuple[LDWindow, int, Indices]) -> Floats:
    window, first_row, reach = task
    out = np.empty(int(np.sum(first_row + np.arange(len(reach)) - reach + 1)), np.float32)
    _pack_rows(window.matrix(), first_row, reach, out, out.view(np.uint32))
    return out


def _append_ld(
    path: Path, source: LDSource, reach: Indices, edges: Indices, n_jobs: int | None
) -> None:
    """Write the rows that an earlier, killed run has not written."""
    offsets = _row_offsets(reach)
    written = (path.stat().st_size - _HEADER_BYTES) // 4 if path.exists() else 0
    spans = [(a, b) for a, b in pairwise(edges) if offsets[b] > written]
    tasks = (
        (source.window(np.arange(reach[a], b)), a - reach[a], reach[a:b] - reach[a])
        for a, b in spans
    )
    path.touch()
    with path.open("r+b") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (int(offsets[-1]),)}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(_HEADER_BYTES + 4 * int(offsets[spans[0][0] if spans else -1]))
        for rows in run_blocks(
            _packed_rows, tasks, n_jobs=n_jobs, description="Saving LD", total=len(spans)
        ):
            file.write(rows.data)


def write_panel(
    folder: Path,
    source: LDSource,
    variants: pd.DataFrame,
    reach: Indices,
    description: dict[str, Any],
    *,
    overwrite: bool,
    n_jobs: int | None,
) -> None:
    """Build the panel beside ``folder``, resuming a draft of the same panel, then move it in."""
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **description}
    text = json.dumps(manifest)
    draft = _draft_of(folder)
    with exclusive(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            if not (folder / MANIFEST).is_file():
                raise InputError(f"{folder} exists and is not a panel. Choose another path.")
            if not overwrite:
                if (folder / MANIFEST).read_text() != text:
                    raise InputError(
                        f"{folder} holds another panel. Choose another path, or ask to "
                        "overwrite it (overwrite=True, --overwrite)."
                    )
                read_panel(folder)
                return
        # Under this name the manifest marks a draft, which therefore never opens as a panel.
        plan = draft / "unfinished.json"
        if plan.is_file() and plan.read_text() != text:
            (draft / "ld.npy").unlink(missing_ok=True)
        draft.mkdir(exist_ok=True)
        plan.write_text(text)
        _append_ld(draft / "ld.npy", source, reach, np.array(manifest["edges"]), n_jobs)
        variants.assign(reach=reach).to_parquet(
            draft / "variants.parquet", index=False, write_page_checksum=True
        )
        folder.mkdir(exist_ok=True)
        (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        for name in ("ld.npy", "variants.parquet"):
            shutil.move(draft / name, folder / name)
        shutil.move(plan, folder / MANIFEST)
        draft.rmdir()
