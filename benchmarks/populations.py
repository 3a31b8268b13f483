"""The populations that the benchmarks draw from, and large PLINK files for timing."""

import numpy as np
import pandas as pd
from bed_reader import open_bed
from timing import SHARED, WORK

from sklearn_gwas.datasets.population import Population
from sklearn_gwas.io.genotypes import write_plink


def real_population(n_variants=None, tract_cm=0.5):
    """Mosaics of the 378 European genomes of 1000 Genomes, on chromosome 22."""
    bed = open_bed(SHARED / "data" / "1000G_eur_chr22.bed")
    dosages = bed.read(dtype="float32").T
    dosages = np.where(np.isnan(dosages), np.nanmedian(dosages, axis=1, keepdims=True), dosages)
    variants = pd.DataFrame(
        {
            "variant_id": bed.sid,
            "chrom": bed.chromosome,
            "pos": bed.bp_position.astype(np.int64),
            "effect_allele": bed.allele_1,
            "other_allele": bed.allele_2,
            "cm": bed.cm_position,
        }
    )
    return Population(dosages[:n_variants], variants[:n_variants], tract_cm)


def coalescent_populations(n_variants=16_000, splits=(0,), n_founders=1_000):
    """Populations from msprime, the later ones split from the first so many generations ago.

    An ancestral size of 10,000 grows to 100,000 in the last 200 generations. There is one variant
    in 2.5 kb, with a frequency of at least 0.02, on chromosomes of 2,000 variants.
    """
    path = WORK / f"coalescent-{n_variants}-{'-'.join(map(str, splits))}-{n_founders}.npz"
    if not path.exists():
        parts = [_chromosome(splits, n_founders, k + 1) for k in range(-(-n_variants // 2_000))]
        WORK.mkdir(exist_ok=True)
        np.savez(path, pos=[pos for pos, _ in parts], founders=[calls for _, calls in parts])
    saved = np.load(path)
    variants = pd.DataFrame(
        {
            "variant_id": [f"v{j}" for j in range(n_variants)],
            "chrom": (np.arange(n_variants) // 2_000 + 1).astype(str),
            "pos": saved["pos"].ravel()[:n_variants],
            "effect_allele": "A",
            "other_allele": "G",
        }
    )
    founders = np.concatenate(saved["founders"])[:n_variants]
    return [Population(part, variants, 2.0) for part in np.split(founders, len(splits), axis=1)]


def _chromosome(splits, n_founders, seed):
    import msprime

    demography = msprime.Demography()
    for k, generations in enumerate(splits):
        demography.add_population(name=f"p{k}", initial_size=100_000, initially_active=True)
        demography.add_population_parameters_change(200, population=k, initial_size=10_000)
        if k:
            demography.add_mass_migration(generations, source=k, dest=0, proportion=1)
    demography.sort_events()
    trees = msprime.sim_ancestry(
        {f"p{k}": n_founders for k in range(len(splits))},
        demography=demography,
        sequence_length=5e6,
        recombination_rate=1e-8,
        random_seed=seed,
    )
    trees = msprime.sim_mutations(
        trees, 6e-9, model=msprime.BinaryMutationModel(), random_seed=seed
    )
    calls = np.array([site.genotypes.reshape(-1, 2).sum(axis=1) for site in trees.variants()], "i1")
    frequency = calls.reshape(len(calls), len(splits), -1).mean(axis=2) / 2
    rarity = np.abs(frequency - 0.5)
    common = np.flatnonzero((rarity[:, 0] <= 0.48) & (rarity.max(axis=1) < 0.499))
    kept = np.sort(np.random.default_rng(seed).choice(common, 2_000, replace=False))
    return trees.sites_position[kept].astype(np.int64) + 1, calls[kept]


def tiled_genome(n_variants=650_000, n_genomes=500):
    """A PLINK file set with real LD: new people from the chromosome 22 population, end to end.

    Returns the prefix and the population that each stretch of 15,938 variants comes from.
    """
    population = real_population()
    prefix = WORK / f"genome-{n_variants}-{n_genomes}"
    if not prefix.with_suffix(".bed").exists():
        WORK.mkdir(exist_ok=True)
        copies = range(-(-n_variants // len(population.variants)))
        dosages = np.concatenate([population.genotypes(n_genomes, k) for k in copies])[:n_variants]
        people = pd.DataFrame({"family_id": "0", "person_id": [f"p{i}" for i in range(n_genomes)]})
        write_plink(prefix, tiled_variants(population, n_variants), people, dosages)
    return prefix, population


def tiled_variants(population, n_variants):
    """The variants of ``tiled_genome``, on up to 22 chromosomes."""
    size = len(population.variants)
    copy, row = np.divmod(np.arange(n_variants), size)
    per_chromosome = -(-(copy[-1] + 1) // 22)
    variants = population.variants.iloc[row].reset_index(drop=True).drop(columns="cm")
    return variants.assign(
        variant_id=[f"rs{j + 1}" for j in range(n_variants)],
        chrom=(copy // per_chromosome + 1).astype(str),
        pos=variants["pos"] + 36_000_000 * (copy % per_chromosome),
    )


def tiled_trait(population, n_variants, seed, causal_share=0.002, effect_sd=5.0, kept_share=1.0):
    """The summary statistics of one trait on ``tiled_genome``."""
    rng = np.random.default_rng(seed)
    size = len(population.variants)
    effects = rng.normal(0, effect_sd, (-(-n_variants // size), size))
    effects *= rng.random(effects.shape) < causal_share
    z = np.concatenate([population.z_scores(part, rng) for part in effects])[:n_variants]
    table = tiled_variants(population, n_variants)
    se = 1 / np.sqrt(2 * 400_000 * table["eaf"] * (1 - table["eaf"]))
    table = table.assign(beta=z * se, se=se, n=400_000)
    return table[rng.random(n_variants) < kept_share]
