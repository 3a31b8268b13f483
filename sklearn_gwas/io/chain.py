"""Lift positions to another genome build with a UCSC chain file."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import FilePath, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import chrom_name
from sklearn_gwas.io.layout import read_chunks


@dataclass(frozen=True)
class Chain:
    """The aligned stretches of two builds.

    For each old chromosome, ``blocks`` has a row a stretch, in order: its first position, its
    last, the new chromosome as an index of ``chromosomes``, the new position of its first base,
    and 1 or -1 for the strand.
    """

    blocks: dict[str | None, Indices]
    chromosomes: list[str | None]

    def lift(self, chrom: str | None, pos: Indices) -> tuple[Indices, Indices, Mask]:
        """New chromosomes, positions and whether the strand turns, for 1-based positions.

        A position with no place in the new build, or with several, becomes 0.
        """
        first, last, target, origin, step = self.blocks.get(chrom, np.zeros((1, 5), int)).T
        begun = np.searchsorted(first, pos, side="right")
        single = begun - np.searchsorted(np.sort(last), pos) == 1
        furthest = np.where(last == np.maximum.accumulate(last), np.arange(len(last)), 0)
        block = np.maximum.accumulate(furthest)[begun - 1]
        lifted = origin[block] + step[block] * (pos - first[block])
        return target[block], np.where(single, lifted, 0), single & (step[block] < 0)


def read_chain(path: FilePath) -> Chain:
    """Read a chain file, plain or compressed, such as ``hg38ToHg19.over.chain.gz``."""
    blocks: dict[str | None, list[Any]] = defaultdict(list)
    names: dict[str | None, int] = {}
    header: list[str] = []
    lines = (line for chunk in read_chunks(path, 2**20) for line in chunk.splitlines())
    for number, line in enumerate(lines, 1):
        words = line.decode(errors="replace").split()
        if not words or words[0].startswith("#"):
            continue
        try:
            if words[0] == "chain" and not header:
                header, old, new = words, int(words[5]), int(words[10])
                rows = blocks[chrom_name(words[2])]
                target = names.setdefault(chrom_name(words[7]), len(names))
                continue
            size, old_gap, new_gap = map(int, words if len(words) > 1 else [*words, "0", "0"])
            # Starts count from 0, and on the reverse strand from the chromosome's end.
            origin = (int(header[8]) - new, -1) if header[9] == "-" else (new + 1, 1)
            rows.append((old + 1, old + size, target, *origin))
            old, new = old + size + old_gap, new + size + new_gap
            header = header if len(words) > 1 else []
        except ValueError, IndexError:
            raise InputError(
                f"Line {number:,} of {path} is not in UCSC's chain format. "
                "Give a file such as hg38ToHg19.over.chain.gz."
            ) from None
    if header or not blocks:
        raise InputError(f"{path} is empty or truncated. Download the chain file again.")
    return Chain({chrom: np.array(sorted(rows)) for chrom, rows in blocks.items()}, list(names))
