"""Time SuSiE and SparsePro beside susieR and pysusie, and on a chromosome of 270,000 variants."""

import argparse
import math
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import CLI, RSCRIPT, SHARED, WORK, best_time, row, run_command, run_r, timing_table

import sklearn_gwas as sg
from sklearn_gwas.datasets.population import make_population
from sklearn_gwas.io.genotypes import write_plink
from sklearn_gwas.io.tables import write_table

N = 450_000
GENOTYPES = SHARED / "data" / "1000G_eur_chr22.bed"
HEIGHT = SHARED / "data" / "ukb_height_chr22.fastGWA.gz"
SUSIER = """
args <- commandArgs(TRUE); p <- as.integer(args[3])
z <- readBin(args[1], "double", p); R <- matrix(readBin(args[2], "double", p * p), p)
invisible(loadNamespace("susieR"))
seconds <- system.time(fit <- susieR::susie_rss(z, R, n = as.numeric(args[4])))[["elapsed"]]
cat(seconds, fit$pip)
"""
CHROMOSOME = """
import sys, sklearn_gwas as sg
panel = sg.LDPanel.from_genotypes(sys.argv[1], n_jobs=2)
data = sg.SummaryData(sg.read_sumstats(sys.argv[2]), panel, n_jobs=2)
getattr(sg, sys.argv[3])(n_jobs=2).fit(data).select()
"""


def loci(sizes):
    """Real LD with the z-scores of height, and with simulated ones from three causal variants."""
    panel = sg.LDPanel.from_genotypes(GENOTYPES)
    height = sg.SummaryData(sg.read_sumstats(HEIGHT), panel)
    rng = np.random.default_rng(0)
    for size in sizes:
        first = min(max(np.abs(height.z).argmax() - size // 2, 0), len(height.z) - size)
        rows = slice(first, first + size)
        factor = panel.window(height.variants["panel_index"].to_numpy()[rows]).factor(np.float64)
        ld = factor @ factor.T
        signal = np.array([8.0, 7, -6]) @ factor[rng.choice(size, 3, replace=False)]
        yield "simulated", factor @ (signal + rng.standard_normal(factor.shape[1])), ld
        yield "height", height.z[rows], ld


def susier(z, ld):
    """The seconds inside susie_rss, which include its credible sets, and its PIPs."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / name for name in ("z", "ld", "fit.R")]
        z.tofile(files[0])
        ld.tofile(files[1])
        files[2].write_text(SUSIER)
        seconds, *pip = run_r(files[2], *files[:2], len(z), N)
    return seconds, np.array(pip)


def measure_locus(name, z, ld):
    def make_data():
        return sg.SummaryData.from_arrays(z, ld, N, n_reference=math.inf)

    data, large = make_data(), len(z) >= 4_000
    label = f"{len(z):,} variants, {name}"
    pip = sg.SuSiE().fit(data).pip_
    peer = None
    if RSCRIPT:
        peer, peer_pip = susier(z, ld)
        print(f"{label}: PIPs within {np.abs(pip - peer_pip).max():.1g} of susieR", file=sys.stderr)
    ours = best_time(lambda: sg.SuSiE().fit(data).select(), 5)
    yield row(f"SuSiE.fit, {label}", ours, None, "susieR", peer, "200×" if large else None)
    if find_spec("pysusie") and (name == "simulated" or len(z) <= 4_000):
        import pysusie

        start = time.perf_counter()
        pysusie.susie_rss(z=z, R=ld, n=N)
        yield row(f"SuSiE.fit, {label}", ours, None, "pysusie", time.perf_counter() - start)
    whole = best_time(lambda: sg.SuSiE().fit(make_data()).select(), 1)
    yield row(f"from_arrays and SuSiE.fit, {label}", whole, None, "susieR", peer)
    ours = best_time(lambda: sg.SparsePro().fit(data).select(), 5)
    target = "70× (5 times the authors' 14×)" if len(z) == 4_000 else None
    yield row(f"SparsePro.fit, {label}", ours, None, "susieR", peer, target)


def dense_chromosome(n_genomes):
    """Genotypes and a GWAS like the paper's: 270,000 variants in 35 Mb, 50 of them causal."""
    genotypes, sumstats = WORK / f"dense-{n_genomes}.bed", WORK / "dense.tsv"
    if not (genotypes.exists() and sumstats.exists()):
        WORK.mkdir(exist_ok=True)
        population = make_population(270_000, spacing_bp=130, n_founders=150, random_state=0)
        rng = np.random.default_rng(0)
        effects = np.zeros(270_000)
        effects[rng.choice(270_000, 50, replace=False)] = rng.normal(0, 8.4, 50)
        write_table(population.sumstats(population.z_scores(effects, rng), 353_606), sumstats)
        people = pd.DataFrame({"family_id": "0", "person_id": [f"p{i}" for i in range(n_genomes)]})
        dosages = population.genotypes(n_genomes, 1)
        write_plink(genotypes.with_suffix(""), population.variants, people, dosages)
    return genotypes, sumstats


def measure(sizes=(1_000, 4_000, 10_000), panels=(500, 2_500)):
    if not find_spec("pysusie"):
        print("pysusie is absent, so it is not timed.", file=sys.stderr)
    with threadpool_limits(1):
        for name, z, ld in loci(sizes):
            yield from measure_locus(name, z, ld)
    with tempfile.TemporaryDirectory() as folder:
        command = [CLI, "finemap", HEIGHT, "--ld", GENOTYPES, "-o", Path(folder) / "height"]
        yield row("sklearn-gwas finemap, height on chromosome 22", *run_command(*command))
    for n_genomes in panels:
        files = dense_chromosome(n_genomes)
        for model in ("SparsePro", "SuSiE")[: 1 + (n_genomes == max(panels))]:
            seconds, peak = run_command(sys.executable, "-c", CHROMOSOME, *files, model, cores=2)
            work = f"{model} from files, 270,000 variants, {n_genomes:,} genomes, two cores"
            yield row(work, seconds, peak, target="45 s, 1.5 GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1_000, 4_000, 10_000])
    parser.add_argument("--panels", type=int, nargs="*", default=[500, 2_500])
    print(timing_table(list(measure(**vars(parser.parse_args())))))
