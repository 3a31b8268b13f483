"""The CIT-Lasso paper's Figure 1: the precision, recall, size and purity of each method's sets."""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from populations import real_population
from sklearn.pipeline import make_pipeline
from timing import RESULTS, markdown_table

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.datasets import Population, make_regions_study

# The paper's noise is N(0, 3). Were 3 its standard deviation, 0.4 would give the same z-scores.
GENETIC_VARIANCES = {"figure1": 1.2, "figure1_weak": 0.4}
FORMATS = {
    "Precision": ".3f",
    "Recall": ".3f",
    "Mean size": ".2f",
    "Largest size": ".1f",
    "Mean purity": ".3f",
    "Lowest purity": ".3f",
    "Outside causal groups": ".3f",
}


def array_population():
    """Real LD at the density of a genotyping array: one variant in 4.4 kb."""
    whole = real_population()
    return Population(whole.founders[::2], whole.variants[::2], whole.tract_cm)


def susie_sets(data, found):
    """Each variant's credible set (0 for none) and PIP, in the regions where any is ``found``."""
    ids, chrom = pd.Index(data.variants["variant_id"]), data.variants["chrom"]
    sets, pip = np.zeros(len(ids), int), np.zeros(len(ids))
    for region in chrom[found].unique():
        members = sg.SuSiE().fit(data.region(region)).select()
        rows = ids.get_indexer(members["variant_id"])
        sets[rows], pip[rows] = sets.max() + members["set"], members["pip"]
    return sets, pip


def replicate(population, variance, seed):
    study = make_regions_study(population, genetic_variance=variance, random_state=seed)
    data, causal = study.data, study.causal
    lasso = sg.CITLasso(random_state=seed).fit(data)
    steps = sg.GhostKnockoffSampler(random_state=seed), sg.SuSiEImportance(), sg.KnockoffFilter()
    susie = make_pipeline(*steps).fit(data)[-1]
    hits, loci = metrics.marginal_sets(data)
    after_hits, _ = susie_sets(data, hits)
    after_lasso, pip = susie_sets(data, lasso.get_support())
    found = {
        "CIT-Lasso": (lasso.get_support(), lasso.groups_),
        "CIT-SuSiE": (susie.get_support(), susie.groups_),
        "Marginal testing": (hits, loci),
        "Marginal testing, then SuSiE": (after_hits > 0, after_hits),
        "CIT-Lasso's regions, then SuSiE": (after_lasso > 0, after_lasso),
        "The same, with PIP > 0.5": (pip > 0.5, after_lasso),
    }
    for method, (selected, sets) in found.items():
        size, purity = metrics.size(selected, sets), metrics.purity(selected, sets, data)
        yield (
            method,
            metrics.precision(selected, causal),
            metrics.recall(selected, causal),
            *(size.mean(), size.max(), purity.mean(), purity.min()),
            metrics.false_discovery_proportion(selected, causal, lasso.groups_),
        )


def plot(methods, name):
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplots(2, 3, sharey=True).T.ravel()
    for ax, metric in zip(axes, FORMATS, strict=False):
        for place, (_, runs) in enumerate(methods):
            jitter = np.linspace(-0.2, 0.2, len(runs))
            ax.plot(runs[metric], place + jitter, ".", color=f"C{place}", alpha=0.5)
            ax.plot(runs[metric].mean(), place, "|", color="black", markersize=14)
        ax.set_title(metric + " (r²)" * ("purity" in metric))
    axes[0].set_yticks(range(len(methods)), [method for method, _ in methods])
    axes[0].invert_yaxis()
    figure.savefig(RESULTS / f"{name}.png", dpi=110)


def report(name, replicates):
    population = array_population()
    rows = [
        row
        for seed in range(replicates)
        for row in replicate(population, GENETIC_VARIANCES[name], seed)
    ]
    methods = list(pd.DataFrame(rows, columns=["Method", *FORMATS]).groupby("Method", sort=False))
    cells = [
        [method, *(f"{runs[k].mean():{f}} ± {runs[k].sem():{f}}" for k, f in FORMATS.items())]
        for method, runs in methods
    ]
    table = markdown_table(["Method", *FORMATS], cells)
    table += f"\nMeans of {replicates} replicates, ± their standard error.\n"
    (RESULTS / f"{name}.md").write_text(table, encoding="utf-8")
    print(table)
    plot(methods, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=12)
    parser.add_argument("--studies", nargs="*", default=list(GENETIC_VARIANCES))
    arguments = parser.parse_args()
    for study in arguments.studies:
        report(study, arguments.replicates)
