"""Compare importance models, biased ones among them, and annotations as penalty factors."""

import argparse
import warnings

import numpy as np
import pandas as pd
from populations import real_population
from sklearn.linear_model import Lasso
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import Bunch
from timing import RESULTS, SHARED, markdown_table

import sklearn_gwas as sg
from sklearn_gwas.datasets.studies import draw_effects

N, N_VARIANTS, N_CAUSAL = 100_000, 8_000, 30
TRAITS_PER_PANEL = 5


def studies(population, replicates, genomes, effect_size):
    """Traits from the population's exact LD, with independent panels and three annotations.

    Each annotation gives a tenth of the variants a penalty factor of 0.7. The informative one has
    two thirds of the causal variants among them, and the misleading one none.
    """
    rng = np.random.default_rng([genomes or 0, round(10 * effect_size)])
    for replicate in range(replicates):
        if replicate % TRAITS_PER_PANEL == 0:
            panel = population.panel(genomes, random_state=rng)
        effects = draw_effects(N_VARIANTS, N_CAUSAL, effect_size, rng)
        shares = {"informative": 2 / 3, "useless": 0.1, "misleading": 0}
        factors = {
            name: np.where(rng.random(N_VARIANTS) < np.where(effects, share, 0.1), 0.7, 1)
            for name, share in shares.items()
        }
        annotations = pd.DataFrame(factors).assign(variant_id=population.variants["variant_id"])
        sumstats = population.sumstats(population.z_scores(effects, rng), N)
        data = sg.SummaryData(sumstats, panel, annotations=annotations)
        yield Bunch(data=data, causal=effects[data.variants["panel_index"]] != 0)


def rates(row):
    return [f"{row[name]:.3f} ± {row[f'{name}_se']:.3f}" for name in ("fdr", "power")]


def write(name, header, rows, caption):
    table = f"{markdown_table(header, rows)}\n{caption}\n"
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.md").write_text(table, encoding="utf-8")
    print(table, flush=True)


def favour_the_first(z, ld, n):
    return z**2 + 5 * (np.arange(len(z)) < len(z) // 6)


def break_ties_by_position(z, ld, n):
    return np.floor(np.abs(z) / 2) - 1e-6 * np.arange(len(z))


def models_on_a_real_panel(replicates):
    models = {
        "`SummaryLassoBASIL()`": sg.SummaryLassoBASIL(),
        "`SuSiEImportance()`": sg.SuSiEImportance(),
        "`MarginalImportance()`": sg.MarginalImportance(),
        "`RegressorImportance(Lasso(3/√n))`": sg.RegressorImportance(Lasso(3 / np.sqrt(N))),
        "`RegressorImportance(DecisionTreeRegressor(max_depth=3))`": sg.RegressorImportance(
            DecisionTreeRegressor(max_depth=3)
        ),
    }
    panel = sg.LDPanel.from_genotypes(SHARED / "data" / "1000G_eur_chr22.bed")
    n_traits, sampler = max(replicates // 4, 2), sg.GhostKnockoffSampler(n_draws=1)
    table = sg.compare_importances(
        models, panel, n_traits=n_traits, sampler=sampler, random_state=0
    )
    print(table["seconds"])
    rows = [[name, *rates(row), f"{row['selected']:.0f}"] for name, row in table.iterrows()]
    header = ["Model", "FDR", "Power", "Variants selected"]
    write("importances_models", header, rows, f"Means of {n_traits} traits ± their standard error.")


def biased_models(replicates):
    models = {
        "z²": sg.MarginalImportance(),
        "z², plus 5 for the first copy": sg.FunctionImportance(favour_the_first),
        "Coarse z, ties to the first copy": sg.FunctionImportance(break_ties_by_position),
    }
    population, sampler = real_population(N_VARIANTS), sg.GhostKnockoffSampler(n_draws=1)
    rows = []
    for genomes, size in [(None, 5), (None, 20), (500, 5), (500, 20)]:
        traits = studies(population, replicates, genomes, size)
        table = sg.compare_importances(models, traits, sampler=sampler, random_state=0)
        rows += [[genomes or "exact", size, name, *rates(row)] for name, row in table.iterrows()]
    caption = f"Means of {replicates} traits ± their standard error."
    write("importances_biased", ["Panel", "Effect size", "Model", "FDR", "Power"], rows, caption)


def annotations(replicates):
    models = {"none": sg.SummaryLassoBASIL()} | {
        name: sg.SummaryLassoBASIL(penalty_factor=name)
        for name in ("informative", "useless", "misleading")
    }
    population, rows = real_population(N_VARIANTS), []
    for genomes in (None, 500):
        traits = studies(population, replicates, genomes, 4)
        table = sg.compare_importances(models, traits, random_state=0)
        rows += [[genomes or "exact", name, *rates(row)] for name, row in table.iterrows()]
    caption = f"Means of {replicates} traits ± their standard error."
    write("importances_annotations", ["Panel", "Annotation", "FDR", "Power"], rows, caption)


def run(description, parts, replicates):
    """The command line of this script and of validate_search.py."""
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--replicates", type=int, default=replicates)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sg.DataWarning)
    for name in [options.only] if options.only else parts:
        parts[name](options.replicates)


if __name__ == "__main__":
    run(__doc__, [models_on_a_real_panel, biased_models, annotations], 30)
