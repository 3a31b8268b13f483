"""Write a file or folder so that it appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line imports this module before it needs NumPy
    from sklearn_gwas.core.arrays import FilePath


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def atomic_file(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces ``path`` on success."""
    draft = _beside(Path(path))
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: FilePath) -> Iterator[Path]:
    """Yield an empty folder whose files move into ``path`` on success.

    Files in ``path`` with other names stay: they may be the user's own.
    """
    target = Path(path).resolve()
    draft = _beside(target / "files" if target.is_dir() else target)
    draft.mkdir()
    try:
        yield draft
        if target.exists():
            for file in draft.iterdir():
                file.replace(target / file.name)
        else:
            draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait until no other process writes ``path``. The lock dies with its holder."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield
