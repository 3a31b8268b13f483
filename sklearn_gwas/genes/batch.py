"""Neighbouring genes as one piece of work, which reads their LD once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.source import LDWindow
from sklearn_gwas.genes.region import Region
from sklearn_gwas.genes.symmetric import Symmetric

Adjustment = Callable[[Region], Region]


@dataclass(frozen=True)
class Batch:
    """``whole`` is a region of all the variants, whose LD is still in ``window``.

    Each row of ``spans`` gives where a gene's window starts, the gene starts, the gene stops and
    the window stops.
    """

    whole: Region
    window: LDWindow
    use_factor: bool
    spans: Indices
    adjustments: list[tuple[Adjustment, ...]]
    work: Callable[[Region], Any]

    def run(self) -> list[Any]:
        """``work`` of each gene's region, after its adjustments."""
        return [self.work(region) for region in self._regions()]

    def _regions(self) -> Iterator[Region]:
        dtype = np.float64 if self.whole.as_given else np.float32
        factor: Floats | None = self.window.factor(dtype) if self.use_factor else None
        if factor is None:
            ld = Symmetric(self.window.matrix(dtype))
        else:
            ld = Symmetric(factor, is_factor=True)
        for span, adjustments in zip(self.spans.tolist(), self.adjustments, strict=True):
            region = self.whole.around(ld, *span)
            for adjust in adjustments:
                region = adjust(region)
            yield region
