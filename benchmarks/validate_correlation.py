"""Accuracy and coverage of the genetic correlations. Writes docs/results/correlation_*."""

import argparse
import gzip
import os
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from correlation_studies import design_study, paper_study, summary_study
from timing import RESULTS, WORK, markdown_table

from sklearn_gwas import DataWarning, cli
from sklearn_gwas.data.ldscore import jackknife_error

ARCHITECTURES = {"b": "both sparse", "c": "polygenic and sparse", "a": "both polygenic"}


def measured(pairs, statistic, form="{:.3f}"):
    """A statistic with its Monte Carlo error. Pairs of one replicate are left out together."""
    if np.isnan(value := statistic(pairs)):
        return "–"
    deleted = [statistic(pairs[pairs["replicate"] != r]) for r in pairs["replicate"].unique()]
    return f"{form.format(value)} ± {form.format(jackknife_error(np.array(deleted)))}"


def mean_of(column):
    return lambda pairs: pairs[column].mean()


def error(pairs, column="estimate"):
    """Every method is judged on the pairs for which the default gives an estimate."""
    return (pairs[column] - pairs["truth"])[pairs["estimate"].notna()].abs().mean()


def rival_errors(pairs):
    rivals = {"Haseman-Elston": "haseman_elston", "Oracle": "oracle"}
    return {name: f"{error(pairs, key):.3f}".replace("nan", "–") for name, key in rivals.items()}


def error_ratio(pairs):
    return error(pairs) / error(pairs, "published")


def bias(pairs):
    return (pairs["estimate"] - pairs["truth"]).mean()


def coverage(pairs, prefix=""):
    given = pairs[pairs["estimate"].notna()]
    return 100 * given["truth"].between(given[f"{prefix}lower"], given[f"{prefix}upper"]).mean()


def width(pairs):
    """The intervals' width over 1.96 true errors either side of their middle: 1 is just enough."""
    middles = (pairs["upper"] + pairs["lower"]) / 2
    halves = (pairs["upper"] - pairs["lower"]) / 2 / 1.96
    return np.sqrt((halves**2).mean() / ((middles - pairs["truth"]) ** 2).mean())


def calibration(pairs):
    return {
        "Bias": measured(pairs, bias),
        "Coverage %": measured(pairs, coverage, "{:.1f}"),
        "Width / needed": measured(pairs, width, "{:.2f}"),
        "NaN %": f"{100 * pairs['estimate'].isna().mean():.1f}",
    }


def write(name, rows, pairs, note=""):
    caption = f"{pairs['replicate'].nunique()} replicates{note}; ± is the Monte Carlo error.\n"
    table = markdown_table(list(rows[0]), [row.values() for row in rows])
    (RESULTS / f"correlation_{name}.md").write_text(f"{table}\n{caption}")


def report_paper(pairs, note):
    pairs = pairs.assign(traits=pairs["setting"].str[-1].map(ARCHITECTURES))
    pairs["h²"] = np.where(pairs["h2"] < 1, "0.3", "≥ 0.9")
    cells = [
        {"h²": h2, "ρ": f"{rho:g}", "Setting": setting, "n": f"{n:,}"}
        | {"Error": measured(part, error), "Published": f"{error(part, 'published'):.3f}"}
        | {"Ratio": measured(part, error_ratio, "{:.2f}")}
        | rival_errors(part)
        | {"Coverage %": measured(part, coverage, "{:.0f}")}
        for (h2, rho, setting, n), part in pairs.groupby(["h²", "rho", "setting", "n"])
    ]
    write("settings", cells, pairs, note)
    pooled = [
        {"h²": h2, "ρ": f"{rho:g}", "Traits": traits}
        | {"Error": measured(part, error), "Published": f"{error(part, 'published'):.3f}"}
        | {"Ratio": measured(part, error_ratio, "{:.2f}")}
        | rival_errors(part)
        | calibration(part)
        | {"Published coverage %": f"{coverage(part, 'published_'):.0f}"}
        for (h2, rho, traits), part in pairs.groupby(["h²", "rho", "traits"])
    ]
    write("accuracy", pooled, pairs, note)
    methods = {"Default": "estimate", "Published": "published", "Plug-in lasso": "plug_in"}
    baseline = [
        {"h²": h2, "ρ": f"{rho:g}", "Pairs": len(part)}
        | {name: measured(part, partial(error, column=key)) for name, key in methods.items()}
        for (h2, rho), part in pairs.dropna(subset="plug_in").groupby(["h²", "rho"])
    ]
    write("plug_in", baseline, pairs, note)
    plot_errors(pairs[pairs["h2"] < 1])


