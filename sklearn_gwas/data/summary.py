"""One trait's summary statistics, matched to an LD panel and checked against it."""

import copy
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, NoReturn, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices, Mask
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.arrays import (
    Annotations,
    align_annotations,
    panel_and_match,
    unchanged_match,
)
from sklearn_gwas.data.check.mending import Action
from sklearn_gwas.data.check.refusal import refuse_inexact
from sklearn_gwas.data.check.study import check_study
from sklearn_gwas.data.cohorts import block_noise, noise_weights, pick_cohorts
from sklearn_gwas.data.locus import Locus
from sklearn_gwas.data.matching import Match, match_variants
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.populations import check_population, population_notes
from sklearn_gwas.data.regions import in_regions
from sklearn_gwas.data.report import make_report
from sklearn_gwas.data.scan import marginal_scan
from sklearn_gwas.data.working import PanelBlock, WorkingBlock, finite_size


def _check_reference(n_reference: Any) -> float | None:
    if n_reference is None:
        return None
    check_number(n_reference, "n_reference", 3, math.inf, "[]")
    return n_reference


class SummaryData:
    """One trait, matched to an LD panel and checked against it. It never changes.

    Its rows are ``n_folds`` pseudo-cohorts that add up to the study, and ``data[rows]`` is the
    summary data of some of them, so scikit-learn's splitters work on it.

    Parameters
    ----------
    sumstats : DataFrame
        As :func:`read_sumstats` gives it.
    panel : LDPanel
    annotations : DataFrame, optional
        Numbers for each ``variant_id``, or the result of :func:`read_annotations`.
    n_folds : int
        The number of pseudo-cohorts.
    n_reference : "panel", float or None
        The number of genomes behind the LD, by default as the panel says. None says that the LD is
        exact or in-sample. ``math.inf`` takes z and LD as they are, with no check or correction,
        which gives the methods as published.
    exclude : str or list of str, optional
        Regions such as ``"6:25000000-34000000"``. Their variants are never selected, and their
        strong signals are removed from the variants nearby.
    chain : path, optional
        A UCSC chain file from the build of ``sumstats`` to that of the panel.
    n_jobs : int, optional
        Cores for the check.
    **filters
        ``min_info``, ``min_copies`` and ``max_frequency_gap``, which say what matching drops.

    Attributes
    ----------
    n : float
        The median sample size.
    report : Report
        What was kept, swapped, dropped and mended, and whether the panel fits.
    annotations : DataFrame or None
        One row a variant.
    """

    def __init__(
        self,
        sumstats: pd.DataFrame,
        panel: LDPanel,
        *,
        annotations: Annotations = None,
        n_folds: int = 20,
        n_reference: float | Literal["panel"] | None = "panel",
        exclude: str | Iterable[str] = (),
        chain: FilePath | None = None,
        n_jobs: int | None = None,
        **filters: float,
    ) -> None:
        if not isinstance(panel, LDPanel):
            raise InputError(
                "panel must be an LDPanel, such as LDPanel.from_genotypes(path); got "
                f"{type(panel).__name__}. For an LD matrix in memory, use SummaryData.from_arrays."
            )
        if n_reference == "panel":
            n_reference = None if panel.in_sample else panel.n_samples
        size = _check_reference(n_reference)
        genomes = finite_size(size)
        match = match_variants(
            sumstats, panel.variants, n_reference=genomes, chain=chain, **filters
        )
        kept = match.variants
        judge = population_notes if size == math.inf else check_population
        notes = judge(panel, kept["panel_index"].to_numpy(), kept.get("eaf"))
        self._check(match, panel, size, annotations, n_folds, exclude, n_jobs, notes)

    @classmethod
    def from_arrays(
        cls,
        z: Any,
        ld: Any,
        n: Any,
        *,
        n_reference: float | None = None,
        variants: pd.DataFrame | None = None,
        annotations: Annotations = None,
        n_folds: int = 20,
        exclude: str | Iterable[str] = (),
    ) -> Self:
        """The same from arrays. Every variant keeps its place.

        Parameters
        ----------
        z : array of shape (p,)
        ld : array of shape (p, p), or a list of diagonal blocks
            Correlations, for the alleles that z is for.
        n : float or array of shape (p,)
        n_reference : float, optional
            The number of genomes behind the LD. None says that it is exact or in-sample, and
            ``math.inf`` takes z and LD as they are.
        variants : DataFrame, optional
            Columns of a sumstats table. Without positions, each block is a locus of its own.
        annotations : DataFrame or array, optional
            One row a variant.
        n_folds, exclude
            As in the constructor.
        """
        size = _check_reference(n_reference)
        panel, match = panel_and_match(z, ld, n, finite_size(size), variants)
        if isinstance(annotations, pd.DataFrame) and len(annotations) == len(match.variants):
            annotations = (
                annotations if "variant_id" in annotations else annotations.reset_index(drop=True)
            )
        data = cls.__new__(cls)
        data._check(match, panel, size, annotations, n_folds, exclude, None, [])
        if size is None:
            for a, b in pairwise(panel.edges):
                refuse_inexact(data.adjusted_z[a:b], panel.window(np.arange(a, b)).matrix())
        return data

    @classmethod
    def from_genotypes(
        cls,
        genotypes: Any,
        y: Any,
        *,
        covariates: Any = None,
        annotations: Annotations = None,
        n_folds: int = 20,
        n_jobs: int | None = None,
    ) -> Self:
        """A marginal scan, with in-sample LD.

        Parameters
        ----------
        genotypes : path or array of shape (n, p)
        y : array of shape (n,)
            NaN where unmeasured. A Series is matched to a file's people by its index.
        covariates : array of shape (n, k), optional
            They are regressed out of the trait and the genotypes.
        annotations, n_folds, n_jobs
            As in the constructor.
        """
        panel, table = marginal_scan(genotypes, y, covariates, n_jobs=n_jobs)
        data = cls.__new__(cls)
        data._check(unchanged_match(table), panel, None, annotations, n_folds, (), n_jobs, [])
        return data

    def _check(
        self,
        match: Match,
        panel: LDPanel,
        n_reference: float | None,
        annotations: Annotations,
        n_folds: int,
        exclude: str | Iterable[str],
        n_jobs: int | None,
        notes: list[str],
    ) -> None:
        self.panel, self.n_reference, self.is_region = panel, n_reference, False
        self.n_folds = check_count(n_folds, "n_folds", 2, 1_000)
        self.cohorts = np.arange(n_folds)
        table = match.variants
        table = table.assign(block=np.searchsorted(panel.edges, table["panel_index"], "right") - 1)
        checked, verdict = check_study(
            table, panel, n_reference, in_regions(table, exclude), n_jobs
        )
        self.report = make_report(match, table, checked, verdict, panel, n_reference, notes)
        for message in self.report.warnings:
            warnings.warn(message, DataWarning, stacklevel=3)
        if "beta" in table:
            table = table.assign(beta=table["beta"].where(checked.z == table["z"], -table["beta"]))
        table = table.assign(z=checked.z).drop(columns=["swapped", "strand_unknown"])
        known = checked.action != Action.UNKNOWN_STRAND
        if not known.all():
            table, checked = table[known].reset_index(drop=True), checked.take(known)
        self._variants, self._checked = table, checked
        self._whole: Self | None = None
        if not self.usable.any():
            raise InputError(f"No variant is left to analyse.\n{self.report}")
        self.n = float(table["n"].median())
        self.annotations = align_annotations(annotations, table)

    @property
    def variants(self) -> pd.DataFrame:
        """The variants in genome order, with their ``panel_index`` and ``block``."""
        return self._variants.copy(deep=False)

    @property
    def z(self) -> Floats:
        """z for ``variants.effect_allele``, with flipped signs mended."""
        return self._checked.z

    @property
    def expected_z(self) -> Floats:
        """z as the other variants of the block predict it."""
        return self._checked.expected

    @property
    def adjusted_z(self) -> Floats:
        """z corrected for confounding and unequal sample sizes; NaN where set aside."""
        return self._checked.adjusted

    @property
    def phi(self) -> Floats:
        """The variance φ that the finite panel gives each variant's z."""
        return self._checked.noise

    @property
    def excess_noise(self) -> Floats:
        """The part of φ that the panel's size does not explain."""
        return self._checked.excess

    @property
    def usable(self) -> Mask:
        """False for the variants that were set aside, which no method selects."""
        return self._checked.action < Action.OUTLIER

    @property
    def ld_scores(self) -> Floats:
        """Each variant's sum of r² with the panel's variants in its block."""
        if self._checked.ld_score is not None:
            return self._checked.ld_score
        genomes = None if self.panel.in_sample else self.panel.n_samples
        parts = [
            PanelBlock.of(self.panel, block, genomes).model()[2][places]
            for block, _, places in self._spans()
        ]
        return np.concatenate(parts)

    @property
    def positions(self) -> Indices | None:
        """The positions in the panel's build, or None if it has none."""
        positions = self.panel.variants["pos"]
        return None if positions.hasnans else positions.to_numpy(np.int64)[self._panel_index]

    @property
    def block_edges(self) -> Indices:
        """The first row of each block that has variants, then the number of rows."""
        block = self._variants["block"].to_numpy()
        return np.r_[np.flatnonzero(np.diff(block, prepend=-1)), len(block)]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of pseudo-cohorts and variants."""
        return len(self.cohorts), len(self._variants)

    @property
    def _panel_index(self) -> Indices:
        return self._variants["panel_index"].to_numpy()

    def region(self, region: str) -> Self:
        """One locus, such as ``"22:30000000-31000000"``, by the positions in ``variants``."""
        inside = in_regions(self._variants, region)
        if not inside.any():
            raise InputError(f"No matched variant lies in {region}.")
        part = self.take(inside)
        part.is_region = True
        return part

    def take(self, rows: Indices | Mask | slice) -> Self:
        """The summary data of some variants, in genome order."""
        rows = np.unique(np.arange(self.shape[1])[rows])
        part = copy.copy(self)
        part._variants = self._variants.iloc[rows].reset_index(drop=True)
        part._checked = self._checked.take(rows)
        part._whole = None if self._whole is None else self._whole.take(rows)
        if self.annotations is not None:
            part.annotations = self.annotations.iloc[rows].reset_index(drop=True)
        return part

    def locus(self, rows: Indices | slice) -> Locus:
        """The usable ones among these increasing rows, as a task for a worker."""
        rows = (
            np.arange(*rows.indices(self.shape[1])) if isinstance(rows, slice) else np.asarray(rows)
        )
        rows = rows[self._checked.action[rows] < Action.OUTLIER]
        window = self.panel.window(self._panel_index[rows])
        excess = float(self._checked.excess[rows].max(initial=0))
        return Locus(rows, self.adjusted_z[rows], self.n, self.n_reference, window, excess)

    def covered(self, rows: Indices, core: slice) -> slice:
        """The widest part of ``rows`` around ``rows[core]`` whose LD the panel holds."""
        return self.panel.covered(self._panel_index[rows], core)

    def working_blocks(self) -> Iterator[WorkingBlock]:
        """The usable variants of each block, as tasks for workers."""
        checked = self._checked
        usable, scale = self.usable, np.sqrt(checked.noise)
        signs = np.copysign(1, (self if self._whole is None else self._whole).z)
        arrays = checked.effects / scale, checked.residual / scale, scale, signs
        for block, span, places in self._spans():
            kept = np.flatnonzero(usable[span])
            if len(kept):
                rows = span.start + kept
                source = PanelBlock.of(self.panel, block, self.n_reference)
                yield WorkingBlock(source, rows, places[kept], *(array[rows] for array in arrays))

    def _spans(self) -> Iterator[tuple[int, slice, Indices]]:
        """Each block, its rows here, and their places in the panel's block."""
        block, index = self._variants["block"].to_numpy(), self._panel_index
        for a, b in pairwise(self.block_edges.tolist()):
            yield int(block[a]), slice(a, b), index[a:b] - self.panel.edges[block[a]]

    def __len__(self) -> int:
        return len(self.cohorts)

    def __getitem__(self, key: Any) -> Self:
        cohorts = pick_cohorts(self.cohorts, key)
        whole = self if self._whole is None else self._whole
        if len(cohorts) == self.n_folds:
            return whole
        weights, spans = noise_weights(cohorts, self.n_folds), list(self._spans())
        tasks = [(PanelBlock.of(self.panel, b, self.n_reference), weights) for b, _, _ in spans]
        blocks = zip(run_blocks(block_noise, tasks), spans, strict=True)
        noise = np.concatenate([np.empty(0), *(values[span[2]] for values, span in blocks)])
        share, checked = len(cohorts) / self.n_folds, whole._checked
        root = math.sqrt(share)
        # φ stays that of the study: its errors are in every cohort, and must not be learnt.
        noise *= np.sqrt(checked.noise)
        part = copy.copy(whole)
        part._whole, part.cohorts, part.n = whole, cohorts, share * whole.n
        part._checked = replace(
            checked,
            z=root * checked.z + math.sqrt(self.report.confounding) * noise,
            expected=np.full(len(noise), np.nan),
            adjusted=root * checked.adjusted + noise,
            effects=root * checked.effects,
            residual=root * checked.residual + noise,
            excess=checked.excess + (1 - share) * (checked.noise - checked.excess - 1),
        )
        table = whole._variants.assign(z=part.z, n=share * whole._variants["n"])
        if "se" in table:
            table = table.assign(se=table["se"] / root, beta=part.z * table["se"] / root)
        part._variants = table
        return part

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError(
            "Summary data is no array of people's genotypes, so this step cannot take it. "
            "Its z-scores are data.z."
        )

    def __sklearn_clone__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return f"SummaryData({self.shape[1]:,} variants, n={self.n:,.0f}, {self.panel!r})"
