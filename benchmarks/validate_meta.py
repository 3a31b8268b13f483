"""Simulate studies that share people, and measure the combined z under the null."""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.signal import lfilter
from timing import RESULTS, markdown_table

from sklearn_gwas.data.meta import MetaAnalysis
from sklearn_gwas.data.meta.overlap import optimal_weights

N_VARIANTS = 100_000
OVERLAPS = (0, 0.2, 0.5, 0.8, 1)
# A study is a range of people, counted in thousands.
PAIRS = {
    f"Two studies, {s:.0%} shared": {"people": [(0, 10), (10 - round(10 * s), 20 - round(10 * s))]}
    for s in OVERLAPS
}
DESIGNS = PAIRS | {
    "A study within a larger one": {"people": [(0, 10), (0, 3)]},
    "Five in a chain, each lacking 30% of variants": {
        "people": [(2 * k, 3 * k + 5) for k in range(5)],
        "missing": 0.3,
    },
    "50% shared, neighbours in LD at r = 0.9": {"people": [(0, 10), (5, 15)], "ld": 0.9},
    "0% shared, polygenic (mean χ² 1.2)": {"people": [(0, 10), (10, 20)], "signal": 0.2},
    "50% shared, polygenic (mean χ² 1.2)": {"people": [(0, 10), (5, 15)], "signal": 0.2},
    "0% shared, polygenic (mean χ² 2)": {"people": [(0, 10), (10, 20)], "signal": 1},
}
METHODS = ("Ours", "As published", "Overlap ignored")


def replicate(rng, variants, people, missing=0, ld=0, signal=0):
    """The null variance by each method, and our effective size over the best possible."""
    parts = rng.normal(size=(max(stop for _, stop in people), N_VARIANTS))
    parts = lfilter([np.sqrt(1 - ld**2)], [1, -ld], parts) if ld else parts
    null = rng.random(N_VARIANTS) < (0.5 if signal else 1)
    parts += ~null * rng.normal(0, np.sqrt(2 * signal / 10), N_VARIANTS)
    member = np.array([[a <= k < b for k in range(len(parts))] for a, b in people], float)
    n = 1000 * member.sum(axis=1)
    member /= np.linalg.norm(member, axis=1, keepdims=True)
    z, truth = member @ parts, member @ member.T
    seen = rng.random(z.shape) >= missing
    tables = [variants.assign(z=z[k], n=n[k])[seen[k]] for k in range(len(n))]

    meta = MetaAnalysis().fit(tables)
    null, z, seen = (x[..., seen.any(axis=0)] for x in (null, z, seen))
    truncated = pd.DataFrame(np.where(seen & (np.abs(z) <= 1.96), z, np.nan).T).corr().to_numpy()
    variances = [meta.sumstats_["z"][null].var()]
    for assumed in (truncated, np.eye(len(n))):
        used = (optimal_weights(assumed, n) + 1e-9)[:, None] * seen
        combined = (used * z).sum(axis=0) / np.sqrt((used * (assumed @ used)).sum(axis=0))
        variances.append(combined[null].var())
    best = optimal_weights(truth, n)
    return *variances, meta.n_effective_ * (best @ truth @ best) / (best @ np.sqrt(n)) ** 2


def main(replicates):
    variants = pd.DataFrame({"chrom": "1", "pos": np.arange(N_VARIANTS) + 1})
    variants = variants.assign(effect_allele="A", other_allele="G")
    rng, rows, means = np.random.default_rng(0), [], {}
    for name, design in DESIGNS.items():
        runs = np.array([replicate(rng, variants, **design) for _ in range(replicates)])
        means[name], errors = runs.mean(axis=0), runs.std(axis=0, ddof=1) / np.sqrt(replicates)
        rows.append(
            [name, *(f"{m:.3f} ± {e:.3f}" for m, e in zip(means[name], errors, strict=True))]
        )
    table = markdown_table(["Studies", *METHODS, "Effective N, over the best possible"], rows)
    table += (
        f"\nMeans of {replicates} replicates of {N_VARIANTS:,} variants, ± their standard error.\n"
    )
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / "meta.md").write_text(table, encoding="utf-8")
    print(table)

    figure = Figure(figsize=(5, 3.2), layout="constrained")
    ax = figure.subplots()
    ax.axhspan(0.98, 1.02, color="0.9")
    for k, method in enumerate(METHODS):
        ax.plot(OVERLAPS, [means[name][k] for name in PAIRS], "o-", label=method)
    ax.set(xlabel="Share of people in both studies", ylabel="Null variance of the combined z")
    ax.set_ylim(0.95, 1.25)
    ax.legend(frameon=False)
    figure.savefig(RESULTS / "meta.png", dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10)
    main(parser.parse_args().replicates)
