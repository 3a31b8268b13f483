from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg

# Broken mathematics for matplotlib, and markup for a browser.
ODD = r"$\frac{a$ <i>&amp;"


@pytest.fixture(scope="session")
def odd():
    return ODD


@pytest.fixture(scope="session")
def fits():
    """One study on two chromosomes, with a model of each kind."""
    population = sg.datasets.make_population(
        2_000, n_chromosomes=2, spacing_bp=20_000, random_state=0
    )
    study = sg.datasets.make_study(population, n_causal=30, effect_size=7, random_state=0)
    sumstats, data = study.sumstats, study.data
    notes = sumstats[["variant_id"]].assign(
        **{ODD: sumstats["z"].abs() > 3, "eaf": sumstats["eaf"]}
    )
    annotated = sg.SummaryData(sumstats, study.panel, annotations=notes)
    genes = data.variants.iloc[::50]
    genes = pd.DataFrame(
        {"chrom": genes["chrom"], "start": genes["pos"], "end": genes["pos"] + 400_000}
    )
    genes["gene"] = [f"{ODD}{k}" for k in range(len(genes))]
    rng = np.random.default_rng(0)
    second = sumstats.assign(z=0.6 * sumstats["z"] + 0.8 * rng.standard_normal(len(sumstats)))
    traits = sg.datasets.make_correlated_traits(
        300,
        n_traits=3,
        heritability=0.8,
        correlation=-0.7,
        n_causal=(6, 10),
        population=sg.datasets.correlated_traits.StructuredPopulation(200, random_state=0),
        random_state=0,
    )
    named = pd.DataFrame(traits.traits, columns=[ODD, "b", "c"]).assign(noise=rng.normal(size=300))
    with pytest.warns(sg.DataWarning):
        correlation = sg.SplitSmoothCorrelation(2, random_state=0).fit(traits.genotypes, named)
    regions, test = sg.GeneRegions(genes, flank=500_000), sg.GeneTest("skat")
    return SimpleNamespace(
        study=study,
        data=data,
        genes=genes,
        second=second,
        knockoffs=sg.CITLasso(n_draws=3, random_state=0).fit(data),
        finemap=sg.SparsePro().fit(annotated),
        before=make_pipeline(regions, sg.GeneTest("skat")).fit(data),
        after=make_pipeline(regions, sg.TauCOR(), test).fit(data),
        meta=sg.MetaAnalysis([[1, 0.6], [0.6, 1]]).fit({ODD: sumstats, "second": second}),
        correlation=correlation,
    )
