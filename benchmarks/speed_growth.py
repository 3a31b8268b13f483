"""Time CIT-Lasso at ten times the usual size, in each direction."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from populations import real_population, tiled_genome
from speed_select import select, trait_file
from timing import CLI, WORK, row, run_command, timing_table

from sklearn_gwas.datasets.population import Population
from sklearn_gwas.io.genotypes import write_plink
from sklearn_gwas.io.writing import write_table

LIMIT = "8 GB"


def study_files(folder, population, n_genomes, block_size=None):
    """The arguments of ``select`` for a sparse trait, with blocks of a fixed size if given."""
    rng, variants = np.random.default_rng(0), population.variants
    effects = rng.normal(0, 6, len(variants)) * (rng.random(len(variants)) < 0.003)
    trait, blocks = folder / "trait.tsv.gz", folder / "blocks.txt"
    write_table(population.sumstats(population.z_scores(effects, rng), 400_000), trait)
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(n_genomes)]})
    bed = write_plink(folder / "panel", variants, people, population.genotypes(n_genomes, rng))
    if block_size is None:
        return [trait], bed
    starts = [*variants["pos"][::block_size], variants["pos"].max() + 1]
    blocks.write_text("".join(f"22\t{a}\t{b}\n" for a, b in pairwise(starts)))
    return [trait], bed, "--blocks", blocks


def one_huge_group(size=4_000):
    """The middle half of the variants are near-copies of one haplotype."""
    real, rng = real_population(size), np.random.default_rng(0)
    founders, middle = real.founders.copy(), slice(size // 4, 3 * size // 4)
    common = founders[np.abs(real.variants["eaf"] - 0.5).argmin()]
    founders[middle] = np.where(rng.random(founders[middle].shape) < 0.85, common, founders[middle])
    return Population(founders, real.variants, tract_cm=100)


def ten_genomes(folder, copies=10):
    """The usual genome and its trait, ten times along each chromosome."""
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
    return [trait], folder / "ten.bed"


def measure():
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        folder, real = Path(name), real_population()
        usual = study_files(folder, real, 500)
        yield row("`select`, 15,938 variants, 500 genomes", *select(*usual))
        yield row("With 20 knockoffs", *select(*usual, "--n-knockoffs", 20), target=LIMIT)
        run_command(CLI, "panel", usual[1], "-o", folder / "saved")
        traits = [folder / f"{k}.tsv.gz" for k in range(100)]
        for trait in traits:
            trait.hardlink_to(usual[0][0])
        cost = select(traits, folder / "saved", cores=2)
        yield row("With 100 traits, from a saved panel, on two cores", *cost, target=LIMIT)
        cost = select(*study_files(folder, real, 500, 4_000))
        yield row("In blocks of 4,000", *cost, target=LIMIT)
        cost = select(*study_files(folder, real_population(4_000), 50_000))
        yield row("4,000 variants in 50,000 genomes", *cost, target=LIMIT)
        cost = select(*study_files(folder, one_huge_group(), 500, 4_000))
        yield row("One block of 4,000 with a group of 2,000", *cost, target=LIMIT)
        cost = select(*ten_genomes(folder), cores=2)
        yield row("6.5 million variants in automatic blocks, on two cores", *cost, target=LIMIT)


if __name__ == "__main__":
    print(timing_table(measure()))
