"""The saved panel: its layout on disk, and reading it.

``ld.npy`` holds one row after another. Row ``i`` is the LD of variant ``i`` with the variants from
``reach[i]`` up to ``i - 1``, then a checksum in place of the diagonal. The checksum includes the
row's number and the panel's fingerprint, so no other panel's rows can pass for it.
"""

import json
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint, mirror_lower
from sklearn_gwas.io.knockoff_files import ImportedKnockoffs

FORMAT = "sklearn-gwas-panel"
FORMAT_VERSION = 1
MANIFEST, LD, VARIANTS, KNOCKOFFS = "panel.json", "ld.npy", "variants.parquet", "knockoffs"
DRAFT = "unfinished-panel"
HEADER_BYTES = 128


def row_offsets(reach: Indices) -> Indices:
    """Where each row of ``ld.npy`` starts, then its length."""
    return np.concatenate([[0], np.cumsum(np.arange(1, len(reach) + 1) - reach)])


def salt_of(description: dict[str, Any]) -> int:
    """The number from which a panel's checksums start."""
    return int(description["fingerprint"][:7], 16) + 1


def manifest_text(description: dict[str, Any]) -> str:
    """The content of ``panel.json``."""
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **description}
    return json.dumps(content | {"checksum": fingerprint(json.dumps(content))})


def _damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"The panel {folder} is damaged ({cause}). Copy or build it again.")


@kernel
def checksum(words: Indices, salt: int) -> int:
    """A row's checksum."""
    total = salt
    for k in range(len(words)):
        total += words[k]
    return total & 0xFFFFFFFF


@kernel
def _unpack_rows(
    values: Floats,
    words: Indices,
    indices: Indices,
    reach: Indices,
    offsets: Indices,
    salt: int,
    out: Floats,
) -> bool:
    p, low = len(indices), 0
    for a in range(p):
        start, stop = offsets[a], offsets[a] + indices[a] - reach[a]
        if checksum(words[start:stop], salt + indices[a]) != words[stop]:
            return False
        while indices[low] < reach[a]:
            low += 1
        row, target, wanted = values[start:stop], out[a, low:a], indices[low:a]
        if indices[a] - indices[low] == a - low:
            row = row[indices[low] - reach[a] :]
            for b in range(len(target)):
                target[b] = row[b]
        else:
            first = reach[a]
            for b in range(len(target)):
                target[b] = row[np.uint64(wanted[b] - first)]
        out[a, :low] = 0
        out[a, a] = 1
    mirror_lower(out)
    return True


@dataclass(frozen=True)
class _StoredWindow(LDWindow):
    folder: Path
    salt: int
    indices: Indices
    reach: Indices
    offsets: Indices

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        ld = np.empty((len(self.indices),) * 2, np.float32)
        if len(ld) and not self._fill(ld):
            raise InputError(
                f"The LD in {self.folder} is damaged, or was replaced while in use. "
                "Open the panel again; if that does not help, copy or build it again."
            )
        return ld.astype(dtype, copy=False)

    def _fill(self, ld: Floats) -> bool:
        try:
            # Mapped for one window only, so that the pages do not pile up in this process.
            with (self.folder / LD).open("rb", buffering=0) as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            values = np.frombuffer(mapped, "<f4", offset=HEADER_BYTES)
        except OSError as error:
            raise InputError(
                f"{self.folder / LD} cannot be read ({error.strerror}). The panel must stay at "
                "this path while in use, also for the workers of a cluster."
            ) from error
        except ValueError:
            return False
        return len(values) > self.offsets[-1] + self.indices[-1] - self.reach[-1] and _unpack_rows(
            values, values.view("<u4"), self.indices, self.reach, self.offsets, self.salt, ld
        )


class StoredSource(LDSource):
    """The LD of a saved panel."""

    reach: Indices
    seekable = True

    def __init__(self, folder: Path, reach: Indices, manifest: dict[str, Any]) -> None:
        self.folder, self.reach, self.fingerprint = folder, reach, manifest["fingerprint"]
        self._offsets, self._salt = row_offsets(reach), salt_of(manifest)
        if (folder / LD).stat().st_size != HEADER_BYTES + 4 * self._offsets[-1]:
            raise _damaged(folder, f"{LD} is truncated")
        self.knockoffs = {
            block: ImportedKnockoffs(folder / KNOCKOFFS / f"{block}.npz", None, copies)
            for block, copies in manifest["knockoffs"]
        }

    def window(self, indices: Indices) -> LDWindow:
        reach, offsets = self.reach[indices], self._offsets[indices]
        return _StoredWindow(self.folder, self._salt, indices, reach, offsets)


def is_panel_folder(path: Path) -> bool:
    """Whether this is a saved panel, or what is left of one."""
    return any((path / name).exists() for name in (MANIFEST, VARIANTS, DRAFT))


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        if (folder / DRAFT).exists():
            raise InputError(
                f"The panel {folder} is not finished. If its build has stopped, run the same "
                "command again to resume it."
            )
        if is_panel_folder(folder):
            raise _damaged(folder, f"{MANIFEST} is missing")
        finding = f"is not a saved panel: it has no {MANIFEST}"
        raise InputError(f"{folder} {finding if folder.exists() else 'does not exist'}.")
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
    if manifest.pop("checksum", None) != fingerprint(json.dumps(manifest)):
        raise _damaged(folder, f"{MANIFEST} fails its checksum")
    return manifest


def read_panel(folder: Path) -> tuple[StoredSource, pd.DataFrame, dict[str, Any]]:
    """The source, variants and description of a saved panel."""
    import pyarrow.parquet as parquet

    try:
        manifest = _read_manifest(folder)
        with parquet.ParquetFile(folder / VARIANTS, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        if table.schema.metadata[b"panel"].decode() != manifest["fingerprint"]:
            raise ValueError(f"{VARIANTS} belongs to another panel")
        reach = table["reach"].to_numpy()
        # The kernel trusts these, so a forged panel must not get past.
        edges, rows = np.array(manifest["edges"], np.int64), np.arange(len(reach))
        ordered = (np.diff(reach) >= 0).all() and (np.diff(edges) > 0).all()
        ends = (reach[0], edges[0], edges[-1]) == (0, 0, len(rows))
        if not (ordered and ends and reach.dtype == np.int64 and (reach <= rows).all()):
            raise ValueError("its tables disagree")
        variants = table.drop_columns("reach").to_pandas(use_threads=False, split_blocks=True)
        return StoredSource(folder, reach, manifest), variants, manifest
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"The panel {folder} cannot be read: check its permissions.") from error
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _damaged(folder, error) from error
