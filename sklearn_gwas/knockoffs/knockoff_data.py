"""The sampler's output: z with its knockoffs, drawn block by block when they are needed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.normals import balanced, standard_normal
from sklearn_gwas.core.runner import random_stream, run_blocks
from sklearn_gwas.data.cohorts import noise_weights
from sklearn_gwas.data.source import fingerprint
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.data.working import WorkingBlock
from sklearn_gwas.knockoffs.construction import Construction, Recipe
from sklearn_gwas.knockoffs.factors import Factors

# What each of a block's random streams is for.
KNOCKOFF_STREAM, COHORT_STREAM, MODEL_STREAM, LABEL_STREAM = range(4)


@dataclass(frozen=True)
class KnockoffTask:
    """One block's share of the work. It pickles as the panel's path and the block's z."""

    working: WorkingBlock
    construction: Construction
    seed: int
    n_draws: int
    cohorts: Indices
    n_folds: int

    def sample(self) -> tuple[Factors, Floats]:
        """The factors, and z with its knockoffs, of shape (draws, M + 1, p)."""
        factors, working = self.construction.load(), self.working
        z = working.z(factors.root.ld_rows)
        if len(self.cohorts) == self.n_folds:
            return factors, self._draw(factors, z)
        # A search comes back to the same cohorts for every candidate.
        key = fingerprint(z, working.places, self.cohorts, self.construction.recipe)
        kind = ("draws", key, self.seed, self.n_draws, self.n_folds, working.source.n_genomes)
        return factors, working.source.cache.load(kind, lambda: {"z": self._draw(factors, z)})["z"]

    def _draw(self, factors: Factors, z: Floats) -> Floats:
        noise = balanced(self._noise(max(self.n_draws - 1, 1)), self.n_draws)
        return factors.sample(z, self.working.places, noise, self.working.signs)

    def _noise(self, count: int) -> Floats:
        """White noise. A draw's part of the stream does not depend on the number of draws."""
        block = self.working.source
        shape = count, self.construction.recipe.n_knockoffs + 2, block.size
        noise = standard_normal(random_stream(self.seed, block.index, KNOCKOFF_STREAM), shape)
        if len(self.cohorts) < self.n_folds:
            noise *= np.float32(np.sqrt(len(self.cohorts) / self.n_folds))
            for k, weight in enumerate(noise_weights(self.cohorts, self.n_folds)):
                rng = random_stream(self.seed, block.index, COHORT_STREAM, k)
                noise += weight * standard_normal(rng, shape)
        return noise


@dataclass(frozen=True, repr=False, eq=False)
class KnockoffData:
    """Summary data with knockoffs. Its rows are pseudo-cohorts, as those of ``data`` are.

    Attributes
    ----------
    data : SummaryData
    n_draws : int
    """

    data: SummaryData
    recipe: Recipe
    n_draws: int
    seed: int
    n_jobs: int | None

    @property
    def n_knockoffs(self) -> int:
        """M."""
        return self.recipe.n_knockoffs

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of pseudo-cohorts and variants."""
        return self.data.shape

    @property
    def z(self) -> Floats:
        """The originals, then their copies, with unit noise: shape (n_draws, M + 1, p).

        Variants that were set aside have NaN. This holds the whole genome in memory at once.
        """
        z = np.full((self.n_draws, self.n_knockoffs + 1, self.shape[1]), np.nan)
        for rows, values in self.map(_z_in_place, "Sampling knockoffs"):
            z[..., rows] = values
        return z

    @property
    def groups(self) -> Indices:
        """Each variant's group, numbered through the genome from 0."""
        return self.number_groups(self.map(_block_groups, "Grouping variants"))

    def number_groups(self, blocks: Iterable[tuple[int, Indices]]) -> Indices:
        """Join the labels that each block of the panel gives its variants."""
        edges = self.data.panel.edges
        labels = np.arange(edges[-1])
        for block, groups in blocks:
            labels[edges[block] : edges[block + 1]] = edges[block] + groups
        return pd.factorize(labels[self.data.variants["panel_index"].to_numpy()])[0]

    def tasks(self) -> Iterator[KnockoffTask]:
        """One task for each block with a usable variant."""
        data = self.data
        for working in data.working_blocks():
            construction = Construction.of(data.panel, working.source, self.recipe)
            yield KnockoffTask(
                working, construction, self.seed, self.n_draws, data.cohorts, data.n_folds
            )

    def map[Result](
        self,
        work: Callable[..., Result],
        description: str,
        n_jobs: int | None = None,
        extra: Callable[[Indices], Any] | None = None,
    ) -> Iterator[Result]:
        """``work(task)`` for each block, or ``work(task, extra(rows))``."""
        tasks = ((t,) if extra is None else (t, extra(t.working.rows)) for t in self.tasks())
        return run_blocks(
            partial(_call, work),
            tasks,
            n_jobs=self.n_jobs if n_jobs is None else n_jobs,
            description=description,
            total=len(self.data.block_edges) - 1,
            variants_on_disk=self.data.panel.source.on_disk(self.shape[1]),
        )

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> Self:
        return replace(self, data=self.data[key])

    def __array__(self, *arguments: Any, **options: Any) -> Floats:
        return self.data.__array__()

    def __repr__(self) -> str:
        return f"KnockoffData({self.n_draws} draws of {self.n_knockoffs} knockoffs, {self.data!r})"


def _call[Result](work: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return work(*arguments)


def _z_in_place(task: KnockoffTask) -> tuple[Indices, Floats]:
    return task.working.rows, task.sample()[1][..., task.working.places]


def _block_groups(task: KnockoffTask) -> tuple[int, Indices]:
    return task.working.source.index, task.construction.groups()
