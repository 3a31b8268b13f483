"""Arrays derived from one block of a panel: kept in memory, and beside a saved panel on request."""

import json
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.source import fingerprint
from sklearn_gwas.io.atomic import atomic_file

Arrays = dict[str, Floats]

_MEMORY_BYTES = 400 * 2**20
_WORD = 8
_LONGEST_HEADER = 1024


class _Recent:
    """The most recently used entries, up to a total size."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, Arrays] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> Arrays | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: str, arrays: Arrays) -> None:
        with self._lock:
            self._bytes += _size(arrays) - _size(self._entries.pop(key, {}))
            self._entries[key] = arrays
            while self._bytes > _MEMORY_BYTES:
                self._bytes -= _size(self._entries.popitem(last=False)[1])

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes = 0


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


_recent = _Recent()
clear_memory = _recent.clear


@dataclass(frozen=True)
class Cache:
    """The entries of one block. ``folder`` is the saved panel, if there is one.

    An entry's name holds everything that it depends on, so a stale one is never found. A damaged
    one is computed again.
    """

    folder: Path | None
    panel: str
    block: int

    def load(
        self, kind: tuple[Any, ...], compute: Callable[[], Arrays], save: bool = False
    ) -> Arrays:
        """The arrays that ``kind`` (a name, then parameters) stands for. Do not change them.

        With ``save`` they are also written beside the panel, unless they are there already.
        """
        name = f"{_folder_name(self.panel, *kind)}/{self.block}.bin"
        arrays = _recent.get(name)
        stored = self._read(name) if save or arrays is None else None
        if arrays is None:
            arrays = stored or compute()
            _recent.put(name, arrays)
        if save and stored is None and self.folder is not None:
            with atomic_file(self.folder / "cache" / name) as draft:
                draft.write_bytes(_encode(arrays))
        return arrays

    def _read(self, name: str) -> Arrays | None:
        if self.folder is None:
            return None
        try:
            with FileIO(f"{self.folder}/cache/{name}") as file:
                data = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
                return _decode(data[: file.readinto(data.data)])
        except OSError, ValueError, TypeError:
            return None


@lru_cache(typed=True)
def _folder_name(panel: str, *kind: Any) -> str:
    return f"{kind[0]}-{fingerprint(panel, kind)}"


def _pad(data: bytes) -> bytes:
    return data + b" " * (-len(data) % _WORD)


def _checksum(data: Any, n_words: int) -> bytes:
    return np.frombuffer(data, "<u8", n_words).sum().tobytes()


def _encode(arrays: Arrays) -> bytes:
    """A line of JSON, the arrays and a checksum: ``np.load`` takes longer than a block's work."""
    header = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    parts = [header.encode() + b"\n", *(array.tobytes() for array in arrays.values())]
    data = b"".join(map(_pad, parts))
    return data + _checksum(data, len(data) // _WORD)


def _decode(data: Indices) -> Arrays:
    if data[-_WORD:].tobytes() != _checksum(data, len(data) // _WORD - 1):
        raise ValueError("The checksum differs.")
    header = data[:_LONGEST_HEADER].tobytes().partition(b"\n")[0]
    offset = len(header) + 1
    arrays = {}
    for name, dtype, shape in json.loads(header.decode()):
        offset += -offset % _WORD
        arrays[name] = np.ndarray(shape, dtype, data, offset)
        offset += arrays[name].nbytes
    return arrays
