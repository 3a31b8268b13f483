"""Time LD panels: LD beside PLINK, a genome's panel, and ten times the usual size."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from populations import real_population, tiled_genome
from timing import CLI, SHARED, WORK, best_time, row, run_command, timing_table

from sklearn_gwas import LDPanel
from sklearn_gwas.core.runner import one_blas_thread
from sklearn_gwas.io.genotypes import write_plink

BLOCK = 4_000


def python(code, *arguments):
    """Seconds and peak megabytes of a new interpreter, on one core."""
    start = "import sys; from sklearn_gwas import LDPanel; args = sys.argv[1:]; "
    return run_command(sys.executable, "-c", start + code, *arguments)


def plink_ld():
    """The name and options of the newest PLINK here that writes a matrix of signed LD."""
    if shutil.which("plink2"):
        manual = subprocess.run(["plink2", "--help"], capture_output=True, text=True).stdout
        if "--r-unphased" in manual or "[un]phased" in manual:
            return "plink2", "--r-unphased", "square", "bin4", "ref-based"
    print("No plink2 with --r-unphased is installed: trying plink1.9.", file=sys.stderr)
    if shutil.which("plink1.9"):
        return "plink1.9", "--r", "square", "bin4", "--keep-allele-order"
    print("No plink1.9 either: LD is timed alone.", file=sys.stderr)
    return None


def one_block(n_genomes):
    """A PLINK file set of 4,000 variants with real LD."""
    bed = WORK / f"block-{n_genomes}.bed"
    if not bed.exists():
        population = real_population(BLOCK)
        people = pd.DataFrame({"person_id": [f"p{i}" for i in range(n_genomes)]})
        write_plink(bed, population.variants, people, population.genotypes(n_genomes, 0))
    return bed


def beside_plink(folder):
    peer = plink_ld()
    for n_genomes in (500, 10_000):
        bed = one_block(n_genomes)

        def ours(bed=bed):
            panel = LDPanel.from_genotypes(bed)
            panel.window(np.arange(len(panel.variants))).matrix().tofile(folder / "ours.bin")

        with one_blas_thread:
            seconds = best_time(ours, 3 if n_genomes < 1_000 else 1)
        theirs = None
        if peer:
            files = "--bfile", bed.with_suffix(""), "--out", folder / "plink"
            theirs, _ = run_command(*peer, *files, "--threads", 1, "--memory", 2_000)
        work = f"LD of {BLOCK:,} variants in {n_genomes:,} genomes, file to file, from Python"
        yield row(work, seconds, None, peer and " ".join(peer[:2]), theirs)


def usual_size(folder):
    chr22 = SHARED / "data" / "1000G_eur_chr22.bed"
    work = "`sklearn-gwas panel` on chromosome 22, knockoff matrices included"
    yield row(work, *run_command(CLI, "panel", chr22, "-o", folder / "chr22"))
    prefix, _ = tiled_genome()
    with one_blas_thread:
        panels = []
        seconds = best_time(lambda: panels.append(LDPanel.from_genotypes(prefix)), 1)
        yield row("Scan and blocks, 650,000 variants in 500 genomes", seconds)
        seconds = best_time(lambda: panels[0].save(folder / "genome"), 1)
    size = sum(file.stat().st_size for file in (folder / "genome").iterdir())
    yield row(f"Save their LD ({size / 1e9:.2f} GB)", seconds, target="under 0.9 GB")
    yield row("Open the saved panel", best_time(lambda: LDPanel.open(folder / "genome")))
    saved = LDPanel.open(folder / "genome")
    blocks = saved.blocks[saved.blocks["n_variants"].between(380, 420)]
    rows = [np.arange(first, stop) for first, stop in blocks[["first", "stop"]].to_numpy()]
    seconds = best_time(lambda: all(saved.window(block).matrix().size for block in rows))
    yield row("Read one block of 400 variants", seconds / len(rows))
    shutil.rmtree(folder / "genome")


def ten_times(folder):
    (folder / "whole.txt").write_text("22\t0\t900000000\n")
    code = "LDPanel.from_genotypes(args[0], blocks=args[1]).save(args[2])"
    cost = python(code, one_block(50_000), folder / "whole.txt", folder / "biobank")
    yield row(f"Save a block of {BLOCK:,} variants in 50,000 genomes", *cost, target="8 GB")


def measure():
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        for part in (beside_plink, usual_size, ten_times):
            yield from part(Path(name))


if __name__ == "__main__":
    print(timing_table(list(measure())))
