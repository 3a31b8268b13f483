"""Write a saved panel so that a kill loses nothing and a half-written one never opens.

The files grow in a subfolder, and the manifest is the last to move out of it.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.source import LDSource, LDWindow
from sklearn_gwas.data.store import (
    DRAFT,
    HEADER_BYTES,
    KNOCKOFFS,
    LD,
    MANIFEST,
    VARIANTS,
    checksum,
    manifest_text,
    read_panel,
    row_offsets,
    salt_of,
)
from sklearn_gwas.io.atomic import exclusive

_LOCK = f".{MANIFEST}.lock"
_BYTES_A_ROUND = 2**30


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
    """Make ``folder`` this panel, keeping whatever of it is there already."""
    build = _Build(folder, source, variants, reach, description)
    try:
        if build.is_done(overwrite):
            return
        with exclusive(folder / MANIFEST):
            if not build.is_done(overwrite):  # another job may have held the lock
                build.run(n_jobs)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Make room and run the same command again: it resumes." if full else ""
        raise InputError(
            f"The panel {folder} cannot be written ({error.strerror or error}). "
            f"{remedy or 'Choose a folder that you can write to.'}"
        ) from error


class _Build:
    def __init__(
        self,
        folder: Path,
        source: LDSource,
        variants: pd.DataFrame,
        reach: Indices,
        description: dict[str, Any],
    ) -> None:
        self.folder, self.draft = folder, folder / DRAFT
        self.source, self.variants, self.reach = source, variants, reach
        self.fingerprint, self.salt = description["fingerprint"], salt_of(description)
        self.manifest = manifest_text(description).encode()
        self.blocks, self.offsets = list(pairwise(description["edges"])), row_offsets(reach)

    def is_done(self, overwrite: bool) -> bool:
        """Whether the folder is this panel, undamaged. Refuses one that holds anything else."""
        folder = self.folder
        if not folder.exists():
            return False
        # Each is looked at once, since another job may be moving files in.
        names = {file.name for file in folder.iterdir()} if folder.is_dir() else None
        if names is None or (names and not names & {MANIFEST, DRAFT, _LOCK}):
            raise InputError(f"{folder} exists and is not a panel. Choose another path.")
        held = self._held_manifest()
        if held != self.manifest:
            if held is not None and not overwrite:
                raise InputError(
                    f"{folder} holds another panel. Choose another path, or ask to overwrite it "
                    "(overwrite=True, --overwrite)."
                )
            return False
        try:
            for handle in read_panel(folder)[0].knockoffs.values():
                handle.read()
        except InputError:
            return False
        return self._sound_blocks(folder / LD) == len(self.blocks)

    def _held_manifest(self) -> bytes | None:
        try:
            return (self.folder / MANIFEST).read_bytes()
        except FileNotFoundError:
            return None

    def _sound_blocks(self, path: Path) -> int:
        """How many blocks, from the first on, are whole in a file. Checksums know their panel."""
        if not path.is_file():
            return 0
        with path.open("rb") as file:
            file.seek(HEADER_BYTES)
            for count, (a, b) in enumerate(self.blocks):
                bounds = self.offsets[a : b + 1] - self.offsets[a]
                words = np.fromfile(file, "<u4", bounds[-1])
                if len(words) < bounds[-1] or not _rows_are_sound(words, bounds, self.salt + a):
                    return count
        return len(self.blocks)

    def run(self, n_jobs: int | None) -> None:
        """Write what the draft lacks, and move it into place."""
        self.draft.mkdir(exist_ok=True)
        if not (self.folder / MANIFEST).exists() and (self.folder / LD).exists():
            (self.folder / LD).replace(self.draft / LD)  # killed while moving in
        try:
            self._append_ld(n_jobs)
            self._write_tables()
        except InputError:  # the input must be mended, which makes it another panel
            shutil.rmtree(self.draft)
            if [file.name for file in self.folder.iterdir()] in ([], [_LOCK]):
                shutil.rmtree(self.folder)
            raise
        if self._held_manifest() != self.manifest:
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
        (self.folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(self.folder / KNOCKOFFS, ignore_errors=True)
        for name in (LD, VARIANTS, KNOCKOFFS, MANIFEST):
            if (self.draft / name).exists():
                (self.draft / name).replace(self.folder / name)
        with suppress(OSError):
            self.draft.rmdir()

    def _append_ld(self, n_jobs: int | None) -> None:
        path = self.draft / LD
        blocks = self.blocks[self._sound_blocks(path) :]
        done = int(self.offsets[blocks[0][0] if blocks else -1])
        path.touch()
        with path.open("r+b") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (int(self.offsets[-1]),)}
            np.lib.format.write_array_header_1_0(file, header)
            file.truncate(file.seek(HEADER_BYTES + 4 * done))
            needed, free = 4 * (self.offsets[-1] - done), shutil.disk_usage(self.draft).free
            if needed > free:
                room = f"it needs {needed / 1e9:.3g} GB, and the disk has {free / 1e9:.3g} GB free"
                raise OSError(errno.ENOSPC, room)
            for rows in self._compute(blocks, n_jobs):
                file.write(rows.data)
            file.flush()
            os.fsync(file.fileno())

    def _compute(self, blocks: list[tuple[int, int]], n_jobs: int | None) -> Iterator[Floats]:
        """Each block's rows, in rounds: workers do not wait for a slow disk, so results pile up."""
        reach = self.reach
        for _, group in groupby(blocks, lambda block: 4 * self.offsets[block[0]] // _BYTES_A_ROUND):
            spans = list(group)
            tasks = [
                (self.source.window(np.arange(reach[a], b)), reach[a:b] - reach[a], self.salt + a)
                for a, b in spans
            ]
            done = self.offsets[spans[0][0]] / self.offsets[-1]
            description = f"Saving LD, from {done:.0%} on" if done else "Saving LD"
            yield from run_blocks(_packed_rows, tasks, n_jobs=n_jobs, description=description)

    def _write_tables(self) -> None:
        import pyarrow.parquet as parquet

        table = pa.Table.from_pandas(self.variants.assign(reach=self.reach), preserve_index=False)
        table = table.replace_schema_metadata({"panel": self.fingerprint})
        few = ["chrom", "effect_allele", "other_allele", "reach"]
        with (self.draft / VARIANTS).open("wb") as file:
            parquet.write_table(table, file, use_dictionary=few, write_page_checksum=True)
        shutil.rmtree(self.draft / KNOCKOFFS, ignore_errors=True)
        for block, handle in self.source.knockoffs.items():
            (self.draft / KNOCKOFFS).mkdir(exist_ok=True)
            handle.save(self.draft / KNOCKOFFS / f"{block}.npz")
        (self.draft / MANIFEST).write_bytes(self.manifest)


def _packed_rows(task: tuple[LDWindow, Indices, int]) -> Floats:
    """The window's last rows, as many as ``reach`` has."""
    window, reach, salt = task
    ld = window.matrix()
    out = np.empty(np.sum(np.arange(len(ld) - len(reach), len(ld)) - reach + 1), np.float32)
    _pack_rows(ld, reach, salt, out, out.view(np.uint32))
    return out


@kernel
def _pack_rows(ld: Floats, reach: Indices, salt: int, out: Floats, words: Indices) -> None:
    at, first = 0, len(ld) - len(reach)
    for k in range(len(reach)):
        row, target = ld[first + k, reach[k] : first + k], out[at:]
        for j in range(len(row)):
            target[j] = row[j]
        words[at + len(row)] = checksum(words[at : at + len(row)], salt + k)
        at += len(row) + 1


def _rows_are_sound(words: Indices, bounds: Indices, salt: int) -> bool:
    """``checksum`` for many rows at once. Each sum takes in the stored checksum itself."""
    sums, stored = np.add.reduceat(words, bounds[:-1], dtype=np.uint32), words[bounds[1:] - 1]
    return bool(((sums - stored + salt + np.arange(len(sums))) % 2**32 == stored).all())
