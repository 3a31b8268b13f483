"""Time TauCOR beside the published computation, and every gene of a genome."""

import argparse
import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from populations import real_population, tiled_genome, tiled_trait
from scipy.optimize import minimize_scalar
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from timing import CLI, RSCRIPT, best_time, row, run_command, run_r, timing_table

import sklearn_gwas as sg
from sklearn_gwas.genes.background import taucor
from sklearn_gwas.genes.statistics import gene_log_p
from sklearn_gwas.io.writing import write_table

N = 400_000
SIZE, GENE = 4_200, np.arange(2_000, 2_200)
SKAT = """
args <- commandArgs(TRUE); n <- as.integer(args[2])
table <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), n)
null <- SKAT::SKAT_Null_Model(table[, 1] ~ 1)
for (method in c("davies", "SKATO")) {
    test <- function() SKAT::SKAT(table[, -1], null, method = method)
    cat(min(replicate(3, system.time(test())[["elapsed"]])), test()$p.value, "")
}
"""


def published_taucor(z, ld, gene):
    """The authors' computation, with LAPACK's fastest eigendecomposition."""
    flanks = np.delete(np.arange(len(z)), gene)
    values, vectors = np.linalg.eigh(ld[np.ix_(flanks, flanks)])
    d, y = values[values > 1e-8], (z[flanks] @ vectors)[values > 1e-8]

    def deviance(tau):
        return (np.log(tau * d**2 + d) + y**2 / (tau * d**2 + d)).sum()

    tau = minimize_scalar(deviance, bounds=(0, N / len(d))).x
    cross = ld[np.ix_(gene, flanks)]
    return tau, ld[np.ix_(gene, gene)] + tau * cross @ cross.T


def one_gene():
    population, rng = real_population(SIZE), np.random.default_rng(0)
    panel, rows = population.panel(500, random_state=0), np.arange(SIZE)
    effects = rng.normal(0, 0.5, SIZE) * ~np.isin(rows, GENE)
    factor = panel.window(rows).factor(np.float64)
    ld, in_sample = factor @ factor.T, factor @ (effects @ factor + rng.normal(size=500))
    start = time.perf_counter()
    tau, _ = published_taucor(in_sample, ld, GENE)
    peer = time.perf_counter() - start
    ours, _ = taucor(in_sample, ld, GENE, N, n_reference=math.inf)
    print(f"τ is {ours:.5f}, and {tau:.5f} by the eigendecomposition.", file=sys.stderr)

    z, exact = population.z_scores(effects, rng), population.panel(blocks=SIZE).ld(rows)
    data = sg.SummaryData(population.sumstats(z, N), panel)
    first, last = panel.variants["pos"][GENE[[0, -1]]]
    genes = pd.DataFrame({"gene": ["g"], "chrom": "22", "start": first, "end": last})
    pipe = make_pipeline(sg.GeneRegions(genes, 10**8), sg.TauCOR())
    cases = {
        "from 500 genomes": lambda: pipe.fit_transform(data).gene("g"),
        "from their matrix, as published": lambda: taucor(
            in_sample, ld, GENE, N, n_reference=math.inf
        ),
        "from a matrix of full rank": lambda: taucor(z, exact, GENE, N),
    }
    for name, work in cases.items():
        label = f"TauCOR, 4,000 flanking variants, {name}"
        yield row(label, best_time(work), None, "published computation", peer, "40×")


def beside_skat(n_people=2_000):
    """Both start from genotypes and a trait, since the SKAT package takes no z-scores."""
    rng = np.random.default_rng(0)
    for size in (50, 200):
        calls = real_population(size).genotypes(n_people, 0).astype(float)
        trait = rng.normal(0, 0.04, size) @ calls + rng.standard_normal(n_people)

        def ours(test, calls=calls, trait=trait):
            matrix = np.corrcoef(np.vstack([trait, calls]))
            z, se = np.sqrt(n_people) * matrix[0, 1:], 1 / calls.std(axis=1)
            return gene_log_p(z, matrix[1:, 1:], test, eaf=calls.mean(axis=1) / 2, se=se)

        peers = [(None, math.nan)] * 2
        if RSCRIPT:
            with tempfile.TemporaryDirectory() as folder:
                script, table = Path(folder, "skat.R"), Path(folder, "table")
                script.write_text(SKAT)
                np.vstack([trait, calls]).tofile(table)
                peers = np.reshape(run_r(script, table, n_people), (2, 2))
        for test, (peer, pvalue) in zip(("skat", "skat_o"), peers, strict=True):
            print(
                f"{test}: p is {np.exp(ours(test)):.3g}, and {pvalue:.3g} by SKAT.", file=sys.stderr
            )
            work = f"`{test}` on {size} variants in {n_people:,} people, with their z and LD"
            yield row(work, best_time(lambda t=test: ours(t)), None, "SKAT", peer)


def genome(n_variants):
    """A gene for every 60 variants, of a median length of 27 kb, and a polygenic trait."""
    prefix, population = tiled_genome(n_variants)
    sumstats, genes = Path(f"{prefix}-polygenic.tsv.gz"), Path(f"{prefix}-genes.tsv")
    if not (sumstats.exists() and genes.exists()):
        table = tiled_trait(population, n_variants, 0, causal_share=0.05, effect_sd=1.5)
        rng = np.random.default_rng(0)
        starts = table.sample(n_variants // 60, random_state=rng).sort_index()
        lengths = rng.lognormal(np.log(27_000), 1.35, len(starts)).clip(max=2.3e6).astype(int)
        listed = starts.assign(gene=starts.index, start=starts["pos"], end=starts["pos"] + lengths)
        write_table(table, sumstats)
        write_table(listed[["gene", "chrom", "start", "end"]], genes)
    with tempfile.TemporaryDirectory() as folder:
        command = [CLI, "genes", sumstats, "--ld", f"{prefix}.bed", "--genes", genes, "-o", folder]
        seconds, peak = run_command(*command, "--test", "acat_o", "--jobs", 2, cores=2)
    work = (
        f"sklearn-gwas genes, ACAT-O before and after TauCOR, {n_variants // 60:,} genes, "
        f"{n_variants:,} variants, 500 genomes, two cores"
    )
    return row(work, seconds, peak, target="360 s, 2.5 GB")


def measure(n_variants=1_200_000):
    with threadpool_limits(1):
        yield from one_gene()
        yield from beside_skat()
    yield genome(n_variants)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-variants", type=int, default=1_200_000)
    print(timing_table(list(measure(parser.parse_args().n_variants))))
