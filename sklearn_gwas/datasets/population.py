"""A population whose exact LD is known, from which panels and studies are drawn independently."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.checks import check_count
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed
from sklearn_gwas.data.blocks import chromosome_edges
from sklearn_gwas.data.genotype_source import standardise
from sklearn_gwas.data.panel import LDPanel, find_edges
from sklearn_gwas.data.source import LDSource, LDWindow, fingerprint

_BETWEEN_CHROMOSOMES = 50.0  # expected switches, which leaves no LD


@dataclass(frozen=True)
class _MosaicWindow(LDWindow):
    unit: Floats
    switches: Floats

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        unit = self.unit.astype(float)
        ld = unit @ unit.T * np.exp(-np.abs(self.switches[:, None] - self.switches))
        np.fill_diagonal(ld, 1)
        return ld.astype(dtype, copy=False)


class _MosaicSource(LDSource):
    def __init__(self, unit: Floats, switches: Floats) -> None:
        self.unit, self.switches = unit, switches
        self.fingerprint = fingerprint(unit, switches)

    def window(self, indices: Indices) -> LDWindow:
        return _MosaicWindow(self.unit[indices], self.switches[indices])


@dataclass(frozen=True)
class _SampleWindow(LDWindow):
    dosages: Floats

    def factor(self, dtype: DTypeLike = np.float32) -> Floats:
        return standardise(self.dosages)[0].astype(dtype, copy=False)

    def matrix(self, dtype: DTypeLike = np.float32) -> Floats:
        unit = self.factor(np.float32)
        ld = (unit @ unit.T).astype(dtype, copy=False)
        np.fill_diagonal(ld, 1)
        return ld


class _SampleSource(LDSource):
    def __init__(self, dosages: Floats) -> None:
        self._dosages, self.fingerprint = dosages, fingerprint(dosages)

    def window(self, indices: Indices) -> LDWindow:
        return _SampleWindow(self._dosages[indices])


class Population:
    """People whose genomes are mosaics of some founders' genotypes.

    The LD of two variants is the founders', times the chance of no switch between them.

    Parameters
    ----------
    founders : array of shape (n_variants, n_founders)
        Counts of the effect allele. Every variant must vary.
    variants : DataFrame
        ``variant_id, chrom, pos, effect_allele, other_allele`` in genome order, and optionally the
        map position ``cm``; otherwise a megabase counts as a centimorgan.
    tract_cm : float
        The mean length that is copied from one founder.
    """

    def __init__(self, founders: Floats, variants: pd.DataFrame, tract_cm: float = 0.5) -> None:
        self.founders = np.ascontiguousarray(founders, np.int8)
        self.tract_cm = tract_cm
        cm = np.array(variants["cm"] if "cm" in variants else variants["pos"] / 1e6, float)
        columns = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
        self.variants = variants[columns].assign(eaf=self.founders.mean(axis=1) / 2, cm=cm)
        self.variants = self.variants.reset_index(drop=True)
        steps = np.diff(cm, prepend=cm[0]).clip(0) / tract_cm
        steps[chromosome_edges(self.variants)[:-1]] = _BETWEEN_CHROMOSOMES
        self._steps = steps

    @cached_property
    def _source(self) -> _MosaicSource:
        chunks = np.array_split(self.founders, self.founders.size // 2**22 + 1)
        unit = np.concatenate([standardise(chunk)[0].astype(np.float32) for chunk in chunks])
        return _MosaicSource(unit, np.cumsum(self._steps))

    def genotypes(self, n_people: int, random_state: Seed = None) -> Floats:
        """New people: allele counts of shape ``(n_variants, n_people)``."""
        rng = random_stream(resolve_seed(random_state))
        n_founders = self.founders.shape[1]
        copied = np.zeros(check_count(n_people, "n_people"), np.int64)
        out = np.empty((len(self.founders), n_people), np.int8)
        for j, n_switches in enumerate(rng.poisson(self._steps * n_people)):
            if n_switches > 10 * n_people:
                copied = rng.integers(n_founders, size=n_people)
            elif n_switches:
                where, to = rng.random((2, n_switches))
                copied[(where * n_people).astype(int)] = to * n_founders
            self.founders[j].take(copied, out=out[j])
        return out

    def panel(
        self,
        n_genomes: int | None = None,
        *,
        blocks: FilePath | int = "auto",
        block_size: int | None = None,
        random_state: Seed = None,
    ) -> LDPanel:
        """An LD panel of new genomes or, with ``n_genomes=None``, the exact LD.

        ``blocks`` is as in :meth:`LDPanel.from_genotypes`, or a number of variants after which to
        cut, whatever the LD. ``block_size`` is about how many an automatic block has. The
        panel has all of the population's variants, so that results line up with the truth.
        """
        variants = self.variants.drop(columns="cm")
        source: LDSource = self._source
        if n_genomes is not None:
            dosages = self.genotypes(n_genomes, random_state)
            source, variants = _SampleSource(dosages), variants.assign(eaf=dosages.mean(axis=1) / 2)
        if isinstance(blocks, int):
            spans = pairwise(chromosome_edges(variants))
            edges = np.concatenate([*(np.arange(a, b, blocks) for a, b in spans), [len(variants)]])
        else:
            edges = find_edges(variants, source, blocks, None, block_size)
        return LDPanel(source, variants, edges, n_samples=n_genomes)

    def z_scores(self, effects: Floats, random_state: Seed = None, noise: float = 1.0) -> Floats:
        """A large study's z ~ N(Σ·effects, noise·Σ), with ``effects`` on the z scale."""
        rng = random_stream(resolve_seed(random_state))
        unit, stay = self._source.unit, np.exp(-self._steps)
        shocks = rng.standard_normal(unit.shape, np.float32)
        return _mosaic_z(unit, stay, np.asarray(effects, float), shocks, np.sqrt(noise))

    def sumstats(self, z: Floats, n: float) -> pd.DataFrame:
        """These z-scores as a table of summary statistics."""
        return self.variants.drop(columns="cm").assign(z=z, n=float(n))


