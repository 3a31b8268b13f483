"""Measure the coverage of credible sets, the calibration of PIPs, and the gain from annotations."""

import argparse
import math
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from populations import real_population, tiled_variants
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score
from timing import RESULTS, WORK, markdown_table

import sklearn_gwas as sg
from sklearn_gwas.data.source import LDSource
from sklearn_gwas.datasets.annotated_loci import make_annotated_loci
from sklearn_gwas.datasets.population import Population

N = 353_606
N_CAUSAL = 50
N_CHROMOSOMES = 22
LOCUS_SIZE = 1_000
MODELS = {"SparsePro": sg.SparsePro, "SuSiE": sg.SuSiE}
PANELS = {"exact": None, "2,500": 2_500, "500": 500}
EFFECT_SDS = (5, 20)
PIP_EDGES = np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95, 1.01])
population = cache(real_population)


@cache
def exact_panel():
    return population().panel().save(WORK / "exact-chr22", band=3e6, overwrite=True)


def panel_of(n_genomes, seed):
    return population().panel(n_genomes, random_state=seed) if n_genomes else exact_panel()


def draw_effects(rng, size, n_causal, sd):
    effects = np.zeros(size)
    effects[rng.choice(size, n_causal, replace=False)] = rng.normal(0, sd, n_causal)
    return effects


def tally(model, data, causal):
    """Counts that add up over replicates: those of the sets, then three for each bin of PIP."""
    fitted = model.fit(data)
    members = fitted.select()
    hits = members["variant_id"].isin(data.panel.variants["variant_id"][causal])
    held = hits.groupby(members["set"]).any()
    weights = None, fitted.pip_, 1.0 * causal[data.variants["panel_index"]]
    return {
        "sets": len(held),
        "held": held.sum(),
        "members": len(members),
        "found": members["variant_id"][hits].nunique(),
        "causal": causal.sum(),
        "bins": np.array([np.histogram(fitted.pip_, PIP_EDGES, weights=w)[0] for w in weights]),
    }


def ratio(tops, bottoms):
    """A ratio of sums over replicates, and its standard error."""
    tops, bottoms = np.array(list(tops), float), np.array(list(bottoms), float)
    with np.errstate(invalid="ignore"):
        value = tops.sum(axis=0) / bottoms.sum(axis=0)
        spread = (tops - value * bottoms).std(axis=0, ddof=1)
        return value, spread * np.sqrt(len(tops)) / bottoms.sum(axis=0)


def mean_and_error(values, form=".3f"):
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1) / np.sqrt(len(values)):{form}}"


def chromosome_study(seed):
    """Every method on one chromosome, for each panel and size of effects."""
    rng, size = np.random.default_rng([seed, 1]), len(population().variants)
    panels = {name: panel_of(n_genomes, seed) for name, n_genomes in PANELS.items()}
    for sd in EFFECT_SDS:
        effects = draw_effects(rng, size, N_CAUSAL, sd)
        table = population().sumstats(population().z_scores(effects, rng), N)
        for (ld, panel), published in product(panels.items(), (False, True)):
            if published and ld == "2,500":
                continue
            data = sg.SummaryData(table, panel, n_reference=math.inf if published else "panel")
            for name, model in MODELS.items():
                keys = {"ld": ld, "sd": sd, "model": name, "published": published}
                yield keys | tally(model(), data, effects != 0)


def locus_study(seed):
    """Loci fitted one at a time, with 0 to 3 causal variants each."""
    rng, whole = np.random.default_rng([seed, 2]), population()
    first = rng.integers(len(whole.variants) - LOCUS_SIZE)
    rows = slice(first, first + LOCUS_SIZE)
    locus = Population(whole.founders[rows], whole.variants[rows], whole.tract_cm)
    panels = {ld: locus.panel(PANELS[ld], random_state=rng) for ld in ("exact", "500")}
    for sd, n_causal in product(EFFECT_SDS, range(4)):
        effects = draw_effects(rng, LOCUS_SIZE, n_causal, sd)
        table = locus.sumstats(locus.z_scores(effects, rng), N)
        for ld, panel in panels.items():
            data = sg.SummaryData(table, panel).region("22:1-100000000")
            for name, model in MODELS.items():
                keys = {"ld": ld, "sd": sd, "model": name, "published": False}
                yield keys | tally(model(), data, effects != 0)


def coverage_table(tallies):
    def cells(keys, runs):
        ld, sd, model, published = keys
        return [
            ld,
            sd,
            model + ", as published" * published,
            f"{runs['sets'].sum():,}",
            "{:.3f} ± {:.3f}".format(*ratio(runs["held"], runs["sets"])),
            "{:.2f} ± {:.2f}".format(*ratio(runs["found"], runs["causal"])),
            f"{runs['members'].sum() / runs['sets'].sum():.1f}",
        ]

    groups = dict(list(tallies.groupby(["ld", "sd", "model", "published"])))
    order = sorted(groups, key=lambda keys: (list(PANELS).index(keys[0]), *keys[1:]))
    header = ["LD (genomes)", "s", "Method", "Sets", "Coverage", "Power", "Mean size"]
    return markdown_table(header, [cells(keys, groups[keys]) for keys in order])


