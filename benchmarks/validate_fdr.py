"""Run the validation grid of CIT-Lasso, and write its tables and figure for the docs."""

import argparse
import math

import numpy as np
import pandas as pd
from fdr_runs import TARGETS, run
from fdr_studies import PANELS, SCALES
from matplotlib.figure import Figure
from timing import RESULTS, SHARED, markdown_table

import sklearn_gwas as sg

CELL = ["ld", "blocks", "trait", "scale", "panel"]
SIZES = [n or math.inf for n in PANELS]
COLOURS = ["#D55E00", "#E69F00", "#0072B2", "#000000"]


def name(panel):
    return "exact" if math.isinf(panel) else f"{panel:,.0f}"


def with_error(values):
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def write(stem, header, rows, note=""):
    text = markdown_table(header, rows) + (f"\n{note}\n" if note else "")
    (RESULTS / f"fdr_{stem}.md").write_text(text, encoding="utf-8")
    print(text)


def cells(grid):
    """The mean FDP of each cell, with a standard error from the spread in like cells."""
    table = grid.groupby(["filter", "target", *CELL])["fdp"].agg(["mean", "var", "size"])
    pooled = table.groupby(["filter", "target", "trait", "scale"])["var"].transform("mean")
    return table.assign(error=np.sqrt(pooled / table["size"])).reset_index()


def overview(table):
    rows = []
    for (level, target), part in table[table["filter"] != "paper"].groupby(["filter", "target"]):
        worst, excess = part.loc[part["mean"].idxmax()], part["mean"] - target
        where = f"{worst.ld}, blocks of {worst.blocks:,.0f}, {worst.trait}, s = {worst.scale:g}"
        rows.append(
            [
                level,
                target,
                f"{part['mean'].mean():.3f}",
                f"{(excess > 0).sum()} of {len(part)}",
                (excess > 2 * part["error"]).sum(),
                f"{worst['mean']:.3f} ± {worst.error:.3f} ({where}, {name(worst.panel)})",
            ]
        )
    header = ["Level", "Target", "Mean FDR", "Cells above", "By over 2 SE", "Worst cell"]
    counts = table.groupby("trait")["size"].first()
    note = f"Each cell has {counts['sparse']} sparse or {counts['polygenic']} polygenic studies."
    write("overview", header, rows, note)


def by_panel(grid):
    rows = []
    for (trait, scale), part in grid[grid["target"] == 0.1].groupby(["trait", "scale"]):
        levels = dict(list(part.groupby("filter")))
        power = levels["variant"].groupby(["ld", "blocks", "panel"])["power"].mean().unstack()
        for panel in SIZES:
            own = {level: table[table["panel"] == panel] for level, table in levels.items()}
            ratios = power[panel] / power[math.inf]
            rows.append(
                [
                    trait,
                    f"{scale:g}",
                    name(panel),
                    with_error(own["variant"]["fdp"]),
                    with_error(own["group"]["fdp"]),
                    *(
                        f"{own[level]['power'].mean():.3f}"
                        for level in ("variant", "paper", "group")
                    ),
                    "" if math.isinf(panel) else f"{ratios.mean():.0%} ({ratios.min():.0%})",
                ]
            )
    header = ["Trait", "s", "Panel", "FDR, variants", "FDR, groups", "Power, variants"]
    write("grid", [*header, "With all decoys", "Power, groups", "Of exact (lowest)"], rows)


def published(records):
    chosen = records.query("ld == 'real' and blocks == 400 and trait == 'sparse' and target == 0.1")
    theirs = chosen.query("study == 'as published' and filter == 'paper'")
    ours = chosen.query("study == 'grid' and filter == 'variant'")

    def cell(table, scale, panel):
        part = table[(table["scale"] == scale) & (table["panel"] == panel)]
        return f"{with_error(part['fdp'])} / {part['power'].mean():.2f}"

    rows = [
        [name(panel), method, *(cell(table, scale, panel) for scale in SCALES)]
        for panel in SIZES
        for method, table in (("As published", theirs), ("Default", ours))
    ]
    write("published", ["Panel", "FDR / power", *(f"s = {scale}" for scale in SCALES)], rows)
    return theirs, ours


def further_studies(records):
    rows = []
    for study, part in records[records["panel"].isna()].groupby("study", sort=False):
        variants, groups = (part[part["filter"] == level] for level in ("variant", "group"))
        usual = variants[variants["target"] == 0.1]
        rows.append(
            [
                study,
                len(usual),
                *(with_error(variants["fdp"][variants["target"] == t]) for t in TARGETS),
                with_error(groups["fdp"][groups["target"] == 0.1]),
                f"{usual['power'].mean():.2f}",
                f"{1_000 * usual['touched'].mean():.2f}",
            ]
        )
    header = ["Study", "Runs", *(f"FDR at {t}" for t in TARGETS), "Groups at 0.1", "Power at 0.1"]
    write("studies", [*header, "Touched in 1,000"], rows)


def figure(table, theirs, ours):
    drawing = Figure((9, 3.6), layout="constrained")
    left, right = drawing.subplots(1, 2)
    for k, (panel, colour) in enumerate(zip(SIZES, COLOURS, strict=True)):
        for runs, style, label in ((theirs, "o--", None), (ours, "o-", name(panel))):
            means = runs[runs["panel"] == panel].groupby("scale")["fdp"].mean()
            left.plot(means.index, means, style, color=colour, label=label, markersize=4)
        part = table[(table["filter"] == "variant") & (table["panel"] == panel)]
        places = np.searchsorted(TARGETS, part["target"]) + (k - 1.5) / 5
        right.plot(places, part["mean"], "_", color=colour, alpha=0.6, markersize=9)
    left.axhline(0.1, color="grey", linewidth=1)
    left.set(xlabel="Effect size s", ylabel="FDR", xticks=SCALES)
    left.set_title("As published (dashed) and by default")
    left.legend(title="Panel", frameon=False)
    right.hlines(TARGETS, np.arange(3) - 0.45, np.arange(3) + 0.45, color="grey", linewidth=1)
    right.set_xticks(range(3), TARGETS)
    right.set(xlabel="Target", ylabel="FDR", title="Every cell of the grid, by default")
    drawing.savefig(RESULTS / "fdr.png", dpi=110)


def stability(n_seeds=100):
    """How well two seeds agree on the real height data."""
    panel = sg.LDPanel.from_genotypes(SHARED / "data" / "1000G_eur_chr22.bed")
    data = sg.SummaryData(sg.read_sumstats(SHARED / "data" / "ukb_height_chr22.fastGWA.gz"), panel)
    rows = []
    for n_draws in (1, 11, 51):
        models = [sg.CITLasso(n_draws=n_draws, random_state=k).fit(data) for k in range(n_seeds)]
        found = [model.get_support() for model in models]
        shared = [(a & b).sum() / (a | b).sum() for k, a in enumerate(found) for b in found[:k]]
        loci = pd.Series([model.select()["locus"].nunique() for model in models])
        counts = f"{np.mean(np.sum(found, axis=1)):.0f}", f"{loci.mean():.0f}"
        rows.append([n_draws, *counts, f"{np.mean(shared):.2f}", f"{min(shared):.2f}"])
    write("height", ["Draws", "Variants", "Loci", "Mean Jaccard index", "Lowest"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=3, help="rounds of new panels and traits")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    records = run(arguments.replicates, arguments.jobs)
    grid = records[records["study"] == "grid"]
    table = cells(grid)
    overview(table)
    by_panel(grid)
    figure(table, *published(records))
    further_studies(records)
    stability()


if __name__ == "__main__":
    main()
