"""The TauCOR paper's simulation: ten causal variants, all in the gene or all in its flanks."""

import math
from dataclasses import replace

import numpy as np

from sklearn_gwas import COJO, FineMapCOR, PolygenePruning, TauCOR
from sklearn_gwas.datasets.gene_regions import make_gene_region
from sklearn_gwas.genes.statistics import TESTS

NAMES = ["burden", "skat", "pca"]
SIGNIFICANT, STRONGEST = math.log(2.5e-6), math.log(1e-30)
PAPER_VARIANTS = 6_500
STEPS = [TauCOR(), COJO(), PolygenePruning(), FineMapCOR()]


def log_p_values(region):
    if not len(region.gene):
        return np.zeros(len(NAMES))
    gene = region.tested(region.gene)
    return np.array([TESTS[name](gene) for name in NAMES])


def count_runs(window, n_genomes, heritability, n_draws, rng):
    """Runs that were significant at first, then after each step: by (in gene, row, test)."""
    region = window.region(n_genomes, rng)
    counts = np.zeros((2, 1 + len(STEPS), len(NAMES)))
    for rho, draws in (0, 3 * n_draws), (1, n_draws):
        drawn = make_gene_region(
            window.ld,
            window.gene,
            rho=rho,
            heritability=heritability,
            people_per_variant=0.05 * PAPER_VARIANTS / len(window.keys),
            n_draws=draws,
            random_state=rng,
        )
        for z in drawn.z:
            run = replace(region, z=z, shared={})
            before = log_p_values(run)
            chosen = (before < SIGNIFICANT) & (before > STRONGEST)
            if chosen.any():
                after = [log_p_values(step.learner()(run)(run)) < SIGNIFICANT for step in STEPS]
                counts[rho] += chosen & np.array([chosen, *after])
    return counts