@kernel
def _mosaic_z(unit: Floats, stay: Floats, effects: Floats, shocks: Floats, sd: float) -> Floats:
    """Σ is a sum over founders of autoregressive kernels, so one pass each way gives z."""
    p, n = unit.shape
    z = np.zeros(p)
    carried = np.zeros(n)
    for j in range(p):
        fresh = sd * np.sqrt(1 - stay[j] ** 2)
        for i in range(n):
            carried[i] = stay[j] * carried[i] + fresh * shocks[j, i] + effects[j] * unit[j, i]
            z[j] += unit[j, i] * carried[i]
    carried = np.zeros(n)
    for j in range(p - 1, -1, -1):
        for i in range(n):
            z[j] += unit[j, i] * carried[i]
            carried[i] = stay[j] * (carried[i] + effects[j] * unit[j, i])
    return z


def make_population(
    n_variants: int = 6_000,
    *,
    n_chromosomes: int = 1,
    spacing_bp: int = 3_000,
    n_founders: int = 300,
    random_state: Seed = None,
) -> Population:
    """A population with haplotype blocks and recombination hotspots, from no outside data.

    Each founder haplotype is an imperfect mosaic of the earlier ones (Li and Stephens' model).

    Parameters
    ----------
    n_variants : int
        All have a minor allele frequency of about 0.02 or more.
    n_chromosomes : int
        The variants are shared equally among them.
    spacing_bp : int
        The mean distance between variants.
    n_founders : int
    random_state : int, optional
    """
    rng = random_stream(resolve_seed(random_state))
    n_sites = 3 * check_count(n_variants, "n_variants") + 100
    gaps = 1 + rng.poisson(rng.exponential(spacing_bp / 3, n_sites))
    hot = rng.random(n_sites) < gaps / 80_000
    cm = np.cumsum(gaps * 2e-7 + hot * rng.exponential(0.07, n_sites))
    n_haplotypes = 2 * n_founders
    # Under the coalescent, a mutation first shows in haplotype k with a chance of about 1/k.
    first_carrier = np.exp(rng.uniform(0, np.log(n_haplotypes / 4), n_sites)).astype(int)
    haplotypes = np.zeros((n_haplotypes, n_sites), np.int8)
    sites = np.arange(n_sites)
    for k in range(1, n_haplotypes):
        switches = np.sort(rng.uniform(0, cm[-1], rng.poisson(400 * cm[-1] / k)))
        templates = rng.integers(k, size=len(switches) + 1)[np.searchsorted(switches, cm)]
        haplotypes[k] = haplotypes[templates, sites] | (first_carrier == k)
    founders = rng.permutation(haplotypes).reshape(2, n_founders, n_sites).sum(axis=0).T
    rarity = np.abs(founders.mean(axis=1) / 2 - 0.5)
    kept = np.sort(np.lexsort((rng.random(n_sites), rarity.clip(0.48)))[:n_variants])
    founders = np.where(rng.random((n_variants, 1)) < 0.5, founders[kept], 2 - founders[kept])
    chrom = np.arange(n_variants) * n_chromosomes // n_variants
    pos = np.cumsum(gaps)[kept]
    pos += 1_000_000 - pos[np.searchsorted(chrom, chrom)]
    alleles = rng.choice(["AG", "GA", "CT", "TC", "AC", "CA", "GT", "TG"], n_variants)
    variants = pd.DataFrame(
        {
            "variant_id": [f"v{j + 1}" for j in range(n_variants)],
            "chrom": (chrom + 1).astype(str),
            "pos": pos,
            "effect_allele": [pair[0] for pair in alleles],
            "other_allele": [pair[1] for pair in alleles],
            "cm": cm[kept],
        }
    )
    return Population(founders, variants)
