"""Genes with their surroundings: what passes between the steps of a gene pipeline."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.genes.batch import Adjustment, Batch
from sklearn_gwas.genes.region import Region
from sklearn_gwas.genes.symmetric import Symmetric

_MOST_GENES = 100
_MOST_GENOMES_IN_FACTOR = 5_000
# Variants in one batch, and in one window: for a matrix, then for a factor of genotypes.
_BATCH_SIZES, _WINDOW_SIZES = (2_500, 12_000), (20_000, 50_000)


def uses_factor(data: SummaryData) -> bool:
    """Whether the panel's genotypes are at hand, and fewer numbers than their correlations."""
    factor = data.panel.window(np.arange(1)).factor()
    return factor is not None and factor.shape[1] <= _MOST_GENOMES_IN_FACTOR


def largest_window(data: SummaryData) -> int:
    """The most variants in a gene and its flanks."""
    return _WINDOW_SIZES[uses_factor(data)]


@dataclass(frozen=True, eq=False, repr=False)
class GeneSurroundings:
    """Genes with their flanks, and the conditioning so far. No LD is read until it is needed.

    Attributes
    ----------
    data : SummaryData
    genes : DataFrame
        One row a gene: its coordinates, its numbers of variants, and what each step found.
    """

    data: SummaryData
    genes: pd.DataFrame
    rows: Indices  # the rows of data.variants that take part; ``spans`` and ``sets`` index these
    spans: Indices
    sets: Mapping[str, Mask]
    use_factor: bool
    steps: tuple[list[Adjustment | None], ...] = ()

    def __len__(self) -> int:
        return len(self.genes)

    def __repr__(self) -> str:
        return f"GeneSurroundings({len(self):,} genes, {len(self.steps)} conditioning steps)"

    def gene(self, name: str | int) -> Bunch:
        """One gene, by name or row, as the conditioning so far leaves it.

        Returns
        -------
        Bunch
            The gene's ``variants``, their ``z`` for the effect alleles, and its ``covariance``
            when the gene has no effect.
        """
        is_name = isinstance(name, str)
        found = np.flatnonzero((self.genes["gene"] if is_name else self.genes.index) == name)
        if len(found) != 1:
            raise InputError(f"{len(found)} genes answer to {name!r}. Give a row of genes.")
        if self.spans[found[0], 1] == self.spans[found[0], 2]:
            raise InputError(f"The gene {name!r} has no variant that can be tested.")
        [region] = self._batch(found, self.spans[found], lambda region: region).run()
        variants = self.data.variants
        return Bunch(
            variants=variants[variants["panel_index"].isin(region.keys[region.gene])],
            z=region.z[region.gene],
            covariance=region.covariance(region.gene).matrix,
        )

    def conditioned(self, step: list[Adjustment | None], **columns: Any) -> Self:
        """A copy with one more adjustment of each gene."""
        return replace(self, genes=self.genes.assign(**columns), steps=(*self.steps, step))

    def map(
        self, work: Callable[[Region], Any], n_jobs: int | None, description: str, flanks: bool
    ) -> list[Any]:
        """``work`` of each gene's region; None for a gene without variants."""
        spans = self.spans if flanks else self.spans[:, [1, 1, 2, 2]]
        groups = list(self._neighbours(spans))
        batches = (self._batch(group, spans[group], work) for group in groups)
        done = run_blocks(
            Batch.run,
            batches,
            n_jobs=n_jobs,
            description=description,
            total=len(groups),
            variants_on_disk=self.data.panel.source.on_disk(len(self.rows)),
        )
        results: list[Any] = [None] * len(self)
        for group, values in zip(groups, done, strict=True):
            for index, value in zip(group, values, strict=True):
                results[index] = value
        return results

    def _neighbours(self, spans: Indices) -> Iterator[Indices]:
        """Groups of genes whose windows overlap or nearly so, and together fit in memory."""
        filled = np.flatnonzero(spans[:, 2] > spans[:, 1])
        order = filled[np.argsort(spans[filled, 0], kind="stable")]
        usual, most = _BATCH_SIZES[self.use_factor], _WINDOW_SIZES[self.use_factor]
        first = start = stop = 0
        for at, (low, high) in enumerate(spans[order][:, [0, 3]].tolist()):
            room = min(max(usual, 1.3 * (high - low)), most)
            if at and (at - first >= _MOST_GENES or low > stop + 200 or high - start > room):
                yield order[first:at]
                first = at
            start, stop = (low, high) if at == first else (start, max(stop, high))
        if len(order):
            yield order[first:]

    def _batch(self, genes: Indices, spans: Indices, work: Callable[[Region], Any]) -> Batch:
        data, span = self.data, slice(spans.min(), spans.max())
        rows, (keys, blocks, facts) = self.rows[span], self._columns
        none = np.empty(0, int)
        whole = Region(
            data.adjusted_z[rows],
            Symmetric(np.empty((0, 0))),
            none,
            none,
            keys[span],
            blocks[span],
            facts[span],
            data.n,
            data.n_reference,
            is_closed=len(data.panel.blocks) == 1 and len(rows) == len(data.panel.variants),
            sets={name: members[span] for name, members in self.sets.items()},
        )
        adjustments = [tuple(filter(None, (step[i] for step in self.steps))) for i in genes]
        window = data.panel.window(whole.keys)
        return Batch(whole, window, self.use_factor, spans - span.start, adjustments, work)

    @cached_property
    def _columns(self) -> tuple[Indices, Indices, Floats]:
        variants, panel = self.data.variants, self.data.panel.variants
        keys = variants["panel_index"].to_numpy()[self.rows]
        eaf, se = (_numbers(variants, name)[self.rows] for name in ("eaf", "se"))
        eaf = np.where((eaf > 0) & (eaf < 1), eaf, _numbers(panel, "eaf")[keys])
        facts = np.column_stack([eaf, se, _numbers(panel, "pos")[keys]])
        return keys, variants["block"].to_numpy()[self.rows], facts


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    if name not in table:
        return np.full(len(table), np.nan)
    return table[name].to_numpy(float, na_value=np.nan)


def check_surroundings(X: Any, step: object) -> GeneSurroundings:
    """Refuse anything but the output of `GeneRegions` or of a conditioning step."""
    if isinstance(X, GeneSurroundings):
        return X
    name = type(step).__name__
    late = " GeneTest comes last." if isinstance(X, pd.DataFrame) else ""
    raise InputError(
        f"{name} takes gene regions, not a {type(X).__name__}. Put GeneRegions(genes) before it, "
        f"as in make_pipeline(GeneRegions(genes), {name}()).fit(data).{late}"
    )
