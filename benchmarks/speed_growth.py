"""Time CIT-Lasso at ten times the usual size, in each direction."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from populations import real_population, tiled_genome
from speed_select import select, trait_file, under_many_names
from timing import CLI, WORK, row, run_command, timing_table

from sklearn_gwas.datasets.population import Population
from sklearn_gwas.io.genotypes import write_plink
from sklearn_gwas.io.writing import write_table

LIMIT = "8 GB"


def fixed_blocks(variants, path, size=4_000):
    """A file of blocks with so many variants each."""
    with path.open("w") as file:
        for chrom, positions in variants.groupby("chrom")["pos"]:
            starts = [*np.sort(positions)[::size], positions.max() + 1]
            file.writelines(f"{chrom}\t{a}\t{b}\n" for a, b in pairwise(starts))
    return path


def study_files(folder, population, n_genomes, fixed=False):
    """The arguments of ``select`` for a sparse trait, in automatic or ``fixed`` blocks."""
    rng, variants = np.random.default_rng(0), population.variants
    effects = rng.normal(0, 6, len(variants)) * (rng.random(len(variants)) < 0.003)
    trait = folder / "trait.tsv.gz"
    write_table(population.sumstats(population.z_scores(effects, rng), 400_000), trait)
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(n_genomes)]})
    bed = write_plink(folder / "panel", variants, people, population.genotypes(n_genomes, rng))
    blocks = ("--blocks", fixed_blocks(variants, folder / "blocks.txt")) if fixed else ()
    return [trait], bed, *blocks


def one_huge_group(size=4_000):
    """The middle half of the variants are near-copies of one haplotype."""
    real, rng = real_population(size), np.random.default_rng(0)
    founders, middle = real.founders.copy(), slice(size // 4, 3 * size // 4)
    common = founders[np.abs(real.variants["eaf"] - 0.5).argmin()]
    founders[middle] = np.where(rng.random(founders[middle].shape) < 0.85, common, founders[middle])
    return Population(founders, real.variants, tract_cm=100)


def ten_genomes(folder, copies=10):
    """The usual genome and its trait, ten times along each chromosome, and blocks of 4,000."""
    prefix, trait = tiled_genome()[0], folder / "ten.tsv.gz"
    calls = prefix.with_suffix(".bed").read_bytes()
    (folder / "ten.bed").write_bytes(calls + calls[3:] * (copies - 1))
    (folder / "ten.fam").write_bytes(prefix.with_suffix(".fam").read_bytes())
    table = pd.read_csv(trait_file(650_000, 0), sep="\t")
    table = pd.concat(
        table.assign(variant_id=table["variant_id"] + f"_{k}", pos=table["pos"] + k * 10**8)
        for k in range(copies)
    )
    write_table(table, trait)
    bim = table.assign(cm=0)[["chrom", "variant_id", "cm", "pos", "effect_allele", "other_allele"]]
    bim.to_csv(folder / "ten.bim", sep="\t", header=False, index=False)
    return [trait], folder / "ten.bed", "--blocks", fixed_blocks(table, folder / "ten.txt")


def measure():
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder, real = Path(name), real_population()
        yield row(
            "`select`, 15,938 variants, 500 genomes", *select(*study_files(folder, real, 500))
        )
        cost = select(*study_files(folder, real, 50_000))
        yield row("With 50,000 genomes", *cost, target=LIMIT)
        cost = select(*study_files(folder, real, 500, fixed=True))
        yield row("In blocks of 4,000", *cost, target=LIMIT)
        cost = select(*study_files(folder, one_huge_group(), 500, fixed=True))
        yield row("One block of 4,000 with a group of 2,000", *cost, target=LIMIT)

        genotypes = tiled_genome()[0].with_suffix(".bed")
        traits = [trait_file(650_000, seed) for seed in range(5)]
        cost = select(traits[:1], genotypes, "--n-knockoffs", 20, cores=2)
        yield row(
            "650,000 variants with 20 knockoffs, from genotypes, two cores", *cost, target=LIMIT
        )
        run_command(CLI, "panel", genotypes, "-o", folder / "saved", cores=2)
        cost = select(under_many_names(traits, folder, 100), folder / "saved", cores=2)
        yield row(
            "100 traits of 650,000 variants, from a saved panel, two cores", *cost, target=LIMIT
        )

        ten = ten_genomes(folder)
        one, peak = select(*ten[:2])
        yield row(
            "6.5 million variants, from genotypes, in automatic blocks", one, peak, target=LIMIT
        )
        yield row("The same on two cores", *select(*ten[:2], cores=2), "one core", one, LIMIT)
        yield row("The same in blocks of 4,000, on two cores", *select(*ten, cores=2), target=LIMIT)


if __name__ == "__main__":
    print(timing_table(measure()))
