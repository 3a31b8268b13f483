"""Measure what searches do to the FDR, and how the pseudo-cohort score tracks the true R²."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from populations import real_population
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from timing import RESULTS
from validate_importances import N_VARIANTS, N, rates, run, studies, write

import sklearn_gwas as sg
from sklearn_gwas import metrics

SETTINGS = [(genomes, size) for genomes in (None, 500, 150) for size in (5, 20)]
PENALTIES = np.array([0.5, 0.75, 1, 1.5, 2, 3, 4.5])  # alpha·√n
# The number of causal variants, and the standard deviation of their z.
TRAITS = {"20 effects": (20, 8), "400 effects": (400, 3), "4,000 effects": (4_000, 0.7)}


def middle_step(replicates):
    grid = {"alpha": np.array([1, 2, 3, 4.5]) / np.sqrt(N), "ridge": [0.01, 0.1]}
    models = [sg.SummaryLassoBASIL(), GridSearchCV(sg.SummaryLassoBASIL(), grid, cv=3)]
    population, rows = real_population(N_VARIANTS), []
    for genomes, size in SETTINGS:
        traits = studies(population, replicates, genomes, size)
        table = sg.compare_importances(models, traits, random_state=0)
        rows.append([genomes or "exact", size, *rates(table.iloc[0]), *rates(table.iloc[1])])
    write_rates("search_middle", rows, replicates)


def whole_pipeline(replicates):
    grid = {"ghostknockoffsampler__group_cutoff": [0.3, 0.5, 0.75]}
    population, n_traits, rows = real_population(N_VARIANTS), max(2 * replicates // 3, 2), []
    for genomes, size in SETTINGS:
        runs = []
        for seed, study in enumerate(studies(population, n_traits, genomes, size)):
            sampler = sg.GhostKnockoffSampler(random_state=seed)
            pipe = make_pipeline(sampler, sg.SummaryLassoBASIL(), sg.KnockoffFilter())
            best = GridSearchCV(pipe, grid, cv=3).fit(study.data).best_estimator_
            for searched, last in enumerate([pipe.fit(study.data)[-1], best[-1]]):
                truth = last.get_support(), study.causal, last.groups_
                runs.append(
                    (searched, metrics.false_discovery_proportion(*truth), metrics.power(*truth))
                )
        runs = pd.DataFrame(runs, columns=["searched", "fdr", "power"]).groupby("searched")
        table = runs.mean().join(runs.sem().add_suffix("_se"))
        rows.append([genomes or "exact", size, *rates(table.iloc[0]), *rates(table.iloc[1])])
    write_rates("search_pipeline", rows, n_traits)


def write_rates(name, rows, replicates):
    header = ["Panel", "Effect size", "FDR, default", "Power, default"]
    header += ["FDR, searched", "Power, searched"]
    write(name, header, rows, f"Means of {replicates} traits ± their standard error.")


def score_curves(population, panel, n_causal, sd, rng):
    """Each penalty's mean score, and its weights' true R², over the genetic variance."""
    effects = np.zeros(N_VARIANTS)
    effects[rng.choice(N_VARIANTS, n_causal, replace=False)] = rng.normal(0, sd, n_causal)
    data = sg.SummaryData(population.sumstats(population.z_scores(effects, rng), N), panel)

    def times_ld(vector):
        return population.z_scores(vector, 0, noise=0)

    marginal = times_ld(effects)

    def true_r2(model, X, y=None):
        weights = np.zeros(N_VARIANTS)
        weights[data.variants["panel_index"]] = model.coef_ * np.sqrt(N)
        return weights @ (2 * marginal - times_ld(weights)) / N

    scoring = {"score": lambda model, X, y=None: model.score(X), "true": true_r2}
    grid = {"alpha": PENALTIES / np.sqrt(N)}
    search = GridSearchCV(sg.SummaryLassoBASIL(), grid, scoring=scoring, refit=False, cv=KFold(5))
    results = search.fit(data).cv_results_
    return [results[f"mean_test_{name}"] * N / (effects @ marginal) for name in scoring]


def polygenic_score(replicates):
    population, n_traits = real_population(N_VARIANTS), max(replicates // 3, 2)
    figure, rows = Figure(figsize=(8, 2.8), layout="constrained"), []
    axes = figure.subplots(1, len(TRAITS), sharey=True)
    for colour, genomes in enumerate([None, 500, 150]):
        rng = np.random.default_rng(genomes or 0)
        panels = [population.panel(genomes, random_state=rng) for _ in range(n_traits)]
        for ax, (name, design) in zip(axes, TRAITS.items(), strict=True):
            curves = [score_curves(population, panel, *design, rng) for panel in panels]
            score, true = np.swapaxes(curves, 0, 1)
            picked = np.arange(n_traits), score.argmax(axis=1)
            columns = score[picked], true[picked], true[picked] / true.max(axis=1)
            cells = (f"{c.mean():.2f} ± {c.std(ddof=1) / np.sqrt(n_traits):.2f}" for c in columns)
            rows.append([genomes or "exact", name, *cells])
            label = f"{genomes} genomes" if genomes else "exact LD"
            ax.plot(PENALTIES, true.mean(axis=0), color=f"C{colour}", label=label)
            ax.plot(PENALTIES, score.mean(axis=0), "o", color=f"C{colour}", markersize=4)
            ax.set(title=name, xlabel="alpha·√n", ylim=(-0.2, 1))
    axes[0].set_ylabel("R² over the genetic variance")
    axes[0].legend(frameon=False)
    figure.savefig(RESULTS / "search_score.png", dpi=130)
    header = ["Panel", "Trait", "Best score", "Its true R²", "Over the grid's best true R²"]
    write("search_score", header, rows, f"Means of {n_traits} traits ± their standard error.")


if __name__ == "__main__":
    run(__doc__, [middle_step, whole_pipeline, polygenic_score], 15)
