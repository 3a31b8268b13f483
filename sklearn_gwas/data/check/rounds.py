"""Hand a study's blocks to the workers that check them, and gather what they find."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.data.check.block import BlockTask, Findings, check_block
from sklearn_gwas.data.check.boundaries import STRONG, Margin
from sklearn_gwas.data.check.leaks import distant_exposure
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.working import PanelBlock

_USUAL_STEP, _FAR_APART = 2e3, 1e8  # base pairs


class Study:
    """Matched variants, of which those in ``blocks[k]`` begin at row ``starts[k]``."""

    def __init__(self, variants: pd.DataFrame, panel: LDPanel, n_reference: float | None) -> None:
        self.panel, self.n_reference = panel, n_reference
        self.block = variants["block"].to_numpy()
        self.starts = np.flatnonzero(np.diff(self.block, prepend=-1))
        self.blocks = self.block[self.starts]
        self._index = index = variants["panel_index"].to_numpy()
        self._z, self._n = np.full((2, panel.edges[-1]), np.nan)
        self._unknown = np.zeros(len(self._z), bool)
        self._z[index], self._n[index] = variants["z"], variants["n"]
        self._unknown[index] = variants["strand_unknown"]
        self._places = _places(panel)
        self._found = Findings.empty(len(index))

    def check(
        self, blocks: Indices, background: Floats, flips_are_common: bool, n_jobs: int | None
    ) -> Findings:
        """Check these blocks, and return the latest findings of all."""
        panel, index = self.panel, self._index
        results = run_blocks(
            check_block,
            self.tasks(blocks, background, flips_are_common),
            n_jobs=n_jobs,
            description="Checking z against LD",
            total=len(blocks),
            variants_on_disk=panel.source.on_disk(len(index)),
        )
        spans = np.searchsorted(self.block, np.column_stack([blocks, blocks + 1]))
        found = self._found
        for result, first, (a, b) in zip(results, panel.edges[blocks], spans, strict=True):
            places = index[a:b] - first
            for everywhere, own in zip(found, result, strict=True):
                everywhere[..., a:b] = own.take(places, axis=-1)
        low = self._places[panel.margins[self.blocks, 0]]
        high = self._places[panel.margins[self.blocks + 1, 1] - 1]
        exposure = distant_exposure(self._places[index], found.gains, self.starts, low, high)
        exposure += found.exposure
        return found._replace(exposure=exposure)

    def tasks(
        self, blocks: Indices, background: Floats, flips_are_common: bool
    ) -> Iterator[BlockTask]:
        """The tasks of these blocks. ``background`` has an entry for each block of the panel."""
        panel = self.panel
        known_z = np.where(self._unknown, np.nan, self._z)
        n_strong = np.concatenate([[0], np.cumsum(np.abs(known_z) > STRONG)])

        def margin(start: int, stop: int, low: int, high: int) -> Margin | None:
            if n_strong[start] == n_strong[stop]:
                return None
            return Margin(known_z[start:stop], panel.source.window(np.arange(low, high)))

        for block in blocks.tolist():
            first, stop = panel.edges[block : block + 2]
            (low, inside), (outside, high) = panel.margins[block : block + 2]
            before = margin(low, first, low, min(inside, stop))
            after = margin(stop, high, max(outside, first), high)
            yield BlockTask(
                PanelBlock.of(panel, block, self.n_reference),
                self._z[first:stop],
                self._n[first:stop],
                self._unknown[first:stop],
                before,
                after,
                self._places[first if before is None else low : stop if after is None else high],
                float(background[block]),
                flips_are_common,
            )


def _places(panel: LDPanel) -> Floats:
    """Increasing positions, with chromosomes far apart. Without any, it is the blocks that are."""
    positions = panel.variants["pos"]
    if positions.hasnans:
        steps, starts = np.full(len(positions), _USUAL_STEP), panel.edges
    else:
        steps = np.diff(positions.to_numpy(float), prepend=0).clip(0)
        starts = chromosome_edges(panel.variants)
    steps[starts[:-1]] = _FAR_APART
    return np.cumsum(steps)
