"""The gene tests' type I error, the TauCOR paper's simulation, and the real height data."""

import argparse

import gene_accuracy
import numpy as np
import pandas as pd
from gene_error_rates import LEVELS, NAMES, rejection_rates
from gene_windows import FoundersWindow, Window, sequenced_window
from populations import real_population
from sklearn.pipeline import make_pipeline
from timing import RESULTS, SHARED, markdown_table

import sklearn_gwas as sg

LD = {"Exact": None, "500 genomes": 500}
HERITABILITIES = (0.3, 0.5, 0.7)
# The background's τ, the step, the draws for each gene, and the LD.
SCENARIOS = [
    *((0, None, 160, ld) for ld in LD),
    (0.2, None, 10, "500 genomes"),
    *((0.2, sg.TauCOR(), 30, ld) for ld in LD),
    (1, sg.TauCOR(), 20, "500 genomes"),
    (0.2, sg.FineMapCOR(), 25, "500 genomes"),
]


def windows(kind, count, sizes, rng):
    """Genes of a size in this range, anywhere on chromosome 22."""
    population = real_population()
    edges = population.panel(500, random_state=0).edges
    for size in np.geomspace(*sizes, count).astype(int):
        first = rng.integers(len(population.variants) - size)
        yield kind(population, edges, first, first + size)


def name_of(step):
    return "None" if step is None else type(step).__name__


def error_rates(replicates, rng):
    rates = np.array(
        [
            [rejection_rates(window, LD[ld], tau, step, n, rng) for tau, step, n, ld in SCENARIOS]
            for window in windows(Window, 2 * replicates, (5, 120), rng)
        ]
    )
    ratios, counts = rates / LEVELS, np.isfinite(rates).sum(axis=0)
    means = np.nanmean(ratios, axis=0)
    errors = np.nanstd(ratios, axis=0, ddof=1) / np.sqrt(counts)
    tables = {"null": [], "background": []}
    for (tau, step, _, ld), mean, error in zip(SCENARIOS, means, errors, strict=True):
        for k, level in enumerate(LEVELS):
            cells = [
                f"{m:.2f} ± {e:.2f}" if m < 10 else f"{m:,.0f} ± {e:,.0f}"
                for m, e in zip(mean[:, k], error[:, k], strict=True)
            ]
            start = [tau, name_of(step)] if tau else []
            tables["background" if tau else "null"].append([*start, ld, f"{level:g}", *cells])
    header = ["LD", "Level", *(f"`{name}`" for name in NAMES)]
    note = (
        f"\nThe rate of rejections over the level, ± its standard error over {len(rates)} genes. "
        f"FLM applies to {counts[0, NAMES.index('flm'), 0]} of them.\n"
    )
    write("null", markdown_table(header, tables["null"]) + note)
    write("background", markdown_table(["τ", "Step", *header], tables["background"]))


def share(right, total):
    """A ratio of sums over genes in percent, with its standard error."""
    if not total.sum():
        return ""
    ratio = right.sum() / total.sum()
    error = np.sqrt(((right - ratio * total) ** 2).sum()) / total.sum()
    return f"{100 * ratio:.0f} ± {100 * error:.0f}"


def accuracy(replicates, rng):
    sequenced = (sequenced_window(rng) for _ in range(max(replicates // 5, 2)))
    designs = {
        "Paper's size, as published": (sequenced, None, 3),
        "Real LD, as published": (windows(FoundersWindow, replicates, (15, 75), rng), None, 6),
        "Real LD, 500 other genomes": (windows(Window, replicates, (15, 75), rng), 500, 12),
    }
    rows = []
    for design, (genes, n_genomes, n_draws) in designs.items():
        counts = [
            sum(
                gene_accuracy.count_runs(gene, n_genomes, h2, n_draws, rng) for h2 in HERITABILITIES
            )
            for gene in genes
        ]
        outside, inside = np.transpose(counts, (1, 3, 2, 0))  # each by test, row and gene
        for test, (false, *kept), (true, *found) in zip(
            gene_accuracy.NAMES, outside, inside, strict=True
        ):
            runs = f"{true.sum():.0f} + {false.sum():.0f}"
            for step, wrong, right in zip(gene_accuracy.STEPS, kept, found, strict=True):
                measures = (
                    (right, true),
                    (false - wrong, false),
                    (right + false - wrong, true + false),
                )
                rows.append(
                    [design, f"`{test}`", runs, name_of(step), *(share(*m) for m in measures)]
                )
    header = ["Design", "Test", "Runs", "Step", "Sensitivity", "Specificity", "Accuracy"]
    write("accuracy", markdown_table(header, rows))


def height(replicates, rng):
    """Stretches of 50 kb stand in for genes."""
    panel = sg.LDPanel.from_genotypes(SHARED / "data" / "1000G_eur_chr22.bed")
    sumstats = sg.read_sumstats(SHARED / "data" / "ukb_height_chr22.fastGWA.gz")
    starts = np.arange(17_000_000, 51_200_000, 100_000)
    genes = pd.DataFrame({"gene": starts, "chrom": "22", "start": starts, "end": starts + 49_999})
    data = sg.SummaryData(sumstats, panel)
    cases = [(name_of(step), data, step) for step in [None, *gene_accuracy.STEPS]]
    cases.append(
        ("TauCOR, as published", sg.SummaryData(sumstats, panel, n_reference=np.inf), sg.TauCOR())
    )
    rows = []
    for name, study, step in cases:
        pipe = make_pipeline(sg.GeneRegions(genes), step, sg.GeneTest("acat_o"))
        table = pipe.fit_transform(study).dropna(subset="pvalue")
        p, tau = table["pvalue"], f"{table['tau'].median():.3g}" if "tau" in table else ""
        rows.append([name, len(p), tau, f"{p.median():.2f}", (p < 0.01).sum(), (p < 2.5e-6).sum()])
    header = ["Step", "Tested", "Median τ", "Median p", "p < 0.01", "p < 2.5e-6"]
    write("height", markdown_table(header, rows))


def write(name, text):
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"genes_{name}.md").write_text(text, encoding="utf-8")
    print(text)


PARTS = {"errors": error_rates, "accuracy": accuracy, "height": height}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=54, help="genes in the paper's design")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    for part in options.only:
        PARTS[part](options.replicates, np.random.default_rng(2024))