def calibration_plot(tallies):
    figure = Figure(figsize=(9, 8), layout="constrained")
    axes = figure.subplots(2, 2, sharex=True, sharey=True)
    for ax, (ld, sd) in zip(axes.ravel(), product(("exact", "500"), EFFECT_SDS), strict=True):
        ax.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        here = tallies[(tallies["ld"] == ld) & (tallies["sd"] == sd)]
        for (model, published), runs in here.groupby(["model", "published"]):
            counts, pips, causal = np.stack(runs["bins"], axis=1)
            share, error = ratio(causal, counts)
            ax.errorbar(
                ratio(pips, counts)[0],
                share,
                1.96 * error,
                fmt="x:" if published else "o-",
                color=f"C{list(MODELS).index(model)}",
                markersize=4,
                linewidth=1,
                label=model + ", as published" * published,
            )
        ax.set_title(f"{'Exact LD' if ld == 'exact' else f'{ld} genomes'}, s = {sd}")
    axes[0, 0].legend(frameon=False)
    figure.supxlabel("Mean PIP in the bin")
    figure.supylabel("Share of its variants that are causal")
    figure.savefig(RESULTS / "finemap_calibration.png", dpi=100)


class Repeated(LDSource):
    """The same LD on every chromosome."""

    def __init__(self, source, size):
        self.source, self.size = source, size
        self.fingerprint = "repeated" + source.fingerprint
        self.reach = np.concatenate([source.reach + k * size for k in range(N_CHROMOSOMES)])

    def window(self, indices):
        return self.source.window(indices % self.size)


@cache
def genome_panel():
    one, size = exact_panel(), len(population().variants)
    edges = np.unique([one.edges + k * size for k in range(N_CHROMOSOMES)])
    variants = tiled_variants(population(), N_CHROMOSOMES * size)
    return sg.LDPanel(Repeated(one.source, size), variants, edges, n_samples=None)


def annotation_study(seed):
    """The paper's simulation: the AUPRC of each method, and SparsePro's enrichment table."""
    rng, panel = np.random.default_rng([seed, 3]), genome_panel()
    parts = [make_annotated_loci(population(), random_state=rng) for _ in range(N_CHROMOSOMES)]
    causal = np.concatenate([part.effects for part in parts]) != 0
    table = panel.variants.assign(z=np.concatenate([part.sumstats["z"] for part in parts]), n=N)
    annotations = pd.concat([part.annotations for part in parts], ignore_index=True)
    annotations["variant_id"] = table["variant_id"]
    data = sg.SummaryData(table, panel, annotations=annotations)
    as_given = sg.SummaryData(table, panel, annotations=annotations, n_reference=math.inf)
    ours, published = sg.SparsePro().fit(data), sg.SparsePro().fit(as_given)
    pips = {
        "SuSiE, as published": sg.SuSiE().fit(as_given).pip_,
        "SuSiE": sg.SuSiE().fit(data).pip_,
        "SparsePro, as published": published.plain_pip_,
        "SparsePro": ours.plain_pip_,
        "SparsePro with annotations, as published": published.pip_,
        "SparsePro with annotations": ours.pip_,
    }
    scores = {name: average_precision_score(causal, pip) for name, pip in pips.items()}
    enriched = ours.enrichment_["annotation"].isin(parts[0].enriched)
    return scores, ours.enrichment_.assign(enriched=enriched)


def annotation_tables(results):
    scores = pd.DataFrame([scores for scores, _ in results])
    bases = "SuSiE, as published", "SparsePro"
    rows = [
        [name, mean_and_error(values), *(mean_and_error(values - scores[base]) for base in bases)]
        for name, values in scores.items()
    ]
    text = (
        markdown_table(["Method", "AUPRC", "Above SuSiE as published", "Above SparsePro"], rows)
        + "\n"
    )
    rows = []
    for name, runs in pd.concat([table for _, table in results]).groupby("annotation", sort=False):
        joint = runs["joint_log_enrichment"].dropna()
        rows.append(
            [
                f"`{name}`",
                f"{runs['background'].mean():.1%}",
                f"{np.log(2) * runs['enriched'].iloc[0]:.2f}",
                mean_and_error(runs["log_enrichment"], ".2f"),
                f"{joint.mean():.2f}" if len(joint) else "",
                f"{runs['selected'].sum()} of {len(runs)}",
            ]
        )
    header = ["Annotation", "Variants", "True log enrichment", "Marginal", "Joint", "Selected"]
    return text + markdown_table(header, rows)


def write(name, table, note):
    text = f"{table}\n{note}; ± is the Monte Carlo standard error.\n"
    (RESULTS / f"finemap_{name}.md").write_text(text, encoding="utf-8")
    print(text)


def main(replicates, studies):
    # The published methods often fail to converge with a small panel. Their sets still count.
    warnings.simplefilter("ignore", ConvergenceWarning)
    if "chromosome" in studies:
        tallies = pd.DataFrame(
            [row for seed in range(replicates) for row in chromosome_study(seed)]
        )
        write("coverage", coverage_table(tallies), f"{replicates} replicates")
        calibration_plot(tallies)
    if "loci" in studies:
        tallies = pd.DataFrame([row for seed in range(5 * replicates) for row in locus_study(seed)])
        write("loci", coverage_table(tallies), f"{20 * replicates} loci a row")
    if "annotations" in studies:
        results = [annotation_study(seed) for seed in range(max(replicates // 3, 2))]
        write("annotations", annotation_tables(results), f"{len(results)} genomes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=12)
    parser.add_argument("--studies", nargs="*", default=["chromosome", "loci", "annotations"])
    main(**vars(parser.parse_args()))
