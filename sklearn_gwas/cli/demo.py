"""``sklearn-gwas demo``."""

from pathlib import Path
from typing import TYPE_CHECKING

from sklearn_gwas.cli.options import SEED, Compute, GeneNames, Out
from sklearn_gwas.cli.output import Run
from sklearn_gwas.cli.select import selection_outcome

if TYPE_CHECKING:
    from sklearn_gwas.presets import CITLasso

_VARIANTS, _CAUSAL, _EFFECT_SIZE, _STUDY, _PANEL = 20_000, 60, 6.0, 100_000, 500


def demo(*, out: Out = Path("demo"), seed: int = SEED, compute: Compute = Compute()) -> None:
    """Simulate a study, write it as ordinary files, analyse those, and compare with the truth.

    Parameters
    ----------
    seed
        The seed of the simulation and of the knockoffs.
    """
    run = Run("demo", locals())
    import sklearn_gwas as sg

    print(f"Simulating {_VARIANTS:,} variants. The first run also compiles the kernels.")
    causal = _write_study(out / "input", seed)
    with compute.backend():
        panel = sg.LDPanel.from_genotypes(out / "input" / "panel.bed", n_jobs=compute.jobs)
        sumstats = sg.read_sumstats(out / "input" / "trait.tsv.gz")
        data = sg.SummaryData(sumstats, panel, n_jobs=compute.jobs)
        model = sg.CITLasso(random_state=seed, n_jobs=compute.jobs).fit(data)
    outcome = selection_outcome(model, "trait.tsv.gz", GeneNames(None, None))
    selected = outcome.tables["selected.tsv"]
    selected["causal"] = selected["variant_id"].isin(causal)
    outcome.lines.extend(_comparison(model, causal))
    run.finish(outcome)


def _write_study(folder: Path, seed: int) -> list[str]:
    """Write the panel, the summary statistics and the truth, and return the causal variants."""
    import numpy as np
    import pandas as pd

    from sklearn_gwas.core.runner import random_stream, resolve_seed
    from sklearn_gwas.datasets.population import make_population
    from sklearn_gwas.datasets.studies import draw_effects
    from sklearn_gwas.io.plink import write_plink
    from sklearn_gwas.io.writing import write_table

    rng = random_stream(resolve_seed(seed))
    population = make_population(_VARIANTS, n_chromosomes=4, spacing_bp=8_000, random_state=rng)
    effects = draw_effects(_VARIANTS, _CAUSAL, _EFFECT_SIZE, rng)
    table = population.sumstats(population.z_scores(effects, rng), _STUDY)
    se = 1 / np.sqrt(2 * _STUDY * table["eaf"] * (1 - table["eaf"]))
    table = table.assign(beta=table["z"] * se, se=se, n=_STUDY).drop(columns="z")
    write_table(table, folder / "trait.tsv.gz")
    truth = table[["variant_id", "chrom", "pos"]].assign(expected_z=effects)[effects != 0]
    write_table(truth, folder / "causal.tsv")
    people = pd.DataFrame({"person_id": [f"p{i + 1}" for i in range(_PANEL)]})
    write_plink(folder / "panel", population.variants, people, population.genotypes(_PANEL, rng))
    return list(truth["variant_id"])


def _comparison(model: CITLasso, causal_ids: list[str]) -> list[str]:
    from sklearn_gwas import metrics

    causal, groups = model.data_.variants["variant_id"].isin(causal_ids).to_numpy(), model.groups_
    found = {
        "CIT-Lasso": model.get_support(),
        "Marginal testing": metrics.marginal_sets(model.data_)[0],
    }
    return [
        f"{name} against the truth: {metrics.recall(selected, causal):.0%} of the "
        f"{causal.sum()} causal variants are found, {metrics.precision(selected, causal):.0%} of "
        f"the findings are causal, and "
        f"{metrics.false_discovery_proportion(selected, causal, groups):.0%} lie in an LD group "
        "with no causal variant."
        for name, selected in found.items()
    ]