def plot_errors(pairs):
    figure, axes = plt.subplots(3, 3, figsize=(8, 6.5), sharex=True, sharey=True, layout="tight")
    methods = {"Default": "estimate", "Published": "published", "Haseman-Elston": "haseman_elston"}
    for ax, ((traits, rho), part) in zip(axes.flat, pairs.groupby(["traits", "rho"]), strict=True):
        for (name, key), marker in zip(methods.items(), "os^", strict=True):
            errors = {n: error(cell, key) for n, cell in part.groupby("n")}
            ax.plot(list(errors), list(errors.values()), marker=marker, label=name)
        ax.set_title(f"{traits}, ρ = {rho:g}", fontsize=10)
        ax.set_xticks(list(errors))
    axes[0, 0].legend(frameon=False, fontsize=9)
    axes[0, 0].set_ylim(bottom=0)
    figure.supxlabel("People")
    figure.supylabel("Mean absolute error at heritability 0.3")
    figure.savefig(RESULTS / "correlation_accuracy.png", dpi=100)


def report_designs(pairs, note):
    rows = [
        {"Design": name, "Error": measured(part, error)} | calibration(part)
        for name, part in pairs.groupby("design", sort=False)
    ]
    write("designs", rows, pairs, note)


def report_summary(pairs, _):
    rows = [
        {"Design": name, "ρ": f"{part['truth'].iloc[0]:g}"}
        | calibration(part)
        | {"True intercept": f"{part['overlap'].iloc[0]:g}"}
        | {"Intercept": measured(part, mean_of("intercept"), "{:.2f}")}
        | {"h² (true 0.015)": measured(part, mean_of("heritability"), "{:.4f}")}
        for name, part in pairs.groupby("design", sort=False)
    ]
    write("ld_score", rows, pairs)


def report_mice():
    """Run the command on the mice of GEMMA's examples, in the folder GEMMA_EXAMPLES."""
    prefix, out = WORK / "mouse_hs1940", WORK / "mice"
    for path in (prefix.with_suffix(suffix) for suffix in (".bed", ".bim", ".fam")):
        packed = Path(os.environ["GEMMA_EXAMPLES"]) / f"{path.name}.gz"
        path.write_bytes(gzip.decompress(packed.read_bytes()))
    names = {"PHENO1": "CD8", "PHENO6": "MCH", "PHENO2": "CD8 in some", "PHENO3": "CD8 in others"}
    rows = []
    for first, second in [("PHENO1", "PHENO6"), ("PHENO2", "PHENO3")]:
        for options in ([], ["--no-families"], ["--method", "published"]):
            traits = ["--trait", first, "--trait", second]
            if cli.main(["correlate", str(prefix), "-o", str(out), *traits, *options]):
                raise SystemExit(1)
            pair = pd.read_csv(out / "correlations.tsv", sep="\t").iloc[0]
            own = pd.read_csv(out / "heritability.tsv", sep="\t")
            rows.append(
                [
                    f"{names[first]} and {names[second]}",
                    " and ".join(f"{n:,}" for n in own["n"]),
                    f"`{' '.join(options)}`" if options else "",
                    " and ".join(f"{h2:.2f}" for h2 in own["heritability"]),
                    "{correlation:.2f} ({lower:.2f} to {upper:.2f})".format(**pair),
                ]
            )
    header = ["Traits", "Mice", "Options", "Heritability", "Correlation (95% interval)"]
    (RESULTS / "correlation_mice.md").write_text(markdown_table(header, rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["paper", "designs", "summary", "mice"])
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--splits", type=int, default=8)
    parser.add_argument("--resume", action="store_true", help="keep replicates already simulated")
    options = parser.parse_args()
    studies = {
        "paper": (partial(paper_study, n_splits=options.splits), report_paper),
        "designs": (partial(design_study, n_splits=options.splits), report_designs),
        "summary": (summary_study, report_summary),
    }
    warnings.simplefilter("ignore", DataWarning)
    warnings.filterwarnings("ignore", "All-NaN slice")  # published splits that select nothing
    WORK.mkdir(exist_ok=True)
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in options.studies:
        if name == "mice":
            report_mice()
            continue
        simulate, report = studies[name]
        tables = []
        for replicate in range(options.replicates):
            saved = WORK / f"correlation-{name}-{options.splits}-{replicate}.csv"
            if not (options.resume and saved.exists()):
                pd.DataFrame(simulate(replicate)).to_csv(saved, index=False)
            tables.append(pd.read_csv(saved).assign(replicate=replicate))
        report(pd.concat(tables, ignore_index=True), f" with {options.splits} splits")


if __name__ == "__main__":
    main()
