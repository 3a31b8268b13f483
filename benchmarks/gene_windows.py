"""Genes with their flanks, cut from a population: the exact LD, and panels of new genomes."""

import math
from dataclasses import replace
from functools import cached_property

import msprime
import numpy as np
import pandas as pd

from sklearn_gwas.data.genotype_source import standardise
from sklearn_gwas.datasets.population import Population
from sklearn_gwas.genes.region import Region
from sklearn_gwas.genes.symmetric import Symmetric

N = 400_000
FLANK = 1_000_000


class Window:
    """The variants ``first`` to ``stop`` of a population, as a gene, and their flanks."""

    def __init__(self, population, edges, first, stop):
        positions = population.variants["pos"].to_numpy()
        ends = positions[[first, stop - 1]] + [-FLANK, FLANK + 1]
        low, high = np.searchsorted(positions, ends)
        self.keys = np.arange(low, high)
        self.population = Population(
            population.founders[low:high], population.variants[low:high], population.tract_cm
        )
        self.gene = np.arange(first, stop) - low
        self.flanks = np.setdiff1d(self.keys - low, self.gene)
        self.blocks = np.searchsorted(edges, self.keys, "right")

    @cached_property
    def ld(self):
        size = len(self.keys)
        return self.population.panel(blocks=size).ld(np.arange(size))

    def region(self, n_genomes, rng):
        """The region without z-scores, in a new panel or, for None, in the exact LD."""
        if n_genomes is None:
            return self._region(Symmetric(self.ld.astype(np.float32)), None)
        unit, _, squares = standardise(self.population.genotypes(n_genomes, rng))
        region = self._region(Symmetric(unit.astype(np.float32), is_factor=True), n_genomes)
        varies = squares > 0
        return replace(
            region, gene=self.gene[varies[self.gene]], flanks=self.flanks[varies[self.flanks]]
        )

    def _region(self, ld, n_reference):
        zeros, variants = np.zeros(len(self.keys)), self.population.variants
        known = np.column_stack([variants["eaf"], zeros + np.nan, variants["pos"]])
        return Region(
            zeros, ld, self.gene, self.flanks, self.keys, self.blocks, known, N, n_reference
        )


class FoundersWindow(Window):
    """As in the TauCOR paper: z is drawn from the very LD that the methods are given."""

    @cached_property
    def _unit(self):
        return standardise(self.population.founders)[0]

    @cached_property
    def ld(self):
        return self._unit @ self._unit.T

    def region(self, n_genomes, rng):
        return self._region(Symmetric(self._unit, is_factor=True), math.inf)


def sequenced_window(rng):
    """The paper's size: a gene of 100 to 500 among 5,500 variants of 503 coalescent genomes."""
    demography, seed = msprime.Demography(), rng.integers(1, 2**31)
    demography.add_population(initial_size=100_000)
    demography.add_population_parameters_change(200, initial_size=10_000)
    trees = msprime.sim_ancestry(
        503, demography=demography, sequence_length=2.2e6, recombination_rate=1e-8, random_seed=seed
    )
    model = msprime.BinaryMutationModel()
    trees = msprime.sim_mutations(trees, 1.25e-8, model=model, random_seed=seed)
    calls = trees.genotype_matrix().reshape(-1, 503, 2).sum(axis=2)
    kept = np.abs(calls.mean(axis=1) / 2 - 0.5) < 0.495
    variants = pd.DataFrame({"pos": trees.sites_position[kept].astype(int) + 1})
    variants = variants.assign(variant_id="", chrom="1", effect_allele="A", other_allele="G")
    size = rng.integers(100, 501)
    first = (kept.sum() - size) // 2
    return FoundersWindow(Population(calls[kept], variants), [0], first, first + size)
